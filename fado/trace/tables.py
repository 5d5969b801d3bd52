"""``table[i]`` with a traced ``i``, as a chain of selects."""

from typing import Any

import numpy as np

from fado.core import Value, is_traced, plain
from fado.graph import inputs_of
from fado.trace.flow import choose
from fado.trace.tracer import Site

_MAX_ENTRIES = 64


def _is_traced_index(x: Any) -> bool:
    return type(x) is Value and not x.shape and is_traced(x)


def look_up(table: Any, index: Any, site: Site) -> Any:
    """``table[index]``. An index that is out of range counts as a ``raise``."""
    items = index if type(index) is tuple else (index,)
    axis = next((i for i, item in enumerate(items) if _is_traced_index(item)), None)
    if axis is None or not (entries := _entries(table, items, axis)):
        return table[index]
    tracer, node = plain(items[axis]).tag, plain(items[axis]).primal.item()
    # A loop whose state is an index is better written out, which failing here brings about.
    if node.value is not None or any(x.number >= tracer.loop_start for x in inputs_of([node])):
        return table[index]
    g = tracer.graph
    tests = [g.equal(node, g.constant(a)) | g.equal(node, g.constant(b)) for a, b in entries]
    outside = tracer.path
    for test in tests:
        outside &= ~test
    tracer.failed |= outside

    def entry(i: int) -> Any:
        fixed = (*items[:axis], entries[i][0], *items[axis + 1 :])
        return look_up(table, fixed if items is index else fixed[0], site)

    def starting_at(i: int) -> Any:
        if i == len(entries) - 1:
            return entry(i)
        return choose(tracer.wrap(tests[i]), lambda: entry(i), lambda: starting_at(i + 1), site)

    return starting_at(0)


def _entries(table: Any, items: tuple[Any, ...], axis: int) -> list[tuple[int, int]]:
    """Each valid index with its negative twin, or none if they are unknown or too many."""
    if isinstance(table, dict) and len(items) == 1 and all(type(key) is int for key in table):
        return [(key, key) for key in table] if len(table) <= _MAX_ENTRIES else []
    plain_before = all(type(item) in (int, slice) for item in items[:axis])
    if isinstance(table, np.ndarray | Value) and plain_before and axis < table.ndim:
        length = table.shape[axis]
    else:
        length = len(table) if isinstance(table, list | tuple) else 0
    return [(i, i - length) for i in range(length)] if length <= _MAX_ENTRIES else []
