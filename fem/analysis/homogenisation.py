"""The stiffness of a periodic cell."""

from typing import Any

from fem.analysis.equations import Equations
from fem.analysis.mechanisms import mechanism_error
from fem.analysis.spectrum import is_symmetric
from fem.analysis.tracked_constraints import check_stationary
from fem.linear import SingularMatrixError
from fem.model import Model, State
from fem.model.given import tags_through, tracked_in
from fem.model.readings import stress_weights
from fem.sensitivity.matrices import Matrices, projected
from fem.tracking import anchored


def homogenise(model: Model, at: State | None = None, field: str | None = None) -> Any:
    """The derivative of `state.mean_stress()` in the strain of `model.periodic`.

    Its axes are the stress's, then the strain's. It is the tangent in the state `at`, by default
    the undeformed one, and takes one factorisation.
    """
    if not isinstance(model, Model):
        raise TypeError(f"homogenise takes a fem.Model, not {type(model).__name__}")
    setup, frame, state = model.prepared(at)
    weights, relation = stress_weights(setup, field)
    if len(relation.coefficients) > 1 or setup.contacts:
        raise ValueError("homogenise needs a prescribed strain, and a cell without contact")
    equations = Equations(setup)
    residual = equations.evaluate(frame).forces - setup.external(state.loads_in(setup))
    equations.linearise(residual)
    solver, motions = equations.solver, weights.reshape(-1, weights.shape[-1]).T * relation.volume
    try:
        motions = motions - solver.solve(solver.multiply(motions))
    except SingularMatrixError as error:
        raise mechanism_error(setup.system.structure, error.vector) from None
    stiffness = (weights @ solver.multiply(motions)).reshape(weights.shape[:-1] * 2)
    if not tags_through(setup, state):
        return stiffness
    # The energy of balanced motions is stationary, so their own change adds nothing to first order.
    check_stationary("fem.homogenise", setup, state, is_symmetric(equations, solver.multiply))
    energies = projected(Matrices(setup.system, *tracked_in(setup, state)).stiffness_times, motions)
    return anchored(energies.reshape(stiffness.shape) / relation.volume, stiffness)
