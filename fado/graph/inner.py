"""Derivatives of a function of nodes, taken while a larger graph is still being built."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from fado.graph.nodes import Graph, Node
from fado.graph.sweeps import gradient, jacobian, push
from fado.graph.ties import settle_ties
from fado.graph.walk import substitute


class InnerDerivatives:
    """Marks arguments as variables, and later differentiates results in them."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self._count = graph, 0
        self._gradient: tuple[list[Node], list[Node]] = [], []  # the last one, and where
        self._varying: list[Sequence[Node]] = []

    @contextmanager
    def varying(self, xs: Sequence[Node]) -> Iterator[None]:
        """Surrounds the run of a function that will be differentiated in ``xs``."""
        self._varying.append(xs)
        try:
            yield
        finally:
            self._varying.pop()

    def settled(self, test: Node) -> Node:
        """The test, with its ties decided as the derivatives now under way will decide them."""
        for xs in reversed(self._varying):
            (test,) = settle_ties([test], {x: {i: self.graph.one} for i, x in enumerate(xs)}, push)
        return test

    def variable(self, x: Node) -> Node:
        """A node equal to ``x`` that nothing else is merged with."""
        self._count += 1
        return self.graph.make("variable", x, self.graph.constant(self._count))

    def is_gradient(self, ys: list[Node], xs: Sequence[Node]) -> bool:
        return self._gradient == (ys, list(xs))

    def finish(self, ys: list[Node], xs: Sequence[Node]) -> tuple[list[Node], np.ndarray]:
        """The results and their Jacobian, with the variables unmarked again."""
        if len(ys) < len(xs) or len(ys) == 1:
            matrix = np.array([gradient(y, xs) for y in ys], object)
        elif self.is_gradient(ys, xs):
            lower = jacobian(ys, xs, lower=True)
            matrix = np.where(np.tri(len(xs), dtype=bool), lower, lower.T)
        else:
            matrix = jacobian(ys, xs)
        points = [x.args[0] for x in xs]
        nodes = substitute([*ys, *matrix.flat], dict(zip(xs, points)))
        if len(ys) == 1:
            self._gradient = nodes[1:], points
        return nodes[: len(ys)], np.array(nodes[len(ys) :], object).reshape(len(ys), len(xs))
