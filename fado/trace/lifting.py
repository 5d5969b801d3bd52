"""Applies a piece of graph to Values that carry derivatives, as one differentiable function."""

from typing import Any

import numpy as np

from fado.core import Opaque, Value
from fado.graph import Node, gradient, push, substitute
from fado.trace.tracer import Tracer


def lift(tracer: Tracer, outputs: Any, arguments: list[tuple[np.ndarray, Any]]) -> Value:
    """The array of ``outputs``, with each array of inputs replaced by its Value."""
    inputs, values = [x for x, _ in arguments], [x for _, x in arguments]
    anchor = tracer.wrap(0.0)  # brings the call to the tracer even if no value is traced
    return _piece(anchor, *values, inputs=inputs, outputs=np.array(outputs, object))


def _shaped(nodes: list[Node], like: np.ndarray) -> np.ndarray:
    return np.array(nodes, object).reshape(like.shape)


def _expand(anchor: Value, *values: Any, inputs: Any, outputs: np.ndarray) -> Value:
    tracer = anchor.tag
    pairs = {x: n for xs, v in zip(inputs, values) for x, n in zip(xs.flat, tracer.nodes(v).flat)}
    return tracer.wrap(_shaped(substitute(outputs.flat, pairs), outputs))


def _jvp(tangents: Any, out: Any, anchor: Value, *values: Any, inputs: Any, outputs: Any) -> Value:
    tracer = anchor.tag
    moving = [
        (xs, tracer.graph.inputs(xs.shape), t)
        for xs, t in zip(inputs, tangents[1:])
        if t is not None
    ]
    seeds = {x: {0: seed} for xs, seeds, _ in moving for x, seed in zip(xs.flat, seeds.flat)}
    moved = [t.get(0, tracer.graph.zero) for t in push(outputs.flat, seeds)]
    arguments = [*zip(inputs, values), *((seeds, t) for _, seeds, t in moving)]
    return lift(tracer, _shaped(moved, outputs), arguments)


def _vjp(
    cotangent: Any, wanted: Any, out: Any, anchor: Value, *values: Any, inputs: Any, outputs: Any
) -> list[Any]:
    tracer = anchor.tag
    weights = tracer.graph.inputs(outputs.shape)
    total, arguments = np.sum(weights * outputs), [*zip(inputs, values), (weights, cotangent)]
    cotangents = [
        lift(tracer, _shaped(gradient(total, xs.flat), xs), arguments) if want else None
        for xs, want in zip(inputs, wanted[1:])
    ]
    return [None, *cotangents]


_piece = Opaque("a loop", _expand, _jvp, _vjp, expand=_expand)
