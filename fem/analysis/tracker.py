"""Derivatives of converged steps. Each is a `fado.root`, handed the solution and the solver."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

import fado
from fado.core import plain
from fem.analysis.equations import Equations
from fem.model import State
from fem.model.setup import Applied, Ramp, Setup
from fem.model.state import input_tags
from fem.sensitivity.terms import Terms, Tracked
from fem.sensitivity.track import Earlier, Track, advanced, external
from fem.tracking import NotDifferentiableError, alive, anchored


class Tangent:
    """Solves with the tangent in one state, which is assembled again if the solver has moved on."""

    def __init__(self, equations: Equations, state: State, rtol: float) -> None:
        self._equations, self._state, self._rtol = equations, state, rtol
        self._forms = [assembler.form for assembler in equations.system.assemblers]
        self._matrix = equations.solver.system

    def __call__(self, b: np.ndarray, transpose: bool = False) -> np.ndarray:
        equations, state = self._equations, self._state
        if equations.solver.system is not self._matrix:
            self._check_terms()
            equations.evaluate(state.frame)
        equations.linearise(state.evaluation.forces - state.setup.external(state.applied.loads))
        self._matrix = equations.solver.system
        return equations.solver.solve(b, self._rtol / 2, transpose)

    def _check_terms(self) -> None:
        for assembler, form in zip(self._equations.system.assemblers, self._forms):
            if form and assembler.form and form.key != assembler.form.key:
                raise NotDifferentiableError(
                    f"{assembler.block.local.definition.label} has changed since it was solved"
                    " with, inside one derivative; pass what changes as a parameter"
                )


class Tracker:
    """Gives the states of one analysis their derivatives, if any input has some."""

    def __init__(self, equations: Equations, start: State, rtol: float) -> None:
        self._equations, self._start, self._rtol = equations, start, rtol
        self._setup, self._unknowns = equations.setup, equations.unknowns
        blocks = [assembler.block for assembler in equations.system.assemblers]
        self._remembers = any(x.startswith("old ") for b in blocks for x in b.local.reads)

    def __call__(self, state: State, before: State, fraction: float = 1.0) -> State:
        """`state` has just converged from `before`, with constants that `fraction` of the way."""
        earlier, first = _track_of(before), _track_of(self._start)
        tags = input_tags(self._setup) | (earlier.tags if earlier else set())
        if not tags:
            return state
        setup, frame = self._setup, state.frame
        terms = Terms(setup.system, frame, lambda: state.evaluation.history)
        tangent = Tangent(self._equations, state, self._rtol)
        supports = {name: support.tracked_at(state.t) for name, support in setup.supports.items()}
        started = Applied(first.loads if first else self._start.applied.loads)
        loads = tracked_loads(setup, state.t, Ramp(fraction, started, {}))

        def find() -> Tracked:
            history = earlier.history if earlier and self._remembers and earlier.tags else {}
            past = Tracked(old=Earlier(earlier, self._unknowns, frame.old), history=history)
            begun = Earlier(first, self._unknowns, frame.values)
            held = self._support_motion(state, supports, fraction, begun)
            applied = external(self._unknowns, loads)

            def at(step: Any) -> Tracked:
                return replace(past, values=self._values(frame.values, held + step, begun))

            return at(balanced(lambda step: terms.forces(at(step)) - applied, len(held), tangent))

        track = Track(tags, terms, find, loads)
        if self._remembers:  # the next step needs it, and now the solver is ready for it
            track.history  # noqa: B018
        return replace(state, track=track)

    def _values(self, solved: Mapping[str, Any], step: Any, begun: Earlier) -> dict[str, Any]:
        """The fields after a step. Where one has no unknowns, it is as the analysis found it."""
        values = advanced(self._unknowns, solved, step) if alive(step) is not None else {}
        for name, rows in self._unknowns.first_rows.items():
            if (rows < 0).any() and (given := begun.get(name)) is not None:
                moved = (
                    values[name]
                    if name in values
                    else self._unknowns.fields[name].lift(solved[name])
                )
                values[name] = np.where(rows[:, None] < 0, given, moved)
        return values

    def _support_motion(
        self, state: State, given: dict[str, Any], fraction: float, begun: Earlier
    ) -> Any:
        for name, support in self._setup.supports.items() if fraction < 1 else ():
            if support.is_constant:
                start = begun.get(support.field)
                if start is not None and not support.space.field.additive:
                    raise NotDifferentiableError(
                        f"{support.label} ramps from a rotation that is being differentiated, which"
                        " is not covered; prescribe it as a function (X, t)"
                    )
                rest = 0.0 if start is None else (1 - fraction) * start[support.index]
                given = given | {name: fraction * given[name] + rest}
        return support_motion(self._setup, state.applied, given)


def _track_of(state: State) -> Track | None:
    return None if state.untouched else state.tracking


def balanced(residual: Callable[[Any], Any], size: int, tangent: Callable[..., Any]) -> Any:
    """The step from a converged state, zero but for its derivatives, that keeps it in balance."""
    return fado.root(residual, np.zeros(size), solve=lambda _, zero: zero, linear_solve=tangent)


def tracked_loads(setup: Setup, t: Any, ramp: Ramp | None = None) -> Mapping[str, Any]:
    """`setup.loads_at` with `fado` values."""
    views = {name: _TrackedLoad(load) for name, load in setup.loads.items()}
    return replace(setup, loads=views).loads_at(t, ramp)  # type: ignore[arg-type]


class _TrackedLoad:
    def __init__(self, load: Any) -> None:
        self.at, self.is_constant = load.tracked_at, load.is_constant
        self.field, self.sites, self.components = load.field, load.sites, load.components


def support_motion(setup: Setup, applied: Applied, given: Mapping[str, Any]) -> Any:
    """The step, zero but for its derivatives, by which the supports follow their values."""
    unknowns, steps = setup.system.unknowns, setup.system.unknowns.zeros()
    moving = {setup.supports[name].field: x for name, x in given.items() if alive(x) is not None}
    for name, like in moving.items():
        step = np.zeros(steps[name].shape, like=like)
        for entry, support in setup.supports.items():
            if support.field == name:
                step[support.index] = anchored(given[entry], np.zeros(plain(given[entry]).shape))
        target = applied.prescribed[name]
        whole = np.flatnonzero(~np.isnan(target).any(axis=1))
        if not unknowns.fields[name].additive and len(whole):
            back = fado.rotation_exp(-target[whole])
            turn = fado.rotation_log(fado.rotation_exp(target[whole] + step[whole]) @ back)
            step[whole] = turn - plain(turn)
        steps[name] = step
    return unknowns.vector(steps)
