"""Eigenvalues and eigenvectors in a graph.

An eigenvalue has no derivative at a tie, so none is asked of it. Each result that depends on
eigenvalues is differentiated whole, as a function of the matrix in its own fixed eigenvectors.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from fado.graph import CONDITIONS, Node, Tangent, dependents, enclose, ordered, substitute
from fado.spectral.expansion import Entries, Expansion
from fado.spectral.jacobi import diagonalise, largest, symmetric
from fado.spectral.jets import Given
from fado.spectral.nesting import CLOSEST_VECTORS

_FLAT = CONDITIONS | {"detach"}


class Eigenvalues(Given):
    """Its arguments are the values, the vectors, and the lower triangle of the matrix."""

    def __init__(self, n: int) -> None:
        self.results, self.key = n, f"eigenvalues {n}"

    @classmethod
    def prepare(cls, ys: list[Node], xs: Sequence[Node]) -> list[Node]:
        while True:
            moving, calls = set(xs), []
            for node in ordered(ys, stop=set(xs), opaque=_FLAT):
                if node.op not in _FLAT and not moving.isdisjoint(node.args):
                    moving.add(node)
                    calls += [node] if isinstance(node.data, cls) else []
            if not calls:
                return ys
            ys = _expanded(ys, calls[-1], moving)


def _expanded(ys: list[Node], call: Node, moving: set[Node]) -> list[Node]:
    """`ys`, with no derivative that passes through these eigenvalues."""
    g, n = call.graph, call.data.results
    values, results = call.args[:n], g.results(call)
    vectors = np.reshape(np.array(call.args[n : n + n * n], object), (n, n))
    turned = vectors.T @ symmetric(list(call.args[n + n * n :]), n) @ vectors
    affected = dependents(ys, results)

    def whole(y: Node) -> Node:
        routine, others = enclose(results, [y])
        args = [*values, *others, *turned[np.triu_indices(n)]]
        return _Derivative(Expansion(routine, n), ()).at(args)

    return [whole(y) if y in affected and y in moving else y for y in ys]


class _Derivative(Given):
    """A derivative of a function of eigenvalues. After its value, its arguments are those of the
    function, then the upper triangle of the matrix in its eigenvectors."""

    results = 1

    def __init__(self, function: Expansion, entries: Entries) -> None:
        self.function, self.entries = function, entries
        self.key = f"spectral {function.n} {function.routine.key} {entries}"

    def _copied(self, node: Node, args: Sequence[Node]) -> Node:
        pairs = dict(zip(self.function.routine.inputs, args))
        return substitute([node], pairs, args[0].graph)[0]

    def at(self, args: Sequence[Node]) -> Node:
        g = args[0].graph
        value = self._copied(self.function.derivative(self.entries), args)
        return g.call(self, [g.detach(value), *args])[0]

    def partials(self, call: Node, active: list[int]) -> list[Tangent]:
        f, g, args = self.function, call.graph, call.args[1:]
        count = len(f.slopes)
        triangle = [(i, j) for i in range(f.n) for j in range(i, f.n)]
        row: Tangent = {}
        for place in (i - 1 for i in active):
            if place < count:
                slopes, further = [f.slopes[place]], _Derivative(f.partial(place), self.entries)
            else:
                entries = tuple(sorted([*self.entries, triangle[place - count]]))
                slopes, further = f.slopes[: f.n], _Derivative(f, entries)
            if further.entries and all(x is x.graph.zero for x in further.function.slopes[: f.n]):
                continue
            reached = self._copied(reduce(f.graph.logical_or, map(_guard, slopes)), args)
            if reached is not g.zero:
                row[place + 1] = g.select(reached, further.at(args), g.zero)
        return [row]


def _guard(slope: Node) -> Node:
    """The condition outside which a slope is zero, so that a branch not taken leaks no NaN."""
    g = slope.graph
    if slope.op == "select" and g.zero in slope.args[1:]:
        return slope.args[0] if slope.args[2] is g.zero else ~slope.args[0]
    return g.zero if slope is g.zero else g.one


class Eigenvectors(Given):
    """Its arguments are the vectors, then the lower triangle of the matrix.

    `order` is that of the next derivative. Each divides by the gaps once more, so needs them wider.
    """

    def __init__(self, n: int, order: int = 1) -> None:
        self.n, self.order, self.results, self.key = n, order, n * n, f"eigenvectors {n} {order}"

    def push(self, call: Node, tangents: list[Tangent]) -> list[Tangent]:
        g, n = call.graph, self.n
        further = g.call(Eigenvectors(n, self.order + 1), call.args)
        vectors = np.reshape(np.array(further, object), (n, n))
        values = (vectors.T @ symmetric(list(call.args[n * n :]), n) @ vectors).diagonal()
        closest = CLOSEST_VECTORS ** (1 / self.order) * largest(list(values))
        weights = np.full((n, n), g.zero)
        for i, j in zip(*np.nonzero(1 - np.eye(n))):
            gap = values[j] - values[i]
            weights[i, j] = 1 / gap * g.select(abs(gap) > closest, g.one, g.constant(np.nan))
        rows: list[Tangent] = [{} for _ in range(n * n)]
        for direction in {d: None for t in tangents[n * n :] for d in t}:
            change = symmetric([t.get(direction, g.zero) for t in tangents[n * n :]], n)
            for row, t in zip(rows, (vectors @ (weights * (vectors.T @ change @ vectors))).flat):
                row[direction] = t
        return rows


def decompose(a: np.ndarray) -> np.ndarray:
    """A row of eigenvalues above the eigenvectors, from the lower triangle of a matrix of nodes."""
    n, g = len(a), a[0, 0].graph
    lower = list(a[np.tril_indices(n)])
    values, vectors = diagonalise(lower, n)
    values = g.call(Eigenvalues(n), [*values, *vectors.flat, *lower])
    turning = g.call(Eigenvectors(n), [*vectors.flat, *lower])
    return np.array([*values, *turning], object).reshape(n + 1, n)
