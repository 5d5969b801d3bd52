"""The Taylor series of an equilibrium path in its arc length, from one factorisation."""

from collections.abc import Callable
from typing import Any

import numpy as np

import fado
from fado.modes.series import Series
from fem.analysis import tracked_constraints as constraints
from fem.analysis.corrector import Corrector
from fem.linear import dot
from fem.model import State
from fem.model.setup import Applied, Ramp
from fem.sensitivity.terms import Terms, Tracked
from fem.sensitivity.track import advanced, external

_SOLVE_TOLERANCE = 1e-11


def expansion(
    corrector: Corrector, state: State, tangent: np.ndarray, normal: np.ndarray, order: int
) -> np.ndarray:
    """The coefficients of the move from `state`, whose matrix `corrector` holds, by rows.

    The first is `tangent`, and `normal` measures the arc length. Each later one is linear in the
    residual that the earlier ones leave at its order, which `fado`'s series give.
    """
    unknowns, frame = corrector.unknowns, state.next_frame(corrector.system)
    terms = Terms(corrector.system, frame, lambda: state.evaluation.history)
    loads, supports = (_in_t(f, state, order) for f in (_loads, _supports))
    moves = np.zeros((order + 1, unknowns.size + 1))
    moves[1] = tangent
    powers = np.zeros((order + 1, order + 1))  # [j, k]: the k-th coefficient of (t - t0) ** j
    powers[1, 1] = tangent[-1]
    for k in range(2, order + 1):
        powers[2:, k] = powers[1:-1, 1:k] @ powers[1, k - 1 : 0 : -1]
        moves[k, :-1] = powers[: len(supports), k] @ supports
        tag = Series(k)
        step = fado.Value(tag, moves[0, :-1], moves[1 : k + 1, :-1])
        t = fado.Value(tag, np.float64(state.t), moves[1 : k + 1, -1])
        forces = terms.forces(Tracked(advanced(unknowns, frame.values, step), t=t))
        residual = tag.coefficients(forces)[k] - powers[: len(loads), k] @ loads
        moves[k, :-1] -= corrector.solver.solve(residual, _SOLVE_TOLERANCE)
        moves[k] -= dot(normal, moves[k]) * tangent
        powers[1, k] = moves[k, -1]
    return moves


def _in_t(function: Callable[[State, Any], Any], state: State, order: int) -> np.ndarray:
    """A vector's Taylor coefficients in `t`, without those at the end that are zero."""
    entries = [*state.setup.loads.values(), *state.setup.supports.values()]
    order = 1 if all(entry.is_constant for entry in entries) and _is_additive(state) else order
    coefficients = fado.Taylor(lambda t: function(state, t), state.t, order).coefficients
    return coefficients[: 1 + np.flatnonzero(coefficients.any(axis=1)).max(initial=0)]


def _is_additive(state: State) -> bool:
    return all(support.space.field.additive for support in state.setup.supports.values())


def _loads(state: State, t: Any) -> Any:
    loads = constraints.tracked_loads(state.setup, t, Ramp(t, Applied(), {}))
    return external(state.setup.system.unknowns, loads)


def _supports(state: State, t: Any) -> Any:
    return constraints.scaled_support_motion(state.setup, state.applied, t)
