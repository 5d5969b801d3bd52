"""The *sites* of a field: the places that hold its values.

A site that coincides with a mesh node has that node's number. Others follow as cells first ask
for them, and keep their numbers, so that values outlive a change to the model.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fem.basis import CellType, cell, lagrange
from fem.errors import TermError
from fem.fields import Field
from fem.mesh import Mesh, at_each


class Space:
    def __init__(self, mesh: Mesh, name: str, field: Field) -> None:
        self.mesh, self.name, self.field = mesh, name, field
        self.positions = mesh.points if field.continuous else mesh.points[:0]
        if field.is_global:
            self.positions = mesh.points.mean(axis=0, keepdims=True)
        self._first_extra = len(self.positions)
        self._keys = np.zeros((0, 2), np.uint64)
        self._dim: int | None = None
        if field.continuous:  # a discontinuous field waits, since it may be meant for faces
            for kind, cells in {**mesh.cells, **mesh.lower}.items():
                self.sites(cell(kind), cells)

    def sites(self, kind: CellType | None, cells: np.ndarray, add: bool = True) -> np.ndarray:
        """Each cell's sites. Unless `add`, one that does not exist yet is -1."""
        field = self.field
        if field.is_global:
            return np.zeros((len(cells), 1), np.int32)
        if not field.continuous:
            self._check_dimension(kind)
        if kind is None or (field.continuous and field.basis(kind) is kind.basis):
            return cells
        nodes = field.basis(kind).nodes
        sites = np.empty((len(cells), len(nodes)), np.int32)
        same = np.isclose(nodes[:, None], kind.nodes).all(axis=2) & field.continuous
        on_mesh = same.any(axis=1)
        sites[:, on_mesh] = cells[:, same.argmax(axis=1)[on_mesh]]
        if not on_mesh.all():
            sites[:, ~on_mesh] = self._extra_sites(kind, cells, nodes[~on_mesh], add)
        return sites

    def _check_dimension(self, kind: CellType | None) -> None:
        if kind is None or self._dim not in (None, kind.dim):
            raise TermError(
                f"the field {self.name!r} is discontinuous, so it has values inside cells of one"
                " dimension only, and none at their nodes or on their faces"
            )
        self._dim = kind.dim

    def _extra_sites(self, kind: CellType, cells: np.ndarray, xi: np.ndarray, add: bool) -> Any:
        # A site is named by the corners that it lies between and by its weights among them,
        # which every cell that shares it agrees on, whatever its orientation.
        weights = lagrange(kind.shape, 1).tabulate(xi, 0)[0]
        weights = np.round(weights * 840**3).astype(np.int64).view(np.uint64)
        corners = cells[:, : kind.corners].astype(np.uint64)
        keys = np.stack([_scrambled(corners, seed) @ weights.T for seed in (1, 2)], axis=-1)
        if not self.field.continuous:
            keys += _scrambled(corners, 3).sum(axis=1)[:, None, None]
        known = len(self._keys)
        every = np.concatenate([self._keys, keys.reshape(-1, 2)])
        order = np.lexsort(every.T)
        starts = np.r_[True, (every[order[1:]] != every[order[:-1]]).any(axis=1)]
        first = np.empty(len(every), np.intp)  # the earliest entry with the same key
        first[order] = order[starts][np.cumsum(starts) - 1]
        is_first = first == np.arange(len(every))
        numbers = (self._first_extra + np.cumsum(is_first) - 1)[first[known:]]
        if add:
            shapes = kind.basis.tabulate(xi, 0)[0]
            positions = (shapes @ self.mesh.points[cells]).reshape(len(numbers), -1)
            self.positions = np.concatenate([self.positions, positions[is_first[known:]]])
            self._keys = every[is_first]
        else:
            numbers[first[known:] >= known] = -1
        return numbers.reshape(len(cells), -1)

    def sample(self, function: Callable[[np.ndarray], Any]) -> np.ndarray:
        """A function of one position, at every site."""
        return at_each(function, self.positions)

    def from_nodes(self, nodal: np.ndarray) -> np.ndarray:
        """Values at the sites, interpolated from those at the mesh's nodes."""
        values = np.zeros((len(self.positions), nodal.shape[1]))
        values[: self._first_extra] = nodal[: self._first_extra]
        for name, cells in self.mesh.cells.items():
            kind = cell(name)
            sites = self.sites(kind, cells, add=False)
            shapes = kind.basis.tabulate(self.field.basis(kind).nodes, 0)[0]
            values[sites[sites >= 0]] = (shapes @ nodal[cells])[sites >= 0]
        return values

    def select(self, on: Any) -> np.ndarray:
        """The sites that `on` stands for, as in `fix` and `load`. Indices keep their order."""
        mesh = self.mesh
        if self.field.is_global:
            return np.zeros(1, np.intp)
        if isinstance(on, list | tuple) and on and all(isinstance(name, str) for name in on):
            return np.unique(np.concatenate([self.select(name) for name in on]))
        if isinstance(on, int | np.integer | list | tuple | range | np.ndarray):
            self._check_has_nodes()
            nodes = mesh.select_nodes(on)
            return nodes if np.asarray(on).dtype == bool else np.ravel(on).astype(np.intp)
        if len(self.positions) == self._first_extra:
            self._check_has_nodes()
            return mesh.select_nodes(on)
        if callable(on):
            return np.flatnonzero(self.sample(on))
        parts = [mesh.select_nodes(on)] if self.field.continuous else []
        try:
            region = mesh.select(on)
        except ValueError:  # a set of nodes that make up no face
            self._check_has_nodes()
            return parts[0]
        parts += [self.sites(cell(x), rows, add=False).ravel() for x, rows in region.cells.items()]
        sites = np.unique(np.concatenate(parts))
        return sites[sites >= 0]

    def _check_has_nodes(self) -> None:
        if not self.field.continuous:
            raise ValueError(
                f"the field {self.name!r} is discontinuous and has no values at nodes; select it"
                " by a predicate or a set of cells, after adding the terms that use it"
            )


def _scrambled(numbers: np.ndarray, seed: int) -> np.ndarray:
    """A hash. With two of 64 bits, a clash among 1e9 sites has a chance of 1e-21."""
    x = (numbers * np.uint64(4) + np.uint64(seed)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ (x >> np.uint64(shift))) * np.uint64(factor)
    return x ^ (x >> np.uint64(31))
