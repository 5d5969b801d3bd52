"""The one table of derivative rules, applied to nodes."""

import importlib

import numpy as np

from fado.graph.nodes import Node
from fado.rules import ELEMENTWISE

_PIECEWISE_CONSTANT = frozenset({"floor", "ceil", "trunc", "rint", "sign"})
# Where these stay finite although their argument has overflowed, as in 1 / (1 + exp(800)), they
# are flat, whatever the chain rule makes of the infinity.
_SATURATING = {("divide", 1), *((op, 0) for op in ("arctan", "tanh", "exp", "expm1", "power"))}


def _may_overflow(x: Node, depth: int) -> bool:
    if x.op in ("add", "subtract", "multiply", "negative", "power", "sqrt"):
        return depth > 0 and any(_may_overflow(arg, depth - 1) for arg in x.args)
    return x.op in ("exp", "expm1", "sinh", "cosh")


def partial(node: Node, position: int) -> Node:
    """The derivative of an elementwise node in one of its arguments."""
    g, op = node.graph, node.op
    slope = g.slopes.get((node, position))
    if slope is None:
        if op in _PIECEWISE_CONSTANT:
            slope = g.zero
        elif op == "variable":
            slope = g.one
        elif op == "absolute":
            slope = g.select(node.args[0] < 0, -g.one, g.one)
        else:
            if op not in ELEMENTWISE:
                importlib.import_module("fado.rules.special")
            args = [x if x.value is None else np.float64(x.value) for x in node.args]
            with np.errstate(all="ignore"):
                slope = g.node(ELEMENTWISE[op].partials[position](node, *args))
        if (op, position) in _SATURATING and _may_overflow(node.args[position], 4):
            slope = g.select(
                g.apply("isinf", node.args[position]) & (abs(node) < np.inf), g.zero, slope
            )
        g.slopes[node, position] = slope
    return slope
