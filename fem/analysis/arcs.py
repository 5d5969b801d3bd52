"""One step along an equilibrium path, by arc length, with a size that suits its bends."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from fem.analysis.corrector import Corrector, Point
from fem.analysis.failures import StepFailure
from fem.errors import NotFiniteError
from fem.linear import SingularMatrixError, dot, norm
from fem.model import State

LONGEST = 0.25  # of the path's extent so far
KINK = 1e-3  # a bend that is still there in a step this short is a corner
_SHORTEST = 1e-6
_BEND, _SHARPEST_BEND = 0.12, 0.4  # radians in one step
_FIRST_LOAD = 0.1


@dataclass(frozen=True, eq=False)
class Control:
    """The measure of length along a path, which is free of units, and the next step's length.

    Motions count against the largest so far, and `t` against its range so far.
    """

    stiffness: np.ndarray
    """The root of a typical stiffness, for each field that has unknowns."""
    counts: np.ndarray
    """How many unknowns each has."""
    travelled: np.ndarray
    """The sum of the moves so far."""
    extents: np.ndarray
    """Of the motion and of `t`."""
    length: float

    def sizes(self, move: np.ndarray) -> np.ndarray:
        return np.array([norm(np.repeat(self.stiffness, self.counts) * move[:-1]), abs(move[-1])])

    def scaled(self, move: np.ndarray) -> np.ndarray:
        """The vector whose Euclidean length is that of the move."""
        motion, t = self.extents
        factors = self.stiffness / motion if motion else 0 * self.stiffness
        return np.append(np.repeat(factors, self.counts), 1 / t) * move

    def unit(self, move: np.ndarray) -> np.ndarray:
        return move / norm(self.scaled(move))

    def normal(self, move: np.ndarray) -> np.ndarray:
        """Its product with another move is the length of that along this one."""
        return self.scaled(self.scaled(self.unit(move)))

    def after(self, move: np.ndarray, length: float) -> "Control":
        travelled = self.travelled + move
        extents = np.maximum(self.extents, self.sizes(travelled))
        return replace(self, travelled=travelled, extents=extents, length=min(length, LONGEST))


def first_control(corrector: Corrector, start: Point, step: float | None) -> Control:
    """By default the first step is short enough to change the stiffness little."""
    spans, weights = corrector.unknowns.active.values(), corrector.weights
    stiffness = [1 / np.median(w[w > 0]) if (w := weights[span]).any() else 0.0 for span in spans]
    counts = np.array([span.stop - span.start for span in spans])
    control = Control(np.array(stiffness), counts, 0 * start.tangent, np.ones(2), LONGEST)
    most = _FIRST_LOAD * max(abs(start.state.t), 1)
    load = abs(step) if step else corrector.reach(start.state, start.tangent, 0.05, most)
    # Where the supports take all of the load, the response is rounding error, and must not count.
    forces = corrector.loading(start.state.frame, load).forces
    sizes = [norm(forces[span]) / k for span, k in zip(spans, stiffness) if k]
    motion = max(control.sizes(start.tangent)[0], 1e-2 * max(sizes, default=0))
    control = replace(control, extents=load / LONGEST * np.array([motion, 1]))
    return replace(control, length=load * norm(control.scaled(start.tangent)))


class Arc(Protocol):
    """A stretch of a path, along which a coordinate runs from 0 to 1."""

    @property
    def start(self) -> Point: ...
    @property
    def end(self) -> Point: ...
    @property
    def next_control(self) -> Control: ...
    @property
    def is_corner(self) -> bool:
        """Whether it is too short to be made shorter for the sake of smoothness."""

    def at(self, s: float) -> Point: ...


@dataclass(frozen=True, eq=False)
class Chord:
    """An arc whose coordinate is the distance along one direction."""

    corrector: Corrector
    control: Control
    start: Point
    end: Point
    direction: np.ndarray
    next_control: Control
    is_corner: bool

    def at(self, s: float) -> Point:
        corrector, control, normal = (
            self.corrector,
            self.control,
            self.control.normal(self.direction),
        )
        chord = corrector.difference(self.end.state, self.start.state)
        guess, length = s * chord, dot(normal, chord)
        if not self.is_corner:  # Hermite's cubic
            first, last = (length / dot(normal, x) * x for x in (self.direction, self.end.tangent))
            guess += s * (1 - s) * ((1 - s) * (first - chord) - s * (last - chord))
        point = corrector.corrected(self.start.state, guess, normal)
        error = norm(control.scaled(corrector.difference(point.state, self.start.state) - guess))
        if error > 0.1 * length and not self.is_corner:
            raise StepFailure("the step has jumped to another branch")
        return point


class ArcLength:
    """Predicts along the tangent, and corrects in the plane normal to it."""

    def __init__(self, corrector: Corrector) -> None:
        self.corrector = corrector

    def advance(self, start: Point, control: Control) -> Arc:
        self.corrector.scale = float(control.extents[1])
        while True:
            try:
                return self._chord(start, control, start.tangent, control.length <= KINK)
            except StepFailure:
                if control.length < _SHORTEST:
                    return self._round_corner(start, control)
                control = replace(control, length=control.length / 3)

    def _chord(self, start: Point, control: Control, direction: np.ndarray, corner: bool) -> Chord:
        corrector, length, direction = self.corrector, control.length, control.unit(direction)
        end = corrector.corrected(start.state, length * direction, control.normal(direction))
        chord = corrector.difference(end.state, start.state)
        drift = norm(control.scaled(chord - length * direction)) / length
        turn = norm(control.scaled(control.unit(end.tangent) - direction))
        bend = max(turn, 2 * drift, 1e-9)
        if drift > 20 or (bend > _SHARPEST_BEND and not corner):
            raise StepFailure("the path breaks off")
        growth = np.clip(_BEND / bend, 0.4, 2 if len(end.residuals) < 8 else 0.8)
        following = control.after(chord, max(length * growth, min(2 * length, KINK)))
        return Chord(corrector, control, start, end, direction, following, corner)

    def _round_corner(self, start: Point, control: Control) -> Chord:
        """Where softening sets in, a path can turn by more than a right angle. Beyond, `t` runs
        the other way if one more eigenvalue is negative."""
        corrector, ahead = self.corrector, 10 * control.length * control.unit(start.tangent)
        frame = corrector.moved(start.state.next_frame(corrector.system), ahead)
        try:
            state = replace(start.state, frame=frame, solved=corrector.evaluate(frame))
            beyond = corrector.examined(state, (), None)
        except (NotFiniteError, SingularMatrixError) as error:
            raise StepFailure(str(error)) from error
        sense = np.sign(start.tangent[-1]) * (-1) ** (beyond.unstable - start.unstable)
        return self._chord(start, replace(control, length=KINK), sense * beyond.tangent, True)

    def branch(self, start: Point, control: Control, sense: float) -> Arc:
        """Leave a bifurcation along its mode, far enough to be clear of the singular matrix."""
        corrector, state = self.corrector, start.state
        corrector.scale = float(control.extents[1])
        mode = np.append(sense * start.mode / np.abs(start.mode).max(), 0.0)
        mode *= corrector.reach(state, mode, 0.1, _largest_motion(corrector, state))
        failure = StepFailure()
        for share in (1, 1 / 4, 4, 1 / 16, 16, 1 / 64, 1 / 256, 1 / 1024):
            motion = max(control.extents[0], share * control.sizes(mode)[0] / LONGEST)
            wider = replace(control, extents=np.array([motion, control.extents[1]]))
            away = mode - dot(wider.normal(start.tangent), mode) * wider.unit(start.tangent)
            wider = replace(wider, length=share * norm(wider.scaled(away)))
            try:
                chord = self._chord(start, wider, away, True)
            except StepFailure as error:
                failure = error
                continue
            if abs(chord.end.state.t - state.t) < 0.05 * control.extents[1]:
                return chord
        raise StepFailure(f"no other branch was found at the bifurcation: {failure}")


def _largest_motion(corrector: Corrector, state: State) -> float:
    """A bound for the search of a mode's amplitude, far above any that could be meant."""
    return 1e3 * max(corrector.setup.extent, 1.0, float(np.abs(state.vector).max()))
