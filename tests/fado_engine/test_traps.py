"""Faults that other tools have had, each tried in every uncompiled mode and pair of modes."""

import itertools
import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fado


def by_series(f):
    """The gradient, one direction at a time, from a series that is longer than it need be."""

    def gradient(x):
        x = x if isinstance(x, fado.Value) else np.array(x, float)[()]
        units = np.eye(x.size).reshape(x.size, *x.shape)
        slopes = [fado.Taylor(lambda t, e=e: f(x + t * e), 0, 2).coefficients[1] for e in units]
        return np.stack(slopes, -1).reshape(np.shape(slopes[0]) + x.shape)[()]

    return gradient


MODES = {
    "forward": lambda f: fado.jacobian(f, "forward"),
    "reverse": lambda f: fado.jacobian(f, "reverse"),
    "series": by_series,
}
each_mode = pytest.mark.parametrize("D", MODES.values(), ids=MODES)
each_pair = pytest.mark.parametrize(
    "D, E", list(itertools.product(MODES.values(), repeat=2)), ids=lambda _: ""
)


def close(got, expected):
    assert_allclose(got, expected, rtol=0, atol=1e-12 * np.abs(expected).max())


@each_pair
def test_perturbations_are_not_confused(D, E):
    close(D(lambda x: x * E(lambda y: x * y * y)(x))(1.5), 13.5)

    def r(n, c):
        return lambda y: c * y * y if n == 0 else y * E(r(n - 1, c * y))(y)

    close(D(r(2, 1.0))(0.5), 3)


@each_mode
def test_a_function_is_no_result(D):
    with pytest.raises(TypeError, match="real numbers"):
        D(lambda u: lambda g: lambda x: g(x + u))(0.0)


@each_pair
def test_a_value_that_outlives_its_derivative_raises(D, E):
    def f(x):
        box = [x]

        def h(y):
            box[0] = box[0] * y
            return box[0]

        E(h)(3.0)
        return E(h)(3.0)

    with pytest.raises(fado.EscapedValueError, match="test_traps"):
        D(f)(1.0)


def _softplus_forms():
    tail = lambda x: np.log1p(np.exp(-abs(x)))
    return [
        lambda x: np.maximum(x, 0) + tail(x),
        lambda x: np.maximum(0, x) + tail(-x),
        lambda x: x - np.minimum(x, 0) + tail(x),
        lambda x: np.clip(x, 0, None) + tail(x),
        lambda x: np.sort(np.stack([x, 0 * x]))[1] + tail(x),
        lambda x: np.logaddexp(0, x),
    ]


def _alias(x):
    y = 2 * x
    z = y
    z += x * x
    return np.sum(y)


def _overwritten_constant(x):
    w, index = np.ones(2), np.array([0, 1])
    a = np.sum(w * x[index]) + w @ x + np.sum(np.where(w > 0, x, 0))
    w[:], index[:] = 5, 0
    return a + np.sum(w * x)


def _dead_rows(x):
    logs = np.log(x[:, None] * np.ones(2))
    return np.sum(np.where(x > 0, logs @ np.stack([x[1], x[1]]), 0))


LN2 = math.log(2)
CASES = [  # function, point, first and second derivatives
    (
        lambda x: np.sum(np.where(x > 0, x * np.log(x), 0)),
        [-1, 2],
        [0, 1 + LN2],
        [[0, 0], [0, 0.5]],
    ),
    (_dead_rows, [-1, 2], [0, 2 + 2 * LN2], [[0, 0], [0, 1]]),
    (lambda x: np.sum(np.sqrt(np.maximum(x, 0))), [-1, 4], [0, 0.25], [[0, 0], [0, -1 / 32]]),
    (lambda x: np.sum(np.maximum(x, 0) ** 1.5), [-1, 4], [0, 3], [[0, 0], [0, 0.375]]),
    (lambda x: np.sqrt(x)[1], [-1, 4], [0, 0.25], [[0, 0], [0, -1 / 32]]),
    (lambda x: np.sum([5, 4, 3, 2] * x ** np.arange(4)), 0, 4, 6),
    (lambda x: x**0 + x**1 + x**2.0 + x**3, 0, 1, 2),
    (lambda y: np.sum(np.array([0.0, 3.0]) ** y), 2, 9 * math.log(3), 9 * math.log(3) ** 2),
    (lambda x: np.exp(-(np.linalg.norm(x) ** 2)) + x[0], [0, 0], [1, 0], -2 * np.eye(2)),
    (lambda x: x[0] if np.linalg.norm(x) < 1 else x[1], [0, 0], [1, 0], np.zeros((2, 2))),
    *[(f, 0, 0.5, 0.25) for f in _softplus_forms()],
    (lambda x: np.maximum(x, 0) - np.maximum(-x, 0) + abs(x) * abs(-x), 0, 1, 2),
    (lambda x: 1.0 if x == 1 else x * x, 1, 2, 2),
    (lambda x: x + np.sinc(x), 0, 1, -(np.pi**2) / 3),
    (lambda x: x**3 + 1 / x, 2, 11.75, 12.25),
    (_alias, [1, 3], [4, 8], 2 * np.eye(2)),
    (_overwritten_constant, [1, 3], [8, 8], np.zeros((2, 2))),
    (lambda x: x * x / 2 + 1 / (1 + np.exp(-x)), -800, -800, 1),
    (lambda x: x * x + np.arctan(np.cosh(x)), 800, 1600, 2),
    (lambda x: x * x + 1 / np.cosh(x) ** 2, 400, 800, 2),
    (np.tanh, 25, 7.714999391855671e-22, -2 * 7.714999391855671e-22),
    (np.expm1, -50, math.exp(-50), math.exp(-50)),
]


@each_pair
@pytest.mark.parametrize("f, x, first, second", CASES, ids=lambda _: "")
def test_hard_points(f, x, first, second, D, E):
    close(D(f)(x), first)
    close(E(D(f))(x), second)


@each_mode
def test_extreme_magnitudes(D):
    close(D(np.arcsinh)(1e200), 1e-200)
    assert fado.grad(lambda x: x**x)(0) == fado.D(lambda x: x**x, 0) == -math.inf
    if D is not by_series:  # whose second coefficient overflows
        for scale in (1e-170, 1e170):
            close(D(np.linalg.norm)([3 * scale, 4 * scale]), [0.6, 0.8])


def test_tanh_tails_in_arrays():
    x = np.array([-25, 0.5, 4, 300])
    assert_allclose(fado.jvp(np.tanh, x, np.ones(4))[1], np.cosh(x) ** -2, rtol=1e-13)


def test_powers_of_a_series_that_starts_at_zero():
    close(fado.derivatives(lambda x: np.sin(x) ** 2.0, 0, 4), [0, 0, 2, 0, -8])
    close(fado.derivatives(lambda x: x + x**2.5, 0, 2), [0, 1, 0])


def test_orders_beyond_the_range_of_factorials():
    close(fado.D(180, np.exp, 1), math.e)
    close(fado.D(601, np.sin, 1), math.cos(1))
    close(fado.D(170, lambda x: 1 / (1 - x), 0) / float(math.factorial(170)), 1)


@each_mode
@pytest.mark.parametrize("n, rank", [(3, 2), (5, 4), (5, 3), (4, 0), (6, 6)])
def test_determinants_of_singular_matrices(D, n, rank):
    rng = np.random.default_rng(n)
    A = rng.integers(-3, 4, (n, rank)) @ rng.integers(-3, 4, (rank, n))
    minor = lambda i, j: np.linalg.det(np.delete(np.delete(A, i, 0), j, 1))
    cofactors = [[(-1) ** (i + j) * minor(i, j) for j in range(n)] for i in range(n)]
    assert_allclose(D(np.linalg.det)(A), cofactors, rtol=1e-9, atol=1e-9)
    characteristic = fado.Taylor(lambda t: np.linalg.det(t * np.eye(n) - A), 0, n).coefficients
    assert_allclose(characteristic, np.poly(A)[::-1], rtol=1e-8, atol=1e-7)


def _rodrigues(w):
    t, c = np.linalg.norm(w), np.cross(w, [1, 2, 3])
    return (np.sinc(t / np.pi) * c + np.sinc(t / (2 * np.pi)) ** 2 / 2 * np.cross(w, c))[0]


@each_mode
@pytest.mark.parametrize(
    "f, x",
    [
        (np.linalg.norm, [0, 0]),
        (lambda x: np.sqrt(x) ** 2, 0),
        (lambda x: 1 / (1 / x + 1), 0),
        (lambda x: 1.0 if x == 0 else np.expm1(x) / x, 0),
        (np.log, -1),
        (_rodrigues, [0, 0, 0]),
    ],
    ids=lambda _: "",
)
def test_an_undefined_derivative_raises_and_names_the_remedy(D, f, x):
    with pytest.raises(fado.UndefinedDerivativeError, match="rotation_exp"):
        D(f)(x)


def test_the_error_names_the_singular_line():
    with pytest.raises(fado.UndefinedDerivativeError, match=r"sqrt at .*test_traps\.py, line"):
        fado.grad(lambda x: np.linalg.norm(x))([0, 0])


def test_object_arrays_fail_with_the_remedy():
    with pytest.raises(TypeError, match="like=x"):
        fado.grad(lambda x: np.linalg.det(np.array([[x, 1], [2, x]])))(1)


def _fill(x):
    out = np.zeros(2)
    out[0], out[1] = x * x, 3 * x
    return np.sum(out)


def _accumulate(x):
    out = np.zeros(2)
    out += x
    return np.sum(out)


@each_mode
@pytest.mark.parametrize(
    "f, slope",
    [
        (lambda x: x * math.sin(x), math.sin(2) + 2 * math.cos(2)),
        (_fill, 7),
        (_accumulate, 2),
        (lambda x: np.array([x, x], dtype=float).sum(), 2),
        (lambda x: x * float(x), None),
        (lambda x: np.array([0, 0]).__setitem__(0, x), None),
        (pickle.dumps, None),
    ],
    ids=lambda _: "",
)
def test_conversions_raise_unless_adapted(D, f, slope):
    with pytest.raises(fado.ConversionError, match=r"test_traps\.py, line .* like="):
        D(f)(2.0)
    if slope is not None:
        close(D(fado.adapt(f))(2.0), slope)
