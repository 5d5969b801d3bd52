"""Nests of tuples, lists and dicts, taken apart into their numbers and put together again."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from fado.core import Value, holds_values


def is_numeric(x: Any) -> bool:
    if isinstance(x, np.ndarray):
        return x.dtype.kind in "biuf" or holds_values(x)
    return isinstance(x, Value | float | int | np.floating | np.integer | np.bool_)


def like(nest: Any, items: Iterable[Any]) -> Any:
    """A tuple, named tuple, list or dict like ``nest``, with other items."""
    if isinstance(nest, dict):
        return dict(zip(nest, items))
    return nest._make(items) if hasattr(nest, "_make") else type(nest)(items)


def flatten(
    nest: Any, is_leaf: Callable[[Any], bool] = is_numeric
) -> tuple[list[Any], Any, Callable[[Iterable[Any]], Any]]:
    """The leaves, a description of all else that can be compared, and a way to put leaves back."""
    leaves: list[Any] = []

    def describe(x: Any) -> Any:
        if is_leaf(x):
            leaves.append(x)
            return getattr(x, "shape", ())
        if isinstance(x, dict):
            return dict, *((key, describe(item)) for key, item in x.items())
        if isinstance(x, tuple | list):
            return type(x), *map(describe, x)
        return _Same(x)

    def build(x: Any, new: Iterator[Any]) -> Any:
        if is_leaf(x):
            return next(new)
        if isinstance(x, dict | tuple | list):
            return like(
                x, [build(item, new) for item in (x.values() if isinstance(x, dict) else x)]
            )
        return x

    return leaves, describe(nest), lambda new: build(nest, iter(new))


class _Same:
    """Equal for equal strings, numbers and integer arrays, and otherwise only for one object."""

    def __init__(self, x: Any) -> None:
        self.x = x  # so that its id is not used again
        if isinstance(x, str | int | np.integer):
            self.key: Any = (type(x), x)
        elif type(x) is np.ndarray and x.dtype.kind in "biu":
            self.key = (x.dtype, x.shape, x.tobytes())
        else:
            self.key = id(x)

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and self.key == other.key
