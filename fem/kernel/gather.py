"""Reading a batch of elements' data, and interpolating it to a quadrature point."""

from collections.abc import Callable
from functools import partial
from typing import Any

from fado.codegen import Array, Builder, Register, lanes
from fado.graph import Node
from fem.kernel.form import Form, Source
from fem.kernel.lanes import Lanes, each, total


class Batch:
    """As many elements as there are lanes. A last, short batch repeats its last element."""

    def __init__(
        self, k: Builder, form: Form, first: Register, stop: Register, sites: Array, order: Array
    ) -> None:
        self.width, self.count = lanes(), k.minimum(stop - first, lanes())
        self._positions = [k.minimum(first + lane, stop - 1) for lane in range(self.width)]
        self._sites = self.scheduled(sites, form.sites)
        self._numbers = [row[0] for row in self.scheduled(order, 1)]

    def scheduled(self, array: Array, stride: int) -> list[Array]:
        """Each lane's row of an array that is indexed by position."""
        return [array.offset(position * stride) for position in self._positions]

    def sites(self, column: Any) -> list[Register]:
        return [row[column] for row in self._sites]

    def rows(self, array: Array, stride: int, offset: Any = 0) -> list[Array]:
        """Each lane's row of an array that is in the elements' own order."""
        return [array.offset(number * stride + offset) for number in self._numbers]


def _across(k: Builder, rows: list[Array], index: Any) -> Register:
    return k.pack([row[index] for row in rows])


class Inputs:
    """Gathers the sources once for a batch, then gives the graph's inputs at any point."""

    def __init__(
        self, k: Builder, form: Form, arrays: list[Array], needed: set[Node], batch: Batch
    ) -> None:
        self._k, self._form, self._needed, self._batch = k, form, needed, batch
        self._sources = [
            (source, array)
            for source, array in zip(form.sources, arrays)
            if source.layout == "internal" or not needed.isdisjoint(source.inputs.flat)
        ]
        self.gathered = {source.key: self._gather(source, array) for source, array in self._sources}

    def _gather(self, source: Source, array: Array) -> Any:
        k, batch, width = self._k, self._batch, source.width
        if source.layout in ("cell", "internal"):
            local, rows = Lanes(k, width, batch.width), batch.rows(array, width)
            for i in each(k, width, unrolled=width <= 9):
                local[i] = _across(k, rows, i)
            return local
        if source.layout in ("nodal", "tabulated"):
            nodes = len(source.columns)
            local = Lanes(k, nodes * width, batch.width)
            for a in each(k, nodes, unrolled=nodes <= 4):
                rows = [array.offset(x * width) for x in batch.sites(source.columns.start + a)]
                for i in range(width):
                    local[a * width + i] = _across(k, rows, i)
            return local
        return None

    def at(self, point: Any) -> dict[Node, Any]:
        """Registers, or functions that load them where they are first needed."""
        values: dict[Node, Any] = {}
        for source, array in self._sources:
            width = source.width
            if source.layout == "tabulated":
                values.update(self._interpolate(source, point))
                continue
            load: Callable[[int], Register]
            if source.layout == "point":
                rows = self._batch.rows(array, self._form.points * width, point * width)
                load = partial(_across, self._k, rows)
            elif source.layout in ("uniform", "rule"):
                load = array.offset(point * width if source.layout == "rule" else 0).load
            else:
                load = self.gathered[source.key].__getitem__
            values.update({node: partial(load, i) for i, node in enumerate(source.inputs.flat)})
        return values

    def _interpolate(self, source: Source, point: Any) -> dict[Node, Register]:
        assert source.table is not None
        k, local, width = self._k, self.gathered[source.key], source.width
        _, nodes, jet = source.table.shape
        table = k.table(source.table).offset(point * (nodes * jet))
        wanted = [
            (d, i) for d in range(jet) for i in range(width) if source.inputs[d, i] in self._needed
        ]
        if nodes <= 4:
            return {
                source.inputs[d, i]: total(
                    table[a * jet + d] * local[a * width + i] for a in range(nodes)
                )
                for d, i in wanted
            }
        sums = {entry: k.variable(k.splat(0.0, local.width)) for entry in wanted}
        with k.loop(0, nodes) as a:
            for (d, i), running in sums.items():
                running.value = running.value + table[a * jet + d] * local[a * width + i]
        return {source.inputs[entry]: running.value for entry, running in sums.items()}
