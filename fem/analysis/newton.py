"""Newton's method for one step."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fem.analysis.convergence import Convergence
from fem.analysis.equations import Equations
from fem.analysis.failures import Escape, StepFailure
from fem.assembly.frame import Evaluation, Frame
from fem.errors import NotFiniteError
from fem.linear import SingularMatrixError, dot, norm

_MOST_TRIALS = 10
_MOST_FREE_ITERATIONS = 5_000


class Balance(NamedTuple):
    frame: Frame
    evaluation: Evaluation
    residuals: tuple[float, ...]
    force_scales: Mapping[str, float]


class ActiveSets:
    """The bounds and contacts that one attempt has held.

    On a fine mesh their edge moves by a node in each iteration, which is no sign of trouble.
    """

    def __init__(self) -> None:
        self.free_iterations = 0
        self._seen: set[int] = set()
        self._last: np.ndarray | None = None

    def is_new(self, active: np.ndarray) -> bool:
        key, last, self._last = hash(np.packbits(active).tobytes()), self._last, active
        if key in self._seen:
            return False
        self._seen.add(key)
        if last is not None and self.free_iterations < _MOST_FREE_ITERATIONS:
            fewer, more = sorted([(active & ~last).sum(), (last & ~active).sum()])
            self.free_iterations += bool(4 * fewer < more)
        return True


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
        except StepFailure as failure:
            if isinstance(failure, Escape) or (
                self._equations.is_linear and self._equations.setup.is_smooth
            ):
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
        active_sets, iteration = ActiveSets(), 0
        while iteration < self._max_iterations + active_sets.free_iterations:
            iteration += 1
            equations.linearise(residual)
            imposed = support_step
            if unilateral := equations.unilateral:
                if unilateral.landing is not None:
                    frame = unilateral.advance(frame, unilateral.landing, 1.0)
                    residual = equations.evaluate(frame).forces - external
                    continue
                if active_sets.is_new(unilateral.active):
                    convergence.forgive()
                if (to_bounds := unilateral.step_to_bounds()) is not None:
                    imposed = support_step + to_bounds
            supports_move = bool(imposed.any())
            right_side = -residual
            if supports_move:
                right_side -= equations.solver.multiply(imposed)
            right_side = np.where(equations.fixed, 0, equations.setup.condensed(right_side))
            try:
                step = equations.direction(
                    frame, right_side, convergence.linear_tolerance(right_side)
                )
            except SingularMatrixError as error:
                if len(convergence.residuals) == 1:
                    raise
                raise StepFailure("the tangent became singular") from error
            step = step + imposed
            convergence.record(step, right_side)
            guide = right_side if search and not supports_move else None
            frame, evaluation, length = self._advance(frame, external, step, guide)
            residual, support_step = evaluation.forces - external, (1 - length) * support_step
            is_in_place = length == 1 or not supports_move
            if is_in_place and convergence.is_reached(frame.values, residual):
                if unilateral:
                    unilateral.check(equations.setup.held & ~equations.setup.fixed)
                return Balance(frame, evaluation, tuple(convergence.residuals), convergence.scales)
            if convergence.is_hopeless:
                break
        if not convergence.residuals:
            raise StepFailure("a body that only contact holds found no place to rest")
        first, last = convergence.residuals[0], convergence.residuals[-1]
        worst = equations.unknowns.describe(
            int(np.abs(equations.unbalanced(residual) * equations.weights).argmax())
        )
        raise StepFailure(
            f"in {iteration} iterations the residual went from {first:.3g} to {last:.3g},"
            f" and is worst for {worst}"
        )

    def _advance(
        self, frame: Frame, external: np.ndarray, step: np.ndarray, right_side: np.ndarray | None
    ) -> tuple[Frame, Evaluation, float]:
        """Go along `step` as far as terms are finite and, given `right_side`, things improve."""
        equations, length = self._equations, 1.0
        for trial in range(_MOST_TRIALS):
            moved = equations.advance(frame, step, length)
            try:
                evaluation = equations.evaluate(moved)
            except NotFiniteError as error:
                failure, length = error, length / 4
                continue
            if right_side is None or trial == _MOST_TRIALS - 1:
                return moved, evaluation, length
            remaining = -equations.unbalanced(evaluation.forces - external)
            with np.errstate(over="ignore", invalid="ignore"):
                work, work_left = dot(step, right_side), dot(step, remaining)
                shrunk = norm(remaining * equations.weights) < norm(right_side * equations.weights)
            if shrunk or -0.5 * work <= work_left < work:
                return moved, evaluation, length
            # The secant's guess of where the residual does no work along the step.
            length *= np.clip(work / (work - work_left), 0.1, 0.5) if work_left < 0 < work else 0.5
        raise StepFailure(str(failure))
