"""Arguments and results as nests of tuples, lists and dicts, with arrays at the leaves."""

import numbers
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from fado.core import bulk
from fado.core.primitive import Expired, Interpreter, detached, escaped_error, released, unwrap
from fado.core.value import Value, operand, snapshot

Rebuild = Callable[[Sequence[Any]], Any]


def _is_array_literal(x: Any) -> bool:
    """Whether a list holds only scalars, or only such lists."""
    return all(
        _is_array_literal(item)
        if type(item) is list
        else isinstance(item, numbers.Real) or getattr(item, "shape", None) == ()
        for item in x
    )


def _is_branch(x: Any) -> bool:
    return isinstance(x, tuple | dict) or (type(x) is list and not _is_array_literal(x))


def flatten(tree: Any) -> tuple[list[Any], Rebuild]:
    """The leaves as operands, and a function that builds the same nest from others."""
    if not _is_branch(tree):
        return [operand(tree)], _first
    leaves: list[Any] = []

    def outline(x: Any) -> Any:
        if not _is_branch(x):
            leaves.append(operand(x))
            return None
        return _mapped(outline, x)

    def fill(x: Any, new: Iterator[Any]) -> Any:
        return next(new) if x is None else _mapped(lambda item: fill(item, new), x)

    skeleton = outline(tree)
    return leaves, lambda new: fill(skeleton, iter(new))


def _first(leaves: Sequence[Any]) -> Any:
    return leaves[0]


def _mapped(function: Callable[[Any], Any], branch: Any) -> Any:
    if isinstance(branch, dict):
        return {key: function(item) for key, item in branch.items()}
    items = [function(item) for item in branch]
    return branch._make(items) if hasattr(branch, "_make") else type(branch)(items)


def inputs(tree: Any) -> tuple[list[Any], Rebuild]:
    """`flatten`, with leaves that later assignments by the caller cannot change."""
    leaves, rebuild = flatten(tree)
    return [
        snapshot(x) if x.shape else x[()] if type(x) is np.ndarray else x for x in leaves
    ], rebuild


def outputs(tree: Any, tag: Interpreter) -> tuple[list[Any], Rebuild]:
    """`flatten`, for the result of a function that `tag` differentiates."""
    try:
        leaves, rebuild = flatten(tree)
    except TypeError as error:
        raise TypeError(f"a differentiated function must return numbers: {error}") from None
    leaves = [released(unwrap(x)) for x in leaves]
    for x in leaves:
        if type(x) is Value and type(x.tag) is Expired:
            raise escaped_error()
        if type(x) is Value and x.tag.level > tag.level:
            raise TypeError(
                "the function's result still carries a variable that was stirred inside it; "
                "unpack it with st(result, tag) or tg(result, tag)"
            )
    return leaves, rebuild


def like(tree: Any, model: Any, what: str) -> list[Any]:
    """The leaves of `tree`, which must be shaped like `model`, in the order of the model's."""
    if not _is_branch(model):
        leaf = unwrap(operand(tree))
        if leaf.shape != np.shape(model):
            raise ValueError(f"{what} has shape {leaf.shape}, where {np.shape(model)} is needed")
        return [leaf[()] if type(leaf) is np.ndarray else leaf]
    keys = list(model) if isinstance(model, dict) else range(len(model))
    if not isinstance(tree, dict if isinstance(model, dict) else tuple | list) or (
        len(tree) != len(model) or (isinstance(model, dict) and set(tree) != set(model))
    ):
        raise ValueError(f"{what} must be a {type(model).__name__} with entries {list(keys)}")
    return [leaf for key in keys for leaf in like(tree[key], model[key], what)]


def result(x: Any) -> Any:
    """`x` as something that the caller may keep and change."""
    if type(x) is np.ndarray:
        return bulk.copy(x) if x.shape else x[()]
    return snapshot(x)


def value_of(x: Any) -> Any:
    """`x` without any of its derivatives, for printing, storing, or holding it fixed."""
    leaves, rebuild = flatten(x)
    return rebuild([result(detached(leaf)) for leaf in leaves])
