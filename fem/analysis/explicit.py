"""Central differences with a lumped mass, in steps that are kept stable."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fem.analysis.equations import Equations
from fem.analysis.lumping import Masses
from fem.analysis.mass import has_rates, is_linear_in_time, varying_terms
from fem.analysis.stepping import Report, steps_within
from fem.assembly.frame import Evaluation, Frame
from fem.errors import ConvergenceError, NotFiniteError, TermError
from fem.linear import dot
from fem.model import State
from fem.model.given import refuse_derivatives
from fem.model.setup import Applied, Ramp, Setup
from fem.model.state import Step

_SAFETY = 0.9  # of the stable step
_CAUTION = 0.75  # the same, once the model has stiffened
_FIRST_BURST, _LONGEST_BURST = 8, 200  # steps between reviews, if the stiffness can change
_ALARM = 4.0
_COLLAPSE = 1e-4  # of the first step
_MOST_STEPS = 1e9
_PREFIX = "explicit "


class Pace(NamedTuple):
    """The length of the steps, and when it is next reviewed."""

    limit: float
    first: float
    stable: float
    """As it was at the last review."""
    since: float
    due: float
    """The steps since then, and until the next."""
    alarm: float
    """The steepness that calls for a review at once."""

    def reviewed(self, stable: float, taken: int, steepness: float) -> "Pace":
        """The next review comes before the present trend can use up the margin."""
        steps, limit = self.since + taken, self.limit
        if limit > (_SAFETY + 0.02) * stable:
            limit = _CAUTION * stable
        due = min(2 * max(steps, _FIRST_BURST), _LONGEST_BURST)
        if stable < self.stable < np.inf:
            due = min(due, 0.5 * steps * (stable - limit) / (self.stable - stable))
        return Pace(limit, self.first, stable, 0, max(int(due), 1), max(_ALARM, 2 * steepness))


class _Moment(NamedTuple):
    frame: Frame
    applied: Applied
    evaluation: Evaluation
    momentum: np.ndarray
    forces: np.ndarray
    """External less internal ones."""
    velocity: Any
    """Over the step that led here."""


class Explicit:
    """Takes a state to later times. The step shortens if the model stiffens, and never grows."""

    is_static = False

    def __init__(self, setup: Setup, start: State, log: list[Step], scale: float) -> None:
        """Constants in supports and loads are multiplied by `scale`."""
        system = setup.system
        if not setup.is_smooth:
            raise ValueError("explicit steps do not cover bounds or model.contact; step implicitly")
        if not system.kinetic:
            raise ValueError("explicit steps need a mass; add a term marked with @fem.kinetic")
        if varying := varying_terms(system):
            raise TermError(
                f"the mass of {varying[0].block.local.definition.label} changes as the model moves,"
                " and cannot be lumped; write it in rates and parameters alone, or step implicitly"
            )
        self._setup, self._system, self._log = setup, system, log
        self._support_step = Equations(setup).support_step
        self._masses = Masses(setup, start.next_frame(system))
        self._is_linear, self._is_damped = is_linear_in_time(system), has_rates(system)
        moving: list[Any] = [*setup.supports.values(), *setup.relations.values()]
        self._supports_move = not all(entry.is_constant for entry in moving)
        self._loads_change = not all(load.is_constant for load in setup.loads.values())
        self._ramp = None if scale == 1 else Ramp(scale, Applied(), system.unknowns.zeros())
        self._applied = setup.applied(start.t, self._ramp)
        self._external = setup.external(self._applied.loads)
        refuse_derivatives('evolve(method="explicit")', setup, start)

    def advance(self, state: State, end: float, longest: float, report: Report) -> State:
        """To `end`, in steps no longer than `longest`."""
        if state.setup is not self._setup or _PREFIX + "limit" not in state.resume:
            here, pace = self._set_off(state, min(end - state.t, longest))
        else:
            stored = [state.resume[_PREFIX + x] for x in ("momentum", "forces", *Pace._fields)]
            here = _Moment(state.frame, state.applied, state.evaluation, stored[0], stored[1], None)
            pace = Pace(*map(float, stored[2:]))
        while here.frame.t < end:
            span = end - here.frame.t
            if pace.limit < _COLLAPSE * pace.first or span > _MOST_STEPS * pace.limit:
                raise ConvergenceError(
                    f"at t = {here.frame.t:.6g} the stable step is {pace.limit:.3g}, too short"
                    " to go on: look for a crushed cell, or a very stiff or light part, or step"
                    " implicitly",
                    State(self._setup, here.frame, here.applied, here.evaluation),
                )
            here, pace = self._burst(here, pace, end, steps_within(span, min(pace.limit, longest)))
            report(here.frame.t, f"step {here.frame.dt:.3g}")
        return self._state(here, pace)

    def _burst(self, start: _Moment, pace: Pace, end: float, count: int) -> tuple[_Moment, Pace]:
        """Steps up to the next review, which are all undone if the last was not stable."""
        here, h, taken, steepness = start, (end - start.frame.t) / count, 0, 0.0
        try:
            while taken < min(count, pace.due) and steepness <= pace.alarm:
                before, taken = here, taken + 1
                here = self._step(before, end - (count - taken) * h)
                steepness = 0.0 if self._is_linear else self._steepness(before, here)
            if self._is_linear:
                return here, pace
            if taken < pace.due and steepness <= pace.alarm:
                return here, pace._replace(due=pace.due - taken, since=pace.since + taken)
            stable = self._stable_step(here.frame)
        except NotFiniteError as error:
            if h / 2 < _COLLAPSE * pace.first:
                state = State(self._setup, start.frame, start.applied, start.evaluation)
                message = f"explicit steps failed past t = {state.t:.6g}: {error}"
                raise ConvergenceError(message, state) from None
            return start, pace._replace(limit=h / 2)
        if h > 0.97 * stable:
            return start, pace._replace(limit=_CAUTION * stable, alarm=_ALARM)
        return here, pace.reviewed(stable, taken, steepness)

    def _state(self, here: _Moment, pace: Pace) -> State:
        """Rates and inertia are central differences, and so need the next step's velocity."""
        frame, h, masses = here.frame, here.frame.dt, self._masses
        imposed = self._conditions(frame, here.applied, frame.t + h)[1]
        onward = masses.velocity(here.momentum + h / 2 * here.forces, imposed)
        inertia = masses.lumped * (onward - here.velocity) / h
        control = {"momentum": here.momentum, "forces": here.forces, **pace._asdict()}
        self._log.append(Step(frame.t, ()))
        return State(
            self._setup,
            replace(frame, rates=self._system.unknowns.values((here.velocity + onward) / 2)),
            here.applied,
            here.evaluation._replace(forces=here.evaluation.forces + inertia),
            self._log,
            len(self._log),
            resume={_PREFIX + name: np.asarray(value) for name, value in control.items()},
        )

    def _conditions(self, frame: Frame, before: Applied, t: float) -> tuple[Applied, Any]:
        """What is applied at `t`, and the velocity that takes the supports there, if they move."""
        if self._supports_move:
            after = self._setup.applied(t, self._ramp)
            return after, self._support_step(frame.values, before, after) / (t - frame.t)
        if self._loads_change:
            return Applied(self._setup.loads_at(t, self._ramp), self._applied.prescribed), None
        return self._applied, None

    def _step(self, here: _Moment, t: float) -> _Moment:
        """Damping lags by half a step."""
        frame, unknowns, h = here.frame, self._system.unknowns, t - here.frame.t
        applied, imposed = self._conditions(frame, here.applied, t)
        velocity = self._masses.velocity(here.momentum + h / 2 * here.forces, imposed)
        values = unknowns.advance(frame.values, h * velocity)
        rates = unknowns.values(velocity) if self._is_damped else {}
        frame = Frame(
            values, frame.values, t, h, here.evaluation.history, rates, 0, frame.held_load
        )
        found = self._system.evaluate(frame, matrix_kernel=True)
        external = self._setup.external(applied.loads) if self._loads_change else self._external
        forces = external - found.forces
        momentum = self._masses.lumped * velocity + h / 2 * forces
        return _Moment(frame, applied, found, momentum, forces, velocity)

    def _steepness(self, before: _Moment, after: _Moment) -> float:
        """About (ωh)² of the modes in which the forces have changed, which shows an impact."""
        change = after.forces - before.forces
        work, change = abs(dot(change, after.velocity)), self._setup.condensed(change)
        return after.frame.dt * dot(change, self._masses.inverse * change) / work if work else 0.0

    def _stable_step(self, frame: Frame) -> float:
        """The h at which h² K + 2 h C reaches 4 M."""
        system, masses = self._system, self._masses
        matrix = system.structure.sparsity.matrix()
        system.evaluate(replace(frame, rate=0.0), matrix.data)
        stiffness, damping = masses.largest_eigenvalue(matrix), 0.0
        if self._is_damped:
            elastic, rate = matrix.data.copy(), np.sqrt(stiffness) or 1 / frame.dt
            system.evaluate(replace(frame, rate=rate), matrix.data)
            matrix.data -= elastic
            damping = masses.largest_eigenvalue(matrix) / rate
        bound = damping + np.sqrt(damping**2 + 4 * stiffness)
        return float(4 / bound) if bound else np.inf

    def _set_off(self, start: State, h: float) -> tuple[_Moment, Pace]:
        system, setup, unknowns = self._system, self._setup, self._system.unknowns
        frame, applied = start.next_frame(system), setup.applied(start.t, self._ramp)
        given = unknowns.zeros() | dict(system.adopt(start.frame, start.setup.system).rates)
        jump = self._support_step(frame.values, start.applied, applied)
        values = unknowns.advance(frame.values, self._masses.velocity(0 * jump, jump))
        frame = replace(frame, values=values, rates=given, dt=1e-9 * h)
        found, stable = system.evaluate(frame, matrix_kernel=True), self._stable_step(frame)
        momentum = self._masses.lumped * unknowns.vector(given)
        forces = setup.external(applied.loads) - found.forces
        limit, due = _SAFETY * stable, _LONGEST_BURST if self._is_linear else _FIRST_BURST
        pace = Pace(limit, min(limit, h), stable, 0, due, _ALARM)
        return _Moment(frame, applied, found, momentum, forces, None), pace
