"""Other people's solvers: SuperLU, PARDISO and the user's own."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from fem.linear.method import Factors
from fem.linear.system import EPSILON, System


class SuperLU(Factors):
    """LU with partial pivoting: slow in three dimensions, but it takes any matrix."""

    name = "superlu"

    def prepare(self, system: System) -> None:
        from scipy.sparse.linalg import splu

        self.order = system.pattern.free
        self.scale = system.scale[self.order]
        A = system.scaled_free_part().tocsc()
        # Exchanges ruin a symmetric order, so that is only for matrices with a sound diagonal.
        plan = ("COLAMD", 1.0) if len(system.multipliers) else ("MMD_AT_PLUS_A", 0.01)
        options = {"SymmetricMode": not len(system.multipliers)}
        factorise = lambda A: splu(A, *plan, options=options)
        try:
            self._factors = factorise(A)
        except RuntimeError:  # exactly singular; a shift lets the null vector be found
            system.require_finite()
            self._factors = factorise(A + 4 * EPSILON * sparse.eye_array(A.shape[0], format="csc"))

    def substitute(self, b: np.ndarray, transpose: bool) -> np.ndarray:
        return self._factors.solve(b, "T" if transpose else "N")


class Pardiso(Factors):
    """Intel's direct solver."""

    name, transposes = "pardiso", False

    def __init__(self) -> None:
        try:
            import pypardiso
        except ImportError as error:
            raise ImportError('the solver "pardiso" needs: pip install "fado-fem[mkl]"') from error
        self._create = pypardiso.PyPardisoSolver
        self._solver: Any = None

    def prepare(self, system: System) -> None:
        self.order = system.pattern.free
        self.scale = system.scale[self.order]
        self._release()
        A = system.scaled_free_part()
        if system.symmetric:  # it takes one triangle, with every diagonal entry stored
            A = sparse.triu(A) + 1e-300 * sparse.eye_array(A.shape[0])
        self._A, self._solver = sparse.csr_matrix(A), self._create(-2 if system.symmetric else 11)
        self._solver.factorize(self._A)

    def substitute(self, b: np.ndarray, transpose: bool) -> np.ndarray:
        return self._solver.solve(self._A, b)

    def _release(self) -> None:
        if getattr(self, "_solver", None) is not None:
            self._solver.free_memory(everything=True)

    __del__ = _release


class Custom(Factors):
    """The user's `function(K_free, b_free)`."""

    name, transposes, probed = "custom", False, False

    def __init__(self, function: Callable[[sparse.csr_array, np.ndarray], Any]):
        self._function = function

    def prepare(self, system: System) -> None:
        self.order = free = system.pattern.free
        self.scale, self._A = np.ones(len(free)), system.K[free][:, free]

    def substitute(self, b: np.ndarray, transpose: bool) -> np.ndarray:
        x = self._function(self._A, b)
        if not isinstance(x, np.ndarray) or x.size != len(b):
            found = f"shape {x.shape}" if isinstance(x, np.ndarray) else f"a {type(x).__name__}"
            raise TypeError(f"the solver must return an array of {len(b)} numbers, not {found}")
        return x.ravel()
