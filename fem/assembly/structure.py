"""What follows from the elements alone, and so outlives changes to parameters and loads."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from fem.assembly.spaces import Space
from fem.assembly.sparsity import Sparsity
from fem.assembly.topology import Topology
from fem.assembly.unknowns import Unknowns
from fem.basis import lagrange
from fem.linear import Layout
from fem.rotations import spins


class Structure:
    def __init__(self, spaces: Mapping[str, Space], topologies: Sequence[Topology]) -> None:
        self.spaces, self.topologies = spaces, topologies
        self.mesh = next(iter(spaces.values())).mesh
        self.unknowns = Unknowns(spaces, topologies)

    @cached_property
    def sparsity(self) -> Sparsity:
        if not self.topologies:
            raise ValueError("the model has no terms; add one with model.add(...)")
        return Sparsity(self.unknowns, self.topologies)

    @cached_property
    def layout(self) -> Layout:
        unknowns = self.unknowns
        names = list(unknowns.active)
        widths = [unknowns.fields[name].unknowns for name in names]
        places = [unknowns.positions[name][unknowns.sites[name]] for name in names]
        if len(names) > 1:
            places = [np.repeat(X, width, axis=0) for X, width in zip(places, widths)]
        sizes = [span.stop - span.start for span in unknowns.active.values()]
        return Layout(
            size=unknowns.size,
            block=widths[0] if len(names) == 1 else 1,
            fields=np.repeat(np.arange(len(names)), sizes),
            points=np.concatenate(places),
            dim=max(t.cell.dim if t.cell else 1 for t in self.topologies),
            near_null_space=lambda: self.rigid_motions()[0],
            coarse_space=self._coarse_space,
        )

    def rigid_motions(self) -> tuple[np.ndarray, list[str]]:
        """As columns, with their names: a constant in each component, then the rotations."""
        unknowns, space = self.unknowns, self.mesh.points.shape[1]
        centre, turns = self.mesh.points.mean(axis=0), spins(space)
        names, shifted, turned = [], [], {}
        for name in unknowns.active:
            field, X = unknowns.fields[name], unknowns.positions[name][unknowns.sites[name]]
            moves = field.rigid_motions(X - centre, turns)
            if moves is not None:
                turned[name] = moves
            for i in range(field.components if field.takes_constants else 0):
                shifted.append((name, i))
                names.append(field.describe_constant(name, i, space))
        if turned:
            names += [f"rotation about {axis}" for axis in "xyz"[3 - len(turns) :]]
        motions = np.zeros((unknowns.size, len(names)))
        for column, (name, i) in enumerate(shifted):
            motions[unknowns.spans[name]][i :: unknowns.fields[name].unknowns, column] = 1
        for name, moves in turned.items():
            span = unknowns.spans[name]
            motions[span, len(shifted) :] = moves.reshape(span.stop - span.start, len(turns))
        return motions, names

    def _coarse_space(self) -> sparse.csr_array | None:
        """Interpolation from the sites at the cells' corners to all sites, for a single field."""
        name, *others = self.unknowns.active
        field, sites = self.unknowns.fields[name], self.unknowns.sites[name]
        if others or field.shape or not field.continuous:
            return None
        count = len(self.unknowns.positions[name])
        corners, weights = np.zeros((count, 8), np.int32), np.zeros((count, 8))
        corners[:, 0], weights[:, 0] = np.arange(count), 1
        for topology in self.topologies:
            kind, own = topology.cell, topology.sites.get(name)
            if kind is None or own is None or own.shape[1] != len(field.basis(kind).nodes):
                continue
            between = lagrange(kind.shape, 1).tabulate(field.basis(kind).nodes, 0)[0]
            for a in range(kind.corners, own.shape[1]):
                corners[own[:, a], : kind.corners] = own[:, : kind.corners]
                weights[own[:, a]] = np.pad(between[a], (0, 8 - kind.corners))
        starts = np.arange(0, corners.size + 1, 8)
        matrix = sparse.csr_array((weights.ravel(), corners.ravel(), starts), (count, count))[sites]
        matrix.data[np.abs(matrix.data) < 1e-12] = 0
        matrix.eliminate_zeros()
        coarse = np.unique(matrix.indices)
        return matrix[:, coarse] if len(coarse) < len(sites) else None
