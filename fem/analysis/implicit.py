"""Implicit steps in time, with inertia or without."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fado.core import plain
from fem.analysis.equations import Equations
from fem.analysis.failures import StepFailure
from fem.analysis.mass import Inertia, has_rates, is_linear_in_time
from fem.analysis.mechanisms import mechanism_error
from fem.analysis.newton import Newton
from fem.analysis.schemes import BDF2, Euler, GeneralisedAlpha, Memory, Rule, Scheme, at_start
from fem.analysis.stepping import Report, Stepper, steps_within
from fem.analysis.tracked_motion import MotionBalance, first_momentum, stepped_back
from fem.analysis.tracker import Tracker
from fem.assembly.frame import Evaluation, Frame
from fem.errors import ConvergenceError, NotFiniteError
from fem.linear import SingularMatrixError
from fem.model import State
from fem.model.given import tags_through
from fem.model.setup import Setup
from fem.model.state import Step
from fem.tracking import anchored, living

_TINY = 2.0**-10  # of a step
_MOST_TINY_STEPS = 20


class Motion(Equations):
    """The balance of forces, with the rates and the inertia that a `Rule` gives."""

    def __init__(self, setup: Setup, solver: Any, start: Frame) -> None:
        super().__init__(setup, solver)
        self.inertia = Inertia(self.system, start) if self.system.kinetic else None
        self.is_linear = is_linear_in_time(self.system) and not (
            self.inertia and self.inertia.varies
        )
        self._rule = self._assembled_for = Rule()

    def use(self, rule: Rule) -> None:
        """Even steps differ by rounding, which is no reason to factorise again."""
        self._rule, kept = rule, self._assembled_for
        if abs(rule.rate - kept.rate) + abs(rule.gain - kept.gain) > 1e-9 * rule.rate:
            self._assembled_for = rule
            self.forget_matrix()

    def step_of(self, frame: Frame) -> np.ndarray:
        fields = self.unknowns.fields.items()
        return self.unknowns.vector(
            {x: f.difference(frame.values[x], frame.old[x]) for x, f in fields}
        )

    def with_rates(self, frame: Frame) -> tuple[Frame, np.ndarray]:
        rates = self._rule.velocity + self._rule.rate * self.step_of(frame)
        return replace(frame, rates=self.unknowns.values(rates), rate=self._rule.rate), rates

    def assemble(self, frame: Frame, data: np.ndarray | None) -> Evaluation:
        (frame, rates), rule = self.with_rates(frame), self._rule
        evaluation = super().assemble(frame, data)
        if self.inertia:
            momentum = self.inertia.momentum(frame, rates)
            evaluation.forces[:] += rule.force + rule.gain * momentum
            if self.inertia.varies:
                evaluation.forces[:] -= self.inertia.pull(frame, rates, momentum)
            if data is not None:
                data += rule.gain * rule.rate * self.inertia.matrix.data
        return evaluation


class Implicit:
    """Takes a state to later times, in steps that are halved where Newton's method fails."""

    def __init__(
        self,
        setup: Setup,
        start: State,
        log: list[Step],
        scale: float,
        *,
        method: str,
        spectral_radius: float,
        rtol: float,
        solver: Any,
        max_iterations: int,
    ) -> None:
        """Constants in supports and loads are multiplied by `scale`."""
        self._setup, self._log = setup, log
        self._applied_at = partial(setup.applied, scale=None if scale == 1 else scale)
        self.equations = Motion(setup, solver, start.next_frame(setup.system))
        self._newton = Newton(self.equations, rtol, max_iterations)
        self._tracker = Tracker(self.equations, start, rtol)
        self.is_static = not (setup.system.kinetic or has_rates(setup.system))
        self._scheme: Scheme = Euler() if method == "euler" or self.is_static else BDF2()
        if setup.system.kinetic and method != "euler":
            self._scheme = GeneralisedAlpha(spectral_radius)
        self._prefix = f"{type(self._scheme).__name__} "

    def advance(self, state: State, end: float, longest: float, report: Report) -> State:
        """To `end`, in steps no longer than `longest`."""
        start, stepper = state.t, Stepper(steps_within(end - state.t, longest))
        while not stepper.is_done:
            t = end if stepper.target == 1 else start + stepper.target * (end - start)
            try:
                state = self._step(state, t)
            except (StepFailure, NotFiniteError, SingularMatrixError) as failure:
                if end == start and isinstance(failure, NotFiniteError):
                    return state  # a term divides by dt, and has no instantaneous response
                if end > start and stepper.cut_back():
                    continue
                if isinstance(failure, SingularMatrixError) and not self._log:
                    raise mechanism_error(self._setup.system.structure, failure.vector) from None
                if isinstance(failure, NotFiniteError) and not self._log:
                    raise
                raise ConvergenceError(
                    f"no balance was found past t = {state.t:.6g}, even in the smallest step:"
                    f" {failure}",
                    state,
                ) from None
            stepper.accept()
            report(state.t, f"{len(state.residuals) - 1} iterations")
        return state

    def _step(self, state: State, t: float) -> State:
        prefix, resume = self._prefix, state.resume.items() if state.setup is self._setup else ()
        memory: Memory = {x.removeprefix(prefix): v for x, v in resume if x.startswith(prefix)}
        if memory and state.track:
            memory = {**memory, **living(state.track.memory)}
        touched, struck = (state.resume.get(name, False) for name in ("touching", "struck"))
        if self.equations.inertia and (struck or not memory):
            state, memory = self._set_off(state, t - state.t)
        state, memory, residuals = self.solved(state, t, self._scheme, memory)
        self._log.append(Step(t, residuals))
        if state.track:
            state.track.memory = memory
        kept = (
            {} if self.is_static else {prefix + x: np.asarray(plain(v)) for x, v in memory.items()}
        )
        kept |= self._impacts(state, touched)
        return replace(state, log=self._log, log_length=len(self._log), resume=kept)

    def _impacts(self, state: State, before: Any) -> dict[str, np.ndarray]:
        """Whether a mass has met a bound or a contact. The memory then holds an impulse, which
        would set the force chattering and add energy, so the motion must set off afresh."""
        unilateral, inertia = self.equations.unilateral, self.equations.inertia
        if not (unilateral and inertia):
            return {}
        touching = unilateral.active.copy()
        residual = state.evaluation.forces - self._setup.external(state.applied.loads)
        pressed = unilateral.resisted(self._setup.condensed(residual))
        touching[: len(pressed)] = pressed & (inertia.matrix.diagonal() > 0)
        new = touching & ~before if np.shape(before) == touching.shape else touching
        return {"touching": touching, "struck": np.asarray(new.any())}

    def solved(
        self, before: State, t: float, scheme: Scheme, memory: Memory
    ) -> tuple[State, Memory, tuple[float, ...]]:
        """One step, which is one root problem."""
        setup, equations, h = self._setup, self.equations, t - before.t
        rule = scheme.rule(memory, h) if h else Rule()
        restore = partial(equations.use, Rule(*map(plain, rule)))
        restore()
        frame, applied = replace(before.next_frame(setup.system), t=t, dt=h), self._applied_at(t)
        supports = equations.support_step(frame.values, before.applied, applied)
        external = setup.external(applied.loads)
        found = self._newton.balance(frame, external, supports, before.force_scales)
        frame, rates = equations.with_rates(found.frame)
        momentum = equations.inertia.momentum(frame, rates) if equations.inertia else 0.0
        state = State(setup, frame, applied, found.evaluation, force_scales=found.force_scales)
        step = equations.step_of(frame)
        if tags_through(setup, before):
            balance = MotionBalance(state, rule, equations.inertia, momentum, restore)
            state = self._tracker(state, before, balance=balance)
            assert state.track is not None
            step = anchored(balance.step_of(state.track.frame), step)
            momentum = balance.momentum(state.track.frame)
        return state, scheme.remember(memory, h, step, momentum) if h else memory, found.residuals

    def _set_off(self, start: State, h: float) -> tuple[State, Memory]:
        """The state and the memory with which a motion begins, from values and rates alone."""
        system, inertia = self._setup.system, self.equations.inertia
        assert inertia is not None
        unknowns, frame = system.unknowns, system.adopt(start.frame, start.setup.system)
        rates = unknowns.vector(unknowns.zeros() | dict(frame.rates))
        momentum = first_momentum(self._setup, start, inertia.momentum(frame, rates))
        memories: list[Memory] = [{"momentum": momentum}]
        if isinstance(self._scheme, Euler):
            return start, memories[0]
        # A whole number of the spacings of t, so that the steps are exactly equal.
        spacing = 2 * np.spacing(abs(start.t) + h)
        state, tiny = start, float(max(round(_TINY * h / spacing), 1) * spacing)
        count, needed, touching = 0, 3, np.asarray(False)
        while count < needed:
            state, memory, _ = self.solved(state, state.t + tiny, Euler(), memories[-1])
            memories, count = [memories[-1], memory], count + 1
            impacts = self._impacts(state, touching)
            touching = impacts.get("touching", touching)
            if impacts.get("struck", False):
                needed = max(needed, count + 2)
            if needed > _MOST_TINY_STEPS:  # impacts never cease, so accelerations stay unknown
                memories, needed = [memory, memory], count
        memory, back = at_start(
            memories[0], memories[1], count, tiny, inertia.matrix.diagonal() > 0
        )
        values = unknowns.advance(state.frame.values, plain(back))
        begun = State(
            self._setup,
            replace(start.next_frame(system), values=values),
            self._applied_at(start.t),
            state.evaluation._replace(history=start.next_frame(system).history),
        )
        return stepped_back(begun, start, state, back), memory
