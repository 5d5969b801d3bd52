"""Taylor polynomials, and the Padé approximants made from them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fado.core.errors import conversion_error
from fado.core.value import Value, operand, plain
from fado.leibnitz.orders import split_arguments, table


def _horner(coefficients: Sequence[Any], offset: Any) -> Any:
    highest, *lower = list(coefficients)[::-1]
    return functools.reduce(lambda y, c: y * offset + c, lower, highest + 0.0 * offset)


class Taylor:
    """`Taylor(f, x, n)`: the polynomial of degree n that matches `f` at `x`.

    Call it on an offset from `x`, or use `at` with a position. `coefficients[k]` is the k-th
    derivative over k!. Several scalar variables go as in `derivatives`. It is differentiable like
    any function, in its argument and in whatever `f` and `x` depend on.
    """

    def __init__(self, f: Callable[..., Any], *args: Any, **orders: int) -> None:
        self._points, self._orders = split_arguments(args, orders)
        if len(self._points) > 1 and any(x.shape for x in self._points):
            raise ValueError("Taylor takes several scalar variables, or one array")
        self.coefficients = table(lambda *x: operand(f(*x)), self._points, self._orders, True)

    @property
    def x(self) -> Any:
        """The centre: a tuple for several variables."""
        return self._points[0] if len(self._points) == 1 else tuple(self._points)

    @property
    def order(self) -> Any:
        return self._orders[0] if len(self._orders) == 1 else tuple(self._orders)

    def _arguments(self, values: Sequence[Any]) -> list[Any]:
        if len(values) != len(self._points):
            raise TypeError(f"this expansion has {len(self._points)} variables, not {len(values)}")
        return [operand(x) for x in values]

    def __call__(self, *offsets: Any) -> Any:
        """The value at the centre plus `offsets`. Axes of many offsets come first."""
        steps = self._arguments(offsets)
        if self._points[0].shape:
            return self._of_array(steps[0])
        rank = self.coefficients.ndim - len(steps)

        def evaluate(coefficients: Any, steps: list[Any]) -> Any:
            if not steps:
                return coefficients
            step = steps[0].reshape(steps[0].shape + (1,) * rank) if rank else steps[0]
            return _horner([evaluate(c, steps[1:]) for c in coefficients], step)

        return evaluate(self.coefficients, steps)

    def _of_array(self, offset: Any) -> Any:
        centre, value = self._points[0], self.coefficients[0]
        many = offset.shape[: max(offset.ndim - centre.ndim, 0)]
        if offset.shape != many + centre.shape:
            raise ValueError(f"an offset of shape {offset.shape} does not end in {centre.shape}")
        rows = offset.reshape(-1, 1, centre.size)
        y = self.coefficients[-1].reshape(1, -1) + np.zeros((len(rows), 1))
        for c in self.coefficients[-2::-1]:
            y = (rows @ y.reshape(len(rows), centre.size, -1))[:, 0] + c.reshape(-1)
        return y.reshape(many + value.shape)[()]

    def at(self, *positions: Any) -> Any:
        """The value at a position."""
        return self(*[x - centre for x, centre in zip(self._arguments(positions), self._points)])

    def derivative(self, n: int = 1) -> "Taylor":
        """The expansion of the n-th derivative, whose degree is n lower."""
        if len(self._points) > 1 or self._points[0].shape:
            raise ValueError("this needs one scalar variable; use fado.derive on the expansion")
        if not 0 <= n <= self.order:
            raise ValueError(f"an expansion of degree {self.order} has no derivative of order {n}")
        result = object.__new__(Taylor)
        result._points, result._orders = self._points, [self.order - n]
        c = self.coefficients
        for _ in range(n):
            c = c[1:] * np.arange(1.0, len(c)).reshape(-1, *[1] * (c.ndim - 1))
        result.coefficients = c
        return result

    def _is_scalar(self) -> bool:
        return not isinstance(self.coefficients, list) and self.coefficients.ndim == 1

    def _numbers(self, what: str) -> np.ndarray:
        if not self._is_scalar():
            raise ValueError(f"{what} needs a scalar function of one scalar variable")
        if type(self.coefficients) is Value:
            raise conversion_error(what)
        return self.coefficients

    def polynomial(self) -> "np.polynomial.Polynomial":
        """The same function of the offset, as a `numpy.polynomial.Polynomial`."""
        return np.polynomial.Polynomial(self._numbers("A NumPy polynomial"))

    def pade(self, m: int | None = None, n: int | None = None) -> "Pade":
        """The rational function with degrees m over n that agrees to order m + n.

        By default they are as equal as the order allows. Degrees that the series cannot tell
        from rounding are dropped, so a rational function comes back in its lowest terms.
        """
        c = self._numbers("A Padé approximant")
        if n is None:
            n = self.order // 2 if m is None else self.order - m
        m = self.order - n if m is None else m
        if min(m, n) < 0 or m + n > self.order:
            raise ValueError(f"degrees {m} over {n} do not fit an expansion of order {self.order}")
        return Pade(self.x, *_pade(c[: m + n + 1], m, n))

    def __repr__(self) -> str:
        if not self._is_scalar() or type(plain(self.coefficients)) is Value:
            return f"<Taylor expansion of order {self.order} about {self.x}>"
        centre = plain(self.x)
        h = f"(x {'-' if centre > 0 else '+'} {abs(centre):.6g})" if centre else "x"
        power = lambda k: "" if k == 0 else f" {h}" if k == 1 else f" {h}^{k}"
        terms = [f"{c:.6g}{power(k)}" for k, c in enumerate(plain(self.coefficients)) if c]
        return " + ".join([*terms, f"O({power(self.order + 1)[1:]})"]).replace("+ -", "- ")


class Pade:
    """A ratio of two polynomials in the offset from `x`. It is called as a `Taylor` is."""

    def __init__(self, x: Any, numerator: np.ndarray, denominator: np.ndarray) -> None:
        self.x = x
        self.numerator = np.polynomial.Polynomial(numerator)
        self.denominator = np.polynomial.Polynomial(denominator)

    def __call__(self, offset: Any) -> Any:
        top, bottom = (list(p.coef) for p in (self.numerator, self.denominator))
        return _horner(top, operand(offset)) / _horner(bottom, operand(offset))

    def at(self, position: Any) -> Any:
        return self(operand(position) - self.x)

    def __repr__(self) -> str:
        return f"<Padé approximant about {self.x}: ({self.numerator}) / ({self.denominator})>"


def _pade(c: np.ndarray, m: int, n: int) -> tuple[np.ndarray, np.ndarray]:
    """The denominator is a null vector, found by SVD after the coefficients are levelled."""
    orders = np.flatnonzero(c)
    if not len(orders) or orders[0] > m:
        return np.zeros(1), np.ones(1)
    growth = np.polyfit(orders, np.log(np.abs(c[orders])), 1)[0] if len(orders) > 1 else 0.0
    scale = np.exp(growth * np.arange(len(c)))
    c = c / scale
    while True:
        index = np.arange(m + n + 1)[:, None] - np.arange(n + 1)
        toeplitz = np.where(index >= 0, c[index], 0.0)
        if n == 0:
            return toeplitz[:, 0] * scale[: m + 1], np.ones(1)
        _, sizes, rows = np.linalg.svd(toeplitz[m + 1 :])
        defect = int(np.count_nonzero(sizes <= 1e-14 * np.linalg.norm(c)))
        if not defect or m == 0:
            break
        m, n = m - min(defect, m), n - min(defect, m)
    bottom = rows[-1]
    common = np.argmax(np.abs(bottom) > 1e-14)  # a power of the offset that divides both
    top, bottom = (toeplitz[: m + 1] @ bottom)[common:], bottom[common:]
    return top * scale[: len(top)] / bottom[0], bottom * scale[: len(bottom)] / bottom[0]
