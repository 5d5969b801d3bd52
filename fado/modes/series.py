"""Truncated Taylor series. A Value's `part` has the coefficients of orders 1 to n in front.

Linear steps treat the orders as a dual treats its directions, so only the others are here.
"""

from typing import Any

import numpy as np

from fado.core import linear
from fado.core.primitive import Args, Constant, Elementwise, Opaque, Params, Primitive
from fado.core.value import Value
from fado.modes.dual import Dual, fitted
from fado.modes.recurrences import Recurrences
from fado.rules.elementwise import add, divide, equal, multiply, negative, subtract, where


class Series(Dual):
    def __init__(self, order: int) -> None:
        super().__init__(order)
        self.order = order

    def coefficients(self, x: Any) -> Any:
        """Orders 0 to n along a leading axis; order 0 alone for a constant."""
        value = linear.reshape(x.primal if self.owns(x) else x, shape=(1, *x.shape))
        return linear.join([value, x.part]) if self.owns(x) else value

    def slope(self, x: Value) -> Any:
        *lower, first = list(x.part)
        for coefficient in reversed(lower):
            first = where(equal(coefficient, 0.0), first, coefficient)
        return first

    def elementwise(self, primitive: Elementwise, args: Args) -> Any:
        own = [x for x in args if self.owns(x)]
        if (
            primitive in (add, subtract, negative, where)
            or (primitive is multiply and len(own) == 1)
            or (primitive is divide and not self.owns(args[1]))
        ):
            return super().elementwise(primitive, args)
        primals = self.primals(args)
        out = primitive(*primals)
        nested = type(out) is Value or any(type(x.part) is Value for x in own)
        system = Recurrences(self.order, out.shape, nested)
        inputs = {id(x): system.argument(x.primal, self.aligned(x, out.ndim)) for x in own}
        y = primitive(*[inputs.get(id(x), x) for x in args])
        part = system.solve(y)
        if not primitive.regular:
            self.watch(primitive, primals, out, part)
        result = self.settled(args, out, part)
        if result.still is not None and not primitive.regular:
            result.part = where(result.still, 0.0, result.part)
        return result

    def contracted_part(self, args: Args, labels: linear.Labels) -> Any:
        if not all(map(self.owns, args)):
            return super().contracted_part(args, labels)
        a, b = map(self.coefficients, args)
        order = linear.fresh_label(labels)
        labels = order + labels[0], order + labels[1], labels[2]
        orders = range(1, self.order + 1)
        return linear.stack([linear.contract(a[: k + 1], b[k::-1], labels=labels) for k in orders])

    def opaque_part(self, primitive: Opaque, args: Args, out: Any, params: Params) -> Any:
        if primitive.series is not None:
            return primitive.series([self.coefficients(x) for x in args], **params)[1:]
        try:
            stand_in = Value(_Unavailable(), out) if primitive.uses_out else None
            return self._integrated(primitive, args, params, self.order, out, stand_in)
        except _ResultNeeded:
            part = None
            for order in range(1, self.order + 1):  # each pass gives the next the result's series
                part = self._integrated(primitive, args, params, order, out, part)
            return part

    def _integrated(
        self, primitive: Opaque, args: Args, params: Params, order: int, out: Any, known: Any
    ) -> Any:
        """The result's coefficients up to `order`, from the forward rule on shorter series."""
        tag = Series(order - 1)
        k = np.arange(1.0, order + 1)

        def series(value: Any, part: Any) -> Any:
            return Value(tag, value, part[: order - 1]) if order > 1 else value

        def rate(x: Value) -> Any:
            rates = x.part[:order] * k.reshape(-1, *[1] * x.ndim)
            return series(rates[0], rates[1:])

        if not primitive.uses_out:
            result = None
        elif order > 1 and type(known) is Value and type(known.tag) is _Unavailable:
            result = known
        else:
            result = series(out, known)
        points = [series(x.primal, x.part) if self.owns(x) else x for x in args]
        tangents = [rate(x) if self.owns(x) else None for x in args]
        pushed = fitted(primitive.jvp(tangents, result, *points, **params), out.shape, primitive)
        rates = tag.coefficients(pushed)
        if len(rates) < order:
            rates = linear.scatter(rates, index=(slice(1),), shape=(order, *out.shape))
        return rates / k.reshape(-1, *[1] * out.ndim)


class _ResultNeeded(Exception):
    pass


class _Unavailable(Constant):
    """Stands for a result whose series is not known yet, to learn whether a rule reads it."""

    constant = False

    def apply(self, primitive: Primitive, args: Args, params: Params) -> Any:
        raise _ResultNeeded
