"""MED, from Salome and Code_Aster. Groups are stored as families of entities that share them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fem.basis import cell
from fem.io import hdf
from fem.io.draft import Draft, node_order, split_by
from fem.io.errors import refusal

_PAIRS = """PO1 vertex SE2 line SE3 line3 TR3 triangle TR6 triangle6 QU4 quad QU8 quad8 QU9 quad9
    TE4 tetra T10 tetra10 HE8 hexahedron H20 hexahedron20 H27 hexahedron27 PE6 wedge P15 wedge15
    P18 wedge18 PY5 pyramid P13 pyramid13""".split()  # noqa: SIM905
_TYPES = dict(zip(_PAIRS[::2], _PAIRS[1::2]))
_BRICK = "01 12 23 30 45 56 67 74 04 15 26 37 0123 0145 1256 2367 0347 4567 01234567"


def read(path: Path) -> Draft:
    with hdf.open_file(path, f"{path}: reading MED") as file:
        names = list(file.get("ENS_MAA", ()))
        if len(names) != 1:
            raise refusal(path, f"it holds {len(names)} meshes {names}; export one to a file")
        mesh = file["ENS_MAA"][names[0]]
        if mesh.attrs.get("TYP") or mesh.attrs.get("REP"):
            cause = "the mesh is structured, or not in Cartesian coordinates"
            raise refusal(path, f"{cause}; export it as an unstructured Cartesian mesh")
        step = mesh if "NOE" in mesh else mesh[min(mesh)]
        families = mesh["FAS"] if "FAS" in mesh else file.get(f"FAS/{names[0]}", {})

        draft = Draft(path)
        points = hdf.array(step["NOE/COO"]).reshape(mesh.attrs["ESP"], -1).T
        numbers = draft.add_nodes(points, _labels(step["NOE"], 0, len(points)))
        for name, members in _groups(step["NOE"], _families(families, "NOEUD"), numbers):
            draft.node_sets[name].append(members)
        of_elements = _families(families, "ELEME")
        for code, block in step.get("MAI", {}).items():
            if code not in _TYPES:
                raise refusal(path, f"cells of type {code} are not supported; use order 1 or 2")
            kind = cell(_TYPES[code])
            rows = hdf.array(block["NOD"]).reshape(len(kind.parents), -1).T - 1
            if kind.name == "hexahedron27":
                rows = rows[:, node_order(kind.name, _BRICK)]
            if kind.dim == 3:  # MED winds solids the other way round
                rows = rows[:, kind.mirror]
            labels = _labels(block, draft.element_count, len(rows))
            numbers = draft.add_elements(kind.name, rows, labels)
            for name, members in _groups(block, of_elements, numbers):
                draft.element_sets[name].append(members)
        return draft


def _labels(block: Any, start: int, count: int) -> np.ndarray:
    return hdf.array(block["NUM"]) if "NUM" in block else np.arange(start + 1, start + count + 1)


def _families(families: Any, kind: str) -> dict[int, list[str]]:
    """The names of the groups that each family belongs to."""
    result = {}
    for family in families.get(kind, {}).values():
        rows = hdf.array(family["GRO/NOM"]).tobytes() if "GRO" in family else b""
        names = (rows[at : at + 80].partition(b"\0")[0].strip() for at in range(0, len(rows), 80))
        result[int(family.attrs["NUM"])] = [n.decode(errors="backslashreplace") for n in names]
    return result


def _groups(
    block: Any, families: dict[int, list[str]], numbers: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    if "FAM" in block:
        for family, members in split_by(hdf.array(block["FAM"]), numbers):
            yield from ((name, members) for name in families.get(family, ()))
