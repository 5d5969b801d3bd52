"""The exact tangent of a converged state, as the linear solver that `fado.root` is handed."""

from collections.abc import Callable
from typing import Any

import numpy as np

import fado
from fem.analysis.equations import Equations
from fem.linear import norm
from fem.model import State
from fem.tracking import NotDifferentiableError

_MOST_SWEEPS = 50


class ConvergedTangent:
    """Made while `equations` holds the state's matrix, which it assembles again if need be.

    `restore` first puts back whatever else that matrix depended on. If it is only close to the
    tangent, `exact` is the residual as a function of a step alone.
    """

    def __init__(
        self,
        equations: Equations,
        state: State,
        rtol: float,
        restore: Callable[[], Any] = tuple,
        exact: Callable[[Any], Any] | None = None,
    ) -> None:
        self._equations, self._state, self._rtol, self._restore = equations, state, rtol, restore
        self._exact = exact
        self._forms = [assembler.form for assembler in equations.system.assemblers]
        self._matrix, self._is_linearised = equations.solver.system, False

    def ready(self) -> Equations:
        equations, state = self._equations, self._state
        if equations.solver.system is not self._matrix:
            self._check_terms()
            self._restore()
            equations.evaluate(state.frame)
            self._is_linearised = False
        if not self._is_linearised:
            loads = state.setup.external(state.loads_in(state.setup))
            equations.linearise(state.evaluation.forces - loads)
            self._matrix, self._is_linearised = equations.solver.system, True
            if equations.unilateral and equations.unilateral.springs is not None:
                raise NotDifferentiableError(
                    "a body is free to slide on its contacts or bounds, so where it rests has no"
                    " derivative; hold it with model.fix"
                )
        return equations

    def solve(self, b: np.ndarray, transpose: bool = False) -> np.ndarray:
        x, exact, zero = self._solved(b, transpose), self._exact, np.zeros(len(b))
        if exact is None:
            return x
        weights = self._equations.weights
        sizes = np.divide(1, weights, out=zero.copy(), where=weights > 0)
        times = fado.vjp(exact, zero)[1] if transpose else lambda v: fado.jvp(exact, zero, v)[1]
        for _ in range(_MOST_SWEEPS):  # they converge as Newton's method did with that matrix
            change = self._solved(b - times(x), transpose)
            x = x + change
            if norm(sizes * change) <= max(self._rtol, 1e-11) * norm(sizes * x):
                return x
        raise NotDifferentiableError(
            f"the step to t = {self._state.t:g} is too long to be differentiated; shorten dt="
        )

    def _solved(self, b: np.ndarray, transpose: bool) -> np.ndarray:
        equations = self.ready()
        x = equations.solver.solve(b, self._rtol / 2, transpose)
        touch = equations.unilateral and equations.unilateral.chosen
        if not touch:
            return x
        # The matrix holds contacts by a penalty. Forces on them close the gaps that it leaves.
        forces = np.zeros(len(touch.active))
        for _ in range(_MOST_SWEEPS):
            change = touch.active * touch.penalties * (touch.slopes @ x)
            if norm(touch.slopes.T @ change) <= max(self._rtol, 1e-11) * norm(b):
                return x
            forces -= change
            x = equations.solver.solve(b + touch.slopes.T @ forces, self._rtol / 2, transpose)
        raise NotDifferentiableError("the contact forces are not unique, and have no derivative")

    def balanced(self, residual: Callable[[Any], Any]) -> Any:
        """The step from the state, zero but for its derivatives, that keeps it in balance."""
        zero = np.zeros(self._equations.unknowns.size)
        return fado.root(residual, zero, solve=lambda *_: zero, linear_solve=self.solve)

    def _check_terms(self) -> None:
        for assembler, form in zip(self._equations.system.assemblers, self._forms):
            if form and assembler.form and form.key != assembler.form.key:
                raise NotDifferentiableError(
                    f"{assembler.block.local.definition.label} has changed since it was solved"
                    " with, inside one derivative; pass what changes as a parameter"
                )
