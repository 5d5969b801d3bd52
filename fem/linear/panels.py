"""The kernels of the supernodal factorisation A = L D U, with unit triangles.

L and the transpose of U are the two sides, which share one `Structure`; a symmetric matrix has one
side only. A panel's top square holds the unit triangle, and the rows under it are kept times D.
"""

import numpy as np

from fado.codegen import Array, Builder, Register
from fem.linear.blas import Blas
from fem.linear.symbolic import WIDEST

TALLEST = 512  # rows in one task
LANES, _AHEAD = 8, 512
GATHER, PIVOT, DIVIDE = range(3)


class _Panels:
    """The arguments that both kernels begin with."""

    def __init__(self, k: Builder):
        self.k = k
        self.first, self.starts, self.offsets = (k.array(np.int64) for _ in range(3))
        self.rows, self.values = k.array(np.int32), k.array(np.float64)
        self.inverse = k.array(np.float64)  # of D
        self.gap = k.integer()  # from one side's values to the other's: zero if they are the same


class _Panel:
    def __init__(self, panels: _Panels, p: Register):
        self.first, self.start = panels.first[p], panels.starts[p]
        self.width, self.height = (
            panels.first[p + 1] - self.first,
            panels.starts[p + 1] - self.start,
        )
        self.rows, self.inverse = panels.rows.offset(self.start), panels.inverse.offset(self.first)
        self._values, self._gap = panels.values.offset(panels.offsets[p]), panels.gap

    def line(self, side: Register | int, row: Register | int = 0) -> Array:
        return self._values.offset(self._gap * side + self.width * row)


def factorise(k: Builder) -> None:
    """Does one stage of some tasks, each a range of a panel's rows; or all, for a whole panel."""
    panels, blas = _Panels(k), Blas(k)
    matrix = k.array(np.int64), k.array(np.int32), k.array(np.float64), k.integer()
    order, place, scale = k.array(np.int64), k.array(np.int64), k.array(np.float64)
    update_starts, updates, floor = k.array(np.int64), k.array(np.int64), k.real()
    slot, scratch = k.array(np.int32), k.array(np.float64)
    tasks, count, stage = k.array(np.int64), k.integer(), k.integer()
    sides = k.select(panels.gap == 0, 1, 2)
    with k.loop(0, count) as task:
        p, low, high = (tasks[3 * task + i] for i in range(3))
        panel = _Panel(panels, p)
        whole = high - low == panel.height
        with k.when(stage == GATHER):
            with k.loop(low, high) as i:
                slot[panel.rows[i]] = i
            span = panel.rows[low], panel.rows[high - 1]
            with k.loop(0, sides) as side:
                with k.loop(low * panel.width, high * panel.width) as i:
                    panel.line(side)[i] = 0.0
                _copy_matrix(k, panel, side, span, slot, matrix, order, place, scale)
                with k.loop(update_starts[p], update_starts[p + 1]) as u:
                    _update(panels, blas, panel, side, span, slot, updates.offset(3 * u), scratch)
        with k.when((stage == k.select(whole, GATHER, PIVOT)) & (low == 0)):
            _pivot(panels, blas, panel, sides, floor)
        top = k.maximum(low, panel.width)
        with k.when((stage == k.select(whole, GATHER, DIVIDE)) & (top < high)):  # noqa: SIM117
            with k.loop(0, sides) as side:
                triangle, rest, width = panel.line(1 - side), panel.line(side, top), panel.width
                blas("dtrsm", "LUTU", width, high - top, 1.0, triangle, width, rest, width)


def _copy_matrix(
    k: Builder,
    panel: _Panel,
    side: Register,
    span: tuple[Register, Register],
    slot: Array,
    matrix: tuple[Array, Array, Array, Register],
    order: Array,
    place: Array,
    scale: Array,
) -> None:
    """The matrix holds the columns of A, followed by its rows if those are different."""
    starts, indices, values, size = matrix
    with k.loop(0, panel.width) as c:
        column = order[panel.first + c]
        with k.loop(starts[side * size + column], starts[side * size + column + 1]) as t:
            row = place[indices[t]]
            with k.when((row >= span[0]) & (row <= span[1])):
                panel.line(side, slot[row])[c] += values[t] * scale[row] * scale[panel.first + c]


def _update(
    panels: _Panels,
    blas: Blas,
    target: _Panel,
    side: Register,
    span: tuple[Register, Register],
    slot: Array,
    update: Array,
    scratch: Array,
) -> None:
    """Subtracts an earlier panel's product from the target's rows within the span."""
    k, source = panels.k, _Panel(panels, update[0])
    begin, across, depth = update[1] - source.start, update[2] - update[1], source.width
    low, high = k.variable(begin), k.variable(source.height)
    last = source.height - 1
    with k.repeat_while(lambda: (low.value < last) & (source.rows[low.value] < span[0])):
        low.value += 1
    with k.repeat_while(lambda: source.rows[high.value - 1] > span[1]):
        high.value -= 1
    rows, down = source.rows.offset(low.value), high.value - low.value
    with k.when((down > 0) & (rows[0] >= span[0])):
        right, product = scratch, scratch.offset(WIDEST * WIDEST)
        with k.loop(0, across) as j:
            line, scaled = source.line(1 - side, begin + j), right.offset(j * depth)
            with k.loop(0, depth - 3, 4) as c:
                scaled.store(c, line.load(c, 4) * source.inverse.load(c, 4))
            with k.loop(depth & -4, depth) as c:
                scaled[c] = line[c] * source.inverse[c]
        columns = source.rows.offset(begin)
        factors = across, down, depth, -1.0, right, depth, source.line(side, low.value), depth
        adjacent_rows = slot[rows[down - 1]] - slot[rows[0]] == down - 1
        with k.when(adjacent_rows & (columns[across - 1] - columns[0] == across - 1)):
            corner = target.line(side, slot[rows[0]]).offset(columns[0] - target.first)
            blas("dgemm", "TN", *factors, 1.0, corner, target.width)
        with k.otherwise():
            blas("dgemm", "TN", *factors, 0.0, product, across)
            with k.loop(0, down) as i:
                line = target.line(side, slot[rows[i]]).offset(-target.first)
                change = product.offset(i * across)
                with k.loop(0, across) as j:
                    line[columns[j]] += change[j]


def _pivot(panels: _Panels, blas: Blas, panel: _Panel, sides: Register, floor: Register) -> None:
    """Factorises the top square, row by row. No pivot is allowed under the floor."""
    k = panels.k
    with k.loop(0, panel.width) as i:
        with k.loop(0, sides) as side:
            triangle = panel.line(1 - side)
            blas("dtrsv", "UTU", i, triangle, panel.width, panel.line(side, i), 1)
        left, right = panel.line(0, i), panel.line(1, i)
        pivot = k.variable(left[i])
        with k.loop(0, i) as j:
            a, b, inverse = left[j], right[j], panel.inverse[j]
            pivot.value -= a * inverse * b
            left[j], right[j] = a * inverse, b * inverse
        panel.inverse[i] = 1 / k.select(k.abs(pivot.value) < floor, floor, pivot.value)


def substitute(k: Builder) -> None:
    """Solves in place with some panels: forwards with L D, or backwards with U.

    Rows are read in whole registers, and what lies beyond them meets zeros or is never used.
    """
    panels = _Panels(k)
    chosen, count, x = k.array(np.int64), k.integer(), k.array(np.float64)
    side, forwards, own = k.integer(), k.integer() != 0, k.local(WIDEST + LANES)
    with k.loop(0, count) as step:
        panel = _Panel(panels, chosen[k.select(forwards, step, count - 1 - step)])
        with k.loop(0, panel.width, LANES) as c:
            own.store(c, k.splat(0.0, LANES))
        with k.when(forwards):
            _forwards(k, panel, side, x, own)
        with k.otherwise():
            _backwards(k, panel, side, x, own)


def _forwards(k: Builder, panel: _Panel, side: Register, x: Array, solved: Array) -> None:
    def subtract(i: Register, length: Register) -> Register:
        line, total = panel.line(side, i), k.variable(k.splat(0.0, LANES))
        with k.loop(0, length, LANES) as c:
            line.prefetch(c + _AHEAD)
            total.value += line.load(c, LANES) * solved.load(c, LANES)
        return x[panel.rows[i]] - total.value.sum()

    with k.loop(0, panel.width) as i:
        solved[i] = subtract(i, i)
    with k.loop(0, panel.width) as i:
        x[panel.first + i] = solved[i] = solved[i] * panel.inverse[i]
    with k.loop(panel.width, panel.height) as i:
        x[panel.rows[i]] = subtract(i, panel.width)


def _backwards(k: Builder, panel: _Panel, side: Register, x: Array, sums: Array) -> None:
    def add(i: Register, length: Register, factor: Register) -> None:
        line = panel.line(side, i)
        with k.loop(0, length, LANES) as c:
            line.prefetch(c - _AHEAD)
            sums.store(c, sums.load(c, LANES) + line.load(c, LANES) * factor)

    with k.loop(panel.height - 1, panel.width - 1, -1) as i:
        add(i, panel.width, x[panel.rows[i]])
    with k.loop(0, panel.width) as i:
        sums[i] *= panel.inverse[i]
    with k.loop(panel.width - 1, -1, -1) as i:
        x[panel.first + i] = solved = x[panel.first + i] - sums[i]
        add(i, i, solved)
