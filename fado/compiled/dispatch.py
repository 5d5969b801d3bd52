"""Finds the version of a function that fits a call, or makes one."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from fado.compiled.versions import MISS, Version, is_variable, run_uncompiled
from fado.core import Value
from fado.trace.trees import flatten

_MAX_VERSIONS = 64


class NotCompiledWarning(UserWarning):
    """A function given to ``jit`` runs uncompiled, for the reason that the message gives."""


def jit(f: Callable[..., Any] | None = None, *, batch: bool = False) -> Any:
    """``f`` as machine code, compiled on the first call with each shape of arguments.

    With ``batch``, ``f`` is mapped over the leading axis of its array arguments, on SIMD lanes and
    threads. A change to anything else that ``f`` reads is noticed, and compiles it again.
    """
    if f is None:
        return functools.partial(jit, batch=batch)
    if not callable(f):
        raise TypeError(f"jit takes a function, not a {type(f).__name__}")
    versions: dict[Any, Version] = {}
    latest: Callable[[Any], Any] = lambda args: MISS

    def call(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        nonlocal latest
        if batch:
            args, kwargs = tuple(map(_rows, args)), {name: _rows(x) for name, x in kwargs.items()}
        leaves, form, rebuild = flatten((args, kwargs), is_variable)
        if any(type(x) is Value for x in leaves):  # the call is itself differentiated or traced
            return run_uncompiled(f, leaves, rebuild, batch)
        if batch:
            _check_lengths(leaves)
            form = flatten(rebuild(_one_row(x) for x in leaves), is_variable)[1]
        version = versions.get(form)
        if version is None or not version.is_current():
            if len(versions) >= _MAX_VERSIONS:
                versions.clear()
            version = versions[form] = Version(f, leaves, rebuild, batch)
            if version.obstacle:
                warnings.warn(version.obstacle, NotCompiledWarning, stacklevel=3)
        if version.quick and not kwargs and len(args) == len(leaves) == sum(map(is_variable, args)):
            latest = version.quick
        return version.run(leaves, rebuild)

    @functools.wraps(f)
    def compiled(*args: Any, **kwargs: Any) -> Any:
        result = MISS if kwargs else latest(args)
        return call(args, kwargs) if result is MISS else result

    compiled.uncompiled = f  # type: ignore[attr-defined]
    return compiled


def _rows(x: Any) -> Any:
    """An argument of a batch, with lists and integer arrays of numbers made float arrays."""
    if isinstance(x, list) and all(isinstance(item, int | float | list) for item in x):
        x = np.array(x)
    if type(x) is np.ndarray and x.dtype.kind in "biu":
        return x.astype(float)
    return x


def _one_row(x: Any) -> Any:
    return np.broadcast_to(0.0, (1, *np.shape(x)[1:])) if np.ndim(x) else x


def _check_lengths(leaves: list[Any]) -> None:
    lengths = sorted({len(x) for x in leaves if np.ndim(x)})
    if not lengths:
        raise ValueError("with batch=True, some argument must be an array to map over")
    if len(lengths) > 1:
        raise ValueError(
            "with batch=True, every array argument is mapped over its leading axis, but those have "
            f"lengths {lengths}. Give an array that all rows share through a closure."
        )
