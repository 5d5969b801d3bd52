import numpy as np
from verification.harness import Row, problem

import fem
from fem import library


@problem("Heat conduction", "NAFEMS T3, transient", "NAFEMS, via Altair OS-V 0110; Fourier series")
def transient_bar():
    """Twenty quadratic elements, in steps of 0.5 s."""
    model = fem.Model(fem.box((20,), size=0.1, cell="line3"), T=1)
    model.add(library.conduction, k=35.0)
    model.add(library.capacity, rho=7200.0, c=440.5)
    model.fix("T", on="xmin")
    model.fix("T", on="xmax", to=lambda X, t: 100 * np.sin(np.pi * t / 40))
    (state,) = fem.evolve(model, [32], dt=0.5)
    yield Row("T at x = 0.08, t = 32", 36.603, state.at("T", [0.08]), 0.003)


@problem("Dynamics", "NAFEMS FV52, as a solid", "computed, and via Altair OS-V 0455")
def thick_plate_of_bricks():
    """4×4×1 bricks of 20 nodes, held vertically along the bottom edges. Frequencies are in Hz."""
    model = fem.Model(fem.box((4, 4, 1), size=(10, 10, 1), cell="hexahedron20"), u=3)
    model.add(library.solid(library.elastic), E=200e9, nu=0.3)
    model.add(library.inertia, rho=8000.0)
    model.fix("u", on=lambda X: X[2] < 1e-9 and max(abs(X[:2] - 5)) > 5 - 1e-9, components="z")
    frequencies = fem.modes(model, 10).frequencies
    yield Row("the largest of 3 rigid modes", 0, abs(frequencies[:3]).max(), 0.0005, scale=44.796)
    published = 44.796, 110.543, 110.543, 169.095, 193.925, 206.638, 206.638
    for n, pair in enumerate(zip(published, frequencies[3:]), 4):
        yield Row(f"mode {n}", *pair, 0.0005)


@problem("Dynamics", "Wave speed, by explicit steps", "closed form")
def pressure_wave():
    """A smooth pulse runs down a confined bar of 200 bricks, at the stable step that is found."""
    E, nu, rho = 200e9, 0.3, 7800.0
    speed = np.sqrt(E * (1 - nu) / ((1 + nu) * (1 - 2 * nu) * rho))
    mesh = fem.box((200, 1, 1), size=(2, 0.01, 0.01))
    model = fem.Model(mesh, u=3)
    model.add(library.solid(library.elastic), E=E, nu=nu)
    model.add(library.inertia, rho=rho)
    model.fix("u", on="boundary", components="yz")
    x = mesh.points[:, 0]
    pulse = np.outer(1e-6 * np.exp(-(((x - 1) / 0.08) ** 2)), [1, 0, 0])
    (state,) = fem.evolve(model, [1e-4], model.state(u=pulse), method="explicit")
    right = state["u"][:, 0] * (x > 1)
    yield Row("speed", speed, (right**2 @ x / (right @ right) - 1) / state.t, 0.002)
    yield Row("height of each half", 0.5e-6, right.max(), 0.01)


@problem("Hyperelasticity", "Inflated thick sphere, past its limit", "closed form", slow=True)
def inflated_sphere():
    """An axisymmetric quarter of 8×6 mixed quadratic cells under a follower pressure p/μ."""
    flat = fem.box((8, 6), size=(1, np.pi / 2), cell="quad9")
    radius, angle = 2 ** flat.points[:, 0], flat.points[:, 1]
    mesh = flat.with_points(np.column_stack([radius * np.cos(angle), radius * np.sin(angle)]))
    model = fem.Model(mesh, u=2, p=fem.Field(1, degree=1))
    model.add(library.solid(library.neo_hooke, "incompressible", "axisymmetric"), mu=1.0, lam=0.0)
    model.add(library.axisymmetric(library.pressure), on="xmin", value=1.0)
    model.fix("u", on="ymin", components="y")
    model.fix("u", on="ymax", components="x")

    def stretch(state):
        return 1 + state["u"][0, 0]

    path = fem.follow(model, lambda state: stretch(state) > 3)
    (limit,) = path.limits
    yield Row("greatest pressure", 0.81642, limit.t, 0.003)
    yield Row("inner stretch there", 1.8281, stretch(limit), 0.003)
    for inner, pressure in (1.25, 0.55187), (1.5, 0.75543), (2, 0.80693), (3, 0.63451):
        (state,) = path.where(lambda state, inner=inner: stretch(state) - inner)
        yield Row(f"pressure at stretch {inner}", pressure, state.t, 0.003)


@fem.density
def bratu(u, grad_u, t):
    return grad_u @ grad_u / 2 - t * np.exp(u)


@problem("Continuation and optimisation", "Bratu's problem", "closed form")
def bratu_fold():
    """Forty quadratic elements, by arc length."""
    model = fem.Model(fem.box((40,), cell="line3"), u=1)
    model.add(bratu)
    model.fix("u", on="boundary")
    (fold,) = fem.follow(model, lambda state: state["u"].max() > 3).limits
    yield Row("λ at the fold", 3.513830719, fold.t, 1e-5)
    yield Row("u(½) there", 1.186842, fold["u"].max(), 1e-5)
