"""To and from meshio and PyVista, and the formats that meshio reads right."""

import io
import warnings
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from fem.basis import CELL_NAMES, cell
from fem.io.draft import Draft, split_by
from fem.io.errors import refusal, require
from fem.io.results import Cells, Fields, prepare
from fem.mesh import Mesh
from fem.mesh.regions import join


def _meshio() -> Any:
    import meshio

    for name in ("wedge15", "pyramid13"):  # missing from its table, which raises a KeyError
        meshio._mesh.topological_dimension.setdefault(name, 3)
    return meshio


def to_meshio(
    points: Any, cells: Cells, point_data: Fields = None, cell_data: Fields = None
) -> Any:
    """A `meshio.Mesh`, with three coordinates and flat tensors as its writers need."""
    results = prepare(points, cells, point_data, cell_data)
    ends = np.cumsum([len(rows) for _, rows in results.cells])[:-1]
    by_block = {name: np.split(values, ends) for name, values in results.cell_data.items()}
    return _meshio().Mesh(results.points, results.cells, results.point_data, by_block)


def to_pyvista(
    points: Any, cells: Cells, point_data: Fields = None, cell_data: Fields = None
) -> Any:
    """A `pyvista.UnstructuredGrid`."""
    pyvista = require("pyvista", "pyvista", "to_pyvista")
    results = prepare(points, cells, point_data, cell_data)
    sizes = results.sizes()
    listed = np.insert(results.connectivity().astype(np.int64), np.cumsum(sizes) - sizes, sizes)
    grid = pyvista.UnstructuredGrid(listed, results.types(), results.points)
    for target, fields in (
        (grid.point_data, results.point_data),
        (grid.cell_data, results.cell_data),
    ):
        for name, values in fields.items():
            target[name] = values.copy()
    return grid


def from_meshio(mesh: Any, dim: int | None = None) -> Mesh:
    """A `Mesh` with the cells, sets and integer cell fields of a `meshio.Mesh`."""
    return _draft(mesh, "the meshio.Mesh").finish(dim)


def read(path: Path) -> Draft:
    suffix = path.suffix.lower()[1:]
    reader = getattr(_meshio(), "medit" if suffix == "meshb" else suffix).read
    said = io.StringIO()
    with redirect_stderr(said), redirect_stdout(said), warnings.catch_warnings(action="ignore"):
        mesh = reader(str(path))
    # meshio only prints that it skipped cells, or that the file ended early.
    complaint = " ".join(said.getvalue().split())
    if "cannot handle" in complaint or "End-of-file" in complaint:
        raise refusal(path, f"{complaint} Export the whole mesh, with cells of order 1 or 2")
    return _draft(mesh, path)


def _draft(mesh: Any, source: Path | str) -> Draft:
    draft = Draft(source)
    draft.add_nodes(np.asarray(mesh.points, dtype=float))
    for block in mesh.cells:
        if block.type not in CELL_NAMES:
            cause = f"cells of type {block.type} are not supported"
            raise refusal(source, f"{cause}; use {', '.join(CELL_NAMES)}")
    if "gmsh:physical" in mesh.cell_data:
        numbers = _add_physical(draft, mesh)
    else:
        numbers = [draft.add_elements(block.type, block.data) for block in mesh.cells]
    for name, nodes in mesh.point_sets.items():
        draft.node_sets[name].append(np.asarray(nodes))
    for name, members in mesh.cell_sets.items():
        for block, some in zip(numbers, members):
            if some is not None and len(some) and name != "gmsh:bounding_entities":
                draft.element_sets[name].append(block[np.asarray(some)])
    for field, values in mesh.cell_data.items():
        if field == "medit:ref":
            for tag, members in split_by(np.concatenate(values), np.concatenate(numbers)):
                draft.element_sets[str(tag)].append(members)
        elif not field.startswith(("gmsh:", "obj:")):
            draft.add_tags(field, np.concatenate(values), np.concatenate(numbers))
    return draft


def _add_physical(draft: Draft, mesh: Any) -> list[np.ndarray]:
    """Add the cells and groups of a mesh that came from Gmsh; returns each block's numbers."""
    names = {tuple(np.ravel(key).tolist()): name for name, key in mesh.field_data.items()}
    types = [block.type for block in mesh.cells]
    tags, numbers = join(zip(types, mesh.cell_data["gmsh:physical"])), {}
    for name, rows in join((block.type, block.data) for block in mesh.cells).items():
        labels = draft.element_count + np.arange(len(rows))
        numbers[name] = draft.add_once(name, rows, labels, tags[name])
        for tag, members in split_by(tags[name], numbers[name]):
            draft.element_sets[names.get((tag, cell(name).dim), str(tag))].append(members)
    by_block = []
    for block in mesh.cells:
        mine, numbers[block.type] = np.split(
            numbers.get(block.type, np.zeros(0, int)), [len(block)]
        )
        by_block.append(mine)
    return by_block
