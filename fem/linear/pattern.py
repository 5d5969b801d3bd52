"""The forms that a matrix comes in, and what stays the same from one matrix to the next."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import sparse

from fem.linear.costs import Forecast, forecast


@dataclass(frozen=True)
class TiledMatrix:
    """A CSR matrix of full square tiles, with a column index for each tile instead of each entry.

    Block row i has the block columns `columns[starts[i]:starts[i + 1]]`, in ascending order.
    """

    starts: np.ndarray
    columns: np.ndarray
    data: np.ndarray
    """The values, in CSR's order."""
    block: int

    @property
    def shape(self) -> tuple[int, int]:
        return ((len(self.starts) - 1) * self.block,) * 2

    def tocsr(self) -> sparse.csr_array:
        return sparse.csr_array(
            (self.data, *_expand(self.starts, self.columns, self.block)), self.shape
        )


Matrix: TypeAlias = TiledMatrix | sparse.csr_array


class Pattern:
    """Where a matrix has tiles, and which of its unknowns are fixed."""

    def __init__(self, K: Matrix, fixed: np.ndarray, block: int, points: np.ndarray):
        self.size, self.fixed, self._source = K.shape[0], fixed.copy(), _structure(K)
        self.held, self.free = np.flatnonzero(fixed), np.flatnonzero(~fixed)
        starts, columns = self._source
        self.block = K.block if isinstance(K, TiledMatrix) else 1
        rows, in_order = self.size // self.block, starts[0] == 0 and (np.diff(starts) >= 0).all()
        complete = len(starts) == rows + 1 and starts[-1] == len(columns)
        largest = columns.view(f"u{columns.itemsize}").max(initial=0)
        if not (in_order and complete and largest < max(rows, 1)):
            raise ValueError("the matrix's row pointers or column indices are out of range")
        if self.block == 1:
            self.indices_and_indptr = columns, starts
            if block > 1 and (tiles := _contract(starts, columns, block)):
                (starts, columns), self.block = tiles, block
        self.starts = np.ascontiguousarray(starts, np.int64)
        self.columns = np.ascontiguousarray(columns, np.int32)
        self.entries = len(columns) * self.block**2
        if len(points) * block != self.size:
            raise ValueError(
                f"{len(points)} points do not fit {self.size} unknowns in blocks of {block}"
            )
        nodes = np.arange(0, self.size, self.block) // block
        self.points = np.asarray(points if block == self.block else points[nodes], float)

    def matches(self, K: Matrix, fixed: np.ndarray) -> bool:
        return all(map(_same, (*_structure(K), fixed), (*self._source, self.fixed)))

    @cached_property
    def indices_and_indptr(self) -> tuple[np.ndarray, np.ndarray]:
        return _expand(self.starts, self.columns, self.block)

    @cached_property
    def forecast(self) -> Forecast:
        return forecast(self.starts, self.columns, self.points, self.block)

    @cached_property
    def diagonal(self) -> np.ndarray | None:
        """Where the diagonal lies among the values, if bisection finds all of it."""
        lengths, block = np.diff(self.starts), self.block
        if not lengths.all():
            return None
        rows, first, last = np.arange(len(lengths)), self.starts[:-1], self.starts[1:] - 1
        found = first
        for power in reversed(range(int(lengths.max(initial=0)).bit_length())):
            trial = np.minimum(found + (1 << power), last)
            found = np.where(self.columns[trial] <= rows, trial, found)
        if (self.columns[found] != rows).any():
            return None
        corners = (first * (block - 1) + found) * block
        return (corners[:, None] + np.outer(lengths * block + 1, range(block))).ravel()


def _structure(K: Matrix) -> tuple[np.ndarray, np.ndarray]:
    return (K.starts, K.columns) if isinstance(K, TiledMatrix) else (K.indptr, K.indices)


def _same(a: np.ndarray, b: np.ndarray) -> bool:
    return a is b or a.__array_interface__ == b.__array_interface__ or np.array_equal(a, b)


def _expand(starts: np.ndarray, columns: np.ndarray, block: int) -> tuple[np.ndarray, np.ndarray]:
    integer = np.int32 if len(columns) * block**2 < 2**31 else np.int64
    tiles, size = np.ones((len(columns), block, block), bool), (len(starts) - 1) * block
    parts = tiles, columns.astype(integer, copy=False), starts.astype(integer)
    expanded = sparse.bsr_array(parts, (size, size)).tocsr()
    return expanded.indices, expanded.indptr


def _contract(indptr: np.ndarray, indices: np.ndarray, block: int) -> tuple | None:
    """The starts and columns of the tiles, if a pattern is made of them."""
    lengths = np.diff(indptr).reshape(-1, block)
    if (lengths != lengths[:, :1] // block * block).any():
        return None
    leading = np.repeat(np.arange(lengths.size) % block == 0, lengths.ravel() // block)
    tiles = indptr[::block] // block**2, indices[::block][leading] // block
    return tiles if np.array_equal(_expand(*tiles, block)[0], indices) else None
