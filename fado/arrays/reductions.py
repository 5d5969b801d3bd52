"""Sums, products, extremes, sorting, and functions of sampled data."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from fado.arrays.elementwise import maximum, minimum, root_of, varies, where
from fado.core import linear
from fado.core.primitive import lean
from fado.core.value import HANDLERS, handles, is_traced, operand, plain
from fado.rules.elementwise import equal, less, negate


def _axes(axis: Any, ndim: int) -> tuple[int, ...]:
    return tuple(range(ndim) if axis is None else sorted(normalize_axis_tuple(axis, ndim)))


def _kept(x: Any, shape: tuple[int, ...], axes: tuple[int, ...]) -> Any:
    return x.reshape([1 if axis in axes else n for axis, n in enumerate(shape)])


@handles(np.sum)
def sum_(a: Any, axis: Any = None, *, keepdims: bool = False, where: Any = None) -> Any:
    a = operand(a) if where is None else HANDLERS[np.where](where, a, 0.0)
    axes = tuple(range(len(a.shape))) if axis is None else _axes(axis, a.ndim)
    out = linear.total(a, axes=axes)
    return _kept(out, a.shape, axes) if keepdims else out


def _count(a: Any, axis: Any) -> int:
    return math.prod(np.shape(a)[i] for i in _axes(axis, np.ndim(a)))


@handles(np.mean)
def mean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    a = operand(a)
    return sum_(a, axis, keepdims=keepdims) / _count(a, axis)


@handles(np.var)
def var(a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    a = operand(a)
    deviation = a - mean(a, axis, keepdims=True)
    return sum_(deviation * deviation, axis, keepdims=keepdims) / (_count(a, axis) - ddof)


@handles(np.std)
def std(a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    return root_of(var(a, axis, ddof=ddof, keepdims=keepdims))


@handles(np.average)
def average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    a = operand(a)
    weights = np.ones(a.shape) if weights is None else operand(weights)
    if weights.shape != a.shape:
        weights = weights.reshape(-1, *[1] * (a.ndim - 1 - normalize_axis_index(axis, a.ndim)))
    return sum_(a * weights, axis) / sum_(linear.broadcast_to(weights, a.shape), axis)


def _pairwise(combine: Callable[[Any, Any], Any], empty: float | None) -> Callable[..., Any]:
    """A reduction by halving, which needs no division and no index that depends on the data."""

    def reduce(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        a = operand(a)
        axes = _axes(axis, a.ndim)
        others = [i for i in range(a.ndim) if i not in axes]
        rows = a.transpose([*axes, *others]).reshape(_count(a, axis), *[a.shape[i] for i in others])
        if not len(rows):
            if empty is None:
                raise ValueError("zero-size array to a reduction which has no identity")
            rows = np.full((1, *rows.shape[1:]), empty)
        while (n := len(rows)) > 1:
            pairs = combine(rows[0 : n - 1 : 2], rows[1:n:2])
            rows = linear.join([pairs, rows[n - 1 :]]) if n % 2 else pairs
        out = rows[0].copy()
        return _kept(out, a.shape, axes) if keepdims else out

    return reduce


def _along(a: Any, axis: int | None) -> tuple[Any, int]:
    a = operand(a)
    return (a.ravel(), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))


@handles(np.cumsum)
def cumsum(a: Any, axis: int | None = None) -> Any:
    a, axis = _along(a, axis)
    return linear.cumsum(a, axis=axis)


@handles(np.cumprod)
def cumprod(a: Any, axis: int | None = None) -> Any:
    a, axis = _along(a, axis)
    rows, stride = np.moveaxis(a, axis, 0).copy(), 1
    while stride < len(rows):
        rows, stride = linear.join([rows[:stride], rows[stride:] * rows[:-stride]]), 2 * stride
    return np.moveaxis(rows, 0, axis)


@handles(np.sort)
def sort(a: Any, axis: int | None = -1) -> Any:
    a, axis = _along(a, axis)
    if not is_traced(a):
        keys = [plain(a)]
        if varies(a) and np.any(np.diff(np.sort(keys[0], axis), axis=axis) == 0):
            keys.insert(0, plain(lean(a - keys[0])))
        return np.take_along_axis(a, np.lexsort(keys, axis), axis)
    rows = list(np.moveaxis(a, axis, 0))
    for sweep in range(len(rows)):
        for i in range(sweep % 2, len(rows) - 1, 2):
            rows[i : i + 2] = minimum(rows[i], rows[i + 1]), maximum(rows[i + 1], rows[i])
    return np.stack(rows, axis)


@handles(np.median)
def median(a: Any, axis: int | None = None) -> Any:
    a, axis = _along(a, axis)
    rows = np.moveaxis(sort(a, axis), axis, 0)
    return (rows[(len(rows) - 1) // 2] + rows[len(rows) // 2]) / 2


def _indices(function: Callable[..., Any]) -> Callable[..., Any]:
    def handler(*args: Any, **kwargs: Any) -> Any:
        if any(map(is_traced, args)):  # as objects, whose every comparison is a branch
            return function(*[np.asarray(x)[()] for x in map(plain, args)], **kwargs)
        return function(*map(plain, args), **kwargs)

    return handler


@handles(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    a = plain(operand(a))
    if not is_traced(a):
        return np.count_nonzero(a, axis, keepdims=keepdims)
    return sum_(where(a, 1.0, 0.0), axis, keepdims=keepdims)


@handles(np.any)
def any_(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return less(0.0, count_nonzero(operand(a) != 0, axis, keepdims=keepdims))


@handles(np.all)
def all_(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return equal(count_nonzero(negate(operand(a) != 0), axis, keepdims=keepdims), 0.0)


@handles(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    rows = np.moveaxis(operand(a), axis, 0)
    if n and (prepend is not None or append is not None):
        pieces = [operand(x) for x in (prepend, a, append) if x is not None]
        edge = (1, *rows.shape[1:])
        rows = linear.join(
            [np.moveaxis(x, axis, 0) if x.ndim else linear.broadcast_to(x, edge) for x in pieces]
        )
    for _ in range(n):
        rows = rows[1:] - rows[:-1]
    return np.moveaxis(rows, 0, axis)


@handles(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = np.moveaxis(operand(y), axis, -1)
    if x is not None:
        dx = diff(x if np.ndim(x) == 1 else np.moveaxis(x, axis, -1))
    return sum_((y[..., 1:] + y[..., :-1]) * dx, -1) / 2


@handles(np.bincount)
def bincount(x: Any, weights: Any = None, minlength: int = 0) -> Any:
    shape = np.bincount(x, minlength=minlength).shape
    return linear.scatter(operand(weights), index=(np.array(x),), shape=shape)


@handles(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    x = operand(x)
    return functools.reduce(lambda y, c: y * x + c, operand(p), np.zeros(x.shape)[()])


@handles(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = operand(x), operand(xp), operand(fp)
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError("interp: xp and fp must be vectors of one length")
    line = lambda i: fp[i] + (x - xp[i]) / (xp[i + 1] - xp[i]) * (fp[i + 1] - fp[i])
    if len(xp) == 1:
        y = fp[0]
    elif is_traced(x) or is_traced(xp):
        y = line(0)
        for i in range(1, len(xp) - 1):
            y = where(x < xp[i], y, line(i))
    else:
        y = line(np.clip(np.searchsorted(plain(xp), plain(x), "right") - 1, 0, len(xp) - 2))
    y = where(x < xp[0], fp[0] if left is None else left, y)
    return where(x > xp[-1], fp[-1] if right is None else right, y)


_max, _min = _pairwise(maximum, None), _pairwise(minimum, None)

HANDLERS.update(dict.fromkeys((np.max, np.amax), _max) | dict.fromkeys((np.min, np.amin), _min))
HANDLERS[np.prod] = _pairwise(lambda a, b: a * b, 1.0)
HANDLERS[np.ptp] = lambda a, axis=None: _max(a, axis) - _min(a, axis)
HANDLERS[np.array_equal] = lambda a, b: np.shape(a) == np.shape(b) and all_(operand(a) == b)
HANDLERS.update(
    {f: _indices(f) for f in (np.argmax, np.argmin, np.argsort, np.searchsorted, np.nonzero)}
)
