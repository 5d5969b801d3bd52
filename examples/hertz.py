"""Press a steel cylinder on a rigid plane, and compare the pressure with Hertz's ellipse.

Nothing holds the cylinder up but the contact. Writes results/hertz.png.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import fem
from fem import library

RADIUS, E, NU, FORCE = 10.0, 210_000.0, 0.3, 500.0  # mm, MPa, and N for each mm of length


def to_disc(X):
    """The unit square to a quarter disc that touches the origin, where its cells are smallest."""
    a, b = np.sinh(6 * X) / np.sinh(6) - [0, 1]
    point = np.array([a * np.sqrt(1 - 0.4 * b**2), b * np.sqrt(1 - 0.4 * a**2)])
    outer = max(a, -b)
    rounded = 1 + outer**2 * (outer / max(np.linalg.norm(point), 1e-9) - 1)
    return RADIUS * (rounded * point + [0, 1])


def shear_stress(grad_u):
    strain = (grad_u + grad_u.T) / 2
    return E / (1 + NU) * np.hypot((strain[0, 0] - strain[1, 1]) / 2, strain[0, 1])


mesh = fem.transform(fem.box((64, 64)), to_disc)
model = fem.Model(mesh, u=2)
model.add(library.solid(library.elastic, plane="strain"), E=E, nu=NU)
model.add(library.dead_pressure, on="ymax", value=FORCE / (2 * RADIUS))
model.fix("u", on="xmin", components="x")
model.contact("u", on="ymin", against=lambda x: x[1])
state = fem.solve(model)

contact, rim = state.contact(), mesh.select_nodes("ymin")
half_width = np.sqrt(4 * FORCE * RADIUS * (1 - NU**2) / (np.pi * E))
peak = 2 * FORCE / (np.pi * half_width)
print(f"peak pressure {contact.pressure.max():.1f} MPa; Hertz has {peak:.1f}")
print(f"last node in contact at {mesh.points[contact.pressure > 0, 0].max():.4f} mm;", end=" ")
print(f"Hertz's half-width is {half_width:.4f}")
print(f"deepest penetration {max(0, -np.nanmin(contact.gap)):.0e} mm")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
x = half_width * np.sin(np.linspace(0, np.pi / 2))
left.plot(x, peak * np.sqrt(1 - (x / half_width) ** 2), color="0.3", label="Hertz")
left.plot(mesh.points[rim, 0], contact.pressure[rim], "o", markersize=4, label="nodes")
left.set(xlim=(0, 0.25), xlabel="x, mm", ylabel="contact pressure, MPa")
left.legend()
bands = right.tricontourf(*mesh.points.T, state.at_nodes(shear_stress), levels=16)
figure.colorbar(bands, label="largest shear stress, MPa")
right.set(xlim=(0, 0.5), ylim=(0, 0.5), xlabel="x, mm", ylabel="y, mm", aspect="equal")
Path("results").mkdir(exist_ok=True)
figure.savefig("results/hertz.png", dpi=90)
