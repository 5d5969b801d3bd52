"""The derivative of each elementwise primitive, written once for every mode.

A partial is `lambda out, *args`, in operators, ufuncs and primitives, so that it can itself be
differentiated, expanded in series or traced. It never branches on a value that may be traced.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fado.core.primitive import Discrete, Elementwise
from fado.core.value import HANDLERS

ELEMENTWISE: dict[str, Elementwise] = {}
DISCRETE: dict[str, Discrete] = {}

# Interpreters recognise these two by identity, and skip the multiplication.
ONE, MINUS_ONE = np.float64(1.0), np.float64(-1.0)


def rule(function: Any, *partials: Any, impl: Any = None, regular: bool = False) -> Elementwise:
    """Make a primitive of a ufunc, or of a name with an `impl`."""
    name = getattr(function, "__name__", function)
    primitive = ELEMENTWISE[name] = Elementwise(name, impl or function, partials, regular)
    HANDLERS[function] = primitive.__call__
    return primitive


def _discrete(ufunc: np.ufunc) -> Discrete:
    primitive = HANDLERS[ufunc] = DISCRETE[ufunc.__name__] = Discrete(ufunc.__name__, ufunc)
    return primitive


less, less_equal, equal = map(_discrete, (np.less, np.less_equal, np.equal))
# Comparisons whose ties a derivative decides. Traced, they keep their names until it is taken.
not_below, coincide = Discrete("not_below", np.greater_equal), Discrete("coincide", np.equal)
both, either, negate = map(_discrete, (np.logical_and, np.logical_or, np.logical_not))
floor, rint, isnan = map(_discrete, (np.floor, np.rint, np.isnan))


def _where(condition: Any, a: Any, b: Any) -> Any:
    chosen = np.where(condition, a, b)
    return chosen[()] if type(chosen) is np.ndarray else chosen


def _power(x: Any, p: Any) -> Any:
    if type(p) is np.float64 and type(x) is np.ndarray:
        return x * x * x if p == 3 else x ** float(p)  # NumPy has quick paths for Python numbers
    return x**p


def _power_slope(out: Any, x: Any, p: Any) -> Any:
    if isinstance(p, float):
        return p * (x if p == 2 else x ** (p - 1)) if p else np.float64(0.0)
    # Keeps 0 * 0**-1 out of the derivative of x**0.
    return p * x ** where(both(equal(p, 0.0), equal(x, 0.0)), p, p - 1.0)


def _sech_squared(x: Any, tanh: Any) -> Any:
    """1 - tanh(x)**2, without its cancellation in the tails."""
    if type(tanh) is np.ndarray:
        quick = tanh * tanh
        np.subtract(1.0, quick, out=quick)
        if quick.min(initial=1.0) > 1e-3:
            return quick
        tails = quick <= 1e-3
        quick[tails] = _from_decay(np.exp(-2.0 * np.abs(x[tails])))
        return quick
    return _from_decay(np.exp(where(less(x, 0.0), 2.0, -2.0) * x))


def _from_decay(decay: Any) -> Any:
    return 4.0 * decay / ((1.0 + decay) * (1.0 + decay))


def _constant(value: Any) -> Callable[..., Any]:
    return lambda *_: value


_one, _minus_one = _constant(ONE), _constant(MINUS_ONE)

add = rule(np.add, _one, _one, impl=operator.add, regular=True)
subtract = rule(np.subtract, _one, _minus_one, impl=operator.sub, regular=True)
negative = rule(np.negative, _minus_one, impl=operator.neg, regular=True)
multiply = rule(
    np.multiply, lambda out, a, b: b, lambda out, a, b: a, impl=operator.mul, regular=True
)
divide = rule(
    np.divide, lambda out, a, b: 1.0 / b, lambda out, a, b: -out / b, impl=operator.truediv
)
power = rule(
    np.power,
    _power_slope,
    lambda out, x, p: out * np.log(where(both(equal(x, 0.0), less(0.0, p)), 1.0, x)),
    impl=_power,
)
# Interpreters select with the condition instead of multiplying by these partials.
where: Elementwise = rule(
    "where",
    None,
    lambda out, c, a, b: where(c, 1.0, 0.0),
    lambda out, c, a, b: where(c, 0.0, 1.0),
    impl=_where,
    regular=True,
)

square = rule("square", lambda out, x: 2.0 * x, impl=lambda x: x * x, regular=True)
sqrt = rule(np.sqrt, lambda out, x: 0.5 / out)
rule(np.cbrt, lambda out, x: 1.0 / (3.0 * out * out))
rule(np.exp, lambda out, x: out)
rule(np.expm1, lambda out, x: np.exp(x))
rule(np.log, lambda out, x: 1.0 / x)
rule(np.log1p, lambda out, x: 1.0 / (1.0 + x))
rule(np.sin, lambda out, x: np.cos(x), regular=True)
rule(np.cos, lambda out, x: -np.sin(x), regular=True)
rule(np.tan, lambda out, x: 1.0 + out * out, regular=True)
rule(np.arcsin, lambda out, x: 1.0 / np.sqrt((1.0 - x) * (1.0 + x)))
rule(np.arccos, lambda out, x: -1.0 / np.sqrt((1.0 - x) * (1.0 + x)))
rule(np.arctan, lambda out, x: 1.0 / (1.0 + x * x), regular=True)
rule(np.arctan2, lambda out, y, x: x / (x * x + y * y), lambda out, y, x: -y / (x * x + y * y))
rule(np.sinh, lambda out, x: np.cosh(x))
rule(np.cosh, lambda out, x: np.sinh(x))
rule(np.tanh, lambda out, x: sech_squared(x, out), regular=True)
rule(np.arcsinh, lambda out, x: 1.0 / np.cosh(out), regular=True)
rule(np.arccosh, lambda out, x: 1.0 / (np.sqrt(x - 1.0) * np.sqrt(x + 1.0)))
rule(np.arctanh, lambda out, x: 1.0 / ((1.0 - x) * (1.0 + x)))
# The second argument is tanh(x), so the whole derivative goes through the first.
sech_squared: Elementwise = rule(
    "sech_squared",
    lambda out, x, tanh: -2.0 * out * tanh,
    _constant(np.float64(0.0)),
    impl=_sech_squared,
    regular=True,
)
