"""Jacobian products: one pass of either mode through a function of nested arguments."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fado.core.errors import ConversionError, UnsupportedError
from fado.core.value import Value
from fado.modes.base import defined, sparse_mask, suspects
from fado.modes.dual import Dual
from fado.modes.reverse import Reverse, pull
from fado.transforms import trees
from fado.transforms.trees import Rebuild


def quietly(function: Callable[..., Any]) -> Callable[..., Any]:
    """No floating-point warnings: a NaN that matters raises, and one that does not is noise."""
    return np.errstate(divide="ignore", invalid="ignore", over="ignore")(function)


def evaluate(f: Callable[..., Any], tag: Any, argument: Any) -> tuple[list[Any], Any, Rebuild]:
    """The primals and parts of `f`'s results. A constant result has the part None."""
    suspects.step = None
    try:
        leaves, rebuild = trees.outputs(f(argument), tag)
        return tag.primals(leaves), [y.part if tag.owns(y) else None for y in leaves], rebuild
    except (TypeError, ValueError) as error:
        if isinstance(error.__cause__, ConversionError):  # NumPy's own words hide the remedy
            raise error.__cause__ from None
        if tag.boxed and not isinstance(error, ConversionError | UnsupportedError):
            error.add_note(
                "fado: differentiated values went into an object array, which few functions take. "
                "If np.array made it, write np.array([...], like=x) or decorate the function with "
                "@fado.adapt. If a library did, give that call a rule with @fado.differentiable."
            )
        raise
    finally:
        tag.expire()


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
