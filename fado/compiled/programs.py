"""A traced function as machine code: for one set of arguments, or mapped over a leading axis."""

import math
import weakref
from collections import deque
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from fado.codegen import (
    Array,
    Builder,
    Register,
    kernel,
    lanes,
    run_parallel,
    thread_count,
    unchecked_function,
)
from fado.graph import Node, fingerprint, size

_WORK_PER_THREAD = 100_000  # operations: less is quicker than waking a thread
_LONG = 20_000  # operations: more take seconds to optimise
_RECYCLED = (16 << 20, 256 << 20)  # bytes
_AHEAD = 2  # vectors of rows, for prefetching


Arrays = Sequence[np.ndarray]
GAVE_NAN, FAILED = 1, 2


def _key(kind: str, inputs: Arrays, outputs: Arrays, failed: Node) -> str:
    xs, ys = ([node for array in arrays for node in array.flat] for arrays in (inputs, outputs))
    shapes = [x.shape for x in inputs], [y.shape for y in outputs]
    return f"jit {kind} {shapes} {fingerprint([*ys, failed], xs)}"


def _evaluate(
    k: Builder, nodes: list[Node], stores: list[Any], failed: Node, values: Any, width: int
) -> Register:
    """Store each node as soon as it is ready, and return the condition ``failed``."""

    def store(i: int, x: Register) -> None:
        if i < len(stores):
            stores[i](x)

    return k.evaluate([*nodes, failed], values, store, width)[-1] != 0


def single(inputs: Arrays, outputs: Arrays, failed: Node) -> Any:
    """A function of each input, as a float or an array, and then of an array for each output.

    It leaves constant results alone, and returns the flags ``GAVE_NAN`` and ``FAILED``.
    """

    def build(k: Builder) -> None:
        values: dict[Node, Any] = {}
        for x in inputs:
            if x.ndim:
                array = k.array(np.float64)
                values |= {node: partial(array.load, i) for i, node in enumerate(x.flat)}
            else:
                values[x.item()] = k.real()
        arrays = [k.array(np.float64) for _ in outputs]
        places = [
            (node, array, i)
            for y, array in zip(outputs, arrays)
            for i, node in enumerate(y.flat)
            if node.value is None
        ]
        nodes, stores = [p[0] for p in places], [partial(a.store, i) for _, a, i in places]
        failure = _evaluate(k, nodes, stores, failed, values, 1)
        spoilt = k.variable(False)
        for y, array in zip(outputs, arrays):
            varying = np.flatnonzero([node.value is None for node in y.flat])
            with k.loop(0, len(varying)) as i:
                stored = array[i if len(varying) == y.size else k.table(varying)[i]]
                spoilt.value |= stored != stored
        k.result = GAVE_NAN * spoilt.value + FAILED * failure

    return unchecked_function(_key("single", inputs, outputs, failed), build)


def _transposed(k: Builder, rows: list[Register]) -> list[Register]:
    """A square block, by rounds of two-way shuffles."""
    n, step = len(rows), 1
    while step < n:
        low = [j if not j & step else n + j - step for j in range(n)]
        high = [j + step for j in low]
        rows = [
            k.shuffle(rows[i & ~step], rows[i | step], high if i & step else low) for i in range(n)
        ]
        step *= 2
    return rows


class _Rows:
    """One vector's worth of rows of an array, as a vector for each column."""

    def __init__(self, k: Builder, count: int, width: int) -> None:
        self.k, self.count, self.width = k, count, width
        self.array, self.columns = k.array(np.float64), k.local(count * width)

    def _move(self, rows: Array, reading: bool) -> None:
        k, count, width = self.k, self.count, self.width
        side = min(width, lanes())
        whole = count - count % side
        with k.loop(0, whole, side) as j:
            for line in range(0, side * width, 8):  # the processor cannot follow this pattern
                rows.prefetch(j * width + line + _AHEAD * count * width, write=not reading)
            for top in range(0, width, side):
                in_rows = [(rows, (top + i) * count + j) for i in range(side)]
                in_columns = [(self.columns, (j + i) * width + top) for i in range(side)]
                source, target = (in_rows, in_columns) if reading else (in_columns, in_rows)
                block = _transposed(k, [array.load(i, side) for array, i in source])
                for (array, i), vector in zip(target, block):
                    array.store(i, vector)
        for column in range(whole, count):
            places = k.pack([lane * count + column for lane in range(width)])
            if reading:
                vector = rows.load(0, width) if count == 1 else rows[places]
                self.columns.store(column * width, vector)
            elif count == 1:
                rows.store(0, self.columns.load(0, width))
            else:
                rows[places] = self.columns.load(column * width, width)

    def read(self, first: Register) -> None:
        self._move(self.array.offset(first * self.count), reading=True)

    def write(self, first: Register) -> None:
        self._move(self.array.offset(first * self.count), reading=False)


class Batch:
    """Runs a graph on each row of the ``mapped`` inputs, a row to a lane. Others are numbers."""

    def __init__(
        self, inputs: Arrays, mapped: Sequence[bool], outputs: Arrays, failed: Node
    ) -> None:
        self.inputs, self.mapped, self.outputs, self.failed = inputs, mapped, outputs, failed
        self.results = [node for y in outputs for node in y.flat]
        operations = size(self.results)
        self.work = operations + len(self.results) + 1
        # Short programs wait on their own chain of results, so two vectors go through at once.
        self.width = lanes() * (2 if operations < 100 else 1)
        key = _key(f"batch {self.width} {list(mapped)}", inputs, outputs, failed)
        self.kernel = kernel(key, self._build, optimise=1 if self.work < _LONG else 0)
        self._spares = [deque[np.ndarray](maxlen=1) for _ in outputs]

    def _build(self, k: Builder) -> None:
        width, values, sources = self.width, dict[Node, Any](), []
        for x, mapped in zip(self.inputs, self.mapped):
            if mapped:
                sources.append(rows := _Rows(k, x.size, width))
                for j, node in enumerate(x.flat):
                    values[node] = partial(rows.columns.load, j * width, width)
            else:
                values[x.item()] = k.real()
        targets = [_Rows(k, y.size, width) for y in self.outputs]
        stores = [
            partial(rows.columns.store, j * width) for rows in targets for j in range(rows.count)
        ]
        with k.loop(k.integer(), k.integer(), width) as first:
            for rows in sources:
                rows.read(first)
            failed = _evaluate(k, self.results, stores, self.failed, values, width)
            for rows in targets:
                with k.when(failed.any()), k.loop(0, rows.count * width, width) as i:
                    rows.columns.store(i, k.select(failed, np.nan, rows.columns.load(i, width)))
                rows.write(first)

    def __call__(self, *arguments: Any) -> list[np.ndarray]:
        (count,) = {len(x) for x, mapped in zip(arguments, self.mapped) if mapped}
        if 0 < count < self.width:
            padded = [
                np.resize(x, (self.width, *x.shape[1:])) if mapped else x
                for x, mapped in zip(arguments, self.mapped)
            ]
            return [y[:count] for y in self(*padded)]
        results = [_allocate((count, *y.shape), s) for y, s in zip(self.outputs, self._spares)]
        bind = partial(self.kernel.bind, *arguments, *results)
        threads = max(1, min(thread_count(), count * self.work // _WORK_PER_THREAD))
        ends = [count // self.width * i // threads * self.width for i in range(threads + 1)]
        run_parallel([bind(start, stop) for start, stop in pairwise(ends)])
        if count % self.width:  # the last vector overlaps the one before
            bind(count - self.width, count)()
        return results


def _allocate(shape: tuple[int, ...], spare: deque[np.ndarray]) -> np.ndarray:
    """Fresh pages cost as much as filling them, so a large result, once dropped, is used again."""
    length = math.prod(shape)
    if not _RECYCLED[0] < 8 * length < _RECYCLED[1]:
        return np.empty(shape)
    try:
        block = spare.pop()
    except IndexError:
        block = np.empty(0)
    if len(block) != length:
        block = np.empty(length)
    owner = np.frombuffer(block.data)
    weakref.finalize(owner, spare.append, block)  # every view of the result keeps the owner alive
    return owner.reshape(shape)
