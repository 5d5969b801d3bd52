"""Putting a term on a selection: what `on=` and the parameters mean for each type of cell."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from fem.assembly.block import Block
from fem.assembly.spaces import Space
from fem.assembly.topology import Topology
from fem.basis import CellType, cell
from fem.errors import TermError
from fem.mesh import Mesh, Region
from fem.mesh.checks import checked_indices, frozen
from fem.terms.definition import Definition, Requests
from fem.terms.local import Local, check_parameters, is_curved_solid, key, requests_of
from fem.terms.parameters import Parameter, parameter


class Part(NamedTuple):
    """Selected elements of one type, which is None for bare connectivity."""

    cell: CellType | None
    cells: np.ndarray
    numbers: np.ndarray
    on_mesh_cells: bool


def select(mesh: Mesh, definition: Definition, on: Any) -> list[Part]:
    if isinstance(on, np.ndarray | list | tuple):
        if not definition.per_element:
            raise TermError(
                f"{definition.label} is a density, and needs cells of a known type: on= takes a"
                " set's name, a predicate or fem.faces(...). An array of nodes is for @fem.element"
            )
        cells = checked_indices(on, len(mesh.points), "on=")
        if cells.ndim != 2 or not cells.size:
            raise ValueError(
                f"on= must have a row of nodes for each element, but has the shape {cells.shape}"
            )
        return [
            Part(None, frozen(np.array(cells, np.int32, order="C")), np.arange(len(cells)), False)
        ]
    region, parts, start = mesh.select(on), [], 0
    if definition.kind != "output":
        mesh.warn_if_tangled(region)
    for name, cells in region.cells.items():
        numbers = region.numbers[name] if region.numbers else start + np.arange(len(cells))
        cells = np.ascontiguousarray(cells, np.int32)
        parts.append(Part(cell(name), cells, numbers, region.numbers is not None))
        start += len(cells)
    return parts


def parameters_by_part(
    mesh: Mesh, parts: list[Part], given: Mapping[str, Any]
) -> list[dict[str, Parameter]]:
    """The parameters for each part, per-cell ones being cut down to the part's elements."""
    whole = {name: parameter(name, v, keep_derivatives=True) for name, v in given.items()}
    cut = {name: _by_part(mesh, parts, name, p) for name, p in whole.items()}
    return [{name: values[n] for name, values in cut.items()} for n in range(len(parts))]


def _by_part(mesh: Mesh, parts: list[Part], name: str, given: Parameter) -> list[Parameter]:
    if given.layout == "node" and len(given.value) != len(mesh.points):
        raise TermError(
            f"the per-node parameter {name!r} has {len(given.value)} rows, but the mesh has"
            f" {len(mesh.points)} nodes"
        )
    if given.layout != "cell":
        return [given] * len(parts)
    whole, selected = sum(map(len, mesh.cells.values())), sum(len(part.cells) for part in parts)
    first, count = parts[0], len(given.value)
    are_faces = first.cell is not None and first.cell.dim == mesh.dim - 1
    if count == (whole if first.on_mesh_cells else selected):
        return [given.take(part.numbers) for part in parts]
    if count == whole and are_faces:
        return [given.take(_owners(mesh, part)[0]) for part in parts]
    options = [f"the mesh has {whole} cells"] if first.on_mesh_cells or are_faces else []
    options += [] if first.on_mesh_cells else [f"on= gives {selected} elements"]
    raise TermError(
        f"the per-cell parameter {name!r} has {count} rows, but {' and '.join(options)}"
    )


def _owners(mesh: Mesh, part: Part) -> tuple[np.ndarray, np.ndarray]:
    assert part.cell is not None
    return mesh.owners(Region(part.cell.dim, {part.cell.name: part.cells}))[part.cell.name]


def bind(
    name: str,
    spaces: Mapping[str, Space],
    definition: Definition,
    part: Part,
    parameters: Mapping[str, Parameter],
    degree: int | None,
    known: Iterable[Topology] = (),
    scattered: np.ndarray | None = None,
) -> Block:
    """A parameter named like a history variable is its initial value. An equal topology among
    the `known` ones is used again, with all that has been worked out for it."""
    mesh = next(iter(spaces.values())).mesh
    space, fields = mesh.points.shape[1], {x: s.field for x, s in spaces.items()}
    data = {
        key(x, "initial"): _initial(definition, x, p)
        for x, p in parameters.items()
        if x in definition.history
    }
    tracked = {
        key(x, "initial" * (x in definition.history)): p.tracked
        for x, p in parameters.items()
        if p.tracked is not None
    }
    parameters = {x: p for x, p in parameters.items() if x not in definition.history}
    requests = requests_of(definition, fields, parameters, part.cell, space)
    check_parameters(definition, parameters, part.cell, lambda: mesh.points[part.cells])
    topology = _topology(spaces, definition, requests, part)
    topology = next((other for other in known if other.matches(topology)), topology)
    placed = (part.cell, space, part.cells.shape[1], topology.columns, degree, scattered)
    curved = degree is None and is_curved_solid(mesh.points, part.cell, part.cells)
    local = Local(definition, requests, fields, parameters, *placed, curved)
    data |= {x: p.value for x, p in parameters.items() if p.layout != "static"}
    if "normal" in local.reads:
        data["normal"] = _end_normals(mesh, part)
    return Block(name, mesh, local, topology, part.numbers, part.on_mesh_cells, data, tracked)


def _initial(definition: Definition, name: str, given: Parameter) -> np.ndarray:
    shape = definition.history[name].shape
    if given.layout not in ("uniform", "cell") or given.shape != shape:
        raise TermError(
            f"the initial {name!r} is one value of shape {shape}, or fem.per_cell of those"
        )
    return given.value if given.layout == "cell" else given.value[None]


def _topology(
    spaces: Mapping[str, Space], definition: Definition, requests: Requests, part: Part
) -> Topology:
    asked, sites = requests.every.values(), {}
    if stray := [name for name in definition.nodes if name not in spaces]:
        raise TermError(f"nodes= of {definition.label} names {stray[0]!r}, which is not a field")
    for name, space in spaces.items():
        if any(request.name == name for request in asked):
            rows = space.sites(part.cell, part.cells, add=definition.kind != "output")
            if name in definition.nodes:
                what = f"nodes= of {definition.label}"
                rows = rows[:, checked_indices(definition.nodes[name], rows.shape[1], what)]
            if rows is not part.cells and rows.min() < 0:
                raise TermError(f"{definition.label} asks for {name!r} where no term uses it")
            sites[name] = rows
    unknown = tuple(x for x in sites if any(r.name == x and r.variant != "old" for r in asked))
    return Topology(next(iter(spaces.values())).mesh.points, part.cell, part.cells, sites, unknown)


def _end_normals(mesh: Mesh, part: Part) -> np.ndarray:
    """On a line, the boundary is points, whose normals come from the cells behind them."""
    middles = np.concatenate(
        [mesh.points[rows[:, :2]].mean(axis=1) for rows in mesh.cells.values()]
    )
    return np.sign(mesh.points[part.cells[:, 0]] - middles[_owners(mesh, part)[0]])
