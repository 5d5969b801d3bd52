"""What can be seen of some cells, cut into flat triangles and straight segments."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fem.basis import cell
from fem.mesh import topology
from fem.mesh.regions import join

Block = tuple[str, np.ndarray, np.ndarray]  # type, connectivity, the cell that each row shows


@dataclass(frozen=True)
class Pieces:
    """Simplices with their corners' positions and values, and the face that each is part of."""

    positions: np.ndarray
    values: np.ndarray
    faces: np.ndarray


def visible(cells: list[tuple[str, np.ndarray]]) -> list[Block]:
    """The outer faces of solids, and all other cells as they are."""
    ends = np.cumsum([len(rows) for _, rows in cells])
    blocks = [(n, rows, np.arange(end - len(rows), end)) for (n, rows), end in zip(cells, ends)]
    shown = [block for block in blocks if cell(block[0]).dim < 3]
    solids = [block for block in blocks if cell(block[0]).dim == 3]
    if solids:
        numbers = np.concatenate([*join((name, some) for name, _, some in solids).values()])
        outer = topology.outer_sides(join(block[:2] for block in solids))
        shown = [(n, rows, numbers[outer.owners[n]]) for n, rows in outer.rows.items()] + shown
    return shown


def pieces(
    blocks: list[Block], dim: int, points: np.ndarray, values: np.ndarray, per_cell: bool
) -> Pieces:
    """The blocks of one dimension, cut finer where they are few and so large on the page."""
    blocks = [block for block in blocks if cell(block[0]).dim == dim]
    count = max(sum(len(rows) for _, rows, _ in blocks), 1)
    found = [Pieces(np.zeros((0, dim + 1, 3)), np.zeros((0, dim + 1)), np.zeros(0, int))]
    first = 0
    for name, rows, owners in blocks:
        kind = cell(name)
        cuts = int(np.clip(np.sqrt(30_000 / count), kind.order, 8))
        xi = np.array(list(_simplices(kind.shape, 1 if len(kind.nodes) == dim + 1 else cuts)))
        N = kind.basis.tabulate(xi.reshape(len(xi) * (dim + 1), dim), 0)[0]
        at = np.repeat(values[owners], len(N)) if per_cell else values[rows] @ N.T
        faces = np.repeat(np.arange(first, first + len(rows)), len(xi))
        found.append(
            Pieces((N @ points[rows]).reshape(-1, dim + 1, 3), at.reshape(-1, dim + 1), faces)
        )
        first += len(rows)
    return Pieces(*map(np.concatenate, zip(*((p.positions, p.values, p.faces) for p in found))))


def _simplices(shape: str, cuts: int) -> Iterator[np.ndarray]:
    """Reference corners of the small simplices that fill a shape."""
    if shape == "vertex":
        yield np.zeros((1, 0))
    elif shape == "line":
        yield from (np.array([[i], [i + 1]]) * 2 / cuts - 1 for i in range(cuts))
    else:
        for i, j in np.ndindex(cuts, cuts):
            for half in ([(0, 0), (1, 0), (0, 1)], [(1, 0), (1, 1), (0, 1)]):
                corners = np.add(half, (i, j))
                if shape == "quad":
                    yield corners * 2 / cuts - 1
                elif corners.sum(axis=1).max() <= cuts:
                    yield corners / cuts


def outline(blocks: list[Block], points: np.ndarray) -> np.ndarray:
    """Segments (s, 2, 3) along beams, free edges and creases."""
    faces = join((name, rows) for name, rows, _ in blocks if cell(name).dim == 2)
    lines = [(name, rows) for name, rows, _ in blocks if cell(name).dim == 1]
    if faces:
        corners = [points[rows[:, :3]] for rows in faces.values()]
        normals = np.concatenate([np.cross(X[:, 1] - X[:, 0], X[:, 2] - X[:, 0]) for X in corners])
        normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-300)
        edges = topology.sides(faces, "edges")
        for name, rows in edges.rows.items():
            first, sharing = topology.match_rows(rows[:, :2], rows[:, :2])
            mine = normals[edges.owners[name]]
            lines.append((name, rows[(sharing != 2) | (np.abs((mine * mine[first]).sum(1)) < 0.7)]))
    shown = [(name, rows, np.zeros(len(rows), int)) for name, rows in lines]
    return pieces(shown, 1, points, np.zeros(len(points)), per_cell=False).positions
