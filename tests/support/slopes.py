"""Derivatives through an analysis, against differences of plain analyses."""

import numpy as np

import fado


def difference(f, x, direction, step=1e-4):
    """The derivative along `direction`, by central differences of the fourth order."""
    at = lambda k: np.asarray(f(x + k * step * direction))
    return (8 * (at(1) - at(-1)) - (at(2) - at(-2))) / (12 * step)


def check_slopes(f, x, step=1e-4, rtol=1e-6, forward=False):
    """Each of f's results has a slope that is not zero, and agrees in a random direction."""
    x = np.asarray(x, float)
    direction = np.random.default_rng(1).uniform(0.5, 1.5, x.shape)
    direction *= np.random.default_rng(2).choice([-1, 1], x.shape)
    expected = difference(f, x, direction, step)
    assert np.all(expected != 0)
    slopes = fado.jacobian(f, mode="reverse")(x)
    np.testing.assert_allclose(np.tensordot(slopes, direction, x.ndim), expected, rtol=rtol)
    if forward:
        np.testing.assert_allclose(fado.jvp(f, x, direction)[1], expected, rtol=rtol)
