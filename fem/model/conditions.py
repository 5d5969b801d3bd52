"""Values at a field's sites, which a support prescribes or a load applies."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import fado
from fado.core import operand, unwrap
from fem.assembly.spaces import Space
from fem.basis import cell
from fem.mesh import at_each
from fem.mesh.checks import checked_indices
from fem.mesh.regions import describe as describe_selection
from fem.terms.definition import arguments_of, describe
from fem.terms.parameters import Parameter, numbers
from fem.tracking import alive, either, split


@dataclass(frozen=True, eq=False)
class Condition:
    space: Space
    sites: np.ndarray
    components: np.ndarray
    value: np.ndarray | Callable[[np.ndarray, float], Any]
    """A constant (sites, components), or a function of one position and `t`."""
    label: str
    tracked: list[Any] = dataclasses.field(default_factory=lambda: [None])
    """Holds the `fado` value behind the constant, or behind the function's latest result."""

    @property
    def field(self) -> str:
        return self.space.name

    @property
    def is_constant(self) -> bool:
        return not callable(self.value)

    @property
    def index(self) -> tuple[np.ndarray, np.ndarray]:
        """Picks the values out of a (sites, unknowns) array."""
        return self.sites[:, None], self.components

    def at(self, t: float) -> np.ndarray:
        if not callable(self.value):
            return self.value
        rows, self.tracked[0] = split(at_each(self.value, self.space.positions[self.sites], t))
        return self.fitted(numbers(rows, self._what(t)), self._what(t))

    def tracked_at(self, t: Any) -> Any:
        """`at`, with the derivatives of all that it depends on, of which `t` may be one."""
        if not callable(self.value):
            return either(self.tracked[0], self.value)
        if all(alive(x) is None for x in (t, self.space.mesh.tracked_points, self.tracked[0])):
            rows = self.at(t)
            return rows if self.tracked[0] is None else self.tracked_at(t)
        rows = tracked_samples(self.space, self.sites, self.value, t)
        return self.fitted(rows, self._what(fado.value_of(t)))

    def _what(self, t: float) -> str:
        return f"the function {describe(self.value)} of {self.label}, at t = {t:g},"

    def fitted(self, rows: Any, what: str) -> Any:
        """(sites, components), from a row for each site, or one for all."""
        count, whole = len(self.components), self.space.field.unknowns
        rows = rows.reshape(len(rows), -1)
        if not np.isfinite(rows).all():
            raise ValueError(f"{what} is infinite")
        if rows.shape[1] == whole != count:
            rows = rows[:, self.components]
        elif rows.shape[1] != count and not (rows.shape[1] == 1 and self.spreads(rows)):
            raise ValueError(
                f"{what} gives {rows.shape[1]} value(s) for a node, but {count} are needed; give"
                " them all, or choose with components="
            )
        return np.broadcast_to(rows, (len(self.sites), count))

    def spreads(self, column: np.ndarray) -> bool:
        """Whether one number may stand for all the components: not for a value and a slope."""
        return not self.space.field.coefficients or _is_zero(column)


class Support(Condition):
    pass


class Load(Condition):
    def spreads(self, column: np.ndarray) -> bool:
        return _is_zero(column)  # a force needs a direction


def _is_zero(column: Any) -> bool:
    return alive(column) is None and not column.any()


def condition(
    kind: type[Condition], space: Space, on: Any, value: Any, components: Any, label: str = ""
) -> Any:
    verb, field = "fix" if kind is Support else "load", space.field
    if on is None and not field.is_global:
        raise TypeError(f"{verb}({space.name!r}) needs on=: a set's name, a predicate or nodes")
    label = label or f"{verb}({space.name!r}, on={describe_selection(on)})"
    sites = space.select(on)
    if not len(sites):
        raise ValueError(f"{label} selects no place where the field has values")
    chosen = chosen_components(components, field.unknowns, label)
    if callable(value):
        try:
            needs = len(arguments_of(value).required)
        except (TypeError, ValueError):
            needs = 2
        if needs > 2 or (needs < 2 and len(arguments_of(value).names) < 2):
            raise TypeError(f"the function {describe(value)} of {label} must take (X, t)")
        return kind(space, sites, chosen, value, label)

    what, unsized = f"the value of {label}", kind(space, sites, chosen, np.zeros(0), label)
    if isinstance(value, Parameter):
        if value.layout != "node" or len(value.value) != len(space.mesh.points):
            raise ValueError(f"{what} may be fem.per_node(...), with a row for each mesh node")
        rows = either(value.tracked, value.value)[checked_indices(sites, len(value.value), what)]
    else:
        given, tracked = split(value)
        rows = either(tracked, numbers(given, what))
        one_for_all = rows.ndim < 2 and rows.size in (1, len(chosen), field.unknowns)
        if one_for_all and kind is Load and len(np.unique(sites)) < len(sites):
            raise ValueError(f"{label} names a node twice; on= takes node indices, not a position")
        if one_for_all or len(rows) != len(sites):
            if rows.ndim > 1 and rows.size not in (len(chosen), field.unknowns):
                raise ValueError(
                    f"{what} has {len(rows)} rows, but {len(sites)} nodes are selected; for a row"
                    " per node of the mesh, use fem.per_node(...)"
                )
            rows = rows.reshape(1, -1)
    rows, tracked = split(unsized.fitted(rows, what))
    return kind(space, sites, chosen, rows, label, [tracked])


def tracked_samples(space: Space, sites: Any, function: Callable[..., Any], *args: Any) -> Any:
    """A function of one position at some sites, where any of it may be `fado` values."""
    function = fado.adapt(function)
    return unwrap(operand([function(X.copy(), *args) for X in tracked_positions(space)[sites]]))


def tracked_positions(space: Space) -> Any:
    """Where a field's sites lie, on a mesh whose points may be a `fado` value."""
    points = alive(space.mesh.tracked_points)
    if points is None:
        return space.positions
    if space.field.is_global:
        return np.mean(points, axis=0, keepdims=True)
    return tracked_from_nodes(space, points)


def tracked_from_nodes(space: Space, nodal: Any) -> Any:
    """`space.from_nodes` for a `fado` value."""
    rows, parts = np.arange(len(space.positions)), [nodal]
    if space.field.continuous and len(rows) == len(nodal):
        return nodal
    for name, cells in space.mesh.cells.items():
        kind = cell(name)
        sites = space.sites(kind, cells, add=False).ravel()
        shapes = kind.basis.tabulate(space.field.basis(kind).nodes, 0)[0]
        rows[sites[sites >= 0]] = sum(map(len, parts)) + np.flatnonzero(sites >= 0)
        parts.append(np.reshape(shapes @ nodal[cells], (len(sites), -1)))
    return np.concatenate(parts)[rows]


def chosen_components(components: Any, count: int, label: str) -> np.ndarray:
    if components is None:
        return np.arange(count)
    if isinstance(components, str) and set(components) <= set("xyz"):
        components = ["xyz".index(axis) for axis in components]
    chosen = checked_indices(np.ravel(components), count, f"components= of {label}", "component")
    if not len(chosen) or len(set(chosen.tolist())) < len(chosen):
        raise ValueError(f"components= of {label} must list each component once, as in [0, 2]")
    return chosen
