"""Reverse mode. A Value's `part` is its place on a flat tape, which a loop sweeps backwards."""

import math
import operator
from typing import Any

import numpy as np

from fado.core import bulk, linear
from fado.core.errors import unsupported_error
from fado.core.primitive import Args, Elementwise, Linear, Opaque, Params, Primitive
from fado.core.value import Value, plain, snapshot
from fado.modes.base import (
    ARITHMETIC,
    Differentiator,
    arithmetic,
    evaluate_into,
    has_nan,
    large_shape,
    probe_weights,
)
from fado.modes.dual import Dual, fitted
from fado.rules.elementwise import MINUS_ONE, ONE, equal, less, where

# A step is (primitive, shape, parents, data), and a parent is (place, shape, detail).
#   an input:     no primitive; data is its first component of the probe direction
#   elementwise:  detail is the partial; data is the saturated mask, or None
#   any other:    detail is the argument's position; data is what its rule needs
Step = tuple[Any, tuple[int, ...], Any, Any]


class Reverse(Differentiator):
    def __init__(self) -> None:
        super().__init__()
        self.tape: list[Step] = []
        self._inputs = 0
        self._slopes: list[Any] = []

    def variable(self, x: Any) -> Value:
        place = self._record((None, x.shape, (), self._inputs))
        self._inputs += math.prod(x.shape)
        return Value(self, x, place)

    def _record(self, step: Step) -> int:
        tape = self.tape
        tape.append(step)
        place = len(tape) - 1
        while tape[place] is not step:  # another thread has recorded in between
            place -= 1
        return place

    def elementwise(self, primitive: Elementwise, args: Args) -> Any:
        if primitive is where:
            return self.apply(primitive, args, {})
        primals = [x.primal if type(x) is Value and x.tag is self else x for x in args]
        large = large_shape(primitive, primals)
        if large and primitive not in ARITHMETIC:
            out, rules = self._in_blocks(primitive, args, primals, large)
        else:
            out = arithmetic(primitive, primals, large) if large else primitive(*primals)
            rules = primitive.partials
        parents = []
        for x, rule in zip(args, rules):
            if type(x) is Value and x.tag is self:
                if rule is None:
                    raise unsupported_error(f"{primitive.name} in its order")
                partial = rule(out, *primals)
                if not primitive.regular:
                    self.watch(primitive, primals, out, partial)
                if type(partial) is not np.float64 and (partial is args[0] or partial is args[-1]):
                    partial = snapshot(partial)  # a constant, which its owner may yet change
                parents.append((x.part, x.shape, partial))
        saturated = self.saturated(args, out) if self.overflowed else None
        return Value(self, out, self._record((primitive, out.shape, tuple(parents), saturated)))

    def _in_blocks(self, primitive: Elementwise, args: Args, primals: Args, shape: Any) -> Any:
        """The result for large arrays, and rules that hand over partials found along with it."""
        wanted = [rule for x, rule in zip(args, primitive.partials) if self.owns(x) and rule]

        def block(results: Args, points: Args) -> None:
            evaluate_into(results[0], primitive, points)
            for partial, rule in zip(results[1:], wanted):
                partial[...] = rule(results[0], *points)

        out, *partials = bulk.blockwise(block, primals, shape, 1 + len(wanted))
        return out, [rule and (lambda *_: partials.pop(0)) for rule in primitive.partials]

    def apply(self, primitive: Primitive, args: Args, params: Params) -> Any:
        primals = self.primals(args)
        out = primitive(*primals, **params)
        parents = [(x.part, x.shape, i) for i, x in enumerate(args) if x is not primals[i]]
        data: Any
        if primitive is where:
            data = snapshot(args[0])
        elif isinstance(primitive, Linear):
            data = params, [x.shape for x in args]
        else:
            kept = [x.primal if self.owns(x) else snapshot(x) for x in args]
            data = params, kept, out if getattr(primitive, "uses_out", False) else None
        return Value(self, out, self._record((primitive, out.shape, parents, data)))

    def assign_in_place(self, x: Value, index: linear.Index, new: Any) -> bool:
        (numbers,) = self.primals([new])
        if type(numbers) is Value:
            return False
        x.primal[index] = numbers
        parents = [(y.part, y.shape, i) for i, y in enumerate((x, new)) if self.owns(y)]
        x.part = self._record(
            (linear.assign, x.shape, parents, ({"index": index}, [x.shape, new.shape]))
        )
        return True

    def slope(self, x: Value) -> Any:
        """Only a tie asks for this, so the tape is run forwards then, and once.

        It keeps its outer derivatives, which decide where a kink is only touched.
        """
        for step in self.tape[len(self._slopes) : x.part + 1]:
            self._slopes.append(_pushed(step, self._slopes))
        return self._slopes[x.part]

    def expire(self) -> None:
        del self.tape, self._slopes
        super().expire()


def _pushed(step: Step, slopes: list[Any]) -> Any:
    primitive, shape, parents, data = step
    if primitive is None:
        return probe_weights(data, math.prod(shape)).reshape(shape)[()]
    if type(primitive) is Elementwise and primitive is not where:
        total = sum(partial * slopes[place] for place, _, partial in parents)
        return linear.broadcast_to(total, shape)
    if primitive is where:
        args = [data, np.zeros(shape), np.zeros(shape)]
    elif isinstance(primitive, Linear):
        args = [np.zeros(each) for each in data[1]]
    else:
        args = list(data[1])
    dual = Dual()
    for place, _, i in parents:
        args[i] = Value(dual, args[i], linear.broadcast_to(slopes[place], args[i].shape))
    return primitive(*args, **({} if primitive is where else data[0])).part


def pull(tape: list[Step], seeds: list[tuple[int, Any]], places: list[int]) -> list[Any]:
    """The cotangents at `places`, given those at some results."""
    if all(_is_known(seed) for _, seed in seeds):
        cotangents = _Sweep(tape).run(seeds, places)
        if not any(map(_may_hold_nan, cotangents)):
            return cotangents
    return _CarefulSweep(tape).run(seeds, places)


_place = operator.itemgetter(0)


def _is_known(x: Any) -> bool:
    return type(x) is not Value or (isinstance(x.tag, Dual) and _is_known(x.primal))


def _may_hold_nan(x: Any) -> bool:
    if type(x) is not Value:
        return has_nan(x)
    return not isinstance(x.tag, Dual) or _may_hold_nan(x.primal) or _may_hold_nan(x.part)


class _Sweep:
    def __init__(self, tape: list[Step]) -> None:
        self.tape = tape
        self.cotangents: list[Any] = [None] * len(tape)
        self.owned: set[int] = set()  # places whose arrays nothing else refers to

    def run(self, seeds: list[tuple[int, Any]], places: list[int]) -> list[Any]:
        for place, seed in seeds:
            self.add(place, seed)
        tape, cotangents, wanted = self.tape, self.cotangents, set(places)
        for place in range(max(seeds, key=_place)[0] if seeds else -1, -1, -1):
            cotangent = cotangents[place]
            if cotangent is not None:
                primitive, shape, parents, data = tape[place]
                if primitive is not None:
                    if place in wanted:
                        self.owned.discard(place)
                    else:
                        cotangents[place] = None
                    self.step(place, cotangent, primitive, shape, parents, data)
        return [
            np.zeros(tape[p][1])[()] if cotangents[p] is None else cotangents[p] for p in places
        ]

    def add(self, place: int, term: Any, fresh: bool = False) -> None:
        total = self.cotangents[place]
        if total is None:
            self.cotangents[place] = term
        elif place in self.owned and type(term) is np.ndarray:
            total += term
            return
        else:
            term = self.cotangents[place] = total + term
            fresh = True
        if fresh and type(term) is np.ndarray and term.flags.writeable:
            self.owned.add(place)
        elif total is not None:
            self.owned.discard(place)

    def step(
        self, place: int, ct: Any, primitive: Any, shape: Any, parents: Any, data: Any
    ) -> None:
        if type(primitive) is Elementwise and primitive is not where:
            large = type(ct) is np.ndarray and ct.size >= bulk.LARGE
            for parent, its_shape, partial in parents:
                if partial is ONE:
                    term = ct
                elif large and type(partial) is not Value:
                    term = _large_product(ct, partial, place in self.owned and len(parents) == 1)
                else:
                    term = -ct if partial is MINUS_ONE else ct * partial
                if its_shape != shape:
                    term = linear.sum_to(term, its_shape)
                fresh = term is not ct or (len(parents) == 1 and place in self.owned)
                self.add(parent, term, fresh and its_shape == shape)
        elif primitive is linear.getitem and type(ct) is not Value:
            self._add_at(parents[0][0], parents[0][1], data[0]["index"], ct)
        elif primitive is linear.assign and place in self.owned and parents[0][2] == 0:
            index = data[0]["index"]
            for parent, _, _ in parents[1:]:
                self.add(parent, ct[index].copy())
            ct[index] = 0.0
            self.add(parents[0][0], ct, fresh=True)
        else:
            for (parent, _, position), term in zip(parents, _pulled(ct, primitive, parents, data)):
                copied = primitive is linear.assign and position == 0
                self.add(parent, term, copied or primitive is linear.contract)

    def _add_at(self, place: int, shape: Any, index: Any, term: Any) -> None:
        """In place, so that reading n entries one at a time costs n, not n squared."""
        total = self.cotangents[place]
        if type(total) is Value or not shape:
            return self.add(place, linear.scatter(term, index=index, shape=shape)[()])
        if place not in self.owned:
            start, total = total, bulk.empty(shape)
            total[...] = 0.0 if start is None else start
            self.cotangents[place] = total
            self.owned.add(place)
        linear.add_at(total, index, term)


def _large_product(ct: np.ndarray, partial: Any, in_place: bool) -> np.ndarray:
    if np.ndim(partial) == 0 and not any(ct.strides):  # a sum's cotangent stays one number
        return np.broadcast_to(ct.flat[0] * partial, ct.shape)
    return np.multiply(ct, partial, ct if in_place else bulk.empty(ct.shape))


def _pulled(ct: Any, primitive: Any, parents: Any, data: Any) -> list[Any]:
    """The parents' cotangents, for any step but a smooth elementwise one."""
    if primitive is where:
        masked = lambda i: where(data, ct, 0.0) if i == 1 else where(data, 0.0, ct)
        return [linear.sum_to(masked(i), shape) for _, shape, i in parents]
    params, args = data[:2]
    if isinstance(primitive, Linear):
        return [primitive.transpose(ct, i, args, **params) for _, _, i in parents]
    if not isinstance(primitive, Opaque):
        return [_contracted(ct, args[1 - i], i, params["labels"]) for _, _, i in parents]
    wanted = [any(i == position for _, _, position in parents) for i in range(len(args))]
    if primitive.vjp is not None:
        terms = primitive.vjp(ct, wanted, data[2], *args, **params)
        return [fitted(0.0 if terms[i] is None else terms[i], s, primitive) for _, s, i in parents]
    inner = Reverse()  # the forward rule is linear in the tangents, so its sweep is its transpose
    tangents = [inner.variable(np.zeros(x.shape)[()]) if w else None for x, w in zip(args, wanted)]
    pushed = fitted(primitive.jvp(tangents, data[2], *args, **params), ct.shape, primitive)
    if type(offset := plain(pushed)) is not Value and np.any(np.abs(offset) > 0):
        raise ValueError(f"the jvp of {primitive.name} must be linear in its tangents")
    seeds = [(pushed.part, ct)] if inner.owns(pushed) else []
    return pull(inner.tape, seeds, list(range(len(parents))))


def _contracted(ct: Any, other: Any, position: int, labels: linear.Labels) -> Any:
    if position == 0:
        return linear.contract(ct, other, labels=(labels[2], labels[1], labels[0]))
    return linear.contract(other, ct, labels=(labels[0], labels[2], labels[1]))


class _CarefulSweep(_Sweep):
    """Also tracks which entries can reach a result, and keeps the others' NaN out of it.

    `reach` counts, for each entry, the paths that are open. It is swept like a cotangent.
    """

    def run(self, seeds: list[tuple[int, Any]], places: list[int]) -> list[Any]:
        self.reach = _Sweep(self.tape)
        for place, seed in seeds:
            known = type(seed) is not Value
            self.reach.add(place, 1.0 * (seed != 0) if known else np.ones(seed.shape)[()])
        return super().run(seeds, places)

    def step(
        self, place: int, ct: Any, primitive: Any, shape: Any, parents: Any, data: Any
    ) -> None:
        reach = where(less(0.0, self.reach.cotangents[place]), 1.0, 0.0)
        self.reach.cotangents[place] = None
        if type(reach) is not Value and not reach.any():
            return
        if type(primitive) is Elementwise and primitive is not where:
            reach = reach if data is None else where(data, 0.0, reach)
            terms = [linear.sum_to(_masked(reach, ct * p), s) for _, s, p in parents]
            reaches = [linear.sum_to(reach, s) for _, s, _ in parents]
        elif primitive is where or getattr(primitive, "rearranges", False):
            super().step(place, ct, primitive, shape, parents, data)
            return self.reach.step(place, reach, primitive, shape, parents, data)
        elif primitive is linear.contract:
            labels, args = data[0]["labels"], data[1]
            used = [_contracted(reach, np.ones(args[1 - i].shape), i, labels) for i in (0, 1)]
            data = data[0], [_masked(*pair) for pair in zip(used, args)]
            terms, reaches = _pulled(ct, primitive, parents, data), [used[i] for *_, i in parents]
        else:
            reaches = [linear.broadcast_to(np.sum(reach), s) for _, s, _ in parents]
            terms = list(map(_masked, reaches, _pulled(ct, primitive, parents, data)))
        for (parent, _, _), term, its_reach in zip(parents, terms, reaches):
            self.add(parent, term)
            self.reach.add(parent, its_reach)


def _masked(reach: Any, x: Any) -> Any:
    return x if type(reach) is not Value and reach.all() else where(equal(reach, 0.0), 0.0, x)
