"""The map from a reference cell to space, at one point.

A *jet* stacks a quantity and its reference derivatives along the first axis: the value, then the
first derivatives, then the second. Its entries are numbers, `fado` values or graph nodes.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from fem.basis import Basis

Run = Callable[..., Any]
"""Calls a function of NumPy code on such entries."""


def shape_jets(basis: Basis, xi: np.ndarray, order: int) -> np.ndarray:
    """(points, nodes, jet)."""
    tables = basis.tabulate(xi, order)
    return np.concatenate([t.reshape(*t.shape[:2], -1) for t in tables], axis=2)


def jet_length(dim: int, order: int) -> int:
    return sum(dim**n for n in range(order + 1))


class Geometry:
    """Turns reference derivatives into spatial ones; on a face or an edge, into tangential ones."""

    def __init__(self, jet: Any, dim: int, run: Run) -> None:
        self._jet, self._dim, self._run = jet, dim, run
        self.position = jet[0]
        self._tangents = jet[1 : 1 + dim]

    @cached_property
    def measure(self) -> Any:
        """Length, area or volume for a unit of the reference cell's."""
        return self._run(_measure, self._tangents) if self._dim else 1.0

    @cached_property
    def _inverse(self) -> Any:
        """d xi / d X."""
        if not self._dim:
            return np.zeros((0, len(self.position)))
        return self._run(_inverse, self._tangents)

    @property
    def normal(self) -> Any:
        return self._run(_normal, self._tangents)

    def derivatives(self, jet: Any, order: int) -> list[Any]:
        """The value (width,), the gradient (width, space) and the Hessian, up to `order`."""
        dim, found = self._dim, [jet[0]]
        if order >= 1:
            found.append(jet[1 : 1 + dim].T @ self._inverse)
        if order == 2:
            # Part of the second reference derivative comes from the curvature of the map.
            second = jet[1 + dim :].T - found[1] @ self._jet[1 + dim :].T
            second = np.reshape(second, (len(second), dim, dim))
            found.append(self._inverse.T @ second @ self._inverse)
        return found


def _measure(tangents: Any) -> Any:
    if tangents.shape[0] == tangents.shape[1]:
        return np.linalg.det(tangents)
    return np.sqrt(np.linalg.det(tangents @ tangents.T))


def _inverse(tangents: Any) -> Any:
    if tangents.shape[0] == tangents.shape[1]:
        return np.linalg.inv(tangents).T
    return np.linalg.inv(tangents @ tangents.T) @ tangents


def _normal(tangents: Any) -> Any:
    if len(tangents) == 1:
        normal = np.stack([tangents[0, 1], -tangents[0, 0]])
    else:
        normal = np.cross(tangents[0], tangents[1])
    return normal / np.sqrt(normal @ normal)
