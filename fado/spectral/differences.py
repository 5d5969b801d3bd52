"""Divided differences of a scalar function, accurate whatever the gaps between the points."""

from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from fado.core import Value, operand, plain, unwrap
from fado.modes.series import Series

_EXTRA_TERMS = 6
_ROUNDING = 8 * np.finfo(float).eps


def taylor(f: Callable[[Any], Any], x: Any, direction: Any, degree: int) -> list[Any]:
    """The coefficients of f(x + t direction), from order 0."""
    tag, part = Series(degree), np.zeros((degree, *x.shape))
    part[0] = direction
    y = unwrap(operand(f(Value(tag, x, part, None if part[0].all() else part[0] == 0))))
    return [y.primal, *y.part] if tag.owns(y) else [y, *np.zeros((degree, *y.shape))]


def divided_differences(f: Callable[[Any], Any], x: Any, order: int) -> list[Any]:
    """For each k up to `order`, f[x_i0, ..., x_ik] along k + 1 last axes. `x` must ascend.

    Each is the usual quotient, unless a series agrees with that to within its rounding error.
    """
    n = x.shape[-1]
    coefficients = taylor(f, x, 1.0, order + _EXTRA_TERMS)
    if coefficients[0].shape != x.shape:
        raise ValueError("a function of principal values must act on each entry of an array")
    last, scale = coefficients[0], np.maximum(abs(x[..., :1]), abs(x[..., -1:]))
    noise = _ROUNDING * (abs(plain(last)) + scale * abs(plain(coefficients[1])))
    tables = [last]
    place: dict[tuple[int, ...], int] = {(i,): i for i in range(n)}
    for k in range(1, order + 1):
        chosen = list(combinations_with_replacement(range(n), k + 1))
        upper, lower = [place[c[1:]] for c in chosen], [place[c[:-1]] for c in chosen]
        first, *others = np.transpose(chosen)
        steps = [x[..., i] - x[..., first] for i in others]
        series, tail = _series([c[..., first] for c in coefficients[k:]][: _EXTRA_TERMS + 1], steps)
        change, noise = last[..., upper] - last[..., lower], noise[..., upper] + noise[..., lower]
        tied = steps[-1] <= _ROUNDING * scale
        gap = np.where(tied, 1.0, steps[-1])
        near = tied | (abs(plain(change) - gap * plain(series)) < noise)
        last = np.where(near, series, change / gap)
        floor = abs(plain(series)) + scale * abs(plain(coefficients[k + 1]))[..., first]
        least = _ROUNDING * floor + tail
        noise = np.where(tied | (near & (least < noise / gap)), least, noise / gap)
        place = {c: i for i, c in enumerate(chosen)}
        lookup = np.zeros((n,) * (k + 1), int)
        lookup[(first, *others)] = range(len(chosen))
        tables.append(last[..., lookup[tuple(np.sort(np.indices(lookup.shape), axis=0))]])
    return tables


def _series(coefficients: list[Any], steps: list[Any]) -> tuple[Any, Any]:
    """The sum of coefficients times the complete homogeneous polynomials of the steps, and
    the size of its last terms."""
    sums: list[Any] = [1.0] + [0.0] * (len(coefficients) - 1)
    for step in steps:
        for degree in range(1, len(sums)):
            sums[degree] = sums[degree] + step * sums[degree - 1]
    # A derivative that is infinite does no harm where the steps are zero.
    terms = [np.where(steps[-1] == 0, 0.0, c * s) for c, s in zip(coefficients[1:], sums[1:])]
    return coefficients[0] + sum(terms[::-1]), abs(plain(terms[-1])) + abs(plain(terms[-2]))
