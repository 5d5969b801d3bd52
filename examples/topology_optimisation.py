"""The stiffest half MBB beam for half the material. Writes results/topology_optimisation.png.

The filter and the update are those of Andreassen et al. (2011). The gradient is `fado`'s.
"""

from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

import fado
import fem

COUNTS, VOLUME, RADIUS = (60, 20), 0.5, 2.4
mesh = fem.box(COUNTS, size=COUNTS, cell="quad")
loaded = COUNTS[1]  # the node at the top left


@fem.density
def plane_stress(grad_u, E, nu=0.3):
    strain = (grad_u + grad_u.T) / 2
    return E / (2 + 2 * nu) * (np.sum(strain * strain) + nu / (1 - nu) * np.trace(strain) ** 2)


model = fem.Model(mesh, u=2)
model.fix("u", on="xmin", components="x")
model.fix("u", on=lambda X: X[0] == COUNTS[0] and X[1] == 0, components="y")
model.load("u", on=[loaded], value=[0, -1])


def compliance(density):
    model.add(plane_stress, E=fem.per_cell(1e-9 + density**3 * (1 - 1e-9)), name="material")
    return -fem.solve(model, progress=False)["u"][loaded, 1]


centres = KDTree(mesh.points[mesh.cells["quad"]].mean(axis=1))
weights = centres.sparse_distance_matrix(centres, RADIUS, output_type="coo_matrix")
weights.data = RADIUS - weights.data


def improved(density, slopes):
    """The optimality criterion, with its multiplier found by bisection on the volume."""
    slopes = weights @ (density * slopes) / (np.maximum(1e-3, density) * (weights @ density**0))
    lowest, highest = np.maximum(density - 0.2, 0), np.minimum(density + 0.2, 1)
    low, high = 0.0, 1e9
    while high - low > 1e-3 * (low + high):
        middle = (low + high) / 2
        new = np.clip(density * np.sqrt(np.maximum(-slopes, 0) / middle), lowest, highest)
        low, high = (middle, high) if new.mean() > VOLUME else (low, middle)
    return new


density, change, values = np.full(np.prod(COUNTS), VOLUME), 1.0, []
while change > 0.01:
    value, slopes = fado.value_and_grad(compliance)(density)
    values.append(value)
    density, last = improved(density, slopes), density
    change = abs(density - last).max()

path = Path("results") / "topology_optimisation.png"
path.parent.mkdir(exist_ok=True)
model.state().plot(fem.per_cell(density), path=path, label="density", cmap="gray_r")
print(f"compliance {values[0]:.3f} -> {values[-1]:.4f} in {len(values)} iterations; wrote {path}")
