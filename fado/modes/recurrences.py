"""Taylor coefficients of any elementwise primitive, from its first derivative alone.

y = f(u) obeys y' = f'(u) u', so y's coefficient of order k needs f'(u) only below order k. The
rule table's partials are run once on placeholders, which yields a small system of such equations
(sin brings in cos, which brings back sin). It is then advanced one order at a time, at a cost of
n squared. Coefficients stand in an array, or in a list where they are themselves Values.
"""

import collections
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fado.core import linear
from fado.core.errors import unsupported_error
from fado.core.primitive import Args, Elementwise, Interpreter, lean
from fado.core.value import Value, plain
from fado.rules.elementwise import add, divide, multiply, negative, power, square, subtract, where

Step = Callable[[int], None]


def _dot_arrays(a: np.ndarray, b: np.ndarray) -> Any:
    return np.einsum("i...,i...->...", a, b)


def _dot_lists(a: list[Any], b: list[Any]) -> Any:
    return functools.reduce(operator.add, map(operator.mul, a, b))


class Recurrences(Interpreter):
    """A placeholder's `primal` is its value, and its `part` holds all its coefficients."""

    def __init__(self, degree: int, shape: tuple[int, ...], nested: bool) -> None:
        super().__init__()
        self.degree, self.shape, self.nested = degree, shape, nested
        self.dot: Any = _dot_lists if nested else _dot_arrays if shape else np.ndarray.dot
        self.known: dict[Any, tuple[Value, Args]] = {}
        self.steps: list[Step] = []
        self.given: set[int] = set()
        self.rates: dict[int, Any] = {}
        self.pending: collections.deque[Any] = collections.deque()
        self.depth = 0

    def lean(self, x: Value) -> Any:
        return lean(x.primal)

    def _placeholder(self, value: Any) -> Value:
        count = self.degree + 1
        store = [np.float64(0.0)] * count if self.nested else np.zeros((count, *self.shape))
        store[0] = value
        return Value(self, value, store)

    def argument(self, value: Any, higher: Any) -> Value:
        x = self._placeholder(value)
        x.part[1:] = list(higher) if self.nested else higher
        self.given.add(id(x.part))
        return x

    def solve(self, y: Value) -> Any:
        """The coefficients of `y` from order 1 up."""
        while self.pending:
            self.depth, primitive, out, args, terms = self.pending.popleft()
            if self.depth <= self.degree:  # deeper equations only feed higher orders
                terms += self._chain(primitive, out, args)
        for k in range(1, self.degree + 1):
            for step in self.steps:
                step(k)
        if not self.nested:
            return y.part[1:]
        return linear.stack([linear.broadcast_to(c, self.shape) for c in y.part[1:]])

    def _owns(self, x: Any) -> bool:
        return type(x) is Value and x.tag is self

    def elementwise(self, primitive: Elementwise, args: Args) -> Any:
        key = (primitive, *[x if isinstance(x, float) else (id(x),) for x in args])
        if key not in self.known:
            self.known[key] = self._define(primitive, args), args  # holding args keeps ids unique
        return self.known[key][0]

    def _define(self, primitive: Elementwise, args: Args) -> Value:
        if primitive is square:
            return multiply(args[0], args[0])
        p = args[-1]
        if primitive is power and isinstance(p, float) and p >= 1 and p.is_integer():
            return self._product_power(args[0], int(p))  # needs no division by the base
        out = self._placeholder(primitive(*[x.primal if self._owns(x) else x for x in args]))
        own = [self._owns(x) for x in args]
        y, dot = out.part, self.dot
        a, b = [x.part if mine else x for x, mine in ((args[0], own[0]), (args[-1], own[-1]))]
        new: Callable[[int], Any]
        if primitive is multiply and all(own):
            if {id(a), id(b)} <= self.given and not (self.nested or self.shape):
                y[1:] = np.convolve(a, b)[1 : len(y)]
                self.given.add(id(y))
                return out
            new = lambda k: dot(a[: k + 1], b[k::-1])
        elif primitive is divide and own[1]:
            top, bottom = a if own[0] else [0.0] * len(y), b[0]
            new = lambda k: (top[k] - dot(y[:k], b[k:0:-1])) / bottom
        elif primitive in (add, subtract, negative, multiply, divide, where):
            return self._linear(primitive, args, own, out)
        else:
            terms: list[tuple[Any, Any]] = []
            self.pending.append((self.depth + 1, primitive, out, args, terms))
            rates = [self._rate(x.part) for x in args if self._owns(x)]
            new = functools.partial(self._integral, rates, terms)

        def step(k: int) -> None:
            y[k] = new(k)

        self.steps.append(step)
        return out

    def _linear(self, primitive: Elementwise, args: Args, own: list[bool], out: Value) -> Value:
        """Each order on its own. Constants that are added or selected vanish above order 0."""
        scales = primitive in (multiply, divide)
        fixed = [x if scales or rule is None else 0.0 for x, rule in zip(args, primitive.partials)]
        sources = [(x.part, None) if m else (None, c) for x, m, c in zip(args, own, fixed)]
        function, y = primitive if self.nested else primitive.impl, out.part

        def step(k: Any) -> None:
            y[k] = function(*[c if store is None else store[k] for store, c in sources])

        if not self.nested and all(s is None or id(s) in self.given for s, _ in sources):
            step(slice(1, None))
            self.given.add(id(y))
        else:
            self.steps.append(step)
        return out

    def _rate(self, u: Any) -> Any:
        """k u[k], the coefficients of u's derivative, shifted by one order."""
        if id(u) in self.rates:
            return self.rates[id(u)]
        if id(u) in self.given and not self.nested:
            rate = (u.T * np.arange(len(u))).T
        else:
            rate = u.copy()

            def step(k: int) -> None:
                rate[k] = float(k) * u[k]

            self.steps.append(step)
        return self.rates.setdefault(id(u), rate)

    def _integral(self, rates: list[Any], terms: list[Any], k: int) -> Any:
        total: Any = np.float64(0.0)
        for rate, (partial, varies) in zip(rates, terms):
            if varies:
                total = total + self.dot(rate[1 : k + 1], partial[k - 1 :: -1])
            else:
                total = total + rate[k] * partial
        return total / k

    def _chain(self, primitive: Elementwise, out: Value, args: Args) -> list[tuple[Any, bool]]:
        rules = list(primitive.partials)
        if primitive is power and self._may_divide(*args):
            rules[0] = lambda out, x, p: p * out / x  # closes the system: x**(p-1) would go on
        if any(rule is None and self._owns(x) for rule, x in zip(rules, args)):
            raise unsupported_error(f"{primitive.name} in its order")
        partials = [rule(out, *args) for rule, x in zip(rules, args) if self._owns(x)]
        return [(p.part, True) if self._owns(p) else (p, False) for p in partials]

    def _may_divide(self, base: Any, exponent: Any) -> bool:
        base, exponent = plain(base), plain(exponent)
        if type(base) is Value or type(exponent) is Value:
            return self.degree > 4
        return not np.any((base == 0) | ((exponent >= 0) & (exponent % 1 == 0) & (abs(base) < 1)))

    def _product_power(self, x: Value, n: int) -> Value:
        if n == 1:
            return x
        half = self._product_power(x, n // 2)
        even = multiply(half, half)
        return multiply(even, x) if n % 2 else even
