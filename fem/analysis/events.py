"""Limit points and bifurcations within one step of a path."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal, NamedTuple, get_args

import numpy as np

from fem.analysis.arcs import Arc
from fem.analysis.corrector import Point
from fem.analysis.failures import StepFailure
from fem.analysis.shapes import signed
from fem.linear import norm

_CLEAR = 1e-4  # of a step: singular points closer than this count as one
_LEVEL = 1e-10  # a smaller slope has no certain sign

Kind = Literal["", "limit", "bifurcation"]
KINDS: tuple[Kind, ...] = get_args(Kind)


class Mark(NamedTuple):
    s: float
    point: Point
    kind: Kind = ""


def locate(arc: Arc, low: Mark, high: Mark, f: Callable[[Point], float], tolerance: float) -> Mark:
    """Where `f`, whose sign differs at two marks, is zero, or within `tolerance` of its range."""
    from scipy.optimize import brentq

    found = {mark.s: (f(mark.point), mark) for mark in (low, high)}
    small = tolerance * min(abs(value) for value, _ in found.values())

    def value(s: float) -> float:
        if s not in found:
            mark = _near(arc, s)
            found[s] = f(mark.point), mark
            if mark.s != s:
                return 0.0
        return found[s][0] if abs(found[s][0]) > small else 0.0

    s = brentq(value, low.s, high.s, xtol=tolerance, disp=False)
    return found[s][1]


def _near(arc: Arc, s: float) -> Mark:
    """At a singular point itself there is no solving."""
    for offset in (0, 1e-8, 1e-6, 1e-4, 1e-3):
        try:
            return Mark(s + offset, arc.at(s + offset))
        except StepFailure as error:
            failure = error
            if not isinstance(error.__cause__, np.linalg.LinAlgError):
                break
    raise failure


def singular_points(arc: Arc, from_singular: bool = False) -> list[Mark]:
    """In order. A `StepFailure` means that the arc is not one smooth piece."""
    low = _near(arc, 10 * _CLEAR) if from_singular else Mark(0.0, arc.start)
    high = Mark(1.0, arc.end)

    def slope(point: Point) -> float:
        return float(point.tangent[-1] / norm(arc.next_control.scaled(point.tangent)))

    slopes = np.array([slope(low.point), slope(arc.end)]) / arc.next_control.extents[1]
    turns = slopes.prod() < 0 and np.abs(slopes).max() > _LEVEL
    try:
        if not turns:
            return _bifurcations(arc, low, high)
        limit = locate(arc, low, high, slope, 1e-8)._replace(kind="limit")
        if crossings(low.point, arc.end) <= 1:
            return [limit]
        before = _bifurcations(arc, low, _near(arc, max(limit.s - _CLEAR, 0)))
        return [*before, limit, *_bifurcations(arc, _near(arc, limit.s + _CLEAR), high)]
    except StepFailure:
        if not arc.is_corner:
            raise
    if turns:  # the corner lies within this short step
        return [max(low, high, key=lambda m: slopes[0] * m.point.state.t)._replace(kind="limit")]
    return [high._replace(kind="bifurcation")]


def crossings(first: Point, second: Point) -> int:
    """How many eigenvalues have passed through zero between two points, at the least."""
    change = abs(first.unstable - second.unstable)
    return change if first.is_symmetric and second.is_symmetric else change % 2


def _bifurcations(arc: Arc, low: Mark, high: Mark) -> list[Mark]:
    found = []
    while low.s < high.s and crossings(low.point, high.point):

        def margin(point: Point, first: Point = low.point) -> float:
            return -point.margin if crossings(first, point) else point.margin

        s, point, _ = locate(arc, low, high, margin, 1e-6)
        # The tangent that was solved for there is mostly the mode, magnified from rounding errors.
        unit = arc.next_control.unit
        tangent = (1 - s) * unit(arc.start.tangent) + s * unit(arc.end.tangent)
        point = replace(point, tangent=tangent, mode=signed(point.mode[:, None])[:, 0])
        found.append(Mark(s, point, "bifurcation"))
        low = _near(arc, s + _CLEAR) if s + _CLEAR < high.s else high
    return found
