"""The meaning of `on=`: names, predicates and selectors become regions or nodes."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from fem.basis import cell
from fem.mesh import topology
from fem.mesh.checks import checked_choice, listing
from fem.mesh.pointwise import at_each
from fem.mesh.regions import (
    Blocks,
    Group,
    Region,
    Selector,
    Sets,
    describe,
    nodes_in,
    of_dim,
    starts,
)


class Selections:
    """The part of a mesh that answers `on=`."""

    points: np.ndarray
    cells: Mapping[str, np.ndarray]
    lower: Mapping[str, np.ndarray]
    sets: Sets
    element_types: Mapping[str, np.ndarray]
    dim: int

    def select(self, on: Any = None) -> Region:
        """The cells, faces or edges that `on` stands for; selecting nothing is an error."""
        if isinstance(on, Region):
            return on
        if on is None:
            region = self.region_of(np.arange(sum(map(len, self.cells.values()))))
        elif isinstance(on, Selector):
            dim = {"cells": self.dim, "faces": self.dim - 1, "edges": 1}[on.kind]
            region = self._part(on.where, dim, on.kind)
        elif isinstance(on, str):
            region = self._named(on)
        elif callable(on):
            region = self._part(on, self.dim, "cells")
        else:
            raise TypeError(
                "on= takes a set's name, a predicate on one position, faces(...) or edges(...),"
                f" not {describe(on)}{self._number_hint(on)}"
            )
        if not len(region):
            hint = ""
            if callable(on):
                hint = "; it picks cells whose nodes all pass, so for a boundary use faces(...)"
            raise ValueError(f"{describe(on)} selects nothing{hint}. {self._extent()}")
        return region

    def select_nodes(self, on: Any = None) -> np.ndarray:
        """The sorted nodes that `on` stands for; it may also be indices or a boolean mask."""
        if on is None or isinstance(on, Region | Selector):
            return self.select(on).nodes
        nodes = self._nodes(on)
        if not len(nodes):
            raise ValueError(f"{describe(on)} selects no node. {self._extent()}")
        return nodes

    def owners(self, region: Region) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For each face of a region, the cell behind it and the face's local number there."""
        result = {}
        for name, (sides, found, _) in self._match(region.cells).items():
            if found.min() < 0:
                nodes = region.cells[name][found.argmin()].tolist()
                raise ValueError(f"the {name} with nodes {nodes} is not a face of any cell")
            result[name] = sides.owners[name][found], sides.local[name][found].astype(np.int32)
        return result

    def skin(self) -> Blocks:
        """The faces that belong to one cell only, oriented outward; a closed shell has none."""
        return self._boundary

    @cached_property
    def _boundary(self) -> Blocks:
        return topology.boundary(self.cells)

    def _group(self, name: str) -> Group:
        if name in self.sets.keys():  # noqa: SIM118  (the exact spelling only)
            return self.sets[name]
        if name == "boundary":
            return Group(lower=self._boundary)
        if name in self.lower:
            return Group(lower={name: self.lower[name]})
        if name in self.cells:
            return Group(cells=starts(self.cells)[name] + np.arange(len(self.cells[name])))
        alike = self.sets.matches(name)
        if len(alike) == 1:
            return self.sets[alike[0]]
        if alike:
            raise ValueError(f"{name!r} could mean any of {listing(alike)}; give the whole name")
        if name in self.element_types:
            return Group(cells=self.element_types[name])
        known = [repr(known) for known in dict.fromkeys([*self.sets, "boundary"])]
        raise ValueError(f"the mesh has no set {name!r}; its sets are {listing(known, 60)}")

    def _named(self, name: str) -> Region:
        group = self._group(name)
        dims = {cell(kind).dim for kind in group.lower}
        if group.cells is not None:
            dims.add(self.dim)
        if not dims:
            region = self._part(name, self.dim - 1, "faces")
            if not len(region) and group.nodes is not None and len(group.nodes):
                raise ValueError(
                    f"the set {name!r} holds only nodes, and they make up no boundary face;"
                    " it can be used in fix and load"
                )
            return region
        region = self._part(name, max(dims), "cells" if max(dims) == self.dim else "faces")
        # A set of faces often lists their edges and corners too, which adds nothing.
        others = [rows for kind, rows in group.lower.items() if 0 < cell(kind).dim < region.dim]
        if others and (region.dim == self.dim or not np.isin(nodes_in(others), region.nodes).all()):
            raise ValueError(
                f"the name {name!r} stands for parts of different dimensions, {group!r}; choose"
                f" with fem.cells({name!r}), fem.faces({name!r}) or fem.edges({name!r})"
            )
        return region

    def _part(self, where: Any, dim: int, kind: str) -> Region:
        """The entities of one dimension that a set lists, or else that its nodes make up."""
        if where is None and dim == self.dim - 1:
            return Region(dim, self._boundary)
        if isinstance(where, int | np.integer):
            where = str(where)
        if isinstance(where, str):
            group = self._group(where)
            if dim == self.dim and group.cells is not None:
                return self.region_of(group.cells)
            if listed := of_dim(group.lower, dim):
                outward = dim != self.dim - 1 or group.lower is self.__dict__.get("_boundary")
                return Region(dim, listed if outward else self._outward(listed))
        nodes = np.arange(len(self.points)) if where is None else self._nodes(where)
        within = topology.mask_of(len(self.points), nodes)
        if dim == self.dim:
            passing = [within[rows].all(axis=1) for rows in self.cells.values()]
            return self.region_of(np.flatnonzero(np.concatenate(passing)))
        if dim == self.dim - 1:
            return Region(dim, topology.boundary(self.cells, within))
        return Region(dim, topology.distinct_edges(self._boundary, within))

    def _nodes(self, on: Any) -> np.ndarray:
        if isinstance(on, str):
            group = self._group(on)
            if group.nodes is not None:
                return group.nodes
            own = {} if group.cells is None else self.region_of(group.cells).cells
            if own and any(cell(kind).dim for kind in group.lower):
                self._named(on)  # refuses the ambiguous name
            return nodes_in([*own.values(), *group.lower.values()])
        if callable(on):
            return np.flatnonzero(self._passes(on))
        if isinstance(on, list | tuple) and on and all(isinstance(name, str) for name in on):
            return nodes_in(map(self._nodes, on))
        if np.size(on) and np.asarray(on).dtype.kind == "f":
            raise TypeError(
                "on= takes node indices as integers; for the node at a position p, use the"
                " predicate `lambda X: np.allclose(X, p)`"
            )
        return checked_choice(on, len(self.points), "on=")

    def _passes(self, predicate: Callable[[np.ndarray], Any]) -> np.ndarray:
        passed = at_each(predicate, self.points)
        truths = passed.dtype == bool or (
            passed.dtype.kind == "i" and np.isin(passed, (0, 1)).all()
        )
        if passed.size != len(self.points) or not truths:
            raise TypeError(
                f"{describe(predicate)} must return True or False for one position X, as"
                f" `lambda X: np.isclose(X[0], 1)` does, but it returned {passed[0]!r}"
            )
        return passed.ravel()

    def region_of(self, numbers: np.ndarray) -> Region:
        """The cells with these numbers, which must ascend."""
        cells, chosen = {}, {}
        for (name, rows), start in zip(self.cells.items(), starts(self.cells).values()):
            some = numbers[slice(*np.searchsorted(numbers, [start, start + len(rows)]))]
            if len(some):
                cells[name] = rows if len(some) == len(rows) else rows[some - start]
                chosen[name] = some
        return Region(self.dim, cells, chosen)

    def _match(self, faces: Blocks) -> dict[str, tuple[topology.Sides, np.ndarray, np.ndarray]]:
        """Where each face is among the cells' own (or -1), and how many cells have it."""
        sides = topology.sides(
            self.cells, "faces", topology.mask_of(len(self.points), *faces.values())
        )
        result = {}
        for name, rows in faces.items():
            corners = slice(cell(name).corners)
            among = sides.rows.get(name, rows[:0])
            result[name] = sides, *topology.match_rows(rows[:, corners], among[:, corners])
        return result

    def _outward(self, faces: Blocks) -> Blocks:
        """Turn the faces that lie on the boundary outward, and leave the others as given."""
        result = {}
        for name, (sides, found, count) in self._match(faces).items():
            rows = result[name] = faces[name].copy()
            if (outer := np.flatnonzero(count == 1)).size and cell(name).dim:
                given, own = rows[outer], sides.rows[name][found[outer]]
                corners = cell(name).corners
                place = (own[:, :corners] == given[:, :1]).argmax(axis=1)
                follows = own[np.arange(len(own)), (place + 1) % corners] == given[:, 1]
                inward = outer[place == 1 if corners == 2 else ~follows]
                rows[inward] = rows[inward][:, cell(name).mirror]
        return result

    def _number_hint(self, on: Any) -> str:
        numbered = isinstance(on, int) and str(on) in self.sets
        return f"; a numbered set is named as text, {str(on)!r}" if numbered else ""

    def _extent(self) -> str:
        spans = zip("xyz", self.points.min(axis=0), self.points.max(axis=0))
        return "The mesh spans " + ", ".join(f"{a} {low:g} to {high:g}" for a, low, high in spans)
