"""Central differences with a lumped mass, in steps that are kept stable."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from fem.analysis.equations import Equations
from fem.analysis.mass import has_rates, is_linear_in_time, lumped_mass, varying_terms
from fem.analysis.stepping import Report, steps_within
from fem.assembly.frame import Evaluation, Frame
from fem.errors import ConvergenceError, NotFiniteError, TermError
from fem.linear import dot
from fem.linear.blas import single_threaded
from fem.model import State
from fem.model.setup import Applied, Setup
from fem.model.state import Step

_SAFETY = 0.9  # of the stable step
_REVIEW = 200  # steps between estimates of that, if the stiffness can change
_COLLAPSE = 1e-4  # of the first step
_MOST_STEPS = 1e9
_PREFIX = "explicit "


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
        from scipy.sparse.linalg import LinearOperator, eigs

        rows, roots = np.flatnonzero(self.inverse), np.sqrt(self.diagonal)

        def product(x: np.ndarray) -> np.ndarray:
            return roots * self.velocity(matrix @ (self.free @ (x / roots)))[rows]

        if len(rows) <= 40:
            dense = np.reshape([product(x) for x in np.eye(len(rows))], (len(rows),) * 2)
            return float(np.abs(np.linalg.eigvals(dense)).max(initial=0))
        start = product(np.random.default_rng(0).standard_normal(len(rows)))
        if not start.any():
            return 0.0
        operator = LinearOperator((len(rows),) * 2, product, dtype=float)
        with single_threaded():
            return float(abs(eigs(operator, 1, v0=start, tol=1e-2, return_eigenvectors=False)[0]))


class Explicit:
    """Takes a state to later times. The step shortens if the model stiffens, and never grows."""

    is_static = False

    def __init__(self, setup: Setup, start: State, log: list[Step]) -> None:
        system = setup.system
        if not setup.is_smooth:
            raise ValueError("explicit steps do not cover bounds or model.contact; step implicitly")
        if not system.kinetic:
            raise ValueError("explicit steps need a mass; add a term marked with @fem.kinetic")
        if varying := varying_terms(system):
            raise TermError(
                f"the mass of {varying[0].block.local.definition.label} changes as the model moves,"
                " and cannot be lumped; write it in rates and parameters alone, or step implicitly"
            )
        self._setup, self._system, self._log = setup, system, log
        self._support_step = Equations(setup).support_step
        self._masses = Masses(setup, start.next_frame(system))
        self._is_linear, self._is_damped = is_linear_in_time(system), has_rates(system)
        moving = [*setup.supports.values(), *setup.relations.values()]
        self._supports_move = not all(entry.is_constant for entry in moving)
        self._loads_change = not all(load.is_constant for load in setup.loads.values())
        self._applied = setup.applied(start.t)
        self._external = setup.external(self._applied.loads)

    def advance(self, state: State, end: float, longest: float, report: Report) -> State:
        """To `end`, in steps no longer than `longest`."""
        if state.setup is not self._setup or _PREFIX + "limit" not in state.resume:
            state = self._set_off(state, min(end - state.t, longest))
        momentum, forces, limit, first, due = (
            state.resume[_PREFIX + x] for x in ("momentum", "forces", "limit", "first", "due")
        )
        limit, due, alarm = float(limit), int(due), 4.0
        frame, applied, evaluation = state.frame, state.applied, state.evaluation
        masses, left = self._masses, 0
        while frame.t < end:
            if not left:
                if limit < _COLLAPSE * first or end - frame.t > _MOST_STEPS * limit:
                    raise self._collapse(limit, replace(state, frame=frame, solved=evaluation))
                left = steps_within(end - frame.t, min(limit, longest))
                h = (end - frame.t) / left
            t = end - (left - 1) * h
            later, imposed = self._conditions(frame, applied, t)
            velocity = masses.velocity(momentum + h / 2 * forces, imposed)
            try:
                moved, found, net = self._moved(frame, evaluation, later, velocity, t)
                # Unstable steps show as a change of force too steep for the motion that caused it.
                steepness = 0.0 if self._is_linear else self._steepness(net - forces, velocity, h)
                if steepness > alarm or (due <= 0 and not self._is_linear):
                    stable, due = self._stable_step(moved), _REVIEW
                    alarm = max(4.0, 2 * steepness)
                    if h > 0.95 * stable:
                        limit, left, alarm = 0.8 * min(stable, h), 0, 4.0
                        continue
            except NotFiniteError as error:
                limit, left = h / 2, 0
                if limit < _COLLAPSE * first:
                    message = f"explicit steps failed past t = {frame.t:.6g}: {error}"
                    raise ConvergenceError(message, state) from None
                continue
            frame, applied, evaluation, forces = moved, later, found, net
            momentum, left, due = masses.lumped * velocity + h / 2 * net, left - 1, due - 1
            if not left % 16:
                report(t, f"step {h:.3g}")

        onward = masses.velocity(
            momentum + h / 2 * forces, self._conditions(frame, applied, t + h)[1]
        )
        inertia = masses.lumped * (onward - velocity) / h
        frame = replace(frame, rates=self._system.unknowns.values((velocity + onward) / 2))
        self._log.append(Step(end, ()))
        return State(
            self._setup,
            frame,
            applied,
            evaluation._replace(forces=evaluation.forces + inertia),
            self._log,
            len(self._log),
            resume=_resume(momentum=momentum, forces=forces, limit=limit, first=first, due=due),
        )

    def _conditions(self, frame: Frame, before: Applied, t: float) -> tuple[Applied, Any]:
        """What is applied at `t`, and the velocity that takes the supports there, if they move."""
        if self._supports_move:
            after = self._setup.applied(t)
            return after, self._support_step(frame.values, before, after) / (t - frame.t)
        if self._loads_change:
            return Applied(self._setup.loads_at(t), self._applied.prescribed), None
        return self._applied, None

    def _moved(
        self, frame: Frame, last: Evaluation, applied: Applied, velocity: np.ndarray, t: float
    ) -> tuple[Frame, Evaluation, np.ndarray]:
        """The next frame, its terms, and the net force. Damping lags by half a step."""
        unknowns, h = self._system.unknowns, t - frame.t
        values = unknowns.advance(frame.values, h * velocity)
        rates = unknowns.values(velocity) if self._is_damped else {}
        moved = Frame(values, frame.values, t, h, last.history, rates, held_load=frame.held_load)
        found = self._system.evaluate(moved, matrix_kernel=True)
        external = self._setup.external(applied.loads) if self._loads_change else self._external
        return moved, found, external - found.forces

    def _steepness(self, change: np.ndarray, velocity: np.ndarray, h: float) -> float:
        """About (ωh)² of the modes in which the forces have changed."""
        work, change = abs(dot(change, velocity)), self._setup.condensed(change)
        return h * dot(change, self._masses.inverse * change) / work if work else 0.0

    def _stable_step(self, frame: Frame) -> float:
        """The h at which h² K + 2 h C reaches 4 M."""
        system, masses = self._system, self._masses
        matrix = system.structure.sparsity.matrix()
        system.evaluate(replace(frame, rate=0.0), matrix.data)
        stiffness, damping = masses.largest_eigenvalue(matrix), 0.0
        if self._is_damped:
            elastic, rate = matrix.data.copy(), np.sqrt(stiffness) or 1 / frame.dt
            system.evaluate(replace(frame, rate=rate), matrix.data)
            matrix.data -= elastic
            damping = masses.largest_eigenvalue(matrix) / rate
        bound = damping + np.sqrt(damping**2 + 4 * stiffness)
        return float(4 / bound) if bound else np.inf

    def _set_off(self, start: State, h: float) -> State:
        system, setup, unknowns = self._system, self._setup, self._system.unknowns
        frame, applied = start.next_frame(system), setup.applied(start.t)
        given = unknowns.zeros() | dict(system.adopt(start.frame, start.setup.system).rates)
        jump = self._support_step(frame.values, start.applied, applied)
        values = unknowns.advance(frame.values, self._masses.velocity(0 * jump, jump))
        frame = replace(frame, values=values, rates=given, dt=1e-9 * h)
        found, limit = (
            system.evaluate(frame, matrix_kernel=True),
            _SAFETY * self._stable_step(frame),
        )
        resume = _resume(
            momentum=self._masses.lumped * unknowns.vector(given),
            forces=setup.external(applied.loads) - found.forces,
            limit=limit,
            first=min(limit, h),
            due=_REVIEW,
        )
        return State(setup, frame, applied, found, resume=resume)

    def _collapse(self, limit: float, state: State) -> ConvergenceError:
        return ConvergenceError(
            f"at t = {state.t:.6g} the stable step is {limit:.3g}, too short to go on: look for a"
            " crushed or tiny cell, or a very stiff or light part, or step implicitly",
            replace(state, resume={}),
        )


def _resume(**control: Any) -> dict[str, np.ndarray]:
    return {_PREFIX + name: np.asarray(value) for name, value in control.items()}
