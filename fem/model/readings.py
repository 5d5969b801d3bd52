"""What the constraints carry in a state."""

from collections.abc import Collection
from typing import Any

import numpy as np

from fem.assembly.frame import Evaluation, Frame
from fem.constraints import contact
from fem.constraints.relations import Relation
from fem.model.setup import Setup
from fem.sensitivity.track import times


def stress_weights(setup: Setup, field: str | None) -> tuple[np.ndarray, Relation]:
    """What takes a residual to a periodic cell's mean stress: by virtual work, the motions of the
    held nodes under unit strains, over the volume."""
    cells = {
        next(iter(relation.coefficients)): name
        for name, relation in setup.relations.items()
        if relation.strain_rates is not None
    }
    field = _chosen(field, cells, "periodic field")
    name = cells[field]
    relation, linked = setup.relations[name], setup.linked
    assert linked is not None and relation.strain_rates is not None
    shape = relation.strain_rates.shape[1:]
    rates = np.zeros((linked.matrix.shape[0], np.prod(shape)))
    rates[linked.spans[name]] = relation.strain_rates.reshape(-1, rates.shape[1])
    supported = _strained_supports(setup, field).reshape(-1, rates.shape[1])
    motions = setup.completed(supported) + linked.step(rates)
    weights = motions.T.reshape(*shape, -1) / relation.volume
    return weights[0] if len(weights) == 1 else weights, relation


def _strained_supports(setup: Setup, field: str) -> np.ndarray:
    """Fixed nodes, such as all corners, strain with the cell: (unknowns, components, space)."""
    unknowns = setup.system.unknowns
    X, rows = unknowns.positions[field], unknowns.rows(field)
    motions = np.zeros((unknowns.size, rows.shape[1], X.shape[1]))
    for component, own in enumerate(rows.T):
        if (held := (own >= 0) & setup.fixed[own]).any():
            motions[own[held], component] = X[held] - X[held].mean(axis=0)
    return motions


def multipliers(setup: Setup, values: Any, residual: Any, name: str | None) -> Any:
    """A row for each element of a `model.constrain`, or one for an integral."""
    written = [x for x, relation in setup.relations.items() if relation.shape]
    name = _chosen(name, [*written, *setup.multipliers], "entry from model.constrain")
    if name in setup.multipliers:
        rows = values[setup.multipliers[name]]
        blocks = (a.block for a in setup.system.static if a.block.name == name)
        rows = rows[:, 0] if rows.shape[1] == 1 else rows
        return rows if next(blocks).local.definition.per_element else rows[0]
    linked, shape = setup.linked, setup.relations[name].shape
    assert linked is not None and shape is not None
    rows = -times(residual[linked.elimination.dependent], matrix=linked.sources.T)[
        linked.spans[name]
    ]
    return rows if shape[1] == 1 else rows.reshape(shape)


def contact_result(
    setup: Setup, frame: Frame, evaluation: Evaluation, name: str | None
) -> contact.ContactResult:
    name = _chosen(name, setup.contacts, "contact")
    unknowns = setup.system.unknowns
    return contact.result(name, setup.contacts[name], unknowns, frame, evaluation.history)


def _chosen(name: str | None, names: Collection[str], what: str) -> str:
    if not names:
        raise ValueError(f"the model has no {what}")
    if name is None and len(names) == 1:
        return next(iter(names))
    if name is None or name not in names:
        raise KeyError(f"name one {what} of {', '.join(map(repr, names))}, not {name!r}")
    return name
