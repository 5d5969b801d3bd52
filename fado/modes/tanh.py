"""tanh of large arrays. Without AVX-512, NumPy's takes as long as sixty of its multiplications."""

import functools

import numpy as np
from numpy._core._multiarray_umath import __cpu_features__

WORTHWHILE = not __cpu_features__.get("AVX512_SKX")
_DEPTH, _REACH = 11, 4.0  # the fraction is exact to rounding up to here
_PIECE = 16_000  # entries: the temporaries stay in the cache, and the allocator keeps them


@functools.cache
def _convergent() -> tuple[np.ndarray, np.ndarray]:
    """p and q, ascending in x**2, with 2 tanh(x / 2) = x p / q: Lambert's continued fraction."""
    one = np.eye(1, _DEPTH // 2 + 1)[0]
    earlier, latest = np.array([0 * one, one]), np.array([one, one])
    for k in range(3, 2 * _DEPTH, 2):
        earlier, latest = latest, k * latest + np.roll(earlier, 1, axis=1) / 4
    return latest[0], latest[1]


def _horner(coefficients: np.ndarray, s: np.ndarray) -> np.ndarray:
    total = s * coefficients[-1]
    for c in coefficients[-2:0:-1]:
        total += c
        total *= s
    total += coefficients[0]
    return total


@np.errstate(over="ignore", under="ignore")
def tanh_into(x: np.ndarray, out: np.ndarray) -> None:
    """Within 4 ulp. `out` is contiguous."""
    x, out, (p, q) = x.reshape(-1), out.reshape(-1), _convergent()
    for start in range(0, len(x), _PIECE):
        piece, result = x[start : start + _PIECE], out[start : start + _PIECE]
        s = piece * piece
        far = np.flatnonzero(s > _REACH**2)
        if len(far) > len(s) // 4:
            np.tanh(piece, result)
            continue
        s[far] = 0.0
        u = _horner(p, s)
        u /= _horner(q, s)
        u *= piece
        u[far] = 0.0
        np.multiply(u, u, s)  # doubling the argument also damps the error
        s *= 0.25
        s += 1.0
        np.divide(u, s, result)
        result[far] = np.tanh(piece[far])
