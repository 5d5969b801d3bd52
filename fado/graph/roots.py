"""Roots of small systems: found by Newton's method, and differentiated through the equations."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from fado.graph.dense import solve
from fado.graph.loops import repeat
from fado.graph.nodes import Graph, Node
from fado.graph.operation import Operation, Routine, Tangent, enclose
from fado.graph.sweeps import jacobian, push, rounding_errors
from fado.graph.walk import substitute

MAX_EVALUATIONS = 200
_TOLERANCE = 4 * np.finfo(float).eps


def root(
    unknowns: Sequence[Node], residuals: Sequence[Node], start: Sequence[Node], wanted: Node
) -> list[Node]:
    """Where ``residuals`` vanish, or NaN. ``unknowns`` are fresh inputs.

    No time is spent on lanes in which the condition ``wanted`` fails.
    """
    g = wanted.graph
    equations, captured = enclose(unknowns, residuals)
    found = _newton(unknowns, residuals, start, wanted)
    return g.call(Implicit(equations), [*map(g.detach, found), *captured])


def _largest(g: Graph, xs: Any) -> Node:
    return reduce(lambda a, b: g.select(a < b, b, a), map(abs, xs))


def _all(g: Graph, conditions: Any) -> Node:
    return reduce(g.logical_and, conditions)


def _newton(
    x: Sequence[Node], r: Sequence[Node], start: Sequence[Node], wanted: Node
) -> list[Node]:
    """One evaluation a pass. A point that is no better than the last accepted one is pulled back.

    Equations are scaled by their slopes, and have converged when they are down to their own
    rounding error, so no choice of units changes the answer.
    """
    g, n = wanted.graph, len(x)
    running, count, best = g.input(), g.input(), g.input()
    base, weights = [g.input() for _ in x], [g.input() for _ in x]

    slopes = jacobian(r, x)
    scales = [1 / _largest(g, row) for row in slopes]
    scaled = [a * b for a, b in zip(r, scales)]
    if n == 1:
        step = [r[0] / slopes[0, 0]]
    else:
        step = [s for (s,) in solve(slopes * np.array(scales)[:, None], [[a] for a in scaled])]
    usable = _all(g, [abs(a) < math.inf for a in step] + [a > 0 for a in scales])

    # An unknown whose true value is zero keeps a trace of the others' rounding errors.
    floor = 1e-8 * _largest(g, x) if n > 1 else g.zero
    noise = rounding_errors(r, {a: abs(a) + floor for a in x})
    converged = _all(
        g,
        (
            g.equal(a, g.zero) | ((abs(a) <= _TOLERANCE * e) & (e < math.inf))
            for a, e in zip(r, noise)
        ),
    )
    accepted = usable & (sum(abs(a * w) for a, w in zip(r, weights)) < best)
    started = best < math.inf
    hopeless = ~converged & ((count >= MAX_EVALUATIONS) | (~started & ~usable & (count >= 1)))

    def following(now: Node, last: Node, change: Node) -> Node:
        # With no usable slope at the start, as for a power law at zero, start just beside it.
        retreat = g.select(started, 0.5 * (now + last), now + 1e-6 * (abs(now) + 1e-6))
        advance = g.select(
            accepted | (converged & usable), now - change, g.select(converged, now, retreat)
        )
        return g.select(hopeless, g.constant(math.nan), advance)

    last = repeat(
        [running, *x, count, best, *base, *weights],
        [wanted, *start, g.zero, g.constant(math.inf), *start, *[g.zero] * n],
        [
            ~converged & ~hopeless,
            *map(following, x, base, step),
            count + 1,
            g.select(accepted, g.node(sum(map(abs, scaled))), best),
            *(g.select(accepted, a, b) for a, b in zip([*x, *scales], [*base, *weights])),
        ],
    )
    return last[1 : n + 1]


class Implicit(Operation):
    """Returns its first arguments, which solve the equations given the rest."""

    def __init__(self, equations: Routine) -> None:
        self.equations, self.key = equations, f"implicit {equations.key}"
        self.results = len(equations.outputs)

    def emit(self, k: Any, args: list[Any], wanted: list[int]) -> list[Any]:
        return [args[i] for i in wanted]

    def push(self, call: Node, tangents: list[Tangent]) -> list[Tangent]:
        g, n = call.graph, self.results
        stand_ins = [g.input() for _ in call.args]
        residuals = self.equations(g, stand_ins)
        moved = push(residuals, dict(zip(stand_ins[n:], tangents[n:])))
        directions = list({d: None for row in moved for d in row})
        right = [[-row.get(d, g.zero) for d in directions] for row in moved]
        solved = solve(jacobian(residuals, stand_ins[:n]).tolist(), right)
        actual = dict(zip(stand_ins, [*g.results(call), *call.args[n:]]))
        flat = iter(substitute([t for row in solved for t in row], actual))
        # A failed search must not leave a plausible slope behind.
        sound = g.select(g.apply("isnan", call.args[0]), call.args[0], g.one)
        return [{d: next(flat) * sound for d in directions} for _ in solved]
