"""Cell types, by meshio's names and in VTK's node order, and Lagrange bases of any degree."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from fem.basis.nodal import Basis
from fem.basis.shapes import SHAPES, Corners, lattice

HIGHEST_DEGREE = 8  # equispaced nodes lose too many digits beyond this

# name: (shape, order, whether it does without the nodes at face and cell centres)
_TYPES = {
    "vertex": ("vertex", 1, False),
    "line": ("line", 1, False),
    "line3": ("line", 2, False),
    "triangle": ("triangle", 1, False),
    "triangle6": ("triangle", 2, False),
    "quad": ("quad", 1, False),
    "quad8": ("quad", 2, True),
    "quad9": ("quad", 2, False),
    "tetra": ("tetra", 1, False),
    "tetra10": ("tetra", 2, False),
    "hexahedron": ("hexahedron", 1, False),
    "hexahedron20": ("hexahedron", 2, True),
    "hexahedron27": ("hexahedron", 2, False),
    "wedge": ("wedge", 1, False),
    "wedge15": ("wedge", 2, True),
    "wedge18": ("wedge", 2, False),
    "pyramid": ("pyramid", 1, False),
    "pyramid13": ("pyramid", 2, True),
    "pyramid14": ("pyramid", 2, False),
}
CELL_NAMES = tuple(_TYPES)
_SHAPE_OF_SIDE = {1: "vertex", 2: "line", 3: "triangle", 4: "quad"}


@dataclass(frozen=True)
class CellType:
    """A shape with its nodes. Get one from `cell(name)`."""

    name: str
    shape: str
    order: int
    serendipity: bool

    @property
    def dim(self) -> int:
        return SHAPES[self.shape].dim

    @property
    def corners(self) -> int:
        return len(SHAPES[self.shape].corners)

    @cached_property
    def parents(self) -> Corners:
        """For each node, the corners whose average it is."""
        reference = SHAPES[self.shape]
        parents: Corners = tuple((corner,) for corner in range(self.corners))
        if self.order == 2:
            parents += reference.edges + (() if self.serendipity else reference.centres)
        return parents

    @cached_property
    def nodes(self) -> np.ndarray:
        """Reference positions, (k, dim)."""
        corners = SHAPES[self.shape].positions
        nodes = np.array([corners[list(parents)].mean(axis=0) for parents in self.parents])
        nodes.flags.writeable = False
        return nodes

    @cached_property
    def basis(self) -> Basis:
        exponents = lattice(self.shape, self.order)
        if self.serendipity:
            squared = (exponents == 2).sum(axis=1)
            if self.shape == "wedge":
                squared = (exponents[:, :2].sum(axis=1) == 2) * 1 + (exponents[:, 2] == 2)
            exponents = exponents[squared < 2]
        return Basis(self.shape, self.order, self.nodes, exponents)

    @cached_property
    def faces(self) -> list[tuple[str, np.ndarray]]:
        """The sides one dimension down, as (cell name, local nodes), oriented outward."""
        return [self._side(corners) for corners in SHAPES[self.shape].faces]

    @cached_property
    def edges(self) -> list[tuple[str, np.ndarray]]:
        return [self._side(corners) for corners in SHAPES[self.shape].edges]

    @cached_property
    def mirror(self) -> np.ndarray:
        """The reordering of the nodes that turns a cell inside out."""
        image = -self.nodes if self.dim < 2 else self.nodes[:, [1, 0, 2][: self.dim]]
        return (image[:, None] == self.nodes).all(axis=2).argmax(axis=1)

    def _side(self, corners: tuple[int, ...]) -> tuple[str, np.ndarray]:
        side = cell_of(_SHAPE_OF_SIDE[len(corners)], self.order, self.serendipity)
        node_at = {frozenset(parents): node for node, parents in enumerate(self.parents)}
        nodes = [node_at[frozenset(corners[p] for p in parents)] for parents in side.parents]
        return side.name, np.array(nodes)


_CELLS = {name: CellType(name, *description) for name, description in _TYPES.items()}


def cell(name: str | CellType) -> CellType:
    """The cell type of this name."""
    if isinstance(name, CellType):
        return name
    if not isinstance(name, str) or name not in _CELLS:
        raise ValueError(f"unknown cell type {name!r}; the types are {', '.join(_CELLS)}")
    return _CELLS[name]


def cell_of(shape: str, order: int, serendipity: bool = False) -> CellType:
    """The cell type of a shape and an order; serendipity applies where the shape has one."""
    if order not in (1, 2):
        raise ValueError(f"cells have order 1 or 2, not {order!r}")
    shape = cell(shape).shape
    found = [kind for kind in _CELLS.values() if (kind.shape, kind.order) == (shape, order)]
    return found[0 if serendipity else -1] if found else cell(shape)


@cache
def lagrange(shape: str, degree: int) -> Basis:
    """The equispaced Lagrange basis of a degree, corners first."""
    kind = cell(cell(shape).shape)
    if degree not in range(HIGHEST_DEGREE + 1):
        raise ValueError(f"a degree is a whole number from 0 to {HIGHEST_DEGREE}, not {degree!r}")
    if degree in (1, 2) or kind.dim == 0:
        return cell_of(shape, 2 if degree == 2 else 1).basis
    indices = lattice(kind.shape, degree)
    if degree == 0:
        return Basis(kind.shape, 0, kind.nodes.mean(axis=0, keepdims=True), indices)
    lowest = SHAPES[kind.shape].lowest
    points = lowest + (1 - lowest) * indices / degree
    is_corner = (points[:, None] == kind.nodes).all(axis=2).any(axis=1)
    return Basis(kind.shape, degree, np.concatenate([kind.nodes, points[~is_corner]]), indices)


def shape(cell: str | CellType, xi: Any) -> tuple[Any, Any]:
    """Shape functions N (k,) and their reference gradients dN (k, dim) at `xi`.

    Many points (q, dim) add a leading axis. On a line, a point may be a plain number.
    """
    kind = _cell(cell)
    if isinstance(xi, list | tuple) and any(map(_is_value, xi)):
        if len(xi) != kind.dim:
            raise ValueError(f"a point on a {kind.name} has {kind.dim} coordinates, not {len(xi)}")
        return kind.basis.evaluate(list(xi))
    if not _is_value(xi):
        xi = np.asarray(xi, dtype=float)
    if kind.dim == 1 and xi.shape[-1:] != (1,) and xi.ndim < 2:
        xi = xi * np.ones(1) if xi.ndim == 0 else xi[:, None]
    if xi.shape[-1:] != (kind.dim,):
        raise ValueError(
            f"a point on a {kind.name} has {kind.dim} coordinates, but xi has shape {xi.shape}"
        )
    if _is_value(xi):
        return kind.basis.evaluate([xi[..., axis] for axis in range(kind.dim)])
    lead = xi.shape[:-1]
    N, dN = kind.basis.tabulate(xi.reshape(int(np.prod(lead)), kind.dim))
    return N.reshape(lead + N.shape[1:]), dN.reshape(lead + dN.shape[1:])


_cell = cell  # `shape` names its argument `cell`


def _is_value(x: Any) -> bool:
    return hasattr(x, "__array_ufunc__") and not isinstance(x, np.ndarray)
