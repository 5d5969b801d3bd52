"""Structured meshes of a line, a rectangle or a block."""

import itertools
import math
from typing import Any

import numpy as np

from fado.core import holds_values, operand
from fem import basis
from fem.mesh.mesh import Mesh
from fem.tracking import anchored, split

MOST_NODES = 2**31 - 1


def box(
    counts: Any, size: Any = 1, cell: str | None = None, *, origin: Any = 0, grading: Any = 1
) -> Mesh:
    """A grid of `counts` boxes along each axis, with the sets xmin, xmax, ymin and so on.

    The cells are lines, quadrilaterals or hexahedra unless `cell` names another type. `grading` is
    the length of the last box over that of the first. Nodes are numbered with x slowest.
    """
    if holds_values([size, origin]):
        lengths, corner = split(size)[0], split(origin)[0]
        mesh = box(counts, lengths, cell, origin=corner, grading=grading)
        moved = operand(origin) + (mesh.points - corner) / lengths * operand(size)
        return mesh.with_points(anchored(moved, mesh.points))
    counts = np.atleast_1d(counts)
    if counts.ndim != 1 or len(counts) > 3 or counts.dtype.kind not in "iu" or counts.min() < 1:
        raise ValueError(f"counts are 1 to 3 positive whole numbers, not {counts.tolist()}")
    dim = len(counts)
    kind = basis.cell(cell or ("line", "quad", "hexahedron")[dim - 1])
    if kind.dim != dim:
        raise ValueError(f"a box of {kind.name} cells needs {kind.dim} counts, not {dim}")
    steps = kind.order * (2 if kind.shape == "pyramid" else 1)  # lattice points to a box
    shape = [steps * int(count) + 1 for count in counts]
    if math.prod(shape) > MOST_NODES:
        raise ValueError(f"a box of {counts.tolist()} exceeds the limit of {MOST_NODES:,} nodes")
    size, grading = _per_axis(size, dim, "size"), _per_axis(grading, dim, "grading")
    if min(*size, *grading) <= 0:
        raise ValueError("a box's size and grading must be positive")
    axes = [
        start + length * _spacing(count, steps, ratio)
        for start, length, count, ratio in zip(
            _per_axis(origin, dim, "origin"), size, counts, grading
        )
    ]
    if any((np.diff(axis) <= 0).any() for axis in axes):
        raise ValueError("the boxes are too small to tell apart; check size, origin and grading")
    points = np.stack(np.meshgrid(*axes, indexing="ij", copy=False), axis=-1).reshape(-1, dim)

    lattice = np.arange(len(points), dtype=np.int32).reshape(shape)
    weights = basis.cell(kind.shape).basis.tabulate(kind.nodes, 0)[0]
    local = np.rint(steps * weights @ _pieces(kind.shape, dim)).astype(int)
    offsets = lattice[tuple(np.moveaxis(local, -1, 0))]
    first = lattice[(slice(0, -1, steps),) * dim].reshape(-1, 1)
    cells = (first + offsets.ravel()).reshape(-1, len(kind.nodes))
    sets = {
        "xyz"[axis] + end: lattice.take(index, axis).ravel()
        for axis in range(dim)
        for end, index in (("min", 0), ("max", -1))
    }
    if kind.serendipity or kind.shape == "pyramid":  # these leave lattice points unused
        used = np.zeros(len(points), bool)
        used[cells] = True
        number = np.cumsum(used, dtype=np.int32) - 1
        points, cells = points[used], number[cells]
        sets = {name: number[nodes[used[nodes]]] for name, nodes in sets.items()}
    return Mesh(points, {kind.name: cells}, sets, _tangled=())


def _per_axis(value: Any, dim: int, name: str) -> np.ndarray:
    value = np.asarray(value, dtype=float)
    if value.shape not in ((), (dim,)) or not np.isfinite(value).all():
        raise ValueError(f"{name} is one finite number or {dim} of them, not {value.tolist()}")
    return np.broadcast_to(value, dim)


def _spacing(count: int, steps: int, grading: float) -> np.ndarray:
    """Lattice positions from 0 to 1, evenly spaced inside each box."""
    even = np.arange(count * steps + 1) / (count * steps)
    if grading == 1:
        return even
    ends = np.cumsum([0, *np.geomspace(1, grading, count)])
    return np.interp(even, even[::steps], ends / ends[-1])


def _pieces(shape: str, dim: int) -> np.ndarray:
    """The corners (piece, corner, axis) of the cells that fill the unit box."""
    cube = basis.cell(("line", "quad", "hexahedron")[dim - 1])
    corners = (cube.nodes + 1) / 2
    if shape == cube.name:
        return corners[None]
    if shape == "pyramid":
        return np.array([[*corners[face[::-1]], [0.5] * 3] for _, face in cube.faces])
    if shape == "wedge":
        halves = _pieces("triangle", 2)
        return np.array([[[*xy, z] for z in (0, 1) for xy in half] for half in halves])
    pieces = []  # each order of the axes is a path along the edges, across the main diagonal
    for moves in itertools.permutations(np.eye(dim)):
        path = np.cumsum([np.zeros(dim), *moves], axis=0)
        if np.linalg.det(moves) < 0:
            path[[1, 2]] = path[[2, 1]]
        pieces.append(path)
    return np.array(pieces)
