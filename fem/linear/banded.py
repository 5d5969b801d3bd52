"""LAPACK's band solvers: the quickest for small or slender models, with nothing to compile."""

from contextlib import nullcontext

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from fem.linear.blas import single_threaded
from fem.linear.method import Factors
from fem.linear.pattern import Pattern
from fem.linear.system import EPSILON, System

_REORDER_FROM = 300  # unknowns
_UNTHREADED_WIDTH = 32


class Banded(Factors):
    """Cholesky where that works, and LU with partial pivoting otherwise."""

    name = "banded"

    def __init__(self, pattern: Pattern):
        self.order = pattern.free
        columns, indptr = pattern.indices_and_indptr
        rows = np.repeat(np.arange(pattern.size), np.diff(indptr))
        self._entries = np.flatnonzero(~(pattern.fixed[rows] | pattern.fixed[columns]))
        self._rows, self._columns = rows[self._entries], columns[self._entries].astype(np.intp)
        orders = [pattern.free]
        if len(pattern.free) >= _REORDER_FROM:
            from scipy.sparse.csgraph import reverse_cuthill_mckee

            graph = sparse.csr_array((np.ones(len(columns), bool), columns, indptr))
            graph.resize(pattern.size, pattern.size)
            orders.append(pattern.free[reverse_cuthill_mckee(graph[self.order][:, self.order])])
        self.order = min(orders, key=lambda order: self._width(order, pattern.size))
        self.width = self._width(self.order, pattern.size)
        self._i, self._j = self._places(self.order, pattern.size)
        lower = self._i >= self._j
        self._lower = [self._entries[lower], self._rows[lower], self._columns[lower]]
        self._lower_places = (self._j * self.width + self._i)[lower]
        self._limit = single_threaded if self.width > _UNTHREADED_WIDTH else nullcontext

    def _places(self, order: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        place = np.empty(size, np.intp)
        place[order] = np.arange(len(order))
        return place[self._rows], place[self._columns]

    def _width(self, order: np.ndarray, size: int) -> int:
        return int(abs(np.subtract(*self._places(order, size))).max(initial=0))

    def _band(
        self, system: System, height: int, places: np.ndarray, *which: np.ndarray
    ) -> np.ndarray:
        entries, rows, columns = which
        values = system.values[entries] * system.scale[rows] * system.scale[columns]
        band = np.bincount(places, values, len(self.order) * height)
        return band.astype(float, copy=False).reshape(-1, height).T

    def prepare(self, system: System) -> None:
        self.scale, width = system.scale[self.order], self.width
        self.negative_pivots = None
        with self._limit():
            if system.symmetric and not len(system.multipliers):
                band = self._band(system, width + 1, self._lower_places, *self._lower)
                self._factors, failed = lapack.dpbtrf(band, lower=True, overwrite_ab=True)
                self.negative_pivots = None if failed else 0
            if self.negative_pivots is None:
                places = (3 * self._j + 2) * width + self._i
                band = self._band(
                    system, 3 * width + 1, places, self._entries, self._rows, self._columns
                )
                self._factors, self._swaps, _ = lapack.dgbtrf(band, width, width, overwrite_ab=True)
                pivots = self._factors[2 * width]
                pivots[abs(pivots) < EPSILON] = EPSILON  # so that a null vector can be found

    def substitute(self, b: np.ndarray, transpose: bool) -> np.ndarray:
        if self.negative_pivots == 0:
            return lapack.dpbtrs(self._factors, b, lower=True, overwrite_b=True)[0]
        return lapack.dgbtrs(self._factors, self.width, self.width, b, self._swaps, transpose)[0]
