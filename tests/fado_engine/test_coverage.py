"""Each NumPy function agrees with NumPy in value, and with differences of it in every mode."""

import re
from pathlib import Path

import numpy as np
import pytest
import scipy.special as sp
from numpy import linalg as la
from numpy.testing import assert_allclose
from scipy import linalg, sparse

import fado
from fado.core.value import HANDLERS, find_handler

RNG = np.random.default_rng(1)
X = RNG.uniform(0.3, 0.9, (4, 4)) + np.diag([1.0, 1.3, 1.7, 2.1])
V = RNG.normal(size=(4, 4))
C = RNG.normal(size=(2, 4, 4))
GRID = np.array([0.2, 0.45, 0.7, 2.0])
SPARSE = sparse.csr_array(np.triu(V)[:3])

FUNCTIONS = [
    lambda x: [x + C, C - x, x[0] / x, 2 / x, x**x, 2**x, -x, +x, x % 0.25, x // 0.25, 3 % x],
    lambda x: [abs(x - 0.6), np.sign(x - 0.6), np.fmod(-x, 0.25), np.copysign(x, V), *divmod(x, 2)],
    lambda x: [np.floor(x), np.ceil(x), np.trunc(-x), np.rint(x), np.round(x, 1), x.clip(0.5, 1)],
    lambda x: [np.fmax(x, x.T), np.fmin(x, 0.5), np.heaviside(x - 0.6, 0.5), np.hypot(x, V)],
    lambda x: [np.exp2(x), np.log2(x), np.log10(x), np.reciprocal(x), np.square(x), np.sinc(x - 1)],
    lambda x: [np.logaddexp(x, V), np.logaddexp2(x, x.T), np.deg2rad(x), np.degrees(x), x.real],
    lambda x: [
        np.where(x > 0.6, x, V),
        np.where(V > 0, 1, x[0]),
        np.select([x > 1, V > 0], [x, -x]),
    ],
    lambda x: [sp.expit(x - 1), sp.logit(x / 4), sp.log_expit(x), sp.exprel(x), sp.xlogy(x, x.T)],
    lambda x: [sp.ndtr(x), sp.digamma(x), sp.j1(x), sp.y0(x), sp.i1(x), sp.k0(x), sp.kn(2, x)],
    lambda x: [x.sum(), x.sum(0), np.sum(x, axis=(0, -1), keepdims=True), x.mean(1), x.std()],
    lambda x: [
        x.var(0, ddof=1),
        x.prod(),
        x[:3].prod(0),
        x.max(),
        x.min(1),
        np.ptp(x),
        x[:0].prod(),
    ],
    lambda x: [x.cumsum(), x.cumsum(1), x.cumprod(0), np.diff(x, 2), np.sort(x), np.median(x, 0)],
    lambda x: [np.average(x, 0, x[1]), np.trapezoid(x, x[0]), np.bincount([0, 2, 2, 5], x[0])],
    lambda x: [np.interp(x, GRID, x[0]), np.interp(0.5, np.sort(x[0]), V[0]), np.polyval(x[0], x)],
    lambda x: [x[1], x[1, -1], x[::-2, None], x[..., 1], x[[0, 0, 2]], x[V > 0], x[[0, 1], [2, 2]]],
    lambda x: [(C * x)[[0, 1], :, [1, 2]], (C * x)[0, :, [1, 2]], x[np.ix_([0, 2], [1])], x[True]],
    lambda x: [x[np.int64(1)], x[[]], x[x > 0.6], x[:, V[0] > 0], (C * x)[:, [0, 1], ..., [1, 2]]],
    lambda x: [x.reshape(2, -1), x.reshape((8, 2), order="F"), x.T.ravel(), x.flatten(), x.mT],
    lambda x: [np.moveaxis(C * x, 0, -1), (C * x).swapaxes(0, 2), (C * x).transpose(1, 2, 0)],
    lambda x: [np.expand_dims(x, 1), x[:1].squeeze(), np.atleast_2d(x[0]), np.atleast_1d(x[0, 0])],
    lambda x: [
        np.broadcast_to(x, (2, 4, 4)),
        *np.broadcast_arrays(x[0], V),
        *np.meshgrid(x[0], V[0]),
    ],
    lambda x: [
        np.concatenate([x, V], 1),
        np.stack([x, V], -1),
        np.hstack([x[0], 1]),
        np.append(x, 1),
    ],
    lambda x: [np.vstack([x, V[0]]), np.column_stack([x[0], V]), np.block([[x, V], [V, x.T]])],
    lambda x: [*np.split(x, 2), *np.array_split(x, 3, 1), *np.hsplit(x, [1]), *np.vsplit(x, 4)],
    lambda x: [np.tile(x, 2), x.repeat(2, 0), np.roll(x, 1), x.take([1, 5]), np.delete(x, 1, 0)],
    lambda x: [np.flip(x), np.fliplr(x), np.rot90(x), np.pad(x, 1), np.pad(x[0], 2, "reflect")],
    lambda x: [np.diag(x), np.diag(x[0], 1), x.diagonal(1), np.triu(x), np.tril(x, -1), x.copy()],
    lambda x: [
        np.linspace(x[0], 2, 3),
        np.full_like(V, x[0, 0]) if type(x) is np.ndarray else x[0, 0] + 0 * V,
    ],
    lambda x: [x @ x, x @ x[0], x[0] @ x, x[0] @ x[1], C @ x, x @ (C * x), x[0] @ C, x.dot(C)],
    lambda x: [np.outer(x[0], x), np.inner(x, V), np.vdot(x, x), np.kron(x, x[0]), np.vecdot(x, V)],
    lambda x: [
        np.tensordot(C, x),
        np.tensordot(x, x, (0, 1)),
        x.trace(1),
        np.trace(C * x, 0, 1, 2),
    ],
    lambda x: [
        np.cross(x[0, :3], x[:, 1:]),
        np.cross(x[:3], V[:3], axis=0),
        la.multi_dot([x, V, x]),
    ],
    lambda x: [
        np.einsum("ii", x),
        np.einsum("ii->i", x),
        np.einsum("ji", x),
        np.einsum("ij->j", x),
    ],
    lambda x: [np.einsum("ij,jk,kl", x, V, x), np.einsum("...ij,...j->...i", C * x, x[:1])],
    lambda x: [
        np.einsum("ij,kl->kji", x, x),
        np.einsum(x, [0, 1], x, [1, 2]),
        np.einsum(",i", 2, x[0]),
    ],
    lambda x: [la.det(x[:n, :n]) for n in (1, 2, 3, 4)] + [la.det(x + C), *la.slogdet(-x[:3, :3])],
    lambda x: [la.inv(x), la.inv(x + C / 4), la.solve(x, x[0]), la.solve(V, x), la.solve(x, C)],
    lambda x: [
        la.cholesky(x),
        la.cholesky(x, upper=True),
        la.matrix_power(x, -3),
        la.matrix_power(x, 0),
    ],
    lambda x: [la.norm(x, order) for order in (None, "fro", 1, -1, np.inf)] + [la.norm(x, axis=1)],
    lambda x: [la.norm(x[0] - 0.6, order) for order in (0, 1, 2, 3, np.inf)] + [la.vector_norm(x)],
    lambda x: [SPARSE @ x, SPARSE @ x[0], x[:, :3] @ SPARSE, sparse.coo_matrix(V).dot(x[1])],
    lambda x: [x.flat[5], x.flat[::5], sum(x.T.flat), np.pad(x, 1, constant_values=x[0, :2])],
    lambda x: [
        *np.gradient(x),
        np.gradient(x, GRID, axis=0, edge_order=2),
        np.cov(x),
        np.cov(x[0]),
    ],
    lambda x: [np.convolve(x[0], x[1, :2], m) for m in ("full", "same", "valid")],
    lambda x: [np.cov(x[:3], V[:3], False), x.sum(0, where=V > 0), np.diff(x, 2, 0, 1.0, x[:2])],
    lambda x: [la.pinv(x[:2]), la.pinv(x[:, :3]), *la.lstsq(x[:, :2], x[0]), np.rot90(x, 3)],
    lambda x: [np.add.reduce(x), np.multiply.outer(x[0], x), np.multiply.accumulate(x, axis=1)],
    lambda x: [x.argmax(), np.argsort(x), np.any(x), x.all(0), np.isclose(x, x.T), np.isfinite(x)],
]


@pytest.mark.parametrize("many", FUNCTIONS, ids=lambda f: f"line {f.__code__.co_firstlineno}")
def test_values_and_derivatives(many):
    f = lambda x: np.concatenate([1.0 * np.ravel(y) for y in many(x)])
    shapes = []
    fado.jvp(lambda x: shapes.extend(map(np.shape, many(x))) or 0.0, X, V)
    assert shapes == [np.shape(y) for y in many(X)]

    steps = np.linspace(-1, 1, 9)
    fit = np.polynomial.polynomial.polyfit(steps, [f(X + 2e-4 * t * V) for t in steps], 6)
    value, tangent = fado.jvp(f, X, V)
    assert_allclose(value, f(X), rtol=1e-12, atol=1e-13)
    assert_allclose(tangent, fit[1] / 2e-4, rtol=1e-7, atol=1e-7)
    series = fado.Taylor(lambda t: f(X + t * V), 0, 3).coefficients
    assert_allclose(series[1], tangent, rtol=1e-11, atol=1e-11)
    assert_allclose(series[2], fit[2] / 4e-8, rtol=1e-4, atol=1e-4)

    w = np.cos(np.arange(value.size))
    scalar = lambda x: f(x) @ w
    assert_allclose(
        np.sum(fado.hessian(scalar)(X) * np.multiply.outer(V, V)), 2 * series[2] @ w, atol=1e-9
    )
    over_reverse = fado.Taylor(lambda t: np.sum(fado.grad(scalar)(X + t * V) * V), 0, 2)
    assert_allclose(over_reverse.coefficients, [1, 2, 3] * (series[1:] @ w), atol=1e-9)
    under_reverse = fado.grad(lambda x: fado.D(2, lambda t: scalar(x + t * V), 0))(X)
    assert_allclose(np.sum(under_reverse * V), 6 * series[3] @ w, atol=1e-9)


@pytest.mark.parametrize(
    "f, name",
    [
        (np.fft.fft, "fft"),
        (sp.airy, "airy"),
        (lambda x: np.sum(x, dtype=np.float32), "dtype"),
        (lambda x: sp.jv(x, 1.0), "jv in its order"),
        (lambda x: np.subtract.reduce(x), "subtract.reduce"),
        (lambda x: linalg.solve(np.eye(2), x), "scipy.linalg.solve.*np.linalg.solve"),
        (lambda x: sp.polygamma(1, x), "scipy.special.polygamma.*digamma"),
        (sp.logsumexp, "scipy.special.logsumexp"),
        (lambda x: la.pinv(np.outer(x, x)), "full rank"),
    ],
)
def test_what_is_unsupported_is_named(f, name):
    with pytest.raises(fado.UnsupportedError, match=name):
        fado.jacobian(f)([1.0, 2.0])


def test_sparse_products_compile_and_keep_their_matrix():
    def f(x):
        A = sparse.csr_array(V)
        y = x @ (A @ x)
        A.data[:] = 0
        return y

    assert_allclose(fado.grad(f)(X[0]), (V + V.T) @ X[0])
    assert_allclose(fado.jit(fado.jacobian(lambda x: SPARSE @ x))(X[0]), SPARSE.toarray())
    x = fado.var(X[0])
    np.sum(SPARSE @ x).backward()
    assert_allclose(x.grad, SPARSE.sum(0))


def test_assignment_through_flat():
    def f(x):
        y = (x * V).T
        y.flat[1::5] = x * x
        return y

    assert_allclose(fado.jvp(f, 2.0, 1.0), [f(2.0), (f(3.0) - f(1.0)) / 2])


@pytest.mark.parametrize(
    "call, remedy",
    [
        (lambda: fado.grad(np.sin, 1.0), r"grad\(f\)\(x\)"),
        (lambda: fado.jacobian(np.sin, np.ones(2)), r"jacobian\(f\)\(x\)"),
        (lambda: fado.derivatives(lambda x, y: x * y, 1, 2), "as floats"),
        (lambda: fado.grad(lambda x: x.astype(int))(1.0), "value_of"),
    ],
)
def test_slips_name_the_remedy(call, remedy):
    with pytest.raises(TypeError, match=remedy):
        call()


def test_the_table_in_the_docs_lists_exactly_what_is_covered():
    find_handler(None)  # imports the lazy handlers
    page = (Path(__file__).parents[2] / "docs" / "derivatives.md").read_text(encoding="utf-8")
    modules = {"numpy": np, "numpy.linalg": la, "scipy.special": sp}
    listed = set()
    for module, names in re.findall(r"^\| [^|]+ \| `([a-z.]+)` \| ([^|]+) \|$", page, re.MULTILINE):
        listed |= {getattr(modules[module], name) for name in re.findall(r"`(\w+)`", names)}
    public = {id(getattr(m, name)) for m in modules.values() for name in m.__all__}
    covered = {f for f in HANDLERS if id(f) in public}
    assert sorted(f.__name__ for f in listed ^ covered) == []
