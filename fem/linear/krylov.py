"""Conjugate gradients and GMRES. Each returns a step towards a goal, and never claims success."""

import math
from collections.abc import Callable

import numpy as np

from fem.linear.goal import Goal
from fem.linear.singular import check_direction
from fem.linear.vectors import dot, norm

Preconditioner = Callable[[np.ndarray], np.ndarray]
_RESTART = 60


class Budget:
    """Counts iterations, and calls a halt once they clearly will not do."""

    def __init__(self, iterations: float, excess: float):
        self.iterations, self.used, self.exhausted = iterations, 0, False
        self._needed, self._best = math.log(excess), excess

    def goes_on(self, excess: float) -> bool:
        self.used += 1
        if excess <= 1:
            return False
        self._best = min(self._best, excess)
        done = 1 - math.log(self._best) / self._needed
        # Krylov methods gather speed, so a slow start is forgiven.
        hopeless = self.used >= max(3, self.iterations / 4) and (
            2 * done < self.used / self.iterations
        )
        self.exhausted = hopeless or self.used >= self.iterations or not math.isfinite(excess)
        return not self.exhausted


def conjugate_gradients(
    goal: Goal, precondition: Preconditioner, budget: Budget
) -> tuple[np.ndarray, bool]:
    """A step, and whether the matrix looked definite all the way."""
    system, r = goal.system, goal.residual.copy()
    x, p = np.zeros(len(r)), precondition(r)
    rz = dot(r, p)
    while True:
        q = system.apply(p)
        energy = dot(p, q)
        if budget.used % 16 == 15 or not energy * rz > 0:
            check_direction(system, p, energy)
        if not energy * rz > 0:
            return x, False
        step = rz / energy
        x += step * p
        r -= step * q
        if not budget.goes_on(goal.excess_of(r)):
            return x, True
        z = precondition(r)
        rz = dot(r, z)
        p *= -dot(z, q) / energy  # this form bears a preconditioner's rounding errors
        p += z
        del q, z


def gmres(goal: Goal, precondition: Preconditioner, budget: Budget) -> np.ndarray:
    """One cycle of flexible GMRES."""
    weights = goal.weights()
    inverse = np.divide(1, weights, out=np.zeros(len(weights)), where=weights > 0)
    first = norm(weights * goal.residual)
    basis, steps = [weights * goal.residual / first], []
    triangle, rotation = np.zeros((_RESTART, _RESTART)), np.eye(_RESTART + 1)
    for j in range(_RESTART):
        z = precondition(basis[j] * inverse)
        w, column = weights * goal.system.apply(z), np.empty(j + 1)
        for i, v in enumerate(basis):
            column[i] = dot(v, w)
            w -= column[i] * v
        column, rest = rotation[: j + 1, : j + 1] @ column, norm(w)
        length = math.hypot(column[j], rest)
        if not 0 < length < math.inf:
            break
        steps.append(z)
        cos, sin, column[j] = column[j] / length, rest / length, length
        triangle[: j + 1, j] = column
        rotation[j : j + 2] = np.array([[cos, sin], [-sin, cos]]) @ rotation[j : j + 2]
        left = abs(rotation[j + 1, 0])
        if not budget.goes_on(2 * goal.excess * left) or left < 1e-13:
            break
        basis.append(w / rest)
    count = len(steps)
    factors = np.linalg.solve(triangle[:count, :count], first * rotation[:count, 0])
    return sum((factor * z for factor, z in zip(factors, steps)), np.zeros(len(weights)))
