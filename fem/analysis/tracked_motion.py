"""An implicit step in time as a function of `fado` values: the same formulas, run again."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fado.core import plain
from fem.analysis.mass import Inertia
from fem.analysis.schemes import Rule
from fem.analysis.tracker import Balance, track_of
from fem.assembly.assembler import Assembler
from fem.model import State
from fem.model.given import tags_through, tracked_in
from fem.model.setup import Setup
from fem.sensitivity.terms import Terms, Tracked
from fem.sensitivity.track import Track, advanced, by_site, difference
from fem.tracking import anchored


class MotionBalance(Balance):
    """The forces in one step, with the rates and the inertia that its `Rule` gives."""

    is_eager = True

    def __init__(
        self, state: State, rule: Rule, inertia: Inertia | None, momentum: Any, restore: Callable
    ) -> None:
        """`rule` may hold `fado` values, and `momentum` is the state's."""
        super().__init__(state)
        self._state, self._rule, self._inertia, self._momentum = state, rule, inertia, momentum
        self._unknowns, self.restore = state.setup.system.unknowns, restore
        # Newton's matrix leaves out the slopes of a varying mass, and of the rate of a rotation.
        turns = not all(self._unknowns.fields[x].additive for x in self._unknowns.active)
        self.is_exact = not (turns or (inertia and inertia.varies))

    def step_of(self, tracked: Tracked) -> Any:
        unknowns, frame = self._unknowns, self._state.frame
        ends = {x: (tracked.values.get(x), tracked.old.get(x)) for x in unknowns.active}
        steps = {x: difference(unknowns, x, frame, *ends[x]) for x in ends}
        return unknowns.vector(unknowns.zeros() | steps)

    def completed(self, tracked: Tracked) -> Tracked:
        rule = self._rule_for(tracked)
        rates = rule.velocity + rule.rate * self.step_of(tracked)
        return replace(
            tracked, rates={x: by_site(self._unknowns, x, rates) for x in self._unknowns.active}
        )

    def momentum(self, tracked: Tracked) -> Any:
        if self._inertia is None:
            return 0.0
        return anchored(super().forces(tracked, self._state.setup.system.kinetic), self._momentum)

    def forces(self, tracked: Tracked, among: Sequence[Assembler] | None = None) -> Any:
        forces, rule, unknowns = (
            super().forces(tracked, among),
            self._rule_for(tracked),
            self._unknowns,
        )
        if self._inertia is None:
            return forces
        momentum = self.momentum(tracked)
        forces = forces + rule.force + rule.gain * momentum
        if self._inertia.varies:
            turning = {
                x: np.cross(tracked.rates[x], by_site(unknowns, x, momentum))
                for x in unknowns.active
                if not unknowns.fields[x].additive
            }
            pull = super().forces(tracked, self._inertia.in_values)
            forces = forces - pull - unknowns.vector(unknowns.zeros() | turning)
        return forces

    def _rule_for(self, tracked: Tracked) -> Rule:
        return Rule(*map(plain, self._rule)) if tracked.holds_inputs else self._rule


def first_momentum(setup: Setup, start: State, momentum: np.ndarray) -> Any:
    """That of the state in which a motion begins, with its derivatives."""
    if not tags_through(setup, start):
        return momentum
    frame, tracked = tracked_in(setup, start)
    return anchored(
        Terms(setup.system, frame, dict).forces(tracked, setup.system.kinetic), momentum
    )


def stepped_back(begun: State, start: State, ahead: State, back: Any) -> State:
    """`begun` with its derivatives. It has `start`'s history, and lies `back` from `ahead`."""
    if not (track := ahead.tracking):
        return begun
    system, earlier = begun.setup.system, track_of(start)
    tracked = Tracked(advanced(system.unknowns, ahead.frame.values, back, track.frame.values))
    own = Track(track.tags, Terms(system, begun.frame, dict), lambda: tracked, {})
    own.history = earlier.history if earlier else {}
    return replace(begun, track=own)
