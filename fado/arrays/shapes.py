"""Making, reshaping, joining and splitting arrays."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from fado.arrays.elementwise import copy
from fado.arrays.options import is_real_type
from fado.core import linear
from fado.core.errors import ConversionError, unsupported_error, user_line
from fado.core.mutation import reshaped, view
from fado.core.primitive import assignable, unwrap
from fado.core.value import HANDLERS, Value, handles, operand


def _as_tuple(x: Any) -> tuple[int, ...]:
    return tuple(map(operator.index, x)) if np.iterable(x) else (operator.index(x),)


def _ghost(x: Any) -> np.ndarray:
    """An array of the same shape and no memory, on which NumPy can work out a result's shape."""
    return np.broadcast_to(False, x.shape)


@handles(np.reshape)
def reshape(a: Any, shape: Any, order: str = "C") -> Any:
    a, shape = operand(a), _as_tuple(shape)
    if order == "F":
        return transpose(reshape(transpose(a), shape[::-1]))
    if order != "C":
        raise unsupported_error(f"reshaping with order={order!r}")
    if -1 in shape or math.prod(shape) != a.size:
        shape = _ghost(a).reshape(shape).shape
    return reshaped(a, shape)


@handles(np.transpose)
def transpose(a: Any, axes: Any = None) -> Any:
    a = operand(a)
    axes = tuple(range(a.ndim))[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    return view(a, linear.transpose, axes=axes)


@handles(np.swapaxes)
def swapaxes(a: Any, axis1: int, axis2: int) -> Any:
    axes = list(range(np.ndim(a)))
    axes[axis1], axes[axis2] = axes[axis2], axes[axis1]
    return transpose(a, axes)


@handles(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Any:
    marked = np.broadcast_to(False, range(operand(a).ndim))  # each axis as long as its number
    return transpose(a, np.moveaxis(marked, source, destination).shape)


@handles(np.broadcast_to)
def broadcast_to(array: Any, shape: Any) -> Any:
    array = operand(array)
    shape = np.broadcast_to(_ghost(array), shape).shape
    padded = reshape(array, (1,) * (len(shape) - array.ndim) + array.shape)
    return view(padded, linear.broadcast, shape=shape) if shape else padded


@handles(np.concatenate)
def concatenate(arrays: Any, axis: int | None = 0) -> Any:
    pieces = [operand(piece) for piece in arrays]
    if axis is None:
        pieces, axis = [reshape(piece, -1) for piece in pieces], 0
    return linear.join(pieces, normalize_axis_index(axis, pieces[0].ndim))


@handles(np.stack)
def stack(arrays: Any, axis: int = 0) -> Any:
    pieces = [operand(piece) for piece in arrays]
    if any(piece.shape != pieces[0].shape for piece in pieces):
        raise ValueError("all input arrays must have the same shape")
    shape, axis = pieces[0].shape, normalize_axis_index(axis, pieces[0].ndim + 1)
    shape = (*shape[:axis], 1, *shape[axis:])
    return linear.join([linear.reshape(piece, shape=shape) for piece in pieces], axis)


def _reshaper(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that only adds or drops axes of length one."""

    def handler(a: Any, *args: Any, **kwargs: Any) -> Any:
        a = operand(a)
        return reshape(a, function(_ghost(a), *args, **kwargs).shape)

    return handler


def _selector(function: Callable[..., Any], many: bool = False) -> Callable[..., Any]:
    """For a function that only copies entries or writes zeros: NumPy moves their numbers."""

    def handler(a: Any, *args: Any, **kwargs: Any) -> Any:
        pieces = [operand(piece) for piece in (a if many else [a])]
        ends = np.cumsum([1] + [piece.size for piece in pieces])
        numbers = [np.arange(*ends[i : i + 2]).reshape(p.shape) for i, p in enumerate(pieces)]
        places = function(numbers if many else numbers[0], *args, **kwargs)
        entries = concatenate([np.zeros(1), *pieces], None)
        return linear.getitem(entries, index=(np.asarray(places),))

    return handler


def _splitter(function: Callable[..., Any], fixed_axis: int | None = None) -> Callable[..., Any]:
    def handler(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
        axis = normalize_axis_index(axis, ary.ndim) if fixed_axis is None else fixed_axis
        axis = min(axis, ary.ndim - 1)
        runs = function(np.arange(ary.shape[axis]), indices_or_sections)
        slices = [slice(run[0], run[-1] + 1) if len(run) else slice(0) for run in runs]
        return [ary[(linear.ALL,) * axis + (piece,)] for piece in slices]

    return handler


@handles(np.flip)
def flip(m: Any, axis: Any = None) -> Any:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if i in axes else 1) for i in range(m.ndim))]


@handles(np.rot90)
def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    m = operand(m)[...]
    for _ in range(k % 4):
        m = swapaxes(flip(m, axes[1]), *axes)
    return m


@handles(np.diagonal)
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    a = moveaxis(a, (axis1, axis2), (-2, -1))
    rows = np.arange(max(-offset, 0), min(a.shape[-2], a.shape[-1] - offset))
    return view(a, linear.getitem, index=(linear.ALL,) * (a.ndim - 2) + (rows, rows + offset))


@handles(np.diag)
def diag(v: Any, k: int = 0) -> Any:
    return diagonal(v, k) if np.ndim(v) == 2 else _selector(np.diag)(v, k)


@handles(np.pad)
def pad(array: Any, pad_width: Any, mode: str = "constant", constant_values: Any = 0.0) -> Any:
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric"):
        raise unsupported_error(f"numpy.pad with mode={mode!r}")
    padded = _selector(np.pad)(array, pad_width, mode)
    if mode != "constant":
        return padded
    fills = operand(constant_values)
    places = np.arange(1, fills.size + 1).reshape(fills.shape)
    places = np.pad(np.zeros(np.shape(array), int), pad_width, constant_values=places)
    return padded + concatenate([np.zeros(1), fills], None)[places]


@handles(np.block)
def block(arrays: Any) -> Any:
    pieces: list[Any] = []

    def layout(nest: Any) -> Any:
        if type(nest) is list:
            return [layout(item) for item in nest]
        pieces.append(nest)
        return len(pieces) - 1

    def fill(nest: Any, numbers: list[np.ndarray]) -> Any:
        return [fill(item, numbers) for item in nest] if type(nest) is list else numbers[nest]

    nest = layout(arrays)
    return _selector(lambda numbers: np.block(fill(nest, numbers)), many=True)(pieces)


@handles(np.asarray, np.asanyarray, np.ascontiguousarray)
def asarray(a: Any, dtype: Any = None) -> Any:
    a = operand(a)
    if is_real_type(dtype):
        return assignable(a)
    if type(unwrap(a)) is Value:
        raise ConversionError(
            f"Conversion to {np.dtype(dtype)} would drop a derivative, at {user_line()}. Keep "
            "float64, or if no derivative is wanted, as for indices, convert fado.value_of(x)."
        )
    return np.array(a, dtype)


@handles(np.array, "ndarray.astype")
def array(object: Any, dtype: Any = None, *, copy: bool | None = True, ndmin: int = 0) -> Any:
    a = asarray(object, dtype)
    a = np.copy(a) if copy and type(a) is Value else a
    return a.reshape((1,) * (ndmin - a.ndim) + a.shape) if ndmin > a.ndim else a


@handles(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    return asarray(linear.broadcast_to(operand(fill_value), _as_tuple(shape)) + 0.0, dtype)


def _maker(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: assignable(function(*args, **kwargs))


def _like(fill: float) -> Callable[..., Any]:
    return lambda a, dtype=None, shape=None: full_like(a, fill, dtype, shape)


@handles(np.full_like)
def full_like(a: Any, fill_value: Any, dtype: Any = None, shape: Any = None) -> Any:
    return full(operand(a).shape if shape is None else shape, fill_value, dtype)


@handles(np.linspace)
def linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    fraction = np.linspace(0, 1, num, endpoint)
    fraction = fraction.reshape(-1, *[1] * max(np.ndim(start), np.ndim(stop)))
    return (1 - fraction) * operand(start) + fraction * operand(stop)


@handles(np.meshgrid)
def meshgrid(*xi: Any, indexing: Any = "xy") -> Any:
    grids = np.meshgrid(*[np.arange(np.size(x)) for x in xi], indexing=indexing)
    return tuple(operand(x).ravel()[grid] for x, grid in zip(xi, grids))


@handles(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any) -> None:
    a[(np.arange(min(a.shape)),) * a.ndim] = val


@handles("ndarray.item")
def item(a: Any, *index: Any) -> Any:
    return a[index] if len(index) > 1 else a.ravel()[index] if index else a.reshape(())


@handles("flat")
class Flat:
    """`x.flat`: the entries in C order, to read and to assign."""

    def __init__(self, base: Any) -> None:
        self.base = base

    def __len__(self) -> int:
        return self.base.size

    def __getitem__(self, index: Any) -> Any:
        return self.base.ravel()[index].copy()

    def __setitem__(self, index: Any, new: Any) -> None:
        entries = self.base.flatten()
        entries[index] = new
        self.base[...] = entries.reshape(self.base.shape)


def _unpacked(args: tuple[Any, ...]) -> Any:
    return args[0] if len(args) == 1 else args


_SELECTORS = (np.tile, np.repeat, np.roll, np.take, np.take_along_axis, np.delete)
_DIAGONALS = (np.diagflat, np.triu, np.tril)
_JOINERS = (np.hstack, np.vstack, np.dstack, np.column_stack)
_RESHAPERS = (np.squeeze, np.expand_dims, np.atleast_1d, np.atleast_2d, np.atleast_3d)

HANDLERS.update({f: _selector(f) for f in _SELECTORS + _DIAGONALS})
HANDLERS.update({f: _selector(f, many=True) for f in _JOINERS})
HANDLERS.update({f: _reshaper(f) for f in _RESHAPERS})
HANDLERS.update({f: _maker(f) for f in (np.zeros, np.ones, np.empty, np.eye, np.identity)})
HANDLERS.update(
    {
        np.shape: lambda a: operand(a).shape,
        np.ndim: lambda a: operand(a).ndim,
        np.size: lambda a, axis=None: np.size(_ghost(operand(a)), axis),
        np.iscomplexobj: lambda x: False,
        np.isrealobj: lambda x: True,
        np.zeros_like: _like(0.0),
        np.empty_like: _like(0.0),
        np.ones_like: _like(1.0),
        np.ravel: lambda a, order="C": reshape(a, -1, order),
        np.matrix_transpose: lambda x: swapaxes(x, -1, -2),
        np.linalg.matrix_transpose: lambda x: swapaxes(x, -1, -2),
        np.linalg.diagonal: lambda x, offset=0: diagonal(x, offset, -2, -1),
        np.fliplr: lambda m: flip(m, 1),
        np.flipud: lambda m: flip(m, 0),
        np.split: _splitter(np.split),
        np.array_split: _splitter(np.array_split),
        np.vsplit: _splitter(np.split, 0),
        np.hsplit: _splitter(np.split, 1),
        np.append: lambda arr, values, axis=None: concatenate([arr, values], axis),
        np.broadcast_arrays: lambda *args: tuple(
            broadcast_to(x, np.broadcast_shapes(*map(np.shape, args))) for x in args
        ),
        "ndarray.reshape": lambda a, *shape, order="C": reshape(a, _unpacked(shape), order),
        "ndarray.transpose": lambda a, *axes: transpose(a, _unpacked(axes) if axes else None),
        "ndarray.flatten": lambda a, order="C": copy(reshape(a, -1, order)),
        "ndarray.fill": lambda a, value: a.__setitem__(..., value),
        "ndarray.tolist": lambda a: [x.tolist() for x in a] if a.shape else a,
        "ndarray.sort": lambda a, axis=-1: a.__setitem__(..., np.sort(a, axis)),
    }
)
