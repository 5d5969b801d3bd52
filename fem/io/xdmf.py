"""XDMF: the first grid, the first step of a time series, and the tags that FEniCS adds to it."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from fem.basis import cell
from fem.io import hdf
from fem.io.draft import Draft, split_by
from fem.io.errors import EXPORT_AGAIN, quoted, refusal
from fem.io.numbers import gather, record_starts
from fem.mesh.regions import join
from fem.mesh.topology import match_rows

_TOPOLOGIES = {  # each cell's code in a mixed topology, and its names
    "vertex": (1, "polyvertex"),
    "line": (2, "polyline"),
    "triangle": (4, "triangle"),
    "quad": (5, "quadrilateral"),
    "tetra": (6, "tetrahedron"),
    "pyramid": (7, "pyramid"),
    "wedge": (8, "wedge"),
    "hexahedron": (9, "hexahedron"),
    "line3": (34, "edge_3"),
    "quad9": (35, "quadrilateral_9 quad_9"),
    "triangle6": (36, "triangle_6 tri_6"),
    "quad8": (37, "quadrilateral_8 quad_8"),
    "tetra10": (38, "tetrahedron_10 tet_10"),
    "pyramid13": (39, "pyramid_13"),
    "wedge15": (40, "wedge_15"),
    "wedge18": (41, "wedge_18"),
    "hexahedron20": (48, "hexahedron_20 hex_20"),
    "hexahedron27": (50, "hexahedron_27 hex_27"),
}
_BY_CODE = {code: name for name, (code, _) in _TOPOLOGIES.items()}
_BY_NAME = {word: name for name, (_, words) in _TOPOLOGIES.items() for word in words.split()}
Block = tuple[str, np.ndarray, np.ndarray]  # type, connectivity, places in the grid


def read(path: Path) -> Draft:
    file, draft = _File(path), Draft(path)
    grids = [g for g in _grids(file.root.findall("Domain/Grid")) if g.find("Topology") is not None]
    known: list[Block] = []
    offsets: dict[tuple, int] = {}  # where the nodes of each geometry start
    for grid in grids:
        geometry = grid.find("Geometry")
        if geometry is not None:  # otherwise the grid includes the one before
            key = tuple(file.resolve(item).text for item in geometry.iterfind("DataItem"))
            if key not in offsets:
                offsets[key] = draft.node_count
                draft.add_nodes(file.points(geometry))
        elif len(offsets) != 1:
            raise refusal(path, "a grid has no geometry of its own; write one mesh to a file")
        first = offsets[key]
        blocks = list(file.cells(grid.findall("Topology")[0]))
        numbers = np.empty(sum(len(block[2]) for block in blocks), int)
        for name, rows, places in blocks:
            numbers[places] = _add_new(draft, known, name, rows + first)
        for field in grid.iterfind("Attribute[@Center='Cell'][DataItem]"):
            values = file.array(field.findall("DataItem")[0])
            draft.add_tags(field.get("Name", "tag"), values, numbers)
    return draft


def _add_new(draft: Draft, known: list[Block], name: str, rows: np.ndarray) -> np.ndarray:
    """Element numbers of the rows; a grid of tags repeats cells that are there already."""
    numbers = np.full(len(rows), -1)
    if earlier := [block for block in known if block[0] == name]:
        found = match_rows(rows, join(block[:2] for block in earlier)[name])[0]
        numbers = np.concatenate([*(block[2] for block in earlier), [-1]])[found]
    new = numbers < 0
    numbers[new] = draft.add_elements(name, rows[new])
    if new.any():
        known.append((name, rows[new], numbers[new]))
    return numbers


def _grids(grids: list[Element]) -> Iterator[Element]:
    for grid in grids:
        inner = grid.findall("Grid")
        temporal = grid.get("CollectionType", "").lower() == "temporal"
        yield from _grids(inner[:1] if temporal else inner) if inner else [grid]


class _File:
    def __init__(self, path: Path):
        self.path, self.root = path, ElementTree.parse(path).getroot()

    def points(self, geometry: Element) -> np.ndarray:
        kind = geometry.get("GeometryType", geometry.get("Type", "XYZ")).upper()
        arrays = [self.array(item) for item in geometry.iterfind("DataItem")]
        if kind in ("X", "XY", "XYZ"):
            return arrays[0].reshape(-1, len(kind))
        if kind in ("X_Y", "X_Y_Z"):
            return np.column_stack([array.ravel() for array in arrays])
        raise refusal(self.path, f"the geometry {quoted(kind)} is not supported; list the points")

    def cells(self, topology: Element) -> Iterator[Block]:
        kind = topology.get("TopologyType", topology.get("Type", "")).lower()
        if kind not in (*_BY_NAME, "mixed") or "Order" in topology.attrib:
            cause = f"the topology {quoted(kind)} is not supported"
            raise refusal(self.path, f"{cause}; export unstructured cells of order 1 or 2")
        values = self.array(topology.findall("DataItem")[0]).astype(np.int64)
        base = int(topology.get("BaseOffset", 0))
        if kind != "mixed":
            size = len(cell(_BY_NAME[kind]).parents)
            given = values.shape[1] if values.ndim > 1 else topology.get("NodesPerElement", size)
            if int(given) != size:
                raise refusal(self.path, f"a {kind} of {given} nodes is not supported; split it")
            yield _BY_NAME[kind], values.reshape(-1, size) - base, np.arange(values.size // size)
            return
        values = values.ravel()

        def width(start: int, code: int) -> int:
            size = len(cell(_BY_CODE[code]).parents) if code in _BY_CODE else 0
            if not size or (code <= 2 and values[start + 1] != size):  # those state their size
                cause = f"the cell of type {code} at entry {start} is not supported"
                raise refusal(self.path, f"{cause}; export standard cells of order 1 or 2")
            return 1 + (code <= 2) + size

        starts, end = record_starts(values, slice(0, 1), width)
        if end != len(values):
            raise refusal(self.path, f"the last cell is incomplete; {EXPORT_AGAIN}")
        for code, places in split_by(values[starts], np.arange(len(starts))):
            size = len(cell(_BY_CODE[code]).parents)
            rows = gather(values, starts[places] + 1 + (code <= 2), size)
            yield _BY_CODE[code], rows - base, places

    def resolve(self, item: Element) -> Element:
        if (reference := item.get("Reference")) is None:
            return item
        where = ((item.text or "") if reference == "XML" else reference).strip()
        target = self.root.find(re.sub("^/Xdmf/", "./", where))
        if target is None or "Reference" in target.attrib:
            raise refusal(self.path, f"{quoted(where)} leads to no data; {EXPORT_AGAIN}")
        return target

    def array(self, item: Element) -> np.ndarray:
        item = self.resolve(item)
        text, form = (item.text or "").strip(), item.get("Format", "XML").upper()
        if item.get("ItemType", "Uniform") != "Uniform" or form not in ("XML", "HDF"):
            raise refusal(self.path, "only plain data in XML or HDF is supported; export it so")
        if form == "XML":
            whole = "Int" in item.get("NumberType", item.get("DataType", "Float"))
            values = np.array(text.split(), dtype=int if whole else float)
        else:
            name, _, inner = text.rpartition(":")
            if not (companion := self.path.parent / name).is_file():
                raise refusal(self.path, f"its data file {companion} is missing; put it there")
            with hdf.open_file(companion, f"{self.path}: reading XDMF") as file:
                values = hdf.array(file[inner])
        return values.reshape([int(size) for size in item.get("Dimensions", "-1").split()])
