import math

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

import fado
from fado.leibnitz import D, Taylor, derivatives, derive


def test_every_form_of_derive():
    assert derive(np.tan, 0.3) == derive(np.tan)(0.3) == pytest.approx(np.cos(0.3) ** -2)
    assert derive(3, np.sin, 0.3) == D(3, np.sin)(0.3) == pytest.approx(-np.cos(0.3))
    assert derive(0, np.sin, 0.3) == np.sin(0.3)
    assert derive(2, lambda x, a: a * x * x)(1, 5) == 10
    assert isinstance(D(2, lambda x: 7, 1), float)


def test_which_arguments_are_orders():
    f = lambda x, y=0.0, z=0.0: np.exp(x + 2 * y + 3 * z)
    assert_allclose(derivatives(f, 0.0), [1, 1])
    assert_allclose(derivatives(f, 0, 2), [1, 1, 1])
    assert_allclose(derivatives(f, 0.0, 0.0), [[1, 2], [1, 2]])
    assert derivatives(f, 0.0, 0, 3).shape == (4, 2)
    assert_allclose(derivatives(f, 0, 0, 1, 2), [[1, 2, 4], [1, 2, 4]])
    assert derivatives(f, 0, 0, ny=3).shape == (2, 4)
    assert derivatives(f, 0, 0, 0, 1, 2, 3)[1, 2, 3] == pytest.approx(4 * 27)
    for bad in (-1, 10**9):
        with pytest.raises(ValueError, match="order"):
            derivatives(f, 0.0, bad)


def test_mixed_partials():
    f = lambda x, y, m=np: m.exp(m.sin(3 * x) + m.cos(4 * y) / (1 + x * y))
    with mpmath.workdps(30):
        at = lambda i, j: float(mpmath.diff(lambda x, y: f(x, y, mpmath), (0.3, 0.7), (i, j)))
        expected = [[at(i, j) for j in range(5)] for i in range(4)]
    assert_allclose(derivatives(f, 0.3, 0.7, 3, 4), expected, rtol=1e-11)


def test_high_orders_keep_their_accuracy():
    k = np.arange(1, 201)
    logarithm = Taylor(lambda x: np.log(1 + x * x), 0.8, 200).coefficients[1:]
    assert_allclose(logarithm * 1.28**k, -2 * ((-1.28 / (0.8 + 1j)) ** k).real / k, atol=1e-14)
    binomial = Taylor(lambda x: x**-0.3, 2, 200).coefficients[1:]
    assert_allclose(binomial, 2**-0.3 * np.cumprod((0.7 - k) / (2 * k)), rtol=1e-12)


def test_arrays():
    assert_allclose(
        derivatives(lambda t: np.exp(t * np.array([1, 2])), 0, 2), [[1, 1], [1, 2], [1, 4]]
    )
    c = np.array([1.0, 2.0])
    f = lambda x: np.exp(c @ x) * np.array([1, 2, 3])
    value, first, second = derivatives(f, [0, 0], 2)
    assert_allclose(first, np.outer(c, value))
    assert_allclose(second, np.einsum("i,j,k", c, c, value))
    assert_allclose(derive(2, f, [0, 0]), second)
    z = derivatives(lambda x, y: np.sum(x * x) * np.sum(y**3), c, [1, 2, 3], 1, 1)
    assert_allclose(z[1, 1], np.outer(2 * c, [3, 12, 27]))
    with pytest.raises(ValueError, match="too large"):
        derive(30, f, [0, 0])


def test_series_through_the_gradient_of_batched_energies():
    rng = np.random.default_rng(0)
    F, dF = np.eye(3) + 0.1 * rng.normal(size=(2, 5, 3, 3))
    stress = fado.grad(lambda F: np.sum(F * F) / 2 + np.sum(np.log(np.linalg.det(F)) ** 2))
    series = Taylor(lambda t: stress(F + t * dF), 0, 20)
    G = F + 0.1 * dF
    logs = np.log(np.linalg.det(G))[:, None, None]
    assert_allclose(series(0.1), G + 2 * logs * np.linalg.inv(G).mT, rtol=1e-12)


def test_a_taylor_object():
    T = Taylor(np.exp, 1, 3)
    assert_allclose(T.coefficients, math.e / np.array([1, 1, 2, 6]))
    assert T(0.5) == T.at(1.5) == pytest.approx(T.polynomial()(0.5))
    assert_allclose(T([[0, 1]]), [[math.e, math.e * 8 / 3]])
    assert_allclose(derivatives(T, 0, 4), [math.e] * 4 + [0])
    assert_allclose(T.derivative(2).coefficients, [math.e, math.e])
    assert_allclose(Taylor(T, 0, 3).coefficients, T.coefficients)
    assert fado.grad(lambda a: Taylor(lambda x: np.exp(a * x), 0, 2)(1))(3.0) == pytest.approx(4)
    assert D(lambda x: Taylor(np.sin, x, 1).coefficients[1], 1) == pytest.approx(-np.sin(1))
    assert (
        str(Taylor(lambda x: 1 / x, 2, 2)) == "0.5 - 0.25 (x - 2) + 0.125 (x - 2)^2 + O((x - 2)^3)"
    )


def test_polynomials_are_reproduced_in_any_number_of_variables():
    f = lambda x, y: np.stack([x * x * y, x - y])
    assert_allclose(Taylor(f, 1, 2, 2, 1).at([3, 4], [5, 6]), [[45, -2], [96, -2]])
    assert_allclose(Taylor(lambda v: f(*v), [1, 2], 3).at([[3, 5], [4, 6]]), [[45, -2], [96, -2]])


def test_pade():
    P = Taylor(np.exp, 0, 4).pade()
    assert_allclose(P.numerator.coef, [1, 1 / 2, 1 / 12])
    assert_allclose(P.denominator.coef, [1, -1 / 2, 1 / 12])
    assert D(P, 0) == pytest.approx(1)
    assert_allclose(Taylor(np.tan, 0, 5).pade(3, 2).denominator.coef, [1, 0, -2 / 5], atol=1e-14)
    for unit in (1e-6, 1, 1e6):
        lowest = Taylor(lambda x, unit=unit: 1 / (1 + x / unit), unit, 8).pade()
        assert lowest.denominator.degree() == 1
        assert lowest.at(9 * unit) == pytest.approx(0.1)
    assert Taylor(lambda x: np.log(1 + x), 0, 30).pade()(3) == pytest.approx(math.log(4), rel=1e-8)
