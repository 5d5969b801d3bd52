"""Small and real files against counts, measures and sets that were found by other programs."""

import json
from pathlib import Path

import numpy as np
import pytest

from fem.basis import cell
from fem.io import MeshFileError, read
from fem.mesh import Region

SMALL = Path(__file__).parent / "files"
REAL = Path(__file__).parents[2].parent / "shared" / "meshes"


def catalogue(folder):
    index = folder / "index.json"
    entries = json.loads(index.read_text())["files"] if index.exists() else []
    return [pytest.param(folder / entry["file"], entry, id=entry["file"]) for entry in entries]


def check_set(mesh, expected):
    group = mesh.sets[expected["name"] or str(expected["tag"])]
    if expected["kind"] == "nodes":
        centres = mesh.points[group.nodes]
    else:
        dim = expected["dim"]
        lower = {name: rows for name, rows in group.lower.items() if cell(name).dim == dim}
        region = mesh.region_of(group.cells) if dim == mesh.dim else Region(dim, lower)
        centres = np.concatenate([mesh.points[rows].mean(axis=1) for rows in region.cells.values()])
        if dim and "measure" in expected:
            assert mesh.measure(region) == pytest.approx(expected["measure"], rel=1e-6)
    assert len(centres) == expected["size"]
    if "centre" in expected:
        size = np.abs(mesh.points).max()
        assert centres.mean(axis=0) == pytest.approx(expected["centre"], abs=1e-6 * size)


@pytest.mark.parametrize(("path", "expected"), catalogue(SMALL) + catalogue(REAL))
def test_file_matches_its_index(path, expected, capfd):
    if path.name == "gmsh41_no_surface_group.msh":
        with pytest.raises(MeshFileError, match=r"no_surface_group.*Physical Surface"):
            read(path)
    mesh = read(path, dim=3, cell_dim=expected["dim"])
    assert capfd.readouterr() == ("", "")
    assert len(mesh.points) == expected["nodes"]
    assert len(mesh.points) - len(mesh.select().nodes) == expected["unused_nodes"]
    counts = {name: len(rows) for name, rows in {**mesh.cells, **mesh.lower}.items()}
    assert counts == expected["cells"]
    folded = np.flatnonzero(mesh.quality() == 0)
    assert len(folded) == expected.get("tangled_cells", 0)
    assert set(mesh.tangled) <= set(folded)
    assert mesh.measure() == pytest.approx(expected["measure"], rel=1e-6)
    for entry in expected["sets"]:
        check_set(mesh, entry)
    names = {entry["name"] or str(entry["tag"]) for entry in expected["sets"]}
    assert {name for name in mesh.sets if "=" not in name} == names
    assert set(mesh.element_types) <= {
        n.upper() for n in expected.get("element_types", mesh.element_types)
    }


@pytest.mark.parametrize(("path", "expected"), catalogue(SMALL) + catalogue(REAL))
def test_only_flat_meshes_lose_z(path, expected):
    mesh = read(path, cell_dim=expected["dim"])
    low, high = np.array(expected["bounding_box"])
    space = 2 if low[2] == high[2] else 3
    used = mesh.points[mesh.select().nodes]
    assert mesh.points.shape[1] == space
    size = np.abs([low, high]).max()
    assert used.min(axis=0) == pytest.approx(low[:space], abs=1e-6 * size)
    assert used.max(axis=0) == pytest.approx(high[:space], abs=1e-6 * size)
