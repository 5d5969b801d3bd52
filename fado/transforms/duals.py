"""Nested duals by hand: `stir` makes a variable, and `st` and `tg` take a result apart."""

import operator
from typing import Any

import numpy as np

from fado.core import linear
from fado.core.errors import unsupported_error
from fado.core.primitive import Expired, escaped_error, released, unwrap
from fado.core.value import Value, operand, snapshot
from fado.modes.base import defined
from fado.modes.dual import Dual
from fado.transforms import trees

MAX_NESTING = 16  # each level doubles the cost


class Tag:
    """Names a stirred variable."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape

    def __repr__(self) -> str:
        return f"<tag of a variable of shape {self.shape}>"


class Stirred(Dual):
    def __init__(self, variable: Tag, size: int, is_last: bool) -> None:
        super().__init__(size if variable.shape else None)
        self.variable = variable
        self.is_last = is_last  # of its variable's levels, in the order of unpacking


class _RememberingScalar(np.float64):
    """What `st` and `tg` return. It remembers its origin, but nothing computed from it does."""

    origin: Any = None

    def __reduce__(self) -> Any:
        return np.float64, (float(self),)


class _RememberingArray(np.ndarray):
    origin: Any = None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        self.origin = None if array is self else self.origin
        array = array if array is self else array.view(np.ndarray)
        return array[()] if return_scalar else array

    def __repr__(self) -> str:
        return repr(self.view(np.ndarray))


def stir(a: Any, order: int = 1) -> tuple[Any, Tag]:
    """A variable with the value `a`, and its tag, which serves `order` nested derivatives."""
    if not 1 <= operator.index(order) <= MAX_NESTING:
        raise ValueError(f"order must be 1 to {MAX_NESTING}; fado.derivatives gives higher ones")
    x = trees.result(unwrap(operand(a)))
    tag = Tag(x.shape)
    seed = np.eye(x.size).reshape(x.size, *x.shape) if x.shape else np.float64(1.0)
    for level in range(order):
        x = Value(Stirred(tag, x.size, level == 0), x, seed)
    return x, tag


def _newest_level(x: Any, tag: Tag) -> Stirred | None:
    if type(x) is not Value:
        return None
    if type(x.tag) is Expired:
        raise escaped_error()
    if isinstance(x.tag, Stirred) and x.tag.variable is tag:
        return x.tag
    below = [_newest_level(y, tag) for y in (x.primal, x.part)]
    return max(filter(None, below), key=lambda level: level.level, default=None)


def _take(x: Any, level: Stirred, tangent: bool) -> Any:
    """One level's primal or tangent, from under any newer levels."""
    if type(x) is not Value or x.tag.level <= level.level:
        return level.part_of(x) if tangent else level.primals([x])[0]
    if not isinstance(x.tag, Dual):
        raise unsupported_error("st or tg of a variable that was stirred outside a reverse sweep")
    part = _take(x.part, level, tangent)
    if tangent and level.lead and x.tag.lead:
        part = np.swapaxes(part, 0, 1)
    return Value(x.tag, _take(x.primal, level, tangent), part)


def _checked(tag: Any) -> Tag:
    if not isinstance(tag, Tag):
        raise TypeError(f"expected the tag that stir returned, not {type(tag).__name__}")
    return tag


def st(B: Any, tag: Tag | None = None) -> Any:
    """The standard part of `B`: without one level of `tag`, or by default of its newest tag."""
    B = released(unwrap(operand(B)))
    if tag is not None:
        level = _newest_level(B, _checked(tag))
        return trees.result(B if level is None else _take(B, level, False))
    if type(B) is not Value or not isinstance(B.tag, Stirred):
        return trees.result(B)
    return _remembering(trees.result(B.primal), snapshot(B))


def _remembering(x: Any, origin: Any) -> Any:
    """`x`, knowing where it came from: the dual that `st` took, or the tag that `tg` used up."""
    if type(x) is Value:
        x.links = {"origin": origin}
        return x
    x = x.view(_RememberingArray) if x.shape else _RememberingScalar(x)
    x.origin = origin
    return x


def _origin(x: Any) -> Any:
    if type(x) is Value:
        return (x.links or {}).get("origin")
    origin = x.origin if isinstance(x, _RememberingScalar | _RememberingArray) else None
    return None if type(origin) is Value and not np.array_equal(x, origin.primal) else origin


def tg(B: Any, tag: Tag) -> Any:
    """The derivative of `B` in the variable `tag`, whose axes come first."""
    origin, B = _origin(B), released(unwrap(operand(B)))
    level = _newest_level(B, _checked(tag))
    if origin is tag:
        raise ValueError("this variable has no more derivatives; ask for them with stir(a, order)")
    if level is None and type(origin) is Value and origin.tag.variable is tag:
        B, level = origin, origin.tag  # st dropped this tag only because B never met a newer one
    if level is None:
        return np.zeros(tag.shape + B.shape)[()]
    tangent = linear.reshape(_take(B, level, True), shape=tag.shape + B.shape)
    tangent = trees.result(defined(tangent, B))
    return _remembering(tangent, tag) if level.is_last else tangent
