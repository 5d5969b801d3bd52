"""The pattern of the global matrix, and the place of every element's entries in it.

The pattern is found between *blocks*: the unknowns of one field at one site.
"""

import weakref
from collections.abc import Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from fado.codegen import Builder, Register, kernel, run_parallel, thread_count
from fem.assembly.topology import Topology
from fem.assembly.unknowns import Unknowns
from fem.linear import TiledMatrix

_LEAST_SHARED_ENTRIES = 100_000


class Sparsity:
    def __init__(self, unknowns: Unknowns, topologies: Sequence[Topology]) -> None:
        counts = [len(sites) for sites in unknowns.sites.values()]
        widths = [field.unknowns for field in unknowns.fields.values()]
        self.size, blocks = unknowns.size, sum(counts)
        self.first_rows = np.r_[0, np.cumsum(np.repeat(widths, counts))].astype(np.int32)
        """Each block's first row, and then the size."""
        block_of_row = np.repeat(np.arange(blocks, dtype=np.int32), np.diff(self.first_rows))
        members, sizes = _members(unknowns, topologies, block_of_row)
        elements = [len(topology) for topology in topologies]
        member_starts = np.r_[0, np.cumsum(np.repeat(sizes, elements), dtype=np.int64)]
        offset_starts = np.r_[0, np.cumsum(np.repeat(sizes**2, elements), dtype=np.int64)]
        graph = (member_starts, members, *_elements_of_blocks(members, member_starts, blocks))

        neighbours, lengths = np.zeros(blocks, np.int64), np.zeros(blocks, np.int32)
        common = (blocks, *graph, self.first_rows, np.full(blocks, -1, np.int32))
        kernel("count neighbours", partial(_walk, None), 1)(*common, neighbours, lengths)
        self.starts = np.r_[0, np.cumsum(neighbours)]
        self.neighbours = np.empty(self.starts[-1], np.int32)
        """The blocks that each block is coupled to, ascending, from `starts`."""
        self.indptr = np.r_[0, np.cumsum(lengths[block_of_row], dtype=np.int64)]
        self.offset_type = "uint8" if lengths.max(initial=0) <= 256 else "int32"
        offsets = np.empty(offset_starts[-1], self.offset_type)
        common[-1][:], lengths[:] = -1, 0
        fill = kernel(f"list neighbours {self.offset_type}", partial(_walk, self.offset_type), 1)
        fill(*common, self.starts[:-1].copy(), lengths, self.neighbours, offset_starts, offsets)
        parts = np.split(offsets, np.cumsum(sizes**2 * elements)[:-1])
        self.offsets = dict(zip(topologies, parts))
        self._issued: weakref.WeakValueDictionary[int, np.ndarray] = weakref.WeakValueDictionary()

    @property
    def entries(self) -> int:
        return int(self.indptr[-1])

    def matrix(self) -> sparse.csr_array:
        """A new matrix of zeros, which shares nothing with any other."""
        kind = "int32" if self.entries < 2**31 else "int64"
        indices = np.empty(self.entries, kind)
        expand = kernel(f"expand pattern {kind}", partial(_expand, kind), 1)
        expand(len(self.starts) - 1, self.starts, self.neighbours, self.first_rows, indices)
        parts = (np.zeros(self.entries), indices, self.indptr.astype(kind))
        matrix = sparse.csr_array(parts, shape=(self.size, self.size))
        matrix.has_canonical_format = True
        self._issued[id(matrix.indices)] = matrix.indices
        return matrix

    def solver_matrix(self, block: int) -> TiledMatrix | sparse.csr_array:
        """The same for a linear solver, which needs no index for each entry of a full tile."""
        if (np.diff(self.first_rows) != block).any():
            return self.matrix()
        return TiledMatrix(self.starts, self.neighbours, np.zeros(self.entries), block)

    def clear(self, data: np.ndarray) -> None:
        shares = thread_count() if self.entries > _LEAST_SHARED_ENTRIES else 1
        ends = np.linspace(0, self.entries, shares + 1).astype(int).tolist()
        clear = kernel("clear entries", _clear)
        run_parallel([clear.bind(*span, data) for span in pairwise(ends)])

    def fits(self, matrix: Any) -> bool:
        """Whether a matrix has this pattern, so that kernels may write to its data."""
        if getattr(matrix, "format", None) != "csr" or matrix.shape != (self.size, self.size):
            return False
        data = matrix.data
        if data.shape != (self.entries,) or data.dtype != float or not data.flags.carray:
            return False
        if id(matrix.indices) not in self._issued:
            fresh = self.matrix()
            if not all(map(np.array_equal, _pattern(fresh), _pattern(matrix))):
                return False
            self._issued[id(matrix.indices)] = matrix.indices
        return True

    def bodies(self) -> np.ndarray:
        """For each row, the number of the connected part of the model that it belongs to."""
        blocks = len(self.starts) - 1
        labels, queue = np.full(blocks, -1, np.int32), np.empty(blocks, np.int32)
        kernel("label bodies", _label_bodies, 1)(
            blocks, self.starts, self.neighbours, labels, queue
        )
        return np.repeat(labels, np.diff(self.first_rows))

    def places(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Where entries of the pattern lie in a matrix's data."""
        keys, offsets = self._tile_index
        row, column = (np.searchsorted(self.first_rows, x, "right") - 1 for x in (rows, columns))
        tiles = np.searchsorted(keys, row * len(self.starts) + column)
        return self.indptr[rows] + offsets[tiles] + columns - self.first_rows[column]

    @cached_property
    def _tile_index(self) -> tuple[np.ndarray, np.ndarray]:
        rows = np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))
        before = np.r_[0, np.cumsum(np.diff(self.first_rows)[self.neighbours])]
        return rows * len(self.starts) + self.neighbours, before[:-1] - before[self.starts[rows]]


def _pattern(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    return matrix.indptr, matrix.indices


def _members(
    unknowns: Unknowns, topologies: Sequence[Topology], block_of_row: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The blocks of every element, end to end, and how many each topology's elements have."""
    block_of_site = {x: block_of_row[rows] for x, rows in unknowns.first_rows.items()}
    parts, sizes = [], []
    for topology in topologies:
        rows, blocks = topology.scheduled_rows, []
        for name in topology.unknown:
            columns = topology.columns[name]
            blocks.append(block_of_site[name][rows[:, columns.start : columns.stop]])
        parts.append((np.hstack(blocks) if len(blocks) > 1 else blocks[0]).ravel())
        sizes.append(sum(part.shape[1] for part in blocks))
    return np.concatenate(parts) if len(parts) > 1 else parts[0], np.array(sizes)


def _elements_of_blocks(
    members: np.ndarray, starts: np.ndarray, blocks: int
) -> tuple[np.ndarray, np.ndarray]:
    if starts[-1] >= 2**31:
        raise ValueError(f"the elements have {starts[-1]:,} nodes in all, and the limit is 2**31")
    parts = (np.ones(len(members), bool), members, starts.astype(np.int32))
    transposed = sparse.csr_array(parts, shape=(len(starts) - 1, blocks)).tocsc()
    return transposed.indptr.astype(np.int64), transposed.indices.astype(np.int32, copy=False)


def _walk(offset_type: str | None, k: Builder) -> None:
    """Visit the columns in ascending order, and append each to the rows that it is coupled to.

    Rows so come out sorted, and a column's place in a row is known when it is appended. Without
    `offset_type` this only counts.
    """
    blocks, member_starts, members = k.integer(), k.array(np.int64), k.array(np.int32)
    element_starts, elements = k.array(np.int64), k.array(np.int32)
    first_rows, last_column = k.array(np.int32), k.array(np.int32)
    ends, lengths = k.array(np.int64), k.array(np.int32)
    if offset_type:
        neighbours, offset_starts = k.array(np.int32), k.array(np.int64)
        offsets = k.array(offset_type)
    with k.loop(0, blocks) as column:
        width = first_rows[column + 1] - first_rows[column]
        with k.loop(element_starts[column], element_starts[column + 1]) as n:
            element = elements[n]
            own = members.offset(member_starts[element])
            count = member_starts[element + 1] - member_starts[element]
            with k.loop(0, count) as a:
                row = own[a]
                is_new = (last_column[row] != column).astype(np.int64)  # a branch would mispredict
                last_column[row] = column
                ends[row] = end = ends[row] + is_new
                lengths[row] = lengths[row] + is_new * width
                if offset_type:
                    neighbours[end - 1] = column
            if offset_type:
                with k.loop(0, count) as b, k.when(own[b] == column), k.loop(0, count) as a:
                    offsets[offset_starts[element] + a * count + b] = lengths[own[a]] - width


def _expand(kind: str, k: Builder) -> None:
    blocks, starts, neighbours = k.integer(), k.array(np.int64), k.array(np.int32)
    first_rows, indices, place = k.array(np.int32), k.array(kind), k.variable(0)
    with (
        k.loop(0, blocks) as block,
        k.loop(first_rows[block], first_rows[block + 1]),
        k.loop(starts[block], starts[block + 1]) as n,
        k.loop(first_rows[neighbours[n]], first_rows[neighbours[n] + 1]) as column,
    ):
        indices[place.value] = column
        place.value = place.value + 1


def _label_bodies(k: Builder) -> None:
    """A breadth-first search. Importing SciPy's would take longer than solving a small model."""
    blocks, starts, neighbours = k.integer(), k.array(np.int64), k.array(np.int32)
    labels, queue = k.array(np.int32), k.array(np.int32)
    head, tail, body = k.variable(0), k.variable(0), k.variable(0)

    def visit(block: Register) -> None:
        with k.when(labels[block] < 0):
            labels[block], queue[tail.value] = body.value, block
            tail.value = tail.value + 1

    with k.loop(0, blocks) as seed, k.when(labels[seed] < 0):
        visit(seed)
        with k.repeat_while(lambda: head.value < tail.value):
            block = queue[head.value]
            head.value = head.value + 1
            with k.loop(starts[block], starts[block + 1]) as n:
                visit(neighbours[n])
        body.value = body.value + 1


def _clear(k: Builder) -> None:
    start, stop, data = k.integer(), k.integer(), k.array(np.float64)
    with k.loop(start, stop) as n:
        data[n] = 0.0
