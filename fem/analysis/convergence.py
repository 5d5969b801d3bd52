"""When Newton's method has converged, or will not. Each field is judged on its own scale."""

from collections.abc import Mapping

import numpy as np

from fem.analysis.equations import Equations
from fem.assembly.unknowns import Values
from fem.linear import norm

_ROUNDING = 1e-14
_PATIENCE = 5  # iterations without a smaller correction


class Convergence:
    """Follows one attempt at a step.

    A field has converged when its residual is `rtol` of its loads and reactions, or its last
    correction `rtol` of its values, and no row is out of balance by more than a relative change
    of `rtol` in the values could mend. It has also converged when only rounding error is left.
    """

    def __init__(
        self,
        equations: Equations,
        rtol: float,
        scales: Mapping[str, float],
        residual: np.ndarray,
        external: np.ndarray,
    ) -> None:
        self._equations, self._rtol, self._spans = equations, rtol, equations.unknowns.active
        # The forces that a moving support causes at first say nothing of those that will remain.
        # Nor do those of a first penetration.
        first = self._norms(equations.unbalanced(residual)) * (not equations.setup.contacts)
        loads = self._norms(external)
        earlier = np.array([scales.get(name, 0) for name in self._spans])
        self._least_scales = np.max([first, loads, earlier], axis=0)
        self._scales = self._least_scales
        self._corrections: list[np.ndarray] = []
        self._last: tuple[np.ndarray, np.ndarray] | None = None
        self._forgiven = 0
        self.residuals: list[float] = []

    @property
    def scales(self) -> dict[str, float]:
        return dict(zip(self._spans, self._scales.tolist()))

    def _norms(self, vector: np.ndarray) -> np.ndarray:
        return np.array([norm(vector[span]) for span in self._spans.values()])

    def _largest(self, vector: np.ndarray) -> np.ndarray:
        return np.array([np.abs(vector[span]).max() for span in self._spans.values()])

    def _spread(self, by_field: np.ndarray) -> np.ndarray:
        return np.repeat(by_field, [span.stop - span.start for span in self._spans.values()])

    def linear_tolerance(self, right_side: np.ndarray) -> float:
        """Loose while Newton's own error is large, and never much tighter than the goal."""
        size = norm(right_side)
        self.residuals.append(size)
        if not size:
            return 1e-10
        goal = 0.5 * self._rtol * (self._scales.min() or 0.01 * self.residuals[0]) / size
        natural = 0 if self._equations.is_linear else 0.1 * size / max(self.residuals)
        loosest = 1e-3 if self._equations.unilateral is None else 1e-8  # it decides what is active
        return float(np.clip(max(goal, natural), 1e-14, loosest))

    def forgive(self) -> None:
        """Judge progress from here on, as the active bounds or contacts are new."""
        self._forgiven = len(self._corrections)

    def record(self, correction: np.ndarray, right_side: np.ndarray) -> None:
        self._corrections.append(self._largest(correction))
        self._last = correction, right_side

    def is_reached(self, values: Values, residual: np.ndarray) -> bool:
        equations, rtol = self._equations, self._rtol
        unbalanced = equations.unbalanced(residual)
        self._scales = np.maximum(self._least_scales, self._norms(residual - unbalanced))
        if equations.unilateral and (carried := equations.unilateral.carried) is not None:
            self._scales = np.maximum(self._scales, self._norms(carried))
        sizes, correction = self._largest(equations.unknowns.vector(values)), self._corrections[-1]
        # One field may stand still for an iteration while another undoes a stiff error.
        still = correction <= rtol * sizes
        if not still.all():
            still &= np.max(self._corrections[-2:], axis=0) <= rtol * sizes
        still &= not equations.setup.contacts  # the penalty makes a force of the least motion
        small = (self._norms(unbalanced) <= rtol * self._scales) | still
        slowed = correction <= np.sqrt(rtol) * sizes
        stalled = np.zeros_like(small)
        for earlier, later in zip(self._corrections, self._corrections[1:]):
            stalled |= later >= 0.3 * earlier
        if not (small | slowed | stalled).all():
            return False

        # The values may all be near zero at the end of a step that began far from there.
        sizes = np.maximum(sizes, np.max(self._corrections, axis=0))
        errors = self._backward_errors(unbalanced, sizes)
        done = (small & (errors <= rtol)) | ((slowed | stalled) & (errors <= _ROUNDING))
        if not done.all() and (done | stalled).all() and self._last_step_was_linear():
            done |= self._backward_errors(unbalanced, sizes + self._natural_sizes()) <= _ROUNDING
        if done.all():
            self.residuals.append(norm(unbalanced))
        return bool(done.all())

    def _backward_errors(self, unbalanced: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        bounds = self._equations.stiffness_times(self._spread(sizes))
        with np.errstate(over="ignore"):
            return self._largest(unbalanced / np.maximum(bounds, np.finfo(float).tiny))

    def _natural_sizes(self) -> np.ndarray:
        """Energies add displacements to positions, and strains and spins to 1, and so round
        them to the precision of those."""
        structure = self._equations.system.structure
        points = structure.mesh.points
        fields = [structure.unknowns.fields[name] for name in self._spans]
        lengths = [field.unknowns == points.shape[1] and field.additive for field in fields]
        return np.where(lengths, np.abs(points).max(), 1.0)

    def _last_step_was_linear(self) -> bool:
        """If the tangent is as it was, what remains of the residual is not due to curvature."""
        assert self._last is not None
        correction, right_side = self._last
        mismatch = self._equations.unbalanced(
            self._equations.solver.multiply(correction) - right_side
        )
        weights = self._equations.weights
        return norm(mismatch * weights) <= 0.01 * norm(right_side * weights)

    @property
    def is_hopeless(self) -> bool:
        corrections = np.array(self._corrections[self._forgiven :])
        progress = (corrections / np.maximum(corrections.max(axis=0), 1e-300)).sum(axis=1)
        return len(progress) - 1 - int(progress.argmin()) >= _PATIENCE
