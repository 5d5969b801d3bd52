import numpy as np
import pytest
from numpy.testing import assert_allclose

import fado
from fado.modes import tanh


@pytest.mark.parametrize("spread", [1e-200, 1e-3, 2.0, 30.0])
def test_large_arrays_agree_with_numpy(spread, monkeypatch):
    monkeypatch.setattr(tanh, "WORTHWHILE", True)
    x = spread * np.random.default_rng(0).normal(size=(700, 200))[:, ::2]
    x[0, :5] = 0.0, np.inf, -1e300, 4.0, 25.0
    value, slope = fado.jvp(np.tanh, x, np.ones_like(x))
    assert_allclose(value, np.tanh(x), rtol=1e-15)
    with np.errstate(over="ignore"):
        assert_allclose(slope, np.cosh(x) ** -2, rtol=1e-12)
