"""Conditions on parameters, for the `check=` of a term."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

Condition = tuple[str, Callable[[np.ndarray], Any]]

POSITIVE: Condition = "positive", lambda x: x > 0
NOT_NEGATIVE: Condition = "zero or positive", lambda x: x >= 0
FINITE: Condition = "finite", np.isfinite
POISSON: Condition = "between -1 and 0.5, exclusive", lambda x: (x > -1) & (x < 0.5)
FRACTION: Condition = "between 0 and 1", lambda x: (x >= 0) & (x <= 1)


def require(name: str, value: Any, condition: Condition) -> None:
    wording, test = condition
    if np.asarray(value).dtype.kind not in "iuf":
        raise ValueError(f"{name} must be a number that is {wording}, not {value!r}")
    value = np.asarray(value, dtype=float)
    failed = ~np.asarray(test(value))
    if failed.any():
        place = f" at index {np.argwhere(failed)[0].tolist()}" if failed.ndim else ""
        raise ValueError(f"{name} must be {wording}, but is {value[failed].flat[0]:g}{place}")


def requires(*more: Callable[[dict], Any], **conditions: Condition) -> Callable[..., None]:
    """A check of each named parameter, and then of all together by the functions `more`."""

    def check(**parameters: Any) -> None:
        for name, condition in conditions.items():
            require(name, parameters[name], condition)
        for further in more:
            further(parameters)

    return check


def flat(parameters: Collection[str]) -> str:
    """The convention of a term that is not revolved. A load must be as thick as its solid."""
    return (
        "given a thickness=" if "thickness" in parameters else "not revolved, and has no thickness="
    )


def revolved(parameters: Collection[str]) -> str:
    return "revolved about the y axis (see library.axisymmetric)"
