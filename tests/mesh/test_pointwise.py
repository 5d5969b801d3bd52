"""The shortcut must agree with the plain loop, whatever the function does."""

import itertools
import math

import numpy as np
import pytest

from fem.mesh import at_each, box

POINTS = box((10, 10, 10), size=2, origin=-1).points
TURN = np.array([[0.6, -0.8, 0], [0.8, 0.6, 0], [0, 0, 1]])


def assigns(X):
    u = np.zeros(3)
    u[1] = X[0]
    return u


def changes_its_argument(X):
    alias = X
    alias -= 1
    return X[0]


def halves(X):
    x, count = abs(X[0]), 0
    while x > 0.1:
        x /= 2
        count += 1
    return count


def catches(X):
    try:
        return 1 if X[0] > 0 else 2
    except Exception:
        return 3


BATCHED = [
    lambda X: np.linalg.norm(X) < 1,
    lambda X: np.linalg.norm(X) <= 1,
    lambda X: np.linalg.norm(X[:2] - [0.2, 0.4]) <= 0.6,
    lambda X: X @ X <= 1,
    lambda X: X[0] > 0 and X[1] > 0,
    lambda X: not 0.1 < X[2] < 0.5 or X[-1] == X[0],
    lambda X: np.isclose(X[0], 1) & (abs(X[1]) < 0.5),
    lambda X: np.allclose(X, [1, 1, 1], atol=0.3),
    lambda X: (X > 0).all() or any(x < -0.9 for x in X),
    lambda X: max(abs(X)) > 0.9 > X.min(),
    lambda X: np.sum(X**2) + sum(X) + X.max(),
    lambda X: [0.3, 0, X[1]],
    lambda X: 0.5 * np.array([X[0], 0, np.hypot(X[1], X[2])]),
    lambda X: TURN @ X - X,
    lambda X: np.cross([0, 0, 1], X),
    lambda X: np.array([[X[0], 1], [0, X[1]]]),
    lambda X: np.where(X[0] > 0, X, 0),
    lambda X: 1 if X[0] < 0.9 else 0.5,
    lambda X: np.array([X[0], X[1]]) * X[2],
    lambda X: 2.0,
    halves,
    catches,
]
OTHERS = [
    lambda X: math.hypot(X[0], X[1]) < 1,
    lambda X: np.mean(X) > 0,
    lambda X: np.linalg.norm(X, 1) < 1,
    lambda X: np.linalg.norm([X[0], X[1]]) <= 1,
    lambda X: np.sort(X)[1],
    lambda X: tuple(X) in {(1.0, 1.0, 1.0)},
    lambda X: round(X[0], 1) == 0.2,
    lambda X: np.array([X[0], X[1]]) > 0,
    lambda X: isinstance(X[0], float) and X[0] > 0.9,
    lambda X: 1.0 in X,
    assigns,
    changes_its_argument,
]


@pytest.mark.parametrize("function", BATCHED + OTHERS)
def test_agrees_with_the_loop(function):
    expected = np.array([function(X.copy()) for X in POINTS])
    found = at_each(function, POINTS)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(found, expected, rtol=1e-14, atol=1e-15)


@pytest.mark.parametrize("function", BATCHED)
def test_usual_functions_are_not_called_for_each_position(function):
    calls = itertools.count()
    at_each(lambda X: (next(calls), function(X))[1], POINTS)
    assert next(calls) < 200


def test_further_arguments_and_the_functions_own_errors():
    assert at_each(lambda X, t: t * X, POINTS, 2.0) == pytest.approx(2 * POINTS)
    with pytest.raises(IndexError):
        at_each(lambda X: X[3] if X[0] == POINTS[200, 0] else 0, POINTS)
