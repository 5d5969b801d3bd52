"""What a graph cannot follow is an error."""

import numpy as np
import pytest

import fado
from fado import var


@pytest.mark.parametrize(
    "f",
    [
        lambda z: np.sum(z) / len(z),
        lambda z: np.sum(z) / (2 * z).size,
        lambda z: np.sum(z) / z.shape[0],
        lambda z: np.sum(z) / np.size(z),
        sum,
    ],
)
def test_a_count_of_a_mask_is_not_kept_for_other_values(f):
    x = var([-1.0, 2])
    y = f(x[x > 0])
    y.backward()
    assert y() == 2
    x.set([3.0, 2])
    for evaluate in y, y.backward:
        with pytest.raises(ValueError, match="count of a mask"):
            evaluate()


def test_numpy_counts_anew():
    x = var([-1.0, 2])
    y = np.mean(x[x > 0]) + len(np.where(x > 0, x, 0))
    x.set([3.0, 2])
    y.backward()
    assert y() == 4.5 and list(x.grad) == [0.5, 0.5]


@pytest.mark.parametrize("alias", [lambda y: y, lambda y: y[:]])
def test_an_update_that_would_miss_an_alias(alias):
    x = var([1.0, 3])
    y = 2 * x
    z = alias(y)
    z += x * x
    np.sum(z).backward()
    assert list(x.grad) == [4, 8]
    with pytest.raises(TypeError, match="another name"):
        np.sum(y)


def test_int_names_the_remedy():
    with pytest.raises(fado.ConversionError, match=r"int\(x\(\)\)"):
        int(var(2.0))
