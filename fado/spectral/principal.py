"""f(A) for symmetric A, as its Taylor polynomial in the fixed eigenvectors of A.

The coefficients are divided differences of f, so ties need no care, and the polynomial goes as far
as the derivatives that A carries.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fado.arrays.linalg import square
from fado.core import plain, unwrap
from fado.spectral.differences import divided_differences
from fado.spectral.nesting import LARGEST_TRACED, holds_nodes, order_of, refusal

_LARGEST_TABLE = 50_000_000
_LOOSEST_SYMMETRY = 1e-8


def principal_function(f: Callable[[Any], Any], A: Any) -> Any:
    """The matrix with the eigenvectors of the symmetric `A`, and `f` of its eigenvalues.

    `f` acts on each entry of an array. `A` may be a stack of matrices.
    """
    A = unwrap(square(A))
    numbers = plain(A)
    skew, size = (np.sum(abs(x), (-1, -2)) for x in (numbers - numbers.mT, numbers))
    lopsided = skew > _LOOSEST_SYMMETRY * size
    if holds_nodes(A, "principal_function"):
        middle = np.where(lopsided[..., None, None], np.nan, 1.0) * (A + A.mT) / 2
        return traced_function(f, middle)
    if np.any(lopsided):
        raise ValueError("principal_function takes symmetric matrices: pass (A + A.T) / 2")
    values, vectors = np.linalg.eigh((numbers + numbers.mT) / 2)
    order = order_of(A)
    if values.size * A.shape[-1] ** order > _LARGEST_TABLE:
        raise ValueError(
            f"derivatives of order {order} of principal_function are too large for the shape "
            f"{A.shape}; fado.logm, fado.sqrtm and fado.expm have no such limit"
        )
    change = A - numbers
    with np.errstate(all="ignore"):
        tables = divided_differences(f, values, order)
    turned = _polynomial(tables, vectors.mT @ (change + change.mT) @ vectors / 2)
    return vectors @ turned @ vectors.mT


def _polynomial(tables: list[Any], change: Any) -> Any:
    """The sum over paths i, j, ..., k of f[i, j, ..., k] change[i, j] ... change[., k]."""
    n, stack = change.shape[-1], change.shape[:-2]
    total = tables[0][..., None] * np.eye(n)
    for k, table in enumerate(tables[1:], 1):
        # From the far end: the axes are the path so far, its latest index, and its last.
        paths = np.reshape(table, (*stack, -1, n, n)) * change[..., None, :, :]
        for _ in range(k - 1):
            paths = np.reshape(paths, (*stack, -1, n, n, n)) * change[..., None, :, :, None]
            paths = np.sum(paths, -2)
        total = total + paths[..., 0, :, :]
    return total


def traced_function(f: Callable[[Any], Any], A: Any) -> Any:
    """The same from the lower triangle of a traced matrix."""
    from fado.spectral.expansion import HIGHEST_ORDER
    from fado.spectral.jacobi import diagonalise, symmetric
    from fado.spectral.jets import at_zero

    tracer, n = A.tag, A.shape[-1]
    if n > LARGEST_TRACED:
        raise refusal(f"a function of a matrix of more than {LARGEST_TRACED} rows")
    if A.ndim > 2:
        return np.stack([traced_function(f, matrix) for matrix in A])
    lower = np.tril_indices(n)
    entries = list(A.primal[lower])
    values, vectors = diagonalise(entries, n)
    steps = tracer.graph.inputs(len(entries)).tolist()
    tables = divided_differences(f, tracer.wrap(values), HIGHEST_ORDER)
    jet = tracer.nodes(_polynomial(tables, tracer.wrap(symmetric(steps, n))))[lower]
    moving = (vectors.T @ symmetric(entries, n) @ vectors)[lower]
    turned = symmetric(at_zero(list(jet), steps, list(moving), HIGHEST_ORDER), n)
    return tracer.wrap(symmetric(list((vectors @ turned @ vectors.T)[lower]), n))
