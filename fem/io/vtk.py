"""VTK's legacy format, ASCII and binary. Integer cell fields become sets."""

import re
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from fem.io import convert
from fem.io.draft import Draft
from fem.io.errors import EXPORT_AGAIN, MeshFileError, quoted, refusal
from fem.io.numbers import Bytes, Words, record_starts
from fem.io.vtu import add_cells

_KINDS = {
    "char": "i1",
    "signed_char": "i1",
    "unsigned_char": "u1",
    "short": "i2",
    "unsigned_short": "u2",
    "int": "i4",
    "unsigned_int": "u4",
    "vtkidtype": "i4",
    "long": "i8",
    "unsigned_long": "u8",
    "float": "f4",
    "double": "f8",
    **{f"vtktype{u}int{8 * n}": f"{u or 'i'}{n}" for u in ("", "u") for n in (1, 2, 4, 8)},
}
_COMPONENTS = {"vectors": 3, "normals": 3, "tensors": 9, "tensors6": 6, "global_ids": 1}
_HEAD = re.compile(rb"# vtk DataFile.*\n.*\n\s*(ASCII|BINARY)\s+DATASET\s+(\w+)", re.IGNORECASE)
_LINE = re.compile(rb"\s*([^\n]*)\n?")
_NEXT_HEADING = re.compile(rb"\n[ \t]*(?!(?:nan|inf)\b)[^-+.\d\s]", re.IGNORECASE)
_BLANK_LINE = re.compile(rb"\n[ \t\r]*\n|\Z")


def read(path: Path) -> Draft:
    data = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    if not (head := _HEAD.match(data)):
        raise refusal(path, "it does not start like a legacy VTK file; export it again, or as .vtu")
    if head[2].upper() != b"UNSTRUCTURED_GRID":
        return convert.read(path)
    file, draft = _File(path, data, head.end(), head[1].upper() == b"BINARY"), Draft(path)
    found: dict[str, np.ndarray] = {}
    fields: dict[str, np.ndarray] = {}
    count, on_cells = 0, False
    while words := file.heading():
        keyword = words[0].lower()
        if keyword == "points":
            draft.add_nodes(file.array(words[2], 3 * int(words[1])).reshape(-1, 3))
        elif keyword == "cells":
            found |= _cells(file, int(words[1]), int(words[2]))
        elif keyword == "cell_types":
            found["types"] = file.array("int", int(words[1]))
        elif keyword in ("cell_data", "point_data"):
            count, on_cells = int(words[1]), keyword == "cell_data"
        else:
            arrays = _attribute(file, words, count)
            fields |= arrays if on_cells else {}
    if len(found) < 4 or len(found["types"]) != len(found["sizes"]):
        raise refusal(
            path, f"CELLS and CELL_TYPES are missing, or differ in number; {EXPORT_AGAIN}"
        )
    numbers = add_cells(draft, 0, **found)
    for name, values in fields.items():
        draft.add_tags(unquote(name), values, numbers)
    return draft


def _cells(file: "_File", count: int, size: int) -> dict[str, np.ndarray]:
    if file.next_is(b"OFFSETS"):  # version 5
        offsets = file.array(file.heading()[1], count).astype(np.int64)
        values = file.array(file.heading()[1], size)
        return {"nodes": values, "starts": offsets[:-1], "sizes": np.diff(offsets)}
    values = file.array("int", size)
    starts, end = record_starts(values, slice(0, 1), lambda _, nodes: 1 + max(nodes, 0))
    if (len(starts), end) != (count, size):
        raise file.error(f"CELLS does not hold the {count:,} cells announced; {EXPORT_AGAIN}")
    return {"nodes": values, "starts": starts + 1, "sizes": values[starts]}


def _attribute(file: "_File", words: list[str], count: int) -> dict[str, np.ndarray]:
    keyword, colour = words[0].lower(), "unsigned_char" if file.binary else "float"
    if keyword == "scalars":
        if file.next_is(b"LOOKUP_TABLE"):
            file.heading()
        return {words[1]: file.array(words[2], count * int([*words, "1"][3]))}
    if keyword == "field":
        headings = (file.heading() for _ in range(int(words[2])))
        return {name: file.array(kind, int(a) * int(b)) for name, a, b, kind in headings}
    if keyword in _COMPONENTS:
        file.array(words[2], count * _COMPONENTS[keyword])
    elif keyword == "texture_coordinates":
        file.array(words[3], count * int(words[2]))
    elif keyword in ("color_scalars", "lookup_table"):
        file.array(colour, int(words[2]) * (4 if keyword == "lookup_table" else count))
    else:
        raise file.error(f"{quoted(words[0])} is not supported; save the mesh as .vtu")
    return {}


class _File:
    def __init__(self, path: Path, data: bytes, at: int, binary: bool):
        self.path, self.data, self.at, self.binary = path, data, at, binary

    def next_is(self, word: bytes) -> bool:
        return self.data[self.at : self.at + 80].lstrip().upper().startswith(word)

    def heading(self) -> list[str]:
        """The words of the next line, or none at the end of the file."""
        if self.next_is(b"METADATA"):
            start = self.data.index(b"M", self.at)
            self.at = next(_BLANK_LINE.finditer(self.data, start)).end()
        line = next(_LINE.finditer(self.data, self.at))
        self.at = line.end()
        return line[1].decode(errors="backslashreplace").split()

    def array(self, name: str, count: int) -> np.ndarray:
        if (kind := _KINDS.get(name.lower())) is None:
            raise self.error(f"data of type {quoted(name)} are not supported; save it as .vtu")
        if self.binary:
            cursor = Bytes(self.path, self.data, self.at, ">")
            values = cursor.take(kind, count)
            self.at = cursor.at
            return values.astype(kind)
        heading = _NEXT_HEADING.search(self.data, self.at - 1)
        stop = heading.start() + 1 if heading else len(self.data)
        words = Words(self.path, self.data, self.at, stop, float if kind[0] == "f" else int)
        values, self.at = words.take(kind, count), stop
        words.finish()
        return values

    def error(self, cause: str) -> MeshFileError:
        return refusal(
            self.path, cause, None if self.binary else self.data.count(b"\n", 0, self.at)
        )
