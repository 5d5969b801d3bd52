"""Derivatives of f(eigenvalues of B) in the entries of B, where B is diagonal.

With d the diagonal of B, and f_i the slope of f in d_i, to third order in the other entries

    f(eigenvalues) = f(d) + sum of c_ij B_ij^2 + 2 * sum of t_ijk B_ij B_jk B_ki,
    c_ij = (f_i - f_j) / (d_i - d_j),    t_ijk = (c_ij - c_jk) / (d_i - d_k).

Where f is symmetric each numerator is odd in its gap, so the quotients are smooth through ties.
"""

from functools import cached_property
from itertools import combinations

import numpy as np

from fado.graph import Node, Routine, gradient, jacobian, substitute
from fado.graph.sweeps import rounding_errors
from fado.spectral.jacobi import largest

Entries = tuple[tuple[int, int], ...]  # sorted, each with its row at most its column

HIGHEST_ORDER = 3
_ROUNDING = 8 * np.finfo(float).eps


class Expansion:
    """A routine with one output, whose first `n` inputs are ascending eigenvalues."""

    def __init__(self, routine: Routine, n: int) -> None:
        self.routine, self.n, self.graph = routine, n, routine.graph
        self.d = routine.inputs[:n]
        self.slopes = gradient(routine.outputs[0], routine.inputs)
        self._scale = largest(self.d)
        self._partials: dict[int, Expansion] = {}
        self._known: dict[Entries, Node] = {(): routine.outputs[0]}

    def partial(self, position: int) -> "Expansion":
        """That of the slope in an input which is no eigenvalue."""
        if position not in self._partials:
            routine = Routine(self.routine.inputs, [self.slopes[position]])
            self._partials[position] = Expansion(routine, self.n)
        return self._partials[position]

    def derivative(self, entries: Entries) -> Node:
        """The derivative in these entries, or NaN if there is none or its order is too high."""
        g = self.graph
        if len(entries) > HIGHEST_ORDER:
            return g.constant(np.nan)
        value = self._derivative(entries)
        for order in range(len(entries) if value is not g.zero else 0):
            value = g.select(self._kinked(order), g.constant(np.nan), value)
        return value

    def _derivative(self, entries: Entries) -> Node:
        if entries not in self._known:
            self._known[entries] = self._work_out(entries)
        return self._known[entries]

    def _work_out(self, entries: Entries) -> Node:
        for place, (i, j) in enumerate(entries):
            if i == j:
                rest = entries[:place] + entries[place + 1 :]
                return gradient(self._derivative(rest), self.d)[i] if rest else self.slopes[i]
        ends = sorted({i for entry in entries for i in entry})
        if len(entries) == len(ends) == 2:
            i, j = ends
            return 2 * self._over_gap(self.slopes[i] - self.slopes[j], i, j)
        if len(set(entries)) == len(ends) == 3:
            i, j, k = ends
            first, second = self._derivative(((i, j),) * 2), self._derivative(((j, k),) * 2)
            return self._over_gap(first - second, i, k)
        return self.graph.zero

    def _over_gap(self, odd: Node, i: int, j: int) -> Node:
        """`odd / (d_i - d_j)`. Its series, exact to the third power of the gap, takes over where
        `odd` has lost digits and the two agree to within that loss: no scale is assumed."""
        g, gap = self.graph, self.d[i] - self.d[j]

        def along(y: Node) -> Node:
            return jacobian([y], [self.d[i], self.d[j]], seeds=[[0.5], [-0.5]])[0, 0]

        slope = along(odd)
        series, noise = slope - gap * along(slope) / 3, self._noise(odd)
        agrees = (abs(odd) < 1e-2 * noise) & (abs(odd - gap * series) <= _ROUNDING * noise)
        return g.select(agrees | self._tied(i, j), series, odd / gap)

    def _noise(self, y: Node) -> Node:
        return rounding_errors([y], dict.fromkeys(self.d, self._scale))[0]

    def _tied(self, i: int, j: int) -> Node:
        return abs(self.d[i] - self.d[j]) <= _ROUNDING * self._scale

    @cached_property
    def _asymmetries(self) -> dict[tuple[int, int], Node]:
        """For each pair, what exchanging the two does to their slopes."""
        d, found = self.d, {}
        for i, j in combinations(range(self.n), 2):
            (exchanged,) = substitute([self.slopes[j]], {d[i]: d[j], d[j]: d[i]})
            if exchanged is not self.slopes[i]:
                found[i, j] = self.slopes[i] - exchanged
        return found

    def _kinked(self, order: int) -> Node:
        """Whether two eigenvalues tie, and f's derivatives of `order + 1` tell them apart."""
        kinked, mixture = self.graph.zero, [[(2 + i) ** -0.37] for i in range(self.n)]
        for pair, change in self._asymmetries.items():
            for _ in range(order):
                change = jacobian([change], self.d, seeds=mixture)[0, 0]
            noise = self._noise(change)
            kinked |= self._tied(*pair) & (abs(change) > 1e3 * _ROUNDING * noise)
        return kinked
