"""Static equilibrium, in load steps."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fem.analysis.arguments import check_counts, check_model, check_rtol
from fem.analysis.equations import Equations
from fem.analysis.failures import Escape, StepFailure
from fem.analysis.mechanisms import mechanism_error
from fem.analysis.newton import Newton
from fem.analysis.slack import from_slack
from fem.analysis.stagger import Staggered
from fem.analysis.stepping import Stepper, progress_bar
from fem.analysis.tracker import Tracker
from fem.errors import ConvergenceError, NotFiniteError, SupportError
from fem.linear import SingularMatrixError
from fem.model import Model, State
from fem.model.setup import Ramp
from fem.model.state import Step

_EXCUSES = 2  # cut-backs before a mechanism is blamed: a load can make the first tangent singular


def solve(
    model: Model,
    steps: int = 1,
    start: State | None = None,
    to: float = 1,
    rtol: float = 1e-8,
    *,
    stagger: Sequence[str | Sequence[str]] | None = None,
    solver: Any = None,
    max_iterations: int = 40,
    each_step: Callable[[State], Any] | None = None,
    progress: bool | None = None,
) -> State:
    """The equilibrium at `t = to`, reached from `start` in `steps` steps, or in smaller ones.

    Functions of `t` are used as written, and constants in `fix` and `load` ramp from their values
    in `start`. `stagger` lists fields, or groups of them, to solve for in turn until none changes.
    `solver` names a linear solver, or is a function `(K, b) -> x`. `each_step` is
    called with every converged state. A `ConvergenceError` carries the last of those.
    """
    check_model("solve", model, start=start)
    check_counts(steps=steps, max_iterations=max_iterations)
    check_rtol(rtol)
    if not np.isfinite(to):
        raise ValueError(f"to= must be finite, not {to!r}")
    setup = model.setup()
    equations = Equations(setup, solver)
    newton: Newton | Staggered = Newton(equations, rtol, max_iterations)
    if stagger is not None:
        newton = Staggered(setup, stagger, solver, rtol, max_iterations)
    stepper, excuses = Stepper(steps), _EXCUSES
    state = start = start or model.state()
    first_frame = start.next_frame(setup.system)
    log: list[Step] = []
    tracker = Tracker(equations, start, rtol)

    def take_step(fraction: float) -> State:
        t = float(to) if fraction == 1 else start.t + fraction * (to - start.t)
        applied = setup.applied(t, Ramp(fraction, start.applied, first_frame.values))
        frame = replace(state.next_frame(setup.system), t=t, dt=t - state.t)
        support_step = equations.support_step(frame.values, state.applied, applied)
        task = frame, setup.external(applied.loads), support_step, state.force_scales
        try:
            found = newton.balance(*task)
        except (SingularMatrixError, SupportError):
            if log or equations.is_linear or not isinstance(newton, Newton):
                raise
            if (sagged := from_slack(newton, equations, *task)) is None:
                raise
            found = sagged
        log.append(Step(t, found.residuals))
        if stagger is not None:  # derivatives are those of all fields together
            equations.evaluate(found.frame)
        if equations.unilateral and fraction == 1:
            equations.unilateral.check(setup.fixed)
        solved = found.evaluation, log, len(log), found.force_scales
        return tracker(State(setup, found.frame, applied, *solved), state, fraction)

    with progress_bar("solve", progress) as show:
        while not stepper.is_done:
            try:
                state = take_step(stepper.target)
            except (StepFailure, NotFiniteError, SingularMatrixError) as failure:
                if isinstance(failure, SingularMatrixError | Escape) and not log:
                    excuses -= 1
                    if isinstance(failure, Escape) and excuses < 0:
                        raise SupportError(f"{failure}. Hold it with model.fix") from None
                    if isinstance(failure, SingularMatrixError) and excuses < 0:
                        raise mechanism_error(setup.system.structure, failure.vector) from None
                if stepper.cut_back():
                    continue
                if isinstance(failure, NotFiniteError) and not log:
                    raise
                raise ConvergenceError(
                    f"no equilibrium was found past t = {state.t:.6g} ({stepper.reached:.1%} of the"
                    f" way), even in the smallest step: {failure}. The load may exceed what the"
                    " model can carry; error.state is the last state that converged",
                    state,
                ) from None
            stepper.accept()
            show(stepper.reached, f"t = {state.t:.4g}, {len(state.residuals) - 1} iterations")
            if each_step:
                each_step(state)
    return state
