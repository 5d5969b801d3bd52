"""The one table of derivative rules, applied to nodes."""

import importlib

import numpy as np

from fado.graph.nodes import Node
from fado.rules import ELEMENTWISE

_PIECEWISE_CONSTANT = frozenset({"floor", "ceil", "trunc", "rint", "sign"})


def partial(node: Node, position: int) -> Node:
    """The derivative of an elementwise node in one of its arguments."""
    g, op = node.graph, node.op
    slope = g.slopes.get((node, position))
    if slope is None:
        if op in _PIECEWISE_CONSTANT:
            slope = g.zero
        elif op == "absolute":
            slope = g.select(node.args[0] < 0, -g.one, g.one)
        else:
            if op not in ELEMENTWISE:
                importlib.import_module("fado.rules.special")
            args = [x if x.value is None else np.float64(x.value) for x in node.args]
            with np.errstate(all="ignore"):
                slope = g.node(ELEMENTWISE[op].partials[position](node, *args))
        g.slopes[node, position] = slope
    return slope
