"""Jumps, touched kinks, and views that are easy to take for copies."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fado
from fado import D, grad, hessian, jit


@pytest.mark.parametrize("derive", [grad, D, hessian, lambda f: D(3, f)])
@pytest.mark.parametrize("f", [lambda x: x * x if x == 2 else 0 * x, lambda x: np.sign(x - 2)])
def test_a_jump_at_the_point_is_an_error(derive, f):
    with pytest.raises(fado.UndefinedDerivativeError, match=r"jumps here.*test_exact_points"):
        derive(f)(2.0)


def test_a_test_on_plain_values_is_held_fixed():
    f = lambda p: np.sum(p["x"][fado.value_of(p["x"]) == 2] ** 2)
    assert_allclose(grad(f)({"x": [1, 2]})["x"], [0, 4])


@pytest.mark.parametrize("derive", [grad, D, lambda f: jit(grad(f))])
@pytest.mark.parametrize("c", [1.0, -1.0])
def test_sign_leans_as_abs_does(derive, c):
    assert derive(lambda x: np.sign(c * x) * np.log1p(abs(c * x)))(0.0) == c
    assert derive(lambda x: np.copysign(np.log1p(abs(x)), c * x))(0.0) == c
    assert derive(lambda x: np.where(x, np.expm1(c * x), 0.0))(0.0) == c


@pytest.mark.parametrize("second", [hessian, lambda f: grad(grad(f)), lambda f: grad(D(f))])
@pytest.mark.parametrize(
    "f, expected",
    [
        (lambda x: abs(np.cos(x) - 1), 1),
        (lambda x: np.maximum(0, x * x), 2),
        (lambda x: np.minimum(1, np.cos(x)), -1),
        (lambda x: abs(-(x * np.ones(2)) @ (x * np.ones(2))), 4),
    ],
)
def test_a_kink_that_is_only_touched(second, f, expected):
    assert second(f)(0.0) == pytest.approx(expected)


@pytest.mark.parametrize(
    "part",
    [lambda y: np.einsum("ii->i", y), lambda y: np.rot90(y, 3)[0], lambda y: y.real[1]],
)
def test_a_write_through_a_view_is_kept(part):
    def f(x):
        y = x * np.array([[1.0, 2], [4, 8]])
        diagonal = y.diagonal()
        part(y)[:] = x * x
        return y.sum() + 100 * diagonal.sum()

    assert_allclose(fado.value_and_grad(f)(3.0), [f(3.0), (f(4.0) - f(2.0)) / 2])
    assert jit(f)(3.0) == f(3.0)
