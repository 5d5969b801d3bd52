"""Derivatives through `fem.evolve`."""

import numpy as np
import pytest
from support.slopes import check_slopes

import fado
import fem

TIGHT = {"rtol": 1e-12}


@fem.density
def stiffening(grad_u, k):
    return k * (np.cosh(grad_u[0]) - 1)


@fem.density
def damper(dot_u, c):
    return c * dot_u**2 / 2


@fem.kinetic
def inertia(dot_u, rho):
    return rho * dot_u**2 / 2


def test_a_vibration_has_the_slopes_of_its_closed_form():
    times = np.linspace(0, 2, 201)

    def end(x):
        model = fem.Model(fem.box(1), u=1)
        model.add(fem.density(lambda u, k: k * u**2 / 2), k=x[0])
        model.add(inertia, rho=x[1])
        return fem.evolve(model, times, model.state(u=x[2], dot_u=x[3]))[-1]["u"][0]

    def exact(x):
        omega = np.sqrt(x[0] / x[1])
        return x[2] * np.cos(2 * omega) + x[3] / omega * np.sin(2 * omega)

    x = np.array([3.0, 2.0, 0.5, 1.0])
    assert fado.grad(end)(x) == pytest.approx(fado.grad(exact)(x), rel=1e-3)


def rod(x, kinds):
    model = fem.Model(fem.box(3, size=x[5]), u=1)
    model.add(stiffening, k=x[0])
    if "damped" in kinds:
        model.add(damper, c=x[1])
    if "heavy" in kinds:
        model.add(inertia, rho=fem.per_cell(x[2] * np.array([1, 2, 3])))
    model.fix("u", on="xmin", to=lambda X, t: x[3] * t**2)
    model.load("u", on="xmax", value=x[4])
    return model


def readings(states):
    last = states[-1]
    curve = sum(state["u"][-1] ** 2 for state in states)
    return np.array([curve, last["dot_u"][1], last.reaction("u"), last.energy])


@pytest.mark.slow
@pytest.mark.parametrize("method", ["implicit", "euler"])
@pytest.mark.parametrize("kinds", ["", "damped", "heavy", "damped heavy"])
def test_a_whole_curve(kinds, method):
    def f(x):
        model = rod(x, kinds)
        start = fem.solve(model, to=0, **TIGHT)
        model.load("u", on=[1], value=lambda X, t: np.sin(x[4] * t))
        first = fem.evolve(model, [0.2, 0.5, 0.6], start, method=method, dt=0.2, **TIGHT)
        return readings(first + fem.evolve(model, [0.8, 1], first[-1], method=method, **TIGHT))

    x = np.array([2.0, 0.5, 0.3, 0.4, 0.7, 1.2])
    check_slopes(f, x, step=1e-3, forward=True)
    series = fado.Taylor(lambda s: f(x * (1 + s) ** np.arange(6)), 0.0, 6)
    assert series(0.005) == pytest.approx(f(x * 1.005 ** np.arange(6)), rel=1e-8)


@pytest.mark.slow
def test_a_viscous_history():
    def relaxed(grad_u, old_creep, dt, tau):
        return {"creep": (tau * old_creep + dt * grad_u[0]) / (tau + dt)}

    @fem.density(history={"creep": 0.0}, update=relaxed)
    def maxwell(grad_u, creep):
        return (grad_u[0] - creep) ** 2 / 2

    def f(x):
        model = rod(x, "heavy")
        model.add(maxwell, tau=x[1], creep=0.1 * x[1])
        return readings(fem.evolve(model, np.linspace(0, 1, 6), **TIGHT))

    check_slopes(f, [2.0, 0.5, 0.3, 0.4, 0.7, 1.2], step=1e-3)


@pytest.mark.slow
def test_a_tumbling_body_whose_mass_turns_with_it():
    @fem.kinetic(element=True)
    def body(R, dot_R, J):
        spin = R[0].T @ dot_R[0]
        return spin @ (J * spin) / 2

    @fem.element
    def weight(R, g):
        return g * R[0, 2, 2]

    def f(x):
        model = fem.Model(fem.Mesh(np.zeros((1, 3)), {"vertex": [[0]]}), R=fem.Rotation())
        model.add(body, on=[[0]], J=x[:3])
        model.add(weight, on=[[0]], g=x[3])
        start = model.state(R=[0.3, 0.1, x[4]], dot_R=[1.0, x[5], 2.0])
        last = fem.evolve(model, np.linspace(0, 0.5, 6), start, **TIGHT)[-1]
        return np.array([last["R"][0, 0, 1], last["R"][0, 2, 2], last["dot_R"][0, 0]])

    check_slopes(f, [1.0, 2.0, 2.5, 1.0, 0.2, 0.5], step=1e-3, rtol=1e-5, forward=True)


def test_explicit_steps_are_refused():
    def f(x):
        return fem.evolve(rod([x, 0, 1, 0, 1, 1], "heavy"), [1], method="explicit")[0]["u"][-1]

    with pytest.raises(fem.NotDifferentiableError, match="explicit"):
        fado.grad(f)(1.0)
