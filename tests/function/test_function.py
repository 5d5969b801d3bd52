"""Reusable graphs: evaluation, both modes, and changes after compilation."""

import itertools
import math

import numpy as np
import pytest

import fado
from fado import Function, d, var

approx = pytest.approx


def test_gradient_reaches_intermediate_variables():
    x, y, u, v, z = (var() for _ in range(5))
    u.set(x * y)
    v.set(x + y)
    with np.errstate(invalid="ignore"):
        z.set(np.exp(-u / v))
    f = Function(sources=[x, y], targets=[z])
    x.set(1)
    y.set(2)
    f.evaluate()
    f.pull_gradient_at(z)
    assert [z(), d(x), d(u)] == approx([0.513417, -0.228185, -0.171139], abs=5e-7)
    assert [d(y), d(v), d(z)] == approx([-z() / 9, z() * 2 / 9, 1])


def test_evaluation_is_eager_and_then_on_request():
    x, y = var(), var()
    z = var(x + y)
    f = Function(z)
    assert z() == 0 and not f.compiled
    for a, b, total in (1, 2, 3), (1, 3, 4), (3, 4, 7):
        before = z()
        x.set(a)
        y.set(b)
        assert z() == before
        f.evaluate()
        assert z() == total and f.compiled


def test_a_new_expression_recompiles():
    x, y = var(1), var(3)
    z = var(x + y)
    f = Function(targets=[z])
    f.compile()
    assert f.compiled
    z.set(x * y)
    assert not f.compiled
    f.evaluate()
    assert z() == 3 and f.compiled
    y.set(x * x * 5)  # a literal that becomes an intermediate
    f.pull_gradient_at(z)
    assert (z(), d(x), d(y)) == (5, 15, 1)
    y.set(2.0)
    f.push_tangent_at(x)
    assert (z(), d(z)) == (2, 2)


def test_a_variable_that_drops_out_keeps_no_old_derivative():
    x, y = var(2.0), var(3.0)
    z = var(x * y)
    f = Function(z)
    f.pull_gradient_at(z)
    z.set(x * x)
    f.pull_gradient_at(z)
    assert (d(x), d(y)) == (4, 0)


def test_a_function_may_come_before_its_expressions_and_ignores_unreachable_sources():
    x, y, z, u, v = (var(1.0) for _ in range(5))
    f = Function([u, v], [z])
    z.set(x + 2 * y)
    f.pull_gradient_at(z)
    assert (z(), d(x), d(y), d(u)) == (3, 1, 2, 0)
    f.push_tangent_at(v)
    assert d(z) == 0


def test_a_listed_source_limits_the_scope():
    x = var(2.0)
    u = var(x * x)
    z = var(u * x)
    f = Function(sources=[u], targets=[z])
    x.set(3.0)
    f.pull_gradient_at(z)
    assert (u(), z(), d(u), d(x)) == (4, 12, 3, 4)
    u.set(x + 1)
    assert f.compiled


def test_tangent_of_a_circle():
    t = var(0)
    x, y = var(np.cos(t)), var(np.sin(t))
    gamma = Function(sources=t, targets=[x, y])
    gamma.push_tangent_at(t)
    assert (d(x), d(y)) == (0, 1)
    for speed in 1, 3:
        t.set_derivative(speed)
        gamma.push_tangent()
        assert (d(x), d(y), d(t)) == (0, speed, speed)


def test_products_with_the_jacobian():
    M = np.array([[1, 2, 3], [4, 5, 6]])
    x = var([1, 2, 3])
    y = var(M @ x)
    f = Function(y)
    x.set_derivative([1, 1, 1])
    f.push_tangent()
    assert d(y).tolist() == [6, 15]
    V = np.arange(12.0).reshape(3, 4)
    x.set_derivative(V)
    f.push_tangent()
    assert d(y) == approx(M @ V)
    for weights in np.array([1.0, -2]), V.T[:, :2]:
        y.set_derivative(weights)
        f.pull_gradient()
        assert d(x) == approx(weights @ M)
    with pytest.raises(ValueError, match="no source has a seed"):
        f.push_tangent()  # the gradient that x holds is not a seed


def test_gradient_of_a_norm():
    x = var([1, 2, 3])
    y = var(np.linalg.norm(x))
    Function(y).pull_gradient_at(y)
    assert d(x) == approx([0.267261, 0.534522, 0.801784], abs=5e-7)


def test_a_squared_norm_keeps_the_norms_derivative_and_is_smooth_at_zero():
    x = var([3.0, 4.0])
    r = var(np.linalg.norm(x))
    z = var(r**2)
    f = Function(z)
    f.pull_gradient_at(z)
    assert d(r) == approx(10) and d(x) == approx([6, 8])
    x.set([0, 0])
    f.pull_gradient_at(z)
    assert d(r) == 0 and d(x).tolist() == [0, 0]


def test_a_copy_of_a_variable_has_its_own_derivative():
    x = var(3.0)
    u = var(x)
    z = var(u * 2 + x * 5)
    Function(z).pull_gradient_at(z)
    assert (d(u), d(x)) == (2, 7)


CASES = {
    "matrices": lambda A: np.linalg.inv(A.T @ A + np.eye(3)) * np.linalg.det(A),
    "kinks": lambda A: np.maximum(A, 0.2).sum(axis=0) * abs(A[0]) + np.sort(A.ravel())[:3],
    "masks": lambda A: np.where(A > 0.1, np.sin(A), A**2)[1:] + np.sum(A[A < 0.1]),
    "indices": lambda A: A[np.argmax(A[:, 0]), ::-1] * A[[0, 2, 2], 1],
    "joins": lambda A: np.concatenate([A[0], np.ones(2), np.stack([A[1, 1], 2.0])]) ** 2,
    "tuples": lambda A: np.linalg.slogdet(A).logabsdet * np.split(A, 3)[1],
    "keywords": lambda A: np.einsum("ij,jk", A, A).mean(axis=1, keepdims=True) / A.shape[0],
    "lists": lambda A: A[0] * [A[1, 1], 2, A[2, 2]] + np.add.reduce(A),
}


@pytest.mark.parametrize("case", CASES)
def test_both_modes_match_differences_after_the_values_change(case):
    g, rng = CASES[case], np.random.default_rng(0)
    A = var(rng.normal(size=(3, 3)))
    y = var(g(A))
    f = Function(A, y)
    for point in rng.normal(size=(3, 3, 3)):
        steps = 1e-6 * np.eye(9).reshape(9, 3, 3)
        slopes = np.stack([(g(point + h) - g(point - h)) / 2e-6 for h in steps], -1)
        expected = approx(slopes.reshape(*y.shape, 3, 3), rel=1e-5, abs=1e-7)
        A.set(point)
        f.evaluate()
        assert y() == approx(g(point))
        f.push_tangent_at(A)
        assert d(y) == expected
        f.pull_gradient_at(y)
        assert d(A) == expected
        assert fado.jacobian(f)(point) == expected


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_a_whole_jacobian_takes_one_evaluation(mode):
    calls = []

    def g(x):
        calls.append(1)
        return np.cumsum(x * x)

    x = var([1.0, 2.0, 3.0])
    y = var(g, x)
    calls.clear()
    if mode == "forward":
        Function(y).push_tangent_at(x)
    else:
        Function(y).pull_gradient_at(y)
    expected = approx(np.tril(np.ones((3, 3))) * [2, 4, 6])
    assert d(y if mode == "forward" else x) == expected and len(calls) == 1
    assert fado.jacobian(g, mode)(x()) == expected and len(calls) == 2


@pytest.mark.filterwarnings("error")
def test_a_function_is_callable_and_leaves_its_variables_alone():
    x, k = var(1.0), var(2.0)
    z = var(k * x**3)
    f = Function(x, z)
    assert (f(2.0), fado.derive(2, f, 2.0), x(), z()) == (16, 24, 1, 2)
    slope = fado.jit(fado.derive(f))
    assert slope(2.0) == 24
    k.set(3.0)
    assert slope(2.0) == 36
    z.set(k * x)
    assert slope(2.0) == 3


def test_a_source_may_change_its_shape():
    x = var()
    z = var(np.sum(x * x))
    x.set([[1, 2], [3, 4]])
    Function(z).pull_gradient_at(z)
    assert z() == 30 and d(x).tolist() == [[2, 4], [6, 8]]


def test_an_expression_is_evaluated_when_it_is_bound():
    x = var(1.0)
    square = x * x
    x.set(5.0)
    assert var(square + 1)() == 26


def test_arrays_are_copied_both_ways():
    start, factor = np.ones(2), np.full(2, 3.0)
    x = var(start)
    y = var(factor * x + np.dot(factor, x))
    start[:] = factor[:] = x()[:] = y()[:] = 0
    Function(y).evaluate()
    assert y().tolist() == [9, 9]


def test_cycles_are_refused_and_change_nothing():
    x = var(1.0)
    z = var(var(x * 2) + 1)
    for expression in x, x + 1, np.sin(z):
        with pytest.raises(ValueError, match="cycle"):
            x.set(expression)
    Function(z).pull_gradient_at(z)
    assert (z(), d(x)) == (3, 2)


def test_a_python_branch_is_never_replayed_wrongly():
    x = var(2.0)
    z = var(x * x if x > 0 else -x)
    f = Function(x, z)
    f.pull_gradient_at(z)
    assert d(x) == 4
    with pytest.raises(ValueError, match="if x > 0"):
        f(-1.0)
    x.set(-1.0)
    with pytest.raises(ValueError, match="if x > 0"):
        f.evaluate()
    z.set(x * x if x > 0 else -x)
    f.evaluate()
    assert z() == 1


def test_a_test_of_the_result_does_not_spoil_the_graph():
    x = var(8.0)
    z = var(x * x)
    f = Function(z)
    while z > 1:
        x.set(x() / 2)
        f.evaluate()
    assert x() == 1


def test_a_whole_call_may_branch_assign_and_solve():
    def g(x, scale=1.0):
        out = np.zeros(2)
        x[0] = math.sin(x[0]) if x[0] > 0 else -x[0]
        out[0], out[1] = x[0], fado.root(lambda r: r**3 - x[1], 1.0)
        return scale * out

    x, scale = var([1.0, 8.0]), var(2.0)
    y = var(g, x, scale=scale)
    f = Function(y)
    f.pull_gradient_at(y)
    assert d(x) == approx(np.diag([2 * math.cos(1), 1 / 6])) and x().tolist() == [1, 8]
    x.set([-1.0, 27.0])
    f.push_tangent_at(x)
    assert y() == approx([2, 6]) and d(y) == approx(np.diag([-2, 2 / 27]))
    with pytest.raises(TypeError, match="pass that as an argument"):
        var(lambda a: a * scale, x)


def test_a_custom_rule_is_honoured():
    @fado.differentiable(lambda out, x: 1.0)
    def straight_through(x):
        return np.round(x)

    x = var(1.3)
    y = straight_through(x) ** 2
    y.backward()
    assert (y(), x.grad) == (1, 2)


def test_undefined_derivatives_raise_where_they_are_read():
    x, p = var(-2.0), var(3.0)
    z = var(x**p)
    Function(z).pull_gradient_at(z)
    assert d(x) == 12
    with pytest.raises(fado.UndefinedDerivativeError):
        d(p)


def test_a_branch_not_taken_hides_its_nan():
    x = var([-1.0, 4.0])
    with np.errstate(invalid="ignore"):
        z = var(np.sum(np.where(x > 0, np.sqrt(x), x)))
    f = Function(z)
    f.pull_gradient_at(z)
    f.push_tangent_at(x)
    assert d(z).tolist() == [1, 0.25]
    z.backward()
    assert x.grad.tolist() == [1, 0.25]


@pytest.mark.parametrize(
    ("misuse", "error", "words"),
    [
        (lambda x, y: d(x), ValueError, "no derivative yet"),
        (lambda x, y: d(1.0), TypeError, "made by var"),
        (lambda x, y: var("1"), TypeError, "real numbers"),
        (lambda x, y: var(None), TypeError, "real numbers"),
        (lambda x, y: Function([1.0]), TypeError, "made by var"),
        (lambda x, y: Function(sources=[x]), TypeError, "targets"),
        (lambda x, y: Function(y).push_tangent_at(y), ValueError, "sources="),
        (lambda x, y: Function(y).pull_gradient_at(var()), ValueError, "computes"),
        (lambda x, y: Function(y).pull_gradient(), ValueError, "set_derivative"),
        (lambda x, y: [x.set_derivative([1, 2, 3]), Function(y).push_tangent()], ValueError, "3,"),
        (lambda x, y: math.sin(x[0]), fado.ConversionError, "np.sin"),
        (lambda x, y: np.ones(2).__iadd__(x), fado.ConversionError, "in place"),
        (lambda x, y: x.__setitem__(0, 1.0), TypeError, "in place"),
        (lambda x, y: x.__isub__(0.1), TypeError, "x.set"),
        (lambda x, y: x.sort(), TypeError, "in place"),
        (lambda x, y: fado.grad(lambda a: x[0] * a)(1.0), TypeError, "being differentiated"),
        (lambda x, y: Function(z := var(np.ones(10**5))).push_tangent_at(z), ValueError, "large"),
    ],
)
def test_misuse_is_explained(misuse, error, words):
    x = var([1.0, 2.0])
    with pytest.raises(error, match=words):
        misuse(x, var(2 * x))


def test_a_deep_graph_needs_no_recursion():
    chain = [var(1.0) for _ in range(10_000)]
    f = Function(chain[-1])
    for earlier, later in itertools.pairwise(chain):
        later.set(earlier + chain[0])
    chain[0].set(2.0)
    f.evaluate()
    assert chain[-1]() == 20_000
    f.push_tangent_at(chain[0])
    assert d(chain[-1]) == 10_000
    f.pull_gradient_at(chain[-1])
    assert d(chain[0]) == 10_000
    with pytest.raises(ValueError, match="cycle"):
        chain[0].set(chain[-1])
