"""Scalar programs: built by tracing, differentiated by sweeps, and compiled by ``fado.codegen``."""

from fado.graph.loops import repeat
from fado.graph.nodes import CONDITIONS, OPERATORS, Graph, Node
from fado.graph.operation import Operation, Routine, Tangent, enclose
from fado.graph.roots import root
from fado.graph.sweeps import gradient, jacobian, push
from fado.graph.walk import dependents, fingerprint, frontier, inputs_of, ordered, size, substitute

__all__ = [
    "CONDITIONS",
    "OPERATORS",
    "Graph",
    "Node",
    "Operation",
    "Routine",
    "Tangent",
    "dependents",
    "enclose",
    "fingerprint",
    "frontier",
    "gradient",
    "inputs_of",
    "jacobian",
    "ordered",
    "push",
    "repeat",
    "root",
    "size",
    "substitute",
]
