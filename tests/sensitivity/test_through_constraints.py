"""Derivatives through constraints, bounds and contact."""

import numpy as np
import pytest
from support.slopes import check_slopes

import fado
import fem

TIGHT = {"rtol": 1e-13}


@fem.density
def rubber(grad_u, mu):
    F = np.eye(2) + grad_u
    lnJ = np.log(np.linalg.det(F))
    return mu / 2 * (np.sum(F * F) - 2) - mu * lnJ + lnJ**2


@fem.density
def membrane(grad_u, u, k, f):
    return k * grad_u @ grad_u / 2 - f * u


def block(mu):
    model = fem.Model(fem.box((3, 2), size=(2, 1), cell="triangle"), u=2)
    model.add(rubber, mu=fem.per_cell(mu * np.linspace(1, 2, 12)))
    return model


@pytest.mark.slow
def test_ties_inclined_supports_and_multipliers():
    def f(x):
        model = block(x[0])
        model.fix("u", on="xmin", to=[x[1], 0])
        model.fix("u", on=[9], along=[1, 1], to=0.05 * x[0])
        model.constrain(lambda u: u[1, 1] - 2 * u[0, 0], on=[[0, 4]], name="lever")
        model.constrain(lambda u, r: u[0] @ u[0] + u[0, 0] - r, on=[[11]], r=x[2], name="ring")
        first = fem.solve(model, **TIGHT)
        model.fix("u", on=[6], along=[1, 2], to=x[2])
        states = []
        fem.solve(model, steps=2, start=first, each_step=states.append, **TIGHT)
        forces = [first.multiplier("lever")[0], first.multiplier("ring")[0]]
        return np.array(
            [*first["u"][10], *forces, first.reaction("u", on=[9])[0], states[0].energy]
        )

    check_slopes(f, [1.0, 0.02, 0.1], 1e-5, forward=True)


def test_a_laminate_has_the_slopes_of_the_harmonic_and_the_plain_mean():
    def conductivities(k):
        model = fem.Model(fem.box((2, 1)), u=1)
        model.add(membrane, k=fem.per_cell(k), f=0.0)
        model.periodic("u", strain=[1.0, 0.0])
        model.fix("u", on=[0])
        return np.array([*np.diag(fem.homogenise(model)), fem.solve(model).mean_stress()[0]])

    exact = lambda k: np.array([1 / np.mean(1 / k), np.mean(k), 1 / np.mean(1 / k)])
    k = np.array([1.0, 3.0])
    assert fado.jacobian(conductivities)(k) == pytest.approx(fado.jacobian(exact)(k))


@pytest.mark.slow
@pytest.mark.parametrize("varies", [False, True])
def test_the_slope_of_the_mean_stress_in_the_strain_is_the_homogenised_stiffness(varies):
    def cell(strain):
        model = block(1.0)
        model.periodic("u", (lambda t: t * strain) if varies else strain)
        model.fix("u", on=[0])
        return model, fem.solve(model, steps=2, **TIGHT)

    strain = np.array([[0.1, 0.05], [0.0, -0.02]])
    slopes = fado.jacobian(lambda strain: cell(strain)[1].mean_stress())(strain)
    assert slopes == pytest.approx(fem.homogenise(*cell(strain)), abs=1e-9)


def test_bounds_that_are_fixed_and_that_remember():
    def f(x):
        model = fem.Model(fem.box(8), u=1)
        model.add(membrane, k=x[0], f=fem.per_node(x[1] * np.linspace(0, 20, 9)), name="membrane")
        model.fix("u", on="boundary")
        model.bound("u", lower="old", upper=1.0)
        pressed = fem.solve(model, **TIGHT)
        model.add(membrane, k=x[0], f=fem.per_node(x[2] * np.linspace(9, -9, 9)), name="membrane")
        last = fem.solve(model, start=pressed, **TIGHT)
        assert 0 < sum(fado.value_of(last["u"] == pressed["u"])[1:-1]) < 7
        return np.array([pressed["u"][2], *last["u"][[1, 7]], last.reaction("u", on="xmax")])

    check_slopes(f, [1.0, 1.0, 1.0], forward=True)


def pressed_block(x, against=lambda x: np.hypot(x[0] - 1.1, x[1] + 3) - 3):
    model = block(x[0])
    model.fix("u", on="ymax", to=[0, -x[1]])
    model.contact("u", on="ymin", against=against)
    return fem.solve(model, steps=2, rtol=1e-12)


@pytest.mark.slow
def test_contact_with_a_rigid_obstacle():
    def f(x):
        state = pressed_block(x)
        return np.array([*state["u"][3], state["u"][0, 1], state.reaction("u", on="ymax")[1]])

    check_slopes(f, [1.0, 0.15], forward=True)
    with pytest.raises(fem.NotDifferentiableError, match="first derivatives only"):
        fado.derivatives(lambda mu: f([mu, 0.15]), 1.0, 2)
    with pytest.raises(fem.NotDifferentiableError, match="state.reaction"):
        fado.grad(lambda x: pressed_block(x).contact().force[1])([1.0, 0.15])


@pytest.mark.slow
def test_staggered_fields():
    @fem.density
    def coupled(grad_u, u, d, k):
        return (1 + d**2) * k * grad_u @ grad_u / 2 + (d - 0.5) ** 2 - u

    def f(k):
        model = fem.Model(fem.box(4), u=1, d=1)
        model.add(coupled, k=k)
        model.fix("u", on="xmin")
        state = fem.solve(model, stagger=["u", "d"], rtol=1e-12)
        return np.array([state["u"][-1], state["d"][0]])

    check_slopes(f, 2.0)
