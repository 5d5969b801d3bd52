"""Loops whose end depends on the data. Each SIMD lane stops in its own time."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from fado.graph.nodes import Graph, Node
from fado.graph.operation import Operation, Routine, Tangent, enclose
from fado.graph.sweeps import push
from fado.graph.walk import inputs_of, substitute

MAX_PASSES = 10_000


def repeat(
    variables: Sequence[Node], initial: Sequence[Node], updated: Sequence[Node]
) -> list[Node]:
    """The variables' last values, when they are updated for as long as the first is nonzero.

    ``variables`` are fresh inputs, and ``updated`` are functions of them. A loop that has not
    ended after ``MAX_PASSES`` gives NaN in every variable.
    """
    graph = variables[0].graph
    if initial[0] is graph.zero:
        return list(initial)
    body, captured = enclose(variables, updated)
    return graph.call(Loop(body), [*initial, *captured])


class Loop(Operation):
    """Its arguments are the first state, then constants. The body maps those to the next state."""

    def __init__(self, body: Routine) -> None:
        self.body, self.key = body, f"loop {body.key}"
        self.results, self.size = len(body.outputs), body.size

    @cached_property
    def _reads(self) -> list[list[int]]:
        """For each variable, those that its update uses."""
        place = {x: i for i, x in enumerate(self.body.inputs[: self.results])}
        return [[place[x] for x in inputs_of([y]) if x in place] for y in self.body.outputs]

    def emit(self, k: Any, args: list[Any], wanted: list[int]) -> list[Any]:
        needed = {0, *wanted}
        pending = list(needed)
        for i in pending:
            pending += set(self._reads[i]) - needed
            needed.update(self._reads[i])
        state = {i: k.variable(args[i]) for i in sorted(needed)}
        passes = k.variable(0)
        with k.repeat_while(lambda: (state[0].value != 0).any() & (passes.value < MAX_PASSES)):
            now = [state[i].value if i in state else x for i, x in enumerate(args)]
            outputs = [self.body.outputs[i] for i in state]
            running = now[0] != 0
            for i, new in zip(state, k.evaluate(outputs, dict(zip(self.body.inputs, now)))):
                state[i].value = k.select(running, new, now[i])
            passes.value += 1
        unfinished = state[0].value != 0
        return [k.select(unfinished, np.nan, state[i].value) for i in wanted]

    def push(self, call: Node, tangents: list[Tangent]) -> list[Tangent]:
        """A longer loop, which carries the tangents as more variables."""
        g, n = Graph(), self.results
        outer: dict[Node, Node] = {}

        def inner(x: Node) -> Node:
            if x.value is not None:
                return g.constant(x.value)
            outer[stand_in := g.input()] = x
            return stand_in

        state = [g.input() for _ in range(n)]
        constants = [inner(x) for x in call.args[n:]]
        updated = self.body(g, state + constants)
        seeds = {x: {d: g.input() for d in t} for x, t in zip(state, tangents)}
        for x, tangent in zip(constants, tangents[n:]):
            seeds[x] = {d: inner(t) for d, t in tangent.items()}
        while True:
            moved = push(updated, seeds)
            new = [(x, d) for x, t in zip(state[1:], moved[1:]) for d in t if d not in seeds[x]]
            if not new:
                break
            for x, direction in new:
                seeds[x][direction] = g.input()

        carried = [(i, d) for i in range(1, n) for d in seeds[state[i]]]
        first = [*call.args[:n], *(tangents[i].get(d, call.graph.zero) for i, d in carried)]
        last = repeat(
            state + [seeds[state[i]][d] for i, d in carried],
            [inner(x) for x in first],
            updated + [moved[i].get(d, g.zero) for i, d in carried],
        )
        results: list[Tangent] = [{} for _ in range(n)]
        for (i, direction), t in zip(carried, substitute(last[n:], outer, call.graph)):
            results[i][direction] = t
        return results

    def partials(self, call: Node, active: list[int]) -> list[Tangent]:
        """A tangent of NaN shows which arguments reach a result along the path that was taken."""
        g = call.graph
        seeds: list[Tangent] = [{} for _ in call.args]
        for i in active:
            seeds[i] = {(i, "slope"): g.one, (i, "probe"): g.constant(np.nan)}
        return [
            {
                i: g.select(g.apply("isnan", row[i, "probe"]), row[i, "slope"], g.zero)
                for i in active
                if (i, "slope") in row
            }
            for row in self.push(call, seeds)
        ]
