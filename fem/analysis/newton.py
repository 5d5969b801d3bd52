"""Newton's method for one step."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fem.analysis.convergence import Convergence
from fem.analysis.equations import Equations
from fem.analysis.failures import Escape, StepFailure
from fem.analysis.settling import Settling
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
        unilateral, iteration, is_short = equations.unilateral, 0, True
        settling = Settling(equations.setup, unilateral) if unilateral else None
        while iteration < self._max_iterations + (settling.free_iterations if settling else 0):
            iteration, imposed = iteration + 1, support_step
            equations.linearise(residual)
            if unilateral and settling:
                if unilateral.landing is not None:
                    frame = unilateral.advance(frame, unilateral.landing, 1.0)
                    residual = equations.evaluate(frame).forces - external
                    settling.restart()
                    continue
                if settling.is_new(is_short):
                    convergence.forgive()
                imposed = support_step + unilateral.step_to_bounds()
            step, right_side = self._step(frame, residual, imposed, convergence)
            supports_move, is_short = bool(imposed.any()), self._stride(step) == 1
            step = settling.improved(frame, step) if settling and not supports_move else step
            guide = right_side if search and not supports_move else None
            frame, evaluation, length = self._advance(frame, external, step, guide)
            residual, support_step = evaluation.forces - external, (1 - length) * support_step
            if settling and (length < 1 or supports_move):
                settling.restart()
            is_in_place = length == 1 or not supports_move
            if is_in_place and convergence.is_reached(frame.values, residual):
                if unilateral:
                    unilateral.check_passage(frame)
                    unilateral.check(equations.setup.held & ~equations.setup.fixed)
                return Balance(frame, evaluation, tuple(convergence.residuals), convergence.scales)
            if convergence.is_hopeless:
                break
        if not convergence.residuals:
            raise StepFailure("a body that only contact holds found no place to rest")
        first, last = convergence.residuals[0], convergence.residuals[-1]
        misfits = np.abs(equations.unbalanced(residual) * equations.weights)
        worst = equations.unknowns.describe(int(misfits.argmax()))
        raise StepFailure(
            f"in {iteration} iterations the residual went from {first:.3g} to {last:.3g},"
            f" and is worst for {worst}"
        )

    def _step(
        self, frame: Frame, residual: np.ndarray, imposed: np.ndarray, convergence: Convergence
    ) -> tuple[np.ndarray, np.ndarray]:
        """The step that includes the `imposed` one, and the right side that it answers."""
        equations = self._equations
        forces = residual + equations.solver.multiply(imposed) if imposed.any() else residual
        right_side = np.where(equations.fixed, 0, -equations.setup.condensed(forces))
        try:
            step = equations.direction(frame, right_side, convergence.linear_tolerance(right_side))
        except SingularMatrixError as error:
            if len(convergence.residuals) == 1:
                raise
            raise StepFailure("the tangent became singular") from error
        convergence.record(step + imposed, right_side)
        return step + imposed, right_side

    def _advance(
        self, frame: Frame, external: np.ndarray, step: np.ndarray, right_side: np.ndarray | None
    ) -> tuple[Frame, Evaluation, float]:
        """Go along `step` as far as terms are finite and, given `right_side`, things improve."""
        equations, length = self._equations, 1.0
        if right_side is not None and equations.setup.contacts:
            # The penalty rules the residual, so a search would crawl; short steps do as well.
            length, right_side = self._stride(step), None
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

    def _stride(self, step: np.ndarray) -> float:
        """The multiple of a step that moves no node further than a face of a contact is wide."""
        unknowns, contacts = self._equations.unknowns, self._equations.setup.contacts.values()
        moves = ((c.face_size, abs(unknowns.part(step, c.field)).max()) for c in contacts)
        return min((size / max(move, size) for size, move in moves), default=1.0)
