"""Where the factors of a pattern have entries."""

import numpy as np
from scipy import sparse

from fado.codegen import Builder
from fem.linear.ordering import elimination_order, group_graph
from fem.linear.pattern import Pattern
from fem.linear.tiles import compiled, running_total

WIDEST = 128
_SMALL_SUBTREE = 12  # unknowns that are made one panel, however sparse


class Structure:
    """The factor L as dense panels: runs of columns that share their rows.

    Panel p has the columns `first[p]:first[p + 1]` and the rows `rows[starts[p]:starts[p + 1]]`,
    which begin with those columns. Its values lie row by row from `offsets[p]`.
    """

    def __init__(self, pattern: Pattern, multipliers: np.ndarray):
        graph, group, leaders = group_graph(pattern, multipliers)
        points = pattern.points[leaders // pattern.block]
        order = elimination_order(graph, points, np.isin(leaders, multipliers))
        count, sizes = len(order), np.bincount(group)
        parent, turn, subtree, scratch = np.full((4, count + 1), count)
        links = _links(graph, order)
        compiled(_postorder)(*links, parent, turn, subtree, scratch, count)
        moved = np.argsort(turn[:count])
        order, parent = order[moved], turn[parent[moved]]
        self.order = pattern.free[np.argsort(np.argsort(order)[group], kind="stable")]
        links, unknowns = _links(graph, order), running_total(sizes[order])

        heights, itself = np.zeros(count, np.int64), np.arange(count)
        walk = compiled(_walk)
        walk(
            *links, unknowns, itself, parent, scratch, heights, np.zeros(0, np.int32), False, count
        )
        below = np.append(unknowns[1:] - unknowns[itself + 1 - subtree[moved]], WIDEST)
        owner = np.empty(count, np.int64)
        compiled(_amalgamate)(unknowns, parent, heights, below, owner, count)

        last = np.flatnonzero(np.diff(owner, append=-1))
        self.first = np.append(0, unknowns[last + 1])
        self.widths = np.diff(self.first)
        self.heights = heights[last] + self.widths - sizes[order[last]]
        self.parent = np.append(owner, len(last))[parent[last]]
        self.starts = running_total(self.heights)
        self.offsets = running_total(self.heights * self.widths)
        self.rows = np.empty(self.starts[-1], np.int32)
        ends = self.starts.copy()
        walk(*links, unknowns, owner, self.parent, scratch, ends, self.rows, True, count)

    def updates(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each panel, the earlier ones that change it, and the flops that this takes.

        An update is a source panel, and the range of its rows that are the target's columns.
        """
        panels = np.arange(len(self.widths), dtype=np.int32)
        targets = np.repeat(panels, self.widths)[self.rows]
        changes = np.diff(targets, prepend=-1) != 0
        changes[self.starts[:-1]] = True
        begin = np.flatnonzero(changes)
        source = np.searchsorted(self.starts, begin, "right") - 1
        end, target = np.append(begin[1:], len(targets)), targets[begin]
        flops = 2.0 * (self.starts[source + 1] - begin) * (end - begin) * self.widths[source]
        others = np.flatnonzero(source != target)
        others = others[np.argsort(target[others], kind="stable")]
        starts = running_total(np.bincount(target[others], minlength=len(panels)))
        return starts, np.column_stack([source, begin, end])[others], np.bincount(target, flops)


def _links(graph: sparse.csr_array, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows = graph[order]
    return rows.indptr.astype(np.int64), np.argsort(order).astype(np.int32)[rows.indices]


def _postorder(k: Builder) -> None:
    """Liu's elimination tree, with the vertex `count` over its roots, and a postorder of it."""
    starts, links = k.array(np.int64), k.array(np.int32)
    parent, turn, subtree, ancestor = (k.array(np.int64) for _ in range(4))
    count = k.integer()
    with k.loop(0, count) as i:
        subtree[i] = 1
        with k.loop(starts[i], starts[i + 1]) as t:
            j = k.variable(links[t])
            with k.repeat_while(lambda: j.value < i):
                above = ancestor[j.value]
                ancestor[j.value] = i
                with k.when(above == count):
                    parent[j.value] = i
                    subtree[i] += subtree[j.value]
                j.value = above
    room = ancestor  # the end of the turns that a vertex has left for its children
    with k.loop(count - 1, -1, -1) as i:
        turn[i] = room[i] = room[parent[i]] - 1
        room[parent[i]] -= subtree[i]


def _walk(k: Builder) -> None:
    """Adds each vertex to the panels on the paths that lead up to it from its neighbours."""
    starts, links = k.array(np.int64), k.array(np.int32)
    unknowns, owner, parent, seen, ends = (k.array(np.int64) for _ in range(5))
    rows, record = k.array(np.int32), k.integer() != 0
    with k.loop(0, k.integer()) as i:
        first, size = unknowns[i], unknowns[i + 1] - unknowns[i]

        def add(panel):  # type: ignore[no-untyped-def]
            seen[panel] = i
            with k.when(record), k.loop(0, size) as a:
                rows[ends[panel] + a] = first + a
            ends[panel] += size

        add(owner[i])
        with k.loop(starts[i], starts[i + 1]) as t, k.when(links[t] < i):
            panel = k.variable(owner[links[t]])
            with k.repeat_while(lambda: seen[panel.value] != i):
                add(panel.value)
                panel.value = parent[panel.value]


def _amalgamate(k: Builder) -> None:
    """Joins a vertex to the panel of its last child, if that stores few enough zeros."""
    unknowns, parent, heights, below, owner = (k.array(np.int64) for _ in range(5))
    width, entries = k.variable(unknowns[1]), k.variable(unknowns[1] * heights[0])
    owner[0] = 0
    with k.loop(1, k.integer()) as i:
        size = unknowns[i + 1] - unknowns[i]
        wider, own = width.value + size, size * heights[i]
        stored = wider * (width.value + heights[i]) - (wider * width.value) // 2
        zeros = stored - entries.value - own
        cheap = (parent[i - 1] == i) & (wider <= WIDEST) & (zeros * (wider + 16) < 5 * stored)
        join = cheap | (below[parent[i - 1]] <= _SMALL_SUBTREE)
        owner[i] = owner[i - 1] + k.select(join, 0, 1)
        width.value = k.select(join, wider, size)
        entries.value = k.select(join, entries.value + own, own)
