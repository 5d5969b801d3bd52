"""Forward mode. A Value's `part` is its tangent, in one direction or along a leading axis."""

from typing import Any

import numpy as np

from fado.core import bulk, linear
from fado.core.errors import unsupported_error
from fado.core.primitive import Args, Elementwise, Linear, Opaque, Params, Primitive
from fado.core.value import Value, operand
from fado.modes.base import (
    Differentiator,
    arithmetic,
    evaluate_into,
    large_shape,
    probe_weights,
    sparse_mask,
)
from fado.rules.elementwise import MINUS_ONE, ONE, add, both, either, equal, subtract, where


class Dual(Differentiator):
    def __init__(self, directions: int | None = None) -> None:
        super().__init__()
        self.lead = () if directions is None else (directions,)

    def part_of(self, x: Any) -> Any:
        return x.part if self.owns(x) else np.zeros(self.lead + x.shape)[()]

    def aligned(self, x: Value, ndim: int) -> Any:
        """The part of `x`, ready to broadcast against a result with `ndim` axes."""
        missing = ndim - len(x.shape)
        if missing and self.lead:
            return linear.reshape(x.part, shape=self.lead + (1,) * missing + x.shape)
        return x.part

    def slope(self, x: Value) -> Any:
        return np.tensordot(probe_weights(0, *self.lead), x.part, 1)[()] if self.lead else x.part

    def elementwise(self, primitive: Elementwise, args: Args) -> Any:
        primals = [x.primal if type(x) is Value and x.tag is self else x for x in args]
        if primitive is where:
            return self._select(args, where(*primals))
        large = not self.lead and large_shape(primitive, primals)
        if large and (result := self._in_blocks(primitive, args, primals, large)) is not None:
            return result
        out = primitive(*primals)
        shape = out.shape
        tangent = None
        masked = False
        for x, rule in zip(args, primitive.partials):
            if type(x) is not Value or x.tag is not self:
                continue
            if rule is None:
                raise unsupported_error(f"{primitive.name} in its order")
            partial = rule(out, *primals)
            term = x.part if x.shape == shape else self.aligned(x, len(shape))
            if partial is MINUS_ONE:
                term = -term
            elif partial is not ONE:
                term = term * partial
            if not primitive.regular:
                self.watch(primitive, primals, out, partial)
            if x.still is not None:
                masked = True
                term = term if primitive.regular else where(x.still, 0.0, term)
            tangent = term if tangent is None else tangent + term
        if shape:
            tangent = linear.broadcast_to(tangent, self.lead + shape)
        if masked or self.overflowed:
            return self.settled(args, out, tangent)
        return Value(self, out, tangent)

    def _in_blocks(self, primitive: Elementwise, args: Args, primals: Args, shape: Any) -> Any:
        """The same for large arrays, or None unless they are plain and nothing is masked."""
        own = [(x, rule) for x, rule in zip(args, primitive.partials) if self.owns(x)]
        if self.overflowed or any(
            type(x.part) is Value or x.still is not None or rule is None for x, rule in own
        ):
            return None
        if primitive in (add, subtract) and len(own) == 2:
            parts = [x.part for x in args]
            return Value(self, *[arithmetic(primitive, each, shape) for each in (primals, parts)])
        if primitive is add or (primitive is subtract and self.owns(args[0])):
            tangent = linear.broadcast_to(own[0][0].part, shape)
            return Value(self, arithmetic(primitive, primals, shape), tangent)

        def block(results: Args, pieces: Args) -> None:
            (out, tangent), points = results, pieces[: len(args)]
            evaluate_into(out, primitive, points)
            first, *others = zip([rule(out, *points) for _, rule in own], pieces[len(args) :])
            np.multiply(*first, tangent)
            for partial, part in others:
                tangent += partial * part

        out, tangent = bulk.blockwise(block, [*primals, *[x.part for x, _ in own]], shape, 2)
        if not primitive.regular:
            self.watch(primitive, primals, out, tangent)
        return self.settled(args, out, tangent)

    def settled(self, args: Args, out: Any, part: Any) -> Value:
        """An elementwise result, with the entries marked that cannot move."""
        still: Any = np.True_
        for x in args:
            if self.owns(x):
                still = None if still is None or x.still is None else both(still, x.still)
        if self.overflowed and (saturated := self.saturated(args, out)) is not None:
            part = where(saturated, 0.0, part)
            still = saturated if still is None else either(still, saturated)
        return Value(self, out, part, None if still is None else _spread(still, out.shape))

    def _select(self, args: Args, out: Any) -> Value:
        condition, *branches = args
        parts = [self.aligned(x, out.ndim) if self.owns(x) else 0.0 for x in branches]
        stills = [(x.still if self.owns(x) else True) for x in branches]
        still = where(condition, *[False if mask is None else mask for mask in stills])
        part = linear.broadcast_to(where(condition, *parts), self.lead + out.shape)
        return Value(self, out, part, _spread(still, out.shape))

    def apply(self, primitive: Primitive, args: Args, params: Params) -> Any:
        primals = self.primals(args)
        out = primitive(*primals, **params)
        if isinstance(primitive, Opaque):
            return Value(self, out, self.opaque_part(primitive, args, out, params))
        if not isinstance(primitive, Linear):
            part = self.contracted_part(args, params["labels"])
        else:
            lifted = primitive.batched(*self.lead, **params) if self.lead else params
            part = primitive(*map(self.part_of, args), **lifted)
        return Value(self, out, part, self._still_after(primitive, args, params))

    def _still_after(self, primitive: Primitive, args: Args, params: Params) -> Any:
        own = [x for x in args if self.owns(x)]
        is_product = not isinstance(primitive, Linear)
        if is_product and (len(own) > 1 or own[0].still is None):
            return None
        if not is_product and not primitive.rearranges:  # type: ignore[attr-defined]
            return None
        padded = primitive is linear.scatter or (len(own) < len(args) and not is_product)
        if not padded and all(x.still is None for x in own):
            return None
        moving = [
            where(x.still, 0.0, 1.0)
            if self.owns(x) and x.still is not None
            else np.broadcast_to(float(self.owns(x) or is_product), x.shape)
            for x in args
        ]
        return sparse_mask(equal(primitive(*moving, **params), 0.0))

    def contracted_part(self, args: Args, labels: linear.Labels) -> Any:
        (a, b), (left, right, out) = self.primals(args), labels
        lead = linear.fresh_label(labels) if self.lead else ""
        terms = []
        if self.owns(args[0]):
            terms.append(linear.contract(args[0].part, b, labels=(lead + left, right, lead + out)))
        if self.owns(args[1]):
            terms.append(linear.contract(a, args[1].part, labels=(left, lead + right, lead + out)))
        return terms[0] if len(terms) == 1 else terms[0] + terms[1]

    def opaque_part(self, primitive: Opaque, args: Args, out: Any, params: Params) -> Any:
        primals = self.primals(args)
        parts = [x.part if self.owns(x) else None for x in args]

        def push(tangents: list[Any], shape: tuple[int, ...]) -> Any:
            tangent = primitive.jvp(
                tangents, out if primitive.uses_out else None, *primals, **params
            )
            return fitted(tangent, shape, primitive)

        if not self.lead or primitive.broadcasts:
            return push(parts, self.lead + out.shape)
        rows = ([None if part is None else part[i] for part in parts] for i in range(*self.lead))
        return linear.stack([push(row, out.shape) for row in rows])


def fitted(derivative: Any, shape: tuple[int, ...], primitive: Primitive) -> Any:
    """What a rule returned, as an operand of the shape that it must have."""
    derivative = operand(derivative)
    if type(derivative) is Value and derivative.tag.constant:
        derivative = derivative.primal
    if derivative.shape not in (shape, ()):
        raise ValueError(
            f"a derivative rule of {primitive.name} gave shape {derivative.shape}, not {shape}"
        )
    return linear.broadcast_to(derivative, shape)


def _spread(mask: Any, shape: tuple[int, ...]) -> Any:
    return None if sparse_mask(mask) is None else linear.broadcast_to(mask, shape)
