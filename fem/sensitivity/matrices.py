"""Products with a system's stiffness and mass, as functions of `fado` values."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

import fado
from fem.assembly.frame import Frame
from fem.assembly.system import System
from fem.sensitivity.terms import Terms, Tracked
from fem.sensitivity.track import advanced, by_site


def rate_at_zero(function: Callable[[Any], Any]) -> Any:
    return fado.jvp(function, 0.0, 1.0)[1]


class Matrices:
    """Those of one frame. `tracked` are the `fado` values behind it."""

    def __init__(self, system: System, frame: Frame, tracked: Tracked) -> None:
        self._system, self._frame, self._tracked = system, frame, tracked
        solved = cache(lambda: system.evaluate(frame, matrix_kernel=True).history)
        self.terms = Terms(system, frame, solved)

    def moved(self, step: Any, t: Any = None, origin: Tracked | None = None) -> Tracked:
        """What is behind the frame after a step, from `origin` if one has been taken already."""
        origin = origin or self._tracked
        values = advanced(self._system.unknowns, self._frame.values, step, origin.values)
        return replace(origin, values=values, t=origin.t if t is None else t)

    def stiffness_times(self, vector: Any, at: Tracked | None = None) -> Any:
        return rate_at_zero(lambda s: self.terms.forces(self.moved(s * vector, origin=at)))

    def mass_times(self, vector: Any) -> Any:
        def momenta(s: Any) -> Any:
            unknowns = self._system.unknowns
            rates = {name: by_site(unknowns, name, s * vector) for name in unknowns.active}
            return self.terms.forces(replace(self._tracked, rates=rates), self._system.kinetic)

        return rate_at_zero(momenta)


def projected(product: Callable[[np.ndarray], Any], vectors: np.ndarray) -> Any:
    """V.T A V, from the product with A."""
    return np.stack([product(column) for column in vectors.T]) @ vectors
