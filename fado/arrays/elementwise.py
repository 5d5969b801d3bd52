"""NumPy's elementwise functions that are composites of the primitives."""

import functools
import math
from typing import Any

import numpy as np

from fado.core.errors import user_line
from fado.core.primitive import assignable, detached, lean, unwrap
from fado.core.value import HANDLERS, Value, handles, is_traced, operand, plain, snapshot
from fado.rules import elementwise as rules
from fado.rules.elementwise import both, either, equal, floor, isnan, less, less_equal, negate


def varies(x: Any) -> bool:
    """Whether `x` carries a derivative."""
    return type(x) is Value and x.tag.order > 0


def anywhere(mask: Any) -> bool:
    """Whether a mask has, or being traced may have, a true entry."""
    return type(mask) is Value or bool(mask.any() if mask.shape else mask)


@handles(np.where)
def where(condition: Any, *branches: Any) -> Any:
    condition = operand(condition) if type(condition) in (list, tuple) else condition
    condition = plain(condition != 0 if varies(condition) else condition)
    if not branches:
        return np.nonzero(np.asarray(condition))
    if type(condition) is not Value:
        condition = np.array(condition, bool)[()]
    return rules.where(condition, *map(operand, branches))


def _not_below(a: Any, b: Any) -> Any:
    """a >= b. Every tie is broken from the same side of the point, so kinks that cancel do."""
    result = rules.not_below(a, b)
    if (varies(a) or varies(b)) and anywhere(tied := equal(a, b)):
        result = both(result, negate(both(tied, less(lean(a - b), 0.0))))
    return result


@handles(np.maximum)
def maximum(a: Any, b: Any) -> Any:
    return rules.where(either(_not_below(a, b), isnan(a)), a, b)


@handles(np.minimum)
def minimum(a: Any, b: Any) -> Any:
    return rules.where(either(_not_below(b, a), isnan(a)), a, b)


@handles(np.absolute, np.fabs)
def absolute(x: Any) -> Any:
    return rules.where(_not_below(x, np.float64(0.0)), x, -x) + 0.0  # never -0.0


@handles(np.equal)
def same(a: Any, b: Any) -> Any:
    """Equal here and nearby. A shortcut for one exact point would drop the derivative there."""
    result = rules.coincide(a, b)
    if (varies(a) or varies(b)) and anywhere(result):
        with np.errstate(invalid="ignore"):
            gap = a - b
            tied, result = result, both(result, either(equal(lean(gap), 0.0), isinf(a)))
        if type(result) is not Value and np.any(tied != result):
            while varies(gap):
                gap.tag.left_point, gap = user_line(), gap.primal
    return result


@handles(np.isinf)
def isinf(x: Any) -> Any:
    return either(equal(x, math.inf), equal(x, -math.inf))


@handles(np.isfinite)
def isfinite(x: Any) -> Any:
    return both(less(x, math.inf), less(-math.inf, x))


@handles(np.sign)
def sign(x: Any) -> Any:
    """From the same side of zero as `abs`, so that sign(x) * abs(x) has the slope of x."""
    zero = np.float64(0.0)
    side = rules.where(_not_below(x, zero), 1.0, rules.where(isnan(x), detached(x), -1.0))
    return rules.where(same(x, zero), 0.0, side)


@handles(np.trunc, np.fix)
def trunc(x: Any) -> Any:
    return rules.where(less(x, 0.0), -floor(-plain(x)), floor(x))


@handles(np.power, np.float_power)
def power(x: Any, p: Any) -> Any:
    if type(p) is np.float64 and p >= 2:
        if p == 2:
            return square(x)
        if x.links and "square" in x.links:
            return x.links["square"] ** (p / 2)
    return rules.power(x, p)


@handles(np.square)
def square(x: Any) -> Any:
    if x.links and "square" in x.links:  # smooth at zero, which the root inside a norm is not
        return x.links["square"].__copy__()
    return rules.square(x)


@handles(np.multiply)
def multiply(a: Any, b: Any) -> Any:
    return square(a) if a is b else rules.multiply(a, b)


def root_of(square: Any) -> Any:
    """The square root of a sum of squares, which remembers it."""
    length = np.sqrt(square)
    if type(length) is Value and not length.tag.constant:
        length.links = {"square": square}
    return length


@handles(np.hypot)
def hypot(a: Any, b: Any) -> Any:
    if not (is_traced(a) or is_traced(b)):
        size = np.hypot(plain(a), plain(b))
        if np.any((size > 1e100) | ((size < 1e-100) & (size > 0))):
            scale = np.where((size > 0) & (size < math.inf), size, 1.0)
            return scale * np.sqrt((a / scale) ** 2 + (b / scale) ** 2)
    return root_of(a * a + b * b)


@handles(np.logaddexp)
def logaddexp(a: Any, b: Any) -> Any:
    first = less(b, a)
    high, low = rules.where(first, a, b), rules.where(first, b, a)
    return high + np.log1p(np.exp(rules.where(equal(low, -math.inf), -math.inf, low - high)))


@handles(np.sinc)
def sinc(x: Any) -> Any:
    x = operand(x)
    small = both(less(x, 0.5), less(-0.5, x))
    square = np.pi**2 * (x * x)
    series = np.float64(0.0)
    order = 0 if is_traced(x) else x.tag.order
    for k in range(min(14 + order // 2, 80), -1, -1):  # near zero, sin(x)/x cancels in derivatives
        series = 1.0 / math.factorial(2 * k + 1) - square * series
    angle = np.pi * rules.where(small, 1.0, x)
    return rules.where(small, series, np.sin(angle) / angle)


@handles(np.clip)
def clip(x: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    x = operand(x)
    for limit, bound in ((maximum, a_min), (maximum, min), (minimum, a_max), (minimum, max)):
        x = x if bound is None else limit(x, operand(bound))
    return x


@handles(np.round, np.around)
def round_(x: Any, decimals: int = 0) -> Any:
    return rules.rint(plain(x) * 10.0**decimals) / 10.0**decimals


@handles(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    a, b = plain(operand(a)), plain(operand(b))
    return either(less_equal(abs(a - b), atol + rtol * abs(b)), equal(a, b))


@handles(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0.0) -> Any:
    pairs = list(zip(condlist, choicelist, strict=True))[::-1]
    return functools.reduce(lambda rest, pair: where(*pair, rest), pairs, default)


@handles(np.copy, np.positive, np.conjugate)
def copy(x: Any, order: Any = None) -> Any:
    return assignable(snapshot(unwrap(operand(x))))


_LN2, _LN10 = math.log(2), math.log(10)

HANDLERS.update(
    {
        np.greater: lambda a, b: less(b, a),
        np.greater_equal: lambda a, b: less_equal(b, a),
        np.not_equal: lambda a, b: negate(same(a, b)),
        np.logical_xor: lambda a, b: both(either(a, b), negate(both(a, b))),
        np.bitwise_and: both,
        np.bitwise_or: either,
        np.invert: negate,
        np.signbit: lambda x: less(x, 0.0),
        np.ceil: lambda x: -floor(-plain(x)),
        np.floor_divide: lambda a, b: plain(a) // plain(b) if _known(a, b) else floor(a / b),
        np.remainder: lambda a, b: a - (a // b) * b,
        np.fmod: lambda a, b: a - trunc(a / b) * b,
        np.divmod: lambda a, b: (a // b, a % b),
        np.heaviside: lambda x, h: rules.where(equal(x, 0.0), h, 0.5 + 0.5 * sign(detached(x))),
        np.copysign: lambda a, b: abs(a) * rules.where(_not_below(b, np.float64(0.0)), 1.0, -1.0),
        np.fmax: lambda a, b: rules.where(either(_not_below(a, b), isnan(b)), a, b),
        np.fmin: lambda a, b: rules.where(either(_not_below(b, a), isnan(b)), a, b),
        np.reciprocal: lambda x: 1.0 / x,
        np.exp2: lambda x: 2.0**x,
        np.log2: lambda x: np.log(x) / _LN2,
        np.log10: lambda x: np.log(x) / _LN10,
        np.logaddexp2: lambda a, b: logaddexp(a * _LN2, b * _LN2) / _LN2,
        np.real: operand,
        np.imag: lambda x: np.zeros(x.shape)[()],
        np.allclose: lambda a, b, rtol=1e-5, atol=1e-8: np.all(isclose(a, b, rtol, atol)),
    }
)
handles(np.deg2rad, np.radians)(lambda x: x * (math.pi / 180))
handles(np.rad2deg, np.degrees)(lambda x: x * (180 / math.pi))


def _known(*values: Any) -> bool:
    return not any(map(is_traced, values))
