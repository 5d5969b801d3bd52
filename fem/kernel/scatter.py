"""Adding a batch of element systems to the global vector and matrix."""

from itertools import accumulate
from typing import Any

import numpy as np

from fado.codegen import Builder, Register
from fem.kernel.contract import ElementSystem
from fem.kernel.form import Form
from fem.kernel.gather import Batch
from fem.kernel.lanes import each

_UNROLLED_SIZE = 12


class Scatter:
    """Declares the global arrays as the kernel's next arguments, and adds to them."""

    def __init__(self, k: Builder, form: Form, offset_type: str | None) -> None:
        self._k, self._form = k, form
        self._groups = [group for group in form.groups if group.columns]
        self._residual = k.array(np.float64)
        self._first_rows = [k.array(np.int32) for _ in self._groups]
        if offset_type is not None:
            self.with_matrix = k.integer() != 0
            self._data, self._indptr = k.array(np.float64), k.array(np.int64)
            self._offsets = k.array(offset_type)

    def add(self, system: ElementSystem, batch: Batch, matrix: bool) -> None:
        k, small = self._k, system.size <= _UNROLLED_SIZE
        *firsts, nodes = accumulate((group.nodes for group in self._groups), initial=0)
        with k.loop(0, batch.count) as lane:
            position = batch.first + lane
            sites = batch.sites.offset(position * self._form.sites)
            for g, group in enumerate(self._groups):
                for a in each(k, group.nodes, small):
                    row = self._first_rows[g][sites[group.columns.start + a]]
                    for i in range(group.components):
                        force = system.entries.of_lane(system.force(system.first(g, i) + a), lane)
                        self._residual[row + i] = self._residual[row + i] + force
                    if not matrix:
                        continue
                    start = self._indptr[row]
                    length = self._indptr[row + 1] - start
                    offsets = self._offsets.offset((position * nodes + firsts[g] + a) * nodes)
                    for h, other in enumerate(self._groups):
                        for b in each(k, other.nodes, small):
                            corner = start + offsets[firsts[h] + b]
                            self._add_tile(system, lane, (g, a), (h, b), corner, length)

    def _add_tile(
        self,
        system: ElementSystem,
        lane: Register,
        row_node: tuple[int, Any],
        column_node: tuple[int, Any],
        corner: Register,
        row_length: Register,
    ) -> None:
        (g, a), (h, b) = row_node, column_node
        for i in range(self._groups[g].components):
            for j in range(self._groups[h].components):
                left, right, m, n = (g, i), (h, j), a, b
                if system.symmetric and left > right:
                    left, right, m, n = right, left, b, a
                elif system.symmetric and left == right:
                    m, n = self._sorted(a, b)
                if (*left, *right) in system.planes:
                    local = system.entry(system.first(*left) + m, system.first(*right) + n)
                    place = corner + i * row_length + j
                    self._data[place] = self._data[place] + system.entries.of_lane(local, lane)

    def _sorted(self, a: Any, b: Any) -> tuple[Any, Any]:
        if isinstance(a, int) and isinstance(b, int):
            return min(a, b), max(a, b)
        return self._k.minimum(a, b), self._k.maximum(a, b)
