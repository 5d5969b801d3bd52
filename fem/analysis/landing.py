"""Bodies that only contact or bounds hold: where they land, and how they keep a tangent."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fem.analysis.mechanisms import null_space

_NO_WORK = 1e-7  # of the sum of the forces
_PUSHED = 1e-4


class Stops(NamedTuple):
    """One-sided constraints `gaps + slopes @ step >= 0`, of which some are `active`."""

    gaps: np.ndarray
    slopes: sparse.csr_array
    active: np.ndarray


class Landing(NamedTuple):
    motion: np.ndarray
    """The rigid motion that brings the bodies to rest."""
    stops: np.ndarray
    """The inactive stops on which they then rest."""
    idle: np.ndarray
    """The motions that remain free, as combinations of those given."""
    escape: np.ndarray | None
    """One of those, if the loads drive it and nothing will ever stop it."""


def land(
    motions: sparse.csr_array,
    stops: Stops,
    residual: np.ndarray,
    forces: np.ndarray,
    stiffness: Callable[[np.ndarray], float],
) -> Landing:
    """Let the loads drive the free `motions` until enough stops resist.

    `forces` are the sizes of those in the residual. `stiffness` is that of one motion.
    """
    rates, gaps = (stops.slopes @ motions).toarray(), stops.gaps.copy()
    drive, scale = -(residual @ motions), (forces @ abs(motions)).max()
    travelled, resting = np.zeros(motions.shape[1]), np.zeros(len(gaps), bool)
    tolerance, escape = 1e-7 * abs(motions).max(), None
    for _ in range(motions.shape[1] + 1):
        idle = null_space(rates[stops.active | resting], tolerance)
        direction = idle @ (drive @ idle)
        work = float(np.linalg.norm(direction))
        if work <= _NO_WORK * scale:
            break
        closing = -rates @ (direction := direction / work)
        ahead = np.flatnonzero(
            (closing > 10 * tolerance) & np.isfinite(gaps) & ~stops.active & ~resting
        )
        travels = gaps[ahead].clip(0) / closing[ahead]
        travel, resistance = travels.min(initial=np.inf), stiffness(motions @ direction)
        if not len(ahead) or resistance * travel > work:  # a curved seat may hold it
            escape = direction if not resistance and work > _PUSHED * scale else None
            break
        resting[ahead[travels <= travel * (1 + 1e-9)]] = True
        travelled += travel * direction
        gaps -= travel * closing
    return Landing(motions @ travelled, resting, idle, escape)


def pins(motions: np.ndarray) -> np.ndarray:
    """One unknown for each motion, such that holding them all stops all."""
    motions, chosen = motions.copy(), []
    for _ in range(motions.shape[1]):
        chosen.append(int(np.einsum("ij,ij->i", motions, motions).argmax()))
        row = motions[chosen[-1]]
        motions -= np.outer(motions @ row, row / (row @ row))
    return np.array(chosen, int)
