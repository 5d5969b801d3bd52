"""Element-internal unknowns: a Newton iteration in every lane, then static condensation."""

from collections.abc import Callable

import numpy as np

from fado.codegen import Builder, Register
from fem.kernel.contract import ElementSystem
from fem.kernel.lanes import Lanes

_MAX_ITERATIONS = 30
_TOLERANCE = 1e-10
_ROUNDING = 1e-14


def condense(
    k: Builder, system: ElementSystem, unknowns: Lanes, evaluate: Callable[[], None], size: Register
) -> None:
    """Solve for `unknowns`, calling `evaluate` to fill `system`, and eliminate them from it.

    `size` is the size of the element's coordinates and values, which sets the rounding error of
    its forces. Lanes that do not converge get NaN forces.
    """
    entries, width, outer = system.entries, unknowns.width, system.size - unknowns.size
    done = k.variable(k.splat(False, width))
    last_step, count = k.variable(k.splat(np.inf, width)), k.variable(0)
    reach = k.variable(k.splat(0.0, width))  # the largest so far, since the answer may be zero

    def largest(start: int, stop: int, value: Callable[[Register], Register]) -> Register:
        found = k.variable(k.splat(0.0, width))
        with k.loop(start, stop) as n:
            found.value = k.maximum(found.value, k.abs(value(n)))
        return found.value

    def correction(row: Register, column: Register | int) -> Register:
        """Row `row` of the outer-inner coupling, times a column of the solved inner rows."""
        product = k.variable(k.splat(0.0, width))
        with k.loop(outer, system.size) as n:
            coupling = entries[system.entry(row, n)]
            product.value = product.value + coupling * entries[system.entry(n, column)]
        return product.value

    with k.repeat_while(lambda: ~done.value.all() & (count.value < _MAX_ITERATIONS)):
        with k.loop(0, entries.size) as n:
            entries[n] = 0.0
        evaluate()
        if system.symmetric:
            with k.loop(1, system.size) as row, k.loop(0, row) as column:
                entries[system.entry(row, column)] = entries[system.entry(column, row)]
        _solve_inner_rows(k, system, outer)

        step = largest(outer, system.size, lambda n: entries[system.force(n)])
        reach.value = k.maximum(reach.value, largest(0, unknowns.size, lambda n: unknowns[n]))
        effect = largest(0, outer, lambda n: correction(n, system.size))
        force = largest(0, outer, lambda n: entries[system.force(n)])
        stiffness = largest(0, outer, lambda n: entries[system.entry(n, n)])
        # Unknowns that should be zero are noise, and their steps stop shrinking instead.
        settled = (step <= _TOLERANCE * reach.value) | (step >= last_step.value / 2)
        harmless = effect <= _TOLERANCE * force + _ROUNDING * stiffness * size
        done.value = done.value | (settled & harmless) | ~(step < np.inf)
        # Full steps can cycle across a kink, such as a yield surface; half of one breaks out.
        share = k.select(step >= 0.9 * last_step.value, 0.5, 1.0)
        last_step.value, count.value = step, count.value + 1
        with k.loop(0, unknowns.size) as n:
            change = share * entries[system.force(outer + n)]
            unknowns[n] = unknowns[n] - k.select(done.value, 0.0, change)

    with k.loop(0, outer) as row:
        with k.loop(0, outer) as column:
            place = system.entry(row, column)
            entries[place] = entries[place] - correction(row, column)
        force = entries[system.force(row)] - correction(row, system.size)
        entries[system.force(row)] = k.select(done.value, force, np.nan)
    groups = list(enumerate(system.groups))
    components = [(g, i) for g, group in groups for i in range(group.components)]
    system.planes.update((*left, *right) for left in components for right in components)


def _solve_inner_rows(k: Builder, system: ElementSystem, outer: int) -> None:
    """Multiply the inner rows by the inverse of their diagonal block.

    Lanes cannot branch apart, so each row is compared with the pivot row and swapped by selects.
    """
    entries, entry = system.entries, system.entry
    with k.loop(outer, system.size) as pivot, k.loop(pivot + 1, system.size) as row:
        above, below = entries[entry(pivot, pivot)], entries[entry(row, pivot)]
        swap = k.abs(below) > k.abs(above)
        small, large = k.select(swap, above, below), k.select(swap, below, above)
        factor = k.select(small == 0.0, 0.0, small / large)
        with k.loop(0, system.stride) as column:
            above, below = entries[entry(pivot, column)], entries[entry(row, column)]
            kept = k.select(swap, below, above)
            entries[entry(pivot, column)] = kept
            entries[entry(row, column)] = k.select(swap, above, below) - factor * kept
    with k.loop(system.size - 1, outer - 1, -1) as pivot:
        scale = 1.0 / entries[entry(pivot, pivot)]
        with k.loop(0, system.stride) as column:
            entries[entry(pivot, column)] = entries[entry(pivot, column)] * scale
        with k.loop(outer, pivot) as row:
            factor = entries[entry(row, pivot)]
            with k.loop(0, system.stride) as column:
                place = entry(row, column)
                entries[place] = entries[place] - factor * entries[entry(pivot, column)]
