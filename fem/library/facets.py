"""The small strains of a flat triangle or quadrilateral, which a shell carries round with it."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

import fem
from fem.library.kinematics import across, unit

_CELLS = {3: ("triangle", "triangle6"), 4: ("quad", "quad8")}
_CORNERS = {
    3: np.array([[0.0, 0], [1, 0], [0, 1]]),
    4: np.array([[-1.0, -1], [1, -1], [1, 1], [-1, 1]]),
}
_HOURGLASS = np.array([1.0, -1, 1, -1]) / 4


def along_edges(nodal: Any) -> Any:
    """The change of nodal values along each edge."""
    return np.roll(nodal, -1, axis=0) - nodal


@functools.cache
def _edge_functions(count: int, xi: float, eta: float) -> np.ndarray:
    """For each edge, the vector field whose integral is 1 along it and 0 along the others."""

    def fields(x: float, y: float) -> np.ndarray:
        return np.array([[1, 0], [0, 1]] + ([[-y, x]] if count == 3 else [[y, 0], [0, x]]))

    edges = along_edges(_CORNERS[count])
    integrals = [fields(*(start + edge / 2)) @ edge for start, edge in zip(_CORNERS[count], edges)]
    return np.linalg.solve(np.transpose(integrals), fields(xi, eta))


class Facet:
    """An element's mean plane. Its `axes` are rows, and the last one is the normal."""

    def __init__(self, X: Any, x_axis: Any = None) -> None:
        self.count = len(X)
        self.cell, self._quadratic = _CELLS[self.count]
        self.centre = _CORNERS[self.count].mean(axis=0)
        dN, X = fem.shape(self.cell, self.centre)[1], X - np.mean(X, axis=0)
        normal = unit(np.cross(*(dN.T @ X)))
        x = across(normal, x_axis, default=0)
        self.axes = np.array([x, np.cross(normal, x), normal])
        self.nodes = X @ self.axes.T
        self.flat = self.nodes[:, :2]
        self.tangents = dN.T @ self.flat
        self.slopes = dN @ np.linalg.inv(self.tangents).T
        self.area = np.linalg.det(self.tangents) * (0.5 if self.count == 3 else 4)

    def points(self) -> Iterator[tuple[np.ndarray, Any]]:
        """Gauss points, and the area that each stands for."""
        for xi, weight in zip(*fem.quadrature(self.cell, 2)):
            yield xi, weight * np.linalg.det(self.flat.T @ fem.shape(self.cell, xi)[1])

    def membrane(self, u: Any) -> tuple[Any, Any, Any]:
        """The mean strain, the strain of each in-plane bend, and the turn at each node.

        A quadrilateral's hourglass motion is read as pure bending along its two directions, as
        in Pian and Sumihara's element, so it neither shears nor locks.
        """
        H = u.T @ self.slopes
        strain, turns = (H + H.T) / 2, (H[1, 0] - H[0, 1]) / 2 * np.ones(self.count)
        if self.count == 3:
            return strain, np.zeros(2), turns
        hourglass = _HOURGLASS @ (u - self.flat @ H.T)
        bends = self.tangents @ hourglass / np.sum(self.tangents**2, axis=1)
        turning = (bends[1] * self.tangents[1] - bends[0] * self.tangents[0]) * 4 / self.area
        return strain, bends, turns + self.flat @ turning

    def bowing(self, w: Any, tilt: Any) -> Any:
        """The second-order strain that best fits how much longer each edge and diagonal is than
        its shadow on the plane. With it, a facet bends without stretching."""
        i, j = np.triu_indices(self.count, 1)
        lines = self.flat[j] - self.flat[i]
        longer = (w[j] - w[i]) ** 2 / 2 + np.sum(lines * (tilt[j] - tilt[i]), axis=1) ** 2 / 24
        A = lines[:, [0, 0, 1]] * lines[:, [0, 1, 1]] * [1, 2, 1]
        xx, xy, yy = np.linalg.inv(A.T @ A) @ A.T @ longer
        return np.array([[xx, xy], [xy, yy]])

    def plate(self, w: Any, tilt: Any, shear_length: Any, xi: np.ndarray) -> tuple[Any, Any]:
        """The curvature and the transverse shear at `xi`, as in Katili's DKMT and DKMQ.

        Each edge is a Timoshenko beam: its mismatch of slope and tilt is shared between shear
        and a quadratic tilt. `shear_length`² is 12 times the bending over the shear stiffness.
        """
        edges = along_edges(self.flat)
        mismatch = along_edges(w) + np.sum(edges * (tilt + along_edges(tilt) / 2), axis=1)
        shared = mismatch / (np.sum(edges**2, axis=1) + shear_length**2)
        dN, dP = fem.shape(self.cell, xi)[1], fem.shape(self._quadratic, xi)[1][self.count :]
        inverse = np.linalg.inv(self.flat.T @ dN)
        H = (tilt.T @ dN - (1.5 * edges.T * shared) @ dP) @ inverse
        shear = shear_length**2 * shared @ _edge_functions(self.count, *xi) @ inverse
        return (H + H.T) / 2, shear
