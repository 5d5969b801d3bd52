"""The loop over elements, and the order of a kernel's arguments."""

from functools import partial
from typing import Any

import numpy as np

from fado.codegen import Array, Builder, Kernel, Register, kernel, lanes
from fado.graph import Node, frontier, inputs_of
from fem.kernel.condense import condense
from fem.kernel.contract import Contraction, ElementSystem, Sink
from fem.kernel.form import Derivatives, Form
from fem.kernel.gather import Batch, Inputs
from fem.kernel.lanes import Lanes, each
from fem.kernel.scatter import Scatter


def element_kernel(form: Form, offset_type: str | None) -> Kernel:
    """Compile a form, or find it in the cache. `offset_type` is the integer type of places within
    the matrix's rows, or None if there is no matrix. The kernel's arguments are:

    1. `start`, `stop`, then each position's `sites` and its element's number;
    2. the array of each source, of each store, and for the solved internal unknowns if any;
    3. for a form with an energy: the energy at each position, the residual, and each group's
       first row at every site. The energy is infinite where only its derivatives are not finite;
    4. for a matrix: whether to add to it, its `data` and `indptr`, and for each position the
       (nodes, nodes) places of its tiles within their rows.
    """
    key = f"element {form.key} {offset_type}"
    return kernel(key, partial(_build, form, offset_type), form.optimise)


def _build(form: Form, offset_type: str | None, k: Builder) -> None:
    width = lanes()
    start, stop, sites, order = k.integer(), k.integer(), k.array(np.int32), k.array(np.int32)
    arrays = [k.array(np.float64) for _ in form.sources]
    stores = [k.array(np.float64) for _ in form.stores]
    if form.derive is None:
        with k.loop(start, stop, width) as first:
            _PointLoop(k, form, Batch(k, form, first, stop, sites, order), arrays, stores).run()
        return

    internal = form.internal
    solved = k.array(np.float64) if internal else None
    energies, scatter = k.array(np.float64), Scatter(k, form, offset_type)
    derivatives = form.derive(offset_type is not None or internal is not None)
    contraction = Contraction(k, form, derivatives, width)
    system = contraction.system
    with k.loop(start, stop, width) as first:
        batch = Batch(k, form, first, stop, sites, order)
        points = _PointLoop(k, form, batch, arrays, stores, derivatives, contraction)

        def evaluate() -> None:
            contraction.clear()
            points.run()
            if internal:
                contraction.finish()

        def finish(matrix: bool) -> None:
            if matrix and not internal:
                contraction.finish(scatter.prefetcher(batch))
            checked = _flag_failures(k, points.energy.value, system, matrix)
            _store_lanes(batch.scheduled(energies, 1), 0, checked)
            scatter.add(system, batch, matrix)

        if internal and solved:
            unknowns = points.inputs.gathered[internal.key]
            condense(k, system, unknowns, evaluate, points.nodal_size())
            for n in each(k, unknowns.size):
                _store_lanes(batch.rows(solved, unknowns.size), n, unknowns[n])
        else:
            evaluate()
        if offset_type is None:
            finish(matrix=False)
        else:
            with k.when(scatter.with_matrix):
                finish(matrix=True)
            with k.otherwise():
                finish(matrix=False)


class _PointLoop:
    """Evaluates the graph at every quadrature point of a batch."""

    def __init__(
        self,
        k: Builder,
        form: Form,
        batch: Batch,
        arrays: list[Array],
        stores: list[Array],
        derivatives: Derivatives | None = None,
        contraction: Contraction | None = None,
    ) -> None:
        self._k, self._form, self._batch, self._stores = k, form, batch, stores
        self._contraction = contraction
        self._direction = derivatives.direction if derivatives else []
        self._kept: list[Node] = []
        """What is used after the graph has been evaluated; the rest is stored as it arises."""
        self._tangent: list[Node] = []
        if derivatives and form.energy is not None:
            self._kept = [form.energy, *derivatives.flux]
            self._tangent = [] if derivatives.tangent is None else list(derivatives.tangent.flat)
        self._invariants = frontier(self._tangent, self._direction) if self._direction else []
        stored = [node for nodes in form.stores.values() for node in nodes]
        self.inputs = Inputs(k, form, arrays, inputs_of(stored + self._kept + self._tangent), batch)
        self.energy = k.variable(k.splat(0.0, batch.width))

    def run(self) -> None:
        k, form, batch, contraction = self._k, self._form, self._batch, self._contraction
        self.energy.value = 0.0
        memory = Lanes(k, len(self._kept) + len(self._invariants), batch.width)
        places = {node: n for n, node in enumerate(self._kept + self._invariants)}
        for point in each(k, form.points):
            sinks: list[tuple[Node, Sink]] = []
            for array, nodes in zip(self._stores, form.stores.values()):
                rows = batch.rows(array, form.points * len(nodes), point * len(nodes))
                sinks += [(node, partial(_store_lanes, rows, n)) for n, node in enumerate(nodes)]
            sinks += [(node, partial(memory.__setitem__, n)) for node, n in places.items()]
            sinks += contraction.sinks(point) if contraction else ()
            self._evaluate(sinks, self.inputs.at(point))
            if contraction and form.energy is not None:
                self.energy.value = self.energy.value + memory[places[form.energy]]
                contraction.add_forces(point, {node: memory[places[node]] for node in self._kept})
            if contraction and self._direction:
                loads = {x: partial(memory.__getitem__, places[x]) for x in self._invariants}
                self._loop_over_directions(contraction, loads)

    def _evaluate(self, sinks: list[tuple[Node, Sink]], values: dict[Node, Any]) -> None:
        k, width = self._k, self._batch.width
        nodes = [node for node, _ in sinks]
        k.evaluate(nodes, values, lambda n, value: sinks[n][1](k.splat(value, width)), width)

    def _loop_over_directions(self, contraction: Contraction, known: dict[Node, Any]) -> None:
        k, count = self._k, len(self._direction)
        identity = k.table(np.eye(count))
        with k.loop(0, count) as column:
            seeds = identity.offset(column * count)
            known |= {x: partial(seeds.load, n) for n, x in enumerate(self._direction)}
            rows = enumerate(self._tangent)
            self._evaluate([(x, partial(contraction.set_entry, column, n)) for n, x in rows], known)

    def nodal_size(self) -> Register:
        """The largest coordinate or unknown at an element's nodes."""
        k = self._k
        size = k.variable(k.splat(0.0, self._batch.width))
        for source in self._form.sources:
            local = self.inputs.gathered.get(source.key)
            if source.sets_scale and local is not None:
                with k.loop(0, local.size) as n:
                    size.value = k.maximum(size.value, k.abs(local[n]))
        return size.value


def _store_lanes(rows: list[Array], index: Any, value: Register) -> None:
    for lane, row in enumerate(rows):
        row[index] = value.lane(lane)


def _flag_failures(k: Builder, energy: Register, system: ElementSystem, matrix: bool) -> Register:
    """The energy: NaN where it is not finite, and infinite where only its derivatives are not."""
    probe = k.variable(k.splat(0.0, energy.width))
    for g, group in enumerate(system.groups):
        for a in each(k, group.nodes, unrolled=group.nodes <= 4):
            for i in range(group.components):
                row = system.first(g, i) + a
                probe.value = probe.value + system.entries[system.force(row)]
                if matrix and (g, i, g, i) in system.planes:
                    probe.value = probe.value + system.entries[system.entry(row, row)]
    flagged = k.select(k.abs(probe.value) < np.inf, energy, np.inf)
    return k.select(k.abs(energy) < np.inf, flagged, np.nan)
