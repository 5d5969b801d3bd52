"""An equilibrium path, and what can be read from it."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from fem.analysis.arcs import Arc
from fem.analysis.events import Mark, locate
from fem.analysis.failures import StepFailure
from fem.errors import ConvergenceError
from fem.model import State

Reading = Callable[[State], Any]


class Path(Sequence[State]):
    """The states along a path, in order, with its limit points and bifurcations among them."""

    def __init__(self) -> None:
        self.limits: list[State] = []
        """Where `t` turns back."""
        self.bifurcations: list[State] = []
        """Where another branch crosses. `follow(start=..., switch=True)` takes it."""
        self.unstable: list[int] = []
        """For each state, the number of negative eigenvalues of the stiffness."""
        self.factorisations = 0
        self._states: list[State] = []
        self._arcs: list[tuple[Arc, list[Mark]]] = []

    def __len__(self) -> int:
        return len(self._states)

    def __getitem__(self, index: Any) -> Any:
        return self._states[index]

    def __repr__(self) -> str:
        counts = f"{len(self.limits)} limit points and {len(self.bifurcations)} bifurcations"
        return f"<Path of {len(self)} states, with {counts}>"

    @property
    def t(self) -> np.ndarray:
        return np.array([state.t for state in self])

    def append(self, mark: Mark, arc: Arc | None) -> None:
        """Add a point, which lies on `arc` unless it is the first."""
        if arc is not None:
            if not self._arcs or self._arcs[-1][0] is not arc:
                self._arcs.append((arc, [Mark(0.0, arc.start)]))
            self._arcs[-1][1].append(mark)
        self._states.append(mark.point.state)
        self.unstable.append(mark.point.unstable)
        if mark.kind:
            (self.limits if mark.kind == "limit" else self.bifurcations).append(mark.point.state)

    def where(self, f: Reading) -> list[State]:
        """The equilibria at which the number `f(state)` passes through zero, in order."""
        found = [] if f(self[0]) else [self[0]]
        for arc, marks in self._arcs:
            for (low, before), (high, after) in pairwise((m, f(m.point.state)) for m in marks):
                if not after:
                    found.append(high.point.state)
                elif before and (before < 0) != (after < 0):
                    try:
                        mark = locate(arc, low, high, lambda point: float(f(point.state)), 1e-10)
                    except StepFailure as failure:
                        message = f"the path could not be refined near t = {low.point.state.t:g}"
                        raise ConvergenceError(f"{message}: {failure}", low.point.state) from None
                    found.append(mark.point.state)
        return found

    def plot(
        self, x: Reading | None = None, y: Reading | None = None, path: Any = None, **options: Any
    ) -> Any:
        """Draw one number of each state against another, ring the limit points, return the figure.

        By default `y` is `t`, and `x` the unknown of the first field that moves furthest. `path`
        saves it; `xlabel`, `ylabel`, `title` and `ax` go to `fem.plot.curve`.
        """
        from fem.plot import curve

        if not all(reading is None or callable(reading) for reading in (x, y)):
            raise TypeError('x and y are functions of a state, such as lambda s: s["u"][5, 1]')
        if x is None:
            x, label = self._furthest()
            options = {"xlabel": label} | options
        if y is None:
            y, options = lambda state: state.t, {"ylabel": "load factor t"} | options
        marks = [(x(state), y(state)) for state in self.limits]
        return curve([x(s) for s in self], [y(s) for s in self], marks=marks, path=path, **options)

    def _furthest(self) -> tuple[Reading, str]:
        unknowns = self[0].setup.system.unknowns
        span = next(iter(unknowns.active.values()))
        values = np.array([state.vector[span] for state in self])
        row = int(np.ptp(values, axis=0).argmax())
        sign = 1 if values[:, row].max() >= -values[:, row].min() else -1
        label = "−" * (sign < 0) + unknowns.describe(span.start + row)
        return lambda state: sign * state.vector[span.start + row], label
