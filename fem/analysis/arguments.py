"""Checks of what users pass to the analyses."""

from typing import Any

import numpy as np

from fem.model import Model, State


def check_model(analysis: str, model: Any, **states: Any) -> None:
    if not isinstance(model, Model):
        raise TypeError(f"{analysis} takes a fem.Model, not {type(model).__name__}")
    for name, state in states.items():
        if state is not None and not isinstance(state, State):
            kind = type(state).__name__
            raise TypeError(f"{name}= takes a State, not {kind}; see model.state(...)")


def check_counts(**counts: Any) -> None:
    for name, count in counts.items():
        if not isinstance(count, int | np.integer) or count < 1:
            raise ValueError(f"{name}= is a whole number from 1 up, not {count!r}")


def check_rtol(rtol: Any) -> None:
    if not 0 < rtol < 1:
        raise ValueError(f"rtol= lies between 0 and 1, not {rtol!r}")
