"""A state as cells with data, for files, other libraries and pictures."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from fem import io
from fem.mesh import Mesh
from fem.model.setup import Setup
from fem.terms.definition import name_of
from fem.terms.parameters import Parameter
from fem.tracking import split


class Readable(Protocol):
    @property
    def setup(self) -> Setup: ...
    def __getitem__(self, name: str) -> np.ndarray: ...
    def at_nodes(self, output: Any, /) -> np.ndarray: ...


def write(state: Readable, path: Any, outputs: Mapping[str, Any]) -> None:
    io.write_vtu(path, *contents(state, outputs))


def convert(state: Readable, converter: str, outputs: Mapping[str, Any]) -> Any:
    return getattr(io, converter)(*contents(state, outputs))


def contents(state: Readable, outputs: Mapping[str, Any]) -> tuple[np.ndarray, list, dict, dict]:
    """Points, cells, data by node and data by cell."""
    cells = _cells(state)
    fields = state.setup.system.unknowns.fields
    by_node = {name: split(state[name])[0] for name, field in fields.items() if not field.is_global}
    by_cell: dict[str, Any] = {}
    for name, output in outputs.items():
        values, is_per_cell = _values(state, name, output, cells)
        (by_cell if is_per_cell else by_node)[name] = values
    return _mesh(state).points, cells, by_node, by_cell


def plot(state: Readable, output: Any, path: Any, deform: Any = ..., **options: Any) -> Any:
    from fem.plot import draw

    fields, space = state.setup.system.unknowns.fields, _mesh(state).points.shape[1]
    if deform is ...:
        deform = "u" if "u" in fields and fields["u"].site_shape == (space,) else None
    if output is None:
        output = deform or next(name for name, field in fields.items() if not field.is_global)
    label = output if isinstance(output, str) else name_of(output) if callable(output) else None
    cells = _cells(state)
    values, is_per_cell = _values(state, label or "the values", output, cells)
    options = {"label": label, "path": path, "per_cell": is_per_cell} | options
    motion = split(state[deform])[0] if deform else None
    return draw(_mesh(state).points, cells, motion, values, **options)


def _mesh(state: Readable) -> Mesh:
    """Files and pictures take the numbers alone, inside a derivative too."""
    return state.setup.system.structure.mesh


def _cells(state: Readable) -> list[tuple[str, np.ndarray]]:
    """The mesh's cells, then the other elements that reach nodes which those do not."""
    cells = list(_mesh(state).cells.items())
    shown = np.zeros(len(_mesh(state).points), bool)
    for _, rows in cells:
        shown[rows] = True
    topologies = state.setup.system.structure.topologies
    for topology in sorted(topologies, key=lambda t: -t.cell.dim if t.cell else -1):
        rows, kind = topology.cells, topology.cell.name if topology.cell else "line"
        if (topology.cell or rows.shape[1] == 2) and not shown[rows].all():
            cells.append((kind, rows))
            shown[rows] = True
    return cells


def _values(state: Readable, name: str, output: Any, cells: list) -> tuple[np.ndarray, bool]:
    """The array for an output, and whether it goes by cell."""
    field = state.setup.system.unknowns.fields.get(output) if isinstance(output, str) else None
    if field is not None and field.shape is None:  # other shape functions have coefficients
        return split(state[output])[0], False
    if isinstance(output, str) or callable(output):
        return split(state.at_nodes(output))[0], False
    values = np.asarray(output.value if isinstance(output, Parameter) else split(output)[0])
    counts = {"node": len(_mesh(state).points), "cell": sum(map(len, _mesh(state).cells.values()))}
    layouts = [output.layout] if isinstance(output, Parameter) else list(counts)
    fitting = [layout for layout in layouts if values.shape[:1] == (counts[layout],)]
    if len(fitting) != 1:
        remedy = "mark it with fem.per_node or fem.per_cell" if fitting else "give a row for each"
        raise ValueError(
            f"{name!r} has the shape {values.shape}, and the mesh has {counts['node']} nodes and"
            f" {counts['cell']} cells; {remedy}"
        )
    if fitting == ["node"]:
        return values, False
    further = sum(len(rows) for _, rows in cells) - len(values)
    if further:
        values = np.concatenate([values, np.full((further, *values.shape[1:]), np.nan)])
    return values, True
