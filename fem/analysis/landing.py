"""Bodies that only contact or bounds hold: where the loads take them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fem.analysis.mechanisms import FreeMotions, null_space

_NO_WORK, _PUSHED = 1e-7, 1e-4  # of the sum of the forces
_LARGEST_TURN = 0.03  # radians; the motions are linear, so a larger one would strain the body


class Stops(NamedTuple):
    """One-sided constraints `gaps + slopes @ step >= 0`, of which some are `active`."""

    gaps: np.ndarray
    slopes: sparse.csr_array
    active: np.ndarray


class Landing(NamedTuple):
    """Motions here are combinations of the free ones."""

    motion: np.ndarray
    """What brings the bodies to rest."""
    stops: np.ndarray
    """The inactive stops on which they then rest."""
    idle: np.ndarray
    """The motions that remain free, as columns."""
    drive: np.ndarray
    """The work of the loads on those, as a motion."""
    escapes: bool
    """Whether nothing resists that, and no stop lies ahead."""


def land(
    free: FreeMotions,
    stops: Stops,
    residual: np.ndarray,
    forces: np.ndarray,
    stiffness: Callable[[np.ndarray], float],
) -> Landing:
    """Let the loads drive the free motions until enough stops resist.

    `forces` are the sizes of those in the residual. `stiffness` is that of one motion.
    """
    motions = free.motions
    rates, gaps = (stops.slopes @ motions).toarray(), stops.gaps.copy()
    works, scale = -(residual @ motions), (forces @ abs(motions)).max()
    travelled, resting = np.zeros(motions.shape[1]), np.zeros(len(gaps), bool)
    steepness = abs(stops.slopes).max() or 1
    tolerance = 1e-7 * abs(motions).max() * steepness
    for locked in (
        free.turns.toarray() * free.extent * steepness,
        rates[:0],
    ):  # bodies fall before they tip over
        while True:
            idle = null_space(np.vstack([locked, rates[stops.active | resting]]), tolerance)
            drive, escapes = idle @ (works @ idle), False
            work = float(np.linalg.norm(drive))
            if work <= _NO_WORK * scale:
                break
            closing, resistance = -rates @ drive / work, stiffness(motions @ drive / work)
            ahead = (closing > 10 * tolerance) & np.isfinite(gaps) & ~stops.active & ~resting
            if not ahead.any():
                escapes = not resistance and work > _PUSHED * scale
                break
            travels = gaps[ahead].clip(0) / closing[ahead]
            further = travelled + travels.min() * drive / work
            if resistance * travels.min() > work or abs(free.turns @ further).max() > _LARGEST_TURN:
                break
            resting[np.flatnonzero(ahead)[travels <= travels.min() * (1 + 1e-9)]] = True
            travelled, gaps = further, gaps - travels.min() * closing
    return Landing(travelled, resting, idle, drive, escapes)
