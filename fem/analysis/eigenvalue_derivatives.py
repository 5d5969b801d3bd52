"""Derivatives of natural frequencies and buckling factors."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

import fado
from fado.core import plain
from fem.analysis import tracked_constraints as constraints
from fem.analysis.converged_tangent import ConvergedTangent
from fem.analysis.equations import Equations
from fem.analysis.geometric import Apart, element_rates, straining
from fem.analysis.shapes import Shape
from fem.analysis.tracker import Tracker
from fem.assembly.assembler import Assembler
from fem.assembly.frame import Frame
from fem.model import State
from fem.model.given import tracked_in
from fem.model.setup import Applied, Ramp, Setup
from fem.sensitivity.eigenvalues import eigenvalues, undefined
from fem.sensitivity.matrices import Matrices, projected, rate_at_zero
from fem.sensitivity.terms import Terms, Tracked
from fem.sensitivity.track import Track, external, tags_of
from fem.tracking import NotDifferentiableError, alive, living


def squared_frequencies(setup: Setup, state: State, values: np.ndarray, vectors: np.ndarray) -> Any:
    """`values` with their derivatives. `vectors` have unit modal mass."""
    frame, tracked = tracked_in(setup, state)
    matrices = Matrices(
        setup.system, replace(frame, rates={}, rate=0.0), replace(tracked, rates={})
    )

    def pencil(run: slice) -> Any:
        stiffness = projected(matrices.stiffness_times, vectors[:, run])
        return stiffness - values[run].mean() * projected(matrices.mass_times, vectors[:, run])

    return eigenvalues(values, pencil)


def without_derivatives(shapes: list[Shape], values: Any) -> list[Shape]:
    """Shapes that can be read and drawn, but raise if a derivative is taken through them."""
    if alive(values) is None:
        return shapes

    def marked(shape: Shape) -> Shape:
        system, frame = shape.setup.system, shape.frame
        lifted = {x: system.unknowns.fields[x].lift(v) for x, v in frame.values.items()}
        unknown = Tracked({x: v + undefined(values, shape=v.shape) for x, v in lifted.items()})
        terms = Terms(system, frame, lambda: shape.evaluation.history)
        return replace(shape, track=Track(tags_of([values]), terms, lambda: unknown, {}))

    return list(map(marked, shapes))


class BucklingFactors:
    """Made while `equations` holds the matrix of `state`, the balance under the dead loads."""

    def __init__(self, equations: Equations, start: State, state: State, response: np.ndarray):
        setup, system = equations.setup, equations.system
        if any(x.startswith("old ") for term in system.static for x in term.block.local.reads):
            raise NotDifferentiableError("with history, fem.buckling has no derivatives")
        for relation in setup.relations.values():
            if alive(relation.tracked[0]) is not None:
                raise NotDifferentiableError(f"fem.buckling has no derivative in {relation.label}")
        tangent = ConvergedTangent(equations, state, 1e-10)
        track = Tracker(equations, start, 1e-10)(state, start, 0.0).tracking
        self._tracked = Tracked(track.frame.values if track else {})
        self._matrices = matrices = Matrices(system, state.frame, self._tracked)

        def residual(t: Any, rates: Any) -> Any:
            loads = constraints.tracked_loads(setup, t, Ramp(t, Applied(), {}))
            forces = matrices.terms.forces(matrices.moved(t * rates, t))
            return forces - external(system.unknowns, loads)

        held = rate_at_zero(lambda t: constraints.scaled_support_motion(setup, state.applied, t))
        rates = response + (held - plain(held))
        rates = rates + tangent.balanced(lambda v: rate_at_zero(lambda t: residual(t, rates + v)))
        nonlinear = [term for term in system.static if not term.is_linear]
        self._softenings = [self._softening(equations, state.frame, x, rates) for x in nonlinear]

    def __call__(self, factors: np.ndarray, vectors: np.ndarray) -> Any:
        """`factors` with their derivatives. `vectors` are orthonormal in the stiffness."""

        def pencil(run: slice) -> Any:
            factor, own = factors[run].mean(), vectors[:, run]
            softening = sum(part(own) for part in self._softenings)
            return factor * (projected(self._matrices.stiffness_times, own) - factor * softening)

        return eigenvalues(factors, pencil)

    def _softening(
        self, equations: Equations, frame: Frame, term: Assembler, response: Any
    ) -> Callable[[np.ndarray], Any]:
        """Minus one term's geometric stiffness, as `geometric_stiffness` defines it, projected."""
        apart, unknowns = Apart(term, frame, slice(None)), equations.unknowns
        topology, values = term.block.topology, living(self._tracked.values)
        gathered = {x: values[x][own.ravel()] for x, own in topology.sites.items() if x in values}
        matrices = Matrices(apart.system, apart.frame, Tracked(gathered))
        parts = [unknowns.rows(x, topology.sites[x]) for x in topology.unknown]
        rows = np.hstack([part.reshape(len(topology), -1) for part in parts])

        def forces(motion: Any) -> Any:
            moved = matrices.moved(apart.spread(motion))
            return matrices.terms.forces(moved)[apart.rows]

        stiffness = fado.jacobian(forces, mode="forward")(np.zeros(rows.shape[1]))
        strain = apart.spread(straining(stiffness, response[rows], apart.at_rest()))

        def product(vector: np.ndarray) -> Any:
            later = lambda t: matrices.stiffness_times(vector, matrices.moved(t * strain, t))
            return -rate_at_zero(later)

        order = np.argsort(apart.rows.ravel())
        stiff = element_rates(apart, plain(response)[rows], equations.weights[rows])[1]
        relaxed = _relaxing(stiffness, stiff, apart.displacements)
        return lambda vectors: projected(product, _flat(relaxed(vectors[rows]))[order])


def _flat(by_element: Any) -> Any:
    return np.reshape(by_element, (-1, by_element.shape[-1]))


def _relaxing(stiffness: Any, stiff: np.ndarray, rows: slice) -> Callable[[Any], Any]:
    """Takes the stiff motions out of each element's vectors. One product with the stiffness makes
    those motions turn with it, to within the ratio of the soft stiffnesses to theirs."""
    stiff = stiff[:, :, stiff.any(axis=(0, 1))]
    if not stiff.size:
        return lambda vectors: vectors
    inside = np.zeros((stiff.shape[1], 1))
    inside[rows] = 1
    motions = inside * (stiffness @ stiff) * np.sum(stiff**2, axis=1, keepdims=True)
    forces = np.swapaxes(motions, 1, 2) @ stiffness
    own = forces @ motions + np.eye(stiff.shape[2]) * ~stiff.any(axis=1, keepdims=True)
    return lambda vectors: vectors - motions @ np.linalg.solve(own, forces @ vectors)
