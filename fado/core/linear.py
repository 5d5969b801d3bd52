"""The primitives that move, add and contract entries. Each `impl` works on object arrays too.

An `index` is a tuple with no Ellipsis, whose integer arrays, if any, stand next to each other.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fado.core import bulk
from fado.core.primitive import Linear, Primitive

Shape = tuple[int, ...]
Index = tuple[Any, ...]
Labels = tuple[str, str, str]

ALL = slice(None)


def has_arrays(index: Index) -> bool:
    return np.ndarray in map(type, index)


def add_at(total: np.ndarray, index: Index, x: Any) -> None:
    if has_arrays(index):
        np.add.at(total, index, x)
    else:
        total[index] += x


def _scatter(x: Any, index: Index, shape: Shape) -> np.ndarray:
    total = np.zeros(shape, np.asarray(x).dtype)
    add_at(total, index, x)
    return total


def _assign(x: np.ndarray, new: Any, index: Index) -> np.ndarray:
    x = np.array(x, np.result_type(x, new))
    x[(*index, ...)] = new
    return x


def _sum(x: Any, axes: Shape) -> Any:
    # NumPy adds short rows one by one, many times slower than BLAS does.
    if x.size > 2048 and x.dtype == np.float64 and x.flags.c_contiguous and len(axes) < x.ndim:
        count = math.prod(x.shape[axis] for axis in axes)
        kept = [n for axis, n in enumerate(x.shape) if axis not in axes]
        if axes == tuple(range(len(axes))):
            return (np.ones(count) @ x.reshape(count, -1)).reshape(kept)
        if axes == tuple(range(len(kept), x.ndim)) and count < 128:
            return (x.reshape(-1, count) @ np.ones(count)).reshape(kept)
    return np.add.reduce(x, axes)


def _broadcast(x: Any, shape: Shape) -> np.ndarray:
    if math.prod(shape) > 2048:
        return np.broadcast_to(x, shape)
    full = np.empty(shape, x.dtype)  # quicker than broadcast_to's own set-up
    full[...] = x
    return full


def _spread(cotangent: Any, position: int, shapes: list[Shape], axes: Shape) -> Any:
    if type(cotangent) is np.float64 and axes:
        return _broadcast(cotangent, shapes[0])
    kept = tuple(1 if axis in axes else n for axis, n in enumerate(shapes[0]))
    return broadcast(reshape(cotangent, shape=kept), shape=shapes[0])


def _piece(cotangent: Any, position: int, shapes: list[Shape], axis: int, ends: Shape) -> Any:
    piece = slice(ends[position] - shapes[position][axis], ends[position])
    return getitem(cotangent, index=(ALL,) * axis + (piece,))


def _unassign(cotangent: Any, position: int, shapes: list[Shape], index: Index) -> Any:
    if position == 0:
        return assign(cotangent, np.zeros(shapes[1]), index=index)
    return getitem(cotangent, index=index)


def _cumsum_backwards(cotangent: Any, position: int, shapes: list[Shape], axis: int) -> Any:
    flip = (ALL,) * axis + (slice(None, None, -1),)
    return getitem(cumsum(getitem(cotangent, index=flip), axis=axis), index=flip)


def inverse_permutation(axes: Shape) -> Shape:
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


reshape: Linear = Linear(
    "reshape",
    lambda x, shape: x.reshape(shape) if shape else x.reshape(())[()],
    lambda count, shape: {"shape": (count, *shape)},
    lambda cotangent, _, shapes, shape: reshape(cotangent, shape=shapes[0]),
)
transpose: Linear = Linear(
    "transpose",
    lambda x, axes: x.transpose(axes),
    lambda count, axes: {"axes": (0, *[axis + 1 for axis in axes])},
    lambda cotangent, _, shapes, axes: transpose(cotangent, axes=inverse_permutation(axes)),
)
broadcast: Linear = Linear(  # the argument has as many axes as `shape`
    "broadcast",
    _broadcast,
    lambda count, shape: {"shape": (count, *shape)},
    lambda cotangent, _, shapes, shape: sum_to(cotangent, shapes[0]),
)
total: Linear = Linear(  # `axes` ascend
    "total", _sum, lambda count, axes: {"axes": tuple(axis + 1 for axis in axes)}, _spread
)
cumsum: Linear = Linear(
    "cumsum",
    lambda x, axis: np.cumsum(x, axis),
    lambda count, axis: {"axis": axis + 1},
    _cumsum_backwards,
)
getitem: Linear = Linear(
    "getitem",
    lambda x, index: x[index],
    lambda count, index: {"index": (ALL, *index)},
    lambda cotangent, _, shapes, index: scatter(cotangent, index=index, shape=shapes[0]),
)
scatter: Linear = Linear(  # zeros, with the argument added at `index`
    "scatter",
    _scatter,
    lambda count, index, shape: {"index": (ALL, *index), "shape": (count, *shape)},
    lambda cotangent, _, shapes, index, shape: getitem(cotangent, index=index),
)
assign: Linear = Linear(  # a copy with x[index] = new; `index` repeats no entry, and `new` fits it
    "assign", _assign, lambda count, index: {"index": (ALL, *index)}, _unassign
)
concatenate: Linear = Linear(  # `ends` has the position along the axis at which each piece ends
    "concatenate",
    lambda *pieces, axis, ends: np.concatenate(pieces, axis),
    lambda count, axis, ends: {"axis": axis + 1, "ends": ends},
    _piece,
)


def join(pieces: list[Any], axis: int = 0) -> Any:
    ends = tuple(itertools.accumulate([piece.shape[axis] for piece in pieces]))
    return concatenate(*pieces, axis=axis, ends=ends)


def stack(pieces: list[Any]) -> Any:
    """Pieces of one shape, along a new leading axis."""
    return join([reshape(piece, shape=(1, *piece.shape)) for piece in pieces])


def broadcast_to(x: Any, shape: Shape) -> Any:
    if x.shape == shape:
        return x
    if len(x.shape) < len(shape):
        x = reshape(x, shape=(1,) * (len(shape) - len(x.shape)) + x.shape)
    return broadcast(x, shape=shape)


def sum_to(x: Any, shape: Shape) -> Any:
    """Undo the broadcasting of an array of `shape`, by summing."""
    padded = (1,) * (len(x.shape) - len(shape)) + shape
    axes = tuple(axis for axis, n in enumerate(padded) if n != x.shape[axis])
    if axes:
        x = total(x, axes=axes)
    return x if x.shape == shape else reshape(x, shape=shape)


@functools.lru_cache(maxsize=4096)
def _contraction(labels: Labels, a_shape: Shape, b_shape: Shape) -> Callable[[Any, Any], Any]:
    """The contraction as one matrix product, or as a plain one where nothing is summed."""
    left, right, out = labels
    sizes = dict(zip(left + right, a_shape + b_shape))
    batch = [c for c in out if c in left and c in right]
    rows = [c for c in out if c not in right]
    columns = [c for c in out if c not in left]
    summed = [c for c in left if c not in out]

    def grouped(*groups: list[str]) -> Shape:
        return (*[sizes[c] for c in batch], *[math.prod(sizes[c] for c in g) for g in groups])

    a_axes, a_matrices = [left.index(c) for c in batch + rows + summed], grouped(rows, summed)
    b_axes, b_matrices = (
        [right.index(c) for c in batch + summed + columns],
        grouped(summed, columns),
    )
    made = batch + rows + columns
    shape, axes = [sizes[c] for c in made], [made.index(c) for c in out]
    product: Any = np.multiply if a_matrices[-1] == 1 else np.matmul
    large = math.prod(shape) >= bulk.LARGE

    def run(a: Any, b: Any) -> Any:
        a, b = a.transpose(a_axes).reshape(a_matrices), b.transpose(b_axes).reshape(b_matrices)
        out = bulk.empty(grouped(rows, columns)) if large and a.dtype == b.dtype == float else None
        return product(a, b, out).reshape(shape).transpose(axes)[()]

    return run


# A two-operand einsum. `labels` names the axes of both operands and of the result; each label
# stands in two or three of them, at most once in each, and has the same length wherever it stands.
contract = Primitive("contract", lambda a, b, labels: _contraction(labels, a.shape, b.shape)(a, b))


def fresh_label(labels: Labels) -> str:
    return chr(ord(max("".join(labels), default="a")) + 1)
