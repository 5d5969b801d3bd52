"""numpy.linalg's spectral decompositions."""

from typing import Any, NamedTuple

import numpy as np

from fado.arrays.linalg import square
from fado.core import Elementwise, Value, assignable, handles, operand, plain, unwrap
from fado.core.errors import unsupported_error
from fado.spectral.blocks import decouple, in_company, labels_of
from fado.spectral.nesting import CLOSEST_VECTORS, LARGEST_TRACED, holds_nodes, order_of, refusal
from fado.spectral.recorder import eigenvalues

# Squares of singular values below this share of their sum have lost half their digits.
_SMALLEST_TRACED_SQUARE = 1e-8

_undefined = Elementwise(
    "a vector of a repeated eigenvalue or singular value", np.positive, [lambda _, x: x * np.nan]
)


class EighResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


class SVDResult(NamedTuple):
    U: Any
    S: Any
    Vh: Any


def _traced(a: Value) -> EighResult:
    from fado.spectral.operations import decompose

    n = a.shape[-1]
    if n > LARGEST_TRACED:
        raise refusal(f"the eigenvalues of a matrix of more than {LARGEST_TRACED} rows")
    each = [decompose(matrix) for matrix in a.primal.reshape(-1, n, n)]
    packed = np.reshape(each, (*a.shape[:-2], n + 1, n))
    return EighResult(a.tag.wrap(packed[..., 0, :]), a.tag.wrap(packed[..., 1:, :]))


def _moving(a: Any, values: np.ndarray, vectors: np.ndarray, with_vectors: bool) -> EighResult:
    """The decomposition of a symmetric matrix with derivatives, from that of its value."""
    order = order_of(a)
    b = vectors.mT @ (a - plain(a)) @ vectors + values[..., None] * np.eye(values.shape[-1])
    if not with_vectors:
        return EighResult(eigenvalues(b, order), None)
    # Each order divides by the gap once more, and what is built from the vectors may cancel it all.
    labels = labels_of(values, CLOSEST_VECTORS, min(1e-7 ** (1 / order), 0.01))
    _, turned = decouple(b, labels, order, vectors)
    if (tied := in_company(labels)).any():
        zero = np.sum(a - plain(a), (-1, -2), keepdims=True)
        turned = np.where(tied[..., None, :], _undefined(vectors + zero), turned)
    return EighResult(eigenvalues(b, order), turned)


def _decompose(a: Any, triangle: str, with_vectors: bool) -> EighResult:
    if triangle.upper() not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    a = unwrap(square(a))
    a = a if triangle.upper() == "L" else a.mT
    if type(a) is not Value or not a.size:
        return EighResult(*map(assignable, np.linalg.eigh(plain(a))))
    if holds_nodes(a, "eigh"):
        return _traced(a)
    values, vectors = np.linalg.eigh(plain(a))
    whole = np.where(np.tri(a.shape[-1], dtype=bool), a, a.mT)
    return _moving(whole, values, vectors, with_vectors)


@handles(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> Any:
    return _decompose(a, UPLO, False).eigenvalues


@handles(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> EighResult:
    return _decompose(a, UPLO, True)


@handles(np.linalg.svdvals)
def svdvals(x: Any) -> Any:
    return svd(x, compute_uv=False)


@handles(np.linalg.svd)
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    a = unwrap(operand(a))
    if type(a) is not Value or a.ndim < 2 or not a.size:
        found = np.linalg.svd(plain(a), full_matrices, compute_uv)  # type: ignore[call-overload]
        return SVDResult(*map(assignable, found)) if compute_uv else assignable(found)
    if compute_uv and full_matrices and a.shape[-1] != a.shape[-2]:
        raise unsupported_error("numpy.linalg.svd of an oblong matrix without full_matrices=False")
    result = _traced_svd(a) if holds_nodes(a, "svd") else _moving_svd(a, compute_uv)
    return result if compute_uv else result.S


def _traced_svd(a: Value) -> SVDResult:
    if a.shape[-2] < a.shape[-1]:
        u, s, vh = _traced_svd(a.mT)
        return SVDResult(vh.mT, s, u.mT)
    squares, v = (x[..., ::-1] for x in _traced(a.mT @ a))
    floor = _SMALLEST_TRACED_SQUARE * np.sum(a * a, (-1, -2))[..., None]
    s = np.sqrt(squares) * np.where(squares < floor, np.nan, 1.0)
    return SVDResult(a @ v / s[..., None, :], s, v.mT)


def _moving_svd(a: Value, with_vectors: bool) -> SVDResult:
    """The eigenvalues of [[0, a], [a.T, 0]] are the singular values, their negatives, and zeros."""
    (m, n), stack = a.shape[-2:], a.shape[:-2]
    k, (u, s, vh) = min(m, n), np.linalg.svd(plain(a))

    def joined(*rows: list[Any]) -> Any:
        return np.concatenate([np.concatenate(row, -1) for row in rows], -2)

    def zeros(rows: int, columns: int) -> np.ndarray:
        return np.zeros((*stack, rows, columns))

    left, right = u[..., :k] / np.sqrt(2), vh.mT[..., :k] / np.sqrt(2)
    vectors = joined(
        [left, u[..., k:], zeros(m, n - k), left[..., ::-1]],
        [-right, zeros(n, m - k), vh.mT[..., k:], right[..., ::-1]],
    )
    values = np.concatenate([-s, np.zeros((*stack, m + n - 2 * k)), s[..., ::-1]], -1)
    w, v = _moving(joined([zeros(m, m), a], [a.mT, zeros(n, n)]), values, vectors, with_vectors)
    positive = slice(None, -k - 1, -1)
    if not with_vectors:
        return SVDResult(None, w[..., positive], None)
    v = np.sqrt(2) * v[..., positive]
    return SVDResult(v[..., :m, :], w[..., positive], v[..., m:, :].mT)
