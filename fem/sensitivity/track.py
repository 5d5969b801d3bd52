"""The `fado` values behind a state. Each is worked out when it is first asked for."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

import fado
from fado.core import Linear, linear
from fado.core.primitive import Expired
from fem.assembly.frame import Frame, History
from fem.assembly.system import System
from fem.assembly.unknowns import Unknowns, Values
from fem.sensitivity.terms import Terms, Tracked
from fem.tracking import alive, either


def tags_of(values: Iterable[Any]) -> set[Any]:
    """The derivatives in progress that some values take part in."""
    tags = set()
    for x in values:
        while (x := alive(x)) is not None:
            tags.add(x.tag)
            x = x.primal
    return tags


def tracked_inputs(system: System) -> list[Any]:
    given = [x for assembler in system.assemblers for x in assembler.block.tracked.values()]
    return [system.structure.mesh.tracked_points, *given]


class Track:
    def __init__(
        self, tags: set[Any], terms: Terms, find: Callable[[], Tracked], loads: Mapping[str, Any]
    ) -> None:
        """`loads` are as in `Applied`, with `fado` values."""
        self._tags, self.terms, self.loads = tags, terms, loads
        self.memory: Mapping[str, Any] = {}
        """What a scheme in time remembers here."""
        self._find: Callable[[], Tracked] | None = find

    @property
    def tags(self) -> set[Any]:
        """Empty once the derivatives have been taken, when the state is plain numbers again."""
        return {tag for tag in self._tags if not isinstance(tag, Expired)}

    @cached_property
    def frame(self) -> Tracked:
        find, self._find = self._find, None  # which lets go of the solver and the earlier states
        assert find is not None
        try:
            return find()
        except BaseException:
            self._find = find
            raise

    @cached_property
    def history(self) -> History:
        return self.terms.history(self.frame)

    @cached_property
    def forces(self) -> Any:
        return self.terms.forces(self.frame)

    @cached_property
    def energy(self) -> Any:
        return self.terms.energy(self.frame)


class Earlier(Mapping[str, Any]):
    """The `fado` values among an earlier state's fields. Looking at one is what works them out."""

    def __init__(self, track: Track | None, unknowns: Unknowns, numbers: Values) -> None:
        """`numbers` are those fields, with any sites that have been added since."""
        self._track, self._fields, self._numbers = track, unknowns.fields, numbers

    @property
    def _values(self) -> Mapping[str, Any]:
        return self._track.frame.values if self._track and self._track.tags else {}

    def __getitem__(self, name: str) -> Any:
        if (values := alive(self._values.get(name))) is None:
            raise KeyError(name)
        added = self._numbers[name][len(values) :]
        return np.concatenate([values, self._fields[name].lift(added)]) if len(added) else values

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._values if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def added_at(size: int, rows: np.ndarray, values: Any) -> Any:
    """An array of `size` rows of zeros, with `values`, which may be a `fado` value, added in."""
    shape = (size, *values.shape[rows.ndim :])
    return linear.scatter(values, index=(rows,), shape=shape)


def _product(x: np.ndarray, matrix: Any) -> np.ndarray:
    return (matrix @ x.reshape(-1, x.shape[-1]).T).T.reshape(*x.shape[:-1], matrix.shape[0])


times: Linear = Linear(  # a constant matrix, dense or sparse, times a vector
    "matrix product",
    _product,
    lambda count, matrix: {"matrix": matrix},
    lambda cotangent, _, shapes, matrix: times(cotangent, matrix=matrix.T),
    rearranges=False,
)


def external(unknowns: Unknowns, loads: Mapping[str, Any]) -> Any:
    """A vector with the derivatives of the nodal forces. Constant loads are left out."""
    forces: Any = np.zeros(unknowns.size)
    for load, given in loads.values():
        if (values := alive(given)) is not None:
            rows = unknowns.rows(load.field, load.sites)[:, load.components]
            used = np.flatnonzero(rows[:, 0] >= 0)
            forces = forces + added_at(unknowns.size, rows[used], values[used])
    return forces


def by_site(unknowns: Unknowns, name: str, vector: Any) -> Any:
    """One field's part of a vector, with zeros at the sites that have no unknowns."""
    part, sites = unknowns.part(vector, name), len(unknowns.positions[name])
    return part if len(part) == sites else added_at(sites, unknowns.sites[name], part)


def advanced(
    unknowns: Unknowns, values: Values, step: Any, tracked: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """`unknowns.advance` by a `fado` value, as kernels read it. `tracked` are behind `values`."""
    moved = dict(tracked or {})
    for name in unknowns.active:
        field, change = unknowns.fields[name], by_site(unknowns, name, step)
        start = either(moved.get(name), field.lift(values[name]))
        if field.additive:
            moved[name] = start + change
        else:
            turned = fado.rotation_exp(change) @ np.reshape(start, (-1, 3, 3))
            moved[name] = np.reshape(turned, (-1, 9))
    return moved


def difference(unknowns: Unknowns, name: str, frame: Frame, now: Any, old: Any) -> Any:
    """The step that a field has taken in a frame. Either end may be None, for a constant."""
    field = unknowns.fields[name]
    now, old = either(now, field.lift(frame.values[name])), either(old, field.lift(frame.old[name]))
    if field.additive:
        return now - old
    now, old = np.reshape(now, (-1, 3, 3)), np.reshape(old, (-1, 3, 3))
    return fado.rotation_log(now @ np.swapaxes(old, 1, 2))


def stored(unknowns: Unknowns, name: str, lifted: Any) -> Any:
    """What a field stores, from what kernels read."""
    is_additive = unknowns.fields[name].additive
    return lifted if is_additive else fado.rotation_log(np.reshape(lifted, (-1, 3, 3)))


def lifted(unknowns: Unknowns, name: str, values: Any) -> Any:
    """The inverse of `stored`."""
    is_additive = unknowns.fields[name].additive
    return values if is_additive else np.reshape(fado.rotation_exp(values), (-1, 9))
