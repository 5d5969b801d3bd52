"""The product of three sparse matrices, a row at a time, with nothing stored in between."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

import numpy as np
from scipy import sparse

from fado.codegen import Array, Builder, Register, Variable, run_parallel
from fem.linear.tiles import (
    PADDING,
    TileArguments,
    Tiles,
    compiled,
    running_total,
    share,
    threads_for,
)

_TILES_PER_CALL = 8192
_ENTRIES_PER_CALL = 400_000


def triple_product(
    left: Tiles, A: Tiles, scale: np.ndarray, right: Tiles, shape: tuple[int, int], smooth: bool
) -> Tiles:
    """left.T @ (S A S) @ right, with `shape` tiles. A smoothing adds `right` and is in float32.

    The sums are in double precision, so that rigid motions stay free on every level.
    """
    (middle, height), width, (rows, across) = left.tile, right.tile[1], shape
    positions = np.arange(len(left.columns), dtype=np.int32)
    flipped = sparse.csr_array((positions, left.columns, left.starts), (A.rows, rows)).tocsc()
    starts, counts = flipped.indptr.astype(np.int64), np.empty(rows, np.int64)
    transposed = starts, flipped.indices.astype(np.int32, copy=False), flipped.data, left.values
    inputs = (*transposed, *A.arrays, scale, *right.arrays, float(smooth), counts)
    product, size = compiled(_triple_product, height, middle, width), height * width
    threads, room = threads_for(A.entries), _TILES_PER_CALL + across
    progress = np.zeros((threads, 3), np.int64)
    outputs = [(np.empty(room, np.int32), np.empty(room * size)) for _ in range(threads)]
    calls = []
    for own, output in zip(progress, outputs):
        inner = np.empty(A.rows, np.int32), np.empty(A.rows * middle * height)
        slots = np.full(A.rows, -1, np.int32), np.full(across, -1, np.int32)
        calls.append(product.bind(*inputs, own, *output, *inner, *slots))

    # The rows are done in rounds, so that little memory is needed besides the result's.
    rounds = 1 + A.entries // (threads * _ENTRIES_PER_CALL)
    columns, values = _Growing(np.int32), _Growing(np.float32 if smooth else np.float64)
    for done, parts in enumerate(np.reshape(share(starts, rounds * threads), (rounds, -1, 2))):
        progress[:, :2] = parts
        pieces: list[list[tuple[np.ndarray, np.ndarray]]] = [[] for _ in calls]
        while (progress[:, 0] < progress[:, 1]).any():
            run_parallel(calls)
            for kept, used, (indices, numbers) in zip(pieces, progress[:, 2], outputs):
                kept.append((indices[:used].copy(), numbers[: used * size].astype(values.dtype)))
        for indices, numbers in chain(*pieces):
            columns.append(indices, threads * rounds / (done + 1))
            values.append(numbers, threads * rounds / (done + 1))
    return Tiles(running_total(counts), columns.finish(), values.finish(), (height, width))


class _Growing:
    """An array of unknown length. Room that is never written to takes no memory."""

    def __init__(self, dtype: type):
        self.dtype, self._used = dtype, 0
        self._room: np.ndarray = np.empty(PADDING, dtype)

    def append(self, piece: np.ndarray, growth: float) -> None:
        start, self._used = self._used, self._used + len(piece)
        if self._used + PADDING > len(self._room):
            old, self._room = (
                self._room,
                np.empty(int(2 * growth * self._used) + PADDING, self.dtype),
            )
            self._room[:start] = old[:start]
        self._room[start : self._used] = piece

    def finish(self) -> np.ndarray:
        self._room[self._used : self._used + PADDING] = 0
        return self._room[: self._used]


class _Accumulator:
    """A sparse row of tiles under construction. `slots` says where a column's tile is, or -1."""

    def __init__(
        self, k: Builder, columns: Array, values: Array, slots: Array, tile: tuple[int, int]
    ):
        self.k, self.columns, self.values, self.slots, self.tile = k, columns, values, slots, tile
        self.used: Variable = k.variable(0)

    def at(self, slot: Register) -> Array:
        return self.values.offset(slot * (self.tile[0] * self.tile[1]))

    def find(self, column: Register) -> Array:
        k, slot = self.k, self.k.variable(self.slots[column])
        with k.when(slot.value < 0):
            self.slots[column] = slot.value = self.used.value
            self.columns[slot.value] = column
            self.at(slot.value).store(0, k.splat(0.0, self.tile[0] * self.tile[1]))
            self.used.value += 1
        return self.at(slot.value)

    def add_product(self, column: Register, left: list[Array], right: list[Register]) -> None:
        """Adds left.T @ right to the column's tile. Both are given by their lines."""
        tile, (height, width) = self.find(column), self.tile
        for a in range(height):
            total = tile.load(a * width, width)
            for numbers, line in zip(left, right):
                total += numbers[a] * line
            tile.store(a * width, total)

    @contextmanager
    def drain(self, start: Register | int) -> Iterator[tuple[Register, Array]]:
        with self.k.loop(start, self.used.value) as slot:
            column = self.columns[slot]
            self.slots[column] = -1
            yield column, self.at(slot)


def _triple_product(height: int, middle: int, width: int, k: Builder) -> None:
    """Does rows from progress[0] up to progress[1], until the output is nearly full."""
    starts, sources, positions = k.array(np.int64), k.array(np.int32), k.array(np.int32)
    left = k.array(np.float32)
    A, scale = TileArguments(k, (middle, middle), np.float64), k.array(np.float64)
    right = TileArguments(k, (middle, width), np.float32, can_interleave=False)
    shift, counts, progress = k.real(), k.array(np.int64), k.array(np.int64)
    arrays = [(k.array(np.int32), k.array(np.float64)) for _ in range(2)]
    inner = _Accumulator(k, *arrays[1], k.array(np.int32), (middle, height))  # transposed tiles
    out = _Accumulator(k, *arrays[0], k.array(np.int32), (height, width))
    row = k.variable(progress[0])
    with k.repeat_while(lambda: (row.value < progress[1]) & (out.used.value < _TILES_PER_CALL)):
        first, inner.used.value = out.used.value, 0
        with k.loop(starts[row.value], starts[row.value + 1]) as u:
            i, tile = sources[u], left.offset(positions[u] * (middle * height))
            lines = [tile.load(a * height, height) * scale[i * middle + a] for a in range(middle)]
            start, stop, lines_of = A.row(i)
            with k.loop(start, stop) as t:
                A.look_ahead(t)
                inner.add_product(A.columns[t], lines_of(t), lines)
        with inner.drain(0) as (j, tile):
            sums = [tile.offset(a * height) for a in range(middle)]
            for a, line in enumerate(sums):
                line.store(0, line.load(0, height) * scale[j * middle + a])
            if middle == height:
                with k.when(j == row.value), k.loop(0, middle) as c:
                    tile[c * (height + 1)] += shift
            start, stop, lines_of = right.row(j)
            with k.loop(start, stop) as t:
                factor = [line.load(0, width).astype(np.float64) for line in lines_of(t)]
                out.add_product(right.columns[t], sums, factor)
        with out.drain(first):
            pass
        counts[row.value] = out.used.value - first
        row.value += 1
    progress[0], progress[2] = row.value, out.used.value
