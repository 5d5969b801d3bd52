"""Compiled and differentiated code takes the branches that the plain function takes."""

import contextlib
import functools
import math
import numbers
import types
from collections import deque

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fado
from fado import grad, jit

pytestmark = pytest.mark.filterwarnings("error::fado.compiled.NotCompiledWarning")


@functools.singledispatch
def is_float(x):
    return False


is_float.register(float, lambda x: True)


@pytest.mark.parametrize(
    "test",
    [
        lambda x: isinstance(x, float),
        lambda x: isinstance(x, numbers.Real),
        lambda x: not isinstance(x, np.ndarray),
        lambda x: np.isscalar(x),
    ],
)
def test_values_pass_for_floats_and_arrays(test):
    f = lambda x: np.sum(2 * x if test(x) else 5 * x)
    assert jit(f)(3.0) == 6 and jit(f)(np.ones(2)) == 10
    for derive in grad, fado.derive, lambda f: jit(grad(f)), lambda f: grad(fado.adapt(f)):
        assert derive(f)(3.0) == 2 and derive(f)(np.ones(1)) == [5]
    assert grad(lambda x: x * is_float(x))(1.0) == 1


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x**3 if x - 1 else 1.0,
        lambda x: 1.0 if not x - 1 else x**3,
        lambda x: x**3 if any([x - 1, 0.0]) else 1.0,
        eval("lambda x: x**3 if x - 1 else 1.0"),
        eval("lambda x: 1.0 if x == 1 else x**3"),
    ],
)
def test_a_shortcut_for_one_point_hides_no_derivative(f):
    assert grad(f)(1.0) == jit(grad(f))(1.0) == 3
    assert jit(fado.hessian(f))(1.0) == 6
    assert_allclose(jit(lambda x: fado.derivatives(f, x, 2))(1.0), [1, 3, 6])
    assert_allclose(jit(grad(f), batch=True)([1.0, 2.0]), [3, 12])


@pytest.mark.parametrize(
    "taker",
    [
        lambda: iter([1.0, 2.0, 3.0]).__next__,
        lambda: functools.partial(next, (k for k in (1.0, 2.0, 3.0))),
        lambda: deque([1.0, 2.0, 3.0]).popleft,
        lambda: [3.0, 2.0, 1.0].pop,
    ],
)
def test_a_branch_not_taken_consumes_nothing(taker):
    def f(x):
        take = taker()
        if x > 1:
            take()
        return x * take()

    assert_allclose(jit(f, batch=True)([0.4, 2.0]), [0.4, 4.0])


def domain(x):
    try:
        return math.log(x)
    except KeyError:
        return 0.0
    except ValueError:
        return 3 * x


def pole(x):
    try:
        return min(1 / x, 5.0)
    except:  # noqa: E722
        return 0.0


def overflow(x):
    with contextlib.suppress(OverflowError):
        return math.exp(x)
    return 2 * x


@pytest.mark.parametrize("f, x", [(domain, -1.0), (pole, 0.0), (overflow, 800.0)])
def test_handlers_run(f, x):
    assert_allclose([jit(f)(x), jit(f)(2.0)], [f(x), f(2.0)])


@pytest.mark.parametrize("f, x, slope", [(domain, -1.0, 3), (overflow, 800.0, 2)])
def test_handlers_run_in_batches_and_derivatives(f, x, slope):
    assert_allclose(jit(f, batch=True)([x, 2.0]), [f(x), f(2.0)])
    assert grad(fado.adapt(f))(x) == jit(grad(f))(x) == slope


def test_an_attribute_with_a_computed_name_is_watched():
    module, i = types.ModuleType("settings"), 1
    f = jit(lambda x: getattr(module, f"k{i}", 3.0) * x)
    assert f(1.0) == 3
    for module.k1 in 4.0, 5.0:
        assert f(1.0) == module.k1


def test_a_handler_cannot_hide_that_tracing_failed():
    def f(x):
        try:
            return float(x) ** 2
        except TypeError:
            return 0.0

    with pytest.warns(fado.NotCompiledWarning, match="plain number"):
        assert jit(f)(2.0) == 4
