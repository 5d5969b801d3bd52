"""A mesh whose points are a `fado` value, for derivatives in its shape."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fem.basis import cell, quadrature
from fem.mesh.geometry import measure_degree
from fem.tracking import NotDifferentiableError, alive, either

_NEED_NO_DERIVATIVE = frozenset(
    {"cells", "lower", "sets", "dim", "tangled", "element_types", "node_labels", "cell_labels"}
    | {"select", "select_nodes", "owners", "skin", "region_of", "with_points"}
)


class MovingMesh:
    """What `Mesh` gives for such points. Models work on `numeric`, which remembers them."""

    def __init__(self, numeric: Any) -> None:
        self.numeric = numeric

    def __repr__(self) -> str:
        return repr(self.numeric)

    def __getattr__(self, name: str) -> Any:
        found = getattr(object.__getattribute__(self, "numeric"), name)
        if name in _NEED_NO_DERIVATIVE or alive(self.numeric.tracked_points) is None:
            return found
        raise NotDifferentiableError(
            f"{name} has no derivative in a mesh's points. Build, refine and join the mesh with"
            " plain numbers, and move it last, by mesh.with_points(...)"
        )

    @property
    def points(self) -> Any:
        return either(self.numeric.tracked_points, self.numeric.points)

    def with_sets(self, sets: Mapping[str, Any] | None = None, **more: Any) -> Any:
        return self.numeric.with_sets(sets, **more).with_points(self.points)

    def measure(self, on: Any = None) -> Any:
        total, space = 0.0, self.points.shape[1]
        for name, rows in self.numeric.select(on).cells.items():
            kind = cell(name)
            if not kind.dim:
                total += len(rows)
                continue
            xi, weights = quadrature(name, measure_degree(name, space))
            J = kind.basis.tabulate(xi)[1].transpose(0, 2, 1) @ self.points[rows[:, None]]
            if kind.dim == space:
                total = total + np.sum(np.linalg.det(J) @ weights)
            else:
                total = total + np.sum(np.sqrt(np.linalg.det(J @ np.swapaxes(J, 2, 3))) @ weights)
        return total


def as_given(mesh: Any) -> Any:
    """A mesh as users see it."""
    return mesh if alive(mesh.tracked_points) is None else MovingMesh(mesh)


def numeric(mesh: Any) -> Any:
    """A mesh as models work on it."""
    return mesh.numeric if isinstance(mesh, MovingMesh) else mesh
