"""The one interface to all linear solvers."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from fem.linear.errors import SingularMatrixError
from fem.linear.layout import Layout
from fem.linear.vectors import norm

NAMES = ("auto", "direct", "multigrid", "jacobi", "superlu")


class Solver:
    """Solves with the free part of a matrix."""

    def __init__(self, choice: str | Callable, layout: Layout):
        self.choice, self.layout = choice, layout
        self.factorisations = self.iterations = 0
        self.method = ""

    def update(self, K: sparse.csr_array, fixed: np.ndarray, symmetric: bool) -> None:
        self._K, self._free, self._symmetric = K, np.flatnonzero(~fixed), symmetric
        self._A = K[self._free][:, self._free]
        self._factors: Any = None
        self._cycle: Any = None

    def multiply(self, x: np.ndarray) -> np.ndarray:
        return self._K @ x

    def negative_eigenvalues(self) -> int:
        return int((np.linalg.eigvalsh(self._A.toarray()) < 0).sum())

    def solve(self, b: np.ndarray, rtol: float = 1e-10, transpose: bool = False) -> np.ndarray:
        if b.ndim == 2:
            return np.column_stack([self.solve(column, rtol, transpose) for column in b.T])
        x = np.zeros(len(b))
        if b[self._free].any():
            x[self._free] = self._solve(b[self._free], rtol, transpose)
        return x

    def _solve(self, b: np.ndarray, rtol: float, transpose: bool) -> np.ndarray:
        A = self._A.T if transpose else self._A
        if callable(self.choice):
            self.method = "user"
            return self.choice(A, b)
        large = self.choice == "auto" and len(b) > 10_000 and self.layout.dim == 3
        if self._symmetric and (large or self.choice in ("multigrid", "jacobi")):
            x, _ = linalg.cg(A, b, rtol=rtol / 2, maxiter=5000, M=self._preconditioner())
            if norm(b - A @ x) <= rtol * norm(b):
                return x
        self.method = "superlu"
        if self._factors is None:
            self.factorisations += 1
            try:
                self._factors = linalg.splu(self._A.tocsc(), "MMD_AT_PLUS_A")
            except RuntimeError as error:
                raise SingularMatrixError() from error
        x = self._factors.solve(b, "T" if transpose else "N")
        if not norm(b - A @ x) <= 1e-3 * norm(b):
            vector = np.zeros(self.layout.size)
            vector[self._free] = x / norm(x)
            raise SingularMatrixError(vector=vector)
        return x

    def _preconditioner(self) -> Any:
        if self.choice == "jacobi":
            self.method = "jacobi"
            return sparse.diags_array(1 / self._A.diagonal())
        import pyamg

        self.method = "multigrid"
        if self._cycle is None:
            modes = self.layout.near_null_space()[self._free]
            self._cycle = pyamg.smoothed_aggregation_solver(self._A, modes).aspreconditioner()
        return self._cycle


def create_solver(choice: str | Callable | None, layout: Layout) -> Solver:
    """A solver by name, or around the user's `function(K_free, b_free)`."""
    if not (choice is None or callable(choice) or choice in NAMES):
        raise ValueError(f"unknown solver {choice!r}: use a function or one of {NAMES}")
    return Solver(choice or "auto", layout)
