"""Sharing elements among threads so that no two write to one row at the same time.

The order of every sum then depends on the thread count alone, so results repeat to the bit.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_LEAST_SHARED_WORK = 20_000  # pairs of sites: below this, waking threads costs more than it saves
_MOST_DEFERRED = 0.1
_NOTICEABLE = 0.03  # a share of deferred elements for which it pays to balance the rest


class Schedule(NamedTuple):
    order: np.ndarray
    """The element at each position."""
    phases: list[list[tuple[int, int]]]
    """Phases run in turn, and the ranges of positions within one run at the same time."""


def schedule(sites: np.ndarray, threads: int, places: Callable[[], np.ndarray]) -> Schedule:
    """`places` gives a position for each element, which is used if their order is scattered."""
    waiting = np.arange(len(sites), dtype=np.int32)
    runs: list[list[np.ndarray]] = []
    is_sorted = False
    while len(waiting):
        if threads == 1 or len(waiting) * sites.shape[1] ** 2 < _LEAST_SHARED_WORK:
            runs.append([waiting])
            break
        shares, deferred = _split(sites, waiting, threads)
        if not is_sorted and not runs and len(deferred) > _MOST_DEFERRED * len(waiting):
            waiting, is_sorted = _along_curve(places()), True
            continue
        if len(deferred) > _NOTICEABLE * len(waiting):
            shares, deferred = _split(sites, waiting, threads, len(deferred))
        runs.append(shares)
        threads = threads if len(deferred) < 0.4 * len(waiting) else 1
        waiting = deferred
    phases, start = [], 0
    for shares in runs:
        ends = (start + np.cumsum([len(share) for share in shares])).tolist()
        phases.append([(a, b) for a, b in zip([start, *ends], ends) if a < b])
        start = ends[-1]
    return Schedule(np.concatenate([share for shares in runs for share in shares]), phases)


def _split(
    sites: np.ndarray, elements: np.ndarray, count: int, losses: int = 0
) -> tuple[list, np.ndarray]:
    """Shares that have no site in common, and the elements that had to be left out of them.

    The first share loses none, so the others are made larger by the `losses` that are expected.
    """
    starts = np.linspace((len(elements) - losses) / count, len(elements), count)[:-1].astype(int)
    taken = np.zeros(sites.max() + 1, bool)
    shares, deferred = [], []
    for n, share in enumerate(np.split(elements, starts)):
        rows = sites.take(share, axis=0)
        clashes = np.zeros(len(share), bool)
        for column in rows.T if n else ():
            clashes |= taken.take(column)
        shares.append(share[~clashes])
        deferred.append(share[clashes])
        if n < count - 1:
            taken[rows[~clashes] if n else rows] = True
    return shares, np.concatenate(deferred)


def _along_curve(places: np.ndarray) -> np.ndarray:
    """The order of points along a Z-shaped curve, which keeps neighbours together."""
    places = places - places.min(axis=0)
    extents = places.max(axis=0)
    cells = (places * (1023 / max(extents.max(), 1e-300))).astype(np.intp)
    spread = sum(((np.arange(1024) >> bit) & 1) << (3 * bit) for bit in range(10))
    keys = sum(np.take(spread, cells[:, axis]) << n for n, axis in enumerate(np.argsort(extents)))
    return np.argsort(keys, kind="stable").astype(np.int32)
