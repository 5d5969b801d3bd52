"""On each real solid mesh, a linear field given on the boundary is reproduced inside."""

import json
from pathlib import Path

import numpy as np
import pytest

import fem

ROOT = Path(__file__).parents[2]
REAL = ROOT.parent / "shared" / "meshes"
GRADIENT = 1e-3 * np.array([[1, 2, -1], [0.5, -2, 3], [-1.5, 1, 1]])


def solids():
    index = REAL / "index.json"
    entries = json.loads(index.read_text())["files"] if index.exists() else []
    paths = [REAL / entry["file"] for entry in entries if entry["dim"] == 3]
    return [pytest.param(path, id=path.name) for path in [ROOT / "meshes" / "bracket.msh", *paths]]


@fem.density
def elastic(grad_u):
    strain = (grad_u + grad_u.T) / 2
    return np.sum(strain * strain) + np.trace(strain) ** 2


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the Jacobian changes sign")
@pytest.mark.parametrize("path", solids())
def test_patch(path):
    mesh = fem.read(path)
    model = fem.Model(mesh, u=3)
    model.add(elastic)
    model.fix("u", on=fem.faces(), to=lambda X, t: GRADIENT @ X)
    used = mesh.select().nodes
    expected = mesh.points[used] @ GRADIENT.T
    found = fem.solve(model, rtol=1e-11)["u"][used]
    assert np.abs(found - expected).max() < 1e-8 * np.abs(expected).max()
