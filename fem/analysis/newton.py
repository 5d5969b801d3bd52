"""Newton's method for one step."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fem.analysis.convergence import Convergence
from fem.analysis.equations import Equations, StepFailure
from fem.assembly.frame import Evaluation, Frame
from fem.errors import NotFiniteError
from fem.linear import SingularMatrixError, dot, norm

_MOST_TRIALS = 10


class Balance(NamedTuple):
    frame: Frame
    evaluation: Evaluation
    residuals: tuple[float, ...]
    force_scales: Mapping[str, float]


class Newton:
    """Takes full steps first: on slender structures the residual soars on the way to a quick
    answer, and a line search would crawl. If they fail, it tries again with the search, and
    begins the next step in the way that last worked.

    `balance` raises `StepFailure`. A `NotFiniteError` or `SingularMatrixError` comes only from
    the step's first frame, where iterating differently cannot help.
    """

    def __init__(self, equations: Equations, rtol: float, max_iterations: int) -> None:
        self._equations, self._rtol, self._max_iterations = equations, rtol, max_iterations
        self._searches = False

    def balance(
        self,
        frame: Frame,
        external: np.ndarray,
        support_step: np.ndarray,
        force_scales: Mapping[str, float],
    ) -> Balance:
        try:
            return self._iterate(frame, external, support_step, force_scales, self._searches)
        except StepFailure:
            if self._equations.is_linear:
                raise
        found = self._iterate(frame, external, support_step, force_scales, not self._searches)
        self._searches = not self._searches
        return found

    def _iterate(
        self,
        frame: Frame,
        external: np.ndarray,
        support_step: np.ndarray,
        force_scales: Mapping[str, float],
        search: bool,
    ) -> Balance:
        equations = self._equations
        residual = equations.evaluate(frame).forces - external
        convergence = Convergence(equations, self._rtol, force_scales, residual, external)
        for iteration in range(self._max_iterations):
            equations.linearise(residual)
            supports_move = bool(support_step.any())
            right_side = -residual
            if supports_move:
                right_side -= equations.solver.multiply(support_step)
            right_side[equations.fixed] = 0
            try:
                step = equations.solver.solve(right_side, convergence.linear_tolerance(right_side))
            except SingularMatrixError as error:
                if not iteration:
                    raise
                raise StepFailure("the tangent became singular") from error
            step = step + support_step
            convergence.record(step, right_side)
            guide = right_side if search and not supports_move else None
            frame, evaluation, length = self._advance(frame, external, step, guide)
            residual, support_step = evaluation.forces - external, (1 - length) * support_step
            if not support_step.any() and convergence.is_reached(frame.values, residual):
                return Balance(frame, evaluation, tuple(convergence.residuals), convergence.scales)
            if convergence.is_hopeless:
                break
        first, last = convergence.residuals[0], convergence.residuals[-1]
        worst = equations.unknowns.describe(int(np.abs(residual * equations.weights).argmax()))
        raise StepFailure(
            f"in {iteration + 1} iterations the residual went from {first:.3g} to {last:.3g},"
            f" and is worst for {worst}"
        )

    def _advance(
        self, frame: Frame, external: np.ndarray, step: np.ndarray, right_side: np.ndarray | None
    ) -> tuple[Frame, Evaluation, float]:
        """Go along `step` as far as the terms are finite and, given `right_side`, things improve."""
        equations, length = self._equations, 1.0
        for trial in range(_MOST_TRIALS):
            moved = equations.advance(frame, length * step)
            try:
                evaluation = equations.evaluate(moved)
            except NotFiniteError as error:
                failure, length = error, length / 4
                continue
            if right_side is None or trial == _MOST_TRIALS - 1:
                return moved, evaluation, length
            remaining = np.where(equations.fixed, 0, external - evaluation.forces)
            with np.errstate(over="ignore", invalid="ignore"):
                work, work_left = dot(step, right_side), dot(step, remaining)
                shrunk = norm(remaining * equations.weights) < norm(right_side * equations.weights)
            if shrunk or -0.5 * work <= work_left < work:
                return moved, evaluation, length
            # The secant's guess of where the residual does no work along the step.
            length *= np.clip(work / (work - work_left), 0.1, 0.5) if work_left < 0 < work else 0.5
        raise StepFailure(str(failure))
