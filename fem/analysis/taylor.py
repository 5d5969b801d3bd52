"""Steps along a path by the asymptotic numerical method: each is one long Taylor series."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.polynomial import polynomial

from fem.analysis.arcs import KINK, LONGEST, Arc, ArcLength, Control
from fem.analysis.corrector import Corrector, Point
from fem.analysis.events import Mark, crossings, singular_points
from fem.analysis.expansion import expansion
from fem.analysis.failures import StepFailure
from fem.errors import NotFiniteError
from fem.linear import SingularMatrixError, dot, norm
from fem.model import State
from fem.sensitivity.program import InfiniteDerivativeError

ORDER = 16
_REACH = 16  # the longest series, in steps of the arc-length method
_SHORTEST = 0.01  # a series that holds no further has met a corner, or a singular point
_LARGEST_MISS = 2e-6  # of a step
_CLOSE = 2e-8  # up to this miss, the matrix at the prediction serves for the next series
_LEVEL = 1e-10  # a smaller slope has no certain sign
_BEND = 0.12  # radians between the states that a step gives


@dataclass(frozen=True, eq=False)
class SeriesArc:
    """`moves` are the coefficients of the move from the start, in the arc's coordinate."""

    corrector: Corrector
    start: Point
    end: Point
    moves: np.ndarray
    normal: np.ndarray
    next_control: Control
    is_corner = False

    def at(self, s: float) -> Point:
        with _one_matrix(self.corrector):
            return self.corrector.corrected(self.start.state, _move(self.moves, s), self.normal)

    def marks(self) -> list[Mark]:
        """The singular points, and enough others to draw the arc. Only bifurcations cost a
        factorisation: the rest is read off the series."""
        turns = _turns(self.moves, self.next_control)
        if crossings(self.start, self.end) > len(turns):
            marks = singular_points(self)
        else:
            stabler = min(self.start, self.end, key=lambda point: point.unstable)
            marks = [Mark(s, self._point(s, stabler, singular=True), "limit") for s in turns]
        spaced, filled = self._spaced(), []
        for low, high in pairwise([Mark(0.0, self.start), *marks, Mark(1.0, self.end)]):
            margin = 0.3 * np.diff([0, *spaced, 1]).min()
            between = [s for s in spaced if low.s + margin < s < high.s - margin]
            like = self.end if not high.kind else self.start if not low.kind else None
            if between:
                like = like or self.at((low.s + high.s) / 2)
                filled += [Mark(s, self._point(s, like)) for s in between]
            filled.append(high)
        return filled[:-1]

    def _spaced(self) -> np.ndarray:
        """Places that are about as far apart, in length and in angle, as steps by arc length."""
        scaled = np.array([self.next_control.scaled(move) for move in self.moves[1:]])
        s, k = np.linspace(0, 1, 201), np.arange(len(scaled))
        slopes = ((k + 1) * s[:, None] ** k) @ np.transpose(np.linalg.qr(scaled.T, mode="r"))
        speeds = np.linalg.norm(slopes, axis=1)
        angles = np.linalg.norm(np.diff(slopes / speeds[:, None], axis=0), axis=1)
        cost = np.r_[0, np.cumsum(np.maximum(angles / _BEND, speeds[1:] * s[1] / (LONGEST / 2)))]
        return np.interp(np.linspace(0, cost[-1], int(cost[-1]) + 2)[1:-1], cost, s)

    def _point(self, s: float, like: Point, singular: bool = False) -> Point:
        """From the series alone, with the stability of another point."""
        state = _state(self.corrector, self.start.state, _move(self.moves, s))
        tangent = _move(polynomial.polyder(self.moves), s)
        point = replace(
            like, state=state, tangent=tangent, residuals=(norm(_left(self.corrector, state)),)
        )
        return replace(point, margin=0.0, mode=tangent[:-1]) if singular else point


class TaylorSteps(ArcLength):
    """Where no series reaches far enough, as at a kink in a term, it takes a step by arc length."""

    def __init__(self, corrector: Corrector) -> None:
        super().__init__(corrector)
        reads = [x for term in corrector.system.static for x in term.block.local.reads]
        if not corrector.setup.is_smooth or any(x.startswith(("old ", "dot ")) for x in reads):
            raise ValueError(
                'method="taylor" needs a smooth path, and history, rates, bounds and contact give'
                ' none; use method="arc"'
            )
        for term in corrector.system.static:
            if term.form is None:
                label = term.block.local.definition.label
                raise ValueError(f'method="taylor" needs compiled terms, and {label} is not one')
        self._factorised: tuple[object, object] = None, None

    def advance(self, start: Point, control: Control) -> Arc:
        self.corrector.scale = float(control.extents[1])
        if start.margin and control.length > KINK:
            try:
                return self._series(start, control)
            except (StepFailure, SingularMatrixError, InfiniteDerivativeError):
                pass
        return super().advance(start, control)

    def _series(self, start: Point, control: Control) -> SeriesArc:
        corrector, state = self.corrector, start.state
        if self._factorised != (state.frame, corrector.solver.system):
            corrector.forget_matrix()
            loads = corrector.setup.external(state.applied.loads)
            corrector.linearise(corrector.evaluate(state.frame).forces - loads)
        tangent = np.append(corrector.response(corrector.loading(state.frame, corrector.scale)), 1)
        tangent = control.unit(tangent * np.sign(dot(control.normal(start.tangent), tangent)))
        normal = control.normal(tangent)
        moves = expansion(corrector, state, tangent, normal, ORDER)
        length = self._length(state, moves, control)
        moves = moves * length ** np.arange(ORDER + 1)[:, None]
        predicted = _move(moves, 1.0)
        with _one_matrix(corrector):
            end = corrector.corrected(state, predicted, normal)
        chord = corrector.difference(end.state, state)
        miss = norm(control.scaled(chord - predicted))
        if miss > _LARGEST_MISS * length:
            raise StepFailure("the series does not hold")
        self._factorised = end.state.frame, miss <= _CLOSE and corrector.solver.system
        following = control.after(chord, 4 * control.length)
        return SeriesArc(corrector, start, end, moves, normal, following)

    def _length(self, state: State, moves: np.ndarray, control: Control) -> float:
        """How far the last coefficients stay negligible, the series leaves no residual, and `t`
        turns at most once."""
        corrector, length = self.corrector, _REACH * control.length
        for k in (ORDER - 1, ORDER):
            if size := norm(control.scaled(moves[k])):
                length = min(length, (min(corrector.rtol, 1e-8) / size) ** (1 / (k - 1)))
        turns = (
            _turns(moves * (1.1 * length) ** np.arange(ORDER + 1)[:, None], control) * 1.1 * length
        )
        if len(turns) > 1:
            length = min(length, (turns[0] + turns[1]) / 2)
        weights = corrector.weights
        while length > _SHORTEST:
            if (
                len(turns) and abs(turns[0] - length) < 0.05 * length
            ):  # the matrix is singular there
                length = 0.9 * turns[0]
            move = _move(moves, length)
            size = norm(np.divide(move[:-1], weights, out=0 * weights, where=weights > 0))
            try:
                left = _left(corrector, _state(corrector, state, move))
                if norm(weights * left) <= _LARGEST_MISS * size or not size:
                    return length
            except (NotFiniteError, StepFailure):
                pass
            length *= 0.7
        raise StepFailure("the series does not hold")


@contextmanager
def _one_matrix(corrector: Corrector) -> Iterator[None]:
    """Newton's method keeps its first matrix, as it does for linear terms."""
    is_linear, corrector.is_linear = corrector.is_linear, True
    corrector.forget_matrix()
    try:
        yield
    finally:
        corrector.is_linear = is_linear


def _move(moves: np.ndarray, s: float) -> np.ndarray:
    return s ** np.arange(len(moves)) @ moves


def _turns(moves: np.ndarray, control: Control) -> np.ndarray:
    """Where the slope of `t` changes sign, between 0 and 1."""
    from scipy.optimize import brentq

    slope, s = polynomial.Polynomial(moves[:, -1]).deriv(), np.linspace(0, 1, 401)
    rises = slope(s) > 0
    is_level = np.abs(slope(s)).max() <= _LEVEL * control.extents[1]
    changes = np.flatnonzero((rises[1:] != rises[:-1]) & ~is_level)
    return np.array([brentq(slope, s[i], s[i + 1], xtol=1e-15) for i in changes])


def _state(corrector: Corrector, start: State, move: np.ndarray) -> State:
    """The state after a move, which leaves the corrector's matrix as it is."""
    frame = corrector.moved(start.next_frame(corrector.system), move)
    solved, scales = corrector.assemble(frame, None), start.force_scales
    return State(corrector.setup, frame, corrector.applied(frame.t), solved, force_scales=scales)


def _left(corrector: Corrector, state: State) -> np.ndarray:
    """The forces that are out of balance."""
    return corrector.unbalanced(state.evaluation.forces - state.setup.external(state.applied.loads))
