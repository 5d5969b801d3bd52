"""Predicted costs, in the seconds of a nominal machine. Choices never depend on a clock."""

import os
from dataclasses import dataclass

import numpy as np

NEGLIGIBLE = 0.02  # a factorisation this quick is always preferred
_SAMPLES = 400


def product(entries: float) -> float:
    return 5e-5 + 4e-10 * entries


def cycle(entries: float) -> float:
    """One iteration with multigrid."""
    return 3e-4 + 3 * product(entries)


def factorisation(flops: float, entries: float) -> float:
    return 2e-3 + flops / 6e10 + 6e-9 * entries


def ordering(nodes: int) -> float:
    return 6e-6 * nodes


def substitution(entries: float) -> float:
    return 5e-5 + 7e-10 * entries


def memory() -> float:
    """The machine's memory in bytes, or a guess where the system does not say."""
    if hasattr(os, "sysconf"):
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return 64e9


def require_memory(size: float) -> None:
    if size > 0.9 * memory():
        raise MemoryError(
            f"factorising this matrix needs {size / 1e9:.0f} GB, more than the machine has: "
            "use a coarser mesh, or pass a solver of your own"
        )


@dataclass(frozen=True)
class Forecast:
    """What nested dissection would cost."""

    flops: float
    entries: float
    front: float
    """The unknowns on the first cut, which a band could not be narrower than."""

    @property
    def seconds(self) -> float:
        return factorisation(self.flops, self.entries)


def forecast(starts: np.ndarray, columns: np.ndarray, points: np.ndarray, block: int) -> Forecast:
    """Dissects a graph of tiles by planes, following one half each time."""
    domain, domains, rim = np.arange(len(points)), 1, 0.0
    flops = entries = front = 0.0
    coordinates = np.ascontiguousarray(points.T)
    while len(domain) > 32:
        cuts = [_cut(starts, columns, domain, x[domain]) for x in coordinates]
        cut, halves = min(cuts, key=lambda each: each[0])
        cut *= block
        flops += domains * cut * (cut**2 / 3 + cut * rim + rim**2)
        entries += domains * cut * (cut / 2 + rim)
        domain, domains, rim = halves[domains.bit_length() % 2], 2 * domains, rim / 2 + cut
        front = front or cut
    leaf = len(domain) * block / 2
    return Forecast(flops + domains * leaf * rim**2, entries + domains * leaf * (leaf + rim), front)


def _cut(
    starts: np.ndarray, columns: np.ndarray, domain: np.ndarray, x: np.ndarray
) -> tuple[float, list[np.ndarray]]:
    """The size of a separator at the median of x, estimated from a sample, and the two halves."""
    middle = len(domain) // 2
    ordered = domain[np.argsort(x, kind="stable")]
    beyond = np.zeros(len(starts), bool)
    beyond[ordered[middle:]] = True
    near = ordered[max(0, middle - 4 * int(len(domain) ** (2 / 3))) : middle]
    rows = near[np.linspace(0, len(near) - 1, min(len(near), _SAMPLES)).astype(int)]
    lengths = starts[rows + 1] - starts[rows]
    row = np.repeat(np.arange(len(rows)), lengths)
    within = np.arange(len(row)) - (np.cumsum(lengths) - lengths)[row]
    crossing = beyond[columns[starts[rows][row] + within]]
    # A vertex with few links across the plane can usually be left out of the separator.
    share = np.minimum(1, 3 * np.bincount(row, crossing, len(rows)) / np.maximum(lengths, 1))
    size = share.mean() * len(near) if x.min() < x.max() else len(domain)
    return float(size), [ordered[:middle], ordered[middle:]]
