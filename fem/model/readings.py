"""What the constraints carry in a state."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from fem.assembly.frame import Evaluation, Frame
from fem.constraints import contact
from fem.constraints.relations import Relation
from fem.mesh.regions import nodes_in
from fem.model.setup import Setup
from fem.sensitivity.track import times
from fem.tracking import NotDifferentiableError, alive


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
    points = setup.system.structure.mesh.points
    middle = np.broadcast_to((points.min(axis=0) + points.max(axis=0)) / 2, points.shape)
    widths = _widths(setup, field, middle)[nodes_in(setup.system.structure.mesh.cells.values())]
    shape = relation.strain_rates.shape[1:]
    rates = np.zeros((linked.matrix.shape[0], np.prod(shape)))
    rates[linked.spans[name]] = relation.strain_rates.reshape(-1, rates.shape[1])
    supported = _strained_supports(setup, field).reshape(-1, rates.shape[1])
    motions = setup.completed(supported) + linked.step(rates)
    relation = replace(relation, volume=relation.volume * widths.max())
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
    entry = setup.contacts[name]
    widths = _widths(setup, entry.field, entry.mesh.points + frame.values[entry.field])
    return contact.result(name, entry, unknowns, frame, evaluation.history, widths)


def _widths(setup: Setup, field: str, x: np.ndarray) -> np.ndarray:
    """By mesh node, how wide a 2-D model is: its terms' `thickness`, or the ring through `x`."""
    sums, counts = np.zeros((2, len(x)))
    for block in (assembler.block for assembler in setup.system.static):
        local, cells = block.local, block.topology.cells
        if (
            x.shape[1] != 2
            or block.mesh.dim != 2
            or not block.on_mesh_cells
            or field not in local.uses
        ):
            continue
        convention, given = local.definition.convention, local.parameters.get("thickness")
        if convention and convention(local.parameters).startswith("revolved"):
            return 2 * np.pi * x[:, 0]
        if alive(block.tracked.get("thickness")) is not None:
            raise NotDifferentiableError("a mean stress has no derivative in the thickness")
        if given is not None and np.size(given.value) in (1, len(cells), len(x)):
            by_node = (
                given.value[cells] if given.layout == "node" else np.reshape(given.value, (-1, 1))
            )
            np.add.at(sums, cells, np.broadcast_to(by_node, cells.shape))
            np.add.at(counts, cells, 1)
    return np.where(counts > 0, sums / counts.clip(1), 1)


def _chosen(name: str | None, names: Collection[str], what: str) -> str:
    if not names:
        raise ValueError(f"the model has no {what}")
    if name is None and len(names) == 1:
        return next(iter(names))
    if name is None or name not in names:
        raise KeyError(f"name one {what} of {', '.join(map(repr, names))}, not {name!r}")
    return name
