"""Item assignment and views behave as NumPy's do: the same code runs on numbers and on Values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fado

VIEWS = [
    lambda a: a[1:],
    lambda a: a[::-1],
    lambda a: a[..., ::2],
    lambda a: a[0] if a.ndim > 1 else a[None],
    lambda a: a.T,
    lambda a: a.reshape(-1),
    lambda a: a.copy(),
    lambda a: a[[0, -1]],
    lambda a: a.flatten(),
]


def program(seed):
    """Linear, so that its Jacobian is its effect on unit arrays."""

    def run(x):
        rng = np.random.default_rng(seed)
        arrays = [x, x + x]
        for _ in range(14):
            a, b = (arrays[i] for i in rng.integers(len(arrays), size=2))
            entry = b[tuple(rng.integers(b.shape).tolist())]
            match rng.integers(8):
                case 0:
                    a += entry
                case 1:
                    a[tuple(rng.integers(a.shape).tolist())] = 2 * entry
                case 2:
                    a[[0, 0, -1]] = a[[-1, 0, 0]] * 3
                case 3:
                    a[rng.random(a.shape) < 0.5] = 0
                case 4:
                    a[1:] = a[:-1].copy()
                case _:
                    view = VIEWS[rng.integers(len(VIEWS))](a)
                    arrays += [view] if view.size else []
        return np.concatenate([a.ravel() for a in arrays])

    return run


@pytest.mark.parametrize("seed", range(60))
def test_random_aliasing(seed):
    f, x = program(seed), np.arange(12.0).reshape(3, 4)
    expected = np.stack([f(unit) for unit in np.eye(12).reshape(12, 3, 4)], -1)
    value, pullback = fado.vjp(f, x)
    assert_allclose(value, f(x.copy()))
    assert_allclose(pullback(value).ravel(), value @ expected)
    assert_allclose(fado.jacobian(f, "forward")(x).reshape(expected.shape), expected)
    assert (x.ravel() == np.arange(12)).all()


def test_an_array_keeps_its_old_contents_on_the_tape():
    def f(x):
        y = 1 * x
        y[0] = 2 * x[0]
        before = np.sum(y * y)
        y[0] = 0
        y[1] *= x[0]
        return before + np.sum(y)

    assert_allclose(fado.grad(f)([1, 3]), [11, 7])
    assert_allclose(fado.hessian(f)([1, 3]), [[8, 1], [1, 2]])


def test_an_outer_array_changed_during_an_inner_sweep():
    def f(a):
        c = a * np.ones(2)

        def inner(x):
            first = np.sum(c * x) + c @ x
            c[:] = 0
            return first

        return np.sum(fado.grad(inner)([1, 1]))

    assert fado.grad(f)(3.0) == fado.D(f, 3.0) == 4


def test_arrays_made_like_a_value():
    def f(x):
        K = np.full((2, 2), 0.0, like=x)
        K[0, 0] = x[0]
        K += np.array([[1, x[1]], [0, x[1]]], like=x)
        np.add.at(K, ([1, 1], [1, 1]), x[0])
        np.multiply(K, 2, out=K)
        return np.linalg.det(K)

    assert_allclose(fado.grad(f)([1, 2]), [4 * (4 + 2 * 2), 4 * 2])


def test_mistakes_raise_as_in_numpy():
    x, _ = fado.stir(np.ones((2, 3)))
    with pytest.raises(ValueError, match="broadcast"):
        x[0] = np.ones(2)
    with pytest.raises(IndexError):
        x[2] = 1
    with pytest.raises(ValueError, match="read-only"):
        np.broadcast_to(x, (2, 2, 3))[0] = 1
