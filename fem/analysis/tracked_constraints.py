"""How loads, supports and other constraints move with `fado` values."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

import fado
from fado.core import plain
from fem.assembly.frame import Frame
from fem.constraints.gaps import SurfaceContact
from fem.model.conditions import Load
from fem.model.given import tags_through
from fem.model.setup import Applied, Ramp, Setup
from fem.model.state import State, refuse_on_contacts
from fem.sensitivity.track import added_at, times
from fem.tracking import NotDifferentiableError, alive, anchored, either


def check_constraints(setup: Setup, tags: set[Any]) -> None:
    """Raise for the constraints whose part in these derivatives is not known."""
    placed: list[Any] = [
        *setup.relations.values(),
        *setup.bounds.values(),
        *setup.contacts.values(),
    ]
    if placed and alive(setup.system.structure.mesh.tracked_points) is not None:
        raise NotDifferentiableError(
            f"{placed[0].label} has no derivative in the mesh's points; model.constrain has"
        )
    for contact in setup.contacts.values():
        if isinstance(contact, SurfaceContact) or sum(tag.order for tag in tags) > 1:
            raise NotDifferentiableError(
                f"{contact.label}: contact has first derivatives only, and only against a signed"
                " distance; a penalty written as a term has all of them"
            )


def check_stationary(analysis: str, setup: Setup, state: State | None, symmetric: bool) -> None:
    """Raise unless a result's derivative follows from its being stationary in some motions."""
    tags = tags_through(setup, state)
    check_constraints(setup, tags)
    if sum(tag.order for tag in tags) > 1:
        raise NotDifferentiableError(f"{analysis} has first derivatives only")
    if setup.contacts or not symmetric:
        raise NotDifferentiableError(
            f"{analysis} has derivatives only without contact, and where the stiffness is symmetric"
        )


class _TrackedLoad:
    def __init__(self, load: Load) -> None:
        self.at, self.is_constant = load.tracked_at, load.is_constant
        self.field, self.sites, self.components = load.field, load.sites, load.components


def tracked_loads(setup: Setup, t: Any, ramp: Ramp | None = None) -> Mapping[str, Any]:
    """`setup.loads_at`, with `fado` values."""
    views: Any = {name: _TrackedLoad(load) for name, load in setup.loads.items()}
    return replace(setup, loads=views).loads_at(t, ramp)


def ramped(
    setup: Setup, given: Mapping[str, Any], fraction: float, start: Mapping[str, Any]
) -> dict[str, Any]:
    """The supports' values, but for a constant, part of the way from the fields in `start`."""
    values = dict(given)
    for name, support in setup.supports.items():
        if support.is_constant and fraction != 1:
            values[name] = fraction * given[name]
            if support.field in start:
                _check_additive(setup, support.field, support.label)
                values[name] = values[name] + (1 - fraction) * start[support.field][support.index]
    return values


def offset_motion(
    setup: Setup, given: Mapping[str, Any], fraction: float, start: Mapping[str, Any]
) -> Any:
    """The step, zero but for its derivatives, by which the relations follow their offsets. Those
    are `given` unless they are constant numbers, and ramp as the supports do."""
    unknowns, linked = setup.system.unknowns, setup.linked
    if linked is None:
        return 0.0
    parts = []
    for name, relation in setup.relations.items():
        span = linked.spans[name]
        offsets = either(given[name], np.zeros(span.stop - span.start))
        if relation.is_constant and fraction != 1:
            moving = {x: start[x] for x in relation.coefficients if x in start}
            for field in moving:
                _check_additive(setup, field, relation.label)
            first = times(unknowns.vector(unknowns.zeros() | moving), matrix=linked.matrix)[span]
            offsets = fraction * offsets + (1 - fraction) * first
        parts.append(offsets - plain(offsets))
    moved = times(np.concatenate(parts), matrix=linked.sources)
    return added_at(unknowns.size, linked.elimination.dependent, moved)


def _check_additive(setup: Setup, field: str, label: str) -> None:
    if not setup.system.unknowns.fields[field].additive:
        raise NotDifferentiableError(
            f"{label} ramps from a rotation that is being differentiated, which is not covered;"
            " prescribe it as a function of t, or take one step"
        )


def support_motion(setup: Setup, applied: Applied, given: Mapping[str, Any]) -> Any:
    """The step, zero but for its derivatives, by which the supports follow their values."""
    unknowns, steps = setup.system.unknowns, setup.system.unknowns.zeros()
    moving = {setup.supports[name].field: x for name, x in given.items() if alive(x) is not None}
    for name, like in moving.items():
        step = np.zeros(steps[name].shape, like=like)
        for entry, support in setup.supports.items():
            if support.field == name:
                step[support.index] = anchored(given[entry], np.zeros(np.shape(given[entry])))
        target = applied.prescribed[name]
        whole = np.flatnonzero(~np.isnan(target).any(axis=1))
        if not unknowns.fields[name].additive and len(whole):
            back = fado.rotation_exp(-target[whole])
            turn = fado.rotation_log(fado.rotation_exp(target[whole] + step[whole]) @ back)
            step[whole] = turn - plain(turn)
        steps[name] = step
    return completed(setup, unknowns.vector(steps))


def scaled_support_motion(setup: Setup, applied: Applied, t: Any) -> Any:
    """The same in `t`, where that multiplies the constants."""
    given = {name: support.tracked_at(t) for name, support in setup.supports.items()}
    return support_motion(setup, applied, ramped(setup, given, t, {}))


def bound_motion(setup: Setup, frame: Frame, pressed: np.ndarray, old: Mapping[str, Any]) -> Any:
    """The step by which unknowns that are pressed against their old values follow those."""
    unknowns, follows, moving = setup.system.unknowns, np.zeros(len(pressed), bool), {}
    for bound in setup.bounds.values():
        if "old" in (bound.lower, bound.upper) and bound.field in old:
            rows = bound.rows(unknowns)
            follows[rows[rows >= 0]], moving[bound.field] = True, old[bound.field]
    follows &= pressed & (unknowns.vector(frame.values) == unknowns.vector(frame.old))
    earlier = unknowns.vector(unknowns.zeros() | moving)
    return completed(setup, follows * (earlier - plain(earlier)))


def completed(setup: Setup, step: Any) -> Any:
    """`setup.completed` for a `fado` value."""
    return times(step, matrix=setup.elimination.matrix) if setup.elimination else step


def check_contacts_stay(setup: Setup, given: Mapping[str, Any]) -> None:
    """Raise if a support whose value is differentiated may push a node into an obstacle."""
    held = np.zeros(setup.system.unknowns.size)
    for name, support in setup.supports.items():
        if alive(given[name]) is not None:
            rows = setup.system.unknowns.rows(support.field, support.sites)[:, support.components]
            held[rows[rows >= 0]] = 1
    held = setup.completed(held)
    if setup.linked and any(alive(x.tracked[0]) is not None for x in setup.relations.values()):
        held[setup.linked.elimination.dependent] = 1
    refuse_on_contacts(setup, held, "a support that is being differentiated")
