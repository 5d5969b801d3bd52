"""A model's equations as Newton's method sees them: forces, a tangent, and solves with it."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fem.analysis.mechanisms import check_rigid_motions
from fem.assembly.frame import Evaluation, Frame
from fem.assembly.unknowns import Values
from fem.linear import create_solver, dot
from fem.model.setup import Applied, Setup
from fem.rotations import spins

_LARGEST_PRESCRIBED_TURN = 2.0  # radians in one step; near half a turn its sense is ambiguous


class StepFailure(Exception):
    """A step that may succeed if it is smaller."""


class Equations:
    """Holds one matrix, which each `evaluate` overwrites, and the solver that goes with it."""

    def __init__(self, setup: Setup, solver: Any = None) -> None:
        self.setup, self.system, self.unknowns = setup, setup.system, setup.system.unknowns
        self.system.retrace()
        self.sparsity, self.fixed = self.system.structure.sparsity, setup.fixed
        layout = self.system.structure.layout
        self._matrix = self.sparsity.solver_matrix(layout.block)
        self.solver = create_solver(solver, layout)
        self._is_symmetric = all(assembler.is_symmetric for assembler in self.system.static)
        self.is_linear = all(assembler.is_linear for assembler in self.system.static)
        self._is_assembled = self._is_linearised = self._supports_checked = False

    def assemble(self, frame: Frame, data: np.ndarray | None) -> Evaluation:
        """The terms' forces and, given `data`, their matrix. A subclass may add inertia."""
        return self.system.evaluate(frame, data, matrix_kernel=True)

    def forget_matrix(self) -> None:
        """Assemble anew even if the terms are linear, as after a change of time step."""
        self._is_assembled = False

    def advance(self, frame: Frame, step: np.ndarray) -> Frame:
        """The frame after a step from the one that was last linearised."""
        return replace(frame, values=self.unknowns.advance(frame.values, step))

    def unbalanced(self, residual: np.ndarray) -> np.ndarray:
        """The part of a residual that no constraint takes up."""
        return np.where(self.fixed, 0, residual)

    @property
    def free(self) -> sparse.csr_array:
        """The motions that the constraints allow in the frame that was last linearised."""
        return self.setup.free

    def evaluate(self, frame: Frame) -> Evaluation:
        if self.is_linear and self._is_assembled:
            return self.assemble(frame, None)
        self._is_assembled = self._is_linearised = False
        evaluation = self.assemble(frame, self._matrix.data)
        self.solver.update(self._matrix, self.fixed, self._is_symmetric)
        self._is_assembled = True
        return evaluation

    def linearise(self, residual: np.ndarray) -> None:
        """Make the matrix of the last `evaluate` ready for `solver.solve`."""
        if self._is_linearised:
            return
        if not self._supports_checked:
            check_rigid_motions(self.system.structure, self.solver, self.fixed)
            self._supports_checked = True
        if not self._is_symmetric:
            self._drop_unbalanced_skew(residual)
            self.solver.update(self._matrix, self.fixed, False)
            if self._turns_out_symmetric():
                self.solver.update(self._matrix, self.fixed, True)
        self._is_linearised = True

    def _drop_unbalanced_skew(self, residual: np.ndarray) -> None:
        """A moment m at a node adds -skew(m) / 2 to the tangent of spatial spins. Without the
        part that vanishes at equilibrium, convergence is as quick and the matrix often symmetric."""
        for name in self.unknowns.active:
            if not self.unknowns.fields[name].additive:
                moments = self.unknowns.part(np.where(self.fixed, 0, residual), name)
                rows = self.unknowns.rows(name, self.unknowns.sites[name])
                places = self.sparsity.places(rows[:, :, None], rows[:, None])
                self._matrix.data[places] += np.tensordot(moments, spins(3), 1) / 2

    def _turns_out_symmetric(self) -> bool:
        (x, y), multiply = self._probes, self.solver.multiply
        return abs(dot(x, multiply(y)) - dot(y, multiply(x))) < 1e-12 * len(x) ** 0.5

    @cached_property
    def _probes(self) -> np.ndarray:
        return np.random.default_rng(0).standard_normal((2, len(self.fixed))) * self.weights

    @cached_property
    def weights(self) -> np.ndarray:
        """Scales that make the free rows and columns of the first matrix comparable."""
        weights = np.ones(len(self.fixed))
        for _ in range(4):
            sums = weights * self.stiffness_times(weights)
            weights /= np.sqrt(np.where(sums > 0, sums, 1))
        return np.where(self.fixed, 0, weights)

    def stiffness_times(self, sizes: np.ndarray) -> np.ndarray:
        """The largest forces that motions of these sizes can cause."""
        return self.solver.multiply(sizes, absolute=True)

    def support_step(self, values: Values, before: Applied, after: Applied) -> np.ndarray:
        """The step that takes the fixed unknowns to their prescribed values."""
        steps = self.unknowns.zeros()
        for name, target in after.prescribed.items():
            field = self.unknowns.fields[name]
            step = np.nan_to_num(target - self.setup.last_prescribed(name, before, values))
            if not field.additive:
                if np.linalg.norm(step, axis=1).max() > _LARGEST_PRESCRIBED_TURN:
                    raise StepFailure(f"the support of {name!r} jumps by a large angle")
                whole = ~np.isnan(target).any(axis=1) & (target != values[name]).any(axis=1)
                if whole.any():
                    step[whole] = field.difference(target[whole], values[name][whole])
            steps[name] = step
        return self.unknowns.vector(steps)
