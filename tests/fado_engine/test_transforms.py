import collections
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.optimize as so
from numpy.testing import assert_allclose

import fado

X = np.linspace(-1.2, 1.3, 7)


def rosen(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def test_against_scipys_own_derivatives():
    value, gradient = fado.value_and_grad(rosen)(X)
    assert value == so.rosen(X)
    assert_allclose(gradient, so.rosen_der(X))
    assert_allclose(fado.hessian(rosen)(X), so.rosen_hess(X))
    assert_allclose(fado.hvp(rosen, X, X**2), so.rosen_hess_prod(X, X**2))


def test_they_plug_into_scipy():
    found = so.minimize(
        rosen, X * 0, jac=fado.grad(rosen), hessp=fado.hvp(rosen), method="trust-ncg"
    )
    assert_allclose(found.x, 1, atol=1e-4)


@pytest.mark.parametrize("mode", [None, "forward", "reverse"])
@pytest.mark.parametrize(
    "outputs, inputs", [(2, 100), (120, 100), (3, 2), (0, 2), (2, 0), (1, 2100)]
)
def test_jacobians_of_any_shape(mode, outputs, inputs):
    A = np.random.default_rng(0).normal(size=(outputs, inputs))
    assert_allclose(fado.jacobian(lambda x: A @ x**2, mode)(np.ones(inputs)), 2 * A)


def test_several_arguments_and_nests():
    Pair = collections.namedtuple("Pair", "a b")
    f = lambda p, y, scale=1: scale * np.sum(p["w"][0] * y) * p["pair"].a
    p = {"w": [np.array([1.0, 2.0]), np.ones(3)], "pair": Pair(3, 4.0)}
    dp, dy = fado.grad(f, (0, 1))(p, [5, 6], scale=2)
    assert_allclose(dp["w"][0], [30, 36])
    assert_allclose(dp["w"][1], np.zeros(3))
    assert dp["pair"] == Pair(34, 0)
    assert_allclose(dy, [6, 12])
    assert fado.hessian(lambda x, y: x * x * y, (0, 1))(2, 3) == ((6, 4), (4, 0))


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_nested_results(mode):
    J = fado.jacobian(lambda p: {"s": p[0] * p[1], "c": 1.0}, mode)((2, [1, 3]))
    assert_allclose(J["s"][0], [1, 3])
    assert_allclose(J["s"][1], 2 * np.eye(2))
    assert J["c"][0] == 0 and J["c"][1].shape == (2,)


def test_directions_are_matched_by_key_and_checked():
    f = lambda p: p["a"] - 2 * p["b"]
    assert fado.jvp(f, {"a": 1, "b": 1}, {"b": 1, "a": 0}) == (-1, -2)
    with pytest.raises(ValueError, match="shape"):
        fado.jvp(np.sin, X, 1.0)
    with pytest.raises(ValueError, match="scalar"):
        fado.grad(np.sin)(X)
    with pytest.raises(ValueError, match="mode"):
        fado.jacobian(np.sin, "backward")


def test_results_share_nothing():
    w = np.ones(2)
    _, (a, b) = fado.vjp(lambda p: p[0] + p[1], (w, w), w)
    a += 1
    assert_allclose([b, w], 1)


def test_large_arrays_agree_with_closed_forms():
    x = np.linspace(0.1, 2, 150_000)
    f = lambda x: np.tanh(x) * np.log(1 + x * x) - x / (2 - np.sin(x)) + (3 - x)
    t, s = np.tanh(x), 2 - np.sin(x)
    slope = (1 - t * t) * np.log(1 + x * x) + 2 * t * x / (1 + x * x)
    slope -= 1 / s + x * np.cos(x) / s**2 + 1
    forward = fado.jvp(f, x, np.ones_like(x))[1]
    reverse = fado.grad(lambda x: np.sum(f(x)))(x)
    assert_allclose(fado.grad(rosen)(x), so.rosen_der(x), atol=1e-10)
    assert_allclose([forward, reverse], [slope, slope], atol=1e-14)  # not since overwritten

    rows = x.reshape(-1, 3)
    scales = fado.grad(lambda c: np.sum(np.where(rows > 1, np.sqrt(rows - 1) / c, 0)))([1, 2, 4])
    assert_allclose(scales, -np.sqrt(np.maximum(rows - 1, 0)).sum(0) / [1, 4, 16])


@pytest.mark.parametrize("steps", [20_000, pytest.param(1_000_000, marks=pytest.mark.slow)])
def test_long_tapes_need_no_recursion(steps):
    def f(x):
        y = x[0]
        for i in range(1, steps // 2):
            y = y + x[i]
        return y

    assert (fado.grad(f)(np.zeros(steps // 2)) == 1).all()


def test_threads_may_share_a_tape():
    def f(x):
        with ThreadPoolExecutor(4) as pool:
            return sum(pool.map(lambda y: sum(y * k for k in range(2000)), x))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        assert (fado.grad(f)(np.ones(4)) == sum(range(2000))).all()
    finally:
        sys.setswitchinterval(interval)


def test_importing_loads_nothing_heavy():
    code = "import sys, fado; assert not {'scipy', 'llvmlite', 'fem'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
