"""A diagonal mass for explicit steps."""

import numpy as np
from scipy import sparse

from fem.analysis.mass import mass_matrix
from fem.analysis.spectrum import arnoldi
from fem.assembly.assembler import Assembler
from fem.assembly.frame import Frame
from fem.assembly.system import System
from fem.errors import TermError
from fem.linear.blas import single_threaded
from fem.model.setup import Setup

_LEAST_ROW_SUM = 0.2  # of the scaled diagonal; lighter nodes would shorten the stable step


class Masses:
    """The lumped masses, within the constraints."""

    def __init__(self, setup: Setup, frame: Frame) -> None:
        self.lumped, self.free = lumped_mass(setup.system, frame), setup.free
        reduced = sparse.csc_array(self.free.T @ sparse.diags_array(self.lumped) @ self.free)
        rows, self.diagonal = np.flatnonzero(~setup.held), reduced.diagonal()
        if (self.diagonal <= 0).any():
            raise ValueError(
                f"{setup.system.unknowns.describe(rows[self.diagonal.argmin()])} has no mass, which"
                " explicit steps need in every free unknown; give it some, or step implicitly"
            )
        self.inverse = np.zeros(len(self.lumped))
        self.inverse[rows] = 1 / self.diagonal
        self._setup, self._factors = setup, None
        if reduced.count_nonzero() > len(rows):
            from scipy.sparse.linalg import splu

            self._factors = splu(reduced)

    def velocity(self, momentum: np.ndarray, imposed: np.ndarray | None = None) -> np.ndarray:
        """What becomes of these momenta, while the supports move at the `imposed` velocity."""
        if imposed is not None:
            return imposed + self.velocity(momentum - self.lumped * imposed)
        if self._factors:
            return self.free @ self._factors.solve(self.free.T @ momentum)
        return self._setup.completed(self.inverse * self._setup.condensed(momentum))

    def largest_eigenvalue(self, matrix: sparse.csr_array) -> float:
        """In size, of a matrix against the masses."""
        rows, roots = np.flatnonzero(self.inverse), np.sqrt(self.diagonal)

        def product(x: np.ndarray) -> np.ndarray:
            return roots * self.velocity(matrix @ (self.free @ (x / roots)))[rows]

        if len(rows) <= 40:
            dense = np.reshape([product(x) for x in np.eye(len(rows))], (len(rows),) * 2)
            return float(np.abs(np.linalg.eigvals(dense)).max(initial=0))
        start = np.random.default_rng(0).standard_normal(len(rows))
        with single_threaded():
            return float(np.abs(arnoldi(product, start, 1, "LM", 1e-2)[0]).max(initial=0))


def lumped_mass(system: System, frame: Frame) -> np.ndarray:
    """A diagonal that keeps each term's total mass in each component.

    Row sums balance a body force exactly. Where they are not all well above zero, as on most
    quadratic cells, the consistent diagonal is scaled instead (Hinton, Rock and Zienkiewicz).
    """
    unknowns = system.unknowns
    components = [
        np.arange(span.start + i, span.stop, unknowns.fields[name].unknowns)
        for name, span in unknowns.active.items()
        for i in range(unknowns.fields[name].unknowns)
    ]
    picks = np.zeros((unknowns.size, len(components)))
    for column, rows in enumerate(components):
        picks[rows, column] = 1
    lumped = np.zeros(unknowns.size)
    for term in system.kinetic:
        matrix = mass_matrix(system, frame, [term])
        sums, diagonal = matrix @ picks, matrix.diagonal()
        _require_uncoupled(term, picks.T @ sums)
        for column, rows in enumerate(components):
            if diagonal[rows].any():
                own = sums[rows, column]
                scaled = diagonal[rows] * (own.sum() / diagonal[rows].sum())
                lumped[rows] += own if (own >= _LEAST_ROW_SUM * scaled).all() else scaled
    return lumped


def _require_uncoupled(term: Assembler, totals: np.ndarray) -> None:
    own = np.diag(totals)
    if (np.abs(totals - np.diag(own)) > 1e-6 * np.sqrt(np.abs(np.outer(own, own)))).any():
        raise TermError(
            f"{term.block.local.definition.label} couples different components, which a lumped"
            " mass would lose; use an implicit method"
        )
