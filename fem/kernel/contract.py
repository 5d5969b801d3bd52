"""From derivatives at the quadrature points to the element's force vector and matrix."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from fado.codegen import Builder, Register
from fado.graph import Node
from fem.kernel.factorised import contract_by_axes
from fem.kernel.form import Derivatives, Factors, Form, Group
from fem.kernel.lanes import Lanes, each, total

Sink = Callable[[Register], None]


def is_zero(node: Node) -> bool:
    return node.value == 0


class ElementSystem:
    """The local matrix, with the forces as one more column. If `symmetric`, only the upper
    triangle is kept."""

    def __init__(self, k: Builder, form: Form, derivatives: Derivatives, width: int) -> None:
        self.groups, self.symmetric = form.groups, derivatives.symmetric
        *self.starts, self.size = accumulate((g.size for g in form.groups), initial=0)
        self.has_matrix = derivatives.tangent is not None
        self.stride = self.size + 1 if self.has_matrix else 1
        self.entries = Lanes(k, self.size * self.stride, width)
        self.planes: set[tuple[int, int, int, int]] = set()
        """The (group, component, group, component) parts that are written; the rest is zero."""

    def force(self, row: Any) -> Any:
        return row * self.stride + (self.stride - 1)

    def entry(self, row: Any, column: Any) -> Any:
        return row * self.stride + column

    def first(self, group: int, component: int) -> int:
        """The row of a component's first node."""
        return self.starts[group] + component * self.groups[group].nodes


@dataclass
class _Coupling:
    """The tangent between two groups, of which at least one is tabulated."""

    left: np.ndarray
    right: np.ndarray
    """Each side's table, cut down to the jet entries that are coupled."""
    corners: list[int]
    """Where each coupled pair of components begins in the local matrix."""
    on_diagonal: list[bool]
    nodes: np.ndarray
    """(pairs of components, left jet, right jet)."""
    stored: Lanes
    factors: Factors | None
    jets: tuple[list[int], list[int]]


class Contraction:
    """Accumulates one point at a time, then multiplies by the tables in register tiles."""

    def __init__(self, k: Builder, form: Form, derivatives: Derivatives, width: int) -> None:
        self._k, self._form, self._derivatives, self._width = k, form, derivatives, width
        self.system = ElementSystem(k, form, derivatives, width)
        counts = [g.components * g.jet for g in form.groups]
        self._slots = [
            np.arange(start, start + count).reshape(g.components, g.jet)
            for g, start, count in zip(form.groups, accumulate(counts, initial=0), counts)
        ]
        self._direct: dict[int, Node] = {}
        self._couplings: list[_Coupling] = []
        if derivatives.tangent is not None:
            for g in range(len(form.groups)):
                for h in range(g if derivatives.symmetric else 0, len(form.groups)):
                    self._plan(g, h)

    def _plan(self, g: int, h: int) -> None:
        system, tangent = self.system, self._derivatives.tangent
        assert tangent is not None
        rows, columns = self._form.groups[g], self._form.groups[h]
        pairs = [
            (i, j)
            for i in range(rows.components)
            for j in range(i if system.symmetric and g == h else 0, columns.components)
        ]
        if self._derivatives.direction:
            system.planes.update((g, i, h, j) for i, j in pairs)
            return
        parts = {(i, j): tangent[np.ix_(self._slots[g][i], self._slots[h][j])] for i, j in pairs}
        parts = {pair: part for pair, part in parts.items() if not all(map(is_zero, part.flat))}
        system.planes.update((g, i, h, j) for i, j in parts)
        corners = [system.entry(system.first(g, i), system.first(h, j)) for i, j in parts]
        on_diagonal = [system.symmetric and g == h and i == j for i, j in parts]
        if rows.table is None and columns.table is None:
            for corner, upper_only, part in zip(corners, on_diagonal, parts.values()):
                for (a, b), node in np.ndenumerate(part):
                    if a <= b or not upper_only:
                        self._direct[corner + system.entry(a, b)] = node
        elif parts:
            nodes = np.array(list(parts.values()))
            coupled = ~np.vectorize(is_zero)(nodes).all(axis=0)
            left, right = coupled.any(axis=1), coupled.any(axis=0)
            nodes = nodes[:, left][:, :, right]
            stored = Lanes(self._k, self._form.points * nodes.size, self._width)
            tables = self._table(rows)[:, :, left], self._table(columns)[:, :, right]
            factors = rows.factors if g == h else None
            jets = np.flatnonzero(left).tolist(), np.flatnonzero(right).tolist()
            coupling = _Coupling(*tables, corners, on_diagonal, nodes, stored, factors, jets)
            self._couplings.append(coupling)

    def _table(self, group: Group) -> np.ndarray:
        if group.table is not None:
            return group.table
        return np.broadcast_to(np.eye(group.nodes), (self._form.points, group.nodes, group.nodes))

    def clear(self) -> None:
        """Zero what the points add to."""
        k, system = self._k, self.system
        if self._form.points > 1:
            with k.loop(0, system.size) as row:
                system.entries[system.force(row)] = 0.0
            if self._direct:
                places = k.table(np.array(list(self._direct), np.int32))
                with k.loop(0, len(self._direct)) as n:
                    system.entries[places[n]] = 0.0

    def _add(self, place: Any, value: Any) -> None:
        entries = self.system.entries
        entries[place] = value if self._form.points == 1 else entries[place] + value

    def sinks(self, point: Any) -> Iterator[tuple[Node, Sink]]:
        """Where each entry of the tangent at a point goes."""
        for place, node in self._direct.items():
            yield node, partial(self._add, place)
        for coupling in self._couplings:
            _, left, right = coupling.nodes.shape
            stored = coupling.stored.offset(point * (left * right))
            for (pair, d, e), node in np.ndenumerate(coupling.nodes):
                place = (pair * self._form.points * left + d) * right + e
                yield node, partial(stored.__setitem__, place)

    def add_forces(self, point: Any, values: dict[Node, Register]) -> None:
        k, system, flux = self._k, self.system, self._derivatives.flux
        for g, (group, slots) in enumerate(zip(self._form.groups, self._slots)):
            if group.table is None:
                for row, node in enumerate(flux[slots.ravel()], system.starts[g]):
                    self._add(system.force(row), values[node])
                continue
            table = k.table(group.table).offset(point * (group.nodes * group.jet))
            for a in each(k, group.nodes):
                for i, nodes in enumerate(flux[slots]):
                    place = system.force(system.first(g, i) + a)
                    force = system.entries[place]
                    for d, node in enumerate(nodes):
                        if not is_zero(node):
                            force = force + table[a * group.jet + d] * values[node]
                    system.entries[place] = force

    def set_entry(self, column: Register, row: int, value: Register) -> None:
        """For a one-point element whose matrix comes from directional derivatives."""
        self.system.entries[self.system.entry(row, column)] = value

    def finish(self, meanwhile: Callable[[], None] = lambda: None) -> None:
        """Sum the tabulated parts of the matrix over the points. `meanwhile` is emitted before
        each tile, where the memory would otherwise stand idle."""
        k, system = self._k, self.system
        for coupling in self._couplings:
            for pair in each(k, len(coupling.corners)):
                if coupling.factors is None:
                    self._multiply(coupling, self._left_product(coupling, pair), pair, meanwhile)
                    continue
                tangent = coupling.stored.offset(
                    pair * (coupling.stored.size // len(coupling.corners))
                )
                matrix = system.entries.offset(k.table(np.array(coupling.corners))[pair])
                contract_by_axes(
                    k, coupling.factors, coupling.jets, tangent, matrix, system.stride, meanwhile
                )

    def _left_product(self, coupling: _Coupling, pair: Any) -> Lanes:
        """half[q, e, a] = sum over d of left[q, a, d] * tangent[q, d, e]."""
        k, (points, nodes, jet) = self._k, coupling.left.shape
        right = coupling.right.shape[2]
        half, table = Lanes(k, points * right * nodes, self._width), k.table(coupling.left)
        with k.loop(0, points) as q:
            start = (pair * points + q) * (jet * right)
            tangent = [coupling.stored[start + n] for n in range(jet * right)]
            with k.loop(0, nodes) as a:
                shape = [table[(q * nodes + a) * jet + d] for d in range(jet)]
                for e in range(right):
                    products = (shape[d] * tangent[d * right + e] for d in range(jet))
                    half[(q * right + e) * nodes + a] = total(products)
        return half

    def _multiply(
        self, coupling: _Coupling, half: Lanes, pair: Any, meanwhile: Callable[[], None]
    ) -> None:
        """matrix[a, b] = sum over q and e of half[q, e, a] * right[q, b, e]."""
        k, system = self._k, self.system
        rows, (points, columns, jet) = coupling.left.shape[1], coupling.right.shape
        height, breadth = _tile(rows, columns)
        table = k.table(coupling.right.transpose(0, 2, 1))
        corner = k.table(np.array(coupling.corners))[pair]
        upper_only = k.table(np.array(coupling.on_diagonal, np.int64))[pair]
        with k.loop(0, rows, height) as a:
            a = k.minimum(a, rows - height)  # a last tile that does not fit overlaps the one before
            with k.loop(upper_only * (a // breadth * breadth), columns, breadth) as b:
                b = k.minimum(b, columns - breadth)
                meanwhile()
                tile = {
                    (i, j): k.variable(k.splat(0.0, self._width))
                    for i in range(height)
                    for j in range(breadth)
                }
                with k.loop(0, points * jet) as n:
                    left = [half[n * rows + a + i] for i in range(height)]
                    right = [table[n * columns + b + j] for j in range(breadth)]
                    for (i, j), entry in tile.items():
                        entry.value = entry.value + left[i] * right[j]
                for (i, j), entry in tile.items():
                    system.entries[corner + system.entry(a + i, b + j)] = entry.value


def _tile(rows: int, columns: int) -> tuple[int, int]:
    """The tile of accumulators that takes the fewest cycles, given 16 vector registers."""

    def cycles(tile: tuple[int, int]) -> int:
        height, breadth = tile
        # Two loads and two multiply-adds issue in a cycle, and a multiply-add takes four.
        return -(-rows // height) * -(-columns // breadth) * max(height * breadth, sum(tile), 8)

    tiles = [(h, b) for h in range(1, 4) for b in range(1, 6) if h * b <= 12]
    return min((t for t in tiles if t[0] <= rows and t[1] <= columns), key=cycles)
