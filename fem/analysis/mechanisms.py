"""Finding and naming the motions that neither supports nor terms resist."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fem.assembly.structure import Structure
from fem.constraints.multipliers import Multipliers
from fem.errors import SupportError
from fem.linear import Solver
from fem.model.setup import Setup

_MOST_BODIES = 5_000  # further ones are left to the solver's own test


class Body(NamedTuple):
    name: str
    rows: np.ndarray
    motions: np.ndarray
    """The rigid motions on its rows."""
    free: np.ndarray
    """The combinations of those that nothing resists."""


class FreeMotions:
    """The rigid motions that the bodies of a model are left with."""

    def __init__(self, bodies: list[Body], names: list[str], size: int, extent: float) -> None:
        self._bodies, self._names = bodies, names
        rows = np.concatenate([body.rows for body in bodies])
        stacked = _block_diagonal(body.motions @ body.free for body in bodies).tocoo()
        entries = stacked.data, (rows[stacked.row], stacked.col)
        self.motions = sparse.csr_array(entries, (size, stacked.shape[1]))
        """As columns."""
        is_turn = np.array([[name.startswith("rotation")] for name in names])
        self.turns = _block_diagonal(is_turn * body.free for body in bodies)
        """The angles in each."""
        self.extent = extent

    @property
    def complaint(self) -> str:
        body = self._bodies[0]
        return (
            f"{body.name} has too few supports: nothing resists"
            f" {_describe(body.free, body.motions, self._names)}. Hold it with model.fix"
        )

    def describe(self, combination: np.ndarray) -> str:
        ends = np.cumsum([body.free.shape[1] for body in self._bodies])
        parts = zip(self._bodies, np.split(combination, ends[:-1]))
        body, part = max(parts, key=lambda pair: abs(pair[1]).max())
        return f"{_describe(body.free @ part[:, None], body.motions, self._names)} in {body.name}"


def free_motions(
    setup: Setup, solver: Solver, held: np.ndarray, first_only: bool
) -> FreeMotions | None:
    """How connected bodies can translate or turn freely, if any can.

    A solver may not notice: with a balanced load, an iterative one returns one answer of many.
    """
    structure = setup.system.structure
    motions, names = structure.rigid_motions()
    if not names:
        return None
    bodies = _bodies(setup)
    order = np.argsort(bodies, kind="stable")
    by_body = np.split(order, np.cumsum(np.bincount(bodies))[:-1])[:_MOST_BODIES]
    misfits = motions
    if (links := setup.elimination) is not None:
        misfits = motions.copy()
        misfits[links.dependent] -= links.weights @ motions
    candidates = {}
    for body, rows in enumerate(by_body):
        own = motions if len(by_body) == 1 else motions[rows]
        # Combinations that move something, in a basis in which each moves it equally.
        sizes = np.sqrt(np.einsum("ij,ij->j", own, own))
        sizes[sizes == 0] = 1
        squares, axes = np.linalg.eigh(own.T @ own / np.outer(sizes, sizes))
        moving = axes[:, squares > 1e-12] / np.sqrt(squares[squares > 1e-12]) / sizes[:, None]
        allowed = moving @ null_space(misfits[rows[held[rows]]] @ moving, 1e-9)
        if allowed.size:
            candidates[body] = allowed
    if not candidates:
        return None

    trial, found = np.zeros_like(motions), list[Body]()
    for body, allowed in candidates.items():
        trial[by_body[body], : allowed.shape[1]] = motions[by_body[body]] @ allowed
    forces = setup.condensed(solver.multiply(trial))
    largest = solver.multiply(np.abs(trial).max(axis=1), absolute=True)
    if links is not None:
        largest = abs(links.matrix).T @ largest
    for body, allowed in candidates.items():
        rows = by_body[body][~held[by_body[body]]]
        relative = forces[rows, : allowed.shape[1]] / np.maximum(largest[rows, None], 1e-300)
        free = allowed @ null_space(relative, 2e-15 * np.sqrt(len(rows)))
        if free.size and not (found and first_only):
            where = f"the body with {structure.unknowns.describe(rows[0])}"
            name = where if len(by_body) > 1 else "the model"
            found.append(Body(name, by_body[body], motions[by_body[body]], free))
    return FreeMotions(found, names, len(held), setup.extent) if found else None


def _bodies(setup: Setup) -> np.ndarray:
    """For each row, the number of the part that elements and relations join it to."""
    bodies, links = setup.system.structure.sparsity.bodies(), setup.elimination
    if links is None:
        return bodies
    from scipy.sparse.csgraph import connected_components

    weights, count = links.weights.tocoo(), bodies.max() + 1
    ends = bodies[links.dependent[weights.row]], bodies[weights.col]
    joints = sparse.csr_array((np.ones(weights.nnz), ends), (count, count))
    return connected_components(joints, directed=False)[1][bodies]


def null_space(matrix: np.ndarray, tolerance: float) -> np.ndarray:
    count = matrix.shape[1]
    if not count:
        return np.zeros((0, 0))
    square = np.linalg.qr(np.concatenate([matrix, np.zeros((count, count))]), mode="r")
    _, values, axes = np.linalg.svd(square)
    return axes[values <= tolerance].T


def _describe(free: np.ndarray, motions: np.ndarray, names: list[str]) -> str:
    """Name a basis of the free combinations, each by its last part: a rotation about a distant
    axis also has translations in it."""
    free = free * np.linalg.norm(motions, axis=0)[:, None]
    free, found = np.linalg.qr(free)[0], []
    for n in reversed(range(len(names))):
        if free.size and np.linalg.norm(free[n]) > 1e-6:
            is_turn = [name.startswith("rotation") for name in names]
            turn = (free @ free[n])[is_turn] / np.linalg.norm(motions, axis=0)[is_turn].clip(1e-300)
            only_one_turn = (
                np.linalg.matrix_rank(free[is_turn], tol=1e-6) == 1 if is_turn[n] else False
            )
            axis = turn / max(np.linalg.norm(turn), 1e-300)
            if only_one_turn and np.abs(axis).max() < 1 - 1e-6:
                found.append(f"rotation about the direction {axis.round(3).tolist()}")
            else:
                found.append(names[n])
            free = free @ null_space(free[n : n + 1], 1e-9)
    return ", ".join(reversed(found))


def mechanism_error(structure: Structure, motion: np.ndarray | None) -> SupportError:
    """For a singular first tangent, whose null vector may be known."""
    where = ""
    if motion is not None:
        unknowns, row = structure.unknowns, int(np.abs(motion).argmax())
        where = f", most of all {unknowns.describe(row)}"
        for name, span in unknowns.active.items():
            space = structure.spaces[name]
            if isinstance(space, Multipliers) and span.start <= row < span.stop:
                element = (row - span.start) // space.field.unknowns
                return SupportError(
                    f"the constraint {space.entry!r} has no effect of its own in element {element}:"
                    " it repeats others or the supports, or has no slope in the starting state"
                )
    return SupportError(
        f"the stiffness matrix is singular: some motion meets no resistance{where}. Look for a"
        " missing support, a mechanism, too low a quadrature=, or a term that has no stiffness"
        " until it is loaded (give it some prestress or a start=)"
    )


def _block_diagonal(blocks: Iterable[np.ndarray]) -> sparse.csr_array:
    return sparse.block_diag([sparse.coo_array(block) for block in blocks], format="csr")
