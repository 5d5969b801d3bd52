"""Products with constant matrices of `scipy.sparse`."""

from typing import Any

import numpy as np

from fado.core.primitive import Linear
from fado.core.value import handles


def _multiply(x: np.ndarray, matrix: Any, axis: int) -> np.ndarray:
    rows = np.moveaxis(x, axis, 0)
    columns = rows.reshape(len(rows), -1)
    if x.dtype == object:  # traced
        entries, out = matrix.tocoo(), np.zeros((matrix.shape[0], columns.shape[1]), object)
        np.add.at(out, entries.row, columns[entries.col] * entries.data[:, None])
    else:
        out = matrix @ columns
    return np.moveaxis(out.reshape(len(out), *rows.shape[1:]), 0, axis)


_product: Linear = Linear(
    "sparse_product",
    _multiply,
    lambda count, matrix, axis: {"matrix": matrix, "axis": axis + 1},
    lambda cotangent, _, shapes, matrix, axis: _product(cotangent, matrix=matrix.T, axis=axis),
    rearranges=False,
)


@handles("sparse")
def product(matrix: Any, x: Any, on_left: bool) -> Any:
    """`matrix @ x`, or `x @ matrix`."""
    axis = max(x.ndim - 2, 0) if on_left else x.ndim - 1
    if matrix.ndim != 2 or not x.ndim or x.shape[axis] != matrix.shape[int(on_left)]:
        shapes = (matrix.shape, x.shape) if on_left else (x.shape, matrix.shape)
        raise ValueError(f"matmul: shapes {shapes[0]} and {shapes[1]} do not match")
    matrix = matrix.tocsr().astype(float, casting="same_kind")  # a copy, since a tape keeps it
    return _product(x, matrix=matrix if on_left else matrix.T, axis=axis)
