"""Points of an equilibrium path, found by Newton's method with `t` as one more unknown.

A *move* is a step of the unknowns, followed by the step of `t`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fem.analysis.failures import StepFailure
from fem.analysis.loading import Loaded
from fem.analysis.newton import Balance, Newton
from fem.assembly.frame import Evaluation, Frame
from fem.errors import NotFiniteError
from fem.linear import SingularMatrixError, dot, norm
from fem.model import State
from fem.model.setup import Setup

_MOST_ITERATIONS = 15


@dataclass(frozen=True, eq=False)
class Point:
    state: State
    residuals: tuple[float, ...]
    tangent: np.ndarray
    """A move of any length, that leads onwards."""
    unstable: int
    """How many eigenvalues of the stiffness are negative."""
    is_symmetric: bool
    """If the stiffness is not, only the parity of `unstable` is known."""
    margin: float
    """The size of the eigenvalue nearest zero, without units."""
    mode: np.ndarray
    """Its vector."""


class Corrector(Loaded):
    """Keeps Newton's steps in a plane, by one more solve with the same factors."""

    def __init__(self, setup: Setup, solver: Any, rtol: float) -> None:
        super().__init__(setup, solver, "follow")
        self.scale = 1.0
        """A typical range of `t`."""
        self.rtol = rtol
        self._normal: np.ndarray | None = None
        self._external: np.ndarray | None = None
        self._dt = 0.0

    def settled(self, start: State) -> Point:
        """The equilibrium at the `t` of `start`, with a tangent towards greater `t`."""
        self._check_continuity(start)
        frame = replace(start.next_frame(self.system), held_load=None)
        supports = self.support_step(frame.values, start.applied, self.applied(frame.t))
        self._normal = None
        return self._point(self._balance(frame, supports, start.force_scales, 40), None)

    def _check_continuity(self, start: State) -> None:
        """Another analysis applied its constants in full, and here they are multiplied by `t`."""
        if start.solved is None or start.t == 1 or "path number" in start.resume:
            return
        earlier = [*start.setup.supports.values(), *start.setup.loads.values()]
        for entry in [*self.setup.supports.values(), *self.setup.loads.values()]:
            if entry in earlier and entry.is_constant and np.any(entry.at(0)):
                raise ValueError(
                    f"{entry.label} acts in full in the start, at t = {start.t:g}, and fem.follow"
                    " would multiply it by t. Start from t = 1, or give it as a function (X, t)"
                )

    def resume(self, state: State) -> None:
        """Take the scales from the matrix at rest, since that in `state` may be singular."""
        zeros = self.unknowns.zeros()
        try:
            self.evaluate(Frame(zeros, zeros))
        except NotFiniteError:
            self.evaluate(state.frame)
        self.weights  # noqa: B018
        self._supports_checked = self.unilateral is None

    def corrected(self, start: State, move: np.ndarray, normal: np.ndarray) -> Point:
        """The equilibrium one step from `start`, in the plane through the end of `move`."""
        self._normal = normal
        try:
            frame = self.moved(start.next_frame(self.system), move)
            still = np.zeros(self.unknowns.size)
            found = self._balance(frame, still, start.force_scales, _MOST_ITERATIONS)
            return self._point(found, normal)
        except (NotFiniteError, SingularMatrixError) as error:
            raise StepFailure(str(error)) from error

    def moved(self, frame: Frame, move: np.ndarray) -> Frame:
        """The supports go where the new `t` puts them, whatever the move says."""
        frame, step = self._with_supports(frame, move[:-1], move[-1])
        return replace(frame, values=self.unknowns.advance(frame.values, step))

    def _with_supports(self, frame: Frame, step: np.ndarray, dt: float) -> tuple[Frame, np.ndarray]:
        t = float(frame.t + dt)
        supports = self.support_step(frame.values, self.applied(frame.t), self.applied(t))
        step = self.setup.completed(np.where(self.held, 0, step)) + supports
        return replace(frame, t=t, dt=float(frame.dt + dt)), step

    def _balance(
        self, frame: Frame, supports: np.ndarray, scales: Mapping[str, float], iterations: int
    ) -> Balance:
        self._external = self._external_at(frame.t)
        try:
            found = Newton(self, self.rtol, iterations).balance(
                frame, self._external, supports, scales
            )
        finally:
            self._external = None
        return found._replace(evaluation=self._evaluation)

    def _external_at(self, t: float) -> np.ndarray:
        return self.setup.external(self.applied(t).loads)

    def evaluate(self, frame: Frame) -> Evaluation:
        """Newton's method holds the loads fixed, so their change with `t` joins the forces."""
        found = self._evaluation = super().evaluate(frame)
        if self._external is None:
            return found
        return found._replace(forces=found.forces - (self._external_at(frame.t) - self._external))

    def direction(self, frame: Frame, right_side: np.ndarray, rtol: float) -> np.ndarray:
        step, self._dt = super().direction(frame, right_side, rtol), 0.0
        if self._normal is None:
            return step
        response = self.response(self.loading(frame, self.scale), rtol)
        slope = dot(self._normal[:-1], response) + self._normal[-1]
        if not slope:
            raise StepFailure("the path runs along the plane in which it is sought")
        self._dt = -dot(self._normal[:-1], step) / slope
        return step + self._dt * response

    def advance(self, frame: Frame, step: np.ndarray, length: float = 1.0) -> Frame:
        if self._dt:
            frame, step = self._with_supports(frame, length * step, length * self._dt)
            step = step / length
        return super().advance(frame, step, length)

    def _point(self, found: Balance, normal: np.ndarray | None) -> Point:
        frame, applied = found.frame, self.applied(found.frame.t)
        state = State(self.setup, frame, applied, found.evaluation, force_scales=found.force_scales)
        return self.examined(state, found.residuals, normal)

    def examined(self, state: State, residuals: tuple, normal: np.ndarray | None) -> Point:
        """The point for a state that was the last to be evaluated."""
        self.linearise(state.evaluation.forces - self._external_at(state.t))
        unstable = self.solver.negative_eigenvalues()
        tangent = np.append(self.response(self.loading(state.frame, self.scale)), 1.0)
        if normal is not None and dot(tangent, normal) < 0:
            tangent = -tangent
        return Point(
            state, residuals, tangent, unstable, self._is_treated_as_symmetric, *self._softest()
        )

    def _softest(self) -> tuple[float, np.ndarray]:
        """Inverse iteration, which is accurate just where it matters: close to a singular point."""
        stiffness = np.divide(1, self.weights, out=np.zeros(len(self.held)), where=~self.held)
        scaled = np.random.default_rng(0).standard_normal(len(stiffness))
        for _ in range(3):
            mode = self.solver.solve(stiffness * scaled, 1e-4)
            growth = norm(stiffness * mode) or 1.0
            scaled = stiffness * mode / growth
        return 1 / growth, mode / growth

    def reach(self, start: State, move: np.ndarray, change: float, most: float) -> float:
        """The multiple of `move`, up to `most`, that changes the stiffness by about that share."""
        frame, weights = start.next_frame(self.system), self.weights
        probe = self.setup.completed(weights * np.random.default_rng(0).normal(size=len(weights)))

        def forces(length: float) -> np.ndarray:
            self.evaluate(self.moved(frame, length * move))
            return weights * self.solver.multiply(probe)

        length, first = most, forces(0.0)
        for _ in range(30):
            try:
                found = np.abs(forces(length) - first).max(initial=0)
            except (NotFiniteError, StepFailure):
                found = np.inf
            if found <= 1.5 * change:
                break
            length *= max(np.sqrt(change / found), 0.1)
        return length

    def difference(self, later: State, earlier: State) -> np.ndarray:
        """The move between two states."""
        now, then, fields = later.frame.values, earlier.frame.values, self.unknowns.fields
        steps = {name: field.difference(now[name], then[name]) for name, field in fields.items()}
        return np.append(self.unknowns.vector(steps), later.t - earlier.t)
