"""One right-hand side, and the judgement of when it is solved."""

import numpy as np

from fem.linear.singular import refuse_if_null
from fem.linear.system import EPSILON, System
from fem.linear.vectors import norm

_ROUNDING = 4 * EPSILON


class Goal:
    """The best solution so far, with its true residual.

    The residual must be small as a force, as a motion (over the diagonal), and in each field on
    that field's scale, so that neither units nor a stiff part can hide an error elsewhere.
    """

    def __init__(self, system: System, b: np.ndarray, rtol: float):
        self.system, self.b, self.rtol = system, b, rtol
        self.x, self.residual = np.zeros(len(b)), b
        self._compliance = (system.scale / system.scale.max()) ** 2
        self._mixed = system.fields.min() != system.fields.max()
        self._loads = self._norms(b)
        self._allowed = rtol * self._loads
        self._allowed[2:] = np.inf  # the fields have no scale until there is a solution
        self.excess = 1 / rtol
        """The residual over what is allowed."""

    def _norms(self, r: np.ndarray) -> np.ndarray:
        whole = np.array([norm(r), norm(self._compliance * r)])
        if not self._mixed:
            return whole
        return np.append(whole, np.sqrt(np.bincount(self.system.fields, r * r)))

    def excess_of(self, r: np.ndarray) -> float:
        return float((self._norms(r) / (self._allowed + 1e-300)).max())

    def weights(self) -> np.ndarray:
        """Weights for one norm of the residual that gives each unfinished field its due."""
        scale, fields = self.system.scale, self.system.fields
        if not (self._mixed and self.x.any()):
            return scale
        return (scale > 0) / np.maximum(self._allowed[2:], 1e-100)[fields]

    def improve(self, step: np.ndarray) -> bool:
        """Takes a step unless it does harm, and says whether it brought real progress."""
        system, x = self.system, self.x + step
        if not np.isfinite(x).all():
            return False
        residual, before = self.b - system.apply(x), self._allowed
        self._allowed = self.rtol * self._loads
        if self._mixed:
            forces = np.divide(x, system.scale**2, out=np.zeros(len(x)), where=system.scale > 0)
            self._allowed[2:] += self.rtol * self._norms(forces)[2:]
        if (excess := self.excess_of(residual)) > 1:
            rounding = _ROUNDING * self._norms(system.apply(abs(x), "absolute") + abs(self.b))
            if (rounding[:2] > 1e-2 * self._loads[:2]).any():
                refuse_if_null(system, x)
            self._allowed = np.maximum(self._allowed, rounding)
            excess = self.excess_of(residual)
        previous = self.excess_of(self.residual)
        if not (excess <= 1 or excess < previous):
            self._allowed = before
            return False
        self.x, self.residual, self.excess = x, residual, excess
        return excess <= 1 or excess < 0.9 * previous
