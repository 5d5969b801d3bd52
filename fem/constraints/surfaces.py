"""Faces that touch something: their normals, and the share of each node in their area."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fem.basis import Basis, CellType, cell, quadrature
from fem.mesh import Mesh, faces
from fem.mesh.regions import Blocks

_SHARP_COSINE = 0.9  # between a face's normal and the mean at its corner
_BORROWED = 0.2  # of a mid-side shape function, by each corner beside it


class Faces(NamedTuple):
    """Faces of one type, in some configuration."""

    kind: CellType
    nodes: np.ndarray
    x: np.ndarray
    """(faces, nodes, space)"""

    @property
    def middle(self) -> np.ndarray:
        return self.kind.nodes[: self.kind.corners].mean(axis=0, keepdims=True)

    def normals(self, xi: np.ndarray) -> np.ndarray:
        """(faces, points, space), as long as the area for a unit of reference area."""
        return normal_of(self.kind.basis.tabulate(xi)[1].mT @ self.x[:, None])

    def areas(self, basis: Basis, widths: np.ndarray | None = None) -> np.ndarray:
        """The integral of each function of a basis, (faces, functions), times nodal `widths`."""
        xi, weights = quadrature(self.kind, 2 * self.kind.order + 2)
        if widths is not None:
            weights = weights * (widths[self.nodes] @ self.kind.basis.tabulate(xi, 0)[0].T)
        return np.linalg.norm(self.normals(xi), axis=2) * weights @ basis.tabulate(xi, 0)[0]


def each(blocks: Blocks, points: np.ndarray) -> Iterator[Faces]:
    return (Faces(cell(name), nodes, points[nodes]) for name, nodes in blocks.items())


def faces_in(mesh: Mesh, on: Any) -> Blocks | None:
    """The surface that `on` stands for, if it is one. A predicate picks boundary faces."""
    space = mesh.points.shape[1]
    if on is None or space == 1 or isinstance(on, int | np.integer | list | tuple | np.ndarray):
        return None
    try:
        region = mesh.select(faces(on) if callable(on) and mesh.dim == space else on)
    except ValueError:  # nodes that make up no face
        return None
    return region.cells if region.dim == space - 1 else None


def normal_of(tangents: Any) -> Any:
    """The outward normal, not of unit length, from a face's tangents (..., space - 1, space)."""
    if tangents.shape[-1] == 2:
        return np.stack([tangents[..., 0, 1], -tangents[..., 0, 0]], axis=-1)
    return np.cross(tangents[..., 0, :], tangents[..., 1, :])


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-300)


def curvatures(surface: list[Faces], size: int) -> list[np.ndarray]:
    """The normal's mean gradient in each face, with the kinks between faces spread over them."""
    smooth, by_corner = np.zeros((size, surface[0].x.shape[2])), []
    for some in surface:
        by_corner.append(unit(some.normals(some.kind.nodes[: some.kind.corners])))
        np.add.at(smooth, some.nodes[:, : some.kind.corners], by_corner[-1])
    found = []
    for some, own in zip(surface, by_corner):
        shared = unit(smooth[some.nodes[:, : some.kind.corners]])
        is_edge = np.sum(shared * own, axis=2, keepdims=True) < _SHARP_COSINE
        slopes = cell(some.kind.shape).basis.tabulate(some.middle)[1][0].T
        tangents, turning = (
            slopes @ some.x[:, : some.kind.corners],
            slopes @ np.where(is_edge, own, shared),
        )
        duals = np.linalg.solve(tangents @ tangents.mT, tangents)
        found.append(duals.mT @ (turning @ tangents.mT) @ duals)
    return found


def blending(kind: CellType, basis: Basis) -> np.ndarray:
    """The `B` for which the functions `N @ B` sum to one, and all have a positive integral.

    The corners of six- and eight-node faces have none by themselves.
    """
    count = len(basis.nodes)
    blend = np.eye(count)
    if (kind.shape, count) in (("triangle", 6), ("quad", 8)):
        for middle in range(kind.corners, count):
            distances = np.linalg.norm(
                basis.nodes[:, None] + basis.nodes - 2 * basis.nodes[middle], axis=2
            )
            ends = np.flatnonzero((distances[: kind.corners, : kind.corners] < 1e-9).any(axis=1))
            blend[middle, ends], blend[middle, middle] = _BORROWED, 1 - 2 * _BORROWED
    return blend


def summed(rows: np.ndarray, columns: np.ndarray, tiles: np.ndarray, size: int) -> sparse.csr_array:
    """The square matrix that adds up `tiles` (n, a, b) at `rows` (n, a) and `columns` (n, b)."""
    tiles, i, j = np.broadcast_arrays(tiles, rows[:, :, None], columns[:, None])
    return sparse.csr_array((tiles.ravel(), (i.ravel(), j.ravel())), (size, size))
