"""`root`: solve an equation, and differentiate the equation instead of the iteration.

Once x solves g(x) = 0, each step x -= inverse(J) @ g(x), with J frozen, makes one more order of
derivative exact. The steps run on whatever Values g closes over, so every mode, in any nesting,
needs nothing but that one linear solver.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from fado.core import linear
from fado.core.errors import RootError, UndefinedDerivativeError, user_line
from fado.core.primitive import Linear, unwrap
from fado.core.value import Value, plain
from fado.modes.dual import Dual
from fado.modes.series import Series
from fado.transforms import trees
from fado.transforms.gradients import jacobian
from fado.transforms.products import quietly

Function = Callable[[Any], Any]
LinearSolve = Callable[[np.ndarray, bool], np.ndarray]

_EPSILON = np.finfo(float).eps


@quietly
def root(
    g: Function,
    x0: Any,
    *,
    solve: Callable[[Function, Any], Any] | None = None,
    linear_solve: LinearSolve | None = None,
    max_iterations: int = 200,
) -> Any:
    """The `x` near `x0` with `g(x) = 0`, differentiable in whatever `g` closes over.

    `x0` is a scalar, an array or a nest of them, and `g` returns as many numbers. By default a
    damped Newton iteration runs to rounding accuracy, or raises `RootError`.
    `solve(g, x0)` replaces that iteration; it works on plain numbers and is trusted.
    `linear_solve(b, transpose)` replaces the dense Jacobian: it solves with dg/dx at the root, or
    with its transpose, for a flat vector `b`.
    """
    leaves, rebuild = trees.inputs(x0)
    start = _flat([plain(leaf) for leaf in leaves])
    ends = list(itertools.accumulate((leaf.size for leaf in leaves), initial=0))

    def nest(x: Any) -> Any:
        pieces = [x[a:b].reshape(leaf.shape) for leaf, a, b in zip(leaves, ends, ends[1:])]
        return rebuild([*map(trees.result, pieces)])

    def residual(x: Any) -> Any:
        r = _flat(trees.flatten(g(nest(x)))[0])
        if r.shape != start.shape:
            raise ValueError(f"root: g gives {r.size} equations for {start.size} unknowns")
        return r

    if solve is not None:
        numeric = lambda x: trees.value_of(g(x))
        x = _flat(trees.like(solve(numeric, nest(start)), nest(start), "the solution"))
        if type(x) is Value and x.tag.symbolic:  # only the tracer's own root has a derivative rule
            x = x.tag.root(lambda x: plain(residual(x)), x)
    else:
        first = residual(start)
        traced = [y for y in (plain(first), start) if type(y) is Value]
        if not traced:
            x = _newton(residual, start, plain(first), max_iterations)
        else:
            x = traced[0].tag.root(lambda x: plain(residual(x)), start)
        if not _tags(first) and not traced:
            return nest(x)
    return nest(_with_derivatives(residual, x, linear_solve))


def _flat(leaves: list[Any]) -> Any:
    pieces = [linear.reshape(unwrap(x), shape=(x.size,)) for x in leaves]
    return pieces[0] if len(pieces) == 1 else linear.join(pieces)


def _tags(x: Any) -> set[Any]:
    if type(x) is not Value or not x.tag.order:
        return set()
    return {x.tag} | _tags(x.primal) | (_tags(x.part) if isinstance(x.tag, Dual) else set())


def _with_derivatives(residual: Function, x: Any, linear_solve: LinearSolve | None) -> Any:
    r = residual(x)
    tags = _tags(r)
    if not tags:
        return x
    if linear_solve is not None:
        invert = lambda b: _solved(b, solver=linear_solve, transpose=False)
    elif type(matrix := plain(jacobian(residual, "forward")(x))) is Value:
        invert = lambda b: np.linalg.solve(matrix, b)
    else:
        inverse = _inverse(matrix)
        invert = lambda b: inverse @ b
    for exact in itertools.count(1):
        if tags == {r.tag} and type(r.tag) is Series:  # one solve for each order
            step = invert(r.part[exact - 1])
            part = linear.scatter(step, index=(exact - 1,), shape=r.part.shape)
            x = x - Value(r.tag, np.zeros(r.shape), part)
        else:
            x = x - invert(r - plain(r))
        if exact >= sum(tag.order for tag in tags):
            return x
        r = residual(x)
        tags |= _tags(r)


def _solve_rows(b: np.ndarray, solver: LinearSolve, transpose: bool) -> np.ndarray:
    x = np.zeros(b.shape)
    for row in np.ndindex(b.shape[:-1]):
        if not np.isfinite(b[row]).all():
            x[row] = np.nan
        elif b[row].any():
            x[row] = solver(b[row].copy(), transpose)
    return x


_solved: Linear = Linear(
    "linear_solve",
    _solve_rows,
    lambda count, **params: params,
    lambda b, _, shapes, solver, transpose: _solved(b, solver=solver, transpose=not transpose),
    rearranges=False,
)


def _inverse(matrix: np.ndarray) -> np.ndarray:
    """NaN if singular. Rows are scaled first, so that their units do not steer the pivoting."""
    scale = np.abs(matrix).max(1, initial=0.0)
    try:
        return np.linalg.inv(matrix / scale[:, None]) / scale
    except np.linalg.LinAlgError:
        return np.full(matrix.shape, np.nan)


def _newton(residual: Function, x: np.ndarray, r: np.ndarray, max_iterations: int) -> np.ndarray:
    """Every test compares corrections with unknowns, entry by entry, so units do not matter."""

    def failure(why: str) -> RootError:
        return RootError(
            f"root did not converge, at {user_line()}: {why}, with x = {x} and g(x) = {r}. "
            "Check that a root exists, or start nearer to it."
        )

    def slopes(x: np.ndarray) -> np.ndarray:
        try:
            return plain(jacobian(residual, "forward")(x))
        except UndefinedDerivativeError as error:
            raise failure("g or its derivative is undefined") from error

    peak = np.abs(x)
    for _ in range(max_iterations):
        if not r.any():
            return x
        matrix = slopes(x)
        inverse = _inverse(matrix)
        step = -inverse @ r
        if not np.isfinite(step).all():
            raise failure("the Jacobian is singular or not finite")
        rounding = 4 * _EPSILON * (np.abs(inverse) @ (np.abs(matrix) @ np.abs(x)))
        if np.all(np.abs(step) <= 1e-11 * np.abs(x) + rounding):
            return x + step
        size = np.maximum(np.abs(x), np.abs(x + step)) + 1e4 * rounding
        damping = 1.0
        while True:
            trial = plain(residual(x + damping * step))
            left = inverse @ trial
            size = np.where((size > 0) | ~np.isfinite(left), size, np.abs(left))
            norm = lambda v, size=size: np.hypot.reduce(np.abs(v) / np.where(size > 0, size, 1.0))
            if norm(left) <= (1 - damping / 4) * norm(step):
                break
            if damping == 1 and np.all(np.abs(step) <= 1e-3 * size + 1e-12 * peak):
                # Where g is linear over the step and still does not fall, only rounding is left.
                bend = inverse @ (slopes(x + step) @ step) - step
                if norm(bend) <= 1e-9 * norm(step):
                    return x
            damping /= 2
            if damping < 1e-30 or np.array_equal(x + damping * step, x):
                raise failure("no step along Newton's direction brings it nearer")
        x, r = x + damping * step, trial
        peak = np.maximum(peak, np.abs(x))
    raise failure(f"{max_iterations} iterations were not enough")
