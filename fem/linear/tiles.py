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
_BYTES_AHEAD = 3072


def compiled(build: Callable[..., None], *sizes: Any) -> Kernel:
    """The kernel that `build(*sizes, k)` writes."""
    return kernel(f"{build.__module__}.{build.__name__}{sizes}", partial(build, *sizes), optimise=1)


def padded(size: int) -> np.ndarray:
    """Float32 zeros that kernels may read beyond."""
    return np.zeros(size + PADDING, np.float32)[:size]


def register_width(count: int) -> int:
    """The float32 lanes that are best loaded to get `count` of them."""
    return count if count <= 2 else count + -count % 4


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

    def products(self, x: np.ndarray, y: np.ndarray, mode: str = "set") -> list[Call]:
        """Calls that "set" y to A x, "add" A x to it, or set it to the "absolute" |A| x."""
        product = compiled(_product, self.tile, self.values.dtype.name, mode)
        return [product.bind(*self.arrays, x, y, *part) for part in self.shares()]

    def transposed_products(self, x: np.ndarray, sums: np.ndarray) -> list[Call]:
        """Calls that add a share of A.T x to each row of `sums`.

        It and x have a register to a node.
        """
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
        step: Register | int
        stride: Register | int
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

    def look_ahead(self, t: Register, direction: Register | int = 1) -> None:
        """Fetches the values that follow tile t. It doubles the speed of a product."""
        size, itemsize = self.tile[0] * self.tile[1], self.values.dtype.itemsize
        ahead = self.values.offset(t * size + direction * (_BYTES_AHEAD // itemsize))
        for place in range(0, max(size - 1, 1), 64 // itemsize):
            ahead.prefetch(place)


def add_up(terms: list[Register]) -> Register:
    return sum(terms[1:], terms[0])


def scaled_lines(lines: list[Array], scale: Array, i: Register, j: Register) -> list[Register]:
    """Tile (i, j) of S A S."""
    block = len(lines)
    across = scale.load(j * block, block)
    return [line.load(0, block) * across * scale[i * block + a] for a, line in enumerate(lines)]


def row_product(
    matrix: TileArguments,
    i: Register,
    x: Array,
    direction: Register | int = 1,
    absolute: bool = False,
) -> list[Register]:
    """Block row i times x, as a number for each line."""
    k, (height, width) = matrix.k, matrix.tile
    lanes = register_width(width) if x.dtype == np.float32 else width
    sums = [k.variable(k.splat(0.0, lanes).astype(x.dtype)) for _ in range(height)]
    start, stop, lines_of = matrix.row(i)
    with k.loop(start, stop) as t:
        matrix.look_ahead(t, direction)
        factors = x.load(matrix.columns[t] * width, lanes)
        for total, line in zip(sums, lines_of(t)):
            entries = line.load(0, lanes)
            total.value += (k.abs(entries) if absolute else entries) * factors
    # Spare lanes have gathered rubbish.
    return [k.shuffle(total.value, total.value, range(width)).sum() for total in sums]


def add_transposed_row(
    matrix: TileArguments, i: Register, x: list[Register], y: Array, lanes: int
) -> None:
    """Adds block row i, transposed, times x to y, which has `lanes` numbers to a node."""
    factors, (start, stop, lines_of) = [matrix.k.splat(each, lanes) for each in x], matrix.row(i)
    with matrix.k.loop(start, stop) as t:
        terms = [factor * line.load(0, lanes) for factor, line in zip(factors, lines_of(t))]
        out = y.offset(matrix.columns[t] * lanes)
        out.store(0, out.load(0, lanes) + add_up(terms))


def _product(tile: tuple[int, int], dtype: str, mode: str, k: Builder) -> None:
    matrix = TileArguments(k, tile, dtype, can_interleave=dtype == "float64")
    x, y = k.array(dtype), k.array(dtype)
    with k.loop(k.integer(), k.integer()) as i:
        out = y.offset(i * tile[0])
        for a, total in enumerate(row_product(matrix, i, x, absolute=mode == "absolute")):
            out[a] = out[a] + total if mode == "add" else total


def _transposed_product(tile: tuple[int, int], k: Builder) -> None:
    matrix, (height, width) = TileArguments(k, tile, np.float32, can_interleave=False), tile
    x, y = k.array(np.float32), k.array(np.float32)
    with k.loop(k.integer(), k.integer()) as i:
        with k.loop(matrix.starts[i], matrix.starts[i + 1]) as t:
            matrix.look_ahead(t)
        factors = [x[i * register_width(height) + a] for a in range(height)]
        add_transposed_row(matrix, i, factors, y, register_width(width))
