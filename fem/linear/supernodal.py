"""A threaded, left-looking supernodal factorisation that keeps its symbolic work."""

import numpy as np
from scipy import sparse

from fado.codegen import Call, run_parallel, thread_count
from fem.linear import blas, costs, panels
from fem.linear.method import Factors
from fem.linear.schedule import branches, schedule
from fem.linear.symbolic import WIDEST, Structure
from fem.linear.system import EPSILON, System
from fem.linear.tiles import compiled


class Supernodal(Factors):
    """L D U without exchanges: the order protects multipliers, and residuals are checked anyway."""

    name = "supernodal"

    def __init__(self, system: System, floor: float = EPSILON):
        """Pivots under the floor are raised to it."""
        self._floor = floor
        self._structure = structure = Structure(system.pattern, system.multipliers)
        self.order, self.entries = structure.order, int(structure.offsets[-1])
        self._place = np.full(system.pattern.size, -1)
        self._place[self.order] = np.arange(len(self.order))
        *self._updates, flops = structure.updates()
        self._threads = thread_count()
        self._schedule = schedule(structure, flops, self._threads)
        self._branches, self._trunk = branches(structure, self._threads)
        self._values, self._inverse = np.empty(0), np.empty(len(self.order))
        self.setup_cost = costs.factorisation(flops.sum(), self.entries) / (
            costs.substitution(self.entries) + costs.product(len(system.values))
        )

    def prepare(self, system: System) -> None:
        structure, sides = self._structure, 1 if system.symmetric else 2
        if len(self._values) != sides * self.entries + panels.LANES:
            costs.require_memory(8 * sides * self.entries)
            self._values = np.zeros(sides * self.entries + panels.LANES)
        self.scale = system.scale[self.order]
        self._panels = (
            *(structure.first, structure.starts, structure.offsets),
            *(structure.rows, self._values, self._inverse, (sides - 1) * self.entries),
        )
        K = system.K if system.symmetric else sparse.vstack([system.transposed.K, system.K], "csr")
        matrix = K.indptr.astype(np.int64), K.indices.astype(np.int32, copy=False)
        shared = (
            *(
                *self._panels,
                blas.addresses(),
                *matrix,
                np.ascontiguousarray(K.data, float),
                system.pattern.size,
            ),
            *(self.order, self._place, self.scale, *self._updates, self._floor),
        )
        slots = np.empty((self._threads, len(self.order)), np.int32)
        scratch = np.empty((self._threads, WIDEST * (WIDEST + panels.TALLEST)))
        factorise = compiled(panels.factorise)
        with blas.single_threaded():
            for stage, shares in self._schedule:
                jobs = zip(slots, scratch, shares, map(len, shares))
                run_parallel([factorise.bind(*shared, *job, stage) for job in jobs])
        self.negative_pivots = int((self._inverse < 0).sum())

    def substitute(self, b: np.ndarray, transpose: bool) -> np.ndarray:
        substitute, down, up = compiled(panels.substitute), int(transpose), int(not transpose)

        def call(chosen: np.ndarray, x: np.ndarray, forwards: bool) -> Call:
            side = down if forwards else up
            return substitute.bind(*self._panels, chosen, len(chosen), x, side, forwards)

        if self._branches:
            # Branches all subtract from the trunk's rows, so each does so in a vector of its own.
            vectors = [b * own for _, own in self._branches]
            run_parallel([call(chosen, x, True) for (chosen, _), x in zip(self._branches, vectors)])
            b = sum(vectors[1:], vectors[0])
        call(self._trunk, b, True)()
        call(self._trunk, b, False)()
        run_parallel([call(chosen, b, False) for chosen, _ in self._branches])
        return b
