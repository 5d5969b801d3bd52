"""How threads share the panels of a factorisation, and of a solve with its factors."""

import numpy as np

from fem.linear import panels
from fem.linear.symbolic import Structure
from fem.linear.tiles import running_total

_FLOPS_PER_CALL = 1e10  # so that Ctrl-C is seen between calls
_WORTH_A_THREAD = 1e6  # flops
_ENTRIES_PER_THREAD = 200_000


def schedule(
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


def branches(
    structure: Structure, threads: int
) -> tuple[list[tuple[np.ndarray, np.ndarray]], np.ndarray]:
    """Whole subtrees for each thread, and the panels above them.

    Each thread also gets a mask of its unknowns. The first one's includes those above.
    """
    work, parent = np.diff(structure.offsets), structure.parent
    threads = min(threads, work.sum() // _ENTRIES_PER_THREAD)
    if threads < 2:
        return [], np.arange(len(work))
    totals = [*work.tolist(), 0]
    for p, above in enumerate(parent.tolist()):
        totals[above] += totals[p]
    subtree = np.array(totals)

    def deal(largest: float) -> np.ndarray:
        trunk = subtree > largest
        roots = np.flatnonzero(~trunk[:-1] & trunk[parent])
        middles = np.cumsum(subtree[roots]) - subtree[roots] / 2
        hands = np.append(middles * threads // max(subtree[roots].sum(), 1), 0).astype(int)
        return np.where(trunk[:-1], threads, hands[np.searchsorted(roots, np.arange(len(work)))])

    def duration(hand: np.ndarray) -> float:
        loads = np.bincount(hand, work, threads + 1)
        return loads[:-1].max() + loads[-1]

    hand = min((deal(1.2 * subtree[-1] / threads / 2**n) for n in range(5)), key=duration)
    owner = np.repeat(hand % threads, structure.widths)
    shares = [(np.flatnonzero(hand == each), owner == each) for each in range(threads)]
    return shares, np.flatnonzero(hand == threads)
