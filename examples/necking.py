"""A steel bar pulled until it necks: plasticity at finite strain, in axisymmetry."""

from pathlib import Path

import matplotlib.pyplot as plt

import fem
from fem import library


def tapered(X):
    """A quarter of the bar's section, in mm, a little thinner and more finely meshed at y = 0."""
    along = X[1] * (0.25 + 0.75 * X[1] ** 2)
    return [X[0] * 6.413 * (0.982 + 0.018 * along), 26.667 * along]


model = fem.Model(fem.transform(fem.box((6, 24), cell="quad8"), tapered), u=2)
steel = {"E": 206900, "nu": 0.29, "yield_stress": 450}
hardening = {"hardening": 129.24, "saturation": 265, "rate": 16.93}
model.add(
    library.solid(library.finite_j2, plane="axisymmetric"), quadrature=3, **steel, **hardening
)
model.fix("u", on="xmin", components="x")
model.fix("u", on="ymin", components="y")
model.fix("u", on="ymax", to=lambda X, t: t, components="y")

states = []
final = fem.solve(model, steps=70, to=7, each_step=states.append)
forces = [state.reaction("u", on="ymax")[1] / 1000 for state in states]
print(f"peak force {max(forces):.1f} kN; the neck shrinks by {-final['u'][:, 0].min():.2f} mm")

figure, (left, right) = plt.subplots(
    1, 2, figsize=(8, 4), width_ratios=(1, 2), layout="constrained"
)
final.plot("plastic_strain", ax=left, label="plastic strain")
right.plot([0, *(state.t for state in states)], [0, *forces])
right.set(xlabel="pull, mm", ylabel="force, kN")
Path("results").mkdir(exist_ok=True)
figure.savefig("results/necking.png")
