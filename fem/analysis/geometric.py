"""The geometric stiffness: how a model's tangent changes as it is stressed.

The plain derivative of the tangent along the linear response will not do. Where a part turns
before it buckles, that derivative holds a cross term of its axial stiffness without the square
that completes it, and predicts buckling at a tiny load. So each element is taken on its own, and
given only the part of the response that strains it. Its own bending leaves a like term, which goes
when its stiffest motions are relaxed.
"""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import sparse

from fado.core import plain
from fem.assembly.assembler import Assembler, Destination
from fem.assembly.frame import Frame
from fem.assembly.sparsity import Sparsity
from fem.assembly.system import System
from fem.assembly.topology import Topology
from fem.assembly.unknowns import Unknowns
from fem.rotations import Rotation
from fem.sensitivity.matrices import Matrices, rate_at_zero
from fem.sensitivity.terms import Tracked
from fem.tracking import living

_MOST_ENTRIES = 2_000_000  # of element matrices at one time
_NULL = 1e-12  # a scaled stiffness below this is none
_GAP = 20  # of stiffnesses, beyond what a stocky element has


def geometric_stiffness(
    system: System, frame: Frame, response: np.ndarray, weights: np.ndarray
) -> sparse.csr_array:
    """Its rate in `t`, while the unknowns move at `response`. `weights` take out the units."""
    sparsity = system.structure.sparsity
    matrix = sparsity.matrix()
    for term in (term for term in system.static if not term.is_linear):
        topology = term.block.topology
        parts = [system.unknowns.rows(x, topology.sites[x]) for x in topology.unknown]
        rows = np.hstack([part.reshape(len(topology), -1) for part in parts])
        share = max(_MOST_ENTRIES // rows.shape[1] ** 2, 1)
        for start in range(0, len(rows), share):
            own = rows[start : start + share]
            elements = Apart(term, frame, slice(start, start + share))
            rates, _ = element_rates(elements, response[own], weights[own])
            np.add.at(matrix.data, sparsity.places(own[:, :, None], own[:, None]), rates)
    return matrix


def element_rates(
    elements: "Apart", response: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each element's geometric stiffness, and the stiff motions that were relaxed in it."""
    first, scales = elements.stiffness(0 * response), _outer(weights)
    at_rest = elements.at_rest()
    rates = elements.stiffness_rate(straining(first, response, at_rest))
    stiff = _stiff_motions(first, at_rest, elements.displacements)
    if not stiff.any():
        return rates, stiff
    relaxing = np.eye(first.shape[1]) - stiff @ (stiff.mT @ first)
    relaxed = relaxing.mT @ rates @ relaxing
    removed, kept = (np.linalg.norm(x * scales, axis=(1, 2)) for x in (rates - relaxed, relaxed))
    matters = (removed > kept)[:, None, None]
    return np.where(matters, relaxed, rates), matters * stiff


def _stiff_motions(stiffness: np.ndarray, at_rest: np.ndarray, rows: slice) -> np.ndarray:
    """Motions of the unknowns in `rows`, which share a unit, that are far stiffer than their
    softest: a beam's stretch, or a shell's membrane strains. Columns of unit stiffness, or zero."""
    values, vectors, resisted = _spectrum(stiffness[:, rows, rows], at_rest[:, rows, rows])
    resisted &= values > 0
    largest = np.abs(values).max(axis=1, keepdims=True)
    least = np.where(resisted, values, largest).min(axis=1, keepdims=True)
    is_alone = resisted.sum(axis=1, keepdims=True) == 1
    is_stiff = resisted & (is_alone | (values > np.maximum(np.sqrt(least * largest), _GAP * least)))
    motions = vectors * (is_stiff / np.sqrt(np.where(is_stiff, values, 1)))[:, None]
    return np.pad(motions, ((0, 0), (rows.start, stiffness.shape[1] - rows.stop), (0, 0)))


def straining(stiffness: Any, motions: Any, at_rest: np.ndarray) -> Any:
    """Each element's motion, less the part that its stiffness does not resist.

    A dead load's stress resists rotations a little, so the matrices `at_rest` say how many such
    motions there are. The first two arguments may be `fado` values.
    """
    scales = _balancing(stiffness)
    scaled = stiffness * _outer(scales)
    _, vectors, resisted = _spectrum(plain(scaled), at_rest * _outer(_balancing(at_rest)))
    free = vectors * ~resisted[:, None]
    free = np.linalg.solve(scaled + free @ free.mT, free)  # the same, but with its derivatives
    held = scaled + free @ np.swapaxes(free, 1, 2)
    return scales * np.linalg.solve(held, scaled @ (motions / scales)[..., None])[..., 0]


def _balancing(stiffness: Any) -> Any:
    scales = np.ones(stiffness.shape[:2])
    for _ in range(6):
        largest = np.abs(stiffness * scales[:, None]).max(axis=2) * scales
        scales = scales / np.sqrt(np.where(largest > 0, largest, 1))
    return scales


def _outer(scales: Any) -> Any:
    return scales[:, :, None] * scales[:, None]


def _spectrum(stiffness: np.ndarray, at_rest: np.ndarray) -> tuple[np.ndarray, ...]:
    """Eigenvalues and vectors, and which of them count as a resistance."""
    values, vectors = np.linalg.eigh((stiffness + stiffness.mT) / 2)
    sizes = np.abs(values)
    resting = sizes if np.array_equal(stiffness, at_rest) else np.abs(np.linalg.eigvalsh(at_rest))
    free = (resting <= _NULL * resting.max(axis=1, keepdims=True)).sum(axis=1, keepdims=True)
    resisted = sizes.argsort(axis=1).argsort(axis=1) >= free
    return values, vectors, resisted & (sizes > _NULL * sizes.max(axis=1, keepdims=True))


class Apart:
    """Some of a term's elements, each with nodes of its own, under the term's own kernel."""

    def __init__(self, term: Assembler, frame: Frame, chosen: slice) -> None:
        block, whole, local = term.block, term.block.topology, term.block.local
        nodes = whole.cells[chosen]
        cells, points = _numbered(nodes), block.mesh.points[nodes.ravel()]
        sites = {
            x: cells if s is whole.cells else _numbered(s[chosen]) for x, s in whole.sites.items()
        }
        topology = Topology(points, whole.cell, cells, sites, whole.unknown)
        spaces: Any = {
            name: SimpleNamespace(field=local.fields[name], positions=np.empty((own.size, 0)))
            for name, own in sites.items()
        }
        self._unknowns = unknowns = Unknowns(spaces, [topology])
        self._sparsity = Sparsity(unknowns, [topology])
        parts = [unknowns.rows(name, sites[name]).reshape(len(cells), -1) for name in whole.unknown]
        self.rows = np.hstack(parts)
        self._order = np.argsort(self.rows.ravel())
        starts = np.cumsum([0] + [part.shape[1] for part in parts])
        turns = [isinstance(local.fields[name], Rotation) for name in whole.unknown]
        first = int(np.argmin(turns))
        self.displacements = slice(starts[first], starts[first + 1])
        """An element's unknowns in its first field that is no rotation."""

        def shares(arrays: Mapping[str, Any]) -> dict[str, Any]:
            found = {}
            for name, array in arrays.items():
                if read := local.reads.get(name):
                    rows = nodes.ravel() if read.columns else chosen
                    found[name] = array if read.layout == "uniform" else array[rows]
            return found

        tracked = shares(living({**block.tracked, "X": block.mesh.tracked_points}))
        mesh: Any = SimpleNamespace(
            points=points, tracked_points=tracked.pop("X", None), cell_labels=block.mesh.cell_labels
        )
        own: Any = {
            "numbers": block.numbers[chosen],
            "data": shares(block.data),
            "tracked": tracked,
        }
        self._term = copy(term)
        self._term.block = replace(block, mesh=mesh, topology=topology, **own)
        structure: Any = SimpleNamespace(unknowns=unknowns, sparsity=self._sparsity)
        self.system = System(structure, [self._term])
        values = {x: frame.values[x][own[chosen].ravel()] for x, own in whole.sites.items()}
        history = {block.key: {x: h[chosen] for x, h in term.old_history(frame).items()}}
        self.frame = replace(frame, values=values, old=values, history=history)

    def at_rest(self) -> np.ndarray:
        """The elements' matrices with all values zero."""
        return self.stiffness(-self._unknowns.vector(self.frame.values)[self.rows])

    def spread(self, by_element: Any) -> Any:
        """The vector of unknowns, from a row for each element, or one row for all."""
        return np.ravel(np.broadcast_to(by_element, self.rows.shape))[self._order]

    def stiffness(self, motions: np.ndarray) -> np.ndarray:
        """The elements' matrices after these motions."""
        unknowns, frame, (count, size) = self._unknowns, self.frame, self.rows.shape
        data = np.zeros(self._sparsity.entries)
        moved = replace(frame, values=unknowns.advance(frame.values, self.spread(motions)))
        self._term.add(moved, Destination(unknowns, np.zeros(unknowns.size), self._sparsity, data))
        return data.reshape(count * size, size)[self.rows]

    def stiffness_rate(self, motions: np.ndarray) -> np.ndarray:
        """The derivative of those matrices in `t`, while the elements move at these rates.

        The elements share no unknowns, so one derivative gives the same column of them all.
        """
        matrices, rates = Matrices(self.system, self.frame, Tracked({})), self.spread(motions)

        def column(unit: np.ndarray) -> np.ndarray:
            later = lambda t: matrices.stiffness_times(unit, matrices.moved(t * rates, t))
            return plain(rate_at_zero(later))[self.rows]

        return np.stack([column(self.spread(e)) for e in np.eye(self.rows.shape[1])], axis=2)


def _numbered(rows: np.ndarray) -> np.ndarray:
    return np.arange(rows.size, dtype=np.int32).reshape(rows.shape)
