"""A threaded, left-looking supernodal factorisation that keeps its symbolic work."""

import numpy as np
from scipy import sparse

from fado.codegen import run_parallel, thread_count
from fem.linear import blas, costs, panels
from fem.linear.method import Factors
from fem.linear.symbolic import WIDEST, Structure
from fem.linear.system import EPSILON, System
from fem.linear.tiles import compiled, running_total

_FLOPS_PER_CALL = 1e10  # so that Ctrl-C is seen between calls
_WORTH_A_THREAD = 1e6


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
        self._schedule = _schedule(structure, flops, self._threads)
        self._values, self._inverse = np.empty(0), np.empty(len(self.order))
        self.setup_cost = costs.factorisation(flops.sum(), self.entries) / (
            costs.substitution(self.entries) + costs.product(len(system.values))
        )

    def prepare(self, system: System) -> None:
        structure, sides = self._structure, 1 if system.symmetric else 2
        if len(self._values) != sides * self.entries:
            costs.require_memory(8 * sides * self.entries)
            self._values = np.empty(sides * self.entries)
        self.scale = system.scale[self.order]
        self._panels = (
            *(blas.addresses(), structure.first, structure.starts, structure.offsets),
            *(structure.rows, self._values, self._inverse, (sides - 1) * self.entries),
        )
        K = system.K if system.symmetric else sparse.vstack([system.transposed.K, system.K], "csr")
        matrix = K.indptr.astype(np.int64), K.indices.astype(np.int32, copy=False)
        shared = (
            *(*self._panels, *matrix, np.ascontiguousarray(K.data, float), system.pattern.size),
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
        heights = self._structure.heights
        with blas.single_threaded():
            scratch = np.zeros(heights.max())
            compiled(panels.substitute)(*self._panels, b, scratch, transpose, len(heights))
        return b


def _schedule(
    structure: Structure, flops: np.ndarray, threads: int
) -> list[tuple[int, list[np.ndarray]]]:
    """Steps to take in turn: a stage, and each thread's tasks as (panel, first row, end row).

    Panels equally far above the leaves do not depend on each other. Where they are too few to
    share out, their rows are shared.
    """
    levels = [0] * (len(flops) + 1)
    for p, above in enumerate(structure.parent.tolist()):
        levels[above] = max(levels[above], levels[p] + 1)
    level, heights = np.array(levels[:-1]), structure.heights
    work = flops + 100 * heights * structure.widths
    pieces = -(-heights // panels.TALLEST)
    heavy = (work > _WORTH_A_THREAD) & (4 * threads * work > np.bincount(level, work)[level])
    pieces[heavy] = np.minimum(-(-pieces // threads) * threads, heights)[heavy]
    panel = np.repeat(np.arange(len(pieces)), pieces)
    piece = np.arange(len(panel)) - running_total(pieces)[panel]
    cuts = [(piece + end) * heights[panel] // pieces[panel] for end in (0, 1)]
    tasks, work = np.column_stack([panel, *cuts]), (work / pieces)[panel]

    def deal(chosen: np.ndarray) -> list[np.ndarray]:
        hands = min(threads, len(chosen), 1 + int(work[chosen].sum() / _WORTH_A_THREAD))
        hand = np.arange(len(chosen)) % (2 * hands)
        hand = np.minimum(hand, 2 * hands - 1 - hand)  # there and back, to even out the sizes
        return [tasks[np.sort(chosen[hand == each])] for each in range(hands)]

    steps = []
    by_level = np.lexsort((-work, level[panel]))
    for chosen in np.split(by_level, np.cumsum(np.bincount(level[panel]))[:-1]):
        calls = 1 + int(work[chosen].sum() / (threads * _FLOPS_PER_CALL))
        batches = np.array_split(chosen, min(calls, -(-len(chosen) // threads)))
        steps += [(panels.GATHER, deal(batch)) for batch in batches]
        if len(shared := chosen[pieces[panel[chosen]] > 1]):
            steps += [
                (panels.PIVOT, deal(shared[piece[shared] == 0])),
                (panels.DIVIDE, deal(shared)),
            ]
    return steps
