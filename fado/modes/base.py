"""What the differentiating interpreters share: their care at singular points.

A product 0 * inf in the chain rule is zero in two cases: the zero is structural (a branch not
taken, a constant entry), or an overflowed argument has saturated its function. Otherwise it stays
NaN, which marks the derivative as undefined, and is an error only if it reaches a result.
"""

import math
import threading
from typing import Any

import numpy as np

from fado.core import bulk
from fado.core.errors import UndefinedDerivativeError, user_line
from fado.core.primitive import Args, Elementwise, Interpreter, lean
from fado.core.value import Value, plain
from fado.modes import tanh
from fado.rules.elementwise import (
    ELEMENTWISE,
    add,
    both,
    divide,
    either,
    equal,
    multiply,
    negative,
    subtract,
    where,
)

# The primitives whose partials cost nothing to find.
ARITHMETIC: dict[Elementwise, np.ufunc] = {
    add: np.add,
    subtract: np.subtract,
    negative: np.negative,
    multiply: np.multiply,
}
_GROWING = ("exp", "expm1", "sinh", "cosh")


class _Suspects(threading.local):
    """The latest singular step on this thread. It serves error messages alone."""

    step: str | None = None


suspects = _Suspects()


def is_finite(x: Any) -> Any:
    """Whether plain numbers are all finite. Huge ones may count as infinite."""
    if type(x) is not np.ndarray:
        return -math.inf < x < math.inf
    if x.size > 8192:  # BLAS would wake its threads, which then spin against ours
        return -math.inf < np.einsum(x, list(range(x.ndim)), []) < math.inf
    flat = x.ravel("K")
    return np.vdot(flat, flat) < math.inf


def large_shape(primitive: Elementwise, args: Args) -> tuple[int, ...] | None:
    """The result's shape, if it is large and can be found in blocks: a user's rule may not be."""
    for x in args:
        if type(x) is np.ndarray and x.size >= bulk.LARGE:
            break
    else:
        return None
    by_columns = x.flags.f_contiguous and not x.flags.c_contiguous
    if by_columns or Value in map(type, args) or ELEMENTWISE.get(primitive.name) is not primitive:
        return None
    return np.broadcast(*args).shape


def evaluate_into(out: np.ndarray, primitive: Elementwise, args: Args) -> None:
    ufunc = ARITHMETIC.get(primitive, np.divide if primitive is divide else primitive.impl)
    if ufunc is np.tanh and tanh.WORTHWHILE:
        tanh.tanh_into(args[0], out)
    elif isinstance(ufunc, np.ufunc):
        ufunc(*args, out)
    else:
        out[...] = ufunc(*args)


def arithmetic(primitive: Elementwise, args: Args, shape: tuple[int, ...]) -> np.ndarray:
    """One of `ARITHMETIC` on large plain arrays."""
    return ARITHMETIC[primitive](*args, bulk.empty(shape))


def probe_weights(start: int, count: int) -> np.ndarray:
    """Components of the fixed direction from which kinks are approached."""
    return 1.0 / np.sqrt(np.arange(start, start + count) + math.pi)


class Differentiator(Interpreter):
    order = 1
    overflowed = False
    met_pole = False

    def primals(self, args: Args) -> list[Any]:
        return [x.primal if type(x) is Value and x.tag is self else x for x in args]

    def owns(self, x: Any) -> bool:
        return type(x) is Value and x.tag is self

    def slope(self, x: Value) -> Any:
        """The derivative of `x` along the probe direction."""
        raise NotImplementedError

    def lean(self, x: Value) -> Any:
        first = lean(x.primal)
        return where(equal(first, 0.0), lean(self.slope(x)), first)

    def watch(self, primitive: Elementwise, primals: Args, out: Any, derivative: Any) -> None:
        """Note whether a step that may be singular was."""
        derivative = plain(derivative)
        if primitive is divide and type(below := plain(primals[1])) is not Value:
            self.overflowed |= not is_finite(below) and bool(np.isinf(below).any())
        if type(derivative) is Value:
            self.overflowed |= primitive.name in _GROWING
        elif not is_finite(derivative):
            suspects.step = f"{primitive.name} at {user_line()}"
            out, primals = plain(out), [plain(x) for x in primals]
            if not any(type(x) is Value for x in (out, *primals)):
                infinite = np.isinf(out)
                pole = any(np.any(infinite & (x == 0)) for x in primals)
                self.met_pole |= pole
                self.overflowed |= bool(np.any(infinite)) and not pole

    def saturated(self, args: Args, out: Any) -> Any:
        """A mask, or None: the entries that stay finite although an argument has overflowed."""
        if self.met_pole:
            return None
        infinite: Any = np.False_
        for x in args:
            if self.owns(x):
                infinite = either(infinite, np.isinf(x))
        return sparse_mask(both(infinite, np.isfinite(out)))


def sparse_mask(mask: Any) -> Any:
    """None in place of a mask that is known to be false everywhere."""
    return mask if type(mask) is Value or mask.any() else None


def has_nan(x: Any) -> Any:
    return bool(x != x) if type(x) is not np.ndarray else not is_finite(x) and np.isnan(x).any()


def defined(derivative: Any, value: Any = 0.0) -> Any:
    """The derivative, unless it or the value that it belongs to is known to be NaN."""
    value, numbers = plain(value), plain(derivative)
    outside = type(value) is not Value and has_nan(value)
    if not outside and (type(numbers) is Value or not has_nan(numbers)):
        return derivative
    cause = (
        "the function's value is NaN" if outside else "the chain rule meets 0 * inf, or overflows"
    )
    if suspects.step:
        cause += f"; the last singular step was {suspects.step}"
    raise UndefinedDerivativeError(
        f"the derivative is undefined at this point: {cause}. If the function as a whole is smooth "
        "here, avoid the singular step: use np.sum(x * x) for a squared norm, np.sinc or "
        "scipy.special.exprel for 0/0, np.logaddexp for log(1 + exp(x)), fado.rotation_exp and "
        "fado.rotation_log for rotations, and fado.logm, fado.sqrtm or fado.expm for functions of "
        "a matrix. (A test `x == c` is false where x varies, so it cannot step round the point.)"
    )
