"""Derivatives of converged steps. Each is a `fado.root`, handed the solution and the solver."""

from collections.abc import Callable, Mapping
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


class Balance(Terms):
    """The forces that a state has balanced. A subclass adds what a step in time brings."""

    is_eager = False
    """Whether the next step needs this one's derivatives, even if the terms do not."""
    is_exact = True
    """Whether Newton's matrix is the derivative of these forces."""
    restore: Callable[[], Any] = tuple
    """Puts back what that matrix depended on, besides the frame."""

    def __init__(self, state: State) -> None:
        super().__init__(state.setup.system, state.frame, lambda: state.evaluation.history)

    def completed(self, tracked: Tracked) -> Tracked:
        """With all that follows from the values."""
        return tracked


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

    def __call__(
        self, state: State, before: State, fraction: float = 1.0, balance: Balance | None = None
    ) -> State:
        """`state` has just converged from `before`, with constants that `fraction` of the way."""
        earlier, first = track_of(before), track_of(self._start)
        tags = input_tags(self._setup) | (earlier.tags if earlier else set())
        if not tags:
            return state
        setup, unknowns, frame = self._setup, self._unknowns, state.frame
        constraints.check_constraints(setup, tags)
        terms = balance or Balance(state)

        def in_step_alone(step: Any) -> Any:
            tracked = Tracked(advanced(unknowns, frame.values, step), holds_inputs=True)
            return terms.forces(terms.completed(tracked))

        exact = None if terms.is_exact else in_step_alone
        tangent = ConvergedTangent(self._equations, state, self._rtol, terms.restore, exact)
        supports = {name: support.tracked_at(state.t) for name, support in setup.supports.items()}
        offsets = {name: relation.tracked[0] for name, relation in setup.relations.items()}
        started = Applied(first.loads if first else self._start.applied.loads)
        loads = constraints.tracked_loads(setup, state.t, Ramp(fraction, started, {}))

        def find() -> Tracked:
            history = earlier.history if earlier and self._remembers and earlier.tags else {}
            past = Tracked(old=Earlier(earlier, unknowns, frame.old), history=history)
            begun, applied = Earlier(first, unknowns, frame.values), external(unknowns, loads)
            given = constraints.ramped(setup, supports, fraction, begun)
            held = constraints.support_motion(setup, state.applied, given)
            held = held + constraints.offset_motion(setup, offsets, fraction, begun)
            if setup.contacts:
                constraints.check_contacts_stay(setup, given)
            if setup.bounds and (unilateral := tangent.ready().unilateral):
                held = held + constraints.bound_motion(setup, frame, unilateral.pressed, past.old)

            def at(step: Any) -> Tracked:
                values = self._values(frame.values, held + step, begun)
                return terms.completed(replace(past, values=values))

            return at(tangent.balanced(lambda step: terms.forces(at(step)) - applied))

        track = Track(tags, terms, find, loads)
        if (
            self._remembers or terms.is_eager
        ):  # the next step needs it, and now the solver is ready for it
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
