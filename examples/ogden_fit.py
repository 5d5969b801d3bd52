"""Fit Ogden's law to test data, through a finite element model. Writes results/ogden_fit.png.

    python examples/ogden_fit.py [data.csv]

The file has a header, and the columns `test` (uniaxial, shear or equibiaxial), `stretch` and,
last, the nominal stress. Without one, noisy data are made from a known law.
"""

import csv
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import least_squares

import fado
import fem

# Each test's stretch across, as a power of the stretch along. None leaves that side free.
ACROSS = {"uniaxial": None, "shear": 0, "equibiaxial": 1}


@fem.density
def ogden(grad_u, p, mu, alpha):
    F = np.eye(3) + grad_u
    squares = np.linalg.eigvalsh(F.T @ F)
    energy = sum(m / a * (np.sum(squares ** (a / 2)) - 3) for m, a in zip(mu, alpha))
    return energy - p * np.log(np.linalg.det(F))  # the pressure keeps the volume


def read(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    if not rows or not {"test", "stretch"} <= set(rows[0]):
        sys.exit(f"{path} needs a header with 'test' and 'stretch', and the stress last")
    tests = np.array([row["test"].strip() for row in rows])
    if unknown := set(tests.tolist()) - set(ACROSS):
        sys.exit(f"{path} has the test {unknown.pop()!r}; the known ones are {', '.join(ACROSS)}")
    columns = np.array([[row["stretch"], list(row.values())[-1]] for row in rows], float)
    return tests, *columns.T


def synthetic(mu=(0.6, 0.002, -0.01), alpha=(1.4, 4.8, -2.0)):
    tests = np.repeat(list(ACROSS), 14)
    stretch = np.concatenate([np.geomspace(1.05, top, 14) for top in (7, 5, 4.5)])
    thinning = np.repeat([0.5, 1, 2], 14)
    stress = sum(
        m * (stretch ** (a - 1) - stretch ** (-thinning * a - 1)) for m, a in zip(mu, alpha)
    )
    return tests, stretch, stress * np.random.default_rng(0).normal(1, 0.01, len(stress))


tests, stretch, measured = read(sys.argv[1]) if len(sys.argv) > 1 else synthetic()

# One unit cube for each measurement, so that one solve gives every curve.
cube = fem.box((1, 1, 1))
first_nodes = 8 * np.arange(len(tests))[:, None]
points = np.concatenate([cube.points + 2 * n * np.eye(3)[2] for n in range(len(tests))])
mesh = fem.Mesh(points, {"hexahedron": cube.cells["hexahedron"] + first_nodes})
sides = {name: cube.select_nodes(name) + first_nodes for name in cube.sets}
model = fem.Model(mesh, u=3, p=fem.Field(1, degree=0))
for axis in "xyz":
    model.fix("u", on=sides[f"{axis}min"].ravel(), components=axis)
for n, (test, along) in enumerate(zip(tests, stretch)):
    model.fix("u", on=sides["xmax"][n], to=along - 1, components="x")
    if ACROSS[test] is not None:
        model.fix("u", on=sides["ymax"][n], to=along ** ACROSS[test] - 1, components="y")

guess = np.array([0.5, 0.01, -0.01, 1.5, 4.0, -1.5])
model.add(ogden, mu=guess[:3], alpha=guess[3:], name="rubber")
stretched = fem.solve(model, steps=20, progress=False)


def stresses(x):
    model.add(ogden, mu=x[:3], alpha=x[3:], name="rubber")
    state = fem.solve(model, start=stretched, progress=False)
    return np.array([state.reaction("u", on=nodes)[0] for nodes in sides["xmax"]])


def misfit(x):
    """Relative, so that small stretches count too."""
    return (stresses(x) - measured) / (abs(measured) + 0.05 * abs(measured).max())


signs = np.sign(np.r_[guess[3:], guess[3:]])  # each mu has its alpha's sign, for stability
bounds = np.where(signs > 0, 0, -np.inf), np.where(signs > 0, np.inf, 0)
fit = least_squares(misfit, guess, fado.jacobian(misfit), bounds=bounds, x_scale="jac")
fitted = stresses(fit.x)

figure = Figure(figsize=(6, 4), layout="constrained")
axes = figure.subplots()
for colour, test in enumerate(dict.fromkeys(tests)):
    rows = np.flatnonzero(tests == test)[np.argsort(stretch[tests == test])]
    axes.plot(stretch[rows], measured[rows], f"C{colour}o", fillstyle="none", label=test)
    axes.plot(stretch[rows], fitted[rows], f"C{colour}")
axes.set(xlabel="stretch", ylabel="nominal stress", title="Test data, and Ogden's law")
axes.legend()
path = Path("results") / "ogden_fit.png"
path.parent.mkdir(exist_ok=True)
figure.savefig(path, dpi=110)

print("mu:", fit.x[:3].round(5), "alpha:", fit.x[3:].round(3))
print(f"initial shear modulus {fit.x[:3] @ fit.x[3:] / 2:.4f}, after {fit.njev} Jacobians")
print(f"RMS misfit {np.sqrt(np.mean((fitted - measured) ** 2)):.4f}; wrote {path}")
