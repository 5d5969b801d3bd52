"""What the solver asks of each way to invert a matrix."""

from abc import ABC, abstractmethod

import numpy as np

from fem.linear.system import System


class Method(ABC):
    """An inverse, exact or not, for the matrices of one pattern."""

    name: str
    exact = True
    """It factorises, so one application nearly always does."""
    transposes = False
    """It can apply its transpose as well."""
    probed = True
    """It is given an arbitrary load once, to see whether the matrix is singular."""
    negative_pivots: int | None = None
    """How many it met, if it made no exchanges."""
    setup_cost = 0.0
    """The cost of `prepare` in iterations, which says how long an outdated inverse is kept."""

    @abstractmethod
    def prepare(self, system: System) -> None:
        """Sets up for these values."""

    @abstractmethod
    def solve(self, b: np.ndarray, transpose: bool = False) -> np.ndarray:
        """Applies the inverse."""


class Factors(Method):
    """An exact method that works on the scaled free unknowns, in an order of its own."""

    transposes = True
    order: np.ndarray
    scale: np.ndarray

    @abstractmethod
    def substitute(self, b: np.ndarray, transpose: bool) -> np.ndarray:
        """Solves in those terms, and may overwrite `b`."""

    def solve(self, b: np.ndarray, transpose: bool = False) -> np.ndarray:
        x = np.zeros(len(b))
        x[self.order] = self.scale * self.substitute(self.scale * b[self.order], transpose)
        return x
