"""Derivatives of graphs, as more graph.

A derivative travels with a guard: the condition under which it exists at all. Where the guard
fails the derivative is zero, whatever its node holds, so a branch not taken leaks no NaN.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from fado.graph.nodes import CONDITIONS, Graph, Node
from fado.graph.operation import Operation, Tangent
from fado.graph.partials import partial
from fado.graph.ties import settle_ties
from fado.graph.walk import ordered

Guarded = tuple[Node, Node]  # the guard, then the value
_Scaled = tuple[Node, Node, Tangent]  # a guard, and a factor not yet multiplied into the tangent

_FLAT = CONDITIONS | {"detach"}


@contextmanager
def _differentiating(graph: Graph) -> Iterator[None]:
    before, graph.differentiating = graph.differentiating, True
    try:
        yield
    finally:
        graph.differentiating = before


def _active(ys: list[Node], xs: Sequence[Node]) -> tuple[list[Node], list[Node], set[Node]]:
    """The prepared ``ys``, the nodes between ``xs`` and them in order, and those with ``xs``."""
    sources, prepared = set(xs), set()
    while True:
        active, between = set(sources), []
        for node in ordered(ys, stop=sources, opaque=_FLAT):
            if not active.isdisjoint(node.args) and node.op not in _FLAT and node not in sources:
                active.add(node)
                between.append(node)
        kinds = (type(node.data) for node in between if node.op == "call")
        kind = next((k for k in kinds if k not in prepared and _overrides(k, "prepare")), None)
        if kind is None:
            return ys, between, active
        prepared.add(kind)
        ys = kind.prepare(ys, xs)


def _overrides(kind: type, method: str) -> bool:
    return any(method in vars(base) for base in kind.__mro__ if base is not Operation)


def _guarded(g: Graph, slope: Node) -> Guarded:
    if slope.op == "select":
        test, a, b = slope.args
        if b is g.zero:
            return test, a
        if a is g.zero:
            return g.logical_not(test), b
    return g.one, slope


def _slopes(node: Node, active: Any) -> list[tuple[Node, Node, Node]]:
    """Each active argument, with the guard and the value of the node's derivative in it."""
    g, op = node.graph, node.op
    one = g.one
    if op == "multiply":
        a, b = node.args
        slopes = [(a, one, b), (b, one, a)]
    elif op == "add":
        slopes = [(node.args[0], one, one), (node.args[1], one, one)]
    elif op == "select":
        test, a, b = node.args
        slopes = [(a, test, one), (b, g.logical_not(test), one)]
    else:
        return [
            (x, *_guarded(g, slope))
            for i, x in enumerate(node.args)
            if x in active and (slope := partial(node, i)) is not g.zero
        ]
    return [slope for slope in slopes if slope[0] in active]


def _call_slopes(call: Node, active: Any) -> list[list[tuple[Node, Node, Node]]]:
    """The same for each result of a call."""
    g = call.graph
    rows = call.data.partials(call, [i for i, x in enumerate(call.args) if x in active])
    return [
        [(call.args[i], *_guarded(g, slope)) for i, slope in row.items() if slope is not g.zero]
        for row in rows
    ]


def _both(g: Graph, a: Node, b: Node) -> Node:
    return b if a is g.one else a if b is g.one else g.logical_and(a, b)


def _total(g: Graph, terms: Mapping[Node, Node]) -> Guarded:
    """The sum of values, each listed under its guard."""
    if len(terms) == 1:
        return next(iter(terms.items()))
    guard = g.zero
    for test in terms:
        guard = g.logical_or(guard, test)
    if len(terms) == 2:
        (first, a), (second, b) = terms.items()
        if second is g.logical_not(first):
            return guard, g.select(first, a, b)
    total = g.zero
    for test, value in terms.items():
        total = g.add(total, value if test is guard else g.select(test, value, g.zero))
    return guard, total


def _include(g: Graph, terms: dict[Node, Node], guard: Node, value: Node) -> None:
    terms[guard] = g.add(terms[guard], value) if guard in terms else value


def gradient(y: Node, xs: Iterable[Node]) -> list[Node]:
    """The derivatives of ``y`` in each of ``xs``, by one reverse sweep."""
    g, xs = y.graph, list(xs)
    ys = settle_ties([y], {x: {j: g.one} for j, x in enumerate(xs)}, push)
    (y,), between, active = _active(ys, xs)
    adjoints: dict[Node, dict[Node, Node]] = {y: {g.one: g.one}}
    calls: dict[Node, list[list[tuple[Node, Node, Node]]]] = {}
    with _differentiating(g):
        for node in reversed(between):
            if node not in adjoints:
                continue
            guard, adjoint = _total(g, adjoints.pop(node))
            if node.op == "result":
                call = node.args[0]
                if call not in calls:
                    calls[call] = _call_slopes(call, active)
                slopes = calls[call][node.data]
            else:
                slopes = _slopes(node, active)
            for x, test, slope in slopes:
                terms = adjoints.setdefault(x, {})
                _include(g, terms, _both(g, guard, test), g.multiply(adjoint, slope))
        return [g.select(*_total(g, adjoints[x]), g.zero) if x in adjoints else g.zero for x in xs]


def _expand(g: Graph, terms: Sequence[_Scaled], last: int | None) -> Tangent:
    """The sum of scaled tangents, in the directions up to ``last``."""
    multiply, add = g.multiply, g.add
    by_guard: dict[Node, Tangent] = {}
    for guard, factor, tangent in terms:
        total = by_guard.setdefault(guard, {})
        for direction, t in tangent.items():
            if last is None or direction <= last:
                t = multiply(factor, t)
                total[direction] = add(total[direction], t) if direction in total else t
    if len(by_guard) == 1 and g.one in by_guard:
        return by_guard[g.one]
    directions: dict[Any, dict[Node, Node]] = {}
    for guard, total in by_guard.items():
        for direction, t in total.items():
            directions.setdefault(direction, {})[guard] = t
    return {d: g.select(*_total(g, parts), g.zero) for d, parts in directions.items()}


def _chain(g: Graph, slopes: Any, known: dict[Node, _Scaled], last: int | None) -> _Scaled:
    """A node's tangent. While it is a multiple of one earlier tangent, only the factor is kept."""
    terms = []
    for x, test, slope in slopes:
        guard, factor, tangent = known[x]
        terms.append((_both(g, guard, test), g.multiply(slope, factor), tangent))
    tangent = terms[0][2]
    if len(terms) == 1:
        return terms[0]
    if all(term[2] is tangent for term in terms):
        factors: dict[Node, Node] = {}
        for guard, factor, _ in terms:
            _include(g, factors, guard, factor)
        return (*_total(g, factors), tangent)
    guard = terms[0][0]
    if guard is not g.one and all(term[0] is guard for term in terms):
        return guard, g.one, _expand(g, [(g.one, *term[1:]) for term in terms], last)
    return g.one, g.one, _expand(g, terms, last)


def push(ys: Iterable[Node], seeds: Mapping[Node, Tangent], lower: bool = False) -> list[Tangent]:
    """The tangents of ``ys`` from those of the seeded nodes, by one forward sweep.

    With ``lower``, directions are integers, and row ``i`` needs those up to ``i`` only.
    """
    ys = list(ys)
    if not ys:
        return []
    g = ys[0].graph
    known: dict[Node, _Scaled] = {x: (g.one, g.one, t) for x, t in seeds.items() if t}
    ys, between, _ = _active(ys, list(known))
    last = _last_rows(ys, between) if lower else {}
    with _differentiating(g):
        for node in between:
            if node.op == "call":
                _push_call(node, known, last.get(node))
            elif node.op != "result" and (slopes := _slopes(node, known)):
                known[node] = _chain(g, slopes, known, last.get(node))
        rows = [
            _expand(g, [known[y]], i if lower else None) if y in known else {}
            for i, y in enumerate(ys)
        ]
    return [{d: t for d, t in row.items() if t is not g.zero} for row in rows]


def _push_call(call: Node, known: dict[Node, _Scaled], last: int | None) -> None:
    g = call.graph
    moving = [known[x][2] for x in call.args if x in known]
    if not moving:
        return
    if _overrides(type(call.data), "push") and len(set().union(*moving)) <= len(moving):
        tangents = [_expand(g, [known[x]], last) if x in known else {} for x in call.args]
        for result, tangent in zip(g.results(call), call.data.push(call, tangents)):
            if tangent:
                known[result] = (g.one, g.one, tangent)
    else:
        for result, slopes in zip(g.results(call), _call_slopes(call, known)):
            if slopes:
                known[result] = _chain(g, slopes, known, last)


def _last_rows(ys: list[Node], between: list[Node]) -> dict[Node, int]:
    """For each node, the last of ``ys`` that needs it."""
    last = {y: i for i, y in enumerate(ys)}
    for node in reversed(between):
        row = last.get(node, -1)
        for x in node.args:
            if last.get(x, -1) < row:
                last[x] = row
    return last


def jacobian(
    ys: Iterable[Node], xs: Iterable[Node], lower: bool = False, seeds: Any = None
) -> np.ndarray:
    """The derivative of ``ys[i]`` in ``xs[j]``, by one sparse forward sweep.

    With ``lower``, the entries above the diagonal are None. With ``seeds``, a matrix of nodes or
    numbers with a row for each of ``xs``, the result is the Jacobian times that matrix.
    """
    ys, xs = list(ys), list(xs)
    matrix = np.full((len(ys), len(xs) if seeds is None else np.shape(seeds)[1]), None, object)
    tangents: dict[Node, Tangent] = {x: {} for x in xs}
    for i, x in enumerate(xs):
        for j, seed in [(i, 1.0)] if seeds is None else enumerate(seeds[i]):
            if (total := tangents[x].get(j, x.graph.zero) + seed) is not x.graph.zero:
                tangents[x][j] = total
    for i, row in enumerate(push(settle_ties(ys, tangents, push), tangents, lower)):
        matrix[i, : i + 1 if lower else None].fill(ys[i].graph.zero)
        for j, entry in row.items():
            matrix[i, j] = entry
    return matrix


def rounding_errors(ys: Sequence[Node], errors: Mapping[Node, Node]) -> list[Node]:
    """First-order bounds on the rounding errors of ``ys``, in units of the machine's precision.

    They come from the given ``errors`` and from every operation that follows those.
    """
    g, bounds = ys[0].graph, dict(errors)
    ys, between, _ = _active(list(ys), list(errors))
    calls = {}
    with _differentiating(g):
        for node in between:
            if node.op == "call":
                calls[node] = _call_slopes(node, bounds)
                continue
            slopes = (
                calls[node.args[0]][node.data] if node.op == "result" else _slopes(node, bounds)
            )
            bound = g.zero if node.op in ("negative", "select") else abs(node)
            for x, test, slope in slopes:
                bound = bound + g.select(test, abs(slope) * bounds[x], g.zero)
            bounds[node] = bound
    return [bounds.get(y, g.zero) for y in ys]
