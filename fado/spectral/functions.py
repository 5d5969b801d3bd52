"""The exponential, logarithm and square root of matrices, or of stacks of them.

They are iterations of plain arithmetic, so every mode differentiates them, at ties too.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fado.arrays.linalg import square
from fado.core import is_traced, operand, unwrap
from fado.core.primitive import detached
from fado.spectral.nesting import LARGEST_TRACED, holds_nodes, order_of
from fado.spectral.principal import traced_function

_MOST_ROOT_STEPS = 100
_TRACED_ORDER = 7  # far more than a graph with loops can reach


def _norm(a: Any) -> Any:
    """Frobenius's, with no derivative, ready to broadcast against the matrices."""
    a = detached(a)
    return np.sqrt(np.sum(a * a, (-1, -2), keepdims=True))


def _repeat(step: Callable[..., Any], goes_on: Callable[..., Any], *state: Any) -> list[Any]:
    """Apply `step` to each matrix's state for as long as `goes_on` holds for that matrix."""
    if not is_traced(state[0]):
        while (going := goes_on(*state)).any():
            new = step(*state)
            state = new if going.all() else tuple(np.where(going, *x) for x in zip(new, state))
        return list(state)

    from fado.graph import repeat

    tracer = state[0].tag

    def flat(now: Any) -> list[Any]:
        return [node for x in (goes_on(*now), *now) for node in tracer.nodes(x).flat]

    inputs = [tracer.graph.inputs(x.shape) for x in state]
    variables = [tracer.graph.input(), *(node for x in inputs for node in x.flat)]
    last = iter(repeat(variables, flat(state), flat(step(*map(tracer.wrap, inputs))))[1:])
    return [tracer.wrap(np.reshape([next(last) for _ in x.flat], x.shape)) for x in inputs]


def _apply(general: Callable[[Any, int], Any], scalar: Any, a: Any) -> Any:
    a = unwrap(square(a))
    if not holds_nodes(a, f"fado.{scalar.__name__}m"):
        with np.errstate(all="ignore"):
            return general(a, order_of(a))
    if a.ndim > 2:
        return np.stack([_apply(general, scalar, matrix) for matrix in a])
    if len(a) <= LARGEST_TRACED and all(x is y for x, y in zip(a.primal.flat, a.primal.T.flat)):
        return traced_function(scalar, a)
    return general(a, _TRACED_ORDER)


def expm(A: Any) -> Any:
    """The exponential of a square matrix."""
    return _apply(_exponential, np.exp, A)


def logm(A: Any) -> Any:
    """The principal logarithm of a square matrix with no eigenvalue that is zero or negative."""
    return _apply(_logarithm, np.log, A)


def sqrtm(A: Any) -> Any:
    """The principal square root of a square matrix with no eigenvalue that is zero or negative."""
    return _apply(_root, np.sqrt, A)


def _exponential(a: Any, order: int) -> Any:
    """Taylor's series of a halved matrix, squared. It keeps exp - I while that saves digits."""
    eye, size = np.eye(a.shape[-1]), _norm(a)
    halvings = np.where((size > 0.5) & (size < np.inf), np.ceil(np.log2(2 * size)), 0.0)
    small = a * np.where(size < np.inf, 0.5**halvings, np.nan)
    terms = operand(np.full(size.shape, 15.0 + order))
    excess = _repeat(
        lambda x, k: (small @ (eye + x) / k, k - 1), lambda x, k: k > 0, 0.0 * a + small, terms
    )[0]

    def double(x: Any, shift: Any, left: Any) -> Any:
        """The exponential so far is x + shift I."""
        kept = np.where(_norm(x + shift * eye) < 0.5, 0.0, shift)
        x = x + (shift - kept) * eye
        return x @ x + 2 * kept * x, kept, left - 1

    x, shift, _ = _repeat(double, lambda *s: s[2] > 0, excess, np.ones(size.shape), halvings)
    return x + shift * eye


def _root(a: Any, order: int) -> Any:
    """Denman and Beavers's iteration, scaled by determinants.

    Once the value has converged, each further step doubles the number of exact derivatives.
    """
    n = a.shape[-1]
    start = np.zeros((*a.shape[:-2], 1, 1))

    def step(y: Any, z: Any, left: Any, count: Any) -> Any:
        product = detached(y) @ detached(z)
        scale = np.exp(np.linalg.slogdet(product)[1] / (-2 * n))[..., None, None]
        y, z = scale * y, scale * z
        new = (y + _inverse(z)) / 2
        settled = _norm(new - y) <= 1e-7 * _norm(new)
        settled &= _norm(product - np.eye(n)) < 1e-3
        return new, (z + _inverse(y)) / 2, np.where(settled, left - 1, left), count + 1

    y, _, left, _ = _repeat(
        step,
        lambda y, z, left, count: (left > 0) & (count < _MOST_ROOT_STEPS),
        a / _norm(a),
        np.eye(n) + np.zeros(a.shape),
        start + 2 + math.ceil(math.log2(order + 1)),
        start,
    )
    if not is_traced(a) and np.any((left > 0) & np.isfinite(_norm(a))):
        raise _no_principal_value()
    return y * np.where(left > 0, np.nan, np.sqrt(_norm(a)))


def _inverse(a: Any) -> Any:
    try:
        return np.linalg.inv(a)
    except np.linalg.LinAlgError:
        raise _no_principal_value() from None


def _no_principal_value() -> Exception:
    return np.linalg.LinAlgError(
        "fado.sqrtm and fado.logm need a matrix with no eigenvalue that is zero or negative"
    )


def _logarithm(a: Any, order: int) -> Any:
    """Square roots until the matrix is near I, then Gauss's rule for x / (1 + t x) in t."""
    eye = np.eye(a.shape[-1])
    near, weight = _repeat(
        lambda x, weight: (_root(x, order), 2 * weight),
        lambda x, weight: _norm(x - eye) > 0.4,
        a,
        np.ones((*a.shape[:-2], 1, 1)),
    )
    points, weights = np.polynomial.legendre.leggauss(9 + (order + 1) // 2)
    x = near - eye
    if is_traced(a):
        return weight * _traced_rule(x, (1 + points) / 2, weights / 2)
    return weight * sum(
        w * np.linalg.solve(2 * eye + (1 + t) * x, x) for t, w in zip(points, weights)
    )


def _traced_rule(x: Any, points: np.ndarray, weights: np.ndarray) -> Any:
    """The same sum as a loop, which is quicker to compile."""
    indices = np.arange(len(points))

    def add(total: Any, k: Any) -> Any:
        t, w = (np.sum(np.where(k == indices, table, 0.0)) for table in (points, weights))
        return total + w * np.linalg.solve(np.eye(len(x)) + t * x, x), k + 1

    return _repeat(add, lambda total, k: k < len(points), 0.0 * x, np.zeros(1))[0]
