"""The tangent of a constrained model, behind the interface of a linear solver."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fem.assembly.sparsity import Sparsity
from fem.constraints.elimination import Elimination, picking
from fem.linear import Solver


class ConstrainedSolver:
    """Multiplies by the terms' matrix plus `extra`, and solves with `Z.T @ K @ Z`."""

    def __init__(self, solver: Solver, sparsity: Sparsity, elimination: Elimination | None) -> None:
        self._solver, self._elimination, self._widened = solver, elimination, Widened(sparsity)
        self._is_current = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._solver, name)  # its counts, and the name of its method

    def update(
        self, K: sparse.csr_array, held: np.ndarray, symmetric: bool, extra: Any = None
    ) -> None:
        self._K, self._held, self._symmetric, self._extra = K, held, symmetric, extra
        self._is_current, self.system = False, object()  # as in `Solver`, new with each matrix
        self.__dict__.pop("_magnitudes", None)

    @cached_property
    def _magnitudes(self) -> sparse.csr_array:
        K = self._K
        return sparse.csr_array((abs(K.data), K.indices, K.indptr), K.shape)

    def multiply(self, x: np.ndarray, absolute: bool = False) -> np.ndarray:
        product = (self._magnitudes if absolute else self._K) @ x
        if self._extra is not None:
            product += (abs(self._extra) if absolute else self._extra) @ x
        return product

    def solve(self, b: np.ndarray, rtol: float = 1e-10, transpose: bool = False) -> np.ndarray:
        if self._elimination is None:
            return self._ready().solve(b, rtol, transpose)
        x = self._ready().solve(self._elimination.condensed(b), rtol, transpose)
        return self._elimination.completed(x)

    def negative_eigenvalues(self) -> int:
        return self._ready().negative_eigenvalues()

    def _ready(self) -> Solver:
        if not self._is_current:
            K, extra = self._K, self._extra
            if self._elimination is not None:
                # Dependent rows and columns stay where they are, and the solver holds them.
                T, W, dependent = (
                    getattr(self._elimination, x) for x in ("matrix", "weights", "dependent")
                )
                passed = W.T @ (K[dependent] @ T) + (K @ picking(dependent, len(self._held)).T) @ W
                extra = passed if extra is None else passed + T.T @ extra @ T
            matrix = K if extra is None else self._widened.sum(K, extra)
            self._solver.update(matrix, self._held, self._symmetric)
            self._is_current = True
        return self._solver


class Widened:
    """Sums of the terms' matrix and a few further entries, in whole tiles.

    The pattern is kept while it has room, so that the solver keeps its ordering.
    """

    def __init__(self, sparsity: Sparsity) -> None:
        self._sparsity = sparsity
        self._places: sparse.csr_array | None = None

    def sum(self, K: sparse.csr_array, extra: sparse.sparray) -> sparse.csr_array:
        extra = sparse.csr_array(extra).tocoo()
        if not extra.nnz and self._places is None:
            return K
        places = None if self._places is None else self._found(extra)
        if places is None or not places.all():
            self._widen(extra)
            places = self._found(extra)
        self._sum.data[:] = 0
        self._sum.data[self._is_own] = K.data
        np.add.at(self._sum.data, places - 1, extra.data)
        return self._sum

    def _found(self, extra: sparse.coo_array) -> np.ndarray:
        assert self._places is not None
        return self._places[extra.row, extra.col] if extra.nnz else np.zeros(0, int)

    def _widen(self, extra: sparse.coo_array) -> None:
        own, widths = self._sparsity, np.diff(self._sparsity.first_rows)
        block_of, shape = np.repeat(np.arange(len(widths)), widths), (len(widths),) * 2
        tiles = sparse.csr_array(
            (np.ones(len(own.neighbours), np.int8), own.neighbours, own.starts), shape
        )
        more = sparse.csr_array(
            (np.ones(extra.nnz, bool), (block_of[extra.row], block_of[extra.col])), shape
        )
        marks = (2 * (more + more.T)).astype(np.int8) + tiles
        pattern = marks[:, block_of]
        pattern.sort_indices()
        pattern = pattern[block_of]
        kind = np.int32 if pattern.nnz < 2**31 else np.int64
        structure = pattern.indices.astype(kind, copy=False), pattern.indptr.astype(kind)
        self._is_own = pattern.data != 2
        self._sum = sparse.csr_array((np.zeros(pattern.nnz), *structure), pattern.shape)
        self._places = sparse.csr_array(
            (np.arange(1, pattern.nnz + 1, dtype=kind), *structure), pattern.shape
        )
