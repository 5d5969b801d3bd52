"""expm, logm, sqrtm and principal_function against block matrices and closed forms."""

import math

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg
from support.modes import check_nested

import fado

pytestmark = pytest.mark.filterwarnings("error::fado.NotCompiledWarning", "ignore:logm result")

RNG = np.random.default_rng(5)
E, W = RNG.normal(size=(2, 3, 3))
S = (E + E.T) / 2
Q = np.linalg.qr(W)[0]
SCALARS = {"expm": np.exp, "logm": np.log, "sqrtm": np.sqrt}
GENERAL = {
    "identity": np.eye(3),
    "Jordan block": np.array([[2.0, 1, 0], [0, 2, 1], [0, 0, 2]]),
    "wide turn": linalg.expm(np.cross(np.eye(3), [1.0, 2.0, -2.0])),
    "spread": Q @ np.array([[1e-2, 3, 0], [0, 1, -2], [0, 0, 20]]) @ Q.T,
}
GAPS = [0, 1e-15, 1e-12, 1e-8, 1e-6, 1e-4, 1e-3, 1e-2, 0.05, 1]


def by_blocks(name, a, e, order=3):
    """The derivatives along e: the first block row of the function of a bidiagonal matrix."""
    big = getattr(linalg, name)(np.kron(np.eye(order + 1), a) + np.kron(np.eye(order + 1, k=1), e))
    return [math.factorial(k) * b.real for k, b in enumerate(np.hsplit(big[: len(a)], order + 1))]


def agree(found, expected, tolerance):
    for x, y in zip(found, expected, strict=True):
        assert_allclose(x, y, rtol=0, atol=tolerance * max(np.abs(y).max(), 1e-3))


@pytest.mark.parametrize("matrix", GENERAL)
@pytest.mark.parametrize("name", SCALARS)
def test_general_matrices(name, matrix):
    a, f = GENERAL[matrix], getattr(fado, name)
    agree(fado.derivatives(lambda t: f(a + t * E), 0.0, 3), by_blocks(name, a, E), 1e-9)


@pytest.mark.parametrize("name", SCALARS)
def test_high_orders_at_the_identity(name):
    found = fado.derivatives(lambda t: getattr(fado, name)(np.eye(3) + t * E), 0.0, 20)[20]
    slope = float(mp.diff(getattr(mp, name[:-1]), 1, 20))
    agree([found], [slope * np.linalg.matrix_power(E, 20)], 1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("name", SCALARS)
def test_every_nesting_of_modes(name):
    a = GENERAL["Jordan block"]
    expected = [np.sum(W * d) for d in by_blocks(name, a, E, 2)]
    check_nested(lambda t: np.sum(W * getattr(fado, name)(a + t * E)), 0.0, expected)


@pytest.mark.slow
@pytest.mark.parametrize("name", SCALARS)
def test_general_matrices_compiled(name):
    f = lambda t, a: getattr(fado, name)(a + t * E)
    both = fado.jit(lambda t, a: (f(t, a), fado.jacobian(f)(t, a)), batch=True)
    found = both(np.zeros(len(GENERAL)), np.array(list(GENERAL.values())))
    for a, *orders in zip(GENERAL.values(), *found):
        agree(orders, by_blocks(name, a, E, 1), 1e-9)


@pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", SCALARS)
def test_symmetric_matrices_at_and_near_ties(name, compiled):
    def orders(t, a):
        f = lambda t: fado.principal_function(SCALARS[name], a + t * S)
        if not compiled:
            return fado.derivatives(f, t, 3)
        functions = [f]
        for _ in range(3):
            functions.append(fado.jacobian(functions[-1]))
        return [g(t) for g in functions]

    run = fado.jit(orders) if compiled else orders
    for gap in GAPS:
        for values in [1, 1 + gap, 1 + 2.7 * gap], [0.4, 2, 2 + gap], [1, 1, 1 + gap]:
            a = (Q * values) @ Q.T
            expected = fado.derivatives(lambda t, a=a: getattr(fado, name)(a + t * S), 0.0, 3)
            agree(run(0.0, a), expected, 1e-9)


@pytest.mark.parametrize("wrap", [lambda f: f, fado.jit], ids=["uncompiled", "compiled"])
def test_closed_forms_at_a_multiple_of_the_identity(wrap):
    b = np.array([[1.0, 3.0], [3.0, -2.0]])
    assert_allclose(wrap(fado.grad(lambda t: fado.logm(2 * np.eye(2) + t * b)[0, 1]))(0.0), 1.5)
    assert_allclose(wrap(fado.grad(lambda t: fado.sqrtm(4 * np.eye(2) + t * b)[0, 1]))(0.0), 0.75)


@pytest.mark.parametrize("wrap", [lambda f: f, pytest.param(fado.jit, marks=pytest.mark.slow)])
def test_the_function_may_close_over_a_variable(wrap):
    f = lambda x: fado.principal_function(lambda w: w ** x[1], 2 * np.eye(3) + x[0] * S)[0, 1]
    mixed = S[0, 1] * 4 * (1 + 3 * np.log(2))
    expected = [[12 * (S @ S)[0, 1], mixed], [mixed, 0]]
    assert_allclose(wrap(fado.hessian(f))(np.array([0.0, 3.0])), expected, atol=1e-12)


@pytest.mark.parametrize("wrap", [lambda f: f, fado.jit], ids=["uncompiled", "compiled"])
def test_a_kink_between_close_eigenvalues(wrap):
    positive = lambda t, a: fado.principal_function(lambda w: np.maximum(w, 0.0), a + t * S)
    found = wrap(fado.jacobian(positive))(0.0, np.diag([-1e-9, 3e-9, 1.0]))
    assert_allclose(found, S * [[0, 0.75, 1], [0.75, 1, 1], [1, 1, 1]], atol=1e-8)


def test_a_compiled_order_that_is_too_high_is_never_wrong():
    f = lambda t: fado.logm(np.eye(2) + t * S[:2, :2])[0, 1]
    for _ in range(4):
        f = fado.grad(f)
    assert np.isnan(fado.jit(f, batch=True)(np.zeros(1)))


@pytest.mark.parametrize("name", SCALARS)
def test_stacks_lists_and_extreme_scales(name):
    f, stack = getattr(fado, name), np.array(list(GENERAL.values()))
    assert_allclose(f(stack), [f(a) for a in stack], 1e-12, 1e-13)
    assert_allclose(f([[4]]), [[SCALARS[name](4)]], 1e-14)
    values = [-60.0, -50.0] if name == "expm" else [1e-9, 1e6]
    assert_allclose(f(np.diag(values)), np.diag(SCALARS[name](values)), 1e-9)


@pytest.mark.parametrize("f", [fado.logm, fado.sqrtm])
@pytest.mark.parametrize("values", [[-1, 1], [-2, 1], [0, 1], [0, 0]])
def test_no_principal_value(f, values):
    with pytest.raises(np.linalg.LinAlgError, match="zero or negative"):
        f(np.diag(values))


def test_bad_input():
    with pytest.raises(np.linalg.LinAlgError, match="square"):
        fado.expm(np.ones((2, 3)))
    with pytest.raises(ValueError, match="symmetric"):
        fado.principal_function(np.exp, E)
    with pytest.raises(ValueError, match="each entry"):
        fado.principal_function(np.sum, S)
