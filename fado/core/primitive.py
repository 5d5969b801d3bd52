"""Primitives, the interpreters that give them meaning, and `bind`, which joins the two."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fado.core.errors import EscapedValueError, conversion_error, user_line
from fado.core.value import Value, operand, plain

Args = Sequence[Any]
Params = dict[str, Any]

_levels = itertools.count(1)  # `next` is atomic, so threads never share a level


class Primitive:
    """An operation that interpreters know. Arguments are operands; `params` are constants."""

    def __init__(self, name: str, impl: Callable[..., Any]) -> None:
        self.name = name
        self.impl = impl

    def __call__(self, *args: Any, **params: Any) -> Any:
        return bind(self, args, params)

    def __repr__(self) -> str:
        return f"<primitive {self.name}>"


def bind(primitive: Primitive, args: Args, params: Params) -> Any:
    """Hand the primitive to the newest interpreter among its arguments."""
    top = None
    for x in args:
        if type(x) is Value and (top is None or x.tag.level > top.level):
            top = x.tag
    if top is None:
        return primitive.impl(*args, **params)
    return top.apply(primitive, args, params)


class Elementwise(Primitive):
    """A broadcasting function, with one partial `lambda out, *args` for each argument.

    A partial of None marks an argument that must be constant. `regular` says that the partials
    are finite wherever the arguments are.
    """

    def __init__(
        self, name: str, impl: Callable[..., Any], partials: Args, regular: bool = False
    ) -> None:
        super().__init__(name, impl)
        self.partials = partials
        self.regular = regular

    def __call__(self, *args: Any) -> Any:  # type: ignore[override]
        top = None  # `bind`, inlined: this is the hottest path
        for x in args:
            if type(x) is Value and (top is None or x.tag.level > top.level):
                top = x.tag
        if top is None:
            return self.impl(*args)
        return top.elementwise(self, args)


class Discrete(Primitive):
    """A broadcasting, piecewise constant function: a comparison, a rounding, a test."""

    def __call__(self, *args: Any) -> Any:  # type: ignore[override]
        return bind(self, [plain(x) for x in args], {})


class Linear(Primitive):
    """A function that is linear in all its arguments together.

    `batched(count, **params)` gives the params that do the same under a new leading axis of that
    length; `transpose(cotangent, position, shapes, **params)` gives one argument's cotangent.
    `rearranges` says that it only moves and adds entries, with no weights.
    """

    def __init__(
        self,
        name: str,
        impl: Callable[..., Any],
        batched: Callable[..., Params],
        transpose: Callable[..., Any],
        rearranges: bool = True,
    ) -> None:
        super().__init__(name, impl)
        self.batched = batched
        self.transpose = transpose
        self.rearranges = rearranges


class Opaque(Primitive):
    """An array function, with rules that are written in further differentiable functions.

    - `jvp(tangents, out, *args, **params)`: the result's tangent. A constant's tangent is None.
    - `vjp(cotangent, wanted, out, *args, **params)`: a cotangent or None for each argument;
      `wanted` has a bool for each. Without it, reverse mode transposes `jvp`.
    - `series(coefficients, **params)`, optional: given each argument's Taylor coefficients along a
      leading axis (of length 1 for a constant), the result's. Without it, `jvp` runs on series.
    - `expand(*args, **params)`, optional: the same function in simpler primitives, for tracing.

    `out` is None unless `uses_out`, which makes series without a `series` rule dearer.
    With `broadcasts`, `jvp` accepts tangents with one more leading axis.
    With `custom`, tracing takes the value from `impl` and the derivatives from `jvp`.
    """

    def __init__(
        self,
        name: str,
        impl: Callable[..., Any],
        jvp: Callable[..., Any],
        vjp: Callable[..., Any] | None = None,
        *,
        series: Callable[..., Any] | None = None,
        expand: Callable[..., Any] | None = None,
        uses_out: bool = False,
        broadcasts: bool = False,
        custom: bool = False,
    ) -> None:
        super().__init__(name, impl)
        self.jvp, self.vjp, self.series, self.expand = jvp, vjp, series, expand
        self.uses_out, self.broadcasts, self.custom = uses_out, broadcasts, custom

    def __call__(self, *args: Any, **params: Any) -> Any:
        return bind(self, [operand(x) for x in args], params)


class Interpreter:
    """One run of one mode. It is also the tag that keeps its Values apart from all others."""

    symbolic = False  # its Values stand for numbers that are not known yet
    constant = False  # its Values carry no derivative
    boxed = False  # NumPy has been given one of its Values as an object array
    left_point: str | None = None  # where `==` held at the point, but was false since x varies
    order = 0  # how many derivatives its Values carry

    def __init__(self) -> None:
        self.level: float = 0 if self.symbolic else next(_levels)

    def apply(self, primitive: Primitive, args: Args, params: Params) -> Any:
        """Evaluate the primitive. No argument has a newer tag. The result is a new object."""
        raise NotImplementedError

    def elementwise(self, primitive: Elementwise, args: Args) -> Any:
        return self.apply(primitive, args, {})

    def assign_in_place(self, x: Value, index: tuple[Any, ...], new: Any) -> bool:
        """Do `x[index] = new` without a copy, if that can be done. Nothing shares `x.primal`."""
        return False

    def truth(self, x: Value) -> bool:
        """The answer to `if x:`."""
        return bool(x != 0)

    def numbers(self, x: Value, what: str) -> Any:
        """`x` as plain numbers, for a conversion described by `what`."""
        raise conversion_error(what)

    def integer(self, x: Value) -> int:
        """`int(x)`. NumPy also calls it to store `x` in an integer array, so it must raise."""
        return int(self.numbers(x, "Conversion to int (for an index, write int(np.floor(x)))"))

    def lean(self, x: Value) -> Any:
        """Numbers with the sign that `x` takes just off the point. Breaks ties at kinks."""
        return x

    def released(self, x: Value) -> Any:
        """`x` as the result of a function. An interpreter that only defers work finishes it."""
        return x

    def describe(self, x: Value) -> str:
        return f"{type(self).__name__}({x.primal})"

    def root(self, g: Callable[[Any], Any], x0: Any) -> Any:
        """For a symbolic interpreter: the x near x0 with g(x) = 0. Both are flat vectors."""
        raise NotImplementedError

    def indices(self, x: Value) -> np.ndarray:
        """For a symbolic interpreter: `x` as a plain mask or as plain integers."""
        raise NotImplementedError

    def detach(self, x: Value) -> Value:
        """For a symbolic interpreter: `x`, held fixed by derivatives that are taken later."""
        raise NotImplementedError

    def derivatives(self, f: Callable[[list[Any]], list[Any]], xs: list[Any]) -> Any:
        """For a symbolic interpreter: each result of `f` with its Jacobian in each of `xs`, or
        None if the results carry the derivatives of a newer interpreter."""
        raise NotImplementedError

    def expire(self) -> None:
        """From now on, any use of this interpreter's Values is an error."""
        self.__class__ = Expired


class Expired(Interpreter):
    def apply(self, primitive: Primitive, args: Args, params: Params) -> Any:
        raise escaped_error()

    def lean(self, x: Value) -> Any:
        raise escaped_error()


def escaped_error() -> EscapedValueError:
    return EscapedValueError(
        f"a value outlived the derivative that made it, and was used at {user_line()}. Return it "
        "from the differentiated function instead of storing it, or store fado.value_of(x)."
    )


class Constant(Interpreter):
    """Arrays of plain numbers that Values can be assigned into. No other interpreter sees them."""

    constant = True

    def __init__(self) -> None:
        self.level = math.inf

    def apply(self, primitive: Primitive, args: Args, params: Params) -> Any:
        return assignable(primitive(*[unwrap(x) for x in args], **params))

    def assign_in_place(self, x: Value, index: tuple[Any, ...], new: Any) -> bool:
        if type(new) is not Value:
            x.primal[index] = new
        return type(new) is not Value

    def truth(self, x: Value) -> bool:
        return bool(x.primal)

    def numbers(self, x: Value, what: str) -> Any:
        return x.primal

    def lean(self, x: Value) -> Any:
        return x.primal

    def describe(self, x: Value) -> str:
        return repr(x.primal)


CONSTANT = Constant()


def assignable(x: Any) -> Any:
    """A float array as a Value, so that Values can be assigned into it; anything else as it is."""
    if type(x) is np.ndarray and x.ndim and x.dtype == np.float64:
        return Value(CONSTANT, x)
    return x


def unwrap(x: Any) -> Any:
    """The inverse of `assignable`."""
    return x.primal if type(x) is Value and x.tag is CONSTANT else x


def released(x: Any) -> Any:
    """`x` with no deferred work on top."""
    while type(x) is Value and (finished := x.tag.released(x)) is not x:
        x = finished
    return x


def detached(x: Any) -> Any:
    """`plain`, and constant for the derivatives of a trace too."""
    x = plain(x)
    return x.tag.detach(x) if type(x) is Value else x


def lean(x: Any) -> Any:
    return x.tag.lean(x) if type(x) is Value else x
