"""Taylor polynomials in a graph, of which only the coefficients that are used get computed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fado.graph import Node, Operation, Routine, Tangent, enclose, gradient, substitute


class Given(Operation):
    """Returns its first arguments, and takes its derivatives from the others."""

    size = 0

    def emit(self, k: Any, args: list[Any], wanted: list[int]) -> list[Any]:
        return [args[i] for i in wanted]


def at_zero(ys: list[Node], steps: list[Node], moving: list[Node], degree: int) -> list[Node]:
    """Polynomials in the inputs `steps`, at zero, where the steps change as `moving` do.

    Derivatives beyond `degree` are NaN.
    """
    results = []
    for y in ys:
        routine, others = enclose(steps, [y])
        jet = _Jet(routine, len(steps), degree, (), {(): routine.outputs[0]})
        results.append(jet.at([*moving, *others]))
    return results


class _Jet(Given):
    """The derivative of a routine in the inputs at `places`. The first `count` inputs are zero."""

    results = 1

    def __init__(
        self, routine: Routine, count: int, degree: int, places: tuple[int, ...], known: Any
    ) -> None:
        self.routine, self.count, self.degree = routine, count, degree
        self.places, self.known = places, known
        self.key = f"jet {routine.key} {count} {degree} {places}"

    def at(self, args: Sequence[Node]) -> Node:
        g = args[0].graph
        if sum(place < self.count for place in self.places) > self.degree:
            return g.constant(np.nan)
        node = self.known[self.places]
        if node is node.graph.zero and self.places and self.places[-1] >= self.count:
            return g.zero  # the polynomial is linear in its coefficients
        point = [*[g.zero] * self.count, *args[self.count :]]
        (value,) = substitute([node], dict(zip(self.routine.inputs, point)), g)
        return g.call(self, [g.detach(value), *args])[0]

    def partials(self, call: Node, active: list[int]) -> list[Tangent]:
        slopes, row = gradient(self.known[self.places], self.routine.inputs), {}
        for i in active:
            places = tuple(sorted([*self.places, i - 1]))
            self.known.setdefault(places, slopes[i - 1])
            further = _Jet(self.routine, self.count, self.degree, places, self.known)
            row[i] = further.at(call.args[1:])
        return [row]
