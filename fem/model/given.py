"""A state's values as a user gives them, which may be `fado` values."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fem.assembly.frame import Frame
from fem.assembly.spaces import Space
from fem.model.conditions import tracked_from_nodes, tracked_samples
from fem.model.setup import Setup
from fem.model.state import State, input_tags
from fem.sensitivity.terms import Terms, Tracked
from fem.sensitivity.track import Earlier, Track, by_site, difference, lifted, tags_of
from fem.tracking import NotDifferentiableError, alive, anchored, living, split


def stored_values(space: Space, given: Any) -> Any:
    """A field's checked (sites, unknowns) array, from a function, a row for each node or site, or
    one for all."""
    field, sites, nodes = space.field, len(space.positions), len(space.mesh.points)
    if callable(given):
        given, tracked = _sampled(space, given)
        rows = sites
    else:
        given, tracked = split(given)
        by_node = sites != nodes and np.shape(given)[:1] == (nodes,) and not field.is_global
        rows = nodes if by_node else sites
    values = field.stored(given, rows, f"{space.name}=")
    if tracked is not None:
        if field.store(given) is not given:
            raise NotDifferentiableError(
                f"to differentiate in {space.name}=, give rotation vectors"
            )
        places = field.stored(np.arange(given.size).reshape(given.shape), rows, "")
        values = np.ravel(tracked)[places.astype(int)]
    if rows == sites:
        return values
    return space.from_nodes(values) if tracked is None else tracked_from_nodes(space, values)


def _sampled(space: Space, function: Any) -> tuple[Any, Any]:
    if alive(space.mesh.tracked_points) is None:
        return split(space.sample(function))
    return split(tracked_samples(space, slice(None), function))


def with_derivatives(
    state: State, vector: Any, given: Mapping[str, Any], after: State | None
) -> State:
    """`state`, made from the numbers of these arguments of `Model.state`, with the rest of them."""
    earlier = after.tracking if after and not after.untouched else None
    tags = tags_of([vector, *given.values()]) | (earlier.tags if earlier else set())
    if not tags:
        return state
    setup, frame, unknowns = state.setup, state.frame, state.setup.system.unknowns
    old = Earlier(earlier, unknowns, frame.old)
    fields = {} if vector is None else {x: by_site(unknowns, x, vector) for x in unknowns.active}
    fields |= {name: values for name, values in given.items() if name in unknowns.fields}
    values = {x: old[x] for x in old if vector is None and x not in fields}
    values |= {x: lifted(unknowns, x, v) for x, v in living(fields).items()}
    rates = {}
    for x, rate in frame.rates.items():
        if f"dot_{x}" in given:
            rates[x] = given[f"dot_{x}"]
        else:
            step = difference(unknowns, x, frame, values.get(x), old.get(x))
            rates[x] = anchored(step / frame.dt, rate)
    tracked = Tracked(values, old, earlier.history if earlier else {}, rates)
    terms = Terms(setup.system, frame, lambda: state.evaluation.history)
    loads = {name: (load, load.tracked_at(state.t)) for name, load in setup.loads.items()}
    return replace(state, track=Track(tags | input_tags(setup), terms, lambda: tracked, loads))


def tags_through(setup: Setup, state: State | None = None) -> set[Any]:
    """The derivatives that are being taken through a model's entries, or through a state."""
    track = state.tracking if state and not state.untouched else None
    return input_tags(setup) | (track.tags if track else set())


def tracked_in(setup: Setup, state: State) -> tuple[Frame, Tracked]:
    """A state's frame as one of these entries, and the `fado` values behind it."""
    frame, unknowns = setup.system.adopt(state.frame, state.setup.system), setup.system.unknowns
    if state.untouched or not (track := state.tracking):
        return frame, Tracked()
    return frame, replace(track.frame, values=Earlier(track, unknowns, frame.values))


def refuse_derivatives(what: str, setup: Setup, state: State | None = None) -> None:
    """Raise if a result that would drop them depends on `fado` values."""
    if tags_through(setup, state):
        raise NotDifferentiableError(
            f"{what} gives no derivatives, and the model or the state depends on values that are"
            " being differentiated. Use fem.solve, implicit fem.evolve, fem.modes or"
            " fem.buckling, or pass fado.value_of(x) to treat x as a constant"
        )
