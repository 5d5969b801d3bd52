"""Taylor series through a graph, at many points at once.

A node y of x has y' = s x', where the slope s is another node, from `fado`'s table of rules. So
y's k-th coefficient needs those of s only up to k - 1, and one loop over the order gives them all.
"""

import math
from collections.abc import Sequence
from functools import partial, reduce
from itertools import chain, pairwise
from typing import Any

import numpy as np

from fado.codegen import Builder, kernel, lanes, run_parallel, thread_count
from fado.graph import CONDITIONS, Node, fingerprint, jacobian, push, size
from fado.graph.ties import settle_ties
from fado.graph.walk import ordered
from fem.tracking import NotDifferentiableError

_MOST_OPERATIONS = 100_000
_FLAT = CONDITIONS | {"detach"}
_FEW_POINTS = 256
# A row of the tape is (kind, y, base, x, s, test), and sets y to base plus a multiple of x.
_SCALED, _PRODUCT, _CHAINED, _SELECTED = range(4)


class Tape:
    """The recurrences for the coefficients of `results`, up to `order`."""

    def __init__(self, results: list[Node], moving: list[Node], order: int) -> None:
        graph = self._graph = results[0].graph
        self.flags = [graph.input() for _ in moving]
        # Where each node moves at all. Elsewhere an infinite slope does no harm.
        self._moves, self._seen = dict(zip(moving, self.flags)), set(moving)
        self._rows: dict[Node, list[tuple]] = {}
        pending = results
        self.order: float = order
        """How far they hold: for ever once every slope is on the tape, as it usually soon is."""
        for level in range(order):
            nodes = [x for x in ordered(pending, self._seen, _FLAT) if x not in self._seen]
            self._seen.update(nodes)
            for node in nodes:
                self._add(node)
            pending = [row[4] for x in nodes for row in self._rows.get(x, ())]
            if _any_unknown(pending):
                self.order = level
                break
            if self._seen.issuperset(pending):
                self.order = math.inf
                break
            if size(self._seen) > _MOST_OPERATIONS:
                self.order = level + 1
                break
        by_age = sorted(self._rows, key=lambda node: node.number)
        self.rows = [row for node in by_age for row in self._rows[node]]

    def _add(self, y: Node) -> None:
        graph, moves, zero = self._graph, self._moves, self._graph.zero
        args = y.args[0].args if y.op == "result" else y.args[y.op == "select" :]
        active = [x for x in dict.fromkeys(args) if x in moves]
        if not active or y.op in _FLAT or y.op == "call":
            return
        if y.op == "select":
            moves[y] = graph.select(y.args[0], *(moves.get(x, zero) for x in args))
            self._rows[y] = [(_SELECTED, y, args[1], args[0], zero, y.args[0])]
            return
        moves[y] = reduce(graph.logical_or, [moves[x] for x in active])
        if y.op == "multiply":
            x, s = args if args[0] in moves else args[::-1]
            self._rows[y] = [(_PRODUCT if s in moves else _SCALED, y, zero, x, s, zero)]
        elif y.op in ("add", "subtract"):
            sign = graph.one if y.op == "add" else -graph.one
            self._rows[y] = [(_SCALED, y, *args, sign, zero)]
        else:
            self._rows[y] = [
                (_CHAINED if s.value is None else _SCALED, y, y if n else zero, x, s, moves[x])
                for n, (x, s) in enumerate(zip(active, jacobian([y], active)[0]))
            ]


def _any_unknown(slopes: list[Node]) -> bool:
    """Rules mark a derivative past their last with NaN, in the value that a call is handed."""
    given = (x.args[0] for x in ordered(slopes) if x.op == "call")
    return any(x.value != x.value for x in (*slopes, *given))


class SeriesKernel:
    def __init__(
        self,
        results: list[Node],
        groups: Sequence[list[Node]],
        moving: Sequence[bool],
        order: int,
        spare: int,
        label: str,
    ) -> None:
        """`groups` are the inputs, and `moving` says which groups have more than a value.

        It serves `order`, and up to `spare` orders more.
        """
        self.inputs = [x for group, moves in zip(groups, moving) if moves for x in group]
        self._still = [x for group, moves in zip(groups, moving) if not moves for x in group]
        self._moving = moving
        results = settle_ties(results, {x: {x: x.graph.one} for x in self.inputs}, push)
        for kind in dict.fromkeys(type(x.data) for x in ordered(results) if x.op == "call"):
            results = kind.prepare(results, self.inputs)  # the rules that span several steps
        tape = Tape(results, self.inputs, order + spare)
        self.order = tape.order
        if tape.order < order:
            raise NotDifferentiableError(
                f"{label} has Taylor series only to order {tape.order}, and {order} is needed."
                " Eigenvalues and rules of one's own end the series, and a loop makes it too long"
                " to write out: use invariants, or fado.root"
            )
        kept = [x for row in tape.rows for x in row[1:]]
        self._nodes = list(dict.fromkeys([*self.inputs, *kept, *results]))
        slot = {node: n for n, node in enumerate(self._nodes)}
        self._rows = np.array([[kind, *map(slot.get, rest)] for kind, *rest in tape.rows], np.int32)
        self._results = np.array([slot[x] for x in results], np.int32)
        inputs = (self.inputs, tape.flags, self._still)
        key = f"series {list(map(len, inputs))} {fingerprint(self._nodes, list(chain(*inputs)))}"
        self._kernel = kernel(key, partial(_build, self._nodes, *inputs), 1)

    def __call__(self, shares: list[np.ndarray], points: tuple[int, int], order: int) -> np.ndarray:
        """(coefficients, *points, results), from arrays that broadcast likewise for each group."""
        moving = _joined([x for x, moves in zip(shares, self._moving) if moves], order + 1, points)
        still = _joined([x for x, moves in zip(shares, self._moving) if not moves], 1, points)
        results, count = np.empty((order + 1, *points, len(self._results))), points[0] * points[1]
        ends = np.linspace(0, count, 2 if count < _FEW_POINTS else thread_count() + 1).astype(int)
        tape = (self._rows, len(self._rows), self._results, len(self._results))
        shared = (count, order, *tape, moving, still)
        room = len(self._nodes) * (order + 1) * _width()
        spans = pairwise(ends)
        run_parallel([self._kernel.bind(a, b, *shared, results, np.zeros(room)) for a, b in spans])
        return results


def _joined(shares: list[np.ndarray], length: int, points: tuple[int, int]) -> np.ndarray:
    parts = [np.broadcast_to(x, (length, *points, x.shape[-1])) for x in shares] or [np.empty(0)]
    return np.ascontiguousarray(np.concatenate(parts, axis=-1) if len(parts) > 1 else parts[0])


def _width() -> int:
    """Four registers, so that a sum's chain of multiply-adds is not the limit."""
    return 4 * lanes()


def _build(
    nodes: list[Node], moving: list[Node], flags: list[Node], still: list[Node], k: Builder
) -> None:
    width = _width()
    start, stop, count, order = (k.integer() for _ in range(4))
    rows, row_count = k.array(np.int32), k.integer()
    wanted, result_count = k.array(np.int32), k.integer()
    given, constants, results, memory = (k.array(np.float64) for _ in range(4))

    def load(slot: Any, n: Any) -> Any:
        return memory.load((slot * (order + 1) + n) * width, width)

    def store(slot: Any, n: Any, x: Any) -> None:
        memory.store((slot * (order + 1) + n) * width, k.splat(x, width))

    def has_moved(slot: int) -> Any:
        found = k.variable(k.splat(0.0, width))
        with k.loop(1, order + 1) as n:
            found.value = k.select(load(slot, n) == 0.0, found.value, 1.0)
        return found.value

    def advance(row: Any, n: Any) -> None:
        kind, y, base, x, s, test = (rows[6 * row + i] for i in range(6))
        total = k.variable(k.splat(0.0, width))
        with k.when(kind == _SCALED):
            store(y, n, load(base, n) + load(x, n) * load(s, 0))
        with k.when(kind == _PRODUCT):
            with k.loop(0, n + 1) as j:
                total.value = total.value + load(x, j) * load(s, n - j)
            store(y, n, total.value)
        with k.when(kind == _CHAINED):
            with k.loop(1, n + 1) as j:
                total.value = total.value + j * load(x, j) * load(s, n - j)
            change = k.select(load(test, 0) == 0.0, 0.0, total.value * (1.0 / n))
            store(y, n, load(base, n) + change)
        with k.when(kind == _SELECTED):
            store(y, n, k.select(load(test, 0) == 0.0, load(base, n), load(x, n)))

    with k.loop(start, stop, width) as first:
        points = k.pack([k.minimum(first + lane, stop - 1) for lane in range(width)])
        with k.loop(0, order + 1) as n, k.loop(0, len(moving)) as i:
            store(i, n, given[(n * count + points) * len(moving) + i])
        values: dict[Node, Any] = {x: partial(load, i, 0) for i, x in enumerate(moving)}
        values |= {x: partial(has_moved, i) for i, x in enumerate(flags)}
        for place, x in enumerate(still):
            values[x] = partial(constants.__getitem__, points * len(still) + place)
        k.evaluate(nodes, values, lambda slot, x: store(slot, 0, x), width)
        with k.loop(1, order + 1) as n, k.loop(0, row_count) as row:
            advance(row, n)
        with k.loop(0, order + 1) as n, k.loop(0, result_count) as i:
            results[(n * count + points) * result_count + i] = load(wanted[i], n)
