"""The entries of a model that constrain it, beyond supports along the axes."""

import copy
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fem.assembly.spaces import Space
from fem.basis import cell
from fem.constraints import directions, surfaces, ties
from fem.constraints.bounds import Bound, Limit
from fem.constraints.gaps import Contact, RigidContact, SurfaceContact
from fem.constraints.multipliers import constraint
from fem.constraints.relations import Relation
from fem.fields import Field, Global
from fem.mesh.regions import Blocks, describe, nodes_in
from fem.model.conditions import Condition, Support, chosen_components, condition
from fem.terms.definition import name_of
from fem.terms.parameters import numbers
from fem.tracking import NotDifferentiableError, either, split

Components = Sequence[int] | int | str | None


class Constraints(ABC):
    """The part of `Model` that adds them."""

    _spaces: dict[str, Space]

    @abstractmethod
    def _space(self, field: str) -> Space: ...

    @abstractmethod
    def _name(self, name: str | None, stem: str) -> str: ...

    @abstractmethod
    def _enter(self, name: str, entry: Any) -> None: ...

    def constrain(
        self,
        function: Callable[..., Any],
        /,
        on: Any = None,
        *,
        quadrature: int | None = None,
        name: str | None = None,
        **parameters: Any,
    ) -> None:
        """Make a function with an element's arguments vanish on each row of nodes in `on`.

        It returns one number or several. For a `@fem.density`, its integral vanishes. Linear
        equations are eliminated, and others get multipliers.
        """
        name = self._name(name, name_of(function))
        field = "multiplier_" + re.sub("[^a-zA-Z0-9]", lambda sign: f"_{ord(sign[0])}_", name)
        self._enter(
            name, constraint(name, field, self._spaces, function, on, quadrature, parameters)
        )

    def tie(
        self,
        field: str,
        on: Any,
        to: Any,
        components: Components = None,
        *,
        name: str | None = None,
    ) -> None:
        """Make a field follow on one selection what it does on another. Nodes need not match."""
        space = self._space(field)
        chosen = chosen_components(components, space.field.unknowns, f"tie({field!r})")
        self._enter(self._name(name, "tie"), ties.tie(space, on, to, chosen))

    def periodic(
        self, field: str, strain: Any = 0, *, sides: Any = None, name: str | None = None
    ) -> None:
        """Make a field `strain @ X` plus a part that repeats from side to side.

        `strain` is a constant, a function of `t`, or the name of a `fem.Global` field. `sides` are
        pairs of selections, or axes of the bounding box such as "xy"; by default all of those.
        """
        space, label = self._space(field), f"periodic({field!r})"
        shape = space.field.unknowns, space.positions.shape[1]
        if sides is None or isinstance(sides, str):
            sides = ties.box_sides(space, chosen_components(sides, shape[1], label))
        if not len(sides) or not all(isinstance(p, list | tuple) and len(p) == 2 for p in sides):
            raise ValueError(f'sides= of {label} is letters or pairs, as in [("left", "right")]')
        given: Any
        if isinstance(strain, str):
            given = self._space(strain)
            if not given.field.is_global or given.field.unknowns != np.prod(shape):
                raise ValueError(f"the strain of {label} must be a fem.Global({np.prod(shape)})")
        elif callable(strain):
            given = lambda t: _strain(strain(t), shape, label)
        else:
            constant, tracked = split(_strain(strain, shape, label))
            given = lambda t: either(tracked, constant)
        self._enter(
            self._name(name, "periodic"), ties.periodic(space, sides, given, not callable(strain))
        )

    def bound(
        self,
        field: str,
        on: Any = None,
        lower: Any = None,
        upper: Any = None,
        components: Components = None,
        *,
        name: str | None = None,
    ) -> None:
        """Keep a field between limits, at the selected nodes or at all.

        A limit is a value as in `fix`, or "old" for the field at the start of each step.
        """
        space = self._space(field)
        label = f"bound({field!r}" + ("" if on is None else f", on={describe(on)}") + ")"
        if lower is None and upper is None:
            raise TypeError(f"{label} needs lower=, upper= or both")
        if not space.field.additive:
            raise ValueError(f"{label}: a rotation cannot be bounded")
        on = (lambda X: True) if on is None and not space.field.is_global else on
        place = _values(space, on, 0, components, label)

        def limit(given: Any, absent: float) -> Limit:
            if isinstance(given, str) and given != "old":
                raise ValueError(
                    f'a limit of {label} is a value, a function or "old", not {given!r}'
                )
            if given is None or isinstance(given, str):
                return given
            if isinstance(given, float) and given == absent:
                return None
            return _values(space, on, given, components, label).at

        limits = limit(lower, -np.inf), limit(upper, np.inf)
        self._enter(
            self._name(name, "bound"), Bound(label, field, place.sites, place.components, *limits)
        )

    def contact(self, field: str, on: Any, against: Any, *, name: str | None = None) -> None:
        """Keep a surface from passing, without friction, into a rigid obstacle or another surface.

        An obstacle is its signed distance, a function `(x)` or `(x, t)` of one deformed position
        that is negative inside. A surface is a set's name or `fem.faces(...)`.
        """
        space, mesh = self._space(field), self._space(field).mesh
        label, size = f"contact({field!r}, on={describe(on)})", mesh.points.shape[1]
        kind = space.field
        is_nodal = all(kind.basis(cell(x)).degree == cell(x).order for x in mesh.cells)
        if (
            type(kind) is not Field
            or kind.unknowns != size
            or kind.shape
            or not is_nodal
            or not kind.continuous
        ):
            raise ValueError(
                f"{label} needs a displacement of {size} components that is interpolated like the"
                " mesh; for a higher degree, use mesh.with_order(2)"
            )
        entry: Contact
        if callable(against):
            blocks = surfaces.faces_in(mesh, on) or {}
            nodes = np.union1d(nodes_in(blocks.values()), mesh.select_nodes(on))
            entry = RigidContact(label, space, nodes, blocks, against)
        else:
            own, other = (_surface(space, side, label) for side in (on, against))
            shared = np.intersect1d(nodes_in(own.values()), nodes_in(other.values()))
            if any(np.isin(rows, shared).all(axis=1).any() for rows in own.values()):
                raise ValueError(
                    f"{label} shares faces with {describe(against)}; tell them apart by sets"
                )
            entry = SurfaceContact(label, space, own, other)
        self._enter(self._name(name, "contact"), entry)


def support_along(space: Space, on: Any, to: Any, components: Components, along: Any) -> Relation:
    label = f"fix({space.name!r}, on={describe(on)})"
    sites = _values(space, on, 0, None, label).sites
    is_normal = isinstance(along, str) and along == "normal"
    if is_normal:
        axes, travel = directions.normals(space, on, label)
    else:
        axes = directions.directions(space, on, along, label)
    turned = copy.copy(space)  # the same sites, with a value for each direction
    turned.field = (Global if space.field.is_global else Field)(1 if is_normal else axes.shape[1])
    values = condition(Support, turned, on, to, components, label)
    if is_normal:
        return directions.support(
            space, sites, axes, lambda t: travel * values.tracked_at(t), values.is_constant, label
        )
    return directions.support(
        space, sites, axes[:, values.components], values.tracked_at, values.is_constant, label
    )


def _values(space: Space, on: Any, value: Any, components: Components, label: str) -> Condition:
    """Values in any form that `fix` takes, of which no derivative can be taken."""
    found = condition(Support, space, on, value, components, label)
    return _Plain(found.space, found.sites, found.components, found.value, label, found.tracked)


class _Plain(Condition):
    def at(self, t: float) -> np.ndarray:
        values = super().at(t)
        if self.tracked[0] is not None:
            raise NotDifferentiableError(
                f"derivatives in the values of {self.label} are not covered; use a penalty term"
            )
        return values


def _strain(given: Any, shape: tuple[int, int], label: str) -> Any:
    given, tracked = split(given)
    strain = numbers(given, f"the strain of {label}")
    if strain.ndim == 0 and strain == 0 and tracked is None:
        return np.zeros(np.prod(shape))
    if (
        np.squeeze(strain).shape != tuple(n for n in shape if n > 1)
        or not np.isfinite(strain).all()
    ):
        raise ValueError(f"the strain of {label} is a finite array of shape {shape}, not {given!r}")
    return either(tracked, strain).ravel()


def _surface(space: Space, on: Any, label: str) -> Blocks:
    mesh = space.mesh
    blocks = surfaces.faces_in(mesh, on)
    if blocks is None:
        mesh.select_nodes(on)  # which names a set that does not exist
    if blocks is None or mesh.dim != mesh.points.shape[1]:
        raise ValueError(
            f"{label}: between two bodies, each side is faces of solid cells in 2-D or 3-D, from a"
            f" set or fem.faces(...), and {describe(on)} is not. If the bodies share nodes there,"
            " keep them apart with fem.merge(..., weld=False)"
        )
    return blocks
