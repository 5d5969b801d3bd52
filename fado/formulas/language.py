"""Everything that a formula may contain."""

import ast
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np


class FormulaError(ValueError):
    """A formula cannot be read, or has no value or derivative at the point."""


def _log(x: Any, base: Any = None) -> Any:
    if base is None:
        return np.log(x)
    return np.log(x) / np.log(np.where(base > 0, base, np.nan)[()])


def _logistic(x: Any, L: Any = 1.0, k: Any = 1.0, x0: Any = 0.0) -> Any:
    z = k * (x - x0)
    decay = np.exp(np.where(z < 0, z, -z))  # never overflows
    return L * np.where(z < 0, decay, 1.0) / (1.0 + decay)


def _special(name: str) -> Callable[[Any], Any]:
    def function(x: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(x)

    return function


def _unary(ufunc: np.ufunc) -> Callable[[Any], Any]:
    return lambda x: ufunc(x)


_TRIGONOMETRIC = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_PLAIN = ("sqrt", "cbrt", "exp", "expm1", "log1p", "log2", "log10", "abs", *_TRIGONOMETRIC)

# A function's Python signature is its signature in formulas.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _unary(getattr(np, name)) for name in _PLAIN},
    **{
        prefix + name: _unary(getattr(np, f"arc{name}"))
        for prefix in ("arc", "a")
        for name in _TRIGONOMETRIC
    },
    **{name: _special(name) for name in ("erf", "erfc", "gamma")},
    **dict.fromkeys(("arctan2", "atan2"), lambda y, x: np.arctan2(y, x)),
    "log": _log,
    "ln": _unary(np.log),
    "logistic": _logistic,
    "hypot": lambda x, y: np.hypot(x, y),
    "pow": lambda x, y: x**y,
    "min": lambda x, y: np.minimum(x, y),
    "max": lambda x, y: np.maximum(x, y),
}

# Each with the way in which it is written.
OPERATORS: dict[type, tuple[Callable[..., Any], str]] = {
    ast.Add: (operator.add, "{} + {}"),
    ast.Sub: (operator.sub, "{} - {}"),
    ast.Mult: (operator.mul, "{} * {}"),
    ast.Div: (operator.truediv, "{} / {}"),
    ast.Pow: (operator.pow, "{} ^ {}"),
    ast.USub: (operator.neg, "-{}"),
}

CONSTANTS = {"pi": math.pi, "π": math.pi, "e": math.e}
