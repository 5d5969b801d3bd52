"""Taylor series through a solve."""

import numpy as np
import pytest

import fado
import fem


@fem.density
def rubber(grad_u, mu, lam):
    F = np.eye(2) + grad_u
    lnJ = np.log(np.linalg.det(F))
    return mu / 2 * (np.sum(F * F) - 2) - mu * lnJ + lam / 2 * lnJ**2


def tip(mu, solver=None):
    model = fem.Model(fem.box((8, 2), size=(4, 1), cell="quad"), u=2)
    model.add(rubber, mu=mu, lam=2.0)
    model.fix("u", on="xmin")
    model.load("u", on="xmax", value=[0, 0.01])
    return fem.solve(model, steps=2, rtol=1e-13, solver=solver)["u"][-1, 1]


def test_the_error_of_order_eight_falls_as_the_ninth_power():
    series = fado.Taylor(tip, 1.0, 8)
    offsets = np.array([0.2, 0.1, 0.05])
    # The mean of both sides has no term in the tenth power.
    miss = lambda h: series(h) - tip(1 + h)
    errors = np.array([abs(miss(h) - miss(-h)) / 2 for h in offsets])
    assert np.log2(errors[:-1] / errors[1:]) == pytest.approx(9, abs=0.15)


def test_every_order_is_one_more_solve_with_one_matrix():
    matrices = []

    def solver(K, b):
        matrices.append(K.toarray())
        return np.linalg.solve(matrices[-1], b)

    tip(1.0, solver)
    plain = len(matrices)
    fado.derivatives(lambda mu: tip(mu, solver), 1.0, 8)
    assert len(matrices) == 2 * plain + 8
    assert all(np.array_equal(K, matrices[-1]) for K in matrices[-8:])


def root_of(force, p):
    """The u at which one spring with this force law carries a unit load, by a model."""
    model = fem.Model(fem.box(1), u=1)
    model.add(fem.residual(lambda u, test_u, p: force(u[1], p) * test_u[1], element=True), p=p)
    model.fix("u", on=[0])
    model.load("u", on=[1], value=1.0)
    return fem.solve(model, rtol=1e-14)["u"][1]


def with_a_loop(u, p):
    x = p + u
    while abs(x * x - p - u) > 1e-15 * x * x:
        x = (x + (p + u) / x) / 2
    return u + x


LAWS = {
    "powers": (
        lambda u, p: (1 + u) ** p + (2 + u) ** 2.5 / 9 - np.sqrt(p + u) - 1 / (p + u) ** 3,
        12,
    ),
    "functions": (lambda u, p: np.sin(p * u) + np.arctan(u) + np.tanh(u / p) + np.expm1(u), 12),
    "a branch": (lambda u, p: p * u + (np.sqrt(-u - 1) if u < -1 else u**3), 12),
    "a local root": (lambda u, p: u + fado.root(lambda x: x + p * x**3 - u, 0.0), 8),
    "a loop": (with_a_loop, 2),
}


@pytest.mark.parametrize(
    "name", [x if x == "powers" else pytest.param(x, marks=pytest.mark.slow) for x in LAWS]
)
def test_compiled_series_agree_with_uncompiled_ones(name):
    force, order = LAWS[name]
    expected = fado.Taylor(lambda p: fado.root(lambda u: force(u, p) - 1, 0.1), 1.5, order)
    found = fado.Taylor(lambda p: root_of(force, p), 1.5, order)
    assert found.coefficients == pytest.approx(expected.coefficients, rel=1e-8)


def test_two_variables():
    def tip(k, force):
        model = fem.Model(fem.box(1), u=1)
        model.add(fem.density(lambda grad_u, k: k * np.exp(grad_u[0]) - k * grad_u[0]), k=k)
        model.fix("u", on="xmin")
        model.load("u", on="xmax", value=force)
        return fem.solve(model, rtol=1e-14)["u"][1]

    expected = fado.derivatives(lambda k, force: np.log(1 + force / k), 2.0, 1.0, 3, 2)
    assert fado.derivatives(tip, 2.0, 1.0, 3, 2) == pytest.approx(expected, rel=1e-9)


@pytest.mark.slow
def test_equal_principal_stretches_give_two_orders_and_then_an_error():
    @fem.density
    def by_stretches(grad_u, mu):
        F = np.eye(2) + grad_u
        squares = np.linalg.eigvalsh(F.T @ F)
        lnJ = np.sum(np.log(squares)) / 2
        return mu / 2 * (np.sum(squares) - 2) - mu * lnJ + lnJ**2

    def swelling(term, mu, **others):
        model = fem.Model(fem.box((1, 1)), u=2)
        model.add(term, mu=mu, **others)
        for axis in "xy":
            model.fix("u", on=f"{axis}min", components=axis)
            model.load("u", on=f"{axis}max", value=0.2, components=axis)
        state = fem.solve(model, rtol=1e-13)
        return np.array([state["u"][-1, 0], state.integrate(term)])

    expected = fado.derivatives(lambda mu: swelling(rubber, mu, lam=2.0), 1.0, 2)
    assert fado.derivatives(lambda mu: swelling(by_stretches, mu), 1.0, 2) == pytest.approx(
        expected
    )
    with pytest.raises(fem.NotDifferentiableError, match="only to order 2"):
        fado.derivatives(lambda mu: swelling(by_stretches, mu), 1.0, 8)
