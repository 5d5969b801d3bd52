"""Nested duals: the examples of the original Fado manual, and what keeps tags apart."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fado
from fado import st, stir, tg


def test_basic_use():
    A, da = stir(3.0)
    B = A * A
    assert (st(B), tg(B, da)) == (9.0, 6.0)
    assert isinstance(st(B), float) and isinstance(tg(B, da), float)


def test_cross_derivatives():
    A, da = stir(3.0)
    B, db = stir(4.0)
    C = A * B
    assert (st(st(C)), tg(st(C), da), st(tg(C, db)), tg(tg(C, db), da)) == (12, 4, 3, 1)


def test_one_tag_serves_both_levels():
    A, da = stir(3.0, 2)
    B = A**3
    assert (st(st(B)), st(tg(B, da)), tg(st(B), da), tg(tg(B, da), da)) == (27, 27, 27, 18)
    assert tg(tg(5 * A, da), da) == 0


@pytest.mark.parametrize("a", [2.0, [1.0, 2.0]])
def test_more_derivatives_than_were_stirred_raise(a):
    A, da = stir(a)
    with pytest.raises(ValueError, match="order"):
        tg(tg(A**3, da), da)


def test_stirring_a_dual():
    A, first = stir(3.0)
    A, second = stir(A)
    assert tg(tg(A**3, second), first) == 18


def test_transparency():
    def foo(a):
        A, da = stir(a)
        return tg(A * A, da)

    X, dx = stir(3.0)
    assert (st(foo(X)), tg(foo(X), dx)) == (6, 2)


def test_not_fooled_by_constants():
    A, da = stir(3.0)
    _, db = stir(4.0)
    C = A * A
    assert (st(st(C)), tg(st(C), da), st(tg(C, db)), tg(tg(C, db), da)) == (9, 6, 0, 0)


def test_the_standard_part_remembers_only_for_an_immediate_tg():
    A, da = stir([1.0, 2.0])
    b = st(A * A)
    assert_array_equal(tg(b, da), [[2, 0], [0, 4]])
    assert not tg(b * 1, da).any() and not tg(st(A * A, da), da).any()
    b[0] = 7
    assert not tg(b, da).any()


def test_constants_give_zeros_of_the_right_shape():
    _, da = stir(np.ones((2, 3)))
    assert_array_equal(tg(np.ones(4), da), np.zeros((2, 3, 4)))


def test_the_variables_axes_come_first():
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(2, 3, 4, 5, 6))
    A, da = stir(rng.normal(size=(2, 3)))
    B = np.tensordot(A, weights)
    assert st(B).shape == (4, 5, 6)
    assert_allclose(tg(B, da), weights)


def test_the_variable_stirred_first_ends_in_front():
    A, da = stir([1.0, 2.0])
    B, db = stir([1.0, 2.0, 3.0])
    C = np.sum(A * A) * np.sum(B * B)
    expected = 4 * np.outer([1, 2], [1, 2, 3])
    assert_allclose(tg(tg(C, db), da), expected)
    assert_allclose(tg(tg(C, da), db), expected.T)
    assert_allclose(st(tg(C, da), db), [28, 56])


def test_assignment_into_a_stirred_array():
    a = np.arange(4.0)
    A, da = stir(a)
    A[2] = 3.0
    assert_array_equal(st(A), [0, 1, 3, 3])
    assert_array_equal(tg(A, da), np.diag([1, 1, 0, 1]))
    assert a[2] == 2


def test_duals_in_lists_and_object_arrays():
    A, da = stir(2.0)
    assert_allclose(tg(np.sin(np.array([A, A * A])), da), [np.cos(2), 4 * np.cos(4)])
    assert_array_equal(tg([A, 1.0], da), [1, 0])


def test_tags_are_safe_across_threads():
    def mixed(k):
        A, da = stir(float(k))
        return [tg(fado.grad(lambda y: A * y * y)(A), da) for _ in range(50)]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(mixed, range(16))) == [[4 * k] * 50 for k in range(16)]


def test_bad_input():
    with pytest.raises(ValueError, match="order"):
        stir(1.0, 100)
    with pytest.raises(TypeError, match="tag"):
        tg(1.0, "x")
    with pytest.raises(TypeError, match="real numbers"):
        stir("1.0")
    with pytest.raises(fado.UnsupportedError, match="complex"):
        stir(1j)
