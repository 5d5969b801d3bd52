"""Pinch a thin hemisphere until it folds. Writes results/pinched_shell.vtu and .png."""

from pathlib import Path

import numpy as np

import fem
from fem import library


def on_sphere(X):
    longitude, latitude = np.radians(X)
    ring = 10 * np.cos(latitude)
    return [ring * np.cos(longitude), ring * np.sin(longitude), 10 * np.sin(latitude)]


halves = [fem.box((40, 20), size=(180, 72), origin=(start, 0)) for start in (0, 180)]
mesh = fem.merge(*(fem.transform(half, on_sphere) for half in halves))

model = fem.Model(mesh, u=3, R=fem.Rotation())
model.add(library.shell, E=6.825e7, nu=0.3, thickness=0.04)

pulled = mesh.select_nodes(lambda X: np.isclose(abs(X[0]), 10))
pushed = mesh.select_nodes(lambda X: np.isclose(abs(X[1]), 10))
model.load("u", on=pulled, value=40 * mesh.points[pulled])
model.load("u", on=pushed, value=-40 * mesh.points[pushed])
model.fix("u", on=lambda X: abs(X[0]) < 1e-9, components="x")
model.fix("u", on=lambda X: abs(X[1]) < 1e-9, components="y")
model.fix("u", on=pulled, components="z")
state = fem.solve(model, steps=5)

print(f"pulled out by {abs(state['u'][pulled[0], 0]):.3f} (published: 4.067)")
print(f"pushed in by {abs(state['u'][pushed[0], 1]):.3f} (published: 8.178)")

results = Path("results")
results.mkdir(exist_ok=True)
state.write(results / "pinched_shell.vtu", von_mises="von_mises")
options = {"label": "von Mises stress", "limits": (0, 5e5), "view": (25, -35)}
state.plot("von_mises", path=results / "pinched_shell.png", **options)
