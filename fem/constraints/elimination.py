"""Solving linear equations `C u = c` for some of their unknowns, in terms of the others."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

_CANCELLED = 1e-9  # of the numbers that were added, below which their sum is zero
_NOISE = 1e-13  # of a row's largest coefficient
_PIVOT, _PREFERRED_PIVOT = 0.5, 0.1


@dataclass(frozen=True, eq=False)
class Elimination:
    """`u[dependent] = weights @ u + sources @ c`, where `weights` reads no dependent unknown.

    That satisfies the equations `solved`, one for each. Others follow from them, or conflict.
    """

    dependent: np.ndarray
    weights: sparse.csr_array
    solved: np.ndarray
    C: sparse.csr_array

    @cached_property
    def sources(self) -> Any:
        """An operator, since its matrix is dense for a chain of equations."""
        from scipy.sparse import linalg

        count, choice = len(self.solved), picking(self.solved, self.C.shape[0])
        if not count:
            return linalg.aslinearoperator(choice)
        factors = linalg.splu(self.C[self.solved][:, self.dependent].tocsc())
        forth, back = (
            (lambda c: factors.solve(choice @ c)),
            (lambda r: choice.T @ factors.solve(r, "T")),
        )
        return linalg.LinearOperator(choice.shape, forth, back, forth, float, back)

    def completed(self, step: np.ndarray) -> np.ndarray:
        """`T @ step`: the dependent unknowns follow the others."""
        step = step.copy()
        step[self.dependent] = self.weights @ step
        return step

    def condensed(self, forces: np.ndarray) -> np.ndarray:
        """`T.T @ forces`: those on dependent unknowns pass to the others."""
        forces = forces + self.weights.T @ forces[self.dependent]
        forces[self.dependent] = 0
        return forces

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """The square `T`."""
        size = self.weights.shape[1]
        kept = np.ones(size)
        kept[self.dependent] = 0
        placed = picking(self.dependent, size).T @ self.weights
        return sparse.csr_array(sparse.diags_array(kept) + placed)


def picking(indices: np.ndarray, size: int) -> sparse.csr_array:
    """The matrix that picks these entries from a vector, and zero for an index of -1."""
    rows = np.flatnonzero(indices >= 0)
    return sparse.csr_array((np.ones(len(rows)), (rows, indices[rows])), (len(indices), size))


def eliminate(C: sparse.csr_array, preferred: np.ndarray, fixed: np.ndarray) -> Elimination:
    """Gauss-Jordan elimination, in rounds of rows that do not meet each other's pivots.

    `preferred` is the unknown that each row should be solved for, or -1.
    """
    count, size = C.shape
    C = sparse.csr_array(C, copy=True)
    C.data[abs(C.data) <= _NOISE * _row_max(C, abs(C.data))[_rows(C)]] = 0
    C.eliminate_zeros()
    first_size = _row_max(C, abs(C.data) * (C.indices == preferred[_rows(C)]))
    numbers, priority = np.arange(count), np.random.default_rng(0).permutation(count)
    waiting, done = C, sparse.csr_array((0, size))
    dependent = solved = np.zeros(0, np.intp)
    while len(numbers):
        pivots, values = _pivots(waiting, ~fixed, preferred[numbers], first_size[numbers])
        chosen = _independent(waiting, pivots, priority[numbers])
        new = sparse.diags_array(1 / values[chosen]) @ waiting[np.flatnonzero(chosen)]
        dependent, solved = np.r_[dependent, pivots[chosen]], np.r_[solved, numbers[chosen]]
        rest = np.flatnonzero(~chosen & (pivots >= 0))
        waiting, numbers = _reduced(waiting[rest], new, pivots[chosen]), numbers[rest]
        done = sparse.vstack([_reduced(done, new, pivots[chosen]), new], format="csr")
    done.data[done.indices == dependent[_rows(done)]] = 0
    done.eliminate_zeros()
    return Elimination(dependent, -done, solved, C)


def _rows(matrix: sparse.csr_array) -> np.ndarray:
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def _row_max(matrix: sparse.csr_array, values: np.ndarray) -> np.ndarray:
    largest = np.zeros(matrix.shape[0])
    np.maximum.at(largest, _rows(matrix), values)
    return largest


def _pivots(
    matrix: sparse.csr_array, movable: np.ndarray, preferred: np.ndarray, first_size: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's pivot, or -1, and its value: of the large entries, that in the fewest rows."""
    rows, columns = _rows(matrix), matrix.indices
    sizes = abs(matrix.data) * movable[columns]
    merit = (sizes > _PIVOT * _row_max(matrix, sizes)[rows]) / np.bincount(columns)[columns]
    merit[(columns == preferred[rows]) & (sizes > _PREFERRED_PIVOT * first_size[rows])] = 2
    best = np.flatnonzero((merit > 0) & (merit == _row_max(matrix, merit)[rows]))
    best = best[np.unique(rows[best], return_index=True)[1]]
    pivots, values = np.full(matrix.shape[0], -1), np.ones(matrix.shape[0])
    pivots[rows[best]], values[rows[best]] = columns[best], matrix.data[best]
    return pivots, values


def _independent(matrix: sparse.csr_array, pivots: np.ndarray, priority: np.ndarray) -> np.ndarray:
    """Rows that outrank all that hold their pivot, and all whose pivot they hold."""
    rows, columns, live = _rows(matrix), matrix.indices, pivots >= 0
    holders, owners = np.zeros((2, matrix.shape[1]))
    np.maximum.at(holders, columns, priority[rows].astype(float))
    np.maximum.at(owners, pivots[live], priority[live].astype(float))
    return live & (holders[pivots] <= priority) & (_row_max(matrix, owners[columns]) <= priority)


def _reduced(
    matrix: sparse.csr_array, rows: sparse.csr_array, pivots: np.ndarray
) -> sparse.csr_array:
    """`matrix` without the columns `pivots`, in which `rows` are the identity."""
    factors = matrix[:, pivots]
    if not factors.nnz:
        return matrix
    result = matrix - factors @ rows
    bound = abs(matrix) + abs(factors) @ abs(rows)
    return sparse.csr_array(result * (abs(result) > _CANCELLED * bound))
