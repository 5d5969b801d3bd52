"""Inputs that are `fado` values. Analyses run on their numbers, and the values are kept beside."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fado.core import Value, holds_values, is_traced, operand, plain, snapshot
from fado.core.primitive import Expired


class NotDifferentiableError(NotImplementedError):
    """A derivative through an analysis that is not covered, or does not exist."""


def split(given: Any) -> tuple[Any, Value | None]:
    """An input's numbers, and a private copy of the `fado` value that it is, if it is one."""
    if not holds_values(given):
        return given, None
    value = operand(given)
    if is_traced(value):
        raise NotDifferentiableError("a mesh or a model cannot be built inside compiled code")
    return np.array(plain(value)), alive(snapshot(value))


def alive(x: Any) -> Value | None:
    """`x` within the derivatives that are still being taken, or None if it is a constant there.

    So a model or a state that outlives a derivative goes on as plain numbers.
    """
    while type(x) is Value and (isinstance(x.tag, Expired) or x.tag.constant):
        x = x.primal
    return x if type(x) is Value else None


def living(values: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are `alive`."""
    return {name: x for name, given in values.items() if (x := alive(given)) is not None}


def either(tracked: Any, numbers: Any) -> Any:
    """The tracked value while there is one, and else the numbers."""
    value = alive(tracked)
    return numbers if value is None else value


def anchored(tracked: Any, numbers: Any) -> Any:
    """Exactly these numbers, with the derivatives of a value that equals them but for rounding."""
    value = alive(tracked)
    return numbers if value is None else (value - plain(value)) + numbers
