"""Operations with several results, which bring their own machine code and derivatives."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from fado.graph.nodes import Graph, Node
from fado.graph.walk import fingerprint, frontier, size, substitute

Tangent = dict[Any, Node]  # a derivative in each direction in which it is not known to be zero


class Operation:
    """What ``Graph.call`` applies. An instance belongs to no graph.

    A subclass sets ``key``, which with the package's source determines the operation, and
    ``results``, their number. It defines ``emit``, and either ``partials`` or ``push``.
    """

    key: str
    results: int
    size = 1

    def emit(self, k: Any, args: list[Any], wanted: list[int]) -> Sequence[Any]:
        """Registers for the ``wanted`` results, from float64 registers of one width."""
        raise NotImplementedError

    def partials(self, call: Node, active: list[int]) -> list[Tangent]:
        """For each result, its derivatives in the ``active`` arguments, by their position.

        A derivative ``select(c, p, 0)`` passes nothing on where ``c`` fails, not even NaN.
        """
        seeds = [{i: call.graph.one} if i in active else {} for i in range(len(call.args))]
        return self.push(call, seeds)

    def push(self, call: Node, tangents: list[Tangent]) -> list[Tangent]:
        """The results' tangents from the arguments'. Used when directions are few."""
        raise NotImplementedError

    @classmethod
    def prepare(cls, ys: list[Node], xs: Sequence[Node]) -> list[Node]:
        """Called before ``ys`` that use this class are differentiated, for rules that span steps.

        Returns nodes of equal value, which are differentiated instead.
        """
        return ys


class Routine:
    """A function of its own inputs, in a graph of its own."""

    def __init__(self, inputs: Sequence[Node], outputs: Sequence[Node]) -> None:
        self.graph = Graph()
        self.inputs = [self.graph.input() for _ in inputs]
        self.outputs = substitute(outputs, dict(zip(inputs, self.inputs)), self.graph)

    @cached_property
    def key(self) -> str:
        return fingerprint(self.outputs, self.inputs)

    @cached_property
    def size(self) -> int:
        return size(self.outputs)

    def __call__(self, graph: Graph, args: Sequence[Node]) -> list[Node]:
        """The outputs, written out in ``graph``."""
        return substitute(self.outputs, dict(zip(self.inputs, args, strict=True)), graph)


def enclose(variables: Sequence[Node], outputs: Sequence[Node]) -> tuple[Routine, list[Node]]:
    """``outputs`` as a routine of ``variables`` and of their frontier, which is returned too."""
    captured = frontier(outputs, variables)
    return Routine([*variables, *captured], outputs), captured
