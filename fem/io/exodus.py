"""Exodus II: blocks, node sets, side sets and element sets, by name or else by number."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fem.basis import CELL_NAMES, cell
from fem.io.draft import Draft, node_order, split_by
from fem.io.errors import EXPORT_AGAIN, check_claim, refusal, require
from fem.io.sides import EXODUS, side_of

_SHAPES = {
    prefix: shape
    for shape, prefixes in {
        "vertex": "SPH CIR",
        "line": "BAR BEA TRU EDG LIN ROD",
        "triangle": "TRI",
        "quad": "QUA SHE",
        "tetra": "TET",
        "hexahedron": "HEX",
        "wedge": "WED",
        "pyramid": "PYR",
    }.items()
    for prefix in prefixes.split()
}
_BY_SIZE = {(cell(name).shape, len(cell(name).parents)): name for name in CELL_NAMES}
_ORDERS = {
    "hexahedron": "01 12 23 30 04 15 26 37 45 56 67 74 01234567 0123 4567 0347 1256 0145 2367",
    "wedge": "01 12 20 03 14 25 34 45 53 0134 1245 0235",
}


def read(path: Path) -> Draft:
    with require("netCDF4", "formats", f"{path}: reading Exodus").Dataset(path) as file:
        file.set_auto_mask(False)
        file.set_auto_chartostring(False)
        # The library pads a file that was cut short with zeros, and does not say so.
        arrays = file.variables.values()
        size = sum(array.size * np.dtype(array.dtype).itemsize for array in arrays)
        check_claim(path, "the header", size, compressed=file.data_model.startswith("NETCDF4"))
        return _read(path, file.variables)


def _read(path: Path, arrays: Any) -> Draft:
    draft = Draft(path)
    axes = (
        arrays["coord"][:]
        if "coord" in arrays
        else [arrays[name][:] for name in ("coordx", "coordy", "coordz") if name in arrays]
    )
    if not len(axes):
        raise refusal(path, "there are no coordinates, so this is not an Exodus mesh")
    draft.add_nodes(np.column_stack(list(axes)), _labels(arrays, "node_num_map", 0, len(axes[0])))
    for index, set_name in _entities(arrays, "eb", "connect"):
        block = arrays[f"connect{index}"]
        element_type = block.elem_type.strip().upper()
        shape = _SHAPES.get(element_type[:3], "")
        if element_type.startswith("SHE") and block.shape[1] < 4:
            shape = "line" if len(axes) == 2 else "triangle"
        if (name := _BY_SIZE.get((shape, block.shape[1]))) is None:
            cause = f"block {set_name} has {element_type} elements with {block.shape[1]} nodes"
            raise refusal(path, f"{cause}, which are not supported; use order 1 or 2")
        rows = block[:] - 1
        if shape in _ORDERS:
            rows = rows[:, node_order(name, _ORDERS[shape])]
        labels = _labels(arrays, "elem_num_map", draft.element_count, len(rows))
        numbers = draft.add_elements(name, rows, labels)
        draft.element_sets[set_name].append(numbers)
        draft.element_types[element_type].append(numbers)
    for index, name in _entities(arrays, "els", "elem_els"):
        own = f"{name} (set)" if name in draft.element_sets else name
        draft.element_sets[own].append(arrays[f"elem_els{index}"][:] - 1)
    for index, name in _entities(arrays, "ns", "node_ns"):
        draft.node_sets[name].append(arrays[f"node_ns{index}"][:] - 1)
    for index, name in _entities(arrays, "ss", "elem_ss"):
        elements, sides = arrays[f"elem_ss{index}"][:] - 1, arrays[f"side_ss{index}"][:]
        _add_sides(draft, name, elements, sides, len(axes))
    return draft


def _add_sides(draft: Draft, name: str, elements: np.ndarray, sides: np.ndarray, dim: int) -> None:
    own = f"{name} (surface)" if name in draft.element_sets else name
    for side, some in split_by(sides, elements):
        for kind, rows, numbers in draft.elements(some):
            shell = cell(kind).dim == dim - 1  # its two faces are counted before its edges
            if shell and side in (1, 2):
                draft.element_sets[own].append(numbers)
            elif face := side_of(EXODUS, kind, side - 2 * shell):
                draft.face_sets[name].append((face[0], rows[:, face[1]]))
            else:
                cause = f"side set {name} names side {side} of a {kind}"
                raise refusal(draft.path, f"{cause}; {EXPORT_AGAIN}")


def _labels(arrays: Any, name: str, start: int, count: int) -> np.ndarray:
    if name in arrays:
        return arrays[name][start : start + count]
    return np.arange(start + 1, start + count + 1)


def _entities(arrays: Any, kind: str, members: str) -> Iterator[tuple[int, str]]:
    """The index (from 1) and the name of each block or set that is not empty."""
    indices = [name[len(members) :] for name in arrays if name.startswith(members)]
    for index in sorted(int(text) for text in indices if text.isdecimal()):
        name = b""
        if f"{kind}_names" in arrays:
            name = arrays[f"{kind}_names"][index - 1].tobytes().partition(b"\0")[0].strip()
        number = arrays[f"{kind}_prop1"][index - 1] if f"{kind}_prop1" in arrays else index
        yield index, name.decode(errors="backslashreplace") or str(number)
