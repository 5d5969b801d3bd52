"""The numbering of unknowns: by field, then by site, then by component."""

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np

from fem.assembly.spaces import Space
from fem.assembly.topology import Topology
from fem.fields import Field

Values = Mapping[str, np.ndarray]
"""What each field stores, (sites, unknowns), at every site, with or without unknowns."""


class Unknowns:
    """A site has unknowns only if some element uses it there."""

    def __init__(self, spaces: Mapping[str, Space], topologies: Iterable[Topology]) -> None:
        self.fields: dict[str, Field] = {name: space.field for name, space in spaces.items()}
        self.positions = {name: space.positions for name, space in spaces.items()}
        used = {name: np.zeros(len(X), bool) for name, X in self.positions.items()}
        for topology in topologies:
            for name in topology.unknown:
                used[name][topology.sites[name]] = True
        self.sites = {name: np.flatnonzero(mask) for name, mask in used.items()}
        self.spans: dict[str, slice] = {}
        self.first_rows: dict[str, np.ndarray] = {}
        self.size = 0
        for name, sites in self.sites.items():
            stop = self.size + len(sites) * self.fields[name].unknowns
            if stop >= 2**31:
                raise ValueError(f"the model has {stop:,} unknowns, and the limit is 2**31")
            self.first_rows[name] = np.full(len(used[name]), -1, np.int32)
            self.first_rows[name][sites] = np.arange(self.size, stop, self.fields[name].unknowns)
            self.spans[name], self.size = slice(self.size, stop), stop

    def rows(self, name: str, sites: np.ndarray | slice = slice(None)) -> np.ndarray:
        """(sites, unknowns), and -1 where a site has none."""
        first = self.first_rows[name][sites, None]
        return np.where(first < 0, -1, first + np.arange(self.fields[name].unknowns))

    def _chosen(self, name: str) -> np.ndarray | slice:
        sites = self.sites[name]
        return slice(len(sites)) if len(sites) == len(self.positions[name]) else sites

    def vector(self, values: Values) -> np.ndarray:
        return np.concatenate([values[name][self._chosen(name)].ravel() for name in self.fields])

    def part(self, vector: np.ndarray, name: str) -> np.ndarray:
        """One field's rows of a vector, (its sites with unknowns, unknowns)."""
        return vector[self.spans[name]].reshape(-1, self.fields[name].unknowns)

    def zeros(self) -> dict[str, np.ndarray]:
        return {x: np.zeros((len(X), self.fields[x].unknowns)) for x, X in self.positions.items()}

    def values(self, vector: np.ndarray) -> dict[str, np.ndarray]:
        values = self.zeros()
        for name, stored in values.items():
            stored[self._chosen(name)] = self.part(vector, name)
        return values

    def padded(self, values: Values) -> dict[str, np.ndarray]:
        """Values from before some sites existed, with zeros at those."""
        missing = {x: max(len(self.positions[x]) - len(stored), 0) for x, stored in values.items()}
        return {
            x: np.pad(v, ((0, missing[x]), (0, 0))) if missing[x] else v for x, v in values.items()
        }

    def advance(self, values: Values, step: np.ndarray) -> dict[str, np.ndarray]:
        """The one update that every analysis makes."""
        moved = dict(values)
        for name, field in self.fields.items():
            if len(self.sites[name]):
                chosen, moved[name] = self._chosen(name), values[name].copy()
                moved[name][chosen] = field.advance(values[name][chosen], self.part(step, name))
        return moved

    @cached_property
    def active(self) -> dict[str, slice]:
        """The spans of the fields that have unknowns."""
        return {name: span for name, span in self.spans.items() if span.stop > span.start}

    def describe(self, row: int) -> str:
        """An unknown, for a message."""
        name = next(x for x, span in self.active.items() if row < span.stop)
        field = self.fields[name]
        rank, component = divmod(row - self.spans[name].start, field.unknowns)
        site = self.sites[name][rank]
        label = f"{name}[{component}]" if field.unknowns > 1 else name
        place = ", ".join(f"{x:g}" for x in self.positions[name][site])
        return label if field.is_global else f"{label} at node {site} ({place})"
