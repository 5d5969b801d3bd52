"""One step solved field by field, in turn, until none changes."""

from collections.abc import Mapping, Sequence
from itertools import cycle, islice
from typing import Any

import numpy as np

from fem.analysis.equations import Equations
from fem.analysis.failures import StepFailure
from fem.analysis.newton import Balance, Newton
from fem.assembly.frame import Frame
from fem.model.setup import Setup

_SWEEPS_PER_ITERATION = 100  # a crack that runs takes a sweep for each cell that it crosses


class Staggered:
    """Stands in for `Newton`. Every solve starts from the step's own history and old values."""

    def __init__(
        self, setup: Setup, stagger: Sequence[Any], solver: Any, rtol: float, max_iterations: int
    ) -> None:
        self._unknowns, self._rtol = setup.system.unknowns, rtol
        self._groups = _groups(setup, stagger)
        self._most_solves = _SWEEPS_PER_ITERATION * max_iterations * len(self._groups)
        others = [self._unknowns.active.keys() - group for group in self._groups]
        self._newtons = [Newton(Equations(setup, solver, x), rtol, max_iterations) for x in others]

    def balance(
        self,
        frame: Frame,
        external: np.ndarray,
        support_step: np.ndarray,
        force_scales: Mapping[str, float],
    ) -> Balance:
        unknowns, count, scales = self._unknowns, len(self._groups), dict(force_scales)
        support_step, residuals, calm = support_step.copy(), [], 0
        moved = dict.fromkeys(unknowns.active, 0.0)
        turns = islice(cycle(zip(self._groups, self._newtons)), self._most_solves)
        for turn, (group, newton) in enumerate(turns):
            own = np.zeros_like(support_step)
            for span in (unknowns.spans[name] for name in group):
                own[span], support_step[span] = support_step[span], 0
            found = newton.balance(frame, external, own, scales)
            calm += 1
            for name in group:
                now = found.frame.values[name]
                change = abs(unknowns.fields[name].difference(now, frame.values[name])).max()
                moved[name], scales[name] = max(moved[name], change), found.force_scales[name]
                if change > self._rtol * max(abs(now).max(), moved[name]):
                    calm = 0
            frame = found.frame
            residuals.append(found.residuals[0])
            # A group is still in balance if none of the others has moved since its turn.
            if turn >= count - 1 and calm >= count - 1:
                return Balance(frame, found.evaluation, (*residuals, found.residuals[-1]), scales)
        raise StepFailure(f"the fields still change after {self._most_solves // count:,} sweeps")


def _groups(setup: Setup, stagger: Any) -> list[set[str]]:
    """Multipliers go with the first group whose fields they constrain."""
    fields = [x for x in setup.system.unknowns.active if x not in setup.multipliers.values()]
    turns = stagger if isinstance(stagger, list | tuple) else []
    listed = [list(turn) if isinstance(turn, list | tuple) else [turn] for turn in turns]
    if not all(listed) or sorted(str(x) for turn in listed for x in turn) != sorted(fields):
        raise ValueError(
            f"stagger= lists each of the fields {', '.join(fields)} once, alone or in a list with"
            f" those that are solved with it; it is not {stagger!r}"
        )
    groups = [set(turn) for turn in listed]
    for block in (assembler.block for assembler in setup.system.static):
        if block.name in setup.multipliers:
            group = next(group for group in groups if group & set(block.topology.unknown))
            group.add(setup.multipliers[block.name])
    return groups
