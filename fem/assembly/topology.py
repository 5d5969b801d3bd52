"""Elements of one type with the sites of their fields, shared by the terms that act on them."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from fado.codegen import thread_count
from fem.assembly.schedule import Schedule, schedule
from fem.basis import CellType


def same_array(a: np.ndarray, b: np.ndarray) -> bool:
    return a is b or np.array_equal(a, b)


class Topology:
    """An element's row of sites lists its mesh nodes, then the sites of fields that have others."""

    def __init__(
        self,
        points: np.ndarray,
        cell: CellType | None,
        cells: np.ndarray,
        sites: Mapping[str, np.ndarray],
        unknown: tuple[str, ...],
    ) -> None:
        """`unknown` names the fields, among those in `sites`, that are solved for."""
        self._points, self.cell, self.cells = points, cell, cells
        self.sites, self.unknown = sites, unknown
        self._parts, self.columns = [cells], {}
        for name, rows in sites.items():
            start = 0 if rows is cells else sum(part.shape[1] for part in self._parts)
            self._parts += [] if rows is cells else [rows]
            self.columns[name] = range(start, start + rows.shape[1])

    def __len__(self) -> int:
        return len(self.cells)

    def matches(self, other: "Topology") -> bool:
        return (self.cell, self.unknown, self.columns) == (
            other.cell,
            other.unknown,
            other.columns,
        ) and all(map(same_array, self._parts, other._parts))

    def rows(self) -> np.ndarray:
        """The rows of sites, in the elements' own order."""
        return np.concatenate(self._parts, axis=1) if len(self._parts) > 1 else self.cells

    def row(self, element: int) -> np.ndarray:
        return np.concatenate([part[element] for part in self._parts])

    def site_bound(self, columns: range) -> int:
        """How many rows an array needs, to be read at these columns."""
        return self._bounds[columns.start]

    @cached_property
    def _bounds(self) -> dict[int, int]:
        starts = np.cumsum([0] + [part.shape[1] for part in self._parts]).tolist()
        return {start: int(part.max()) + 1 for start, part in zip(starts, self._parts)}

    @cached_property
    def schedule(self) -> Schedule:
        return schedule(self.rows(), thread_count(), lambda: self._points[self.cells[:, 0]])

    @cached_property
    def scheduled_rows(self) -> np.ndarray:
        return self.rows().take(self.schedule.order, axis=0)
