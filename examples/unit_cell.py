"""A periodic cell of rubber round a stiff fibre: its mean stiffness, then a large shear.

Writes results/unit_cell.png.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import fem

RADIUS, SHEAR = 0.3, 0.5


@fem.density
def rubber(grad_u, mu):
    F = np.eye(2) + grad_u
    lnJ = np.log(np.linalg.det(F))
    return mu / 2 * (np.sum(F * F) - 2) - mu * lnJ + 2 * mu * lnJ**2


def round_fibre(X):
    """Bend a grid so that the square half-way out becomes a circle, and the sides stay."""
    x = X - 0.5
    level, length = abs(x).max(), max(np.linalg.norm(x), 1e-9)
    roundness = np.interp(level, [0, 0.25, 0.5], [0, 1, 0])
    size = np.interp(level, [0, 0.25, 0.5], [0, RADIUS, 0.5]) / max(level, 1e-9)
    return x * size * (1 + roundness * (level / length - 1))


grid = fem.box((24, 24), cell="triangle")
fibre = abs(grid.points[grid.cells["triangle"]].mean(axis=1) - 0.5).max(axis=1) < 0.25
mesh = fem.transform(grid, round_fibre).with_order(2)

model = fem.Model(mesh, u=2)
model.add(rubber, mu=fem.per_cell(np.where(fibre, 10.0, 1.0)))
model.periodic("u", strain=[[0, SHEAR], [0, 0]])
model.fix("u", on=lambda X: np.linalg.norm(X) < 1e-9)  # the cell as a whole could still drift

C = fem.homogenise(model)
print(f"mean stiffness: C11 {C[0, 0, 0, 0]:.4f}, C12 {C[0, 0, 1, 1]:.4f}, C66 {C[0, 1, 0, 1]:.4f}")

stresses = [np.zeros((2, 2))]
state = fem.solve(model, steps=10, each_step=lambda state: stresses.append(state.mean_stress()))
print("mean first Piola-Kirchhoff stress at the end:", stresses[-1].round(4).tolist())

figure, (left, right) = plt.subplots(
    1, 2, figsize=(10, 4), layout="constrained", width_ratios=(3, 2)
)
state.plot(lambda grad_u: grad_u[0, 1], ax=left, label="local shear", edges=False)
shears = np.linspace(0, SHEAR, len(stresses))
right.plot(shears, C[0, 1, 0, 1] * shears, "--", color="0.3", label="from the mean stiffness")
right.plot(shears, np.array(stresses)[:, 0, 1], "o", markersize=4, label="shear stress")
right.plot(shears, np.array(stresses)[:, 1, 1], "s", markersize=4, label="normal stress")
right.set(xlabel="mean shear", ylabel="mean stress")
right.legend()
Path("results").mkdir(exist_ok=True)
figure.savefig("results/unit_cell.png", dpi=90)
