"""Pull a rubber bracket down by its pin. Writes results/bracket.vtu and results/bracket.png."""

import time
from pathlib import Path

import numpy as np

import fado
import fem


def strain_energy(F, mu, lam):
    lnJ = np.log(np.linalg.det(F))
    return mu / 2 * (np.sum(F * F) - 3) - mu * lnJ + lam / 2 * lnJ**2


@fem.density
def rubber(grad_u, mu, lam):
    return strain_energy(np.eye(3) + grad_u, mu, lam)


@fem.density
def pin_load(u, t, traction):
    return -t * traction @ u


def von_mises(grad_u, mu, lam):
    F = np.eye(3) + grad_u
    cauchy = fado.grad(strain_energy)(F, mu, lam) @ F.T / np.linalg.det(F)
    deviator = cauchy - np.trace(cauchy) / 3 * np.eye(3)
    return np.sqrt(1.5 * np.sum(deviator * deviator))


times = [time.perf_counter()]
mesh = fem.read(Path(__file__).parents[1] / "meshes" / "bracket.msh")  # in millimetres
times.append(time.perf_counter())

force = np.array([0, 0, -60.0])  # newtons
model = fem.Model(mesh, u=3)
model.add(rubber, mu=10.0, lam=40.0)  # megapascals
model.add(pin_load, on="pin", traction=force / mesh.measure("pin"))
model.fix("u", on="bolts")
state = fem.solve(model, steps=2)
times.append(time.perf_counter())

results = Path("results")
results.mkdir(exist_ok=True)
state.write(results / "bracket.vtu", von_mises=von_mises)
state.plot(von_mises, path=results / "bracket.png", label="von Mises stress, MPa")
times.append(time.perf_counter())

tip = mesh.points[:, 0].argmax()
print(f"{len(state.vector):,} unknowns, {len(mesh.cells['tetra10']):,} quadratic tetrahedra")
print("tip displacement, mm:", state["u"][tip].round(3))
print("reaction at the bolts, N:", state.reaction("u", on="bolts").round(3))
print(
    "seconds: read {:.2f}, compile and solve {:.2f}, write and draw {:.2f}".format(*np.diff(times))
)
print(f"wrote {results / 'bracket.vtu'} and {results / 'bracket.png'}")
