"""Block Gauss-Seidel in single precision, threaded without approximation."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from fado.codegen import Array, Builder, Register, run_parallel
from fem.linear.tiles import (
    TileArguments,
    Tiles,
    add_transposed_row,
    add_up,
    compiled,
    padded,
    register_width,
    row_product,
    running_total,
    scaled_lines,
    threads_for,
)

_NOT_SUBNORMAL = 1e-24  # added to results, because some processors crawl on subnormal numbers
_SMALLEST_PIVOT = 1e-14


class Smoother:
    """The scaled matrix, as the inverses of its diagonal tiles and a triangle in sweeping order.

    A sweep reads that triangle once: it gathers along each row, and scatters along it for the
    upper triangle, whose values are stored only if they differ. The nodes are cut into slabs, and
    threads sweep the even slabs side by side, and then the odd ones.
    """

    def __init__(
        self, A: Tiles, scale: np.ndarray, inverses: np.ndarray, order: np.ndarray, symmetric: bool
    ):
        block = A.tile[0]
        slabs = _slabs(A, order)
        even, odd = slabs[::2], slabs[1::2]
        ranges = list(pairwise(running_total(np.array([len(slab) for slab in even + odd]))))
        self._order, self._phases = (
            np.concatenate(even + odd),
            (ranges[: len(even)], ranges[len(even) :]),
        )
        rank, earlier, _ = _survey(A, self._order)
        starts = running_total(earlier[self._order])
        columns, size = np.empty(starts[-1], np.int32), starts[-1] * block**2
        self._lower = Tiles(starts, columns, padded(size), A.tile)
        self._upper = self._lower if symmetric else Tiles(starts, columns, padded(size), A.tile)
        self._inverses = inverses
        split, values = compiled(_split, block, symmetric), (self._lower.values, self._upper.values)
        arrays = *A.arrays, scale, self._order, rank, starts, columns, *values
        for phase in self._phases:
            run_parallel([split.bind(*arrays, *part) for part in phase])

    def sweep(
        self, b: np.ndarray, x: np.ndarray, surplus: np.ndarray, direction: int
    ) -> Callable[[], None]:
        """A function that sweeps forwards (1) from zero, or backwards (-1) from x.

        It leaves the upper triangle times x in `surplus`, which has a register to a node.
        """
        kernel, triangles = (
            compiled(_sweep, self._lower.tile[0]),
            self._lower.arrays + self._upper.arrays,
        )
        arguments = *triangles, self._inverses, self._order, b, x, surplus, direction
        phases = [[kernel.bind(*arguments, *part) for part in phase] for phase in self._phases]

        def run() -> None:
            surplus.fill(0)
            for calls in phases[::direction]:
                run_parallel(calls)

        return run


def diagonal_inverses(A: Tiles, scale: np.ndarray) -> np.ndarray:
    """The inverses of the diagonal tiles of S A S, transposed."""
    inverses, invert = np.empty((A.rows, *A.tile), np.float32), compiled(_inverses, A.tile[0])
    run_parallel([invert.bind(*A.arrays, scale, inverses, *part) for part in A.shares()])
    return inverses


def _slabs(A: Tiles, order: np.ndarray) -> list[np.ndarray]:
    """Pieces of the order so long that no node has neighbours both before and after its piece."""
    threads = threads_for(A.entries // 2)
    if threads == 1:
        return [order]
    reach = np.maximum.accumulate(_survey(A, order)[2][order])
    wanted = -(-A.rows // (2 * threads))
    cuts = [wanted]
    while cuts[-1] < A.rows:
        cuts.append(max(cuts[-1] + wanted, reach[reach[cuts[-1] - 1]] + 1))
    return np.split(order, cuts[:-1])


def _survey(A: Tiles, order: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each node's rank, how many of its neighbours come before it, and the last one's rank."""
    rank, earlier, last = np.empty((3, A.rows), np.int32)
    rank[order] = np.arange(A.rows)
    count, arrays = compiled(_count_neighbours), (A.starts, A.columns, rank, earlier, last)
    run_parallel([count.bind(*arrays, *part) for part in A.shares()])
    return rank, earlier, last


def _count_neighbours(k: Builder) -> None:
    starts, columns, rank, earlier, last = k.array(np.int64), *(k.array(np.int32) for _ in range(4))
    with k.loop(k.integer(), k.integer()) as i:
        own = rank[i]
        count, highest = k.variable(0), k.variable(own)
        with k.loop(starts[i], starts[i + 1]) as t:
            other = rank[columns[t]]
            count.value += other < own
            highest.value = k.maximum(highest.value, other)
        earlier[i], last[i] = count.value, highest.value


def _split(block: int, symmetric: bool, k: Builder) -> None:
    A, scale = TileArguments(k, (block, block), np.float64), k.array(np.float64)
    order, rank = k.array(np.int32), k.array(np.int32)
    starts, columns = k.array(np.int64), k.array(np.int32)
    lower, upper = k.array(np.float32), k.array(np.float32)
    with k.loop(k.integer(), k.integer()) as p:
        i, place = order[p], k.variable(starts[p])
        start, stop, lines_of = A.row(i)
        with k.loop(start, stop) as t:
            A.look_ahead(t)
            j, tile = A.columns[t], place.value * block**2
            with k.when(rank[j] < p):
                columns[place.value], place.value = j, place.value + 1
                for a, line in enumerate(scaled_lines(lines_of(t), scale, i, j)):
                    lower.store(tile + a * block, line)
                if not symmetric:
                    _copy_transposed(A, scale, j, i, upper.offset(tile))


def _copy_transposed(A: TileArguments, scale: Array, i: Register, j: Register, out: Array) -> None:
    """Writes the transpose of tile (i, j)."""
    (start, stop, lines_of), block = A.row(i), A.tile[0]
    with A.k.loop(start, stop) as t, A.k.when(A.columns[t] == j):
        for a, line in enumerate(scaled_lines(lines_of(t), scale, i, j)):
            for c in range(block):
                out[c * block + a] = line.lane(c)


def _inverses(block: int, k: Builder) -> None:
    A, scale = TileArguments(k, (block, block), np.float64), k.array(np.float64)
    inverses, tile = k.array(np.float32), k.local(block * block)
    with k.loop(k.integer(), k.integer()) as i:
        tile.store(0, k.splat(0.0, block * block))
        _copy_transposed(A, scale, i, i, tile)
        _invert(k, tile, block)
        with k.loop(0, block) as a:
            counts = (scale[i * block + a] > 0).astype(np.float64)
            inverses.store((i * block + a) * block, tile.load(a * block, block) * counts)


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


def _sweep(block: int, k: Builder) -> None:
    lower, upper = (TileArguments(k, (block, block), np.float32, False) for _ in range(2))
    inverses, order = k.array(np.float32), k.array(np.int32)
    b, x, surplus = (k.array(np.float32) for _ in range(3))
    direction, low, high, lanes = k.integer(), k.integer(), k.integer(), register_width(block)
    first = k.select(direction > 0, low, high - 1)
    with k.loop(0, high - low) as step:
        p = first + direction * step
        i, totals = order[p], row_product(lower, p, x, direction)
        rests = [b[i * block + a] - surplus[i * lanes + a] - totals[a] for a in range(block)]
        terms = [inverses.load((i * block + a) * block, block) * rests[a] for a in range(block)]
        result = add_up(terms) + _NOT_SUBNORMAL
        x.store(i * block, result)
        add_transposed_row(upper, p, [result.lane(a) for a in range(block)], surplus, lanes)
