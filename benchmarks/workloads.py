"""The finite-element workloads, through fem's public interface.

    python benchmarks/workloads.py A1 [--n 40] [--repeat 9]

prints one JSON line. A1-A6 time warm assembly of the residual and the sparse tangent; M1-M3 do
that for harder terms on A1's mesh. E1-E3 and S1 are whole analyses, to be timed from outside.
"""

import argparse
import json
import resource
import statistics
import time
from pathlib import Path

import numpy as np

import fem

PART = Path(__file__).resolve().parents[2] / "shared" / "meshes" / "gridap_model.msh"


@fem.density
def neo_hooke(grad_u, mu, lam):
    F = np.eye(3) + grad_u
    lnJ = np.log(np.linalg.det(F))
    return mu / 2 * (np.sum(F * F) - 3) - mu * lnJ + lam / 2 * lnJ**2


@fem.density
def minimal_surface(grad_u):
    return np.sqrt(1 + grad_u @ grad_u)


@fem.density
def laplace(grad_u):
    return grad_u @ grad_u / 2


@fem.density
def hooke(grad_u, mu, lam):
    strain = (grad_u + grad_u.T) / 2
    return mu * np.sum(strain * strain) + lam / 2 * np.trace(strain) ** 2


@fem.density
def weight(u):
    return u[2]


@fem.density
def ogden(grad_u, mu, alpha, kappa):
    F = np.eye(3) + grad_u
    J = np.linalg.det(F)
    stretches = np.sqrt(np.linalg.eigvalsh(F.T @ F)) / np.cbrt(J)
    shear = sum(m / a * (np.sum(stretches**a) - 3) for m, a in zip(mu, alpha))
    return shear + kappa / 2 * (J - 1) ** 2


def radial_return(grad_u, old_plastic, old_alpha, mu, yield_stress, hardening):
    strain = (grad_u + grad_u.T) / 2 - old_plastic
    trial = 2 * mu * (strain - np.trace(strain) / 3 * np.eye(3))
    mises = np.sqrt(1.5 * np.sum(trial * trial))
    excess = mises - yield_stress - hardening * old_alpha
    if excess <= 0:
        return {"plastic": old_plastic, "alpha": old_alpha}
    flow = excess / (3 * mu + hardening)
    return {"plastic": old_plastic + 1.5 * flow * trial / mises, "alpha": old_alpha + flow}


@fem.density(history={"plastic": np.zeros((3, 3)), "alpha": 0.0}, update=radial_return)
def j2(grad_u, plastic, mu, lam):
    return hooke(grad_u - plastic, mu, lam)


@fem.element
def mean_dilatation(X, u, mu, kappa):
    energy = volume = deformed = 0.0
    for xi, w in zip(*fem.quadrature("hexahedron", 3)):
        _, dN = fem.shape("hexahedron", xi)
        jacobian = X.T @ dN
        dV = w * np.linalg.det(jacobian)
        F = np.eye(3) + u.T @ (dN @ np.linalg.inv(jacobian))
        J = np.linalg.det(F)
        energy += mu / 2 * (J ** (-2 / 3) * np.sum(F * F) - 3) * dV
        volume, deformed = volume + dV, deformed + J * dV
    return energy + kappa / 2 * (deformed / volume - 1) ** 2 * volume


RUBBER = {"mu": 1.0, "lam": 10.0}
ASSEMBLIES = {  # cell, dimensions, boxes a side, components, term, parameters
    "A1": ("hexahedron", 3, 40, 3, neo_hooke, RUBBER),
    "A2": ("tetra", 3, 40, 3, neo_hooke, RUBBER),
    "A3": ("tetra10", 3, 16, 3, neo_hooke, RUBBER),
    "A4": ("hexahedron27", 3, 12, 3, neo_hooke, RUBBER),
    "A5": ("triangle", 2, 700, 1, minimal_surface, {}),
    "A6": ("tetra", 3, 60, 1, laplace, {}),
    # The yield stress is the median of the trial stress in the state that is assembled.
    "M1": ("hexahedron", 3, 40, 3, j2, RUBBER | {"yield_stress": 0.1744, "hardening": 0.1}),
    "M2": (
        *("hexahedron", 3, 40, 3, ogden),
        {"mu": [0.63, 0.0012, -0.01], "alpha": [1.3, 5.0, -2.0], "kappa": 10.0},
    ),
    "M3": ("hexahedron", 3, 40, 3, mean_dilatation, {"mu": 1.0, "kappa": 10.0}),
}
ANALYSES = {"E1": 24, "E2": 48, "E3": 1, "S1": 4}


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def assembly(name, n=None, repeat=9):
    cell, dim, default, components, term, parameters = ASSEMBLIES[name]
    mesh = fem.box((n or default,) * dim, cell=cell)
    x, y, *z = mesh.points.T
    if components == 1:
        u = np.sin(np.pi * x) * y
    else:
        u = 0.05 * np.column_stack([np.sin(np.pi * y) * z[0], x * z[0], x * y])

    start = time.perf_counter()
    model = fem.Model(mesh, u=components)
    model.add(term, **parameters)
    state = model.state(u=u)
    r, K = model.assemble(state)
    first = time.perf_counter() - start
    times = []
    for _ in range(repeat):
        start = time.perf_counter()
        model.assemble(state, out=(r, K))
        times.append(time.perf_counter() - start)
    timings = {"warm_s": statistics.median(times), "first_s": first, "rss_mb": peak_megabytes()}
    u = u.ravel()
    sums = {"ur": u @ r, "uKu": u @ (K @ u), "frobenius": np.linalg.norm(K.data)}
    return timings | sums | {"energy": state.energy}


def twist(X, t):
    c, s = np.cos(t * np.pi / 6) - 1, np.sin(t * np.pi / 6)
    y, z = X[1] - 0.5, X[2] - 0.5
    return [0.1 * t, c * y - s * z, s * y + c * z]


def analysis(name, n=None):
    mesh = fem.read(PART).with_order(2) if name == "E3" else fem.box((n or ANALYSES[name],) * 3)
    model = fem.Model(mesh, u=3)
    model.fix("u", on=lambda X: X[0] < 1e-9)
    if name in ("E1", "S1"):
        model.add(neo_hooke, **RUBBER)
        model.fix("u", on="xmax", to=twist)
        state = fem.solve(model, steps=4)
        result = {"energy": state.energy}
    else:
        model.add(hooke, mu=1 / 2.6, lam=0.3 / 0.52)
        model.add(weight)
        state = fem.solve(model)
        result = {"compliance": -2 * state.energy}  # at equilibrium, by Clapeyron's theorem
    solves = sum(len(step.residuals) - 1 for step in state.steps)
    return result | {"newton": solves, "rss_mb": peak_megabytes()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workload", choices=[*ASSEMBLIES, *ANALYSES])
    parser.add_argument("--n", type=int, help="boxes a side")
    parser.add_argument("--repeat", type=int, default=9)
    given = parser.parse_args()
    if given.workload in ASSEMBLIES:
        print(json.dumps(assembly(given.workload, given.n, given.repeat)))
    else:
        print(json.dumps(analysis(given.workload, given.n)))
