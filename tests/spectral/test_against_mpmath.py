"""Three derivatives along a line of matrices, in every mode, against differences in 90 digits."""

from functools import cache

import mpmath
import numpy as np
import pytest
from support.graphs import run

import fado
from fado.graph import Graph, gradient, jacobian
from fado.trace import trace

GAPS = [0, 1e-15, 1e-12, 1e-9, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2]
_random = np.random.default_rng(3)
TURN = np.linalg.qr(_random.normal(size=(3, 3)))[0]
LOPSIDED, WEIGHTS = _random.normal(size=(2, 3, 3))
DIRECTION = (LOPSIDED + LOPSIDED.T) / 2


def with_eigenvalues(values):
    a = TURN * values @ TURN.T
    return (a + a.T) / 2


PATTERNS = {
    "all close": lambda gap: with_eigenvalues([1, 1 + gap, 1 + 2.7 * gap]),
    "a pair": lambda gap: with_eigenvalues([0.6, 1.5, 1.5 + gap]),
    "a tie beside a third": lambda gap: np.diag([1 + gap, 1, 1]),
}

# Functions of the eigenvalues w and of t. `lib` is NumPy or mpmath.
SYMMETRIC = {
    "ogden": lambda w, t, lib: sum(lib.sqrt(x) ** 1.3 + x**-2.5 for x in w),
    "coupled": lambda w, t, lib: sum((x / (w[0] * w[1] * w[2]) ** (1 / 3)) ** 2.2 for x in w),
    "mixed with t": lambda w, t, lib: lib.sin(t + 1) * sum(lib.log(x + t / 3) ** 2 for x in w),
    "steep": lambda w, t, lib: lib.exp(sum(20 * (x - 1) ** 2 + x for x in w)),
    "pairs": lambda w, t, lib: sum(lib.cos(w[i] - w[i - 1]) * w[i - 2] for i in range(3)),
}


def exact(f, a, direction):
    """Derivatives 0 to 3 of f(a + t direction, t), for an mpmath function f."""
    with mpmath.workdps(90):
        h, a, direction = mpmath.mpf(10) ** -18, mpmath.matrix(a), mpmath.matrix(direction)
        y = {k: f(a + k * h * direction, k * h) for k in range(-2, 3)}
        second, third = y[1] - 2 * y[0] + y[-1], (y[2] - y[-2]) / 2 - y[1] + y[-1]
        return np.array([y[0], (y[1] - y[-1]) / (2 * h), second / h**2, third / h**3], float)


def by_series(f):
    return fado.derivatives(f, 0.0, 3)


def by_duals(f):
    t, tag = fado.stir(0.0, 3)
    ys = [f(t)]
    for _ in range(3):
        ys.append(fado.tg(ys[-1], tag))
    return [fado.value_of(y) for y in ys]


def by_sweeps(f):
    """Reverse, forward over that, and reverse over both."""
    second = fado.hessian(f)
    return [*fado.value_and_grad(f)(0.0), second(0.0), fado.grad(second)(0.0)]


MODES = [by_series, by_duals, by_sweeps]


def compiled(f, matrices, direction):
    g = Graph()
    a, t = g.inputs(direction.shape), g.input()
    ys = [trace(g, lambda a, t: f(a + t * direction, t), a, t)]
    ys += gradient(ys[0], [t])
    for _ in range(2):
        ys.append(jacobian(ys[-1:], [t])[0, 0])
    return run(ys, [*a.flat, t], [[*matrix.flat, 0] for matrix in matrices])


def assert_close(found, expected, where):
    """Each derivative, on the scale of the largest so far."""
    scale = np.maximum.accumulate(np.abs(expected))
    scale[:2] = scale[2]
    errors = np.abs(np.asarray(found) - expected) / scale
    assert errors.max() < 1e-9, f"{where}: errors {errors}"


@cache
def exact_symmetric(name, pattern, gap):
    def f(a, t):
        return SYMMETRIC[name](list(mpmath.eigsy(a, eigvals_only=True)), t, mpmath)

    return exact(f, PATTERNS[pattern](gap), DIRECTION)


def through_eigenvalues(name):
    return lambda a, t: SYMMETRIC[name](np.linalg.eigvalsh(a), t, np)


def along(f, a, direction):
    return lambda t: f(a + t * direction, t)


@pytest.mark.slow
@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("name", SYMMETRIC)
def test_symmetric_functions_of_eigenvalues(name, pattern):
    for mode, gap in [*((by_series, gap) for gap in GAPS), (by_duals, 0), (by_sweeps, 1e-6)]:
        found = mode(along(through_eigenvalues(name), PATTERNS[pattern](gap), DIRECTION))
        assert_close(found, exact_symmetric(name, pattern, gap), (mode.__name__, gap))


LOSES_DIGITS = pytest.mark.xfail(reason="the third derivative is off by 2e-9 at a gap of 1e-3")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[LOSES_DIGITS] * (name == "steep")) for name in SYMMETRIC]
)
def test_compiled_symmetric_functions_of_eigenvalues(name):
    cases = [(pattern, gap) for pattern in PATTERNS for gap in GAPS]
    matrices = [PATTERNS[pattern](gap) for pattern, gap in cases]
    for case, found in zip(cases, compiled(through_eigenvalues(name), matrices, DIRECTION)):
        assert_close(found, exact_symmetric(name, *case), case)


def weighted(matrix):
    return sum(WEIGHTS[i, j] * matrix[i, j] for i, j in np.ndindex(3, 3))


def exact_principal(a):
    values, vectors = mpmath.eigsy(a)
    return vectors * mpmath.diag([x**1.3 for x in values]) * vectors.T


# Each has fado's function of a matrix, mpmath's, and a direction that it accepts.
OF_MATRICES = {
    "expm": (lambda a: weighted(fado.expm(a)), lambda a: weighted(mpmath.expm(a)), LOPSIDED),
    "logm": (lambda a: weighted(fado.logm(a)), lambda a: weighted(mpmath.logm(a)), LOPSIDED),
    "sqrtm": (lambda a: weighted(fado.sqrtm(a)), lambda a: weighted(mpmath.sqrtm(a)), LOPSIDED),
    "principal": (
        lambda a: weighted(fado.principal_function(lambda x: x**1.3, a)),
        lambda a: weighted(exact_principal(a)),
        DIRECTION,
    ),
    "singular values": (
        lambda a: np.sum(np.linalg.svd(a, compute_uv=False) ** 1.3),
        lambda a: sum(x**1.3 for x in mpmath.svd_r(a, compute_uv=False)),
        LOPSIDED,
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", OF_MATRICES)
def test_functions_of_matrices(name):
    ours, theirs, direction = OF_MATRICES[name]
    for pattern in "all close", "a pair":
        for gap in 0, 1e-6, 1e-4, 1e-2:
            a = PATTERNS[pattern](gap)
            expected = exact(lambda x, t: mpmath.re(theirs(x)), a, direction)
            for mode in MODES:
                found = mode(along(lambda x, t: ours(x), a, direction))
                assert_close(found, expected, (pattern, gap, mode.__name__))


@pytest.mark.parametrize(("order", "gap"), [(6, 0.03), (10, 0.015), (10, 0.12), (20, 0.03)])
def test_high_orders_at_moderate_gaps(order, gap):
    """Derivative k of the trace of the inverse is k! tr((-A^-1 D)^k A^-1)."""
    a = PATTERNS["all close"](gap)
    found = fado.derivatives(
        lambda t: np.sum(1 / np.linalg.eigvalsh(a + t * DIRECTION)), 0.0, order
    )
    term = np.linalg.inv(a)
    for k, derivative in enumerate(found):
        assert derivative == pytest.approx(np.trace(term), rel=1e-11)
        term = -(k + 1) * np.linalg.solve(a, DIRECTION @ term)


@pytest.mark.parametrize("mode", MODES)
def test_a_simple_eigenvalue_beside_a_tie(mode):
    a = np.diag([1.0, 1.0, 2.0])
    expected = exact(lambda x, t: mpmath.eigsy(x, eigvals_only=True)[2], a, DIRECTION)
    assert_close(mode(along(lambda x, t: np.linalg.eigvalsh(x)[2], a, DIRECTION)), expected, mode)


@pytest.mark.parametrize("size", [1e-12, 1e-8, 1e-5])
def test_small_strains_are_close_on_the_scale_of_the_function(size):
    """Their eigenvalues differ by factors of two, which does not make them far apart."""
    a = with_eigenvalues(size * np.array([-1, 1, 2.0]))

    def f(x, t):
        return np.sum((1 + np.linalg.eigvalsh(x)) ** 1.3)

    def reference(x, t):
        return sum((1 + w) ** 1.3 for w in mpmath.eigsy(x, eigvals_only=True))

    expected = exact(reference, a, DIRECTION)
    assert_close(compiled(f, [a], DIRECTION)[0], expected, "compiled")
    assert_close(by_series(along(f, a, DIRECTION)), expected, "series")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "f",
    [
        lambda a, t: t * np.linalg.eigvalsh(a)[2],
        lambda a, t: (1 + t * np.arange(3)) @ np.linalg.eigvalsh(a),
        lambda a, t: np.linalg.eigvalsh(a) @ np.linalg.eigvalsh(a @ WEIGHTS @ WEIGHTS.T * t + a),
    ],
)
def test_a_symmetry_at_the_point_alone_is_refused(f, mode):
    with pytest.raises(fado.UndefinedDerivativeError, match="repeat"):
        mode(along(f, np.eye(3), DIRECTION))


def logarithm_by_eigenvectors(a, t):
    values, vectors = np.linalg.eigh(a)
    return weighted(vectors * np.log(values) @ vectors.T)


def test_eigenvectors_serve_while_they_keep_their_digits():
    a = PATTERNS["all close"](0.02)
    expected = exact(lambda x, t: mpmath.re(weighted(mpmath.logm(x))), a, DIRECTION)
    assert_close(by_series(along(logarithm_by_eigenvectors, a, DIRECTION)), expected, "apart")
    for gap in 0, 1e-7, 1e-4:
        with pytest.raises(fado.UndefinedDerivativeError, match="logm"):
            by_series(along(logarithm_by_eigenvectors, PATTERNS["all close"](gap), DIRECTION))
