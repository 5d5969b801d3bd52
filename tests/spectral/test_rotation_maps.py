"""rotation_exp and rotation_log, against SciPy and against power series."""

import math

import mpmath
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.graphs import run

import fado
from fado.graph import Graph, jacobian
from fado.trace import trace

AXIS = np.array([2.0, -3.0, 6.0]) / 7
ACROSS = np.array([0.3, 0.8, -0.5])
ANGLES = [0, 1e-200, 1e-9, 1e-4, 0.1, 1, 2.2, 3.1, np.pi - 1e-9]
PAST_HALF_A_TURN = [np.pi, 3.46, 3.47, 2 * np.pi, 11]


def skew(v):
    return np.cross(np.eye(3), v)


def exact_coefficients(v, direction, order):
    """Those of the sum of (K + t D)^m / m!, in 60 digits."""
    with mpmath.workdps(60):
        K, D = (np.vectorize(mpmath.mpf)(skew(x)) for x in (v, direction))
        term = np.zeros((order + 1, 3, 3), object)
        term[0] = np.eye(3, dtype=int)
        total = term.copy()
        for m in range(1, 40 + order + int(3 * np.linalg.norm(v))):
            following = term @ K
            following[1:] += term[:-1] @ D
            term = following / m
            total += term
        return total.astype(float)


def test_values_of_a_stack_match_scipy():
    vectors = np.random.default_rng(0).normal(size=(500, 3)) * np.logspace(-9, 1, 500)[:, None]
    expected = Rotation.from_rotvec(vectors)
    np.testing.assert_allclose(fado.rotation_exp(vectors), expected.as_matrix(), atol=4e-15)
    found = fado.rotation_log(expected.as_matrix())
    np.testing.assert_allclose(found, expected.as_rotvec(), rtol=1e-13, atol=1e-20)


@pytest.mark.parametrize("axis", [*np.eye(3), AXIS, np.array([1, -1, 0]) / math.sqrt(2)])
def test_exactly_half_a_turn(axis):
    v = fado.rotation_log(2 * np.outer(axis, axis) - np.eye(3))
    np.testing.assert_allclose(v * np.sign(v @ axis), np.pi * axis, atol=2e-15)


@pytest.mark.parametrize("angle", [0, 1e-9, 0.1, np.pi, 3.47, 11])
def test_series_of_the_exponential(angle):
    found = fado.Taylor(lambda t: fado.rotation_exp(angle * AXIS + t * ACROSS), 0.0, 20)
    for ours, exact in zip(found.coefficients, exact_coefficients(angle * AXIS, ACROSS, 20)):
        np.testing.assert_allclose(ours, exact, atol=1e-9 * abs(exact).max())


@pytest.mark.parametrize("angle", ANGLES)
def test_series_of_the_logarithm_undo_them(angle):
    def there_and_back(t):
        return fado.rotation_log(fado.rotation_exp(angle * AXIS + t * ACROSS))

    expected = np.zeros((21, 3))
    expected[:2] = angle * AXIS, ACROSS
    found = fado.Taylor(there_and_back, 0.0, 20).coefficients
    np.testing.assert_allclose(found, expected, atol=1e-14)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_slope_at_zero_is_a_cross_product(mode):
    slope = fado.jacobian(lambda w: fado.rotation_exp(w) @ [1, 2, 3], mode)(np.zeros(3))
    np.testing.assert_allclose(slope, -skew([1, 2, 3]), atol=1e-15)


def test_compiled_derivatives_with_every_angle_in_its_own_lane():
    g = Graph()
    angle, t = g.input(), g.input()
    ys = [trace(g, lambda a, t: fado.rotation_exp(a * AXIS + t * ACROSS), angle, t).ravel()]
    back = trace(g, fado.rotation_log, ys[0].reshape(3, 3))
    for _ in range(3):
        ys.append(jacobian(ys[-1], [t])[:, 0])
    angles = ANGLES + PAST_HALF_A_TURN
    for a, found in zip(angles, run(np.array(ys), [angle, t], [[a, 0] for a in angles])):
        exact = exact_coefficients(a * AXIS, ACROSS, 3).reshape(4, 9) * [[1], [1], [2], [6]]
        np.testing.assert_allclose(found, exact, atol=1e-14)
    slopes = run(jacobian(back, [t])[:, 0], [angle, t], [[a, 0] for a in ANGLES])
    np.testing.assert_allclose(slopes, np.tile(ACROSS, (len(ANGLES), 1)), atol=1e-14)


def test_bad_arguments():
    with pytest.raises(ValueError, match="3 components"):
        fado.rotation_exp([1.0, 2.0])
    with pytest.raises(ValueError, match="3x3"):
        fado.rotation_log(np.eye(2))
    for matrix in 2 * np.eye(3), -np.eye(3):
        with pytest.raises(ValueError, match="orthogonal"):
            fado.rotation_log(matrix)
