"""The reference shapes: corners, edges and faces in VTK's order, and their polynomial spaces."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Corners = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Shape:
    """Edges, then centres, are listed in the order of the second-order nodes that they carry."""

    corners: Corners
    edges: Corners
    faces: Corners  # one dimension down, wound so that their normals point outward
    centres: Corners
    degree: Callable[..., int]  # of the lattice point, or the monomial, with these indices

    @property
    def dim(self) -> int:
        return len(self.corners[0])

    @property
    def positions(self) -> np.ndarray:
        return np.array(self.corners, dtype=float)

    @property
    def lowest(self) -> float:
        """The lower end of each reference axis; the upper end is 1."""
        return float(min(self.corners[0], default=0))


def _rows(text: str) -> Corners:
    return tuple(tuple(map(int, word)) for word in text.split())


_SQUARE = ((-1, -1), (1, -1), (1, 1), (-1, 1))

SHAPES = {
    "vertex": Shape(((),), (), (), (), lambda: 0),
    "line": Shape(((-1,), (1,)), _rows("01"), _rows("0 1"), (), lambda i: i),
    "triangle": Shape(
        _rows("00 10 01"), _rows("01 12 20"), _rows("01 12 20"), (), lambda i, j: i + j
    ),
    "quad": Shape(_SQUARE, _rows("01 12 23 30"), _rows("01 12 23 30"), _rows("0123"), max),
    "tetra": Shape(
        _rows("000 100 010 001"),
        _rows("01 12 20 03 13 23"),
        _rows("013 123 203 021"),
        (),
        lambda i, j, k: i + j + k,
    ),
    "hexahedron": Shape(
        tuple((x, y, z) for z in (-1, 1) for x, y in _SQUARE),
        _rows("01 12 23 30 45 56 67 74 04 15 26 37"),
        _rows("0473 1265 0154 3762 0321 4567"),
        _rows("0473 1265 0154 3762 0321 4567 01234567"),
        max,
    ),
    "wedge": Shape(
        _rows("000 100 010 001 101 011"),
        _rows("01 12 20 34 45 53 03 14 25"),
        _rows("021 345 0143 1254 2035"),
        _rows("0143 1254 2035"),
        lambda i, j, k: max(i + j, k),
    ),
    "pyramid": Shape(
        _rows("000 100 110 010 001"),
        _rows("01 12 23 30 04 14 24 34"),
        _rows("0321 014 124 234 304"),
        _rows("0321"),
        lambda i, j, k: max(i, j) + k,
    ),
}


def lattice(shape: str, degree: int) -> np.ndarray:
    """Indices of the equispaced points of a degree, which are also its space's exponents."""
    reference = SHAPES[shape]
    box = np.ndindex(*(degree + 1,) * reference.dim)
    return np.array([index for index in box if reference.degree(*index) <= degree], dtype=int)


def clamp(shape: str, xi: np.ndarray) -> np.ndarray:
    """Move reference points (q, dim) that lie outside the shape onto its boundary."""
    xi = np.clip(xi, SHAPES[shape].lowest, 1)
    if shape == "pyramid":
        xi[:, :2] = np.minimum(xi[:, :2], 1 - xi[:, 2:])
    elif shape in ("triangle", "tetra", "wedge"):
        simplex = xi[:, : 3 if shape == "tetra" else 2]
        simplex /= np.maximum(simplex.sum(axis=1, keepdims=True), 1)
    return xi
