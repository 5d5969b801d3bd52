"""Uniform refinement: every edge is halved, and curved cells keep their shape."""

from collections.abc import Iterator, Mapping
from functools import cache

import numpy as np

from fem.basis import cell, cell_of
from fem.mesh.geometry import orientations
from fem.mesh.mesh import Mesh
from fem.mesh.regions import Group, join, starts

MOST_CELLS = 200_000_000
# What is left of a second-order cell once its corners are cut off, in its own nodes.
_MIDDLES: dict[str, list[tuple[int, ...]]] = {
    "triangle": [(3, 4, 5)],
    "wedge": [(6, 7, 8, 15, 16, 17), (15, 16, 17, 9, 10, 11)],
    "pyramid": [(9, 10, 11, 12, 13), *((5 + i, 13, 9 + i, 9 + (i + 1) % 4) for i in range(4))],
}
_DIAGONALS = {(4, 9): (5, 6, 7, 8), (5, 7): (4, 6, 9, 8), (6, 8): (4, 5, 9, 7)}  # and their rings
Child = tuple[str, np.ndarray]  # a shape, and its corners among the parent's nodes


def refine(mesh: Mesh, times: int = 1) -> Mesh:
    """Cut every cell in two along each direction. Nodes keep their numbers, and sets follow."""
    if not isinstance(times, int | np.integer) or times < 0:
        raise ValueError(f"times is a whole number from 0 up, not {times!r}")
    if len(mesh.select()) * 2.0 ** min(mesh.dim * times, 64) > MOST_CELLS:
        raise ValueError(f"refining {times} times would pass the limit of {MOST_CELLS:,} cells")
    for _ in range(times if mesh.dim else 0):
        mesh = _refine_once(mesh)
    return mesh


def _refine_once(mesh: Mesh) -> Mesh:
    full = mesh.with_order(2)
    blocks = {**full.cells, **full.lower}
    cuts = list(_cuts(full.points, blocks))
    first = starts(full.cells)
    parents = join((shape, first[name] + some) for name, some, (shape, _) in cuts if name in first)
    parent = np.concatenate(list(parents.values()))

    def children(numbers: np.ndarray | None) -> np.ndarray | None:
        return None if numbers is None else np.flatnonzero(np.isin(parent, numbers))

    fine = Mesh(
        full.points,
        _cut(full.points, blocks),
        {
            name: Group(group.nodes, children(group.cells), _cut(full.points, group.lower))
            for name, group in full.sets.items()
        },
        node_labels=full.node_labels,
        _tangled=(),
    )
    kinds = [cell(name) for name in mesh.cells]
    if all(kind.order == 1 for kind in kinds):
        return fine
    serendipity = any(kind.serendipity for kind in kinds)
    fine = fine.with_order(2, serendipity)
    points, fine_blocks = fine.points.copy(), {**fine.cells, **fine.lower}
    done = dict.fromkeys(fine_blocks, 0)
    for name, some, (shape, corners) in cuts:
        child = cell_of(shape, 2, serendipity)
        rows = fine_blocks[child.name][done[child.name] :][: len(some), child.corners :]
        done[child.name] += len(some)
        if rows.size:
            linear = cell(shape).basis.tabulate(child.nodes[child.corners :], 0)[0]
            weights = cell(name).basis.tabulate(linear @ cell(name).nodes[corners], 0)[0]
            X = full.points[blocks[name][some]]
            points[rows] = X[:, :1] + weights @ (X - X[:, :1])
    return fine.with_points(points)


def _cut(points: np.ndarray, blocks: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    cuts = _cuts(points, blocks)
    return join((shape, blocks[name][some[:, None], nodes]) for name, some, (shape, nodes) in cuts)


def _cuts(
    points: np.ndarray, blocks: Mapping[str, np.ndarray]
) -> Iterator[tuple[str, np.ndarray, Child]]:
    """Each way to take a child from a block, with the rows that it applies to."""
    for name, rows in blocks.items():
        yield from ((name, np.arange(len(rows)), child) for child in _children(name))
        if name == "tetra10":  # the shortest diagonal keeps the quality from falling
            spans = [points[rows[:, a]] - points[rows[:, b]] for a, b in _DIAGONALS]
            shortest = np.linalg.norm(spans, axis=2).argmin(axis=0)
            for choice, (diagonal, ring) in enumerate(_DIAGONALS.items()):
                some = np.flatnonzero(shortest == choice)
                for i in range(4 * bool(len(some))):
                    yield name, some, _upright(name, (*diagonal, ring[i - 1], ring[i]))


@cache
def _children(name: str) -> list[Child]:
    kind = cell(name)
    corners = kind.nodes[: kind.corners]
    halves = (corners[:, None] + corners) / 2  # the cell, shrunk towards each corner
    shrunk = (halves[:, :, None] == kind.nodes).all(axis=3).argmax(axis=2)
    middles = [_upright(name, nodes) for nodes in _MIDDLES.get(kind.shape, [])]
    return [(kind.shape, nodes) for nodes in shrunk] + middles


@cache
def _upright(name: str, nodes: tuple[int, ...]) -> Child:
    shape = cell(name).shape if len(nodes) == cell(name).corners else "tetra"
    sign = orientations(cell(name).nodes, shape, np.array([nodes]))[0]
    return shape, np.array(nodes)[cell(shape).mirror if sign < 0 else slice(None)]
