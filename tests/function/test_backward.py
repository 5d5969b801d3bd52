"""Backpropagation, and what the two modes cost."""

import gc
import weakref

import numpy as np
import pytest

import fado
from fado import var

approx = pytest.approx


def test_every_path_adds_to_the_gradient():
    x, y = var(2.0), var(-3.0)
    u = x * y
    z = u * u + np.tanh(x) / y
    assert x.grad == 0
    z.backward()
    assert u.grad == -12 and z.grad == 1
    assert x.grad == approx(36 - 1 / np.cosh(2) ** 2 / 3)
    assert y.grad == approx(-24 - np.tanh(2) / 9)


RESETS = [
    lambda x: x.zero_grad(),
    lambda x: setattr(x, "grad", None),
    lambda x: setattr(x, "grad", 0),
    lambda x: setattr(x, "grad", np.zeros(2)),
    lambda x: x.grad.fill(0),
]


@pytest.mark.parametrize("reset", RESETS)
def test_gradients_accumulate_until_reset(reset):
    x, other = var([1.0, 2.0]), var([0.0, 0.0])
    y = np.sum((x + other) ** 2)
    y.backward()
    reset(x)
    assert other.grad.tolist() == [2, 4]
    y.backward()
    y.backward()
    np.sum(x).backward()
    assert x.grad.tolist() == [5, 9]


def test_a_layer_on_whole_arrays():
    rng = np.random.default_rng(0)
    X, W, b = rng.normal(size=(40_000, 3)), var(rng.normal(size=(3, 2))), var(np.zeros(2))
    hidden = X @ W + b
    np.mean(np.tanh(hidden) ** 2).backward()
    t = np.tanh(X @ W())
    signal = 2 * t * (1 - t * t) / t.size
    assert np.allclose(hidden.grad, signal, rtol=1e-9, atol=1e-18)
    assert W.grad == approx(X.T @ signal) and b.grad == approx(signal.sum(0))


def test_an_array_needs_weights():
    x = var([1.0, 2.0])
    with pytest.raises(ValueError, match="scalar"):
        (x * x).backward()
    with pytest.raises(ValueError, match="shape"):
        (x * x).backward([1, 2, 3])
    (x * x).backward([1, 10])
    assert x.grad.tolist() == [2, 40]


def test_one_graph_serves_every_step_of_a_descent():
    x = var(0.0)
    loss = var((x - 3) ** 2)
    for _ in range(60):
        x.zero_grad()
        loss.backward()
        x.set(x() - 0.25 * x.grad)
    assert x() == approx(3)


def test_a_graph_that_is_built_anew_may_branch_and_is_freed():
    x = var(-4.0)
    for _ in range(5):
        loss = x * x if x > 0 else -x
        x.zero_grad()
        loss.backward()
        assert x.grad == (2 * x() if x() > 0 else -1)
        x.set(x() + 2)
    last = weakref.ref(loss)
    del loss
    gc.collect()
    assert last() is None


def test_lists_and_arrays_of_variables():
    x, y = var(1.0), var(2.0)
    total = sum([x, y]) + np.sum(np.sin(np.array([x, y]))) + np.linalg.det(var([[x, 1], [0, y]]))
    total.backward()
    assert [x.grad, y.grad] == approx([3 + np.cos(1), 2 + np.cos(2)])


def test_kinks_that_cancel_do():
    x = var(0.0)
    (np.maximum(x, 0) - np.maximum(-x, 0)).backward()
    assert x.grad == 1


def test_a_value_outside_the_domain_is_an_error():
    with np.errstate(invalid="ignore"), pytest.raises(fado.UndefinedDerivativeError):
        np.log(var(-1.0)).backward()


def test_a_loss_folded_from_thousands_of_examples():
    w, loss, data = var(0.5), 0.0, np.linspace(0, 1, 5540)
    for x in data:
        loss += (w * x - 1) ** 2
    loss.backward()
    assert w.grad == approx(np.sum(2 * (0.5 * data - 1) * data))


def test_pass_counts():
    assert fado.costs(1, 1000) == (1, 1000, "forward")
    assert fado.costs(1_000_000, 1) == (1_000_000, 1, "reverse")
    assert fado.costs(3, 3).mode == "forward"
    with pytest.raises(ValueError, match="at least one"):
        fado.costs(0, 1)
