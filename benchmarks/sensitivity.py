"""What a gradient in 100,000 per-cell stiffnesses adds to a linear solve, and whether it is right;
then other derivatives, and Taylor steps along a path, against the plain analysis.

python benchmarks/sensitivity.py [repeats]
"""

import resource
import sys
import time

import numpy as np

import fado
import fem
from fem import library
from fem.linear.solver import Solver

RUBBER, STEEL = library.solid(library.neo_hooke), library.solid(library.j2)
CASES = {
    "3-D, 80 x 36 x 35 bricks": ((80, 36, 35), (2.3, 1, 1)),
    "2-D, 500 x 200 quadrilaterals": ((500, 200), (2.5, 1)),
}


@fem.density
def elastic(grad_u, E):
    strain = (grad_u + grad_u.T) / 2
    return E * (np.sum(strain * strain) / 2.6 + 0.3 / 1.04 * np.trace(strain) ** 2)


class SolveTimer:
    """Adds up the time inside the linear solver, set-up included."""

    def __init__(self):
        self.seconds, solve = 0.0, Solver.solve

        def timed(*args, **options):
            start = time.perf_counter()
            x = solve(*args, **options)
            self.seconds += time.perf_counter() - start
            return x

        Solver.solve = timed


def measure(counts, size, repeats, timer):
    mesh, random = fem.box(counts, size=size), np.random.default_rng(0)
    E = random.uniform(0.5, 1.5, np.prod(counts))

    def objective(E, rtol=1e-8):  # not the compliance, whose adjoint is the solution itself
        model = fem.Model(mesh, u=len(counts))
        model.add(elastic, E=fem.per_cell(E))
        model.fix("u", on="xmin")
        model.load("u", on="xmax", value=1e-3 * np.eye(len(counts))[1])
        return np.mean(fem.solve(model, rtol=rtol)["u"] ** 2)

    plain, solves, both = [], [], []
    for _ in range(repeats + 1):  # the first round compiles
        start, timer.seconds = time.perf_counter(), 0.0
        objective(E)
        plain.append(time.perf_counter() - start)
        solves.append(timer.seconds)
        start = time.perf_counter()
        gradient = fado.grad(objective)(E)
        both.append(time.perf_counter() - start)
    errors = []
    for direction in random.standard_normal((3, len(E))):
        ahead, behind = (objective(E + step * direction, 1e-12) for step in (1e-3, -1e-3))
        errors.append(abs((ahead - behind) / 2e-3 / (gradient @ direction) - 1))
    plain, solve, both = min(plain[1:]), min(solves[1:]), min(both[1:])
    return plain, solve, both - plain, (both - plain) / solve, max(errors), np.linalg.norm(gradient)


def block(term, counts=(24, 6, 6), load=(0, 1e-4, 0), **parameters):
    model = fem.Model(fem.box(counts, size=(4, 1, 1)), u=3)
    model.add(term, **parameters)
    model.fix("u", on="xmin")
    model.load("u", on="xmax", value=load)
    return model


def rubber_tip(mu):
    return fem.solve(block(RUBBER, mu=mu, lam=2.0))["u"][-1, 1]


def plastic_tip(strength):
    model = block(STEEL, E=1.0, nu=0.3, yield_stress=strength, hardening=0.1)
    return fem.solve(model, steps=5)["u"][-1, 1]


def swing(E):
    model = block(elastic, E=E)
    model.add(library.inertia, rho=1.0)
    return sum(state["u"][-1, 1] ** 2 for state in fem.evolve(model, np.linspace(0, 50, 51)))


def path(method):
    model = block(RUBBER, load=(-1e-4, 1e-5, 0), mu=1.0, lam=2.0)
    found = fem.follow(model, lambda state: state.t > 20, method)
    return found.factorisations, found.where(lambda state: state.t - 20)[0]["u"][-1, 1]


def best(run, repeats):
    seconds = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        result = run()
        seconds.append(time.perf_counter() - start)
    return min(seconds[1:]), result


def others(repeats):
    print("\n| 3,675 unknowns | Plain, s | With it, s | Ratio | Results |\n" + "|---" * 5 + "|")
    for name, plain, more in [
        ("order 8, rubber", lambda: rubber_tip(1.0), lambda: fado.derive(8, rubber_tip, 1.0)),
        (
            "gradient, 5 plastic steps",
            lambda: plastic_tip(0.05),
            lambda: fado.grad(plastic_tip)(0.05),
        ),
        ("gradient, 50 steps in time", lambda: swing(1.0), lambda: fado.grad(swing)(1.0)),
        (
            "Taylor against arc steps (factorisations, tip)",
            lambda: path("arc"),
            lambda: path("taylor"),
        ),
    ]:
        (first, a), (second, b) = best(plain, repeats), best(more, repeats)
        results = "; ".join(" ".join(f"{x:.7g}" for x in np.ravel(result)) for result in (a, b))
        print(
            f"| {name} | {first:.2f} | {second:.2f} | {second / first:.2f} | {results} |",
            flush=True,
        )


def main(repeats=3):
    print(
        "| Case | Analysis, s | Its linear solve, s | Gradient adds, s | Over the linear solve",
        end="",
    )
    print(" | Against differences | Norm | Peak MB |\n" + "|---" * 8 + "|")
    timer = SolveTimer()
    for name, case in CASES.items():
        *times, error, norm = measure(*case, int(repeats), timer)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        cells = [name, *(f"{x:.2f}" for x in times), f"{error:.0e}", f"{norm:.8g}", f"{peak:.0f}"]
        print(f"| {' | '.join(cells)} |", flush=True)
    others(int(repeats))


if __name__ == "__main__":
    main(*sys.argv[1:])
