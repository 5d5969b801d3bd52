"""Loads that are scaled by `t`, as along a path and in buckling, and the response to them."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fem.analysis.equations import Equations
from fem.assembly.assembler import Assembler
from fem.assembly.frame import Frame
from fem.errors import TermError
from fem.model.setup import Applied, Setup

_DIFFERENCE = 1e-4  # of the scale of t


class Loading(NamedTuple):
    """Derivatives in `t`."""

    forces: np.ndarray
    """External less internal ones, with all unknowns held."""
    supports: np.ndarray


def takes(term: Assembler, *arguments: str) -> bool:
    return any(name in term.block.local.requests.every for name in arguments)


class Loaded(Equations):
    """Equations in which `t` multiplies the constants in supports and loads."""

    def __init__(self, setup: Setup, solver: Any, analysis: str) -> None:
        super().__init__(setup, solver)
        for term in self.system.static:
            if takes(term, "dt"):
                raise TermError(
                    f"{term.block.local.definition.label} takes dt, but in fem.{analysis} t is a"
                    " load factor and no time passes; use fem.evolve"
                )
        self._varying = [term for term in self.system.static if takes(term, "t", "load_factor")]
        conditions = [*setup.supports.values(), *setup.loads.values()]
        acts = [not c.is_constant or np.any(c.at(0)) for c in conditions]
        acts += [not r.is_constant or np.any(r.at(0)) for r in setup.relations.values()]
        if not (self._varying or any(acts) or not setup.is_smooth):
            raise ValueError(
                f"nothing in the model depends on t, so fem.{analysis} has no load to scale: use"
                " model.load or model.fix(to=...), or multiply a load term by its argument t"
            )

    def applied(self, t: float) -> Applied:
        return self.setup.applied(t, scale=t)

    def loading(self, frame: Frame, scale: float) -> Loading:
        """By differences on the side of positive `t`, exact where all is quadratic in `t`."""
        h = _DIFFERENCE * max(scale, abs(frame.t))
        here, *further = (self.applied(frame.t + n * h) for n in range(3))
        forces, steps = [], []
        for n, applied in enumerate([here, *further]):
            later = replace(frame, t=frame.t + n * h)
            terms = self.system.evaluate(later, terms=self._varying, matrix_kernel=True)
            forces.append(self.setup.external(applied.loads) - terms.forces)
            steps.append(self.support_step(frame.values, here, applied))
        return Loading(*((4 * (b - a) - (c - a)) / (2 * h) for a, b, c in (forces, steps)))

    def response(self, loading: Loading, rtol: float = 1e-10) -> np.ndarray:
        """The derivative of the unknowns in `t`, by the matrix that was last linearised."""
        forces, supports = loading
        if supports.any():
            forces = forces - self.solver.multiply(supports)
        return supports + self.solver.solve(forces, rtol)
