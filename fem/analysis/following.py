"""Following an equilibrium path through its limit points."""

from collections.abc import Callable, Iterator
from dataclasses import fields, replace
from typing import Any

import numpy as np

from fem.analysis.arcs import Arc, ArcLength, Control, first_control
from fem.analysis.arguments import check_counts, check_model, check_rtol
from fem.analysis.corrector import Corrector, Point
from fem.analysis.events import KINDS, Mark, singular_points
from fem.analysis.failures import StepFailure
from fem.analysis.mechanisms import mechanism_error
from fem.analysis.paths import Path
from fem.analysis.stepping import progress_bar
from fem.analysis.taylor import SeriesArc, TaylorSteps
from fem.errors import ConvergenceError
from fem.linear import SingularMatrixError
from fem.model import Model, State
from fem.model.archive import was_saved
from fem.model.given import refuse_derivatives
from fem.model.state import Step

METHODS: dict[str, Callable[[Corrector], ArcLength]] = {"arc": ArcLength, "taylor": TaylorSteps}
_PREFIX = "path "


def follow(
    model: Model,
    until: Callable[[State], Any],
    method: str = "arc",
    *,
    start: State | None = None,
    switch: int = 0,
    step: float | None = None,
    max_steps: int = 1000,
    rtol: float = 1e-8,
    solver: Any = None,
    each_step: Callable[[State], Any] | None = None,
    progress: bool | None = None,
) -> Path:
    """The equilibrium path, up to the first state for which `until(state)` is true.

    `t` is the load factor, which may rise and fall, and multiplies constants in `fix` and `load`.
    `method="taylor"` steps by series of high order, which takes far fewer factorisations.
    `step` is the first step of `t`. With `switch=True`, or -1 for the other side, the path turns
    onto the other branch at the first bifurcation. A `ConvergenceError` carries the `.path` so far.
    """
    check_model("follow", model, start=start)
    _check_arguments(until, method, switch, step, max_steps, rtol)
    setup, path = model.setup(), Path()
    log: list[Step] = []

    def walk_from(state: State) -> _Walk:
        return _Walk(METHODS[method](Corrector(setup, solver, rtol)), state, step, switch, log)

    walk = walk_from(start or model.state())
    refuse_derivatives("fem.follow", setup, start)
    path.append(walk.mark, None)
    if each_step and not walk.is_resumed:
        each_step(path[0])
    with progress_bar("follow", progress, endless=True) as show:
        while not until(state := path[-1]):
            if was_saved(state):  # go on exactly as a run that loads it will
                switch, walk = walk.switch, walk_from(state)
            if len(path) > max_steps:
                raise _error(f"until= was still false after max_steps={max_steps}", path)
            solves = walk.stepper.corrector.solver
            try:
                path.factorisations -= solves.factorisations
                path.append(*walk.next())
            except StepFailure as failure:
                raise _error(f"the path could not be followed further: {failure}", path) from None
            finally:
                path.factorisations += solves.factorisations
            show(len(path), f"t = {path[-1].t:.4g}, {len(path.limits)} limit points")
            if each_step:
                each_step(path[-1])
    return path


class _Walk:
    """Hands out a path's points one by one. Each state holds all that is needed to go on."""

    def __init__(
        self, stepper: ArcLength, start: State, step: float | None, switch: int, log: list[Step]
    ) -> None:
        self.stepper, self.switch, self._log = stepper, switch, log
        self._waiting: Iterator[tuple[Mark, Arc]] = iter(())
        corrector = stepper.corrector
        stored = {k.removeprefix(_PREFIX): v for k, v in start.resume.items() if _PREFIX in k}
        self.is_resumed = bool(stored) and start.setup is corrector.setup
        self._number = int(stored["number"]) if self.is_resumed else -1
        if self.is_resumed:
            given: dict[str, Any] = stored | {"state": start, "residuals": ()}
            self._control = Control(*(given[field.name][()] for field in fields(Control)))
            corrector.resume(start)
            point = Point(*(given[field.name] for field in fields(Point)))
            self.mark = Mark(0.0, point, KINDS[stored["kind"]])
            return
        try:
            point = corrector.settled(start)
        except SingularMatrixError as error:
            raise mechanism_error(corrector.system.structure, error.vector) from None
        except StepFailure as failure:
            message = f"no equilibrium was found at the start, t = {start.t:g}: {failure}"
            raise ConvergenceError(message, start) from None
        point = replace(point, tangent=np.sign(step or 1) * point.tangent)
        self._control = first_control(corrector, point, step)
        self.mark = self._published(Mark(0.0, point))

    def next(self) -> tuple[Mark, Arc]:
        if self.switch and self.mark.kind == "bifurcation":
            arc = self.stepper.branch(self.mark.point, self._control, self.switch)
            self._waiting, self.switch = iter([(Mark(1.0, arc.end), arc)]), 0
        mark, arc = next(self._waiting, None) or self._step()
        self._control = arc.next_control
        self.mark = self._published(mark)
        return self.mark, arc

    def _step(self) -> tuple[Mark, Arc]:
        control = self._control
        while True:
            arc = self.stepper.advance(self.mark.point, control)
            # At a singular point, neither the slope's sign nor the count can be trusted.
            is_singular = bool(self.mark.kind) and self.mark.s < 1
            try:
                if isinstance(arc, SeriesArc):
                    marks = [] if is_singular else arc.marks()
                else:
                    marks = singular_points(arc, is_singular)
                break
            except StepFailure:
                control = replace(control, length=min(control.length, arc.next_control.length) / 3)
        if not marks or marks[-1].s < 1:
            marks.append(Mark(1.0, arc.end))
        self._waiting = ((mark, arc) for mark in marks)
        return next(self._waiting)

    def _published(self, mark: Mark) -> Mark:
        point, log = mark.point, self._log
        log.append(Step(point.state.t, point.residuals))
        kept = vars(self._control) | vars(point) | {"kind": KINDS.index(mark.kind)}
        del kept["state"], kept["residuals"]
        kept["number"] = self._number = self._number + 1
        resume = {_PREFIX + name: np.asarray(value) for name, value in kept.items()}
        state = replace(point.state, log=log, log_length=len(log), resume=resume)
        return mark._replace(point=replace(point, state=state))


def _error(reason: str, path: Path) -> ConvergenceError:
    error = ConvergenceError(
        f"at t = {path[-1].t:.6g}, {reason}. error.path holds the {len(path)} states so far",
        path[-1],
    )
    error.path = path
    return error


def _check_arguments(
    until: Any, method: Any, switch: Any, step: Any, max_steps: Any, rtol: Any
) -> None:
    if not callable(until):
        raise TypeError(f"until= is a function of a state, as in lambda s: s.t > 1, not {until!r}")
    if method not in METHODS:
        raise ValueError(f"method= is one of {', '.join(map(repr, METHODS))}, not {method!r}")
    if switch not in (0, 1, -1):
        raise ValueError(f"switch= is True, False or -1, not {switch!r}")
    if step is not None and not (np.isfinite(step) and step):
        raise ValueError(f"step= is the first increment of t, and cannot be {step!r}")
    check_counts(max_steps=max_steps)
    check_rtol(rtol)
