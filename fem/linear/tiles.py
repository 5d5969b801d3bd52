"""Sparse matrices made of small dense tiles, and their threaded products with vectors."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from fado.codegen import Array, Builder, Call, Kernel, Register, kernel, thread_count

PADDING = 8  # float32 arrays are this much too long, so that whole registers can be loaded
_NUMBERS_PER_THREAD = 40_000


def compiled(build: Callable[..., None], *sizes: Any) -> Kernel:
    """The kernel that `build(*sizes, k)` writes."""
    return kernel(f"{build.__module__}.{build.__name__}{sizes}", partial(build, *sizes), optimise=1)


def padded(size: int) -> np.ndarray:
    """Float32 zeros that kernels may read beyond."""
    return np.zeros(size + PADDING, np.float32)[:size]


def threads_for(numbers: int) -> int:
    """How many threads a pass over so many numbers can keep busy."""
    return max(1, min(thread_count(), numbers // _NUMBERS_PER_THREAD))


def share(starts: np.ndarray, parts: int) -> list[tuple[int, int]]:
    """Ranges of rows with about as many entries each."""
    cuts = np.searchsorted(starts, np.linspace(starts[0], starts[-1], parts + 1)[1:-1].astype(int))
    return list(pairwise([0, *cuts.tolist(), len(starts) - 1]))


def running_total(counts: np.ndarray) -> np.ndarray:
    """Where each of a series of runs starts, and where the last one ends."""
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts


@dataclass
class Tiles:
    """Like CSR, with a dense tile for each entry."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    tile: tuple[int, int]
    interleaved: bool = False
    """The values are in CSR's order. Otherwise each tile's values are together, row by row."""

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
        """What `TileArguments` declares."""
        return self.starts, self.columns, self.values, self.interleaved

    @property
    def rows(self) -> int:
        return len(self.starts) - 1

    @property
    def entries(self) -> int:
        return int(self.starts[-1] - self.starts[0]) * self.tile[0] * self.tile[1]

    def shares(self) -> list[tuple[int, int]]:
        """A range of rows for each thread."""
        return share(self.starts, threads_for(self.entries))

    def products(
        self, x: np.ndarray, y: np.ndarray, mode: str = "set", rows: np.ndarray | None = None
    ) -> list[Call]:
        """Calls that set y[rows] to A x, "add" A x to it, or set it to the "absolute" |A| x."""
        rows = np.arange(self.rows, dtype=np.int32) if rows is None else rows
        product = compiled(_product, self.tile, self.values.dtype.name, mode)
        return [product.bind(*self.arrays, rows, x, y, *part) for part in self.shares()]

    def transposed_products(self, x: np.ndarray, sums: np.ndarray) -> list[Call]:
        """Calls that add a share of A.T x to each row of `sums`."""
        product = compiled(_transposed_product, self.tile)
        return [product.bind(*self.arrays, x, y, *part) for y, part in zip(sums, self.shares())]


class TileArguments:
    """A `Tiles` inside a kernel."""

    def __init__(self, k: Builder, tile: tuple[int, int], dtype: Any, can_interleave: bool = True):
        self.k, self.tile = k, tile
        self.starts, self.columns = k.array(np.int64), k.array(np.int32)
        self.values, interleaved = k.array(dtype), k.integer()
        self._interleaved = interleaved != 0 if can_interleave else None

    def row(self, i: Register) -> tuple[Register, Register, Callable[[Register], list[Array]]]:
        """The range of a row's tiles, and a function from one of them to its lines."""
        (height, width), start, stop = self.tile, self.starts[i], self.starts[i + 1]
        if self._interleaved is None:
            origin, step, stride = self.values, height * width, width
        else:
            choose = partial(self.k.select, self._interleaved)
            origin = self.values.offset(choose(start * ((height - 1) * width), 0))
            step, stride = choose(width, height * width), choose((stop - start) * width, width)
        lines = [origin.offset(a * stride) for a in range(height)]

        def lines_of(t: Register) -> list[Array]:
            shift = t * step
            return [line.offset(shift) for line in lines]

        return start, stop, lines_of


class RowSums:
    """Sums of products of rows of tiles with a vector, which stay in registers."""

    def __init__(self, k: Builder, tile: tuple[int, int], x: Array, absolute: bool = False):
        self.k, self.x, self.width, self.absolute = k, x, tile[1], absolute
        spare = -self.width % 4 if x.dtype == np.float32 and self.width > 2 else 0
        self.lanes = self.width + spare  # spare lanes gather rubbish, which `totals` leaves out
        zero = k.splat(0.0, self.lanes).astype(x.dtype)
        self.sums = [k.variable(zero) for _ in range(tile[0])]

    def add(self, matrix: TileArguments, i: Register, backwards: bool = False) -> None:
        start, stop, lines_of = matrix.row(i)
        with self.k.loop(stop - 1, start - 1, -1) if backwards else self.k.loop(start, stop) as t:
            x = self.x.load(matrix.columns[t] * self.width, self.lanes)
            for total, line in zip(self.sums, lines_of(t)):
                entries = line.load(0, self.lanes)
                total.value += (self.k.abs(entries) if self.absolute else entries) * x

    def totals(self) -> list[Register]:
        values = [total.value for total in self.sums]
        return [self.k.shuffle(v, v, range(self.width)).sum() for v in values]


def _product(tile: tuple[int, int], dtype: str, mode: str, k: Builder) -> None:
    matrix = TileArguments(k, tile, dtype, can_interleave=dtype == "float64")
    rows, x, y = k.array(np.int32), k.array(dtype), k.array(dtype)
    with k.loop(k.integer(), k.integer()) as i:
        sums = RowSums(k, tile, x, mode == "absolute")
        sums.add(matrix, i)
        out = y.offset(rows[i] * tile[0])
        for a, total in enumerate(sums.totals()):
            out[a] = out[a] + total if mode == "add" else total


def _transposed_product(tile: tuple[int, int], k: Builder) -> None:
    matrix, (height, width) = TileArguments(k, tile, np.float32, can_interleave=False), tile
    x, y = k.array(np.float32), k.array(np.float32)
    with k.loop(k.integer(), k.integer()) as i:
        factors = [k.splat(x[i * height + a], width) for a in range(height)]
        start, stop, lines_of = matrix.row(i)
        with k.loop(start, stop) as t:
            out = y.offset(matrix.columns[t] * width)
            total = out.load(0, width)
            for factor, line in zip(factors, lines_of(t)):
                total += factor * line.load(0, width)
            out.store(0, total)
