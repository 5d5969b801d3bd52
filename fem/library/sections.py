"""Cross-sections of beams."""

from typing import Any, NamedTuple

import numpy as np


class Section(NamedTuple):
    """The constants of a doubly symmetric section, in its principal axes y and z.

    `Iz` = ∫y² dA resists bending in the x-y plane, which is all that a beam in 2-D needs.
    `Iy` = ∫z² dA, and `J` is Saint-Venant's torsion constant. `shear_y` and `shear_z` are the
    area over the shear area along each axis; zero makes the beam rigid in shear.
    """

    A: Any
    Iz: Any
    Iy: Any = 0.0
    J: Any = 0.0
    shear_y: Any = 0.0
    shear_z: Any = 0.0

    @classmethod
    def rectangle(cls, y: Any, z: Any) -> "Section":
        """A solid rectangle with these sizes along the two axes."""
        _require(y > 0 and z > 0, "a rectangle's sizes must be positive")
        long, short = (y, z) if y > z else (z, y)
        odd = np.arange(1.0, 100.0, 2.0)
        series = np.sum(np.tanh(odd * np.pi / 2 * long / short) / odd**5)
        J = long * short**3 * (1 / 3 - 64 / np.pi**5 * short / long * series)
        return cls(y * z, z * y**3 / 12, y * z**3 / 12, J, 6 / 5, 6 / 5)

    @classmethod
    def circle(cls, diameter: Any) -> "Section":
        return cls.tube(diameter, diameter / 2)

    @classmethod
    def tube(cls, diameter: Any, wall: Any) -> "Section":
        """A round tube of this outer diameter. Its shear area is Cowper's, at nu = 0."""
        _require(0 < 2 * wall <= diameter, "a tube needs 0 < wall <= diameter / 2")
        hollow = (1 - 2 * wall / diameter) ** 2
        A = np.pi * wall * (diameter - wall)
        I = A * diameter**2 * (1 + hollow) / 16
        shear = 7 / 6 + 10 / 3 * hollow / (1 + hollow) ** 2
        return cls(A, I, I, 2 * I, shear, shear)

    @classmethod
    def box(cls, y: Any, z: Any, wall: Any) -> "Section":
        """A rectangular tube of these outer sizes. Torsion and shear are those of thin walls."""
        _require(0 < 2 * wall < min(y, z), "a box needs 0 < wall < half of each size")
        outer, hole = cls.rectangle(y, z), cls.rectangle(y - 2 * wall, z - 2 * wall)
        A, y, z = outer.A - hole.A, y - wall, z - wall
        J = 2 * wall * (y * z) ** 2 / (y + z)
        shears = A / (2 * wall * y), A / (2 * wall * z)
        return cls(A, outer.Iz - hole.Iz, outer.Iy - hole.Iy, J, *shears)

    @classmethod
    def i_beam(cls, y: Any, z: Any, web: Any, flange: Any) -> "Section":
        """Two flanges of width `y`, and a web along z; `z` is the overall depth.

        `web` and `flange` are thicknesses. Torsion and shear are those of thin walls.
        """
        _require(0 < web < y and 0 < 2 * flange < z, "an I needs 0 < web < y, 0 < flange < z / 2")
        clear = z - 2 * flange
        A = 2 * y * flange + clear * web
        Iz = (2 * flange * y**3 + clear * web**3) / 12
        Iy = (y * z**3 - (y - web) * clear**3) / 12
        J = (2 * y * flange**3 + (z - flange) * web**3) / 3
        return cls(A, Iz, Iy, J, 6 / 5 * A / (2 * y * flange), A / (z * web))


def _require(condition: Any, message: str) -> None:
    if not condition:
        raise ValueError(message)
