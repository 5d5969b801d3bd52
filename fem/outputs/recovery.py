"""From values inside cells to values at the mesh's nodes."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fem.assembly.structure import Structure
from fem.basis import CellType, lagrange
from fem.fields import Field
from fem.mesh import Mesh
from fem.sensitivity.track import added_at


def extrapolation(cell: CellType, degree: int, points: np.ndarray, to: np.ndarray) -> np.ndarray:
    """The matrix that fits the richest polynomial that `points` determine, and evaluates it."""
    bases = [lagrange(cell.shape, d) for d in range(degree + 1)] + [cell.basis]
    for basis in sorted(bases, key=lambda basis: -len(basis.nodes)):
        shapes = basis.tabulate(points, 0)[0]
        if np.linalg.matrix_rank(shapes, tol=1e-8) == len(basis.nodes):
            break
    return basis.tabulate(to, 0)[0] @ np.linalg.pinv(shapes)


def average_at_nodes(
    mesh: Mesh, parts: Iterable[tuple[np.ndarray, np.ndarray]], missing: float
) -> np.ndarray:
    """From (connectivity, values (cells, nodes, width)) to (mesh nodes, width)."""
    size = len(mesh.points)
    sums, counts = np.zeros((size, 1)), np.zeros((size, 1))
    for cells, values in parts:
        nodes, columns = cells.ravel().astype(np.intp), values.reshape(cells.size, -1).T
        if isinstance(columns, np.ndarray):
            sums = sums + np.column_stack([np.bincount(nodes, column, size) for column in columns])
        else:
            sums = sums + added_at(size, nodes, columns.T)
        counts[:, 0] += np.bincount(nodes, minlength=size)
    averages = sums / np.maximum(counts, 1)
    if missing != 0 and not counts.all():
        for cells in mesh.cells.values():  # nodes that are in no cell stay zero
            averages[cells[counts[cells, 0] == 0]] = missing
    return averages


def field_at_nodes(structure: Structure, name: str, field: Field, values: Any) -> Any:
    """A field, or its rate, as `state[name]` gives it, from what kernels read."""
    nodes = len(structure.mesh.points)
    if field.is_global:
        return values.reshape(field.site_shape)
    if field.continuous and (field.degree is None or field.shape or not structure.topologies):
        return field.present(values[:nodes].reshape(nodes, *field.site_shape))
    users = [t for t in structure.topologies if name in t.sites and t.cell]
    parts = []
    for topology in users:
        assert topology.cell is not None
        shapes = field.basis(topology.cell).tabulate(topology.cell.nodes, 0)[0]
        if shapes.shape[1] == topology.sites[name].shape[1]:
            parts.append((topology.cells, shapes @ values[topology.sites[name]]))
    averages = average_at_nodes(structure.mesh, parts, 0) * np.ones(values.shape[1])
    if field.continuous:
        own = structure.unknowns.sites[name]
        averages[own[own < nodes]] = values[own[own < nodes]]
    return averages.reshape(nodes, *field.site_shape)
