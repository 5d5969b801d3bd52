"""Derivatives of a graph: its calls are made again, on the values of either mode."""

import math
from typing import Any

import numpy as np

from fado.core import linear
from fado.core.primitive import unwrap
from fado.core.value import Value, plain
from fado.function.nodes import Node, Plan, clock
from fado.modes.base import defined, sparse_mask, suspects
from fado.modes.dual import Dual
from fado.modes.reverse import Reverse, pull
from fado.transforms.products import quietly

Shape = tuple[int, ...]

MAX_ENTRIES = 2**28


def identity(shape: Shape) -> Any:
    """The derivative of an array in itself."""
    size = math.prod(shape)
    if size**2 > MAX_ENTRIES:
        raise ValueError(
            f"a full Jacobian with {size:,} directions is too large; choose the other mode, or "
            "one direction with set_derivative"
        )
    return np.eye(size).reshape(shape + shape)[()]


def _numbers(x: Any) -> Any:
    if type(x) is Value:
        return plain(x)
    if isinstance(x, tuple | list):
        items = map(_numbers, x)
        return x._make(items) if hasattr(x, "_make") else type(x)(items)
    return x


def _replay(plan: Plan, inputs: list[Any], tag: Dual | Reverse) -> dict[Node, Any]:
    """Run the plan and store its values. Each result has a derivative of its own."""
    tape = tag.tape if isinstance(tag, Reverse) else None
    taken = set() if tape is None else set(range(len(tape)))

    def keep(node: Node, out: Any) -> Any:
        if type(out) is Value and out.tag is tag:
            links = out.links
            if tape is not None:
                if out.part in taken:  # the call handed back an argument
                    out = out + 0.0
                taken.add(out.part)
            # The square of a norm bypasses the norm, and so the norm's own derivative, which is
            # right only at zero. That is also the one place where it matters.
            out.links = links if links and "square" in links and not out.primal.any() else None
            node._value = out.primal
        else:
            out = unwrap(out)
            node._value = _numbers(out)
            if tape is not None and isinstance(out, tuple | list):  # one may be made from another
                taken.update(y.part for y in out if tag.owns(y))
        node._current = clock.changed
        return out

    suspects.step, clock.changed = None, clock.tick()
    try:
        return plan.replay(inputs, keep)
    except BaseException:
        tag.expire()
        raise


@quietly
def push_tangents(plan: Plan, seeds: dict[Node, Any], extra: Shape) -> dict[Node, Any]:
    """Every node's tangent. Each has the node's axes, then `extra`, as the sources' seeds do."""
    count = math.prod(extra)
    tag = Dual(count if extra else None)

    def dual(value: Any, seed: Any) -> Value:
        if extra:
            seed = np.moveaxis(seed.reshape(*value.shape, count), -1, 0)
        return Value(tag, value, seed, sparse_mask(~seed.any(0) if extra else seed == 0))

    values = zip(plan.sources, plan.start())
    results = _replay(plan, [dual(v, seeds[x]) if x in seeds else v for x, v in values], tag)
    tangents = {}
    for node, y in results.items():
        if tag.owns(y):
            tangents[node] = (
                np.moveaxis(y.part, 0, -1).reshape(y.shape + extra) if extra else y.part
            )
        elif not isinstance(y, tuple | list):
            tangents[node] = _zeros(np.shape(y) + extra)
    tag.expire()
    return tangents


class Tape:
    """One evaluation of a plan, which can be swept any number of times."""

    @quietly
    def __init__(self, plan: Plan) -> None:
        tag = Reverse()
        self._steps = tag.tape
        inputs = [tag.variable(x) if _is_float(x) else x for x in plan.start()]
        results = _replay(plan, inputs, tag)
        self._places = {node: y.part for node, y in results.items() if tag.owns(y)}
        self._constant = [
            node for node, y in results.items() if not isinstance(y, Value | tuple | list)
        ]
        tag.expire()

    @quietly
    def pull(self, seeds: dict[Node, Any], extra: Shape) -> dict[Node, Any]:
        """Every node's cotangent. Each has `extra`, then the node's axes, as the seeds do."""
        for target in seeds:
            defined(0.0, target._value)
        places = list(self._places.values())
        seeded = [(self._places[y], seed) for y, seed in seeds.items() if y in self._places]
        rows = [
            pull(self._steps, [(place, seed[row]) for place, seed in seeded], places)
            for row in np.ndindex(extra)
        ]
        cotangents = {x: _zeros(extra + np.shape(x._value)) for x in self._constant}
        if not extra:
            return cotangents | dict(zip(self._places, rows[0]))
        for i, node in enumerate(self._places):
            cotangents[node] = np.reshape([row[i] for row in rows], extra + node._value.shape)
        return cotangents


def _is_float(x: Any) -> bool:
    return getattr(x, "dtype", None) == np.float64


def _zeros(shape: Shape) -> Any:
    return linear.broadcast_to(np.float64(0.0), shape)
