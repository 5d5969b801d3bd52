"""Finding and naming the motions that neither supports nor terms resist."""

import numpy as np

from fem.assembly.structure import Structure
from fem.errors import SupportError
from fem.linear import Solver

_MOST_BODIES = 5_000  # further ones are left to the solver's own test


def check_rigid_motions(structure: Structure, solver: Solver, fixed: np.ndarray) -> None:
    """Raise if a connected body can translate or turn freely.

    A solver may not notice: with a balanced load, an iterative one returns one answer of many.
    """
    motions, names = structure.rigid_motions()
    if not names:
        return
    bodies = structure.sparsity.bodies()
    order = np.argsort(bodies, kind="stable")
    by_body = np.split(order, np.cumsum(np.bincount(bodies))[:-1])[:_MOST_BODIES]
    candidates = {}
    for body, rows in enumerate(by_body):
        own = motions if len(by_body) == 1 else motions[rows]
        # Combinations that move something, in a basis in which each moves it equally.
        sizes = np.sqrt(np.einsum("ij,ij->j", own, own))
        sizes[sizes == 0] = 1
        squares, axes = np.linalg.eigh(own.T @ own / np.outer(sizes, sizes))
        moving = axes[:, squares > 1e-12] / np.sqrt(squares[squares > 1e-12]) / sizes[:, None]
        allowed = moving @ _null_space(own[fixed[rows]] @ moving, 1e-9)
        if allowed.size:
            candidates[body] = allowed
    if not candidates:
        return

    trial = np.zeros_like(motions)
    for body, allowed in candidates.items():
        trial[by_body[body], : allowed.shape[1]] = motions[by_body[body]] @ allowed
    forces = solver.multiply(trial)
    largest = solver.multiply(np.abs(trial).max(axis=1), absolute=True)
    for body, allowed in candidates.items():
        rows = by_body[body][~fixed[by_body[body]]]
        relative = forces[rows, : allowed.shape[1]] / np.maximum(largest[rows, None], 1e-300)
        free = allowed @ _null_space(relative, 2e-15 * np.sqrt(len(rows)))
        if free.size:
            own = motions[by_body[body]]
            where = f"the body with {structure.unknowns.describe(rows[0])}"
            raise SupportError(
                f"{where if len(by_body) > 1 else 'the model'} has too few supports: nothing"
                f" resists {_describe(free, own, names)}. Hold it with model.fix"
            )


def _null_space(matrix: np.ndarray, tolerance: float) -> np.ndarray:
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
            free = free @ _null_space(free[n : n + 1], 1e-9)
    return ", ".join(reversed(found))


def mechanism_error(structure: Structure, motion: np.ndarray | None) -> SupportError:
    """For a singular first tangent, whose null vector may be known."""
    where = ""
    if motion is not None:
        where = f", most of all {structure.unknowns.describe(int(np.abs(motion).argmax()))}"
    return SupportError(
        f"the stiffness matrix is singular: some motion meets no resistance{where}. Look for a"
        " missing support, a mechanism, too low a quadrature=, or a term that has no stiffness"
        " in the starting state (give a slack cable or a flat membrane some prestress or a start=)"
    )
