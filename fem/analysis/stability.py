"""Linear buckling."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fem.analysis.arguments import check_counts, check_model
from fem.analysis.eigenvalue_derivatives import BucklingFactors, without_derivatives
from fem.analysis.failures import StepFailure
from fem.analysis.geometric import geometric_stiffness
from fem.analysis.loading import Loaded
from fem.analysis.mechanisms import mechanism_error
from fem.analysis.newton import Newton
from fem.analysis.shapes import Shape, shapes_of, signed
from fem.analysis.spectrum import is_symmetric, leading, orthonormal
from fem.analysis.tracked_constraints import check_stationary
from fem.assembly.unknowns import Unknowns
from fem.errors import ConvergenceError
from fem.linear import SingularMatrixError
from fem.model import Model, State
from fem.model.given import tags_through
from fem.model.setup import Applied
from fem.sensitivity.eigenvalues import whole_clusters

_FURTHEST = 1e-7  # a mode that softens less than this, against the most, is rounding error


@dataclass(frozen=True, eq=False)
class Buckling:
    factors: np.ndarray
    """The values of `t` at which the model buckles, ascending."""
    shapes: list[Shape]
    """The largest entry of the first field that moves is 1."""

    def __repr__(self) -> str:
        return f"<Buckling at t = {', '.join(f'{t:.6g}' for t in self.factors)}>"


def buckling(model: Model, n: int = 1, *, solver: Any = None) -> Buckling:
    """The `n` lowest positive load factors at which the linearised stiffness is singular.

    Constants in `fix` and `load` are multiplied by `t`. Whatever acts at `t = 0` is a dead load,
    which is solved for first.
    """
    check_model("buckling", model)
    check_counts(n=n)
    setup = model.setup()
    if not setup.is_smooth:
        raise ValueError(
            "a model with bounds or contact has no linear buckling load; use fem.follow"
        )
    equations = Loaded(setup, solver, "buckling")
    frame, applied = model.state().next_frame(setup.system), equations.applied(0)
    external, supports = (
        setup.external(applied.loads),
        equations.support_step(frame.values, Applied(), applied),
    )
    try:
        found = Newton(equations, 1e-8, 40).balance(frame, external, supports, {})
        equations.linearise(found.evaluation.forces - external)
        frame = replace(found.frame, old=found.frame.values, history=found.evaluation.history)
        response = equations.response(equations.loading(frame, 1.0))
    except SingularMatrixError as error:
        raise mechanism_error(setup.system.structure, error.vector) from None
    except StepFailure as failure:
        raise ConvergenceError(f"the loads that act at t = 0 find no balance: {failure}") from None
    softening = -geometric_stiffness(setup.system, frame, response, equations.weights)
    if not softening.data.any():
        raise ValueError(
            "the stiffness does not change with the load, so the model cannot buckle: it needs a"
            " load, and an energy that is valid for large rotations, and not a small-strain one"
        )

    stiffness = equations.solver.multiply
    symmetric = is_symmetric(equations, stiffness) and is_symmetric(equations, softening.dot)
    lowest = partial(_lowest, equations, softening, symmetric, n)
    if tags_through(setup):
        check_stationary("fem.buckling", setup, None, symmetric)
        numbers, vectors = whole_clusters(lowest, n)
        state = State(setup, found.frame, applied, found.evaluation)
        factors = BucklingFactors(equations, model.state(), state, response)(numbers, vectors)[:n]
    else:
        factors, vectors = lowest(n)
    unit = [_unit(setup.system.unknowns, v, equations.weights) for v in vectors.T[:n]]
    titles = [f"buckling mode {i}: t = {t:.5g}" for i, t in enumerate(factors, 1)]
    shapes = shapes_of(setup, signed(np.column_stack(unit)), titles)
    return Buckling(factors, without_derivatives(shapes, factors))


def _lowest(
    equations: Loaded, softening: Any, symmetric: bool, n: int, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """From `n` up to `count` factors, with their vectors."""
    values, vectors = leading(equations, softening.dot, count)
    # What tension and rounding leave of the geometric stiffness is no buckling mode.
    weights = equations.weights
    real = values.real > _FURTHEST * np.abs(weights * (abs(softening) @ weights)).max()
    if real.sum() < n:
        raise ValueError(
            f"n={n} buckling loads were asked for, but {real.sum()} were found. The load must"
            " compress some part of the model; try reversing it"
        )
    values, vectors = values[real], vectors[:, real]
    if (np.abs(values.imag) > 1e-4 * values.real).any():
        raise ConvergenceError(
            "the load is not conservative, and has no real buckling factor among its lowest: the"
            " model may flutter instead, which fem.modes(at=...) and fem.evolve can show"
        )
    stiffness = equations.solver.multiply
    if symmetric:
        if (np.sum(vectors * stiffness(vectors), axis=0) <= 0).any():
            raise ConvergenceError("the model is unstable already under the loads at t = 0")
        values, vectors = (x[..., ::-1] for x in orthonormal(vectors, softening.dot, stiffness))
    return 1 / values.real, vectors


def _unit(unknowns: Unknowns, vector: np.ndarray, weights: np.ndarray) -> np.ndarray:
    sizes = np.abs(np.divide(vector, weights, out=np.zeros(len(vector)), where=weights > 0))
    span = next(s for s in unknowns.active.values() if sizes[s].max() > 1e-6 * sizes.max())
    return vector / np.abs(vector[span]).max()
