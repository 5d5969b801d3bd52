"""Rotation vectors to matrices and back, smooth through zero rotation.

Both maps are written in the square of the angle, so no step takes the root of zero.
"""

import functools
from typing import Any

import numpy as np

from fado.core import Elementwise, is_traced, operand, plain, unwrap

_SPINS = np.cross(np.eye(3)[:, None], np.eye(3)).transpose(0, 2, 1).reshape(3, 9)
_ARCTAN_TERMS = [(-1) ** k / (2 * k + 1) for k in range(13)]
_LOOSEST_ORTHOGONALITY = 0.02  # lets through a matrix that was typed with two decimals


def _polynomial(coefficients: list[float], x: Any) -> Any:
    """The polynomial with these ascending coefficients."""
    total: Any = coefficients[-1]
    for c in coefficients[-2::-1]:
        total = total * x + c
    return total


@functools.cache
def _bessel(n: int) -> Elementwise:
    """The spherical Bessel function j_n(x) / x**n of s = x**2: cos x, then sin x / x, from n = -1.

    Each is entire in s and has the next for its derivative.
    """
    limit = max(3.0, n * n)  # beyond it the upward recurrence is stable
    terms = [1 / np.prod(np.arange(1.0, 2 * n + 2, 2))]
    while len(terms) < 13 or abs(terms[-1] / terms[0]) * limit ** (len(terms) - 1) > 1e-18:
        terms.append(-terms[-1] / (2 * len(terms) * (2 * n + 2 * len(terms) + 1)))

    def evaluate(s: Any) -> Any:
        near = s < limit
        if isinstance(near, np.bool_ | np.ndarray) and near.all():
            return _polynomial(terms, s)
        far = np.where(near, limit, s)
        x = np.sqrt(far)
        this, following = np.cos(x), np.sin(x) / x
        for k in range(n + 1):
            this, following = following, ((2 * k + 1) * following - this) / far
        with np.errstate(over="ignore"):
            chosen = np.where(near, _polynomial(terms, s), this)
        return chosen[()] if isinstance(chosen, np.ndarray) else chosen

    return Elementwise(f"bessel{n}", evaluate, [lambda _, s: -0.5 * _bessel(n + 1)(s)], True)


def rotation_exp(v: Any) -> Any:
    """The matrix of the rotation by the angle |v| about v. Takes a stack of vectors too."""
    v = unwrap(operand(v))
    if v.shape[-1:] != (3,):
        raise ValueError(f"rotation_exp takes vectors of 3 components, not the shape {v.shape}")
    s = 0.25 * np.sum(v * v, axis=-1)[..., None, None]
    # Of half the angle. A graph takes the formulas, since it keeps only a few orders of a rule.
    cos, sinc = (f.impl(s) if is_traced(s) else f(s) for f in (_bessel(-1), _bessel(0)))
    skew = np.reshape(v @ _SPINS, (*v.shape, 3))
    outer, b = v[..., :, None] * v[..., None, :], 0.5 * sinc * sinc
    return (1.0 - 4.0 * s * b) * np.eye(3) + (cos * sinc) * skew + b * outer


def _quaternion_products() -> np.ndarray:
    """The linear map from R to 4 q q^T - I, where q is its unit quaternion, scalar part first."""
    units, table = np.eye(9).reshape(9, 3, 3), np.zeros((9, 4, 4))
    table[:, 0, 0] = trace = np.eye(3).ravel()
    table[:, 0, 1:] = table[:, 1:, 0] = _SPINS.T
    table[:, 1:, 1:] = units + units.transpose(0, 2, 1) - trace[:, None, None] * np.eye(3)
    return table.reshape(9, 16)


_PRODUCTS = _quaternion_products()


def rotation_log(R: Any) -> Any:
    """The rotation vector, of at most half a turn, of a 3x3 rotation matrix or a stack of them."""
    R = unwrap(operand(R))
    if R.shape[-2:] != (3, 3):
        raise ValueError(f"rotation_log takes 3x3 matrices, not the shape {R.shape}")
    if not is_traced(R):
        _check_rotations(plain(R))
    stack = R.shape[:-2]
    rows = np.reshape(np.reshape(R, (*stack, 9)) @ _PRODUCTS, (*stack, 4, 4)) + np.eye(4)
    # Each row is a multiple of q. The one with the largest diagonal entry is far from zero.
    sizes = plain(rows)
    q, largest = rows[..., 0, :], sizes[..., 0, :1]
    for i in range(1, 4):
        size = sizes[..., i, i : i + 1]
        q = np.where(largest < size, rows[..., i, :], q)
        largest = np.where(largest < size, size, largest)
    sign = np.where(plain(q)[..., :1] < 0.0, -1.0, 1.0)
    w, axis = sign * q[..., :1], q[..., 1:]
    s = np.sum(axis * axis, axis=-1)[..., None]
    for _ in range(3):  # each step halves the angle whose tangent is |axis| / w
        w = w + np.sqrt(w * w + s)
    inverse = 1.0 / w
    return (16.0 * sign * inverse * _polynomial(_ARCTAN_TERMS, s * inverse * inverse)) * axis


def _check_rotations(R: np.ndarray) -> None:
    with np.errstate(invalid="ignore"):
        error = np.abs(R @ np.swapaxes(R, -1, -2) - np.eye(3))
        if (error > _LOOSEST_ORTHOGONALITY).any() or (np.linalg.det(R) < 0).any():
            raise ValueError("rotation_log takes orthogonal matrices with determinant +1")
