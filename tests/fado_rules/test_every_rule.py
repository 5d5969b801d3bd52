"""Every rule, in every mode and to third order, against mpmath."""

import mpmath as mp
import numpy as np
import pytest
from scipy import special
from support.modes import check

import fado.rules.special  # noqa: F401
from fado.rules import ELEMENTWISE

pytestmark = pytest.mark.filterwarnings("error::fado.NotCompiledWarning")

SAME = ["sqrt", "cbrt", "exp", "expm1", "log", "log1p", "log10", "hypot", "power"]
SAME += ["sin", "cos", "tan", "sinh", "cosh", "tanh"]
FUNCTIONS = {
    **{getattr(np, name): getattr(mp, name) for name in SAME},
    **{
        getattr(np, f"arc{name}"): getattr(mp, f"a{name}")
        for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
    },
    **{getattr(special, name): getattr(mp, name) for name in ("erf", "erfc", "erfinv", "gamma")},
    np.add: lambda a, b: a + b,
    np.subtract: lambda a, b: a - b,
    np.multiply: lambda a, b: a * b,
    np.divide: lambda a, b: a / b,
    np.negative: lambda a: -a,
    np.square: lambda a: a * a,
    np.maximum: max,
    np.minimum: min,
    np.absolute: abs,
    np.remainder: mp.fmod,
    np.exp2: lambda a: 2**a,
    np.logaddexp: lambda a, b: mp.log(mp.exp(a) + mp.exp(b)),
    special.gammaln: mp.loggamma,
    special.psi: mp.digamma,
    special.expit: mp.sigmoid,
    special.exprel: lambda a: mp.expm1(a) / a,
    special.ndtr: mp.ncdf,
}
BESSEL = {
    special.jv: mp.besselj,
    special.yv: mp.bessely,
    special.iv: mp.besseli,
    special.kv: mp.besselk,
}
REACHED_THROUGH_OTHERS = {"where", "sech_squared", "polygamma"}


def test_no_rule_is_left_out():
    tested = {function.__name__ for function in FUNCTIONS | BESSEL}
    assert set(ELEMENTWISE) <= tested | REACHED_THROUGH_OTHERS


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_elementwise(function):
    shift = 1 if function is np.arccosh else 0

    def along_a_curve(f):
        return lambda t: f(*(shift + t + t * t / 3, 0.3 - t**3)[: function.nin])

    check(along_a_curve(function), along_a_curve(FUNCTIONS[function]), 0.4)


@pytest.mark.parametrize("function", BESSEL, ids=lambda function: function.__name__)
def test_bessel_functions(function):
    check(lambda t: function(1.5, t * t), lambda t: BESSEL[function](1.5, t * t), 1.3)


def through_mpmath(f):
    return lambda A: np.array(f(mp.matrix(A.tolist())).tolist())


def rearranged(A):
    B = np.concatenate([A.T[::-1], np.cumsum(A, 0)[[0, 0, 1]]]).reshape(-1).copy()
    B[1:3] = B[-2:] * A.sum(0)[:2]
    return B * np.broadcast_to(A[0, 0], B.shape)


def determinant(A):
    return mp.det(mp.matrix(A.tolist()))


ARRAY_FUNCTIONS = {
    "linear": (rearranged, rearranged),
    "contract": (lambda A: np.einsum("ij,kj,k->i", A, A, A[0]), lambda A: A @ A.T @ A[0]),
    "det": (np.linalg.det, determinant),
    "logdet": (lambda A: np.linalg.slogdet(A)[1], lambda A: mp.log(determinant(A))),
    "solve": (lambda A: np.linalg.solve(A, A.T), through_mpmath(lambda A: A**-1 * A.T)),
    "cholesky": (
        lambda A: np.linalg.cholesky(A @ A.T),
        through_mpmath(lambda A: mp.cholesky(A * A.T)),
    ),
}


@pytest.mark.parametrize("size", [2, *(pytest.param(n, marks=pytest.mark.slow) for n in (3, 4))])
@pytest.mark.parametrize("name", ARRAY_FUNCTIONS)
def test_arrays(name, size):
    A, B, C = np.random.default_rng(size).uniform(-1, 1, (3, size, size))

    def along_a_curve(f):
        def scalar(t):
            y = np.ravel(f(3 * np.eye(size) + A + B * t + C * (t * t)))
            return y @ np.cos(np.arange(len(y)))

        return scalar

    check(*map(along_a_curve, ARRAY_FUNCTIONS[name]), 0.3)
