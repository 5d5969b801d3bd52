"""`root`, custom rules and opaque primitives, in every mode."""

import math

import numpy as np
import pytest
import scipy.sparse
import scipy.special
from numpy.testing import assert_allclose
from scipy.sparse.linalg import splu

import fado
from fado import D, grad

THIRD = {
    "series": lambda f: D(3, f),
    "duals": lambda f: D(D(D(f))),
    "sweeps": lambda f: grad(grad(grad(f))),
    "series over a sweep": lambda f: D(2, grad(f)),
    "a sweep over series": lambda f: grad(D(2, f)),
    "mixed": lambda f: D(grad(D(f))),
}
each_nesting = pytest.mark.parametrize("third", THIRD.values(), ids=THIRD)


@each_nesting
def test_a_root_that_takes_no_step(third):
    assert third(lambda a: fado.root(lambda x: x * x - a, 2))(4) == pytest.approx(3 / 8 / 32)


def test_a_root_to_high_order():
    lambert = lambda a: fado.root(lambda w: w * np.exp(w) - a, 0.5)
    expected = [(-k) ** (k - 1) / math.factorial(k) for k in range(1, 16)]
    assert_allclose(fado.Taylor(lambert, 0, 15).coefficients[1:], expected, rtol=1e-12)


@each_nesting
def test_nested_roots_with_nested_unknowns(third):
    def f(a):
        inner = lambda y: fado.root(lambda x: np.exp(x) - y, 0)
        u = fado.root(lambda u: (inner(u["y"]) - a, u["z"] - u["y"] * a), {"y": 1, "z": [0, 0]})
        return u["z"][1]

    assert third(f)(0.5) == pytest.approx(3.5 * math.exp(0.5))


@pytest.mark.parametrize("units", [(1, 1, 1), (1e-20, 1e9, 1e30), (1e15, 1e-12, 1e-25)])
def test_roots_are_independent_of_units(units):
    a, b, force = units
    g = lambda v: [
        force * (np.arctan(v[0] / a - 3) + v[1] / b),
        np.sinh(v[1] / b) + (v[0] / a - 3) / 9 * -1,
    ]
    assert_allclose(fado.root(g, [9 * a, 0]) / [a, b], [3, 0], atol=1e-14)


@pytest.mark.parametrize(
    "g, x0, expected, rtol",
    [
        (lambda x: x * x - 1e-40, 1, 1e-20, 1e-14),
        (lambda x: np.log(x) + 5, 10, math.exp(-5), 1e-14),
        (lambda x: np.exp(x) - 1e8, 0, math.log(1e8), 1e-14),
        (lambda x: np.exp(x) - 1 - 1e-9, 0, 1e-9, 1e-6),
        (lambda x: x + x * x, 0.3, 0, 0),
    ],
)
def test_awkward_roots(g, x0, expected, rtol):
    assert_allclose(fado.root(g, x0), expected, rtol=rtol, atol=1e-300)


@pytest.mark.parametrize(
    "g",
    [
        lambda x: x * x + 1,
        np.exp,
        lambda x: 1.0,
        lambda x: x + np.sign(x) + 0.5,
        lambda x: np.log(-x),
    ],
)
def test_no_root_is_an_error(g):
    with pytest.raises(fado.RootError, match="test_extending"):
        fado.root(g, 0.7)


def test_a_singular_root_has_no_derivative():
    with pytest.raises(fado.UndefinedDerivativeError):
        grad(lambda a: fado.root(lambda x: x**3 - a, 0))(0.0)


def large_root(a, solves):
    """Solves x[i]**2 + x[i-1] / 2 = a**2 + a / 2 from a given solution and a sparse factor."""
    n, a0 = 5000, fado.value_of(a)
    factor = splu(scipy.sparse.diags([2 * a0, 0.5], [0, -1], (n, n), "csc"))

    def linear_solve(b, transpose):
        solves.append(transpose)
        return factor.solve(b, "T" if transpose else "N")

    g = lambda x: x * x + np.append(a, x[:-1]) / 2 - a * a - a / 2
    x = fado.root(g, np.zeros(n), solve=lambda g, x0: x0 + a0, linear_solve=linear_solve)
    return np.sum(x[:2] ** 4)


@each_nesting
def test_a_root_with_the_callers_solvers(third):
    assert third(lambda a: large_root(a, []))(1.5) == pytest.approx(2 * 24 * 1.5)


def test_one_linear_solve_for_a_gradient_and_one_for_each_order():
    solves = []
    grad(large_root)(1.5, solves)
    assert solves == [True]
    fado.Taylor(lambda a: large_root(np.exp(a), solves), 0, 6)
    assert solves == [True] + [False] * 6


@fado.differentiable(lambda out, x: out / (x * (1 + out)))
def lambert(x):
    return scipy.special.lambertw(x).real


@fado.differentiable(jvp=lambda tangents, out, x: out * np.sum(tangents[0]))
def exp_of_sum(x):
    return math.exp(math.fsum(x))


@fado.differentiable(
    jvp=lambda t, out, a, b, scale: scale * (t[0] * b + a * t[1]),
    vjp=lambda w, out, a, b, scale: (scale * w * b, scale * w * a),
)
def product(a, b, *, scale):
    return scale * float(a) * float(b)


@each_nesting
def test_custom_rules(third):
    assert third(lambda x: lambert(x * np.exp(x)) ** 3)(0.7) == pytest.approx(6)
    assert third(lambda x: exp_of_sum([x, 2 * x, 1]))(0.1) == pytest.approx(27 * math.exp(1.3))
    assert third(lambda x: product(x * x, product(x, 1, scale=2), scale=3))(5) == pytest.approx(36)


def test_custom_rules_to_high_order():
    assert_allclose(fado.derivatives(lambda x: exp_of_sum([x, 0]), 0, 40), 1)
    identity = fado.Taylor(lambda x: lambert(x * np.exp(x)), 1, 30).coefficients
    assert_allclose(identity, [1, 1] + [0] * 29, atol=1e-13)


def test_a_forward_rule_that_ignores_its_tangent_raises():
    with pytest.raises(ValueError, match="linear"):
        grad(fado.differentiable(jvp=lambda tangents, out, x: np.cos(x))(math.sin))(1.0)


def test_a_rule_cannot_hide_a_derivative():
    def f(a):
        return fado.differentiable(lambda out, x: 1.0)(lambda x: x * a)(a)

    with pytest.raises(TypeError, match="closes over"):
        grad(f)(1.0)
    with pytest.raises(TypeError, match="positional"):
        grad(lambda a: product(1.0, 1.0, scale=a))(1.0)
