"""Keyword arguments and ufunc methods: the rarer ways of calling NumPy."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from fado.core.errors import conversion_error, unsupported_error
from fado.core.primitive import unwrap
from fado.core.value import Value, handles, on_constants, operand

_REDUCTIONS: dict[tuple[Any, str], Callable[..., Any]] = {
    (np.add, "reduce"): np.sum,
    (np.multiply, "reduce"): np.prod,
    (np.maximum, "reduce"): np.max,
    (np.minimum, "reduce"): np.min,
    (np.add, "accumulate"): np.cumsum,
    (np.multiply, "accumulate"): np.cumprod,
}

_signature = functools.cache(inspect.signature)


def is_real_type(dtype: Any) -> bool:
    return dtype is None or np.dtype(dtype) in (np.float64, object)


def _store(result: Any, out: Any) -> Any:
    if out is None:
        return result
    if type(out) is not Value and type(unwrap(result)) is Value and out.dtype != object:
        raise conversion_error("Updating a plain array in place")
    out[...] = result
    return out


@handles("keywords")
def call_with_keywords(function: Any, handler: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    options = dict(kwargs)
    out = options.pop("out", None)
    options.pop("device", None)
    if options.get("order") == "C":
        del options["order"]
    if is_real_type(options.get("dtype")):
        options.pop("dtype", None)
    try:
        _signature(handler).bind(*args, **options)
    except TypeError:
        try:
            return on_constants(function, args, kwargs)
        except NotImplementedError:
            names = ", ".join(f"{name}=" for name in options)
            raise unsupported_error(f"numpy.{function.__name__} with {names}") from None
    return _store(handler(*args, **options), out)


@handles("ufunc")
def call_ufunc(ufunc: Any, method: str, inputs: Any, options: dict[str, Any]) -> Any:
    (out,) = options.pop("out", (None,))
    if is_real_type(options.get("dtype")):
        options.pop("dtype", None)
    if (ufunc, method) in _REDUCTIONS:
        return _store(_REDUCTIONS[ufunc, method](*inputs, **{"axis": 0, **options}), out)
    if method == "__call__" and out is not None and set(options) == {"where"}:
        return _store(np.where(options["where"], ufunc(*inputs), out), out)
    if method == "__call__" and not options:
        return _store(ufunc(*inputs), out)
    if method == "outer" and not options:
        a, b = map(operand, inputs)
        return _store(ufunc(a.reshape(a.shape + (1,) * b.ndim), b), out)
    if method == "at" and ufunc in (np.add, np.subtract):
        target, index, amounts = inputs
        places = np.arange(target.size).reshape(target.shape)[index]
        amounts = np.broadcast_to(operand(amounts), places.shape).ravel()
        change = np.bincount(places.ravel(), amounts, target.size).reshape(target.shape)
        _store(ufunc(target, change), target)
        return None
    names = "".join(f" with {name}=" for name in options)
    raise unsupported_error(f"numpy.{ufunc.__name__}.{method}".removesuffix(".__call__") + names)
