"""The one interface to all linear solvers."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from fem.linear import inertia, krylov, singular
from fem.linear.errors import SingularMatrixError
from fem.linear.goal import Goal
from fem.linear.layout import Layout
from fem.linear.method import Method
from fem.linear.pattern import Matrix, Pattern
from fem.linear.plan import NAMES, Plan
from fem.linear.system import System

_WORTH_KEEPING = 6  # iterations
_SCATTER = 1.5  # one load can take this many times the iterations of another


class Solver:
    """Solves with the free part of a series of matrices, and carries work from one to the next."""

    def __init__(self, choice: str | Callable, layout: Layout):
        self.choice, self.layout = choice, layout
        self.method = ""
        """The name of the method that gave the last solution."""
        self.factorisations = 0
        """How often factors or a multigrid hierarchy were computed."""
        self.iterations = 0
        self._system: System | None = None
        self._plan = Plan(choice, layout)
        self._current: Method | None = None
        self._fresh = self._probed = False
        self._credit = 0.0  # the iterations that `_current` may yet waste by being outdated
        self._pace = 0.0  # its iterations per digit when it was fresh
        self._twin: Solver | None = None  # for transposes that `_current` cannot apply

    def update(self, K: Matrix, fixed: np.ndarray, symmetric: bool) -> None:
        """Takes the next matrix, which must not change until the next update. Work is deferred."""
        layout, old = self.layout, self._system
        K, fixed = K if isinstance(K, Matrix) else sparse.csr_array(K), np.asarray(fixed, bool)
        if K.shape != (layout.size,) * 2 or fixed.shape != (layout.size,):
            raise ValueError(
                f"a {K.shape} matrix and {fixed.shape} mask do not fit {layout.size} unknowns"
            )
        if old is not None and old.pattern.matches(K, fixed):
            pattern = old.pattern
            self._plan.restart()
        else:
            pattern = Pattern(K, fixed, layout.block, layout.points)
            self._plan, self._current, self._probed = Plan(self.choice, layout), None, False
        self._system, self._fresh = System(K.data, pattern, symmetric, layout.fields), False

    @property
    def system(self) -> System:
        if self._system is None:
            raise RuntimeError("the solver has no matrix: call update() first")
        return self._system

    def multiply(self, x: np.ndarray, absolute: bool = False) -> np.ndarray:
        """K @ x or abs(K) @ x, with the whole matrix."""
        if np.ndim(x) == 2:
            return self._by_columns(lambda column: self.multiply(column, absolute), x)
        return self.system.multiply(self._vector(x), "absolute" if absolute else "set")

    def solve(self, b: np.ndarray, rtol: float = 1e-10, transpose: bool = False) -> np.ndarray:
        """The x that is zero where fixed, with a true residual within `rtol` or within rounding."""
        if np.ndim(b) == 2:
            return self._by_columns(lambda column: self.solve(column, rtol, transpose), b)
        system, b = self.system, self._vector(b).copy()
        b[system.pattern.held] = 0
        size = abs(b).max(initial=0)
        if not np.isfinite(size):
            raise SingularMatrixError("the right-hand side has entries that are not finite")
        if not len(system.pattern.free):
            return b
        transpose = transpose and not system.symmetric
        if transpose and not self._plan.method(system).transposes:
            return self._solve_with_twin(b, rtol)
        unit = math.ldexp(1, math.frexp(size)[1])  # keeps squares in range, and changes no digit
        with np.errstate(all="ignore"):
            if not size:  # still, a singular matrix is not to go unnoticed
                if not self._probed:
                    self._probe(self._prepare(self._plan.method(system)))
                return b
            b /= unit
            goal = Goal(system.transposed if transpose else system, b, min(max(rtol, 1e-16), 0.5))
            self._reach(goal, transpose)
        return goal.x * unit

    def negative_eigenvalues(self) -> int:
        """How many the free part has. For an unsymmetric matrix only the parity is certain."""
        system = self.system
        if not len(system.pattern.free):
            return 0
        self._plan.prefer_direct()
        with np.errstate(all="ignore"):
            return inertia.negative_eigenvalues(
                system, lambda stage: self._prepare(self._plan.named(stage, system))
            )

    def _vector(self, x: np.ndarray) -> np.ndarray:
        if np.shape(x) != (self.layout.size,):
            raise ValueError(
                f"a vector of shape {np.shape(x)} does not fit {self.layout.size} unknowns"
            )
        return np.ascontiguousarray(x, dtype=float)

    def _by_columns(self, function: Callable, columns: np.ndarray) -> np.ndarray:
        return np.array([function(column) for column in columns.T]).T.reshape(columns.shape)

    def _solve_with_twin(self, b: np.ndarray, rtol: float) -> np.ndarray:
        twin = self._twin = self._twin or Solver(self.choice, self.layout)
        system = self.system
        if twin._system is None or twin._system.values is not system.transposed.K.data:
            twin.update(system.transposed.K, system.pattern.fixed, symmetric=False)
        return twin.solve(b, rtol)

    def _reach(self, goal: Goal, transpose: bool) -> None:
        system, plan = self.system, self._plan
        method = plan.method(system)
        if self.choice == "auto" and self._is_worth_keeping(transpose):
            method = self._current or method  # such as factors that were made for the inertia
        if method is self._current and self._is_worth_keeping(transpose):
            expected = _SCATTER * self._pace * math.log10(goal.excess)
            used = self._iterate(goal, method, expected + self._credit, transpose)
            self._credit -= max(0, used - expected)
        while goal.excess > 1:
            method = plan.method(system)
            if transpose and not method.transposes:
                goal.improve(self._solve_with_twin(goal.residual, 1 / goal.excess))
                return
            self._probe(self._prepare(method))
            if method.exact:
                goal.improve(method.solve(goal.residual, transpose))
            if goal.excess > 1:
                digits = math.log10(goal.excess)
                used = self._iterate(goal, method, plan.budget(system), transpose)
                self._pace = 0 if method.exact else used / max(digits, 1)
            if goal.excess > 1:
                system.require_finite()
                plan.give_up(system, goal)
                self._current = None
        self.method = method.name

    def _is_worth_keeping(self, transpose: bool) -> bool:
        """Whether to try the inverse of an earlier matrix."""
        old = self._current if self._probed and not self._fresh else None
        return old is not None and self._credit >= _WORTH_KEEPING and old.transposes >= transpose

    def _prepare(self, method: Method) -> Method:
        if not (self._fresh and method is self._current):
            self._current, self._probed = None, False
            method.prepare(self.system)
            self.factorisations += 1
            self._current, self._fresh = method, True
            self._credit, self._pace = method.setup_cost, 0.0
        return method

    def _probe(self, method: Method) -> None:
        if method.probed and not self._probed:
            check = singular.check_factors if method.exact else singular.check_cycle
            check(self.system, method.solve)
        self._probed = True

    def _iterate(self, goal: Goal, method: Method, limit: float, transpose: bool) -> int:
        budget = krylov.Budget(limit, goal.excess)
        precondition = partial(method.solve, transpose=transpose)
        definite = goal.system.symmetric and not method.exact
        while goal.excess > 1 and not budget.exhausted:
            if definite:
                step, definite = krylov.conjugate_gradients(goal, precondition, budget)
                if not goal.improve(step) and definite:
                    break
            elif not goal.improve(krylov.gmres(goal, precondition, budget)):
                break
        self.iterations += budget.used
        self._plan.spend(budget.used, method)
        return budget.used


def create_solver(choice: str | Callable | None, layout: Layout) -> Solver:
    """A solver by name, or around the user's `function(K_free, b_free)`."""
    if not (choice is None or callable(choice) or choice in NAMES):
        raise ValueError(f"unknown solver {choice!r}: use a function or one of {', '.join(NAMES)}")
    return Solver("auto" if choice is None else choice, layout)
