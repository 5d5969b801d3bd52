"""How a solid turns its unknowns into the 3-D deformation that a material sees."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import fem

FORMULATIONS = ("plain", "mean dilatation", "enhanced", "mixed", "incompressible")
PLANES = (None, "strain", "stress", "axisymmetric")
_ACROSS = np.diag([0.0, 0.0, 1.0])


@dataclass(frozen=True)
class Formulation:
    """Methods take the term's arguments by name. H is the 3x3 displacement gradient."""

    name: str
    plane: str | None
    small_strain: bool

    def __post_init__(self) -> None:
        if self.name not in FORMULATIONS:
            raise ValueError(f"the formulation is one of {FORMULATIONS}, not {self.name!r}")
        if self.plane not in PLANES:
            raise ValueError(f"plane= is one of {PLANES[1:]}, not {self.plane!r}")
        if self.plane == "stress" and self.name not in ("plain", "enhanced"):
            raise ValueError("plane stress does not lock in volume: use 'plain' or 'enhanced'")

    @property
    def dim(self) -> int:
        return 2 if self.plane else 3

    @property
    def internal(self) -> dict[str, Any]:
        if self.name == "mean dilatation":
            return {"dilatation": 0.0, "pressure": 0.0}
        return {"modes": np.zeros((self.dim, self.dim))} if self.name == "enhanced" else {}

    @property
    def pointwise(self) -> str | None:
        """The unknown in which the energy is stationary at each point, if there is one."""
        return (
            "thickness_strain" if self.plane == "stress" else {"mixed": "dilatation"}.get(self.name)
        )

    @property
    def names(self) -> list[str]:
        """What it asks of the model."""
        names = ["grad_u", *self.internal] + ["u", "X"] * (self.plane == "axisymmetric")
        names += ["xi", "nodal_X"] * (self.name == "enhanced")
        return names + ["p"] * (self.name in ("mixed", "incompressible"))

    def check(self, cell: str, space: int) -> None:
        if space != self.dim or fem.basis.cell(cell).dim != self.dim:
            remedy = "give solid(...) plane='strain', 'stress' or 'axisymmetric'" * (space == 2)
            remedy = "leave out plane=" if self.plane and space == 3 else remedy
            raise ValueError(
                f"it is a {self.dim}-D solid, and these are {cell} cells in {space}-D"
                + f"; {remedy}" * bool(remedy)
            )
        if self.name == "enhanced" and cell not in ("quad", "hexahedron"):
            raise ValueError(f"enhanced strains are for quad and hexahedron cells, not {cell}")

    def measure(self, values: dict[str, Any]) -> Any:
        if self.plane == "axisymmetric":
            return 2 * np.pi * values["X"][0]
        return values.get("thickness", 1.0)

    def gradient(self, values: dict[str, Any]) -> Any:
        H = values["grad_u"]
        if np.shape(H) != (self.dim, self.dim):
            raise fem.TermError(f"a {self.dim}-D solid needs the field u={self.dim} in its model")
        if self.name == "enhanced":
            H = H + self._enhancement(values)
        if not self.plane:
            return H
        across = 0.0
        if self.plane == "stress":
            across = values["thickness_strain"]
            across = across if self.small_strain else np.expm1(across)
        elif self.plane == "axisymmetric":
            radius = values["X"][0]
            across = np.where(radius > 0, values["u"][0] / radius, H[0, 0])
        return np.eye(3, 2) @ H @ np.eye(2, 3) + across * _ACROSS

    def _enhancement(self, values: dict[str, Any]) -> Any:
        """Simo and Armero's modes, weighted so that a uniform stress does no work on them."""
        cell, X, xi = "quad" if self.plane else "hexahedron", values["nodal_X"], values["xi"]
        middle, slopes = fem.shape(cell, np.zeros(self.dim))
        centre, here = X.T @ slopes, X.T @ fem.shape(cell, xi)[1]
        weight = np.linalg.det(centre) / np.linalg.det(here)
        if self.plane == "axisymmetric":
            weight = weight * (middle @ X[:, 0]) / values["X"][0]
        size = np.linalg.det(centre) ** (1 / self.dim)  # makes the modes strains
        return weight * size * (values["modes"] * xi) @ np.linalg.inv(centre)

    def split(self, H: Any, values: dict[str, Any]) -> tuple[Any, Any]:
        """The gradient that the material sees, and the work of the pressure that goes with it.

        The change of volume is replaced by an unknown of its own, which the pressure ties to it.
        """
        if self.name in ("plain", "enhanced"):
            return H, 0.0
        dilatation = values.get("dilatation", 0.0)
        pressure = values["pressure" if self.internal else "p"]
        if self.small_strain:
            excess = np.trace(H) - dilatation
            return H - excess / 3 * np.eye(3), -pressure * excess
        F = np.eye(3) + H
        J = np.linalg.det(F)
        return ((1 + dilatation) / J) ** (1 / 3) * F - np.eye(3), -pressure * (J - 1 - dilatation)
