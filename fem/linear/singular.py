"""Telling a singular matrix from one that is merely ill-conditioned.

A matrix is refused only on evidence: a vector that it resists no more than its own rounding errors
would. Solving with an arbitrary load brings such a vector out, whatever the real load may be.
"""

from collections.abc import Callable

import numpy as np

from fem.linear.errors import SingularMatrixError
from fem.linear.system import EPSILON, System
from fem.linear.vectors import dot, norm

_SUSPICIOUS = 1e-9
_ENERGY_ERROR, _FORCE_ERROR = 8 * EPSILON, 50 * EPSILON


def arbitrary(size: int) -> np.ndarray:
    """Numbers in (-1/2, 1/2) with no pattern, and the same every time."""
    squares = np.arange(1, size + 1, dtype=np.uint64) ** 2 * np.uint64(0x9E3779B97F4A7C15)
    return squares.view(np.int64) / 2.0**64


def unscale(system: System, v: np.ndarray) -> np.ndarray:
    """v / scale: motions lose their units, and forces gain them."""
    return np.divide(v, system.scale, out=np.zeros(len(v)), where=system.scale > 0)


def refuse_if_null(system: System, v: np.ndarray) -> None:
    v = v / abs(v).max()
    force, terms = system.apply(v), system.apply(abs(v), "absolute")
    imbalance = norm(system.scale * force) / max(
        norm(system.scale * terms), norm(unscale(system, v))
    )
    if system.symmetric:
        energy = max(dot(abs(v), terms), norm(unscale(system, v)) ** 2)
        null = imbalance < 1e-7 and abs(dot(v, force)) <= _ENERGY_ERROR * energy
    else:
        null = imbalance <= _FORCE_ERROR
    if null:
        raise SingularMatrixError(vector=v / norm(v))


def check_factors(system: System, solve: Callable[[np.ndarray], np.ndarray]) -> None:
    """Inverse iteration, which ends after one step if the matrix is far from singular."""
    load = arbitrary(system.pattern.size)
    for _ in range(3):
        v = solve(unscale(system, load))
        motion = unscale(system, v)
        largest = abs(motion).max()
        if not np.isfinite(largest) or largest * _SUSPICIOUS < 1:
            return
        load = motion / largest
    refuse_if_null(system, v)


def check_cycle(system: System, cycle: Callable[[np.ndarray], np.ndarray]) -> None:
    """The same for an approximate inverse in single precision."""
    v = cycle(unscale(system, arbitrary(system.pattern.size)))
    check_direction(system, v, dot(v, system.apply(v)))


def check_direction(system: System, v: np.ndarray, energy: float) -> None:
    """Looks closer at a vector with very little energy, once its roughness is smoothed away."""
    if not abs(energy) < 1e-12 * norm(unscale(system, v)) ** 2:
        return
    v = v / abs(v).max()
    for _ in range(10):
        force = system.apply(v)
        step = system.scale**2 * force
        curvature = dot(step, system.apply(step))
        if curvature:
            v -= dot(step, force) / curvature * step
    refuse_if_null(system, v)
