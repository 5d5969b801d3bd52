import functools
import math
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fado
from fado.compiled import NotCompiledWarning, jit

pytestmark = pytest.mark.filterwarnings("error::fado.compiled.NotCompiledWarning")

STIFFNESS = 2.0
settings = types.ModuleType("settings")
settings.scale = 1.0


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def test_transforms_compile():
    from scipy.optimize import rosen_der, rosen_hess

    for x in np.linspace(-1, 1, 7), np.linspace(0, 2, 14)[::2], np.ones(3, np.float32):
        value, slope = jit(fado.value_and_grad(rosenbrock))(x)
        assert value == pytest.approx(rosenbrock(x))
        np.testing.assert_allclose(slope, rosen_der(x), atol=1e-12)
        np.testing.assert_allclose(jit(fado.hessian(rosenbrock))(x), rosen_hess(x), atol=1e-12)
    series = jit(lambda x: fado.Taylor(np.exp, x, 8).coefficients)
    np.testing.assert_allclose(series(1.0), [math.e / math.factorial(n) for n in range(9)])
    assert jit(fado.derive(lambda x: x**3 + 1 / x))(2) == 11.75


def test_arguments_of_every_kind():
    @jit
    def f(x, n, *, weights, mode="sum"):
        terms = [weights["a"] * x**i for i in range(n)]
        return {"y": sum(terms) if mode == "sum" else terms[-1], "positive": x > 0, "mode": mode}

    assert f(2.0, 3, weights={"a": 2.0}) == {"y": 14, "positive": True, "mode": "sum"}
    result = f(-2.0, 4, weights={"a": 1.0}, mode="last")
    assert result["y"] == -8 and result["positive"] is np.False_


def test_results_are_fresh_and_calls_can_overlap():
    f = jit(lambda x: np.array([x, 1.0]) if x > 0 else np.zeros(2))
    f(1.0)[1] = 7
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(f, np.arange(1.0, 500)))
    assert np.array_equal(results, [[x, 1] for x in range(1, 500)])


def helper(x):
    return STIFFNESS * x


class Material:
    factor = 1.0

    def __init__(self):
        self.table = {"weights": [np.ones(2)]}

    def energy(self, x):
        return self.factor * np.sum(self.table["weights"][0]) * helper(x)


def test_it_never_runs_stale(monkeypatch):
    k, material = 1.0, Material()

    def f(x, shift=0.0):
        return k * settings.scale * material.energy(x) * x + shift * x

    slope = jit(fado.derive(f))

    def slopes():
        return {slope(1.0), slope(1.0)}

    assert slopes() == {8}
    k = 5.0
    assert slopes() == {40}
    monkeypatch.setitem(globals(), "STIFFNESS", 1.0)
    assert slopes() == {20}
    material.table["weights"][0][1] = 2
    assert slopes() == {30}
    monkeypatch.setattr(Material, "factor", 2.0)
    assert slopes() == {60}
    material.factor = 1.0
    assert slopes() == {30}
    monkeypatch.setattr(settings, "scale", 0.5)
    assert slopes() == {15}
    monkeypatch.setitem(globals(), "helper", lambda x: 2 * x)
    assert slopes() == {30}
    f.__defaults__ = (1.0,)
    assert slopes() == {31}
    material.table["weights"].insert(0, np.zeros(1))
    assert slopes() == {1}


def test_changes_by_less_direct_routes_are_seen(monkeypatch):
    class Soft(Material):
        pass

    soft = Soft()
    inner = fado.adapt(lambda: jit(lambda x: STIFFNESS * x))()
    f = jit(functools.partial(lambda m, x: m.energy(x) + getattr(settings, "shift", 0), soft))
    assert (inner(1.0), f(1.0)) == (2, 4)
    Soft.factor = 2.0
    assert f(1.0) == 8
    monkeypatch.setattr(settings, "shift", 1.0, raising=False)
    assert f(1.0) == 9
    monkeypatch.setitem(globals(), "STIFFNESS", 3.0)
    assert (inner(1.0), f(1.0)) == (3, 13)


def test_objects_given_as_arguments_are_watched():
    material, energy = Material(), jit(Material.energy)
    assert energy(material, 1.0) == 4
    material.factor = 3.0
    assert energy(material, 1.0) == 12


def test_what_cannot_be_frozen_runs_uncompiled():
    rng, seen, target = np.random.default_rng(0), [], np.zeros(2)

    def fill(x):
        x[0] += 1

    for f, why in [
        (lambda x: x + rng.random(), "Generator"),
        (lambda x: np.random.rand(), "numpy"),
    ]:
        noisy = jit(f)
        with pytest.warns(NotCompiledWarning, match=why):
            assert noisy(1.0) != noisy(1.0)
    with pytest.warns(NotCompiledWarning, match="outside itself"):
        jit(lambda x: seen.append(x))(1.0)
    with pytest.warns(NotCompiledWarning, match="assigns to one of its arguments"):
        jit(fill)(target)
    with pytest.warns(NotCompiledWarning, match="batch=True"):
        assert jit(fado.grad(rosenbrock))(np.ones(100_000)).max() == 0
    assert seen == [1.0] and target.tolist() == [1, 0]


def test_errors_and_long_loops_behave_as_in_python():
    @jit
    def steps(x):
        if x < 0:
            raise ValueError("negative")
        n = 0.0
        while not n >= x:
            n += 1
        return n

    assert (steps(2.5), steps(20_000.0)) == (3, 20_000) and np.isnan(steps(np.nan))
    with pytest.raises(ValueError, match="negative"):
        steps(-1.0)
    with pytest.raises(ZeroDivisionError):
        jit(lambda x: x + 1 / 0)(1.0)


def test_a_compiled_function_can_be_differentiated_and_compiled_again():
    cube = jit(lambda x: x**3 if x > 0 else -x)
    assert cube(2.0) == 8 and fado.derive(cube)(2.0) == 12
    assert jit(fado.derive(2, cube))(2.0) == 12
    assert fado.derive(lambda a: jit(lambda x: a * a * x)(2.0))(3.0) == 12


@pytest.mark.parametrize("count", [0, 1, 7, 8, 33, 20_001])
def test_batches_of_any_length(count):
    def f(A, v, scale):
        return (A @ v * scale if v[0] > 0 else -v), np.outer(A[0], A[1]), 2.0

    rng = np.random.default_rng(0)
    A, v = rng.normal(size=(count, 3, 3)), rng.normal(size=(3, count)).T
    first, second, third = jit(f, batch=True)(A, v, scale=3.0)
    want = np.where(v[:, :1] > 0, 3 * np.einsum("nij,nj->ni", A, v), -v)
    np.testing.assert_allclose(first, want, atol=1e-14)
    assert np.array_equal(second, A[:, 0, :, None] * A[:, 1, None, :])
    assert np.array_equal(third, np.full(count, 2.0))


def test_a_large_result_is_reused_only_after_its_last_view_has_gone():
    f, x = jit(lambda x: x * np.arange(100), batch=True), np.ones(30_000)
    view = f(x)[7]
    f(2 * x)
    assert f(3 * x)[7, 1] == 3 and view[1] == 1


def test_a_row_that_raises_is_nan():
    def f(x):
        if x < 0:
            raise ValueError("negative")
        return np.array([x, 1.0])

    np.testing.assert_equal(jit(f, batch=True)([2.0, -1.0]), [[2, 1], [np.nan, np.nan]])


def test_batches_of_derivatives_and_bad_batches():
    slope, x = jit(fado.derive(lambda x: np.exp(np.sin(x))), batch=True), np.arange(50)
    for given in x, x.tolist():
        np.testing.assert_allclose(slope(given), np.cos(x) * np.exp(np.sin(x)), rtol=1e-14)
    with pytest.raises(ValueError, match="must be an array"):
        slope(1.0)
    with pytest.raises(ValueError, match=r"lengths \[2, 3\]"):
        jit(np.add, batch=True)(np.ones(2), np.ones(3))
