"""Cantilevers that CalculiX solves too. To make its numbers again, from the `tests` folder:

python -m verification.calculix PATH_TO_CCX
"""

import itertools
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import fem

DATA = Path(__file__).with_name("calculix.json")
CELLS = {"tetra10": "C3D10", "hexahedron20": "C3D20"}
E, NU, YIELD, HARDENING = 200e3, 0.3, 250.0, 20e3
CASES = {  # the force at the free end, and the number of steps
    "linear": ([100.0, 30.0, -50.0], 1),
    "large deformation": ([0.0, 400.0, -900.0], 10),
    "plastic": ([60.0, 4.0, -16.0], 10),
}


def cantilever(cell):
    return fem.box((6, 2, 2), size=(6, 1.2, 1), cell=cell)


def deck(cell, case):
    """The force is shared equally among the end's nodes."""
    mesh, (force, steps) = cantilever(cell), CASES[case]
    end = mesh.select_nodes("xmax") + 1
    lines = ["*NODE, NSET=ALL"]
    lines += [f"{n}, {x:.12g}, {y:.12g}, {z:.12g}" for n, (x, y, z) in enumerate(mesh.points, 1)]
    lines.append(f"*ELEMENT, TYPE={CELLS[cell]}, ELSET=BODY")
    for number, nodes in enumerate(mesh.cells[cell] + 1, 1):
        words = [str(x) for x in (number, *nodes)]
        lines.append(",\n".join(", ".join(words[n : n + 16]) for n in range(0, len(words), 16)))
    lines += ["*MATERIAL, NAME=STEEL", "*ELASTIC", f"{E}, {NU}"]
    lines += ["*PLASTIC", f"{YIELD}, 0", f"{YIELD + HARDENING}, 1"] * (case == "plastic")
    lines += ["*SOLID SECTION, ELSET=BODY, MATERIAL=STEEL", "*BOUNDARY"]
    lines += [f"{node}, 1, 3" for node in mesh.select_nodes("xmin") + 1]
    lines += ["*STEP" + ", NLGEOM" * (case == "large deformation"), "*CONTROLS, PARAMETERS=FIELD"]
    lines += ["1e-7, 1e-7", "*CONTROLS, PARAMETERS=TIME INCREMENTATION", "40, 40, 40, 60"]
    lines += ["*STATIC, DIRECT", f"{1 / steps}, 1", "*CLOAD"]
    lines += [f"{n}, {i}, {f / len(end):.12g}" for n in end for i, f in enumerate(force, 1)]
    return "\n".join([*lines, "*NODE PRINT, NSET=ALL", "U", "*END STEP", ""])


def run(program, cell, case):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job.inp").write_text(deck(cell, case))
        log = subprocess.run(
            [program, "job"], cwd=folder, check=True, capture_output=True, text=True
        )
        heading, *rows = Path(folder, "job.dat").read_text().split("displacements")[-1].splitlines()
    assert float(heading.split()[-1]) == 1, log.stdout[-2000:]
    return np.loadtxt(rows)[:, 1:].tolist(), re.search(r"Version ([\d.]+\d)", log.stdout)[1]


if __name__ == "__main__":
    results = {}
    for cell, case in itertools.product(CELLS, CASES):
        results[f"{cell}, {case}"], results["version"] = run(sys.argv[1], cell, case)
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in results.items()]
    DATA.write_text("{\n" + ",\n".join(lines) + "\n}\n")
