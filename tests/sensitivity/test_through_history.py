"""Derivatives through steps that remember."""

import numpy as np
import pytest
from support.slopes import check_slopes

import fado
import fem


def slip(grad_u, old_plastic, E, Y, H):
    trial = E * (grad_u[0] - old_plastic) - H * old_plastic
    if abs(trial) <= Y:
        return {"plastic": old_plastic}
    return {"plastic": old_plastic + np.sign(trial) * (abs(trial) - Y) / (E + H)}


@fem.density(history={"plastic": 0.0}, update=slip)
def rod(grad_u, plastic, E):
    return E * (grad_u[0] - plastic) ** 2 / 2


def permanent_set(x, **solving):
    """A rod with kinematic hardening is pulled by a force past yield, and let go."""
    model = fem.Model(fem.box(2), u=1)
    model.add(rod, E=x[0], Y=x[1], H=x[2])
    model.fix("u", on="xmin")
    model.load("u", on="xmax", value=x[3], name="pull")
    pulled = fem.solve(model, steps=4, **solving)
    model.remove("pull")
    return fem.solve(model, steps=4, start=pulled, **solving)["u"][-1]


def test_the_permanent_set_has_the_closed_form():
    x, exact = np.array([10.0, 1.0, 2.0, 1.5]), lambda x: (x[3] - x[1]) / x[2]
    assert permanent_set(x) == pytest.approx(exact(x))
    assert fado.grad(permanent_set)(x) == pytest.approx(fado.grad(exact)(x), abs=1e-10)
    along = lambda f: fado.derivatives(lambda s: f(x + s * np.arange(4)), 0.0, 5)
    assert along(permanent_set) == pytest.approx(along(exact), rel=1e-8)


def test_old_values_carry_derivatives_over_many_steps():
    @fem.element
    def lagging(u, old_u, c):
        return np.sum((u - 1) ** 2 + c * (u - old_u) ** 2) / 2

    def last(c):
        model = fem.Model(fem.box(1), u=1)
        model.add(lagging, c=c)
        return fem.solve(model, steps=400)["u"][0]

    assert fado.grad(last)(200.0) == pytest.approx(
        fado.grad(lambda c: -((c / (1 + c)) ** 400))(200.0)
    )


def test_the_initial_history():
    def force(x):
        model = fem.Model(fem.box(2), u=1)
        model.add(rod, E=10.0, Y=5.0, H=1.0, plastic=fem.per_cell(x))
        model.fix("u", on="boundary")
        return fem.solve(model, steps=2).reaction("u", on="xmax")

    assert fado.grad(force)([0.1, 0.2]) == pytest.approx([-5, -5])


@pytest.mark.slow
def test_a_return_map_with_a_local_root(run_page, request):
    j2 = run_page(request.config.rootpath / "docs/how-to/history.md")["j2"]

    def f(x):
        model = fem.Model(fem.box((2, 1, 1), size=(2, 1, 1)), u=3)
        law = [450 * x[0], 715.0, 16.93 * x[1], 129.24]
        model.add(j2, mu=80e3 * x[2], lam=110e3, law=law)
        model.fix("u", on="xmin")
        model.fix("u", on="xmax", to=0.05 * x[3], components="y", name="grip")
        bent = fem.solve(model, steps=3, rtol=1e-13)
        model.fix("u", on="xmax", to=-0.02, components="y", name="grip")
        back = fem.solve(model, steps=3, start=bent, rtol=1e-13)
        history = [back.integrate("alpha"), back.integrate("old_alpha")]
        return np.array([back.reaction("u", on="xmax")[1], back.energy, *history])

    check_slopes(f, np.ones(4), 1e-5, forward=True)
    series = fado.Taylor(lambda s: f(1 + s * np.ones(4) * [1, -1, 2, 0.5]), 0.0, 4)
    assert series(2e-3) == pytest.approx(f(1 + 2e-3 * np.array([1, -1, 2, 0.5])), rel=1e-10)
