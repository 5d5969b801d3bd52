"""Points, cells and fields, checked and shaped as VTK wants them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fem.basis import cell
from fem.mesh.checks import checked_indices

Cells = Mapping[str, Any] | Iterable[tuple[str, Any]]
Fields = Mapping[str, Any] | None

VTK_TYPES = {
    "vertex": 1,
    "line": 3,
    "triangle": 5,
    "quad": 9,
    "tetra": 10,
    "hexahedron": 12,
    "wedge": 13,
    "pyramid": 14,
    "line3": 21,
    "triangle6": 22,
    "quad8": 23,
    "tetra10": 24,
    "hexahedron20": 25,
    "wedge15": 26,
    "pyramid13": 27,
    "quad9": 28,
    "hexahedron27": 29,
    "wedge18": 32,
}
_NOT_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Results:
    points: np.ndarray
    cells: list[tuple[str, np.ndarray]]
    point_data: dict[str, np.ndarray]
    cell_data: dict[str, np.ndarray]

    def connectivity(self) -> np.ndarray:
        return np.concatenate([rows.ravel() for _, rows in self.cells])

    def per_cell(self, of_block: Iterable[int]) -> np.ndarray:
        return np.repeat(list(of_block), [len(rows) for _, rows in self.cells])

    def types(self) -> np.ndarray:
        return self.per_cell(VTK_TYPES[name] for name, _ in self.cells).astype(np.uint8)

    def sizes(self) -> np.ndarray:
        return self.per_cell(rows.shape[1] for _, rows in self.cells)


def prepare(points: Any, cells: Cells, point_data: Fields, cell_data: Fields) -> Results:
    points = np.asarray(points, dtype=float).reshape(len(points), -1)
    if points.shape[1] > 3:
        raise ValueError(f"points have at most 3 coordinates, not {points.shape[1]}")
    blocks = []
    for name, rows in cells.items() if isinstance(cells, Mapping) else cells:
        rows = checked_indices(rows, len(points), f"the {name} connectivity").astype(np.int32)
        if rows.shape[1:] != (len(cell(name).parents),):
            raise ValueError(f"a {name} has {len(cell(name).parents)} nodes, not {rows.shape[1:]}")
        # VTK has no 14-node pyramid.
        blocks.append(("pyramid13", rows[:, :13]) if name == "pyramid14" else (name, rows))
    if not blocks:
        raise ValueError("there are no cells to write")
    return Results(
        np.pad(points, ((0, 0), (0, 3 - points.shape[1]))),
        blocks,
        _fields(point_data, len(points), "node"),
        _fields(cell_data, sum(len(rows) for _, rows in blocks), "cell"),
    )


def _fields(fields: Fields, count: int, noun: str) -> dict[str, np.ndarray]:
    result: dict[str, np.ndarray] = {}
    for name, values in (fields or {}).items():
        values = np.asarray(values)
        if values.shape[:1] != (count,) or values.dtype.kind not in "biufc" or not values.size:
            raise ValueError(
                f"the field {name!r} needs numbers for each of the {count} {noun}s, but it has"
                f" shape {values.shape} and type {values.dtype}"
            )
        parts = {"": values}
        if values.dtype.kind == "c":
            parts = {" (real)": values.real, " (imaginary)": values.imag}
        for suffix, part in parts.items():
            safe = _NOT_IN_XML.sub("_", f"{name}{suffix}") or "_"
            while safe in result:
                safe += "_"
            result[safe] = _columns(part)
    return result


def _columns(values: np.ndarray) -> np.ndarray:
    """Plane vectors and tensors are padded to three dimensions, and tensors flattened."""
    if values.shape[1:] in ((2,), (2, 2), (2, 3), (3, 2)):
        values = np.pad(values, [(0, 0)] + [(0, 3 - size) for size in values.shape[1:]])
    if values.dtype.kind == "b":
        values = values.astype(np.uint8)
    if values.dtype.kind == "f" and values.itemsize not in (4, 8):
        values = values.astype(float)
    return values.reshape(len(values), -1) if values.ndim > 1 else values
