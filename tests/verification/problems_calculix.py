"""The same meshes, materials and steps in another program."""

import itertools
import json

import numpy as np
from verification import calculix
from verification.harness import Row, problem

import fem
from fem import library as lib

THEIRS = json.loads(calculix.DATA.read_text())
MATERIALS = {
    "linear": (lib.elastic, {}),
    "large deformation": (lib.st_venant_kirchhoff, {}),
    "plastic": (lib.j2, {"yield_stress": calculix.YIELD, "hardening": calculix.HARDENING}),
}


@problem("Other programs", "Cantilevers of quadratic solids", f"CalculiX {THEIRS['version']}")
def cantilevers():
    """The displacement that differs most, over all nodes, against the largest one."""
    for cell, (case, (force, steps)) in itertools.product(calculix.CELLS, calculix.CASES.items()):
        model, (material, more) = fem.Model(calculix.cantilever(cell), u=3), MATERIALS[case]
        model.add(material, E=calculix.E, nu=calculix.NU, **more)
        model.fix("u", on="xmin")
        model.load("u", on="xmax", value=np.array(force) / len(model.mesh.select_nodes("xmax")))
        state, theirs = fem.solve(model, steps=steps), np.array(THEIRS[f"{cell}, {case}"])
        assert case != "plastic" or state.per_cell("plastic_strain").max() > 1e-3
        assert case != "large deformation" or abs(theirs).max() > 1.5
        worst = abs(state["u"] - theirs).argmax()
        ours = state["u"].flat[worst]
        yield Row(f"{cell}, {case}", theirs.flat[worst], ours, 1e-4, abs(theirs).max())
