"""Evaluate a function written for one position at many positions, quickly.

The function receives a `_Batch`, which acts as one position and holds them all. A batch offers
only operations that treat each position alone. Where an `if` parts the positions, each part runs
again by itself. Anything else sends the work to a plain loop, which is also the definition.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

_FEW = 16  # positions for which the loop is as fast
_MOST_RUNS = 200


def at_each(function: Callable[..., Any], points: np.ndarray, *args: Any) -> np.ndarray:
    """`np.array([function(X, *args) for X in points])`, usually at the speed of array code."""
    if len(points) > _FEW:
        try:
            with np.errstate(all="ignore"):
                values = _in_batches(function, points, args)
                # Catches functions that are not functions of the position alone.
                probes = np.linspace(0, len(points) - 1, 5).astype(int)
                expected = _in_loop(function, points[probes], args)
            if np.allclose(values[probes], expected, rtol=1e-9, atol=0, equal_nan=True):
                return values
        except Exception:  # a fault of the function's own is raised again by the loop
            pass
    return _in_loop(function, points, args)


def _in_loop(function: Callable[..., Any], points: np.ndarray, args: tuple) -> np.ndarray:
    try:
        return np.array([function(X, *args) for X in points.copy()])
    except (IndexError, TypeError) as error:
        error.add_note(
            f"The function is called with one position X, of shape {points.shape[1:]}, at a time:"
            " its coordinates are X[0], X[1] and so on."
        )
        raise


def _in_batches(function: Callable[..., Any], points: np.ndarray, args: tuple) -> np.ndarray:
    pending, done = [np.arange(len(points))], []
    for _ in range(_MOST_RUNS):
        rows = pending.pop()
        try:
            part = points if len(rows) == len(points) else points[rows]
            done.append((rows, _gather(function(_Batch(part), *args))))
        except _Parting as parting:
            pending += [rows[parting.mask], rows[~parting.mask]]
        if not pending:
            (shape,) = {values.shape[1:] for _, values in done}
            result = np.empty((len(points), *shape), np.result_type(*(v for _, v in done)))
            for rows, values in done:
                result[rows] = values
            return result
    raise TypeError("too many branches")


class _Parting(BaseException):
    """A condition holds at only some positions. The function's own `except` must not see this."""

    def __init__(self, mask: np.ndarray):
        self.mask = mask


def _gather(x: Any) -> np.ndarray:
    """The numbers in `x`, behind a leading axis of positions (of length 1 for a constant)."""
    if isinstance(x, _Batch):
        return x._rows
    if isinstance(x, np.ndarray) and x.dtype == object:
        return _gather(x.tolist())
    if isinstance(x, list | tuple):
        return np.stack(np.broadcast_arrays(*map(_gather, x)), axis=1)
    if not isinstance(x, int | float | np.ndarray | np.number | np.bool_):
        raise TypeError("not a number")
    return np.asarray(x)[None]


def _elementwise(operation: Callable[..., Any], *operands: Any, **options: Any) -> "_Batch":
    arrays = [_gather(x) for x in operands]
    ndim = max(a.ndim for a in arrays)
    aligned = [a.reshape(a.shape[:1] + (1,) * (ndim - a.ndim) + a.shape[1:]) for a in arrays]
    return _Batch(operation(*aligned, **options))


def _reduction(operation: Callable[..., Any]) -> Callable[[Any], "_Batch"]:
    return lambda x: _Batch(operation(_flat(x), axis=1))


def _flat(x: Any) -> np.ndarray:
    rows = _gather(x)
    return np.ascontiguousarray(rows.reshape(len(rows), -1))


def _product(a: Any, b: Any) -> "_Batch":
    """Each position goes through the same BLAS call as in the loop, so even rounding agrees."""
    a, b = _gather(a), _gather(b)
    if not {a.ndim, b.ndim} <= {2, 3}:
        raise TypeError("not a product of vectors and matrices")
    result = (a[:, None] if a.ndim == 2 else a) @ (b[..., None] if b.ndim == 2 else b)
    return _Batch(result[:, 0 if a.ndim == 2 else slice(None), 0 if b.ndim == 2 else slice(None)])


def _norm(x: Any) -> Any:
    flat = _Batch(_flat(x).astype(float, casting="safe", copy=False))
    return np.sqrt(_product(flat, flat))


class _Batch(NDArrayOperatorsMixin):
    __slots__ = ("_rows",)

    def __init__(self, rows: np.ndarray):
        self._rows = rows

    @property
    def shape(self) -> tuple[int, ...]:
        return self._rows.shape[1:]

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a number has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["_Batch"]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Any) -> "_Batch":
        where = np.arange(self._rows[0].size).reshape(self.shape)[index]
        return _Batch(self._rows.reshape(len(self._rows), -1)[:, where])

    def __bool__(self) -> bool:
        mask = self._rows.reshape(len(self._rows)).astype(bool)
        if mask.any() != mask.all():
            raise _Parting(mask)
        return bool(mask[0])

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        """An object array of scalar batches, which is what `np.array([a, b])` asks for."""
        if dtype is not None and np.dtype(dtype) != object:
            raise TypeError("a batch is not one array of numbers")
        entries = np.empty(self.shape, object)
        for index in np.ndindex(self.shape):
            entries.flat[np.ravel_multi_index(index, self.shape) if index else 0] = self[index]
        return entries

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        out = options.pop("out", None)
        rebinds_number = out and isinstance(out[0], _Batch) and not out[0].shape  # x += 1
        if method != "__call__" or options or (out and not rebinds_number):
            return NotImplemented
        if ufunc is np.matmul:
            return _product(*inputs)
        if ufunc.signature or ufunc.nout > 1:
            return NotImplemented
        return _elementwise(ufunc, *inputs)

    def __array_function__(self, function: Any, types: Any, args: tuple, options: dict) -> Any:
        if function in (np.isclose, np.allclose):
            close = _elementwise(np.isclose, *args, **options)
            return close if function is np.isclose else close.all()
        if function in (np.where, np.clip, np.cross) and len(args) > 1 and not options:
            return _elementwise(function, *args)
        if function not in _FUNCTIONS:
            return NotImplemented
        return _FUNCTIONS[function](*args, **options)

    def __abs__(self) -> "_Batch":
        return _Batch(np.abs(self._rows))

    all, any = _reduction(np.all), _reduction(np.any)
    sum, min, max = _reduction(np.sum), _reduction(np.min), _reduction(np.max)
    dot = _product


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{f: _reduction(f) for f in (np.all, np.any, np.sum, np.prod, np.min, np.max)},
    np.dot: _product,
    np.linalg.norm: _norm,
    np.round: lambda x, decimals=0: _elementwise(np.round, x, decimals=decimals),
}
