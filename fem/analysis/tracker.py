"""Derivatives of converged steps. Each is a `fado.root`, handed the solution and the solver."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fem.analysis import tracked_constraints as constraints
from fem.analysis.converged_tangent import ConvergedTangent
from fem.analysis.equations import Equations
from fem.model import State
from fem.model.setup import Applied, Ramp
from fem.model.state import input_tags
from fem.sensitivity.terms import Terms, Tracked
from fem.sensitivity.track import Earlier, Track, advanced, external
from fem.tracking import alive


class Tracker:
    """Gives the states of one analysis their derivatives, if any input has some."""

    def __init__(self, equations: Equations, start: State, rtol: float) -> None:
        self._equations, self._start, self._rtol = equations, start, rtol
        self._setup, self._unknowns = equations.setup, equations.unknowns
        reads = [
            x for assembler in equations.system.assemblers for x in assembler.block.local.reads
        ]
        limits = [x for bound in self._setup.bounds.values() for x in (bound.lower, bound.upper)]
        self._remembers = any(x.startswith("old ") for x in reads) or "old" in limits

    def __call__(self, state: State, before: State, fraction: float = 1.0) -> State:
        """`state` has just converged from `before`, with constants that `fraction` of the way."""
        earlier, first = track_of(before), track_of(self._start)
        tags = input_tags(self._setup) | (earlier.tags if earlier else set())
        if not tags:
            return state
        setup, unknowns, frame = self._setup, self._unknowns, state.frame
        constraints.check_constraints(setup, tags)
        terms = Terms(setup.system, frame, lambda: state.evaluation.history)
        tangent = ConvergedTangent(self._equations, state, self._rtol)
        supports = {name: support.tracked_at(state.t) for name, support in setup.supports.items()}
        started = Applied(first.loads if first else self._start.applied.loads)
        loads = constraints.tracked_loads(setup, state.t, Ramp(fraction, started, {}))

        def find() -> Tracked:
            history = earlier.history if earlier and self._remembers and earlier.tags else {}
            past = Tracked(old=Earlier(earlier, unknowns, frame.old), history=history)
            begun, applied = Earlier(first, unknowns, frame.values), external(unknowns, loads)
            given = constraints.ramped(setup, supports, fraction, begun)
            held = constraints.support_motion(setup, state.applied, given)
            held = held + constraints.ramped_offsets(setup, fraction, begun)
            if setup.contacts:
                constraints.check_contacts_stay(setup, given)
            if setup.bounds and (unilateral := tangent.ready().unilateral):
                held = held + constraints.bound_motion(setup, frame, unilateral.pressed, past.old)

            def at(step: Any) -> Tracked:
                return replace(past, values=self._values(frame.values, held + step, begun))

            return at(tangent.balanced(lambda step: terms.forces(at(step)) - applied))

        track = Track(tags, terms, find, loads)
        if self._remembers:  # the next step needs it, and now the solver is ready for it
            track.history  # noqa: B018
        return replace(state, track=track)

    def _values(self, solved: Mapping[str, Any], step: Any, begun: Earlier) -> dict[str, Any]:
        """The fields after a step. Where one has no unknowns, it is as the analysis found it."""
        values = advanced(self._unknowns, solved, step) if alive(step) is not None else {}
        for name, rows in self._unknowns.first_rows.items():
            if (rows < 0).any() and (given := begun.get(name)) is not None:
                moved = values.get(name, self._unknowns.fields[name].lift(solved[name]))
                values[name] = np.where(rows[:, None] < 0, given, moved)
        return values


def track_of(state: State) -> Track | None:
    return None if state.untouched else state.tracking
