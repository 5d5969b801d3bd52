"""Gmsh's MSH 2.2 and 4.1, ASCII and binary. A physical group is a dimension and a tag."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from fem.basis import cell
from fem.io.draft import Draft, node_order, split_by
from fem.io.errors import EXPORT_AGAIN, MeshFileError, quoted, refusal
from fem.io.numbers import Bytes, Words, gather, record_starts

_NAMES = """line triangle quad tetra hexahedron wedge pyramid line3 triangle6 quad9 tetra10
    hexahedron27 wedge18 pyramid14 vertex quad8 hexahedron20 wedge15 pyramid13"""
_TYPES = dict(enumerate(_NAMES.split(), start=1))
_ORDERS = {
    "tetra": "01 12 20 03 23 13",
    "hexahedron": "01 03 04 12 15 23 26 37 45 47 56 67 0123 0145 0347 1256 2367 4567 01234567",
    "wedge": "01 02 03 12 14 25 34 35 45 0134 0235 1245",
    "pyramid": "01 03 04 12 14 23 24 34 0123",
}
_SECTION = re.compile(rb"\$(\w+)[ \t\r]*\n")
_LINE = re.compile(rb"\s*+([^\n]*)\n")
Cursor = Words | Bytes


def read(path: Path) -> Draft:
    return _Reader(path).read()


class _Reader:
    def __init__(self, path: Path):
        self.path, self.data, self.draft = path, path.read_bytes(), Draft(path)
        self.byte_order = ""  # empty for text
        self.version, self.size = 0, "i8"
        self.names: dict[tuple[int, int], str] = {}
        self.groups_of: dict[tuple[int, int], list[int]] = {}  # entity: its physical tags
        self.skipped: set[tuple[int, int]] = set()  # entities that partitioning made up
        self.node_labels: list[np.ndarray] = []
        self.blocks: list[tuple[str, np.ndarray, np.ndarray, int | np.ndarray]] = []

    def read(self) -> Draft:
        at = 0
        while section := _SECTION.search(self.data, at):
            at = self._section(section[1].decode(), section.end())
        if not self.version:
            cause = "there is no $MeshFormat, so this is not a Gmsh mesh of version 2.2 or 4.1"
            raise refusal(self.path, f"{cause}; save it from Gmsh in one of those")
        if self.data[at:].lstrip().startswith(b"$"):
            raise self._error(f"the last section is incomplete; {EXPORT_AGAIN}", len(self.data))
        nodes = self.draft.numbering(np.concatenate([np.zeros(0, int), *self.node_labels]), "node")
        members = defaultdict(list)
        for name, labels, rows, owner in self.blocks:
            kind, rows = cell(name), self.draft.connect(nodes, rows, labels)
            if kind.order == 2 and kind.dim == 3:
                rows = rows[:, node_order(name, _ORDERS[kind.shape])]
            if isinstance(owner, int):
                numbers = self.draft.add_elements(name, rows, labels)
                groups = [(tag, numbers) for tag in self.groups_of.get((kind.dim, owner), [])]
            else:
                numbers = self.draft.add_once(name, rows, labels, owner)
                groups = list(split_by(owner, numbers))
            for tag, numbers in groups:
                members[kind.dim, abs(tag)].append(numbers)
        for key in sorted(members, key=lambda key: (-key[0], key[1])):
            if key[1]:
                self.draft.element_sets[self.names.get(key) or str(key[1])] += members[key]
        if any(self.groups_of.values()):
            self.draft.unmeshed = max(dim for dim, _ in self.groups_of)
        return self.draft

    def _section(self, name: str, start: int) -> int:
        """Read one section, and return where it ends."""
        end = b"$End" + name.encode()
        readers = {
            "Nodes": self._nodes if self.version == 4 else self._old_nodes,
            "Elements": self._elements if self.version == 4 else self._old_elements,
            "Entities": self._entities,
            "PartitionedEntities": lambda cursor: self._entities(cursor, partitioned=True),
        }
        if name in readers and self.version and self.byte_order:
            cursor = Bytes(self.path, self.data, start, self.byte_order)
            readers[name](cursor)
            if not self.data[cursor.at : cursor.at + 40].lstrip().startswith(end):
                raise cursor.error(f"${name} does not end where its counts say")
            return self.data.index(end, cursor.at) + len(end)
        stop = self.data.find(end, start)
        if stop < 0:
            raise self._error(f"${name} has no $End{name}; {EXPORT_AGAIN}", start - 1)
        if name == "MeshFormat":
            self._format(start)
        elif name == "PhysicalNames":
            self._physical_names(start, stop)
        elif name in readers and self.version:
            words = Words(self.path, self.data, start, stop, int if name == "Elements" else float)
            readers[name](words)
            words.finish()
        return stop + len(end)

    def _format(self, start: int) -> None:
        line = _LINE.match(self.data, start)
        found = line and re.fullmatch(rb"(2|2\.\d|4\.1)\s+([01])\s+([48])\s*", line[1])
        if not (line and found):
            cause = f"the format {quoted(line[1] if line else '')} is not supported"
            raise self._error(f"{cause}; save the mesh from Gmsh as version 4.1 or 2.2", start)
        self.version, self.size = int(found[1][:1]), "i" + found[3].decode()
        if found[2] == b"1":
            self.byte_order = "<" if self.data[line.end() : line.end() + 1] == b"\x01" else ">"

    def _physical_names(self, start: int, stop: int) -> None:
        lines = [line.strip() for line in self.data[start:stop].splitlines() if line.strip()]
        for line in lines[1:]:
            if not (found := re.fullmatch(rb'(\d)\s+(\d{1,18})\s+"(.*)"', line)):
                cause = f'{quoted(line)} should read: dimension tag "name"'
                raise self._error(cause, self.data.index(line, start))
            self.names[int(found[1]), int(found[2])] = found[3].decode(errors="backslashreplace")

    def _count(self, cursor: Cursor) -> int:
        if self.version == 4 or isinstance(cursor, Words):
            return int(cursor.take(self.size, 1)[0])
        line = _LINE.match(self.data, cursor.at)  # version 2 writes counts as text
        if not (line and re.fullmatch(rb"\d{1,18}\s*", line[1])):
            raise cursor.error("a count is missing")
        cursor.at = line.end()
        return int(line[1])

    def _entities(self, cursor: Cursor, partitioned: bool = False) -> None:
        ghosts = []
        if partitioned:
            self._count(cursor)
            ghosts = cursor.take("i4", 2 * self._count(cursor))[::2].tolist()
        for dim, count in enumerate(cursor.take(self.size, 4).tolist()):
            for _ in range(count):
                entity = dim, int(cursor.take("i4", 1)[0])
                if partitioned:
                    if cursor.take("i4", 2)[0] != dim:
                        self.skipped.add(entity)
                    cursor.take("i4", self._count(cursor))
                cursor.take("f8", 6 if dim else 3)
                self.groups_of[entity] = cursor.take("i4", self._count(cursor)).tolist()
                if dim:
                    cursor.take("i4", self._count(cursor))
        top = max((dim for dim, _ in self.groups_of), default=0)
        self.skipped.update((top, tag) for tag in ghosts)

    def _nodes(self, cursor: Cursor) -> None:
        blocks, total = cursor.take(self.size, 4)[:2].tolist()
        for _ in range(blocks):
            dim, _, parametric = cursor.take("i4", 3).tolist()
            if dim not in range(4):
                raise cursor.error(f"an entity has dimension {dim}")
            labels, width = cursor.take(self.size, self._count(cursor)), 3 + dim * bool(parametric)
            points = cursor.take("f8", width * len(labels)).reshape(-1, width)
            self._add_nodes(points[:, :3], labels)
            total -= len(labels)
        if total:
            raise cursor.error("the number of nodes differs from the one announced")

    def _elements(self, cursor: Cursor) -> None:
        blocks, total = cursor.take(self.size, 4)[:2].tolist()
        for _ in range(blocks):
            dim, entity, code = cursor.take("i4", 3).tolist()
            width, count = 1 + self._width(cursor, code), self._count(cursor)
            rows = cursor.take(self.size, width * count).reshape(-1, width)
            if (dim, entity) not in self.skipped:
                self.blocks.append((_TYPES[code], rows[:, 0], rows[:, 1:], entity))
            total -= count
        if total:
            raise cursor.error("the number of elements differs from the one announced")

    def _old_nodes(self, cursor: Cursor) -> None:
        count = self._count(cursor)
        if isinstance(cursor, Words):
            rows = cursor.take("f8", 4 * count).reshape(-1, 4)
            self._add_nodes(rows[:, 1:], cursor.whole(rows[:, 0]))
        else:
            rows = cursor.take([("label", "i4"), ("position", "f8", 3)], count)
            self._add_nodes(rows["position"], rows["label"].astype(int))

    def _old_elements(self, cursor: Cursor) -> None:
        count = self._count(cursor)
        scan = self._scan_text if isinstance(cursor, Words) else self._scan_binary
        values, starts, codes, tag_counts, head = scan(cursor, count)  # type: ignore[arg-type]
        if len(starts) != count:
            raise cursor.error(f"{count:,} elements are announced, but {len(starts):,} follow")
        for code, some in split_by(codes, np.arange(count)):
            first, tags = starts[some] + head, tag_counts[some]
            rows = gather(values, first + tags, self._width(cursor, code))
            physical = np.where(tags > 0, values[first], 0)
            self.blocks.append((_TYPES[code], values[starts[some]], rows, physical))

    def _scan_text(self, cursor: Words, count: int) -> tuple:
        """Each line is: label, type, number of tags, tags, nodes."""
        origin, values = cursor.at, cursor.values[cursor.at :]

        def width(start: int, code: int, tags: int) -> int:
            cursor.at = origin + start
            return 3 + self._width(cursor, code, tags)

        starts, end = record_starts(values, slice(1, 3), width, count)
        cursor.at = origin
        cursor.take("i8", end)
        return values, starts, values[starts + 1], values[starts + 2], 3

    def _scan_binary(self, cursor: Bytes, count: int) -> tuple:
        """Each run is: type, length, number of tags, and then label, tags, nodes for each cell."""
        origin = cursor.at
        stop = max(self.data.find(b"$EndElements", origin), origin)
        values = cursor.take("i4", (stop - origin) // 4)

        def width(start: int, code: int, length: int, tags: int) -> int:
            cursor.at = origin + 4 * start
            if length < 1:
                raise cursor.error("a run of elements is empty")
            return 3 + length * (1 + self._width(cursor, code, tags))

        runs, end = record_starts(values, slice(0, 3), width)
        cursor.at = origin
        values = cursor.take("i4", end)
        codes, lengths, tags = gather(values, runs, 3).T if len(runs) else [runs] * 3
        steps = np.repeat((np.diff(runs, append=end) - 3) // lengths, lengths)
        starts = np.cumsum(steps) - steps + 3 * np.repeat(np.arange(1, len(runs) + 1), lengths)
        return values, starts, np.repeat(codes, lengths), np.repeat(tags, lengths), 1

    def _width(self, cursor: Cursor, code: int, tags: int = 0) -> int:
        if code not in _TYPES:
            raise cursor.error(
                f"element type {code} is not supported", "mesh with Mesh.ElementOrder 1 or 2"
            )
        if tags < 0:
            raise cursor.error(f"an element has {tags} tags")
        return tags + len(cell(_TYPES[code]).parents)

    def _add_nodes(self, points: np.ndarray, labels: np.ndarray) -> None:
        self.draft.add_nodes(points, labels)
        self.node_labels.append(labels)

    def _error(self, cause: str, offset: int) -> MeshFileError:
        return refusal(self.path, cause, self.data.count(b"\n", 0, offset) + 1)
