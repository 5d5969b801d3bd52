"""numpy.linalg, apart from the spectral decompositions."""

import math
from typing import Any, NamedTuple

import numpy as np

from fado.arrays.elementwise import root_of
from fado.core import linear
from fado.core.errors import unsupported_error
from fado.core.primitive import assignable
from fado.core.value import HANDLERS, handles, is_traced, operand, plain
from fado.rules import matrices


class SlogdetResult(NamedTuple):
    sign: Any
    logabsdet: Any


def square(a: Any) -> Any:
    a = operand(a)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"expected square matrices, not shape {a.shape}")
    return a


@handles(np.linalg.det)
def det(a: Any) -> Any:
    a = square(a)
    if a.shape[-1] <= 3:
        return matrices.small_det(a)
    if is_traced(a):
        return _division_free_det(a) if a.shape[-1] <= 6 else matrices.eliminate(a)[1]
    point = plain(a)
    if not np.isfinite(point).all() or np.all(np.linalg.cond(point) < 1e4):
        sign, magnitude = slogdet(a)
        return sign * np.exp(magnitude)
    if a.ndim > 2:
        return linear.stack([det(matrix) for matrix in a])
    # The determinant is smooth where the inverse is not: set the near-null block apart.
    u, s, vt = np.linalg.svd(point)
    rank = min(np.count_nonzero(s > 1e-4 * s[0]), len(s) - 1)
    b = u.T @ a @ vt.T
    regular, rest = b[:rank, :rank], b[rank:, rank:]
    if not rank:
        return _division_free_det(a)
    rest = rest - b[rank:, :rank] @ matrices.solve(regular, b[:rank, rank:])
    return np.sign(np.linalg.det(u @ vt)) * np.exp(matrices.logdet(regular)) * det(rest)


def _division_free_det(a: Any) -> Any:
    """Bird's algorithm."""
    n, x = a.shape[-1], a
    above = np.triu(np.ones((n, n)), 1)
    for _ in range(n - 1):
        below = np.diagonal(x, 0, -2, -1) @ above.T
        x = (x * above - below[..., None] * np.eye(n)) @ a
    return (-1) ** (n - 1) * x[..., 0, 0]


@handles(np.linalg.slogdet)
def slogdet(a: Any) -> SlogdetResult:
    a = square(a)
    sign = np.sign(det(plain(a))) if is_traced(a) else np.linalg.slogdet(plain(a))[0]
    return SlogdetResult(sign, matrices.logdet(a))


@handles(np.linalg.inv)
def inv(a: Any) -> Any:
    return matrices.inverse(square(a))


@handles(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    a, b = square(a), operand(b)
    if b.ndim == 1:
        return solve(a, b[:, None])[..., 0]
    if b.ndim == 0 or b.shape[-2] != a.shape[-1]:
        raise ValueError(f"solve: shapes {a.shape} and {b.shape} do not match")
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return matrices.solve(*[linear.broadcast_to(x, stack + x.shape[-2:]) for x in (a, b)])


@handles(np.linalg.pinv)
def pinv(a: Any) -> Any:
    a = operand(a)
    if a.ndim < 2:
        raise np.linalg.LinAlgError(f"expected matrices, not shape {a.shape}")
    if a.shape[-2] < a.shape[-1]:
        return pinv(a.mT).mT
    if is_traced(a):
        raise unsupported_error("numpy.linalg.pinv in compiled code, where the rank is unknown")
    if np.any(np.linalg.matrix_rank(plain(a)) < a.shape[-1]):
        raise unsupported_error("numpy.linalg.pinv of a matrix that lacks full rank")
    # With a = q r at the point, a / r is nearly orthonormal, so its normal equations lose nothing.
    scaling = np.linalg.inv(np.linalg.qr(plain(a), "r"))
    q = a @ scaling
    return scaling @ solve(q.mT @ q, q.mT)


@handles(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    a, b = operand(a), operand(b)
    if is_traced(a) or np.linalg.matrix_rank(plain(a), rtol=rcond) < min(a.shape):
        raise unsupported_error("numpy.linalg.lstsq of a matrix not known to have full rank")
    x = pinv(a) @ b
    misfit = np.sum((a @ x - b) ** 2, 0).reshape(-1) if len(a) > len(x) else np.zeros(0)
    return x, misfit, min(a.shape), np.linalg.svd(a, compute_uv=False)


@handles(np.linalg.cholesky)
def cholesky(a: Any, *, upper: bool = False) -> Any:
    a = square(a)
    if upper:
        return cholesky(a.mT).mT
    if not is_traced(a):
        np.linalg.cholesky(plain(a))  # raises unless positive definite
    n = a.shape[-1]
    if n == 1:
        return np.sqrt(a)
    half = n // 2
    first = cholesky(a[..., :half, :half])
    below = solve(first, a[..., half:, :half].mT).mT
    factor = assignable(np.zeros(a.shape))
    factor[..., :half, :half], factor[..., half:, :half] = first, below
    factor[..., half:, half:] = cholesky(a[..., half:, half:] - below @ below.mT)
    return factor


@handles(np.linalg.matrix_power)
def matrix_power(a: Any, n: int) -> Any:
    a = square(a)
    if n < 0:
        return matrix_power(inv(a), -n)
    if n < 2:
        return a if n else assignable(np.eye(a.shape[-1]) + np.zeros(a.shape))
    half = matrix_power(a, n // 2)
    return half @ half @ a if n % 2 else half @ half


def _euclidean(x: Any, axis: Any, keepdims: bool) -> Any:
    square = np.sum(x * x, axis, keepdims=keepdims)
    if is_traced(x) or np.all((plain(square) > 1e-200) & (plain(square) < 1e200)):
        return root_of(square)
    largest = np.abs(plain(x)).max(axis, keepdims=True, initial=0.0)
    extreme = ((largest > 0) & (largest < 1e-90)) | ((largest > 1e90) & (largest < math.inf))
    if not extreme.any():
        return root_of(square)
    scale = np.where(extreme, largest, 1.0)  # the squares underflow or overflow
    return np.sqrt(np.sum((x / scale) ** 2, axis, keepdims=keepdims)) * scale.reshape(square.shape)


@handles(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = operand(x)
    rank = x.ndim if axis is None else np.size(axis)
    if ord is None or (ord, rank) in ((2, 1), ("fro", 2)):
        return _euclidean(x, axis, keepdims)
    if rank == 1 and ord in (math.inf, -math.inf):
        return (np.max if ord > 0 else np.min)(abs(x), axis, keepdims=keepdims)
    if rank == 1 and ord == 0:
        return np.count_nonzero(x, axis, keepdims=keepdims) * 1.0
    if rank == 1:
        return np.sum(abs(x) ** ord, axis, keepdims=keepdims) ** (1 / ord)
    if rank != 2 or ord not in (1, -1, math.inf, -math.inf, 2, -2, "nuc"):
        raise unsupported_error(f"numpy.linalg.norm with ord={ord!r} over {rank} axes")
    axes = axis or (0, 1)
    x = np.moveaxis(x, axes, (-2, -1))
    if ord in (2, -2, "nuc"):
        sizes = np.linalg.svd(x, compute_uv=False)
    else:
        sizes = np.sum(abs(x), -2 if ord in (1, -1) else -1)
    out = (np.sum if ord == "nuc" else np.max if ord > 0 else np.min)(sizes, -1)
    return np.expand_dims(out, axes) if keepdims else out


HANDLERS[np.linalg.vector_norm] = lambda x, *, axis=None, keepdims=False, ord=2: (
    norm(operand(x).ravel(), ord) if axis is None and not keepdims else norm(x, ord, axis, keepdims)
)
HANDLERS[np.linalg.matrix_norm] = lambda x, *, keepdims=False, ord="fro": norm(
    x, ord, (-2, -1), keepdims
)
