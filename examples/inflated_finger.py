"""A soft robot's finger: rubber chambers on a stiffer strip, which curls when it is inflated."""

from pathlib import Path

import numpy as np

import fem
from fem import library

CHAMBERS = 6  # each takes 5 mm: a wall, 2 mm of air, a wall and a gap

block = fem.box((5 * CHAMBERS - 1, 4, 8), size=(5 * CHAMBERS - 1, 4, 8))  # half the width, in mm
cells = block.cells["hexahedron"]
x, y, z = block.points[cells].mean(axis=1).T
air = (abs(x % 5 - 2) < 1) & (y < 3) & (abs(z - 4) < 3)
gaps = (x % 5 > 4) & (z > 2)
mesh = fem.Mesh(block.points, {"hexahedron": cells[~air & ~gaps]}).with_order(2, serendipity=True)


def on_chamber_wall(X):
    return 1 <= X[0] % 5 <= 3 and X[1] <= 3 and 1 <= X[2] <= 7


model = fem.Model(mesh, u=3)
model.add(library.yeoh, on=lambda X: X[2] >= 1, c10=0.11, c20=0.02, c30=0, kappa=10, quadrature=3)
model.add(library.neo_hooke, on=lambda X: X[2] <= 1, mu=1.0, lam=10.0)  # megapascals
model.add(library.pressure, on=fem.faces(on_chamber_wall), value=0.03)
model.fix("u", on=lambda X: X[0] == 0 and X[2] <= 2)
model.fix("u", on=lambda X: X[1] == 0, components="y")
state = fem.solve(model, steps=4)

print("tip displacement, mm:", np.round(state.at("u", [5 * CHAMBERS - 1, 0, 0]), 2))
Path("results").mkdir(exist_ok=True)
state.plot("von_mises", path="results/inflated_finger.png", label="von Mises stress, MPa")
