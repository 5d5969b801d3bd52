"""Derivatives in the values of a state that a user makes."""

import numpy as np
import pytest

import fado
import fem


def stiffening(degree=None):
    model = fem.Model(fem.box(3), u=fem.Field(1, degree=degree), T=1)
    model.add(fem.density(lambda grad_u, u, old_T: (grad_u[0] - old_T) ** 2 / 2 + u**4))
    model.fix("u", on="xmin")
    return model


def test_the_gradient_of_the_energy_is_the_residual():
    model, vector = stiffening(), np.array([0.1, 0.3, -0.2, 0.5])
    r, K = model.assemble(model.state(vector))
    assert fado.grad(lambda v: model.state(v).energy)(vector) == pytest.approx(r)
    assert fado.hessian(lambda u: model.state(u=u).energy)(vector) == pytest.approx(K.toarray())


@pytest.mark.parametrize("given", [lambda a: a, lambda a: a * np.ones(4), lambda a: lambda X: a])
def test_each_way_to_give_values(given):
    model = stiffening(degree=2)
    assert fado.grad(lambda a: model.state(u=given(a)).integrate(lambda u: u**2))(
        3.0
    ) == pytest.approx(6)


def test_a_field_without_unknowns_passes_through_a_solve():
    def tip(T):
        model = fem.Model(fem.box(3), u=1, T=1)
        model.add(fem.density(lambda grad_u, old_T: (grad_u[0] - old_T) ** 2 / 2))
        model.fix("u", on="xmin")
        return fem.solve(model, steps=2, start=model.state(T=T))["u"][-1]

    assert fado.grad(tip)(np.ones(4)) == pytest.approx(np.array([1, 2, 2, 1]) / 6)


def test_rates_after_another_state():
    model = stiffening()

    def rate(x):
        return model.state(u=x[0], after=model.state(u=x[1]), t=0.5)["dot_u"][2]

    assert fado.grad(rate)([1.0, 2.0]) == pytest.approx([2, -2])
