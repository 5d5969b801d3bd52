"""The one-sided constraints of a model, bounds and contact, as Newton's method moves along."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from fem.analysis.failures import Escape, StepFailure
from fem.analysis.landing import Landing, Stops, land
from fem.analysis.mechanisms import FreeMotions
from fem.assembly.frame import Evaluation, Frame
from fem.constraints.bounds import Limits
from fem.constraints.contact import Touch, check_nodes
from fem.constraints.elimination import picking
from fem.constraints.passage import has_passed_through
from fem.model.setup import Setup

_WEAKEST_SPRING = 1e-10  # of an unknown's stiffness
_LONGEST_DRIFT = 0.05  # of the mesh's size, in one iteration
_ESCAPES = 4  # iterations in a row; at first there is no force for a curved seat to resist with
_LANDED = 1e-7  # of the mesh's size


class Unilateral:
    """`observe` follows every frame; `choose` settles what is active for a linearisation."""

    def __init__(self, setup: Setup, held: np.ndarray) -> None:
        self._setup, self._unknowns, self._held = setup, setup.system.unknowns, held
        self._limits: Limits | None = None
        self._touch: Touch | None = None
        self.chosen: Touch | None = None
        self.springs: np.ndarray | None = None
        """Weak ones on each unknown of a body that can still drift. They carry no force."""
        self._escapes = 0
        self.pressed = np.zeros(len(held), bool)
        """The unknowns that a bound holds."""
        self.landing: np.ndarray | None = None
        for contact in setup.contacts.values():
            check_nodes(contact, self._unknowns)
            contact.retrace()

    def observe(
        self, frame: Frame, evaluation: Evaluation, diagonal: Callable[[], np.ndarray]
    ) -> Evaluation:
        """Add the contact forces to the terms', whose matrix has this `diagonal`."""
        self._vector, self._diagonal = self._unknowns.vector(frame.values), diagonal
        self._forces, self.springs = evaluation.forces, None
        if self._setup.bounds:
            self._limits = self._limits_in(frame)
        if not self._setup.contacts:
            return evaluation
        compliance = 1 / self._stiffnesses()[~self._setup.held]
        touch = Touch(self._setup.contacts, self._unknowns, frame, self._motions, compliance)
        self._touch, history = touch, {**evaluation.history, **touch.history()}
        return evaluation._replace(forces=evaluation.forces + touch.forces, history=history)

    def _limits_in(self, frame: Frame) -> Limits:
        if self._limits is not None and self._limits.serve(frame):
            return self._limits
        return Limits(self._setup.bounds.values(), self._unknowns, frame)

    @cached_property
    def _motions(self) -> sparse.csr_array:
        return self._setup.free

    def _stiffnesses(self) -> np.ndarray:
        """For each unknown the largest at its site, or failing that in its field."""
        stiffnesses = abs(self._diagonal())
        for name in self._unknowns.active:
            part = self._unknowns.part(stiffnesses, name)
            part[:] = part.max(axis=1, keepdims=True)
            part[part <= 1e-14 * part.max()] = part.max() or 1
        return stiffnesses

    def stiffness(self) -> sparse.csr_array | None:
        """What is added to the terms' matrix."""
        parts = [self._touch.stiffness()] if self._touch else []
        if self.springs is not None:
            parts.append(sparse.diags_array(self.springs, format="csr"))
        return sum(parts[1:], parts[0]) if parts else None

    @property
    def carried(self) -> np.ndarray | None:
        return self._touch.carried if self._touch else None

    @property
    def active(self) -> np.ndarray:
        """Which bounds and contacts the last linearisation holds."""
        return np.r_[self.pressed, self.chosen.active] if self.chosen else self.pressed

    def resisted(self, forces: np.ndarray) -> np.ndarray:
        """The unknowns on which a bound takes up these forces."""
        if self._limits is None:
            return self.pressed
        return self._limits.reached(self._vector, forces) & ~self._held

    def choose(
        self,
        forces: np.ndarray,
        free: FreeMotions | None,
        multiply: Callable[..., np.ndarray],
    ) -> None:
        """`forces` are the residual on the independent unknowns. `multiply` is by the terms."""
        self.pressed, self.chosen, self.landing = self.resisted(forces), self._touch, None
        if free is not None:
            self._land(forces, free, multiply)

    def _land(self, forces: np.ndarray, free: FreeMotions, multiply: Callable) -> None:
        touch, (stops, bounded) = self._touch, self._stops()

        def stiffness(motion: np.ndarray) -> float:
            energy = motion @ (multiply(motion) + (touch.turning @ motion if touch else 0))
            return energy * (abs(energy) > 1e-13 * abs(motion) @ multiply(abs(motion), True))

        sizes = abs(forces) + abs(self._forces) + (abs(touch.carried) if touch else 0)
        found = land(free, stops, forces, sizes, stiffness)
        self._escapes = (self._escapes + 1) * found.escapes
        if self._escapes == _ESCAPES:
            self._escapes = 0
            raise Escape(f"no contact or bound stops {free.describe(found.drive)}")
        motion = free.motions @ found.motion
        if abs(motion).max() > _LANDED * self._setup.extent:
            self.landing = motion
        touching, pressing = np.split(found.stops, [len(found.stops) - len(bounded)])
        if touch:
            touch.active = touch.active | touching
        self.pressed = self.pressed.copy()
        self.pressed[bounded[pressing]] = True
        self.springs = self._springs(free, found) if found.idle.size else None

    def _stops(self) -> tuple[Stops, np.ndarray]:
        """The contacts, then the bounds, whose unknowns are given too."""
        parts, rows = [], np.zeros(0, int)
        if touch := self._touch:
            parts.append(
                (np.where(touch.is_movable, touch.gaps, np.inf), touch.slopes, touch.active)
            )
        limits = {1: self._limits.lower, -1: self._limits.upper} if self._limits else {}
        for sign, limit in limits.items():
            own = np.flatnonzero(np.isfinite(limit) & ~self._held)
            gaps, rows = sign * (self._vector - limit)[own], np.r_[rows, own]
            parts.append((gaps, sign * picking(own, len(limit)), self.pressed[own]))
        every_gap, slopes, active = zip(*parts)
        stacked = sparse.vstack(slopes, format="csr")
        return Stops(np.concatenate(every_gap), stacked, np.concatenate(active)), rows

    def _springs(self, free: FreeMotions, found: Landing) -> np.ndarray:
        """Just stiff enough for the loads to move a body a short way."""
        drifts = abs(free.motions) @ (abs(found.idle).max(axis=1) > 1e-9) > 0
        stiffnesses, motion = self._stiffnesses() * drifts, free.motions @ found.drive
        needed = 0.0
        if found.drive.any():
            reach = _LONGEST_DRIFT * self._setup.extent / abs(motion).max()
            needed = found.drive @ found.drive / (reach * stiffnesses @ motion**2)
        return max(needed, _WEAKEST_SPRING) * stiffnesses

    def step_to_bounds(self) -> np.ndarray | float:
        """The step that puts the pressed unknowns on their nearest limits."""
        if self._limits is None:
            return 0.0
        rows, step = np.flatnonzero(self.pressed), np.zeros(len(self.pressed))
        down, up = ((x - self._vector)[rows] for x in (self._limits.lower, self._limits.upper))
        step[rows] = np.where(abs(down) < abs(up), down, up)
        return self._setup.completed(step)

    def advance(self, frame: Frame, step: np.ndarray, length: float) -> Frame:
        """The frame after a part of a step, cut off at the bounds, with new multipliers."""
        unknowns, history = self._unknowns, frame.history
        if self.chosen and step is not self.landing:
            history = {**history, **self.chosen.history_after(step, length)}
        values = unknowns.advance(frame.values, length * step)
        if self._setup.bounds:
            limits, vector = self._limits_in(frame), unknowns.vector(values)
            within = np.where(self._held, vector, vector.clip(limits.lower, limits.upper))
            if length == 1 and step is not self.landing:  # exactly on it, whatever the rounding
                nearer = abs(within - limits.lower) < abs(within - limits.upper)
                within = np.where(
                    self.pressed, np.where(nearer, limits.lower, limits.upper), within
                )
            within = np.where(self._held, vector + self._setup.completed(within - vector), within)
            for name in {bound.field for bound in self._setup.bounds.values()} | self._linked:
                values[name][unknowns.sites[name]] = unknowns.part(within, name)
        return replace(frame, values=values, history=history)

    @cached_property
    def _linked(self) -> set[str]:
        return {x for relation in self._setup.relations.values() for x in relation.coefficients}

    def check_passage(self, frame: Frame) -> None:
        """Fail a step that was long enough to jump over a body."""
        for contact, active in self._touch.each() if self._touch else ():
            if has_passed_through(contact, active, self._unknowns, frame):
                raise StepFailure(f"the surfaces of {contact.label} pass through each other")

    def check(self, rows: np.ndarray) -> None:
        """Raise if unknowns that other entries decide have ended beyond a bound or a contact."""
        if self._touch is not None:
            self._touch.check()
        if self._limits is not None:
            self._limits.check(self._vector, rows)
