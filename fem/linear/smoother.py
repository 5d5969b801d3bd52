"""Block Gauss-Seidel in single precision, threaded without approximation."""

from itertools import pairwise

import numpy as np

from fado.codegen import Array, Builder, Call, run_parallel
from fem.linear.tiles import (
    RowSums,
    TileArguments,
    Tiles,
    compiled,
    padded,
    running_total,
    threads_for,
)

_SMALLEST_PIVOT = 1e-14


class Smoother:
    """The scaled matrix as its diagonal tiles' inverses and two triangles, in the sweep's order.

    The nodes are cut into slabs so thick that only adjacent ones touch. Threads sweep the even
    slabs side by side, and then the odd ones.
    """

    def __init__(self, A: Tiles, scale: np.ndarray, order: np.ndarray):
        count, self._block = A.rows, A.tile[0]
        slabs = _slabs(A, order)
        self.order = order = np.concatenate(slabs[::2] + slabs[1::2])
        ranges = list(pairwise(running_total(np.array([len(s) for s in slabs[::2] + slabs[1::2]]))))
        self._phases = ranges[: len(slabs[::2])], ranges[len(slabs[::2]) :]
        rank, (lower, upper, _) = _survey(A, order)
        starts = running_total(np.concatenate([lower[order], upper[order]]))
        columns, values = np.empty(starts[-1], np.int32), padded(starts[-1] * self._block**2)
        self.lower = Tiles(starts[: count + 1], columns, values, A.tile)
        self.upper = Tiles(starts[count:], columns, values, A.tile)
        self.inverses = np.empty((count, *A.tile), np.float32)
        """Transposed, and in the nodes' own order."""
        split = compiled(_split, self._block)
        arrays = *A.arrays, scale, order, rank, starts, columns, values, self.inverses, count
        for phase in self._phases:
            run_parallel([split.bind(*arrays, *part) for part in phase])

    def sweep(self, b: np.ndarray, x: np.ndarray, backwards: bool) -> list[list[Call]]:
        """The steps of a forward sweep from zero, or of a backward one from x."""
        sweep = compiled(_sweep, self._block, backwards)
        arrays = *self.lower.arrays, self.lower.rows, self.inverses, self.order, b, x
        phases = self._phases[::-1] if backwards else self._phases
        return [[sweep.bind(*arrays, *part) for part in phase] for phase in phases]


def _slabs(A: Tiles, order: np.ndarray) -> list[np.ndarray]:
    threads = threads_for(A.entries // 2)
    if threads == 1:
        return [order]
    reach = np.maximum.accumulate(_survey(A, order)[1][2][order])
    cuts, wanted = [0], -(-A.rows // (2 * threads))
    while cuts[-1] < A.rows:
        cuts.append(max(cuts[-1] + wanted, reach[cuts[-1] - 1] + 1 if cuts[-1] else 0))
    return np.split(order, cuts[1:-1])


def _survey(A: Tiles, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each node's rank; how many neighbours come before and after it, and the last one's rank."""
    rank, facts = np.empty_like(order), np.empty((A.rows, 3), np.int32)
    rank[order] = np.arange(A.rows)
    count = compiled(_count_neighbours)
    run_parallel([count.bind(A.starts, A.columns, rank, facts, *part) for part in A.shares()])
    return rank, facts.T


def _count_neighbours(k: Builder) -> None:
    starts, columns, rank, facts = k.array(np.int64), *(k.array(np.int32) for _ in range(3))
    with k.loop(k.integer(), k.integer()) as i:
        own = rank[i]
        before, after, last = k.variable(0), k.variable(0), k.variable(own)
        with k.loop(starts[i], starts[i + 1]) as t:
            other = rank[columns[t]]
            before.value += other < own
            after.value += other > own
            last.value = k.maximum(last.value, other)
        for n, fact in enumerate((before, after, last)):
            facts[3 * i + n] = fact.value


def _split(block: int, k: Builder) -> None:
    A, scale = TileArguments(k, (block, block), np.float64), k.array(np.float64)
    order, rank = k.array(np.int32), k.array(np.int32)
    starts, columns, values = k.array(np.int64), k.array(np.int32), k.array(np.float32)
    inverses, count, own = k.array(np.float32), k.integer(), k.local(block * block)
    with k.loop(k.integer(), k.integer()) as p:
        i, lower, upper = order[p], k.variable(starts[p]), k.variable(starts[count + p])
        start, stop, lines_of = A.row(i)
        factors = [scale[i * block + a] for a in range(block)]
        own.store(0, k.splat(0.0, block * block))
        with k.loop(start, stop) as t:
            j = A.columns[t]
            across = scale.load(j * block, block)
            lines = [line.load(0, block) * across * f for line, f in zip(lines_of(t), factors)]
            with k.when(j == i):
                for a, line in enumerate(lines):
                    own.store(a * block, line)
            with k.otherwise():
                before = rank[j] < p
                place = k.select(before, lower.value, upper.value)
                lower.value += before
                upper.value += ~before
                columns[place] = j
                for a, line in enumerate(lines):
                    values.store((place * block + a) * block, line)
        _invert(k, own, block)
        with k.loop(0, block) as a, k.loop(0, block) as c:
            inverses[(i * block + c) * block + a] = own[a * block + c] * (scale[i * block + a] > 0)


def _invert(k: Builder, tile: Array, block: int) -> None:
    """Gauss-Jordan elimination in place."""
    lanes = k.pack([float(c) for c in range(block)])
    with k.loop(0, block) as c:
        pivot, here = tile[c * block + c], lanes == c
        pivot = k.select(k.abs(pivot) < _SMALLEST_PIVOT, _SMALLEST_PIVOT, pivot)
        line = k.select(here, 1.0, tile.load(c * block, block)) / pivot
        with k.loop(0, block) as a:
            rest = k.select(here, 0.0, tile.load(a * block, block))
            tile.store(a * block, rest - tile[a * block + c] * line)
        tile.store(c * block, line)


def _sweep(block: int, backwards: bool, k: Builder) -> None:
    triangles, count = TileArguments(k, (block, block), np.float32, False), k.integer()
    inverses, order = k.array(np.float32), k.array(np.int32)
    b, x, low, high = k.array(np.float32), k.array(np.float32), k.integer(), k.integer()
    with k.loop(high - 1, low - 1, -1) if backwards else k.loop(low, high) as p:
        i, sums = order[p] * block, RowSums(k, (block, block), x)
        sums.add(triangles, p, backwards)
        if backwards:
            sums.add(triangles, count + p, backwards)
        terms = [
            inverses.load((i + a) * block, block) * (b[i + a] - total)
            for a, total in enumerate(sums.totals())
        ]
        x.store(i, sum(terms[1:], terms[0]))
