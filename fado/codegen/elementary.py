"""Elementary functions on vectors, accurate to a few ulp.

Each reduces its argument to a short interval and sums a Taylor series there. Rare arguments that
the reduction cannot handle go to the C library, one lane at a time.
"""

import math
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fado.codegen.function import Function
from fado.codegen.host import has_fma
from fado.codegen.libraries import call_by_lane
from fado.codegen.registers import Register

_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the lowest bits
_SMALLEST_NORMAL = 2.0**-1022
# Constants in pieces short enough that their products with a reduction's integer are exact.
_LN2 = (0.6931471803691238, 1.9082149292705877e-10)
_HALF_PI = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487111665e-21, 8.4784276603689e-32)
_TWO_THIRDS = (2 / 3, 2.0**-53 / 3)


def _bits(x: float) -> int:
    return struct.unpack("q", struct.pack("d", x))[0]


def _polynomial(x: Register, coefficients: Sequence[float]) -> Register:
    """Even and odd terms apart, which halves the chain of dependent instructions."""
    square = x * x
    halves: list[Any] = []
    for part in coefficients[::2], coefficients[1::2]:
        total: Any = part[-1]
        for c in part[-2::-1]:
            total = total * square + c
        halves.append(total)
    return halves[1] * x + halves[0]


def _economised(series: Sequence[float], low: float, high: float, length: int) -> list[float]:
    """A shorter polynomial that is nearly as good on the interval, by Chebyshev's method."""
    line = np.array([-(high + low), 2]) / (high - low)
    chebyshev = [np.ones(1), line]
    while len(chebyshev) < len(series):
        chebyshev.append(2 * np.convolve(line, chebyshev[-1]) - np.r_[chebyshev[-2], 0, 0])
    terms = np.array(series)
    while len(terms) > length:
        last = chebyshev[len(terms) - 1]
        terms = (terms - terms[-1] / last[-1] * last)[:-1]
    return terms.tolist()


def _power_of_two(n: Register) -> Register:
    """Only the lowest bits of ``n`` count."""
    return ((n + 1023) << 52).view(np.float64)


def _except_where(
    k: Function, rare: Register, usual: Register, name: str, *args: Register
) -> Register:
    result = k.variable(usual)
    with k.when(rare.any()):
        result.value = k.select(rare, call_by_lane(k, name, args), usual)
    return result.value


def _reduced_exp(x: Register, low: Register | None = None) -> tuple[Register, Register]:
    """``n + _ROUNDER`` and ``p``, such that ``exp(x + low) = 2**n * (1 + p)``."""
    rounded = x * (1 / math.log(2)) + _ROUNDER
    n = rounded - _ROUNDER
    r = x - n * _LN2[0] - n * _LN2[1]
    if low is not None:
        r = r + low
    series = _economised([1 / math.factorial(i) for i in range(2, 16)], -0.347, 0.347, 11)
    return rounded, r * r * _polynomial(r, series) + r


def _scaled(rounded: Register, x: Register) -> Register:
    """``x * 2**n`` in two steps, so that it overflows and underflows when it should."""
    n = rounded.view(np.int64)
    half = (n >> 1) & 0xFFF
    return x * _power_of_two(half) * _power_of_two(n - half)


def _clamp(k: Function, x: Register, low: float, high: float) -> Register:
    return k.minimum(high, k.maximum(low, x))  # in this order NaN passes through


def exp(k: Function, x: Register, low: Register | None = None) -> Register:
    rounded, p = _reduced_exp(_clamp(k, x, -750.0, 710.0), low)
    return _scaled(rounded, 1.0 + p)


def _moderate_expm1(x: Register) -> Register:
    rounded, p = _reduced_exp(x)
    scale = _power_of_two(rounded.view(np.int64))
    return scale * p + (scale - 1.0)


def expm1(k: Function, x: Register) -> Register:
    return _except_where(k, x > 700.0, _moderate_expm1(k.maximum(-40.0, x)), "expm1", x)


def tanh(k: Function, x: Register) -> Register:
    t = _moderate_expm1(2.0 * k.minimum(20.0, k.abs(x)))
    return k.intrinsic("copysign", t / (t + 2.0), x)


def _reduced_log(k: Function, x: Register) -> tuple[Register, Register]:
    """``n`` and ``f``, such that a positive ``x = 2**n * (1 + f)`` with ``1 + f`` near 1."""
    tiny = x < _SMALLEST_NORMAL
    root_half = _bits(math.sqrt(0.5))
    shifted = k.select(tiny, x * 2.0**54, x).view(np.int64) + (_bits(1.0) - root_half)
    exponent = (((shifted >> 52) & 0x7FF) | _bits(2.0**52)).view(np.float64)
    f = ((shifted & (2**52 - 1)) + root_half).view(np.float64) - 1.0
    return exponent - k.select(tiny, 2.0**52 + 1023 + 54, 2.0**52 + 1023), f


def log(k: Function, x: Register) -> Register:
    n, f = _reduced_log(k, x)
    s = f / (2.0 + f)
    tail = s * s * _polynomial(s * s, _economised([2 / i for i in range(3, 27, 2)], 0, 0.0295, 7))
    usual = n * _LN2[0] + (f + (n * _LN2[1] - s * (f - tail)))
    unusual = k.select(x == 0.0, -math.inf, k.select(x < 0.0, math.nan, x))
    return k.select((x > 0.0) & (x < math.inf), usual, unusual)


def log1p(k: Function, x: Register) -> Register:
    u = 1.0 + x
    return log(k, u) + k.select((u > 0.0) & (u < math.inf), (x - (u - 1.0)) / u, 0.0)


def _exact_product(k: Function, a: Register, b: Any) -> tuple[Register, Register]:
    high = k.intrinsic("fma", a, b, 0.0)  # a plain product could be fused with a later sum
    return high, k.intrinsic("fma", a, b, -high)


def _exact_sum(larger: Register, smaller: Register) -> tuple[Register, Register]:
    high = larger + smaller
    return high, smaller - (high - larger)


def _long_log(k: Function, x: Register) -> tuple[Register, Register]:
    """The logarithm as a sum of two numbers, good to about 64 bits."""
    n, f = _reduced_log(k, x)
    denominator, denominator_low = _exact_sum(k.splat(2.0, x.width), f)
    inverse = 1.0 / denominator
    s, _ = _exact_product(k, f, inverse)
    s_low = (k.intrinsic("fma", -s, denominator, f) - s * denominator_low) * inverse
    square, square_low = _exact_product(k, s, s)
    cube, cube_low = _exact_product(k, square, s)
    cube_low = cube_low + square_low * s
    third, third_low = _exact_product(k, cube, _TWO_THIRDS[0])
    third_low = third_low + cube_low * _TWO_THIRDS[0] + cube * _TWO_THIRDS[1]
    tail = cube * square * _polynomial(square, [2 / i for i in range(5, 27, 2)])
    high, first_low = _exact_sum(n * _LN2[0], 2.0 * s)
    high, second_low = _exact_sum(high, third)
    small = first_low + second_low + third_low + 2.0 * s_low * (1.0 + square * (1.0 + square))
    return _exact_sum(high, small + n * _LN2[1] + tail)


def power(k: Function, x: Register, y: Register) -> Register:
    if not has_fma():
        return call_by_lane(k, "power", [x, y])
    high, low = _long_log(k, x)
    product, product_low = _exact_product(k, high, y)
    usual = exp(k, product, k.select(k.abs(product) < 800.0, product_low + low * y, 0.0))
    at_zero = k.select(y > 0.0, 0.0, k.select(y < 0.0, math.inf, 1.0))
    zero = x.view(np.int64) == 0
    ordinary = (zero | (x > 0.0)) & (x < math.inf) & (k.abs(y) < 1e300)
    return _except_where(k, ~ordinary, k.select(zero, at_zero, usual), "power", x, y)


def sin_and_cos(k: Function, x: Register) -> tuple[Register, Register]:
    rounded = x * (2 / math.pi) + _ROUNDER
    n, r = rounded - _ROUNDER, x
    for piece in _HALF_PI:
        r = r - n * piece
    z = r * r
    series = [(-1) ** (i // 2) / math.factorial(i) for i in range(22)]
    sine = r * z * _polynomial(z, _economised(series[3::2], 0, 0.617, 6)) + r
    cosine = z * _polynomial(z, _economised(series[2::2], 0, 0.617, 7)) + 1.0
    quadrant = rounded.view(np.int64)
    odd = (quadrant << 63) < 0

    def signed(magnitude: Register, turn: Register) -> Register:
        return (magnitude.view(np.int64) ^ ((turn & 2) << 62)).view(np.float64)

    sin = k.variable(signed(k.select(odd, cosine, sine), quadrant))
    cos = k.variable(signed(k.select(odd, sine, cosine), quadrant + 1))
    huge = k.abs(x) > 1e6
    with k.when(huge.any()):
        sin.value = k.select(huge, call_by_lane(k, "sin", [x]), sin.value)
        cos.value = k.select(huge, call_by_lane(k, "cos", [x]), cos.value)
    return sin.value, cos.value


VECTORISED: dict[str, Callable[..., Register]] = {
    function.__name__: function for function in (exp, expm1, tanh, log, log1p, power)
}
