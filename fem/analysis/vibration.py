"""Natural frequencies and mode shapes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from fem.analysis.arguments import check_counts, check_model
from fem.analysis.eigenvalue_derivatives import squared_frequencies, without_derivatives
from fem.analysis.equations import Equations
from fem.analysis.mass import mass_matrix
from fem.analysis.mechanisms import mechanism_error
from fem.analysis.shapes import Shape, shapes_of, signed
from fem.analysis.spectrum import Spectrum, is_symmetric, leading, orthonormal
from fem.analysis.tracked_constraints import check_stationary
from fem.assembly.frame import Evaluation, Frame
from fem.errors import ConvergenceError, SupportError
from fem.linear import SingularMatrixError
from fem.model import Model, State
from fem.model.given import tags_through
from fem.model.setup import Setup
from fem.sensitivity.eigenvalues import whole_clusters

_FIRST_SHIFT = 1e-11  # of a typical node's stiffness over its mass
_WIDEST_SPREAD = 1e8  # of the shifted eigenvalues; the high ones lose as many digits


@dataclass(frozen=True, eq=False)
class Modes:
    eigenvalues: np.ndarray
    """The squares of the circular frequencies, ascending."""
    shapes: list[Shape]
    """Each has unit modal mass."""

    @property
    def frequencies(self) -> np.ndarray:
        """In cycles per unit of time. An unstable mode's is negative: it grows at 2π times that."""
        return _frequencies(self.eigenvalues)

    def __repr__(self) -> str:
        return f"<Modes at {', '.join(f'{f:.6g}' for f in self.frequencies)} Hz>"


def _frequencies(eigenvalues: np.ndarray) -> np.ndarray:
    return np.sign(eigenvalues) * np.sqrt(np.abs(eigenvalues)) / (2 * np.pi)


def modes(model: Model, n: int, at: State | None = None, *, solver: Any = None) -> Modes:
    """The `n` lowest undamped modes about the state `at`, whose stress stiffens or softens them.

    A model needs no supports: its rigid motions come first, with frequencies near zero.
    """
    check_model("modes", model, at=at)
    check_counts(n=n)
    setup, state = model.setup(), at or model.state()
    pencil = _Pencil(setup, state, solver)

    def lowest(count: int) -> tuple[np.ndarray, np.ndarray]:
        spectrum = pencil.lowest(count)
        if len(spectrum.values) < n:
            raise ValueError(
                f"n={n} modes were asked for, but only {len(spectrum.values)} were found: a model"
                " has one for each free unknown that carries mass"
            )
        return pencil.refined(spectrum)

    is_tracked = bool(tags_through(setup, state))
    values, vectors = whole_clusters(lowest, n) if is_tracked else lowest(n)
    titles = [f"mode {i}: {f:.5g} Hz" for i, f in enumerate(_frequencies(values), 1)]
    shapes = shapes_of(setup, signed(vectors[:, :n]), titles)
    if is_tracked:
        check_stationary("fem.modes", setup, state, is_symmetric(pencil, pencil.solver.multiply))
        values = squared_frequencies(setup, state, values, vectors)[:n]
    return Modes(values, without_derivatives(shapes, values))


class _Pencil(Equations):
    """K + shift M, with a shift that leaves every eigenvalue against M positive."""

    def __init__(self, setup: Setup, state: State, solver: Any) -> None:
        super().__init__(setup, solver)
        frame = self.system.adopt(state.frame, state.setup.system)
        self._frame = replace(frame, rates={}, rate=0.0)
        self._external = setup.external(state.loads_in(setup))
        self._mass: sparse.csr_array = mass_matrix(self.system, self._frame, self.system.kinetic)
        self._shift = self._typical = 0.0

    def assemble(self, frame: Frame, data: np.ndarray | None) -> Evaluation:
        evaluation = super().assemble(frame, data)
        assert data is not None
        if not self._typical:
            rows = np.flatnonzero(self._mass.diagonal() > 0)
            ratios = np.abs(data[self.sparsity.places(rows, rows)]) / self._mass.diagonal()[rows]
            self._typical = float(np.median(ratios[ratios > 0])) if ratios.any() else 1.0
        data += self._shift * self._mass.data
        return evaluation

    def _shift_to(self, shift: float) -> None:
        self._shift = shift
        self.forget_matrix()
        self.linearise(self.evaluate(self._frame).forces - self._external)

    def lowest(self, count: int) -> Spectrum:
        shift = self._least_shift()
        spectrum = leading(self, self._mass.dot, count)
        for _ in range(3):
            # Rigid motions, or a mode about to buckle, drown the others unless the shift is fit.
            values = spectrum.values.real
            if not len(values) or (
                len(values) == count and values[0] <= _WIDEST_SPREAD * values[-1]
            ):
                break
            shift += max(1e-2 / values[-1], 1e4 / values[0])
            self._shift_to(shift)
            spectrum = leading(self, self._mass.dot, count)
        return spectrum

    def _least_shift(self) -> float:
        shift, motion, of_constraints = 0.0, None, None
        while shift <= 1e6 * self._typical:
            try:
                self._shift_to(shift)
                self.solver.solve(self._mass @ self.weights)
                is_definite = self.solver.method in ("multigrid", "jacobi") and not self._frame.t
                if is_definite or not (negative := self.solver.negative_eigenvalues()):
                    return shift
                if of_constraints is None:  # pressures and multipliers count at any shift
                    self._shift_to(1e6 * self._typical)
                    of_constraints = self.solver.negative_eigenvalues()
                    self._shift_to(shift)
                if negative <= of_constraints:
                    return shift
            except SupportError:
                if shift > self._typical:
                    raise
            except SingularMatrixError as error:
                motion = error.vector
            shift = 30 * shift or _FIRST_SHIFT * self._typical
        raise mechanism_error(self.system.structure, motion)

    def refined(self, spectrum: Spectrum) -> tuple[np.ndarray, np.ndarray]:
        """The eigenvalues without the shift, and vectors of unit modal mass."""
        values, vectors = spectrum
        vectors = vectors / np.sqrt(np.sum(vectors * (self._mass @ vectors), axis=0))
        if is_symmetric(self, self.solver.multiply):
            shifted, vectors = orthonormal(vectors, self.solver.multiply, self._mass.dot)
            return shifted - self._shift, vectors
        if (np.abs(values.imag) > 1e-5 * values.real).any():
            raise ConvergenceError(
                "the stiffness is not symmetric, and two modes have merged into a growing"
                " oscillation (flutter), which has no real shape; follow it with fem.evolve"
            )
        return 1 / values.real - self._shift, vectors
