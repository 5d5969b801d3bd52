"""Finite rotations as a kind of field."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

import fado
from fem.basis import CellType
from fem.fields import Field


def spins(dim: int) -> np.ndarray:
    """The skew matrices of unit spins about the axes: three in space, and one in a plane."""
    if dim == 3:
        return np.cross(np.eye(3)[:, None], np.eye(3)).transpose(0, 2, 1)
    return np.array([[[0.0, -1.0], [1.0, 0.0]]]) if dim == 2 else np.zeros((0, dim, dim))


def _group() -> Any:
    from scipy.spatial.transform import Rotation

    return Rotation


@dataclass(frozen=True, init=False)
class Rotation(Field):
    """A field of finite rotations, which reach terms as matrices: 2x2 on a 2-D mesh, else 3x3.

    Its unknowns are spins about the global axes, and its forces are moments about them.
    If `small`, they are those of a linear theory: vectors that add, or angles on a 2-D mesh.
    """

    small: bool = False

    takes_constants: ClassVar[bool] = False

    def __init__(self, *, small: bool = False, _space: int = 3) -> None:
        super().__init__(1 if _space == 2 else 3)
        object.__setattr__(self, "small", small)

    def placed(self, cell: CellType | None, X: np.ndarray) -> Any:
        if self.small:
            return Rotation(small=True, _space=X.shape[1])
        return _Planar(_space=2) if X.shape[1] == 2 else _Spatial()

    @property
    def increments(self) -> Field:
        return Field(self.components)

    def rigid_motions(self, X: np.ndarray, turns: np.ndarray) -> np.ndarray | None:
        if len(turns) != self.components:
            return None
        return np.broadcast_to(np.eye(self.components), (len(X), self.components, len(turns)))


class _Planar(Rotation):
    """Stored as an angle, which adds and interpolates like any scalar."""

    is_transformed: ClassVar[bool] = True

    def store(self, given: np.ndarray) -> np.ndarray:
        is_matrix = given.shape[-2:] == (2, 2)
        return np.arctan2(given[..., 1, 0], given[..., 0, 0]) if is_matrix else given

    def present(self, values: Any) -> Any:
        angle = np.reshape(values, (*np.shape(values), 1, 1))
        return np.cos(angle) * np.eye(2) + np.sin(angle) * spins(2)[0]


class _Spatial(Rotation):
    """Stored as a rotation vector of at most half a turn, and updated on the group."""

    additive: ClassVar[bool] = False

    @property
    def value_shape(self) -> tuple[int, ...]:
        return (3, 3)

    def lift(self, stored: np.ndarray) -> np.ndarray:
        return _group().from_rotvec(np.array(stored)).as_matrix().reshape(-1, 9)

    def store(self, given: np.ndarray) -> np.ndarray:
        if given.ndim < 3:
            return given
        if not are_rotations(given):
            raise ValueError("a rotation field takes rotation vectors or orthogonal matrices")
        return _group().from_matrix(given).as_rotvec()

    def advance(self, stored: np.ndarray, step: np.ndarray) -> np.ndarray:
        turn = _group().from_rotvec
        return (turn(np.array(step)) * turn(np.array(stored))).as_rotvec()

    def difference(self, stored: np.ndarray, earlier: np.ndarray) -> np.ndarray:
        return self.advance(-earlier, stored)

    def perturb(self, lifted: Any, step: Any) -> Any:
        matrices = np.reshape(lifted, (-1, 3, 3))
        skew = np.reshape(step @ spins(3).reshape(3, 9), (-1, 3, 3))
        return np.reshape(matrices + skew @ matrices, (-1, 9))

    def interpolate(self, nodal: Any, weights: Any) -> Any:
        # Rotations relative to one node do not change when the whole element turns.
        relative = np.zeros(3)
        for a in range(1, len(nodal)):
            relative = relative + weights[a] * fado.rotation_log(nodal[0].T @ nodal[a])
        return nodal[0] @ fado.rotation_exp(relative)


def are_rotations(matrices: np.ndarray) -> bool:
    """Whether an array is a stack of proper orthogonal matrices."""
    if matrices.ndim != 3 or matrices.shape[1:] not in ((2, 2), (3, 3)):
        return False
    squares = matrices @ matrices.transpose(0, 2, 1)
    orthogonal = np.allclose(squares, np.eye(matrices.shape[1]), atol=1e-6)
    return orthogonal and bool((np.linalg.det(matrices) > 0).all())
