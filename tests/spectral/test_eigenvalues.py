"""Functions of eigenvalues and singular values against mpmath, at ties and near them."""

import functools

import mpmath as mp
import numpy as np
import pytest
from numpy import linalg as la
from numpy.testing import assert_allclose

import fado

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(3)
GAPS = [0, 1e-15, 1e-12, 1e-9, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 3e-3, 1e-2, 0.3]
SPECTRA = {
    "pair": lambda gap: [0.7, 1.5, 1.5 + gap],
    "triple": lambda gap: [1.2, 1.2 + gap, 1.2 + 2.7 * gap],
    "pair in a triple": lambda gap: [1.0, 1.0, 1.0 + gap],
}
ENERGIES = {
    "ogden": lambda w, m: sum(x**0.65 - 3 * x**-1.5 for x in w),
    "coupled": lambda w, m: m.exp(sum(m.log(x) ** 2 for x in w)) / (1 + w[0] * w[1] * w[2]),
}


def symmetric(n):
    a = RNG.normal(size=(n, n))
    return (a + a.T) / 2


def with_spectrum(values):
    q, _ = la.qr(np.cos(np.arange(len(values) ** 2) ** 2.0).reshape(len(values), -1))
    a = (q * values) @ q.T
    return (a + a.T) / 2


E, G = symmetric(3), symmetric(3)


def exact(energy, a, e, g, order=3):
    """The derivatives of the energy along a + t e + t^2 g, by differences of very many digits."""
    a, e, g = (mp.matrix(x.tolist()) for x in (a, e, g))
    along = lambda t: energy(sorted(mp.eigsy(a + t * e + t * t * g, eigvals_only=True)), mp)
    with mp.workdps(30):
        return [float(x) for x in mp.diffs(along, 0, order)]


def path(energy, a, e=E, g=G):
    return lambda t: energy(la.eigvalsh(a + t * e + t * t * g), np)


def nested(f, *operators):
    return functools.reduce(lambda f, operator: operator(f), operators, f)


@functools.cache
def compiled(name):
    def orders(t, a):
        f = path(ENERGIES[name], a)
        return [nested(f, *[fado.grad] * k)(t) for k in range(4)]

    return fado.jit(orders)


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize("name", ENERGIES)
@pytest.mark.parametrize(
    "mode", ["series", *(pytest.param(m, marks=pytest.mark.slow) for m in ("nested", "compiled"))]
)
def test_symmetric_functions_to_third_order(mode, name, spectrum):
    for gap in GAPS[::3] if mode == "series" else GAPS:
        a = with_spectrum(SPECTRA[spectrum](gap))
        f, expected = path(ENERGIES[name], a), exact(ENERGIES[name], a, E, G)
        if mode == "series":
            found = fado.derivatives(f, 0.0, 3)
        elif mode == "compiled":
            found = compiled(name)(0.0, a)
        else:
            mixed = fado.grad, fado.derive, fado.grad
            found = [nested(f, *mixed[:k])(0.0) for k in range(4)]
        assert_allclose(found[:3], expected[:3], rtol=1e-10, atol=1e-10, err_msg=f"gap {gap}")
        assert_allclose(found[3], expected[3], rtol=1e-8, atol=1e-8, err_msg=f"gap {gap}")


@pytest.mark.parametrize("wrap", [lambda f: f, fado.jit], ids=["uncompiled", "compiled"])
@pytest.mark.parametrize(
    "energy",
    [
        lambda F: np.sum(la.eigvalsh(F.T @ F) ** 1.5),
        lambda F: np.sum(la.svd(F, compute_uv=False) ** 3),
        lambda F: np.sum(la.eigh(F.T @ F, "U").eigenvalues ** 1.5),
    ],
)
def test_ogdens_tangent_when_undeformed(energy, wrap):
    eye = np.eye(3)
    expected = 4.5 * np.einsum("ik,jl->ijkl", eye, eye) + 1.5 * np.einsum("il,jk->ijkl", eye, eye)
    assert_allclose(wrap(fado.hessian(energy))(eye), expected, atol=1e-13)


def test_several_clusters_in_a_larger_matrix():
    a, e, g = with_spectrum([1, 1, 1, 1 + 1e-6, 2, 3, 3, 4]), symmetric(8), symmetric(8)
    energy = lambda w, m: m.log(sum(x**1.5 for x in w))
    assert_allclose(fado.derivatives(path(energy, a, e, g), 0.0, 3), exact(energy, a, e, g), 1e-10)


def test_a_triple_tie_to_sixth_order():
    energy, a = ENERGIES["coupled"], 1.2 * np.eye(3)
    assert_allclose(fado.derivatives(path(energy, a), 0.0, 6), exact(energy, a, E, G, 6), 1e-9)


def test_a_stack_with_ties_in_some_of_its_matrices():
    stack = np.stack([with_spectrum(w) for w in ([1, 1, 1], [1, 2, 3], [1, 2, 2])])
    f = lambda t: np.sum(la.eigvalsh(stack + t * E + t * t * G) ** 2.5, -1)
    expected = [exact(lambda w, m: sum(x**2.5 for x in w), a, E, G) for a in stack]
    assert_allclose(fado.derivatives(f, 0.0, 3), np.transpose(expected), 1e-10)


def test_parameters_are_differentiated_with_the_matrix():
    f = lambda x: np.sum(la.eigvalsh(2 * np.eye(3) + x[0] * E) ** x[1])
    mixed = np.trace(E) * 4 * (1 + 3 * np.log(2))
    expected = [[12 * np.sum(E * E), mixed], [mixed, 24 * np.log(2) ** 2]]
    for hessian in fado.hessian(f), fado.jit(fado.hessian(f)):
        assert_allclose(hessian(np.array([0.0, 3.0])), expected, 1e-12)


@pytest.mark.parametrize("values", [[1, 1, 2], [1, 2, 2.001], [1e-6, 2e-6, 1]])
def test_one_eigenvalue_that_stands_apart(values):
    a, energy = with_spectrum(values), lambda w, m: w[2] ** 2
    f, expected = path(energy, a), exact(energy, a, E, G)
    assert_allclose(fado.derivatives(f, 0.0, 3), expected, 1e-9)
    assert_allclose(fado.jit(nested(f, *[fado.grad] * 3))(0.0), expected[3], 1e-9)


@pytest.mark.parametrize("wrap", [lambda f: f, fado.jit], ids=["uncompiled", "compiled"])
def test_a_split_into_tension_and_compression(wrap):
    energy = lambda a: np.sum(np.maximum(la.eigvalsh(a), 0.0) ** 2)
    curvature = functools.partial(wrap(fado.hessian(lambda t, a: energy(a + t * E))), 0.0)
    for values in [-1, 2, 2], [-1e-6, 1e-6, 1], [-1e-9, -1e-9, 3e-9]:
        a = np.diag(np.array(values, float))
        expected = exact(lambda w, m: sum(max(x, 0) ** 2 for x in w), a, E, 0 * G, 2)[2]
        assert_allclose(curvature(a), expected, 1e-8)
    assert np.isfinite(curvature(np.zeros((3, 3))))


@pytest.mark.parametrize("wrap", [lambda f: f, fado.jit], ids=["uncompiled", "compiled"])
@pytest.mark.parametrize(
    "f",
    [
        lambda a: la.eigvalsh(a)[0],
        lambda a: np.max(la.eigvalsh(a)),
        lambda a: la.norm(a, 2),
        lambda a: (lambda w, v: (v * np.log(w)) @ v.T)(*la.eigh(a))[0, 1],
        lambda a: la.eigh(a)[1][0, 1],
    ],
)
def test_what_has_no_derivative_at_a_tie_names_the_remedy(f, wrap):
    b = np.array([[1.0, 3.0], [3.0, -2.0]])
    for derivative in fado.grad, fado.derive:
        with pytest.raises(fado.UndefinedDerivativeError, match=r"fado\.logm"):
            wrap(derivative(lambda t: f(2 * np.eye(2) + t * b)))(0.0)


@pytest.mark.parametrize("size", [1e-16, 1e-12, 1e-8, 1e-4])
@pytest.mark.parametrize("values", [[1, 1, 1], [1, 1, 3], [-1, 0.5, 2]])
def test_strains_near_zero(values, size):
    a, energy = size * with_spectrum(values), lambda w, m: sum((1 + 2 * x) ** 0.7 for x in w)
    expected = exact(energy, a, E, G)
    assert_allclose(fado.derivatives(path(energy, a), 0.0, 3), expected, 1e-9)
    assert_allclose(fado.jit(fado.hessian(lambda t, a: path(energy, a)(t)))(0.0, a), expected[2])


@pytest.mark.parametrize("unit", [1e-12, 1e9])
@pytest.mark.parametrize("values", [[1, 1, 1], [1, 1, 3], [1, 1 + 1e-7, 3], [1, 2, 4]])
def test_units_make_no_difference(values, unit):
    a, energy = with_spectrum(values), lambda w, m: sum(x**0.3 for x in w)
    f = lambda t, a: path(energy, a, unit * E, unit * G)(t) / unit**0.3
    expected = exact(energy, a, E, G)
    assert_allclose(fado.derivatives(lambda t: f(t, unit * a), 0.0, 3), expected, 1e-9)
    assert_allclose(fado.jit(fado.hessian(f))(0.0, unit * a), expected[2], 1e-10)


def test_a_root_that_depends_on_tied_eigenvalues():
    def f(t):
        w = la.eigvalsh(np.eye(3) + t * E)
        return fado.root(lambda x: np.sum((w - x) ** 2) - 3 * x * x, 0.4)

    closed = lambda t: np.sum((np.eye(3) + t * E) ** 2) / (2 * np.trace(np.eye(3) + t * E))
    assert_allclose(fado.derivatives(f, 0.0, 2), fado.derivatives(closed, 0.0, 2), 1e-11)


@pytest.mark.slow
def test_two_matrices_in_one_function():
    def f(t):
        v, w = la.eigvalsh(np.eye(3) + t * E), la.eigvalsh(2 * np.eye(3) + t * G)
        return np.sum(np.outer(v, w) ** 2)

    closed = lambda t: np.sum((np.eye(3) + t * E) ** 2) * np.sum((2 * np.eye(3) + t * G) ** 2)
    expected = fado.derivatives(closed, 0.0, 2)
    assert_allclose(fado.derivatives(f, 0.0, 2), expected, 1e-11)
    assert_allclose(fado.jit(fado.hessian(f))(0.0), expected[2], 1e-11)


def test_a_branch_not_taken_leaks_nothing():
    def f(x):
        w = la.eigvalsh(np.eye(2) + np.sqrt(x) * E[:2, :2])
        return np.where(x > 1, w[0] * np.sqrt(x), x * x)

    for hessian in fado.hessian(f), fado.jit(fado.hessian(f)):
        assert hessian(0.0) == 2


def test_hand_made_duals():
    t, dt = fado.stir(0.0, 2)
    w = la.eigvalsh(np.diag([1.0, 1.0 + 1e-7, 2.0]) + t * E)
    assert_allclose(fado.tg(fado.tg(np.sum(w * w), dt), dt), 2 * np.sum(E * E))
    assert_allclose(fado.st(fado.tg(w, dt), dt), np.diag(E))


@pytest.mark.slow
def test_vectors_rebuild_their_matrix():
    a = with_spectrum([1, 2, 4])

    def by_eigh(t):
        w, v = la.eigh(a + t * E)
        return (v / w) @ v.T

    expected = fado.derivatives(lambda t: la.inv(a + t * E), 0.0, 4)
    assert_allclose(fado.derivatives(by_eigh, 0.0, 4), expected, atol=1e-11)
    assert_allclose(fado.jit(nested(by_eigh, *[fado.jacobian] * 2))(0.0), expected[2], atol=1e-11)


@pytest.mark.parametrize("shape", [(3, 3), (5, 2), (2, 4), (2, 3, 2)])
def test_singular_vectors_rebuild_their_matrix(shape):
    a, e = RNG.normal(size=(2, *shape))

    def cube(t):
        u, s, vh = la.svd(a + t * e, full_matrices=False)
        return (u * s[..., None, :] ** 3) @ vh

    expected = fado.derivatives(lambda t: (a + t * e) @ (a + t * e).mT @ (a + t * e), 0.0, 3)
    assert_allclose(fado.derivatives(cube, 0.0, 3), expected, atol=1e-9)
    assert_allclose(fado.jit(fado.jacobian(cube))(0.0), expected[1], atol=1e-9)


def test_compiled_vectors_near_a_tie_are_right_or_nan():
    def by_eigh(t, a):
        w, v = la.eigh(a + t * E[:2, :2])
        return ((v / w) @ v.T)[0, 1]

    stack = np.array([with_spectrum([2, 2 + gap]) for gap in GAPS])
    found = fado.jit(nested(by_eigh, fado.grad, fado.grad), batch=True)(0 * stack[:, 0, 0], stack)
    inverse = la.inv(stack)
    expected = 2 * (inverse @ E[:2, :2] @ inverse @ E[:2, :2] @ inverse)[:, 0, 1]
    known = ~np.isnan(found)
    assert known[-4:].all()
    assert_allclose(found[known], expected[known], 1e-7)


def test_the_nuclear_norm_of_a_rotation():
    turn = fado.rotation_exp([0.3, -0.2, 0.9])
    assert_allclose(fado.grad(lambda a: la.norm(a, "nuc"))(turn), turn, atol=1e-14)
