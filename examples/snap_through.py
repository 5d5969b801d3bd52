"""Push a shallow rubber arch until it turns inside out. Writes results/snap_through.png.

The symmetric path loops through six limit points, but a real arch leaves it before the first, at a
bifurcation, and snaps through lopsided.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import fem


@fem.density
def rubber(grad_u, mu, lam):
    F = np.eye(2) + grad_u
    lnJ = np.log(np.linalg.det(F))
    return mu / 2 * (np.sum(F * F) - 2) - mu * lnJ + lam / 2 * lnJ**2


span, rise, depth = 100.0, 8.0, 2.0  # mm
strip = fem.box((40, 2), size=(span, depth), cell="quad9")
mesh = fem.transform(strip, lambda X: [X[0], X[1] + rise * np.sin(np.pi * X[0] / span)])
left, crown, right = (
    np.linalg.norm(strip.points - [x, depth / 2], axis=1).argmin() for x in (0, span / 2, span)
)
model = fem.Model(mesh, u=2)
model.add(rubber, mu=100.0, lam=400.0)  # MPa
model.fix("u", on=[left, right])
model.load("u", on=[crown], value=[0, -1])


def deflection(state):
    return -state["u"][crown, 1]


def is_inverted(state):
    return deflection(state) > 2.1 * rise


symmetric = fem.follow(model, is_inverted)
fork, join = symmetric.bifurcations[0], symmetric.bifurcations[-1]
sways = []


def leans_the_other_way(state):
    """The lopsided branch crosses the symmetric path again at `join`."""
    sways.append(state["u"][crown, 0])
    return deflection(state) > rise and sways[-1] * max(sways, key=abs) < 0


lopsided = fem.follow(model, leans_the_other_way, start=fork, switch=True)

print("limit loads, N/mm:", [round(state.t, 4) for state in symmetric.limits])
print(f"the arch buckles sideways at {fork.t:.4f} N/mm, {deflection(fork):.3f} mm down")

figure = Figure(figsize=(10, 3.8), layout="constrained")
graph, shapes = figure.subplots(1, 2)
symmetric.plot(deflection, ax=graph, xlabel="crown deflection, mm", ylabel="force, N/mm")
branch = [*list(lopsided)[:-1], join]
graph.plot(list(map(deflection, branch)), [state.t for state in branch], label="lopsided branch")
graph.legend(frameon=False)
axis = np.flatnonzero(np.isclose(strip.points[:, 1], depth / 2))
axis = axis[strip.points[axis, 0].argsort()]
(halfway,) = lopsided.where(lambda state: deflection(state) - rise)
for state, label in (symmetric[0], "at rest"), (halfway, "halfway"), (symmetric[-1], "inverted"):
    shapes.plot(*(mesh.points + state["u"])[axis].T, linewidth=4, label=label)
shapes.set(aspect=3, xlabel="x, mm", ylabel="y, mm")
shapes.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
Path("results").mkdir(exist_ok=True)
figure.savefig("results/snap_through.png", dpi=90)
print("wrote results/snap_through.png")
