"""The decorator that gives a function its own derivative rule."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fado.core.errors import user_line
from fado.core.primitive import Elementwise, Opaque, Primitive, unwrap
from fado.core.value import Value, holds_values, operand, snapshot

Function = Callable[..., Any]


def differentiable(
    *partials: Function | None, jvp: Function | None = None, vjp: Function | None = None
) -> Callable[[Function], Function]:
    """Differentiate the decorated function by a rule; its body then only sees plain numbers.

    An elementwise function gives a partial `lambda out, *args` for each positional argument.
    Any other gives `jvp(tangents, out, *args)`, the result's tangent, which must be linear in
    `tangents`; `vjp(cotangent, out, *args)`, a tuple of the arguments' cotangents, is optional.
    Keyword arguments are constants, and reach the rules too. Rules are themselves differentiated,
    so they hold in every mode and to any order.
    """
    if bool(partials) == (jvp is not None) or (vjp is not None and jvp is None):
        raise TypeError("give either one partial for each argument, or jvp= and perhaps vjp=")

    def decorate(f: Function) -> Function:
        @functools.lru_cache(maxsize=64)  # series recognise a function that its own rule calls
        def primitive_for(keywords: tuple[tuple[str, Any], ...]) -> Primitive:
            return _primitive(f, partials, jvp, vjp, dict(keywords))

        @functools.wraps(f)
        def function(*args: Any, **keywords: Any) -> Any:
            if holds_values([unwrap(x) for x in keywords.values()]):
                raise TypeError(f"{f.__name__} has rules for its positional arguments only")
            if not holds_values(args):
                for x in args:
                    if record := getattr(type(x), "__fado_call__", None):  # a graph's variable
                        return record(function, args, keywords)
                return f(*args, **keywords)
            if partials and len(args) != len(partials):
                raise TypeError(f"{f.__name__} has {len(partials)} partials, not {len(args)}")
            hashable = all(isinstance(x, int | float | str | None) for x in keywords.values())
            build = primitive_for if hashable else primitive_for.__wrapped__
            return build(tuple(keywords.items()))(*map(operand, args))

        return function

    return decorate


def _primitive(f: Function, partials: Any, jvp: Any, vjp: Any, keywords: Any) -> Primitive:
    name = getattr(f, "__name__", "a custom function")

    def impl(*args: Any) -> Any:
        out = f(*map(snapshot, args), **keywords)
        out = snapshot(unwrap(operand(out)))
        if type(out) is Value and out.tag.order:
            raise TypeError(
                f"{name} closes over a differentiated value, which its rule cannot see, at "
                f"{user_line()}; pass that value as an argument"
            )
        return out

    def partial(rule: Function) -> Function:
        def evaluate(*args: Any) -> Any:
            slope = rule(*args, **keywords)
            numeric = isinstance(slope, int | float | np.ndarray | Value)
            return snapshot(operand(slope)) if numeric else slope

        return evaluate

    if partials:
        return Elementwise(name, impl, [rule and partial(rule) for rule in partials])

    def forward(tangents: Any, out: Any, *args: Any) -> Any:
        zeros = [np.zeros(x.shape)[()] if t is None else t for t, x in zip(tangents, args)]
        return jvp(tuple(zeros), out, *args, **keywords)

    def backward(cotangent: Any, wanted: Any, out: Any, *args: Any) -> Any:
        cotangents = vjp(cotangent, out, *args, **keywords)
        if not isinstance(cotangents, tuple | list) or len(cotangents) != len(args):
            raise TypeError(f"the vjp of {name} must return a tuple of {len(args)} cotangents")
        return cotangents

    return Opaque(name, impl, forward, vjp and backward, uses_out=True, custom=True)
