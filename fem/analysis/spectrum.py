"""The leading eigenvalues of K⁻¹ B, for any B that can multiply, within a model's constraints."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fem.analysis.equations import Equations
from fem.linear import norm
from fem.linear.blas import single_threaded

Product = Callable[[np.ndarray], np.ndarray]

_DENSE = 40  # unknowns
_SOLVE_TOLERANCE = 1e-11
_NEGLIGIBLE = 1e-13  # of the largest eigenvalue
_MOST_RESTARTS = 100


class Spectrum(NamedTuple):
    values: np.ndarray
    """Complex, by descending real part, which is positive."""
    vectors: np.ndarray
    """Real columns of full length."""


def leading(equations: Equations, product: Product, count: int) -> Spectrum:
    """Up to `count` of them. K is the matrix that was last linearised, and B is `product`."""
    rows = np.flatnonzero(~equations.fixed)
    weights, size = equations.weights[rows], len(equations.fixed)

    def expanded(x: np.ndarray) -> np.ndarray:
        full = np.zeros((size, *x.shape[1:]))
        full[rows] = (x.T * weights).T
        return equations.setup.completed(full)

    def operator(x: np.ndarray) -> np.ndarray:
        return equations.solver.solve(product(expanded(x)), _SOLVE_TOLERANCE)[rows] / weights

    with single_threaded():
        if len(rows) <= max(_DENSE, 3 * count):
            basis = np.eye(len(rows))
            images = _images(operator, basis)
        else:
            basis, images = _invariant_subspace(operator, len(rows), count)
        values, vectors = np.linalg.eig(basis.T @ images)
        order = np.argsort(-values.real, kind="stable")[:count]
        order = order[values.real[order] > _NEGLIGIBLE * np.abs(values).max(initial=0)]
        # A repeated value may come as a conjugate pair, whose two parts span its vectors.
        real = np.where(values.imag < 0, vectors.imag, vectors.real)[:, order]
        return Spectrum(values[order], expanded(basis @ real))


def _images(operator: Product, basis: np.ndarray) -> np.ndarray:
    return np.array([operator(column) for column in basis.T]).T.reshape(basis.shape)


def _invariant_subspace(operator: Product, size: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """An orthonormal basis, and its image.

    Arnoldi's method can miss copies of a repeated value, as every symmetric structure has. So it
    runs again on what is left, from a new start, until that holds nothing better.
    """
    from scipy.linalg import orth

    basis = images = np.zeros((size, 0))
    random = np.random.default_rng(0)

    def remainder(x: np.ndarray) -> np.ndarray:
        return x - basis @ (basis.T @ x)

    def search(wanted: int, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
        start = remainder(random.standard_normal(size))
        return arnoldi(lambda x: remainder(operator(x)), start, wanted, "LR", tolerance)

    least, wanted = 0.0, count
    while True:
        values, vectors = search(wanted, 1e-10)
        vectors = vectors[:, values.real > least]
        if not vectors.size:
            return basis, images
        new = orth(remainder(np.hstack([vectors.real, vectors.imag])), 1e-8)
        basis, images = np.hstack([basis, new]), np.hstack([images, _images(operator, new)])
        found = np.sort(np.linalg.eigvals(basis.T @ images).real)[::-1]
        last = found[count - 1] * (1 + 1e-9) if len(found) >= count else 0
        least, wanted = max(last, _NEGLIGIBLE * found[0]), max(count - len(found), 1)
        if last > 0 and not (search(1, 1e-3)[0].real > 0.998 * least).any():
            return basis, images


def arnoldi(
    operator: Product, start: np.ndarray, count: int, which: str, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """ARPACK's values and vectors: those that converge, which may be fewer than `count`."""
    from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigs

    size, image = len(start), operator(start)
    # ARPACK's test of convergence is absolute for small values, so the units must go.
    if not (unit := norm(image) / norm(start)):
        return np.zeros(0), np.zeros((size, 0))
    scaled = LinearOperator((size, size), lambda x: operator(x) / unit, dtype=float)
    options = {"tol": tolerance, "maxiter": _MOST_RESTARTS, "which": which, "v0": image / unit}
    try:
        values, vectors = eigs(scaled, count, ncv=min(size, max(2 * count + 4, 14)), **options)
    except ArpackNoConvergence as error:  # as when fewer than `count` are positive
        values, vectors = error.eigenvalues, error.eigenvectors
    return unit * values, vectors


def orthonormal(vectors: np.ndarray, A: Product, B: Product) -> tuple[np.ndarray, np.ndarray]:
    """The ascending eigenvalues of symmetric A against definite B in the span of `vectors`, and
    their vectors, which are orthonormal in B."""
    from scipy.linalg import eigh

    with single_threaded():
        values, mixes = eigh(vectors.T @ A(vectors), vectors.T @ B(vectors))
        return values, vectors @ mixes


def is_symmetric(equations: Equations, product: Product) -> bool:
    """Whether a matrix is, within the constraints and to the accuracy that eigenvalues need."""
    noise = np.random.default_rng(0).standard_normal((2, len(equations.weights)))
    x, y = (equations.setup.completed(row * equations.weights) for row in noise)
    left, right = x * product(y), y * product(x)
    return bool(abs(left.sum() - right.sum()) <= 1e-7 * np.linalg.norm(left))
