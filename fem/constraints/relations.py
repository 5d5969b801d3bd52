"""Linear equations among a model's unknowns, one entry's and all together."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fem.assembly.topology import Topology
from fem.assembly.unknowns import Unknowns
from fem.constraints.elimination import eliminate, picking
from fem.errors import SupportError
from fem.mesh.checks import listing
from fem.tracking import split

_LONGEST = 5_000  # unknowns that one may depend on; they all become coupled to each other


@dataclass(frozen=True, eq=False)
class Relation:
    """The sum over fields of `coefficients[field] @ values.ravel()` equals `offsets(t)`."""

    label: str
    coefficients: Mapping[str, sparse.csr_array]
    offsets: Callable[[float], np.ndarray]
    is_constant: bool = True
    is_support: bool = False
    """Whether its forces count as reactions."""
    preferred: np.ndarray | None = None
    """The value of the first field that each row should be solved for."""
    neighbours: sparse.csr_array | None = None
    """For averaged rows, the others that take over one whose own value is spoken for."""
    topologies: list[Topology] = field(default_factory=list)
    """These give unknowns to sites that no term may use."""
    strain_rates: np.ndarray | None = None
    """Of a periodic cell: the offsets' derivatives in its strain, (rows, components, space)."""
    volume: float = 1.0
    shape: tuple[int, int] | None = None
    """Of the equations that a user wrote: (elements, equations in each)."""
    tracked: list[Any] = field(default_factory=lambda: [None])
    """Holds the `fado` value behind the latest offsets."""

    def at(self, t: float) -> np.ndarray:
        """The numbers of the offsets."""
        offsets, self.tracked[0] = split(self.offsets(t))
        return offsets


class Relations:
    """All of a model's relations, solved for dependent unknowns."""

    def __init__(
        self, entries: Mapping[str, Relation], unknowns: Unknowns, fixed: np.ndarray
    ) -> None:
        self.entries, self._unknowns, self._fixed = entries, unknowns, fixed
        self.spans: dict[str, slice] = {}
        matrices, mixers, preferred, taken, start = [], [], [], fixed.copy(), 0
        for name, relation in entries.items():
            matrix, own = self._numbered(relation)
            mixer, kept = _mixer(relation, np.diff(matrix.indptr) > 0, taken[own] & (own >= 0))
            if not len(kept):
                raise SupportError(
                    f"{relation.label} holds nothing: no term uses the field there, or other"
                    " entries hold it already"
                )
            taken[own[own >= 0]] = True
            self.spans[name], start = slice(start, start + len(own)), start + len(own)
            matrices.append(matrix)
            mixers.append(mixer)
            preferred.append(own[kept])
        self.matrix = sparse.vstack(matrices, format="csr")
        self._mixer = sparse.block_diag(mixers, format="csr")
        self.elimination = eliminate(self._mixer @ self.matrix, np.concatenate(preferred), fixed)
        self._refuse_long_rows()

    @cached_property
    def sources(self) -> Any:
        """The operator for what the offsets add to the dependent unknowns."""
        from scipy.sparse.linalg import aslinearoperator

        return self.elimination.sources @ aslinearoperator(self._mixer)

    def _numbered(self, relation: Relation) -> tuple[sparse.csr_array, np.ndarray]:
        """The coefficients by unknown, without the rows that have none, and the preferred ones."""
        unknowns, parts, lost = self._unknowns, [], []
        for name, coefficients in relation.coefficients.items():
            rows = unknowns.rows(name).ravel()[: coefficients.shape[1]]
            parts.append(coefficients @ picking(rows, unknowns.size))
            lost.append(abs(coefficients) @ (rows < 0) > 0)
        matrix = sparse.csr_array(sum(parts[1:], parts[0]))
        first = next(iter(relation.coefficients))
        preferred = np.full(matrix.shape[0], -1)
        if relation.preferred is not None:
            preferred = unknowns.rows(first).ravel()[relation.preferred]
        partial = np.any(lost, axis=0) & (np.diff(parts[0].indptr) > 0)
        if partial.any():
            nodes = self._nodes(matrix[np.flatnonzero(partial)].indices)
            raise SupportError(
                f"{relation.label} links the nodes {nodes} to others where no term uses the field"
            )
        return sparse.csr_array(sparse.diags_array(1.0 * ~np.any(lost, axis=0)) @ matrix), preferred

    def _refuse_long_rows(self) -> None:
        lengths = abs(self.elimination.weights.sign()) @ ~self._fixed
        if lengths.max(initial=0) > _LONGEST:
            labels = self._labels(self._mixer[[self.elimination.solved[lengths.argmax()]]].indices)
            raise ValueError(
                f"in {labels} one unknown depends on {lengths.max():,.0f} others, and the limit is"
                f" {_LONGEST:,}; for a sum or a mean, constrain a @fem.density"
            )

    def check(self, prescribed: np.ndarray, offsets: np.ndarray, tolerance: float) -> None:
        """Raise unless the equations that others imply hold for these values."""
        found = self.elimination
        if len(found.solved) == found.C.shape[0]:
            return
        values, wanted = found.completed(prescribed) + self.step(offsets), self._mixer @ offsets
        slack = np.full(len(values), tolerance)
        for span in self._unknowns.active.values():
            slack[span] += 1e-8 * abs(values[span]).max()
        clashes = np.flatnonzero(abs(found.C @ values - wanted) > abs(found.C) @ slack)
        if len(clashes):
            # Any mixture of them, less the equations that imply it, leaves only fixed unknowns.
            shares = np.zeros(len(wanted))
            shares[clashes] = np.random.default_rng(0).uniform(1, 2, len(clashes))
            shares -= found.sources.T @ (shares @ found.C)[found.dependent]
            sizes = abs(shares) * abs(found.C).sum(axis=1)
            equations = np.unique(self._mixer[np.flatnonzero(sizes > 1e-9 * sizes.max())].indices)
            is_held = abs(shares @ found.C).max() > 1e-9 * sizes.max()
            raise SupportError(
                f"the equations of {self._labels(equations)} conflict with"
                f" {'the supports' if is_held else 'each other'} at the nodes"
                f" {self._nodes(self.matrix[equations].indices)}; leave those out of one entry"
            )

    def step(self, offsets: np.ndarray) -> np.ndarray:
        """The motion of the dependent unknowns that changes the offsets by so much."""
        step = np.zeros((self._unknowns.size, *offsets.shape[1:]))
        step[self.elimination.dependent] = self.sources @ offsets
        return step

    def support_weights(self, sums: np.ndarray) -> np.ndarray:
        """From sums (k, unknowns) of the supports' forces, those of the residual."""
        rates = self.matrix @ sums.T
        for name, span in self.spans.items():
            rates[span] *= self.entries[name].is_support
        return self.step(rates).T

    def _labels(self, equations: np.ndarray) -> str:
        return " and ".join(
            self.entries[name].label
            for name, span in self.spans.items()
            if ((span.start <= equations) & (equations < span.stop)).any()
        )

    def _nodes(self, rows: np.ndarray) -> str:
        unknowns, chosen = self._unknowns, np.zeros(self._unknowns.size, bool)
        chosen[rows] = True
        sites = [
            unknowns.sites[name][unknowns.part(chosen, name).any(axis=1)]
            for name in unknowns.active
            if not unknowns.fields[name].is_global
        ]
        return listing(np.unique(np.concatenate([np.zeros(0, int), *sites])).tolist())


def _mixer(
    relation: Relation, used: np.ndarray, taken: np.ndarray
) -> tuple[sparse.csr_array, np.ndarray]:
    """The combinations of a relation's rows that are enforced, and the row that leads each.

    An averaged row whose own node is held would lock the other side. Shared among its neighbours
    it does not, and a uniform traction still passes exactly.
    """
    if relation.neighbours is None:
        return picking(np.flatnonzero(used), len(used)), np.flatnonzero(used)
    kept = np.flatnonzero(used & ~taken)
    heirs = relation.neighbours[kept] @ sparse.diags_array(1.0 * taken)
    shares = heirs @ sparse.diags_array(1 / np.maximum(heirs.sum(axis=0), 1e-300))
    alone = np.flatnonzero(used & taken & (heirs.sum(axis=0) == 0))
    mixed = [picking(kept, len(used)) + shares, picking(alone, len(used))]
    return sparse.vstack(mixed, format="csr"), np.r_[kept, alone]
