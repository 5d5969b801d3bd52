"""A term on a small mesh, and the states that the checks put it in."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fem.fields import Field
from fem.mesh import Mesh
from fem.model import Model, State
from fem.rotations import Rotation, spins
from fem.terms import Term

Values = dict[str, Any]
"""By field: a row for each of `model.dofs`, and for a finite rotation a matrix."""


@dataclass(frozen=True)
class Specimen:
    term: Term
    mesh: Mesh
    on: Any
    fields: dict[str, Field]
    parameters: dict[str, Any]
    displacement: str | None

    @cached_property
    def model(self) -> Model:
        model = Model(self.mesh, **self.fields)
        model.add(self.term, on=self.on, **self.parameters)
        return model

    @cached_property
    def rows(self) -> dict[str, np.ndarray]:
        return {name: self.model.dofs(name) for name in self.fields}

    @property
    def size(self) -> int:
        return sum(int((rows >= 0).sum()) for rows in self.rows.values())

    @property
    def space(self) -> int:
        return self.mesh.points.shape[1]

    @cached_property
    def length(self) -> float:
        return float(np.ptp(self.mesh.points, axis=0).max()) or 1.0

    @cached_property
    def rotations(self) -> list[str]:
        return [name for name, field in self.fields.items() if isinstance(field, Rotation)]

    @cached_property
    def finite_rotations(self) -> list[str]:
        return [x for x, f in self.fields.items() if isinstance(f, Rotation) and not f.small]

    @cached_property
    def rest(self) -> Values:
        still = self.model.state()
        return {
            name: still[name] if name in self.finite_rotations else np.zeros(rows.shape)
            for name, rows in self.rows.items()
        }

    @cached_property
    def scales(self) -> np.ndarray:
        """For each unknown, the change that is about a unit strain or one radian."""
        is_length = {name: name == self.displacement for name in self.fields}
        return self.vector({x: self.length if flag else 1.0 for x, flag in is_length.items()})

    def vector(self, parts: dict[str, Any]) -> np.ndarray:
        vector = np.zeros(self.size)
        for name, part in parts.items():
            rows = self.rows[name]
            vector[rows[rows >= 0]] = np.broadcast_to(part, rows.shape)[rows >= 0]
        return vector

    def moved(self, values: Values, step: np.ndarray) -> Values:
        moved = {}
        for name, rows in self.rows.items():
            part = np.where(rows >= 0, step[rows], 0)
            if name in self.finite_rotations:
                moved[name] = self.turn(part) @ values[name]
            else:
                moved[name] = values[name] + part
        return moved

    def turn(self, spin: np.ndarray) -> np.ndarray:
        from scipy.linalg import expm

        return expm(np.tensordot(spin, spins(2 if spin.shape[-1] == 1 else 3), 1))

    def state(self, values: Values, after: State | None = None, dt: float = 1.0) -> State:
        after = after or self.model.state()
        return self.model.state(after=after, t=after.t + dt, **values)

    def assemble(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        r, K = self.model.assemble(self.state(values))
        return r, K.toarray()

    def rigid_motions(self) -> np.ndarray:
        """Translations of the displacement, then rotations, as rows; some may be zero."""
        if self.displacement is None:
            axes = np.eye(len(spins(self.space)) if self.rotations else 0)
            turns = [self.vector(dict.fromkeys(self.rotations, axis)) for axis in axes]
            return np.reshape(turns, (-1, self.size))
        X = self.model.positions(self.displacement) - self.mesh.points.mean(axis=0)
        motions = [self.vector({self.displacement: e * self.length}) for e in np.eye(self.space)]
        for axis, skew in zip(np.eye(3), spins(self.space)):
            turn = {name: axis[: self.rows[name].shape[1]] for name in self.rotations}
            motions.append(self.vector({self.displacement: X @ skew.T} | turn))
        return np.array(motions)
