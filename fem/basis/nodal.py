"""Nodal bases, built from a space of monomials and the nodes at which it interpolates."""

import itertools
from typing import Any

import numpy as np

# Keeps a pyramid's rational terms finite at its apex, and is lost in rounding anywhere else.
_APEX = 1e-30


class Basis:
    """The functions spanned by `exponents` that are 1 at one of `nodes` and 0 at the others.

    On a pyramid, (i, j, k) stands for x^i y^j (1 - z)^(k - min(i, j)): the rational space that
    meets both tetrahedra and hexahedra conformingly.
    """

    def __init__(self, shape: str, degree: int, nodes: np.ndarray, exponents: np.ndarray):
        self.shape, self.degree, self.nodes = shape, degree, nodes
        self.nodes.flags.writeable = False
        self._exponents = exponents.copy()
        if shape == "pyramid":
            self._exponents[:, 2] -= exponents[:, :2].min(axis=1)
        coefficients = np.linalg.inv(self._monomials(nodes, ()))
        # The usual cells have dyadic coefficients; exact zeros let compiled kernels fold them.
        dyadic = np.round(coefficients * 256) / 256
        exact = np.abs(coefficients - dyadic).max() < 1e-10
        self._coefficients = dyadic if exact else coefficients

    def __repr__(self) -> str:
        return f"<Basis of degree {self.degree} on a {self.shape}, {len(self.nodes)} nodes>"

    def tabulate(self, xi: Any, derivatives: int = 1) -> list[np.ndarray]:
        """Values (q, k), gradients (q, k, dim) and so on, at the reference points (q, dim)."""
        xi = np.asarray(xi, dtype=float)
        count, dim = self.nodes.shape
        if xi.ndim != 2 or xi.shape[1] != dim:
            raise ValueError(f"points on a {self.shape} have shape (q, {dim}), not {xi.shape}")
        tables = []
        for order in range(derivatives + 1):
            table = np.empty((len(xi), count) + (dim,) * order)
            for axes in itertools.product(range(dim), repeat=order):
                values = self._monomials(xi, axes) @ self._coefficients
                table.T[axes[::-1]] = values.T
            tables.append(table)
        return tables

    def evaluate(self, xi: list[Any]) -> tuple[Any, Any]:
        """Values and gradients from one entry per axis, by operators alone, for `fado` values."""
        variables = self._variables(xi)
        zero = 0.0 * xi[0]

        def combine(axes: tuple[int, ...]) -> Any:
            total = 0.0
            for factor, powers, row in zip(*self._differentiate(axes), self._coefficients):
                if factor:
                    term = zero + factor
                    for variable, power in zip(variables, powers):
                        for _ in range(abs(power)):
                            term = term * variable if power > 0 else term / variable
                    total = total + (term[..., None] if np.ndim(term) else term) * row
            return total

        directions = enumerate(np.eye(len(xi)))
        return combine(()), sum(combine((axis,))[..., None] * unit for axis, unit in directions)

    def _variables(self, xi: list[Any]) -> list[Any]:
        return [xi[0], xi[1], 1 - xi[2] + _APEX] if self.shape == "pyramid" else xi

    def _differentiate(self, axes: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """The factor and exponents of each monomial, differentiated along `axes`."""
        factors, powers = np.ones(len(self._exponents)), self._exponents.copy()
        for axis in axes:
            factors *= powers[:, axis] * (-1 if (self.shape, axis) == ("pyramid", 2) else 1)
            powers[:, axis] -= 1
        powers[factors == 0] = 0
        return factors, powers

    def _monomials(self, xi: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
        factors, powers = self._differentiate(axes)
        result = np.tile(factors[:, None], len(xi))
        for variable, power in zip(self._variables(list(xi.T)), powers.T):
            for p in set(power.tolist()) - {0}:
                result[power == p] *= variable**p
        return result.T
