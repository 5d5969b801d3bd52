import dataclasses
import math
from math import atan2, sqrt

import numpy as np
import pytest
from numpy import zeros
from numpy.testing import assert_allclose

import fado

STIFFNESS = 2.0
CALLS = 0


def matrix(a, b):
    K = zeros((2, 2))
    K[0] = [a, b]
    K[1, 1] += STIFFNESS * a
    return K + np.array([[0, 0], [b, 0.0]])


@dataclasses.dataclass
class Spring:
    scale: float

    @property
    def unit(self):
        return np.eye(2)

    def energy(self, a, b):
        return self.scale * np.linalg.det(self.unit @ matrix(a, b))

    def __call__(self, a, b):
        return self.energy(a, b)


class Stiffer(Spring):
    def energy(self, a, b):
        return math.fabs(-1.0) * np.linalg.det(np.array([[STIFFNESS * a, b], [b, a]]))


SPRING = Spring(1.0)


def imports_late(a, b):
    import numpy

    K = numpy.ones(2)
    K *= [a, b]
    return STIFFNESS * K[0] ** 2 - K[1] ** 2


def closure(helper):
    return lambda a, b: np.linalg.det(helper(a, b))


@pytest.mark.parametrize(
    "f",
    [
        closure(matrix),
        imports_late,
        SPRING,
        SPRING.energy,
        lambda a, b: SPRING.energy(a, b),
        lambda a, b: Spring(1.0)(a, b) if isinstance(SPRING, Spring) else 0,
        lambda a, b: Stiffer(1.0)(a, b),
    ],
)
def test_helpers_are_adapted_and_never_stale(f, monkeypatch):
    gradient = fado.grad(fado.adapt(f), (0, 1))
    assert_allclose(gradient(3, 5), [12, -10])
    monkeypatch.setitem(globals(), "STIFFNESS", 4.0)
    assert_allclose(gradient(3, 5), [24, -10])
    assert type(np.zeros(2)) is np.ndarray


def test_math():
    f = lambda x: sqrt(x) + math.log(x, 2) + atan2(x, 1) + math.hypot(x, 0, 0) + math.erf(x)
    expected = 0.5 + 1 / math.log(2) + 0.5 + 1 + 2 / math.sqrt(math.pi) / math.e
    assert fado.grad(fado.adapt(f))(1) == pytest.approx(expected)


def test_global_and_nonlocal_statements_reach_the_originals():
    calls = 0

    @fado.adapt
    def f():
        global CALLS
        nonlocal calls
        CALLS, calls = CALLS + 1, calls + 1

    before = CALLS
    f(), f()
    assert (CALLS - before, calls) == (2, 2)


def test_with_plain_numbers_the_result_is_plain():
    K = fado.adapt(matrix)(1.0, 2.0)
    assert type(K) is np.ndarray
    assert_allclose(K, matrix(1.0, 2.0))


def test_constant_arrays_reach_functions_that_have_no_rule():
    f = lambda x: x * np.fft.rfft(np.ones(4))[0].real * np.unique(np.eye(2)).size
    assert fado.grad(fado.adapt(f))(1.0) == 8
