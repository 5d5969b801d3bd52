"""Jacobian products: one pass of either mode through a function of nested arguments."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fado.core.errors import ConversionError, UndefinedDerivativeError, UnsupportedError
from fado.core.value import Value, is_traced, plain
from fado.modes.base import defined, sparse_mask, suspects
from fado.modes.dual import Dual
from fado.modes.reverse import Reverse, pull
from fado.transforms import trees
from fado.transforms.advice import scipy_advice, scipy_function
from fado.transforms.trees import Rebuild


def quietly(function: Callable[..., Any]) -> Callable[..., Any]:
    """No floating-point warnings: a NaN that matters raises, and one that does not is noise."""
    return np.errstate(divide="ignore", invalid="ignore", over="ignore")(function)


def evaluate(f: Callable[..., Any], tag: Any, argument: Any) -> tuple[list[Any], Any, Rebuild]:
    """The primals and parts of `f`'s results. A constant result has the part None."""
    suspects.step = None
    point, nest = (argument.primal, None) if type(argument) is Value else _point(argument)
    try:
        leaves, rebuild = trees.outputs(f(argument), tag)
        if tag.left_point:
            _refuse_jump(f, point, nest, leaves, tag.left_point)
        return tag.primals(leaves), [y.part if tag.owns(y) else None for y in leaves], rebuild
    except (TypeError, ValueError) as error:
        if isinstance(error.__cause__, ConversionError):  # NumPy's own words hide the remedy
            raise error.__cause__ from None
        if not isinstance(error, UnsupportedError) and (name := scipy_function(error)):
            if tag.boxed and not isinstance(error, ConversionError):
                raise UnsupportedError(scipy_advice(name)) from error
            if isinstance(error, ConversionError):
                error.add_note(scipy_advice(name))
        elif tag.boxed and not isinstance(error, ConversionError | UnsupportedError):
            error.add_note(
                "fado: differentiated values went into an object array, which few functions take. "
                "If np.array made it, write np.array([...], like=x) or decorate the function with "
                "@fado.adapt. If a library did, give that call a rule with @fado.differentiable."
            )
        raise
    finally:
        tag.expire()


def _point(argument: Any) -> tuple[list[Any], Rebuild]:
    leaves, rebuild = trees.flatten(argument)
    return [plain(x) for x in leaves], rebuild


def _refuse_jump(f: Any, point: Any, nest: Rebuild | None, nearby: list[Any], line: str) -> None:
    """A shortcut for this exact point was passed by. It must give the value that was found."""

    def at_point() -> list[Any]:
        x = nest([*map(trees.result, point)]) if nest else trees.result(plain(point))
        return [plain(y) for y in trees.flatten(f(x))[0]]

    def differ(ys: list[Any], zs: list[Any]) -> bool:
        size = max(np.max(np.abs(y), initial=0.0) for y in ys)
        return any(np.any(np.abs(y - z) > 1e-9 * size + 1e-12) for y, z in zip(ys, zs))

    if any(map(is_traced, nearby)):
        return
    try:
        exact = at_point()
        jumps = differ(exact, [*map(plain, nearby)]) and not differ(exact, at_point())
    except Exception:  # it needs a differentiated argument, or it cannot be run twice
        return
    if jumps:
        raise UndefinedDerivativeError(
            f"the derivative is undefined at this point: the function jumps here, since the test "
            f"for equality or sign at {line} holds at the point and nowhere near it. To hold that "
            "test fixed, make it on fado.value_of(x)."
        )


class Recording:
    """One evaluation of `f` on a tape, which can then be swept any number of times."""

    def __init__(self, f: Callable[[Any], Any], x: Any) -> None:
        self.inputs, self.rebuild_input = trees.inputs(x)
        tag = Reverse()
        self.tape = tag.tape
        argument = self.rebuild_input([tag.variable(leaf) for leaf in self.inputs])
        self.outputs, self.places, self.rebuild_output = evaluate(f, tag, argument)
        for y in self.outputs:
            defined(0.0, y)

    def value(self) -> Any:
        return self.rebuild_output([trees.result(y) for y in self.outputs])

    def pull(self, cotangents: list[Any]) -> list[Any]:
        """The inputs' cotangents. None stands for a zero cotangent of a result."""
        seeds = [pair for pair in zip(self.places, cotangents) if pair[0] is not None]
        seeds = [pair for pair in seeds if pair[1] is not None]
        cotangents = pull(self.tape, seeds, list(range(len(self.inputs))))
        return [defined(x) for x in cotangents]


def push(f: Callable[[Any], Any], tag: Dual, argument: Any) -> tuple[list[Any], list[Any], Rebuild]:
    """`evaluate` in a forward mode, with zeros for constants."""
    values, parts, rebuild = evaluate(f, tag, argument)
    lead = tag.lead
    parts = [np.zeros(lead + y.shape)[()] if p is None else p for y, p in zip(values, parts)]
    return values, list(map(defined, parts, values)), rebuild


@quietly
def jvp(f: Callable[[Any], Any], x: Any, v: Any) -> tuple[Any, Any]:
    """`f(x)` and its derivative along `v`, which is shaped like `x`, in one forward pass."""
    leaves, rebuild = trees.inputs(x)
    tag = Dual()
    duals = [
        Value(tag, leaf, tangent, None if type(tangent) is Value else sparse_mask(tangent == 0))
        for leaf, tangent in zip(leaves, trees.like(v, rebuild(leaves), "the direction"))
    ]
    values, tangents, rebuild = push(f, tag, rebuild(duals))
    return rebuild([*map(trees.result, values)]), rebuild([*map(trees.result, tangents)])


@quietly
def vjp(f: Callable[[Any], Any], x: Any, w: Any = None) -> tuple[Any, Any]:
    """`f(x)` and `w @ J`, for `w` shaped like `f(x)`. Without `w`, the function `w -> w @ J`."""
    recording = Recording(f, x)

    @quietly
    def pullback(w: Any) -> Any:
        seeds = trees.like(w, recording.rebuild_output(recording.outputs), "the cotangent")
        return recording.rebuild_input([*map(trees.result, recording.pull(seeds))])

    return recording.value(), pullback if w is None else pullback(w)
