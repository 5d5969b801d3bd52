"""What stays the same from one matrix of an analysis to the next."""

from functools import cached_property

import numpy as np
from scipy import sparse

from fado.codegen import Builder, run_parallel
from fem.linear.costs import Forecast, forecast
from fem.linear.tiles import compiled, share, threads_for


class Pattern:
    """Where a matrix has entries, and which of its unknowns are fixed."""

    def __init__(self, K: sparse.csr_array, fixed: np.ndarray, block: int, points: np.ndarray):
        self.size, self.indptr, self.indices = K.shape[0], K.indptr, K.indices
        self.fixed, self.points, self._block = fixed.copy(), points, block
        self.held, self.free = np.flatnonzero(fixed), np.flatnonzero(~fixed)
        self.lengths = np.diff(K.indptr)
        in_order = K.indptr[0] == 0 and self.lengths.min(initial=0) >= 0
        complete = len(self.lengths) == self.size and K.indptr[-1] == len(K.indices)
        largest = K.indices.view(f"u{K.indices.itemsize}").max(initial=0)
        if not (in_order and complete and largest < max(self.size, 1)):
            raise ValueError("the matrix's row pointers or column indices are out of range")

    def matches(self, K: sparse.csr_array, fixed: np.ndarray) -> bool:
        return (
            _same(K.indptr, self.indptr)
            and _same(K.indices, self.indices)
            and (_same(fixed, self.fixed))
        )

    @cached_property
    def positions(self) -> np.ndarray:
        """The position of each unknown."""
        return np.repeat(self.points, self._block, axis=0)

    @cached_property
    def forecast(self) -> Forecast:
        return forecast(self.indptr, self.indices, self.points, self._block, stride=self._block)

    @cached_property
    def diagonal(self) -> np.ndarray | None:
        """Where the diagonal lies among the values, if bisection finds all of it."""
        if not self.lengths.all():
            return None
        block = self._block
        rows, low = np.arange(0, self.size, block), self.indptr[:-1:block].astype(np.int64)
        last = self.indptr[1::block] - 1
        for power in reversed(range(int(self.lengths.max(initial=0)).bit_length())):
            trial = np.minimum(low + (1 << power), last)
            low = np.where(self.indices[trial] <= rows, trial, low)
        found = self.indptr[:-1] + np.add.outer(low - self.indptr[:-1:block], range(block)).ravel()
        inside = (found < self.indptr[1:]).all()
        return found if inside and (self.indices[found] == np.arange(self.size)).all() else None

    @cached_property
    def tiling(self) -> tuple[int, np.ndarray, np.ndarray]:
        """The size of the tiles that the pattern is made of, their row starts and columns."""
        block, indptr = self._block, self.indptr.astype(np.int64)
        lengths = self.lengths.reshape(-1, block)
        if block > 1 and (lengths == lengths[:, :1] // block * block).all():
            starts = indptr[::block] // block**2
            columns = np.empty(starts[-1], np.int32)
            parts = share(starts, threads_for(len(self.indices)))
            faults = np.zeros((len(parts), 1), np.int64)
            find = compiled(_tile_columns, block, self.indices.dtype.name)
            calls = zip(faults, parts)
            run_parallel([find.bind(starts, self.indices, columns, f, *part) for f, part in calls])
            if not faults.any():
                return block, starts, columns
        return 1, indptr, self.indices.astype(np.int32, copy=False)


def _same(a: np.ndarray, b: np.ndarray) -> bool:
    if a is b or a.__array_interface__ == b.__array_interface__:
        return True
    return np.array_equal(a, b)


def _tile_columns(block: int, dtype: str, k: Builder) -> None:
    starts, indices, columns = k.array(np.int64), k.array(dtype), k.array(np.int32)
    fault, mismatch = k.array(np.int64), k.variable(0)
    with k.loop(k.integer(), k.integer()) as i:
        start, length = starts[i], starts[i + 1] - starts[i]
        with k.loop(0, length) as t:
            corner = indices.offset((start * block + t) * block)
            column = corner[0] // block
            columns[start + t] = column
            for a, c in np.ndindex(block, block):
                mismatch.value |= corner[a * block * length + c] ^ (column * block + c)
    fault[0] = mismatch.value
