"""Differences, convolutions and covariances of sampled data."""

from typing import Any

import numpy as np

from fado.core import linear
from fado.core.errors import unsupported_error
from fado.core.value import handles, operand


@handles(np.gradient)
def gradient(f: Any, *spacings: Any, axis: Any = None, edge_order: int = 1) -> Any:
    f = operand(f)
    axes = range(f.ndim) if axis is None else np.atleast_1d(axis).tolist()
    steps = (spacings or (1.0,)) * len(axes) if len(spacings) < 2 else spacings
    slopes = [_slope(f, operand(h), i, edge_order) for i, h in zip(axes, steps, strict=True)]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slope(f: Any, spacing: Any, axis: int, edge_order: int) -> Any:
    f = np.moveaxis(f, axis, -1)
    if edge_order not in (1, 2) or f.shape[-1] <= edge_order:
        raise ValueError("gradient: edge_order must be 1 or 2, and less than the axis is long")
    h = np.diff(spacing) if spacing.ndim else spacing * np.ones(f.shape[-1] - 1)
    chords = np.diff(f) / h
    bends = np.diff(chords) / (h[1:] + h[:-1])
    first, last = chords[..., :1], chords[..., -1:]
    if edge_order == 2:
        first, last = first - h[0] * bends[..., :1], last + h[-1] * bends[..., -1:]
    inner = chords[..., :-1] + h[:-1] * bends
    return np.moveaxis(np.concatenate([first, inner, last], -1), -1, axis)


@handles(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    v, a = sorted((np.atleast_1d(operand(x)) for x in (v, a)), key=len)
    m, n = len(v), len(a)
    runs = {"full": (0, n + m - 1), "same": ((m - 1) // 2, n), "valid": (m - 1, n - m + 1)}
    if mode not in runs or a.ndim != 1 or v.ndim != 1 or not m:
        raise ValueError("convolve takes two vectors, and the mode 'full', 'same' or 'valid'")
    (start, count), padded = runs[mode], linear.join([np.zeros(m - 1), a, np.zeros(m - 1)])
    return sum(v[m - 1 - k] * padded[start + k : start + k + count] for k in range(m))


@handles(np.cov)
def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    given = [operand(x) for x in (m, y) if x is not None]
    if any(x.ndim > 2 for x in given):
        raise unsupported_error("numpy.cov of more than two axes")
    rows = np.concatenate([np.atleast_2d(x if rowvar else x.T) for x in given])
    deviations = rows - rows.mean(1, keepdims=True)
    count = rows.shape[1] - (int(not bias) if ddof is None else ddof)
    return np.squeeze(deviations @ deviations.T / count)
