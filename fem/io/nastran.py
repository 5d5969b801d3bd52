"""Nastran bulk data in small, large and free fields. Each property number becomes a set."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fem.basis import cell
from fem.io import frames
from fem.io.deck import Place
from fem.io.draft import Draft, node_order, split_by
from fem.io.errors import EXPORT_AGAIN, quoted, refusal
from fem.io.includes import Includes

_ELEMENTS = {  # card: the type that it stands for with each number of grids
    card: {len(cell(name).parents): name for name in types.split()}
    for cards, types in {
        "CROD CONROD CTUBE CBAR CBEAM": "line",
        "CTRIA3 CTRIAR CPLSTN3 CPLSTS3 CTRAX3": "triangle",
        "CTRIA6 CPLSTN6 CPLSTS6 CTRAX6 CTRIAX": "triangle6 triangle",
        "CQUAD4 CQUADR CSHEAR CPLSTN4 CPLSTS4 CQUADX4": "quad",
        "CQUAD8 CPLSTN8 CPLSTS8 CQUADX8": "quad8 quad",
        "CQUAD CQUADX": "quad9 quad8 quad",
        "CTETRA": "tetra10 tetra",
        "CHEXA": "hexahedron20 hexahedron",
        "CPENTA": "wedge15 wedge",
        "CPYRAM CPYRA": "pyramid13 pyramid",
    }.items()
    for card in cards.split()
}
_ORDERS = {
    "hexahedron20": "01 12 23 30 04 15 26 37 45 56 67 74",
    "wedge15": "01 12 20 03 14 25 34 45 53",
}
# Cards that start with C but are no cells: springs, masses, connectors and settings.
_NOT_CELLS = re.compile(
    r"C(ELAS|DAMP|MASS|ONM|BUSH|GAP|VISC|WELD|FAST|AERO|REEP|ONV|HBDY|SSCHD|LOAD|ONTACT|MBEAM|END)"
)
_REAL = re.compile(r"([+-]?(?:\d++\.?\d*+|\.\d+))(?:[ED]?([+-]\d+)|[ED](\d+))?")
_NAME = re.compile(r"[A-Z=][\w=()]* *\*?")
_BEGIN = re.compile(r"\s*BEGIN\b")
Row = tuple[Place, list[str]]


def read(path: Path) -> Draft:
    draft, cards = Draft(path), defaultdict(list)
    for place, (name, *fields) in _cards(path):
        if name in _ELEMENTS or name in ("GRID", "GRDSET") or re.fullmatch("CORD[12][RCS]", name):
            cards[name].append((place, fields))
        elif (name[0] in "C=" and not _NOT_CELLS.match(name)) or name in ("GRIDG", "EGRID"):
            cause = f"the entry {quoted(name)} is not supported"
            raise place.error(f"{cause}; write the mesh out with standard entries, each in full")
    systems = _Systems(cards)
    labels = np.array(list(systems.grids), dtype=np.int64)
    draft.add_nodes(systems.positions(), labels)
    nodes = draft.numbering(labels, "GRID")
    every = [np.zeros(0, int)]
    for card in filter(_ELEMENTS.__contains__, cards):
        by_type = defaultdict(list)
        for place, fields in cards[card]:
            name, row = _element(card, place, fields)
            by_type[name].append(row)
        for name, records in by_type.items():
            table = np.array(records, dtype=np.int64)
            rows = draft.connect(nodes, table[:, 2:], table[:, 0])
            rows = rows[:, node_order(name, _ORDERS[name])] if name in _ORDERS else rows
            numbers = draft.add_elements(name, rows, table[:, 0])
            every.append(table[:, 0])
            draft.element_types[card].append(numbers)
            for tag, members in split_by(table[:, 1], numbers):
                draft.element_sets[str(tag) if tag else card].append(members)
    draft.numbering(np.concatenate(every), "element")
    return draft


def _lines(path: Path, includes: Includes) -> Iterator[tuple[Place, str]]:
    """Lines in upper case, without comments, and with includes in their places."""
    lines = enumerate(includes.text().split("\n"), start=1)
    for number, line in lines:
        if line.lstrip()[:7].upper() == "INCLUDE":
            name = line.strip()[7:].strip()
            while name.count("'") == 1 and len(name) < 4096 and (more := next(lines, None)):
                name += more[1].strip()
            name = name.split("'")[1] if "'" in name else name.partition("$")[0].strip('" ')
            with includes.enter(name, number) as included:
                yield from _lines(included, includes)
        elif line := line.partition("$")[0].rstrip():
            yield Place(path, number), line.upper()


def _bulk(path: Path) -> list[tuple[Place, str]]:
    lines: list[tuple[Place, str]] = []
    begun = False
    for place, line in _lines(path, Includes(path)):
        if _BEGIN.match(line):
            if begun or line.split() != ["BEGIN", "BULK"]:
                raise place.error("superelements are not supported; export one flat model")
            lines, begun = [], True
        elif line.lstrip().startswith("ENDDATA"):
            return lines
        else:
            lines.append((place, line))
    if begun:
        raise refusal(
            path, f"BEGIN BULK has no ENDDATA; add it if the file is whole, or else {EXPORT_AGAIN}"
        )
    return lines


def _cards(path: Path) -> Iterator[Row]:
    """Each entry's name and data fields, with its continuation lines joined."""
    card: Row | None = None
    marker = ""
    for place, line in _bulk(path):
        if "," in line[:80]:
            head, *fields = (field.strip() for field in line.split(","))
            count = 4 if "*" in head else 8
            if len(fields) > count + 1 or (fields[count:] and _REAL.fullmatch(fields[count])):
                count = -(-len(fields) // count) * count  # a long line needs no continuation
        else:
            line = line.expandtabs(8)
            head = line[:8].strip()
            count = 4 if "*" in head else 8
            fields = [line[at : at + 64 // count].strip() for at in range(8, 72, 64 // count)]
            fields.append(line[72:80].strip())
        fields += [""] * (count + 1 - len(fields))
        if head and head[0] not in "+*":
            if not _NAME.fullmatch(head):
                cause = f"{quoted(head)} is no entry's name"
                raise place.error(f"{cause}; align the fields in 8 columns, or part them by commas")
            if card:
                yield card
            card = place, [head.rstrip("* ")]
        elif card is None or (head[1:] and marker[1:] and head[1:] not in (marker, marker[1:])):
            raise place.error("this line does not continue the entry above it; move it to its own")
        card[1].extend(fields[:count])
        marker = fields[count]
    if card:
        yield card


def _whole(place: Place, fields: list[str], index: int, default: int | None = None) -> int:
    text = fields[index] if index < len(fields) else ""
    if text.removeprefix("+").isdecimal() and len(text) < 19:
        return int(text)
    if text or default is None:
        raise place.error(f"field {index + 2} should be a whole number, not {quoted(text)}")
    return default


def _reals(place: Place, fields: list[str], start: int, count: int) -> list[float]:
    values = []
    for text in (fields[start : start + count] + [""] * count)[:count]:
        if not (found := _REAL.fullmatch(text or "0")):
            raise place.error(f"{quoted(text)} is not a number; check the fields' alignment")
        values.append(float(f"{found[1]}e{found[2] or found[3] or 0}"))
    return values


def _element(card: str, place: Place, fields: list[str]) -> tuple[str, list[int]]:
    """The type, and then label, property and grids."""
    label = _whole(place, fields, 0)
    if card == "CONROD":
        fields = [fields[0], "0", *fields[1:]]
    sizes = _ELEMENTS[card]
    grids = [_whole(place, fields, 2 + i, 0) for i in range(max(sizes))]
    size = len(grids) - grids.count(0)
    if size not in sizes or 0 in grids[:size]:
        counts = " or ".join(map(str, sizes))
        raise place.error(f"{card} {label} needs {counts} grids, with none left out; add the rest")
    return sizes[size], [label, _whole(place, fields, 1, label), *grids[:size]]


class _Systems:
    """Grids and coordinate systems, which may be defined in terms of each other."""

    def __init__(self, cards: dict[str, list[Row]]):
        default = next((_whole(*row, 1, 0) for row in cards.get("GRDSET", [])), 0)
        self.grids: dict[int, tuple[Place, int, list[float]]] = {}
        for place, fields in cards.get("GRID", []):
            label = _whole(place, fields, 0)
            grid = _whole(place, fields, 1, default), _reals(place, fields, 2, 3)
            if self.grids.setdefault(label, (place, *grid))[1:] != grid:
                raise place.error(f"GRID {label} is defined twice; give each its own number")
        self._definitions = {}
        for name in (name for name in cards if name.startswith("CORD")):
            for place, fields in cards[name]:
                for some in [fields] if name[4] == "2" else [fields[:4], fields[4:8]]:
                    if any(some):
                        self._definitions[_whole(place, some, 0)] = name, place, some
        self._frames = {0: ("R", np.zeros(3), np.eye(3))}

    def positions(self) -> np.ndarray:
        grids = list(self.grids.values())
        points = np.array([grid[2] for grid in grids]).reshape(-1, 3)
        for system, some in split_by(np.array([grid[1] for grid in grids]), np.arange(len(grids))):
            points[some] = self._basic(system, points[some], grids[some[0]][0], 0)
        return points

    def _basic(self, system: int, points: np.ndarray, user: Place, depth: int) -> np.ndarray:
        if system not in self._frames:
            if system not in self._definitions:
                raise user.error(f"coordinate system {system} is not defined; add its CORD entry")
            if depth > 100:
                raise user.error("coordinate systems refer to each other in a loop; correct them")
            self._frames[system] = self._frame(*self._definitions[system], depth + 1)
        kind, origin, axes = self._frames[system]
        local = points[:, [0, 2, 1]] if kind == "S" else points  # the angle from z comes first
        return origin + frames.cartesian(kind, local) @ axes

    def _frame(self, name: str, place: Place, fields: list[str], depth: int) -> tuple:
        """Three points: the origin, one on the z axis, and one in the x-z plane."""
        if name[4] == "2":
            given = np.reshape(_reals(place, fields, 2, 9), (3, 3))
            a, b, c = self._basic(_whole(place, fields, 1, 0), given, place, depth)
        else:
            grids = [self.grids.get(_whole(place, fields, i)) for i in (1, 2, 3)]
            found = [self._basic(g[1], np.array([g[2]]), place, depth)[0] for g in grids if g]
            if len(found) < 3:
                raise place.error(f"{name} names a GRID that is not defined; add it")
            a, b, c = found
        if (axes := frames.triad(b - a, c - a)) is None:
            raise place.error(f"the three points of {name} lie on one line; correct them")
        return name[5], a, axes[[1, 2, 0]]
