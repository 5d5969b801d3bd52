"""The vectorised functions against mpmath, and against NumPy where the answer is special."""

import mpmath
import numpy as np
import pytest
import scipy.special
from support.graphs import run

from fado.graph import Graph

SPECIAL = [0.0, 1.0, 2.0, 0.5, 3.0, 5e-324, 1e-310, 1e-300, 709.7, 710.0, 745.0, 750.0, 1e22, 1e308]
SPECIAL = np.array([*SPECIAL, np.inf, *(-x for x in SPECIAL[1:]), -np.inf, np.nan])


def evaluate(function, *columns):
    g = Graph()
    xs = [g.input() for _ in columns]
    return run([function(*xs)], xs, np.column_stack(columns))[:, 0]


def worst_ulp(got, exact, *columns):
    with mpmath.workprec(120):
        errors = [
            abs(y - (want := exact(*map(mpmath.mpf, xs)))) / np.spacing(abs(float(want)))
            for y, *xs in zip(got.tolist(), *(c.tolist() for c in columns))
        ]
    return float(max(errors))


def samples(low, high, count=400):
    rng = np.random.default_rng(0)
    sizes = 10.0 ** np.r_[rng.uniform(-320, 308, count), rng.uniform(-3, 7, count)]
    turns = np.pi / 2 * rng.integers(1, 600_000, count // 4)
    near_one = 1 + rng.uniform(-1, 1, count) * 10.0 ** rng.uniform(-16, 0, count)
    x = np.r_[sizes, -sizes, turns, near_one, rng.uniform(max(low, -800), min(high, 800), count)]
    return x[(x > low) & (x < high)]


@pytest.fixture(params=["", "baseline"], autouse=True)
def processor(request, monkeypatch):
    monkeypatch.setenv("FADO_CPU", request.param)


RANGES = {"exp": (-745, 709.7), "expm1": (-1e308, 709.7), "log": (0, 1e308), "log1p": (-1, 1e308)}


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "sin", "cos", "tanh"])
def test_accuracy_and_special_values(name):
    x, function = samples(*RANGES.get(name, (-1e308, 1e308))), getattr(np, name)
    assert worst_ulp(evaluate(function, x), getattr(mpmath, name), x) < 3
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(evaluate(function, SPECIAL), function(SPECIAL), rtol=1e-15)


def test_power():
    x = samples(0, 1e308)
    x = x[x != 1]
    y = np.random.default_rng(1).uniform(-744, 709, len(x)) / np.log(x)
    assert worst_ulp(evaluate(np.power, x, y), mpmath.power, x, y) < 3
    x, y = (grid.ravel() for grid in np.meshgrid(SPECIAL, SPECIAL))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(evaluate(np.power, x, y), x**y, rtol=1e-15)


@pytest.mark.parametrize(
    "function",
    [np.arcsin, np.cbrt, np.cosh, np.floor, np.sign, scipy.special.erf, scipy.special.psi],
)
def test_functions_from_libraries(function):
    x = np.linspace(-0.9, 0.8, 11)
    np.testing.assert_allclose(evaluate(function, x), function(x), rtol=1e-14)
