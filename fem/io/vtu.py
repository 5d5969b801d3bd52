"""VTK's XML unstructured grids, with any number of pieces. Integer cell fields become sets."""

import base64
import lzma
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from fem.basis import cell
from fem.io.draft import Draft, split_by
from fem.io.errors import EXPORT_AGAIN, MeshFileError, check_claim, refusal
from fem.io.numbers import gather
from fem.io.results import VTK_TYPES

_TYPES = {code: [name] for name, code in VTK_TYPES.items()} | {
    7: ["triangle", "quad"],  # polygon
    8: ["quad"],  # pixel
    11: ["hexahedron"],  # voxel
    68: ["line", "line3"],  # Lagrange cells, as FEniCS writes them
    69: ["triangle", "triangle6"],
    70: ["quad", "quad9"],
    71: ["tetra", "tetra10"],
    72: ["hexahedron"],
    73: ["wedge", "wedge18"],
}
_LATTICE = [0, 1, 3, 2, 4, 5, 7, 6]
_DECOMPRESSORS: dict[str, Callable] = {
    "vtkZLibDataCompressor": zlib.decompressobj,
    "vtkLZMADataCompressor": lzma.LZMADecompressor,
}
_APPENDED = re.compile(rb"<AppendedData([^>]*)>\s*_")


def read(path: Path) -> Draft:
    file, draft = _File(path), Draft(path)
    for piece in file.root.iterfind("UnstructuredGrid/Piece"):
        if not int(piece.get("NumberOfCells", 0)):
            continue
        count, first = int(piece.attrib["NumberOfCells"]), draft.node_count
        arrays = {item.get("Name"): item for item in piece.iterfind("Cells/DataArray")}
        nodes = int(piece.attrib["NumberOfPoints"])
        points = file.array(piece.findall("Points/DataArray")[0])
        connectivity, ends, types = (
            file.array(arrays[name]).astype(np.int64)
            for name in ("connectivity", "offsets", "types")
        )
        sizes = np.diff(ends, prepend=0)
        if len(points) not in (2 * nodes, 3 * nodes) or not len(ends) == len(types) == count:
            raise file.error("a piece's arrays differ in size from the counts that it announces")
        draft.add_nodes(points.reshape(nodes, -1))
        numbers = add_cells(draft, first, connectivity, ends - sizes, sizes, types)
        for item in piece.iterfind("CellData/DataArray"):
            if "Int" in item.get("type", "") and not item.get("Name", "vtk").startswith("vtk"):
                draft.add_tags(item.attrib["Name"], file.array(item), numbers)
    if file.root.get("type") != "UnstructuredGrid":
        raise refusal(path, "this is not an UnstructuredGrid; save it from ParaView as .vtu")
    return draft


def add_cells(
    draft: Draft,
    first: int,
    nodes: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    types: np.ndarray,
) -> np.ndarray:
    """Add cells as VTK lists them, on the points from `first` on, and return their numbers."""
    if len(sizes) and (
        min(starts.min(), sizes.min() - 1) < 0 or (starts + sizes).max() > len(nodes)
    ):
        raise refusal(draft.path, f"the offsets do not fit the connectivity; {EXPORT_AGAIN}")
    numbers, before = np.empty(len(types), int), draft.element_count
    for key, some in split_by(sizes * np.int64(256) + types % 256, np.arange(len(types))):
        size, code = divmod(key, 256)
        name = next((n for n in _TYPES.get(code, ()) if len(cell(n).parents) == size), None)
        if name is None:
            cause = f"cells of VTK type {code} with {size} points are not supported"
            raise refusal(draft.path, f"{cause}; export standard cells of order 1 or 2")
        rows = gather(nodes, starts[some], size).astype(np.int64)
        if rows.min() < 0 or first + rows.max() >= draft.node_count:
            raise refusal(draft.path, f"a {name} names a point that is not there; {EXPORT_AGAIN}")
        rows = rows[:, _LATTICE[:size]] if code in (8, 11) else rows
        numbers[some] = draft.add_elements(name, first + rows, before + some)
    return numbers


class _File:
    def __init__(self, path: Path):
        self.path, data = path, path.read_bytes()
        self.appended, self.raw = memoryview(b""), False
        if found := _APPENDED.search(data):  # raw bytes are not XML
            self.appended, self.raw = memoryview(data)[found.end() :], b"raw" in found[1]
            data = data[: found.start()] + b"</VTKFile>"
        self.root = ElementTree.fromstring(data)
        self.order = ">" if self.root.get("byte_order") == "BigEndian" else "<"
        self.header = self._dtype(self.root.get("header_type", "UInt32"))
        self.compressor = self.root.get("compressor")
        if self.compressor and self.compressor not in _DECOMPRESSORS:
            raise refusal(path, f"{self.compressor} is not supported; save it with ZLib")

    def array(self, item: ElementTree.Element) -> np.ndarray:
        dtype, form = self._dtype(item.attrib["type"]), item.get("format", "ascii")
        text = "".join([item.text or "", *(child.tail or "" for child in item)])
        if form == "ascii":
            return np.array(text.split(), dtype=float if dtype.kind == "f" else int)
        if form == "appended":
            data = self._bytes(self.appended[int(item.attrib["offset"]) :], self.raw)
        else:
            data = self._bytes(memoryview("".join(text.split()).encode()), raw=False)
        return np.frombuffer(data, dtype)

    def error(self, cause: str) -> MeshFileError:
        return refusal(self.path, f"{cause}; {EXPORT_AGAIN}")

    def _bytes(self, source: memoryview, raw: bool) -> bytes:
        """An array is a header of sizes and then data; base64 may encode the two apart."""

        def encoded(size: int) -> int:
            return size if raw else -(-size // 3) * 4

        def take(start: int, size: int) -> bytes:
            piece = source[start : start + encoded(size)]
            data = bytes(piece) if raw else base64.b64decode(piece)
            if size < 0 or len(data) < size:
                raise self.error(f"an array announces {size:,} bytes, and fewer follow")
            return data[:size]

        word = self.header.itemsize
        first = int(np.frombuffer(take(0, word), self.header)[0])
        if not self.compressor:
            apart = raw or source[encoded(word) - 1] == ord("=")
            return take(encoded(word), first) if apart else take(0, word + first)[word:]
        _, block, _, *sizes = np.frombuffer(take(0, (3 + first) * word), self.header).tolist()
        check_claim(self.path, "a compressed array", block * (first - 1))
        packed, ends = take(encoded((3 + first) * word), sum(sizes)), np.cumsum(sizes).tolist()
        return b"".join(
            _DECOMPRESSORS[self.compressor]().decompress(packed[end - size : end], max(block, 1))
            for size, end in zip(sizes, ends)
        )

    def _dtype(self, name: str) -> np.dtype:
        if not re.fullmatch(r"(U?Int|Float)\d\d?", name):
            raise self.error(f"{name!r} is not a type of number")
        return np.dtype(name.lower()).newbyteorder(self.order)  # type: ignore[arg-type]
