"""Derivatives of natural frequencies and buckling factors."""

import numpy as np
import pytest
from support.slopes import check_slopes

import fado
import fem


@fem.density
def conduction(grad_u, k):
    return grad_u @ (k * grad_u) / 2


@fem.kinetic
def inertia(dot_u, rho):
    return rho * np.sum(dot_u * dot_u) / 2


@fem.density
def green(grad_u, E):
    strain = (grad_u + grad_u.T + grad_u.T @ grad_u) / 2
    return E * (np.sum(strain * strain) + np.trace(strain) ** 2 / 2) / 2


def drum(k, n, rho=1.0, held=True):
    model = fem.Model(fem.box((4, 4)), u=1)
    model.add(conduction, k=k * np.ones(2))
    model.add(inertia, rho=rho)
    if held:
        model.fix("u", on="boundary")
    return fem.modes(model, n)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize("held", [True, False])
def test_frequencies_go_as_the_root_of_stiffness_over_mass_even_if_equal(mode, held):
    f = lambda x: drum(x[0], 2, x[1], held).frequencies[not held :]
    x = np.array([2.0, 3.0])
    assert fado.jacobian(f, mode=mode)(x) == pytest.approx(np.outer(f(x), [1, -1] / (2 * x)))


def test_equal_eigenvalues_that_part_have_a_derivative_only_in_their_sum():
    check_slopes(lambda k: drum(k, 3).eigenvalues @ [1, 2, 2], [1.0, 1.0])
    with pytest.raises(fem.NotDifferentiableError, match="2 eigenvalues are equal"):
        fado.grad(lambda k: drum(k, 2).eigenvalues[1])([1.0, 1.0])
    with pytest.raises(fado.UndefinedDerivativeError):
        fado.jvp(lambda k: drum(k, 2).eigenvalues[1], [1.0, 1.0], [1.0, 0.0])


def test_shapes_and_second_derivatives_are_refused():
    with pytest.raises(fem.NotDifferentiableError, match="mode shapes"):
        fado.grad(lambda rho: drum(1.0, 1, rho).shapes[0]["u"][12])(1.0)
    with pytest.raises(fado.UndefinedDerivativeError):
        fado.jvp(lambda rho: drum(1.0, 1, rho).shapes[0]["u"][12], 1.0, 1.0)
    with pytest.raises(fem.NotDifferentiableError, match="first derivatives only"):
        fado.derivatives(lambda k: drum(k, 1).eigenvalues, 1.0, 2)


def column(x):
    mesh = fem.box((6, 2), size=(6, x[0]), cell="quad")
    model = fem.Model(mesh, u=2)
    model.add(green, E=fem.per_cell(1 + x[1] * np.linspace(0, 1, 12)))
    model.add(inertia, rho=x[1])
    model.fix("u", on="xmin")
    model.load("u", on="xmax", value=[-1e-3 * x[2], 1e-4])
    model.load("u", on="ymax", value=lambda X, t: [-1e-4 * x[3] * X[1], 0])  # a dead load
    return model


@pytest.mark.slow
def test_modes_of_a_stressed_state():
    def f(x):
        model = column(x)
        return fem.modes(model, 3, at=fem.solve(model, rtol=1e-12)).frequencies

    check_slopes(f, [0.8, 1.0, 1.0, 2.0], forward=True)


@pytest.mark.slow
@pytest.mark.parametrize("dead_load", [0, 2])
def test_buckling_factors(dead_load):
    f = lambda x: fem.buckling(column([*x[:3], dead_load * x[3]]), 2).factors
    check_slopes(f, [0.8, 1.0, 1.0, 1.0], step=1e-3, rtol=1e-4, forward=True)


@pytest.mark.slow
def test_the_buckling_of_beams_has_eulers_slopes():
    from fem.library import Section, beam

    def factor(x):
        mesh = fem.Mesh(np.outer(np.linspace(0, 1, 11), [1, 0]) * x[1], fem.box(10).cells)
        model = fem.Model(mesh, u=2, R=fem.Rotation())
        model.add(beam, E=x[0], nu=0.3, section=Section(A=1e4, Iz=1))
        model.fix("u", on=[0])
        model.fix("R", on=[0])
        model.load("u", on=[10], value=[-x[2], 0])
        return fem.buckling(model, 1).factors[0]

    euler, x = lambda x: np.pi**2 * x[0] / (4 * x[1] ** 2 * x[2]), np.array([2.0, 1.5, 0.5])
    assert fado.grad(factor)(x) == pytest.approx(fado.grad(euler)(x), rel=2e-3)
