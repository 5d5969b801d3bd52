"""Adding a batch of element systems to the global vector and matrix."""

from collections.abc import Callable, Sequence
from itertools import accumulate, takewhile
from typing import Any

import numpy as np

from fado.codegen import Array, Builder, Register
from fem.kernel.contract import ElementSystem
from fem.kernel.form import Form
from fem.kernel.gather import Batch
from fem.kernel.lanes import each

_UNROLLED_SIZE = 4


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
        """Lanes go innermost, so that an entry is found and loaded once for all of them."""
        k, small = self._k, system.size <= _UNROLLED_SIZE
        with k.when(batch.count < batch.width), k.loop(0, system.entries.size) as n:
            is_own = k.pack(list(range(batch.width))) < batch.count
            system.entries[n] = k.select(is_own, system.entries[n], 0.0)
        *firsts, nodes = accumulate((group.nodes for group in self._groups), initial=0)
        for g, group in enumerate(self._groups):
            for a in each(k, group.nodes, small):
                rows = [self._first_rows[g][site] for site in batch.sites(group.columns.start + a)]
                places = [system.force(system.first(g, i) + a) for i in range(group.components)]
                forces = [system.entries[place] for place in places]
                self._add_runs([self._residual.offset(row) for row in rows], forces)
                if not matrix:
                    continue
                starts = [self._indptr[row] for row in rows]
                lengths = [self._indptr[row + 1] - start for row, start in zip(rows, starts)]
                lines = [self._data.offset(start) for start in starts]
                offsets = batch.scheduled(self._offsets.offset((firsts[g] + a) * nodes), nodes**2)
                for h, other in enumerate(self._groups):
                    for b in each(k, other.nodes, small):
                        tiles = [x.offset(at[firsts[h] + b]) for x, at in zip(lines, offsets)]
                        for i in range(group.components):
                            columns = range(other.components)
                            run = [self._entry(system, (g, i), a, (h, j), b) for j in columns]
                            self._add_runs([x.offset(i * n) for x, n in zip(tiles, lengths)], run)

    def prefetcher(self, batch: Batch) -> Callable[[], None]:
        """A function that, each time that it runs, fetches the matrix rows of one more node."""
        k, group = self._k, self._groups[0]
        rows, count = k.local(group.nodes * batch.width, np.int64), k.variable(0)
        with k.loop(0, group.nodes) as a:
            for lane, site in enumerate(batch.sites(group.columns.start + a)):
                rows[a * batch.width + lane] = self._first_rows[0][site]

        def fetch() -> None:
            with k.when(count.value < group.nodes * batch.width):
                row = rows[count.value]
                with k.loop(self._indptr[row], self._indptr[row + group.components], 8) as n:
                    self._data.prefetch(n)
                count.value = count.value + 1

        return fetch

    def _add_runs(self, targets: list[Array], run: Sequence[Register | None]) -> None:
        """Add each lane of consecutive entries to its target, two entries at a time."""
        j = 0
        while j < len(run):
            pair = list(takewhile(lambda x: x is not None, run[j : j + 2]))
            for lane, target in enumerate(targets if pair else ()):
                values = self._k.pack([x.lane(lane) for x in pair if x is not None])
                target.store(j, target.load(j, len(pair)) + values)
            j += len(pair) or 1

    def _entry(
        self, system: ElementSystem, left: tuple[int, int], a: Any, right: tuple[int, int], b: Any
    ) -> Register | None:
        """The local entry between two (group, component) pairs at two nodes; None if it is zero."""
        if system.symmetric and left > right:
            left, right, a, b = right, left, b, a
        elif system.symmetric and left == right:
            a, b = self._sorted(a, b)
        if (*left, *right) not in system.planes:
            return None
        return system.entries[system.entry(system.first(*left) + a, system.first(*right) + b)]

    def _sorted(self, a: Any, b: Any) -> tuple[Any, Any]:
        if isinstance(a, int) and isinstance(b, int):
            return min(a, b), max(a, b)
        return self._k.minimum(a, b), self._k.maximum(a, b)
