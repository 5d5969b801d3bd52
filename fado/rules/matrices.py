"""The two matrix primitives, `solve` and `logdet`, and their closed forms for tracing.

Both take stacks of matrices. The arguments of `solve` have the same leading axes.
"""

from typing import Any

import numpy as np

from fado.core import linear
from fado.core.primitive import Opaque


def cofactors(a: Any) -> Any:
    """The cofactor matrix, for sizes up to 3."""
    n = a.shape[-1]
    if n == 1:
        return np.ones(a.shape)
    if n == 2:
        return a[..., ::-1, ::-1] * np.array([[1.0, -1.0], [-1.0, 1.0]])
    return np.cross(a[..., [1, 2, 0], :], a[..., [2, 0, 1], :])


def small_det(a: Any) -> Any:
    if a.shape[-1] == 3:
        return np.sum(a[..., 0, :] * np.cross(a[..., 1, :], a[..., 2, :]), -1)
    return np.sum(a[..., 0, :] * cofactors(a)[..., 0, :], -1)


def eliminate(augmented: Any) -> tuple[list[Any], Any]:
    """The rows of the echelon form and the determinant, pivoting by selection, not by indexing."""
    rows = list(np.moveaxis(augmented, -2, 0))
    det: Any = 1.0
    for k in range(len(rows)):
        for i in range(k + 1, len(rows)):
            swap = abs(rows[i][..., k : k + 1]) > abs(rows[k][..., k : k + 1])
            rows[k], rows[i] = np.where(swap, rows[i], rows[k]), np.where(swap, -rows[k], rows[i])
        pivot = rows[k][..., k : k + 1]
        det = det * pivot[..., 0]
        for i in range(k + 1, len(rows)):
            rows[i] = rows[i] - rows[i][..., k : k + 1] / pivot * rows[k]
    return rows, det


def _solve_by_formula(a: Any, b: Any) -> Any:
    n = a.shape[-1]
    if n <= 3:
        return (cofactors(a).mT @ b) * np.expand_dims(1.0 / small_det(a), (-1, -2))
    rows, _ = eliminate(np.concatenate([a, b], -1))
    x: list[Any] = [None] * n
    for k in reversed(range(n)):
        known = sum(rows[k][..., j : j + 1] * x[j] for j in range(k + 1, n))
        x[k] = (rows[k][..., n:] - known) / rows[k][..., k : k + 1]
    return np.stack(x, -2)


def _solve_many(a: Any, b: Any) -> Any:
    """`solve`, where b may have one more leading axis. One factorisation serves it all."""
    if b.ndim == a.ndim:
        return solve(a, b)
    columns = np.moveaxis(b, 0, -1)
    x = solve(a, columns.reshape(*columns.shape[:-2], -1))
    return np.moveaxis(x.reshape(columns.shape), -1, 0)


def _solve_jvp(tangents: Any, x: Any, a: Any, b: Any) -> Any:
    da, db = tangents
    return _solve_many(a, db if da is None else -(da @ x) if db is None else db - da @ x)


def _solve_vjp(cotangent: Any, wanted: Any, x: Any, a: Any, b: Any) -> Any:
    adjoint = solve(a.mT, cotangent)
    return -(adjoint @ x.mT) if wanted[0] else None, adjoint


def _solve_series(coefficients: Any) -> Any:
    a, b = coefficients
    if len(a) == 1:
        return _solve_many(a[0], b)
    x = [solve(a[0], b[0])]
    for k in range(1, len(a)):
        known = np.einsum("k...ij,k...jl->...il", a[k:0:-1], linear.stack(x))
        x.append(solve(a[0], b[k] - known if k < len(b) else -known))
    return linear.stack(x)


solve: Opaque = Opaque(
    "solve",
    np.linalg.solve,
    _solve_jvp,
    _solve_vjp,
    series=_solve_series,
    expand=_solve_by_formula,
    uses_out=True,
    broadcasts=True,
)


def inverse(a: Any) -> Any:
    return solve(a, np.broadcast_to(np.eye(a.shape[-1]), a.shape))


logdet = Opaque(  # of the determinant's magnitude
    "logdet",
    lambda a: np.linalg.slogdet(a)[1],
    lambda tangents, _, a: np.sum(inverse(a).mT * tangents[0], (-1, -2)),
    lambda cotangent, wanted, _, a: [np.expand_dims(cotangent, (-1, -2)) * inverse(a).mT],
    expand=lambda a: np.log(abs(np.linalg.det(a))),
    broadcasts=True,
)
