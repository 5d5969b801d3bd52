import importlib.util
import math

import numpy as np
import pytest
import scipy.special
from support.graphs import in_python, run, traced

import fado
from fado.graph import Graph, fingerprint, gradient, jacobian
from fado.trace import Captured, Untraceable, trace


def hessian_at(f, point):
    y, x = traced(f, np.shape(point))
    return run(jacobian(gradient(y, x.flat), x.flat), x, point)[0]


def test_nests_of_arguments_and_results():
    g = Graph()
    x, y = g.input(), g.input()

    def f(pair, *, scale, name):
        return {"sum": np.sum(pair["v"]) * scale, name: (2, pair["v"] * pair["s"])}

    result = trace(g, f, {"v": np.array([x, y]), "s": y}, scale=3, name="more")
    assert result["sum"] is 3 * (x + y) and result["more"][0].value == 2
    assert result["more"][1].tolist() == [x * y, y * y]


def test_textbook_array_code():
    def f(x):
        B = np.zeros((3, 3))
        B[0, :2] = math.sin(x[0]), x[1]
        B += np.array([[x[2], 0, 1], [0, x[0] * x[1], 2], [1, math.exp(x[2]), 9]])
        A = np.eye(5) * 3
        A[1:4, :3] += B
        terms = np.linalg.det(B), np.linalg.det(A), np.trace(np.linalg.inv(A))
        return np.array([*terms, np.linalg.solve(A, np.ones(5))[2], np.einsum("ij,ji", B, B)])

    points = np.random.default_rng(0).uniform(-2, 2, (9, 3))
    np.testing.assert_allclose(run(*traced(f, (3,)), points), in_python(f, points), rtol=1e-11)


@pytest.mark.parametrize(
    "name", ["erf", "erfc", "expit", "gamma", "gammaln", "digamma", "j0", "i1", "ndtr"]
)
def test_special_functions(name):
    f = lambda x: getattr(scipy.special, name)(x)
    want = (f(1.3 + 1e-4) - 2 * f(1.3) + f(1.3 - 1e-4)) / 1e-8
    assert run(*traced(f), 1.3)[0] == pytest.approx(f(1.3), rel=1e-14)
    assert hessian_at(f, 1.3).item() == pytest.approx(want, rel=1e-5)


def test_tracing_again_gives_the_same_nodes():
    def f(x):
        while x < 10:
            x = x * x + 1
        return fado.root(lambda y: y**3 - x, 1.0)

    g = Graph()
    x = g.input()
    y, other = traced(f)
    assert trace(g, f, x) is trace(g, f, x)
    assert fingerprint([trace(g, f, x)], [x]) == fingerprint([y], [other.item()])


def plastic_energy(strain):
    """Power-law hardening, with the return mapping as a root."""
    deviator = strain - np.mean(strain)
    norm = np.linalg.norm(deviator)
    if norm <= 1:
        return deviator @ deviator / 2
    slip = fado.root(lambda slip: norm - slip - 1 - slip**0.5, 0.0)
    return (norm - slip) ** 2 / 2 + slip + slip**1.5 / 1.5


def test_plasticity_at_zero_strain_and_beyond_yield():
    projector = np.eye(3) - 1 / 3
    np.testing.assert_allclose(hessian_at(plastic_energy, np.zeros(3)), projector, atol=1e-15)
    n = np.array([1, -1, 0]) / math.sqrt(2)  # at a norm of 7 the slip is 4 and the stress 3
    want = 3 / 7 * (projector - np.outer(n, n)) + np.outer(n, n) / 5
    np.testing.assert_allclose(hessian_at(plastic_energy, 7 * n), want, atol=1e-14)


def doubling(x):
    y = np.sqrt(x[0] * x[0] + x[1] * x[1])
    if y < 0.5:
        return x[0] ** 3 + x[1]
    while y < 10:
        y = y * 2 + x[1] ** 2
    return y * y


@pytest.mark.parametrize("f", [doubling, plastic_energy])
@pytest.mark.parametrize(
    "transform", [fado.grad, fado.hessian, lambda f: fado.jacobian(f, "forward")]
)
def test_derivatives_taken_inside_the_trace(f, transform):
    points = [[0, 0], [0.1, 0.2], [1, 2], [-3, 0.5], [20, 1]]
    y, x = traced(f, (2,))
    outside = gradient(y, x) if transform is not fado.hessian else jacobian(gradient(y, x), x)
    inside = run(*traced(transform(f), (2,)), points)
    assert np.isfinite(inside).all()
    np.testing.assert_allclose(inside, run(outside, x, points), rtol=1e-11, atol=1e-14)


def test_series_through_a_loop():
    def cube(x):
        y = x
        while y < 5:
            y = y * x
        return y

    y, x = traced(lambda x: fado.Taylor(cube, x, 4).coefficients)
    np.testing.assert_allclose(run(y, x, [2, 3]), [[8, 12, 6, 1, 0], [9, 6, 1, 0, 0]])


@pytest.mark.parametrize(
    ("f", "point", "want"),
    [
        (lambda x: np.maximum(x, 0) + np.log1p(np.exp(-abs(x))), 0, [0.5, 0.25]),
        (lambda x: np.maximum(0, x) + np.log1p(np.exp(-abs(-x))), 0, [0.5, 0.25]),
        (lambda x: np.maximum(x, 0) ** 2 + np.minimum(x, 0) ** 2, 0, [0, 2]),
        (lambda x: np.maximum(0, x * x) + abs(-x * x), 0, [0, 4]),
        (lambda x: 0.0 if x == 0 else x + x * x, 0, [1, 2]),
        (lambda x: 1.0 if x == 0 else np.expm1(x) / x, 0, [np.nan, np.nan]),
        (lambda x: x * x if np.maximum(x, 0) == 0 else np.log(x), -1, [-2, 2]),
        (lambda x: x + 1 / (1 + np.exp(-x)), -800, [1, 0]),
        (lambda x: np.sum(np.arange(5, 1, -1) * x ** np.arange(4)), 0, [4, 6]),
        (lambda x: np.sum(np.array([0.0, 3.0]) ** x), 2, 9 * np.log(3) ** np.arange(1, 3)),
        (lambda x: np.exp(-(np.linalg.norm([x, 2 * x]) ** 2)), 0, [0, -10]),
        (np.tanh, 25, [7.714999391855671e-22, -2 * 7.714999391855671e-22]),
    ],
)
def test_singular_steps(f, point, want):
    y, x = traced(f)
    (slope,) = gradient(y, x.flat)
    both = [[slope, *gradient(slope, x.flat)], jacobian([y, slope], x.flat)[:, 0]]
    np.testing.assert_allclose(run(both, x, point)[0], [want, want], rtol=1e-14)


def test_a_root_that_fails_is_nan_even_through_a_comparison():
    y, x = traced(lambda a: max(0.0, fado.root(lambda x: x * x - a, 1.0)))
    np.testing.assert_equal(run(y, x, [4, -1]), [2, np.nan])


@fado.differentiable(lambda out, x: cosine(x))
def sine(x):
    return np.round(np.sin(x), 14)


@fado.differentiable(lambda out, x: -sine(x) if x < 10 else 0.0)
def cosine(x):
    return np.round(math.cos(x), 14)


@fado.differentiable(jvp=lambda t, out, A, b: np.linalg.solve(A, t[1] - t[0] @ out))
def rounded_solve(A, b):
    return np.round(np.linalg.solve(A, b), 14)


def test_custom_rules_hold_to_any_order():
    for f, want in [
        (lambda x: sine(2 * x), [math.sin(2), 2 * math.cos(2), -4 * math.sin(2), -8 * math.cos(2)]),
        (lambda x: rounded_solve(np.diag([x, 2.0]), np.array([3.0, x]))[0], [3, -3, 6, -18]),
        (lambda x: x * x * fado.value_of(x), [1, 2, 2, 0]),
    ]:
        y, x = traced(f)
        orders = [y]
        for _ in range(3):
            orders += gradient(orders[-1], x.flat)
        np.testing.assert_allclose(run(orders, x, 1.0)[0], want, rtol=1e-12)
        np.testing.assert_allclose(
            run(*traced(lambda x, f=f: fado.derivatives(f, x, 3)), 1)[0], want
        )


def test_a_custom_rule_is_part_of_the_fingerprint():
    graphs = [traced(fado.differentiable(lambda out, x, k=k: k * x)(lambda x: x)) for k in (1, 2)]
    assert len({fingerprint([y], [x.item()]) for y, x in graphs}) == 2


def test_a_root_from_the_users_own_solver_has_its_derivative():
    f = lambda a: fado.root(lambda x: x * x - a, 1.0, solve=lambda g, x: -np.sqrt(x * x - g(x)))
    assert hessian_at(f, 4.0).item() == pytest.approx(1 / 32)


def test_an_undefined_derivative_that_reaches_the_result_is_nan():
    assert np.isnan(hessian_at(lambda x: np.linalg.norm(x) ** 3 + np.linalg.norm(x), [0, 0])).all()


def test_a_loop_that_never_ends_gives_nan_even_through_a_comparison():
    def f(x):
        y = x
        while not y > 1:
            y = y * 2
        return 1.0 if y > 3 else 2.0

    np.testing.assert_equal(run(*traced(f), [0.4, 4, -1, np.nan]), [2, 1, np.nan, np.nan])


def test_errors_that_are_not_paths():
    def always(x):
        if x > 0:
            raise ValueError("positive")
        raise ValueError("negative")

    def misspelt(x):
        if x > 0:
            return np.sine(x)
        return x

    with pytest.raises(ValueError, match="tive"):
        traced(always)
    with pytest.raises(AttributeError, match="sine"):
        traced(misspelt)


def keeps_a_history(x):
    history = []
    while x < 10:
        history.append(x)
        x = 2 * x
    return sum(history)


def recurses(x):
    return x if x > 10 else recurses(2 * x)


@pytest.mark.parametrize(
    ("f", "why"),
    [
        (keeps_a_history, r"size.*test_tracing.py, line \d+"),
        (recurses, "recursion"),
        (lambda x: sum(range(int(x))), r"integer.*test_tracing.py, line \d+"),
        (fado.differentiable(lambda out, x: 1.0)(lambda x: float(x)), "needs plain numbers"),
        (lambda x: np.sum(x * np.ones(10**7)), "too large"),
    ],
)
def test_what_has_no_bounded_graph_says_why(f, why):
    with pytest.raises(Untraceable, match=why):
        traced(f)


def test_a_differentiated_value_from_outside_is_refused():
    with pytest.raises(Captured):
        fado.grad(lambda a: traced(lambda x: a * x if x > 0 else x))(1.0)


def test_a_table_of_materials_is_nan_out_of_range():
    moduli = np.array([70.0, 210.0])
    y, x = traced(lambda which: moduli[int(which)])
    np.testing.assert_equal(run(y, x, [0, 1, -1, 2]), [70, 210, 210, np.nan])


def test_a_file_edited_after_import_does_not_change_the_function(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text("def f(x):\n    return x if x > 0 else 2 * x\n")
    spec = importlib.util.spec_from_file_location("edited", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    path.write_text("def f(x):\n    return x if x > 0 else 3 * x\n")
    assert run(*traced(module.f), [1, -1]).tolist() == [1, -2]
