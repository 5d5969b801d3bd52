"""A model's equations as Newton's method sees them: forces, a tangent, and solves with it.

Vectors have full length. Whatever the constraints, an analysis needs only `solver.solve`, which
keeps to them, `unbalanced`, `support_step` and `advance`.
"""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fem.analysis.failures import StepFailure
from fem.analysis.mechanisms import FreeMotions, free_motions
from fem.analysis.tangent import ConstrainedSolver
from fem.analysis.unilateral import Unilateral
from fem.assembly.frame import Evaluation, Frame
from fem.assembly.unknowns import Values
from fem.errors import SupportError
from fem.linear import create_solver, dot
from fem.model.setup import Applied, Setup
from fem.rotations import spins

_LARGEST_PRESCRIBED_TURN = 2.0  # radians in one step; near half a turn its sense is ambiguous


class Equations:
    """Holds one matrix, which each `evaluate` overwrites, and the solver that goes with it."""

    def __init__(self, setup: Setup, solver: Any = None, frozen: Collection[str] = ()) -> None:
        """The `frozen` fields keep their values."""
        self.setup, self.system, self.unknowns = setup, setup.system, setup.system.unknowns
        self.system.retrace()
        self.sparsity, layout = self.system.structure.sparsity, self.system.structure.layout
        self.held = setup.held.copy()
        """The unknowns that are never solved for."""
        for name in frozen:
            self.held[self.unknowns.spans[name]] = True
        self.solver: Any = create_solver(solver, layout)
        self._matrix: Any
        if setup.is_plain:
            self._matrix = self.sparsity.solver_matrix(layout.block)
        else:
            self._matrix = self.sparsity.matrix()
            self.solver = ConstrainedSolver(self.solver, self.sparsity, setup.elimination)
        self.unilateral = None if setup.is_smooth else Unilateral(setup, self.held)
        self._is_symmetric = all(assembler.is_symmetric for assembler in self.system.static)
        self.is_linear = all(assembler.is_linear for assembler in self.system.static)
        """Whether the terms are. Bounds and contact may make the equations nonlinear."""
        self._is_assembled = self._is_linearised = self._supports_checked = False
        self._is_treated_as_symmetric = self._is_symmetric
        self.floating: FreeMotions | None = None
        """The rigid motions that neither supports nor terms resist at first."""

    def assemble(self, frame: Frame, data: np.ndarray | None) -> Evaluation:
        """The terms' forces and, given `data`, their matrix. A subclass may add inertia."""
        return self.system.evaluate(frame, data, matrix_kernel=True)

    def forget_matrix(self) -> None:
        """Assemble anew even if the terms are linear, as after a change of time step."""
        self._is_assembled = False

    def evaluate(self, frame: Frame) -> Evaluation:
        is_kept = self.is_linear and self._is_assembled
        if not is_kept:
            self._is_assembled = self._is_linearised = False
            self._is_treated_as_symmetric = self._is_symmetric
        evaluation = self.assemble(frame, None if is_kept else self._matrix.data)
        if self.unilateral:
            evaluation = self.unilateral.observe(frame, evaluation, self._matrix.diagonal)
        if self.unilateral or not is_kept:
            self._update_solver()
        self._is_assembled = True
        return evaluation

    def linearise(self, residual: np.ndarray) -> None:
        """Make the matrix of the last `evaluate` ready for `solver.solve`."""
        if not self._supports_checked:
            self._check_supports()
        if not self._is_linearised and not self._is_symmetric:
            self._drop_unbalanced_skew(residual)
            self._update_solver()
            self._is_treated_as_symmetric = self._turns_out_symmetric()
            self._update_solver()
        self._is_linearised = True
        if self.unilateral:
            self.solver.update(self._matrix, self.held, False)  # for products with the terms alone
            forces = np.where(self.held, 0, self.setup.condensed(residual))
            self.unilateral.choose(forces, self.floating, self.solver.multiply)
            self._update_solver()

    def direction(self, frame: Frame, right_side: np.ndarray, rtol: float) -> np.ndarray:
        """Newton's step."""
        return self.solver.solve(right_side, rtol)

    def advance(self, frame: Frame, step: np.ndarray, length: float = 1.0) -> Frame:
        """The frame after a part of a step from the one that was last linearised."""
        if self.unilateral:
            return self.unilateral.advance(frame, step, length)
        return replace(frame, values=self.unknowns.advance(frame.values, length * step))

    def unbalanced(self, residual: np.ndarray) -> np.ndarray:
        """The part of a residual that no constraint takes up, in the last frame evaluated."""
        forces = np.where(self.held, 0, self.setup.condensed(residual))
        if self.unilateral:
            forces[self.unilateral.resisted(forces)] = 0
        return forces

    @property
    def fixed(self) -> np.ndarray:
        """The unknowns that the linear solver leaves out, with those that a bound holds now."""
        return self.held | self.unilateral.pressed if self.unilateral else self.held

    @property
    def free(self) -> sparse.csr_array:
        """The motions that the constraints allow in the frame that was last linearised."""
        return self.setup.motions(self.fixed)

    def _update_solver(self) -> None:
        extra = [self.unilateral.stiffness()] if self.unilateral else []
        self.solver.update(self._matrix, self.fixed, self._is_treated_as_symmetric, *extra)

    def _check_supports(self) -> None:
        if self.unilateral:
            self.solver.update(self._matrix, self.held, False)
        found = free_motions(self.setup, self.solver, self.held, not self.unilateral)
        self.floating = found
        if found and not self.unilateral:
            raise SupportError(found.complaint)
        self._supports_checked = True
        if self.unilateral:
            self._update_solver()

    def _drop_unbalanced_skew(self, residual: np.ndarray) -> None:
        """A moment m at a node adds -skew(m) / 2 to the tangent of spatial spins. Without the
        part that vanishes at equilibrium, Newton is as quick and the matrix often symmetric."""
        for name in self.unknowns.active:
            if not self.unknowns.fields[name].additive:
                moments = self.unknowns.part(self.unbalanced(residual), name)
                rows = self.unknowns.rows(name, self.unknowns.sites[name])
                places = self.sparsity.places(rows[:, :, None], rows[:, None])
                self._matrix.data[places] += np.tensordot(moments, spins(3), 1) / 2

    def _turns_out_symmetric(self) -> bool:
        (x, y), multiply = self._probes, self.solver.multiply
        return abs(dot(x, multiply(y)) - dot(y, multiply(x))) < 1e-12 * len(x) ** 0.5

    @cached_property
    def _probes(self) -> list[np.ndarray]:
        probes = np.random.default_rng(0).standard_normal((2, len(self.held))) * self.weights
        return [self.setup.completed(probe) for probe in probes]

    @cached_property
    def weights(self) -> np.ndarray:
        """Scales that make the free rows and columns of the first matrix comparable."""
        weights = np.ones(len(self.held))
        for _ in range(4):
            sums = weights * self.stiffness_times(weights)
            weights /= np.sqrt(np.where(sums > 0, sums, 1))
        return np.where(self.held, 0, weights)

    def stiffness_times(self, sizes: np.ndarray) -> np.ndarray:
        """The largest forces that motions of these sizes can cause."""
        if self.setup.elimination is None:
            return self.solver.multiply(sizes, absolute=True)
        T = abs(self.setup.elimination.matrix)
        return T.T @ self.solver.multiply(T @ sizes, absolute=True)

    def support_step(self, values: Values, before: Applied, after: Applied) -> np.ndarray:
        """The step that takes the fixed unknowns to their values, and satisfies all relations."""
        steps = self.unknowns.zeros()
        for name in after.prescribed.keys() & steps.keys():
            field, target = self.unknowns.fields[name], after.prescribed[name]
            step = np.nan_to_num(target - self.setup.last_prescribed(name, before, values))
            if not field.additive:
                if np.linalg.norm(step, axis=1).max() > _LARGEST_PRESCRIBED_TURN:
                    raise StepFailure(f"the support of {name!r} jumps by a large angle")
                whole = ~np.isnan(target).any(axis=1) & (target != values[name]).any(axis=1)
                if whole.any():
                    step[whole] = field.difference(target[whole], values[name][whole])
            steps[name] = step
        moved = self.setup.completed(self.unknowns.vector(steps))
        return (
            moved + self.setup.offset_step(values, before, after) if self.setup.relations else moved
        )
