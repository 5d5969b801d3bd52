"""A model through time."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fem.analysis.arguments import check_counts, check_model, check_rtol
from fem.analysis.explicit import Explicit
from fem.analysis.implicit import Implicit
from fem.analysis.stepping import progress_bar
from fem.errors import ConvergenceError
from fem.model import Model, State
from fem.model.archive import was_saved
from fem.model.given import refuse_derivatives
from fem.model.state import Step

_METHODS = ("implicit", "euler", "explicit")


def evolve(
    model: Model,
    times: Any,
    start: State | None = None,
    *,
    method: str = "implicit",
    dt: float | None = None,
    spectral_radius: float = 0.8,
    rtol: float = 1e-8,
    solver: Any = None,
    max_iterations: int = 25,
    each_step: Callable[[State], Any] | None = None,
    keep: bool = True,
    progress: bool | None = None,
) -> list[State]:
    """A state at each of `times`, from `start` or from rest at `t = 0`.

    With kinetic terms the motion is dynamic, with only rate terms first-order, and otherwise
    quasi-static. Steps run from one time to the next, split to be no longer than `dt`. `method` is
    "implicit" (second order), "euler" (backward, first order) or "explicit". `spectral_radius` is
    what an implicit step leaves of a vibration that is too fast for it. `each_step` is called with
    each state; with `keep=False` only the last is returned.
    """
    check_model("evolve", model, start=start)
    check_counts(max_iterations=max_iterations)
    check_rtol(rtol)
    _check_method(method, dt, spectral_radius)
    setup, state = model.setup(), _holding_loads(start or model.state())
    times, began = _checked_times(times, state.t), state.t
    scale = float(state.resume.get("scale", 1))
    if scale != 1:
        refuse_derivatives("fem.evolve from a state of fem.follow", setup, state)
    lasting = {"began": np.array(began), "scale": np.array(scale)}
    log: list[Step] = []
    states: list[State] = []

    def stepper_from(state: State) -> Implicit | Explicit:
        if method == "explicit":
            return Explicit(setup, state, log, scale)
        options = {"rtol": rtol, "solver": solver, "max_iterations": max_iterations}
        return Implicit(
            setup, state, log, scale, method=method, spectral_radius=spectral_radius, **options
        )

    stepper = stepper_from(state)
    with progress_bar("evolve", progress) as show:

        def report(t: float, note: str) -> None:
            show((t - began) / (times[-1] - began or 1), f"t = {t:.4g}, {note}")

        for t in times:
            is_settled = state.setup is setup and "began" in state.resume
            if t > state.t or (stepper.is_static and not is_settled):
                if states and was_saved(state):  # go on exactly as a run that loads it will
                    stepper = stepper_from(state)
                try:
                    state = stepper.advance(state, t, dt or np.inf, report)
                except ConvergenceError as error:
                    error.path = states
                    error.state = replace(error.state, resume={**error.state.resume, **lasting})
                    raise
            state = replace(state, resume={**state.resume, **lasting})
            states[0 if not keep else len(states) :] = [state]
            if each_step:
                each_step(state)
    return states


def _holding_loads(start: State) -> State:
    """`t` becomes time, so the terms' load factor stays where a static analysis left it, unless it
    never rose. So do constants, which a path has multiplied by it."""
    if start.frame.held_load is not None:
        return start
    held = start.t if start.solved is not None and start.t else 1.0
    resume = {"scale": np.array(held)} if "path number" in start.resume else {}
    return replace(start, frame=replace(start.frame, held_load=held), resume=resume)


def _checked_times(times: Any, start: float) -> list[float]:
    given = np.asarray(times, dtype=float)
    if given.ndim != 1 or not len(given) or not np.isfinite(given).all():
        raise ValueError("times is a list of finite numbers, such as np.linspace(0, 1, 101)")
    if (np.diff(given) <= 0).any():
        n = int((np.diff(given) <= 0).argmax())
        raise ValueError(f"times must increase, but {given[n + 1]:g} follows {given[n]:g}")
    checked = given.tolist()
    if abs(given[0] - start) <= 1e-14 * np.abs(given).max():
        checked[0] = start
    elif given[0] < start:
        raise ValueError(
            f"times begin at {given[0]:g}, but the start is at t = {start:g}, and t never resets:"
            " pass start.t + times"
        )
    return checked


def _check_method(method: Any, dt: Any, spectral_radius: Any) -> None:
    if method not in _METHODS:
        raise ValueError(f"method= is one of {', '.join(map(repr, _METHODS))}, not {method!r}")
    if dt is not None and not dt > 0:
        raise ValueError(f"dt= is the longest step, and must be positive, not {dt!r}")
    if not 0 <= float(spectral_radius) <= 1:
        raise ValueError(f"spectral_radius= lies from 0 to 1, not {spectral_radius!r}")
