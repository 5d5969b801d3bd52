import math

import numpy as np
import pytest
import scipy.linalg
from support.graphs import run

from fado.graph import (
    Graph,
    fingerprint,
    frontier,
    gradient,
    inputs_of,
    jacobian,
    repeat,
    root,
    size,
    substitute,
)
from fado.graph.dense import solve


def inputs(n):
    g = Graph()
    return [g.input() for _ in range(n)]


def derivatives(y, x, order):
    """By reverse sweeps, and again by forward sweeps."""
    backward, forward = [y], [y]
    for _ in range(order):
        backward += gradient(backward[-1], [x])
        forward += [jacobian(forward[-1:], [x])[0, 0]]
    return [backward, forward]


def test_folding_and_merging():
    x, y = inputs(2)
    assert x * y is y * x and x + 0 is x and 1 * x is x and np.negative(-x) is x
    assert (0 * x).value == 0 and np.sqrt(x * 0 + 4).value == 2
    assert (-x) * (-y) is x * y and x + (-y) is x - y and x**2 is x * x
    assert size([np.sin(x * y) + np.sin(y * x)]) == 3


def test_a_difference_of_equals_stays_positive_zero():
    x, y = inputs(2)
    angles = [np.arctan2(x - y, -1.0), np.arctan2(y - x, -1.0)]
    assert run(angles, [x, y], [2, 2]).tolist() == [[math.pi, math.pi]]


def test_what_decides_a_branch_is_rounded_as_numpy_would():
    x, y, z = inputs(3)
    ys = [np.sqrt(x * x - y * y), np.sqrt(y * y - x * x), np.floor(z / 49), np.floor(49 / z)]
    assert run(ys, [x, y, z], [0.1, 0.1, 49]).tolist() == [[0, 0, 1, 1]]


def test_substitution_frontier_and_fingerprints():
    x, y = inputs(2)
    z = np.exp(y) * x + 1
    assert substitute([z], {y: 0.0}) == [x + 1] and inputs_of([z]) == {x, y}
    assert frontier([z], [x]) == [np.exp(y)]
    a, b = inputs(2)
    assert fingerprint([z], [x, y]) == fingerprint([np.exp(b) * a + 1], [a, b])
    assert len({fingerprint([w], xs) for w in (z, z + 1e-16) for xs in ([x, y], [y, x])}) == 4


@pytest.mark.parametrize("width", [1, 4])
def test_neo_hookean_tangent(width):
    xs = inputs(9)
    F = np.reshape(xs, (3, 3))
    lnJ = np.log(F[0] @ np.cross(F[1], F[2]))
    forces = gradient((np.sum(F * F) - 3) / 2 - lnJ + lnJ**2, xs)
    full, lower = jacobian(forces, xs), jacobian(forces, xs, lower=True)
    assert np.array_equal(lower, np.where(np.tri(9), full, None))
    assert size(lower[np.tril_indices(9)]) < 360
    at = np.eye(3) + np.random.default_rng(0).uniform(-0.2, 0.2, (3, 3))
    G, c = np.linalg.inv(at).T, 1 - 2 * np.log(np.linalg.det(at))
    want = 2 * np.einsum("ij,kl->ijkl", G, G) + c * np.einsum("il,kj->ijkl", G, G)
    np.testing.assert_allclose(run(full, xs, at, width)[0], want.reshape(9, 9) + np.eye(9), 1e-12)


def test_directional_derivatives():
    x, y, s = inputs(3)
    product = jacobian([x * y, np.sin(x)], [x, y], seeds=[[s, 0.0], [1.0, x]])
    want = [[3 * 5 + 2, 4], [5 * math.cos(2), 0]]
    np.testing.assert_allclose(run(product, [x, y, s], [2, 3, 5])[0], want)


@pytest.mark.parametrize("p", [0, 1, 2, 3, 7, -1, -4, 0.5, 2.5, -1.5, -2 / 3, 1.3, 100])
def test_powers(p):
    (x,) = inputs(1)
    want = [math.prod(p - i for i in range(n)) * 1.1 ** (p - n) for n in range(4)]
    np.testing.assert_allclose(run(derivatives(x**p, x, 3), [x], 1.1)[0], [want] * 2, 1e-13)


def test_powers_at_zero():
    (x,) = inputs(1)
    y = x**2.5 + x**2.3 + 3 * x**2 + x**3
    assert run(derivatives(y, x, 2), [x], 0)[0].tolist() == [[0, 0, 6]] * 2


def test_a_branch_not_taken_leaks_no_nan():
    (x,) = inputs(1)
    y = np.where(x > 0, x * np.log(x), np.where(x < -5, np.sqrt(-5 - x), x**3))
    got = run(derivatives(y, x, 3), [x], [-1, 2])
    np.testing.assert_allclose(got[0], [[-1, 3, -6, 6]] * 2)
    np.testing.assert_allclose(got[1], [[2 * math.log(2), 1 + math.log(2), 0.5, -0.25]] * 2)


def test_a_norm_of_zero_is_harmless_until_it_is_used():
    xs = inputs(2)
    square = xs[0] ** 2 + xs[1] ** 2
    excess = np.sqrt(square) - 1
    for y, want in [(square - np.maximum(excess, 0) ** 2, 2 * np.eye(2)), (excess**2, np.nan)]:
        np.testing.assert_equal(run(jacobian(gradient(y, xs), xs), xs, [0, 0])[0], want)


def test_deep_graphs_need_no_recursion():
    (x,) = inputs(1)
    y = x
    for _ in range(3000):
        y = y * x + 1
    assert run(gradient(y, [x]), [x], 0.5)[0, 0] == pytest.approx(4)


def power_above_ten(x):
    """The first power of x that reaches 10."""
    running, y = x.graph.input(), x.graph.input()
    return repeat([running, y], [x < 10, x], [y * x < 10, y * x])[1]


def test_each_lane_leaves_a_loop_in_its_own_time():
    (x,) = inputs(1)
    got = run(derivatives(power_above_ten(x), x, 2), [x], [2, 3, 11, 0.5, np.nan])
    np.testing.assert_allclose(got[:3, 0], [[16, 32, 48], [27, 27, 18], [11, 1, 0]])
    np.testing.assert_allclose(got[:3, 1], got[:3, 0])
    assert np.isnan(got[3]).all() and np.isnan(got[4, :, 0]).all()


def test_a_loop_that_never_starts_passes_on_no_nan():
    (x,) = inputs(1)
    norm, running, y = np.sqrt(x * x), x.graph.input(), x.graph.input()
    _, last = repeat([running, y], [norm > 1, x], [x.graph.zero, y + norm])
    assert run(derivatives(last, x, 2), [x], [0, 2]).tolist() == [[[0, 1, 0]] * 2, [[4, 2, 0]] * 2]


def scalar_root(equation, start):
    (a,) = inputs(1)
    g, x = a.graph, a.graph.input()
    return root([x], [equation(x, a)], [g.constant(start)], g.one)[0], a


def test_roots_are_differentiated_through_the_equation():
    x, a = scalar_root(lambda x, a: x * x - a, 2.0)
    got = run(derivatives(x, a, 3), [a], [4, 1e-20, -1, np.nan])
    np.testing.assert_allclose(got[0], [[2, 1 / 4, -1 / 32, 3 / 256]] * 2, 1e-15)
    assert got[1, 0, 0] == pytest.approx(1e-10, rel=1e-15, abs=0)
    assert np.isnan(got[2:]).all()


@pytest.mark.parametrize(
    ("equation", "start", "a", "want"),
    [
        (lambda x, a: np.arctan(x - a), 50.0, 1, 1),
        (lambda x, a: np.log(x) - a, 100.0, -3, math.exp(-3)),
        (lambda x, a: np.exp(x) - a, -20.0, 1, 0),
        (lambda x, a: x**0.25 - a, 0.0, 0.5, 1 / 16),
        (lambda x, a: np.sin(x) * a, 0.3, 1e30, 0),
        (lambda x, a: a - 2e11 * x - 3e8 * (2 - np.exp(-9 * x)), 0.0, 3e8 + 2.027, 1e-11),
    ],
)
def test_newton_is_safeguarded_and_needs_no_tolerance(equation, start, a, want):
    x, parameter = scalar_root(equation, start)
    assert run([x], [parameter], a)[0, 0] == pytest.approx(want, rel=1e-7, abs=0 if want else 1e-15)


def test_a_system_in_mixed_units():
    a, x, y, z = inputs(4)
    g = a.graph
    equations = [1e9 * (y * 1e6 - a), (x / 1e9) ** 2 + (1e6 * y) ** 2 - 25, z * np.exp(y)]
    solution = root([x, y, z], equations, [g.constant(1e9), g.zero, g.one], g.one)
    got = run([solution, jacobian(solution, [a])[:, 0]], [a], 3)[0]
    np.testing.assert_allclose(got, [[4e9, 3e-6, 0], [-0.75e9, 1e-6, 0]], 1e-13, 1e-20)


def test_dense_systems_pivot_in_each_lane():
    xs = inputs(16)
    A = np.reshape(xs, (4, 4)).tolist()
    at = np.array([np.eye(4)[::-1], scipy.linalg.circulant([0, 1, 5, 2]), np.eye(4) + 3])
    unit = [[xs[0].graph.constant(x) for x in row] for row in np.eye(4)]
    np.testing.assert_allclose(run(solve(A, unit), xs, at), np.linalg.inv(at), atol=1e-14)
