"""Labels, sets and surfaces of a deck. Names ignore case and belong to their instance."""

from bisect import bisect_right
from collections import defaultdict

import numpy as np

from fem.basis import cell
from fem.io.deck import Card, Place
from fem.io.draft import Draft
from fem.io.errors import quoted
from fem.io.sides import ABAQUS, side_of
from fem.mesh import topology
from fem.mesh.labels import Numbering
from fem.mesh.regions import join, nodes_in

_OPTION = {"node": "nset", "element": "elset"}
_NONE = np.zeros(0, np.int64)
_ANALYTIC = ("SEGMENTS", "CYLINDER", "REVOLUTION")


class Scope:
    """The labels and sets of one instance, or of what lies outside all instances."""

    def __init__(self, name: str):
        self.name = name
        self.sets: dict[tuple[str, str], list[np.ndarray]] = defaultdict(list)
        self.spelling: dict[str, str] = {}
        self._labels: dict[str, tuple[Numbering, int]] = {}

    def number(self, kind: str, blocks: list[tuple[Card, np.ndarray, np.ndarray]]) -> None:
        """Take in all the nodes, or all the elements, as (card, labels, numbers in the draft)."""
        numbering = Numbering(np.concatenate([_NONE, *(labels for _, labels, _ in blocks)]))
        if len(twice := numbering.repeated()):
            label = numbering.labels[twice[0]]
            card = next(card for card, labels, _ in blocks[::-1] if label in labels)
            places = [place for place, fields in card.rows() if fields[0] == str(label)]
            cause = f"{kind} {label} is defined twice; give each its own number"
            raise (places or [card.place])[-1].error(cause)
        first = next((int(numbers[0]) for *_, numbers in blocks if len(numbers)), 0)
        self._labels[kind] = numbering, first
        for card, _, numbers in blocks:
            if card.options.get(_OPTION[kind]):
                self.extend(kind, card.options[_OPTION[kind]], numbers)

    def find(self, kind: str, labels: np.ndarray) -> np.ndarray:
        """Numbers in the draft, or -1."""
        numbering, first = self._labels[kind]
        found = numbering.find(labels)
        return np.where(found < 0, -1, found + first) if first else found

    def between(self, kind: str, first: int, last: int, step: int) -> np.ndarray:
        """What is defined in a range of labels, however wide the range."""
        numbering, offset = self._labels[kind]
        labels = numbering.labels
        if (last - first) // step < len(labels):
            found = self.find(kind, np.arange(first, last + 1, step))
            return found[found >= 0]
        return offset + np.flatnonzero(
            (labels >= first) & (labels <= last) & ((labels - first) % step == 0)
        )

    def extend(self, kind: str, name: str, members: np.ndarray) -> None:
        self.spelling.setdefault(name.casefold(), name)
        self.sets[kind, name.casefold()].append(members)

    def full_name(self, name: str) -> str:
        name = self.spelling.setdefault(name.casefold(), name)
        return f"{self.name}.{name}" if self.name else name


class Sets:
    """Reads *NSET, *ELSET and *SURFACE into a draft."""

    def __init__(self, draft: Draft, instances: dict[str, Scope]):
        self.draft, self.instances = draft, instances
        self.shells: list[int] = []  # where each block of shells starts and stops

    def define(self, scope: Scope, cards: list[Card]) -> None:
        for card in cards:
            if card.keyword in ("nset", "elset"):
                kind = "node" if card.keyword == "nset" else "element"
                scope.extend(kind, card.need(card.keyword), self._listed(scope, card, kind))
        for (kind, name), members in scope.sets.items():
            target = self.draft.node_sets if kind == "node" else self.draft.element_sets
            target[scope.full_name(name)] += members
        for card in cards:
            if card.keyword == "surface" and card.options.get("type", "").upper() not in _ANALYTIC:
                self._surface(scope, card)

    def one_node(self, scope: Scope, word: str, place: Place) -> int:
        found = self._members(scope, "node", word, place)
        if len(found) != 1:
            raise place.error(f"{quoted(word)} stands for {len(found)} nodes, where one is needed")
        return int(found[0])

    def _listed(self, scope: Scope, card: Card, kind: str) -> np.ndarray:
        if name := card.options.get("instance"):
            if name.casefold() not in self.instances:
                raise card.place.error(f"there is no instance {quoted(name)}; correct the name")
            scope = self.instances[name.casefold()]
        if kind == "node" and (name := card.options.get("elset")):
            elements = self.draft.elements(self._members(scope, "element", name, card.place))
            return nodes_in(rows for _, rows, _ in elements)
        if "generate" in card.options:
            return nodes_in(self._range(scope, kind, *row) for row in card.rows())
        if not card.has_words():
            found = scope.find(kind, card.table(int)[0])
            if found.min(initial=0) >= 0:
                return found
        words = {word: place for place, fields in card.rows() for word in fields}
        return nodes_in(self._members(scope, kind, *item) for item in words.items())

    def _range(self, scope: Scope, kind: str, place: Place, fields: list[str]) -> np.ndarray:
        if len(fields) in (2, 3) and all(word.isdecimal() and len(word) < 19 for word in fields):
            first, last, step = [*map(int, fields), 1][:3]
            if first <= last and step:
                return scope.between(kind, first, last, step)
        raise place.error("GENERATE takes a first label, a last one and perhaps a step; correct it")

    def _members(self, scope: Scope, kind: str, word: str, place: Place) -> np.ndarray:
        """What a label, a set's name, or either of those after "instance." stands for."""
        *path, last = word.casefold().split(".")
        if (kind, word.casefold()) in scope.sets or not (path and path[-1] in self.instances):
            last = word.casefold()
        else:
            scope = self.instances[path[-1]]
        if last.isdecimal() and len(last) < 19:
            if (found := scope.find(kind, np.array([int(last)])))[0] >= 0:
                return found
        elif (kind, last) in scope.sets:
            members = scope.sets[kind, last]
            if len(members) > 1:
                members[:] = [nodes_in(members)]
            return members[0]
        cause = f"{quoted(word)} is no {kind}, and no {kind} set defined above"
        raise place.error(f"{cause}; define it, or remove it here")

    def _surface(self, scope: Scope, card: Card) -> None:
        name, kind = scope.full_name(card.need("name")), card.options.get("type", "ELEMENT").upper()
        if kind not in ("ELEMENT", "NODE") or {"combine", "crop"} & card.options.keys():
            cause = "only surfaces that list element faces or nodes are supported"
            raise card.place.error(f"{cause}; list its faces, or remove it")
        listed: dict[str, list[np.ndarray]] = defaultdict(list)
        places: dict[str, Place] = {}
        for place, (word, *rest) in card.rows():
            side = rest[0].upper() if rest and kind == "ELEMENT" else ""
            listed[side].append(self._members(scope, kind.lower(), word, place))
            places.setdefault(side, place)
        taken = self.draft.node_sets if kind == "NODE" else self.draft.element_sets
        own_name = f"{name} (surface)" if name in taken else name  # for what would merge with a set
        for side, members in listed.items():
            numbers = np.concatenate(members)
            if kind == "NODE":
                self.draft.node_sets[own_name].append(numbers)
            elif not side:
                self._free_faces(name, own_name, nodes_in([numbers]))
            else:
                for block in self.draft.elements(numbers):
                    self._side(name, own_name, side, places[side], *block)

    def _is_shell(self, element: int) -> bool:
        return bisect_right(self.shells, element) % 2 == 1

    def _side(
        self,
        name: str,
        own_name: str,
        side: str,
        place: Place,
        kind: str,
        rows: np.ndarray,
        numbers: np.ndarray,
    ) -> None:
        shell = self._is_shell(numbers[0])
        if cell(kind).dim < 3 and side in ("SPOS", "SNEG", "SP", "SN", *(("S1", "S2") * shell)):
            self.draft.element_sets[own_name].append(numbers)
            return
        number = int(side[-1]) if side[:-1] in ("S", "E", "END") and side[-1] in "123456" else 0
        if shell and side[0] == "S":  # CalculiX counts a shell's two faces before its edges
            number -= 2
        edge_of_solid = side[0] == "E" and cell(kind).dim == 3
        if edge_of_solid or not (face := side_of(ABAQUS, kind, number)):
            raise place.error(f"a {kind} has no side {quoted(side)}; correct it")
        self.draft.face_sets[name].append((face[0], rows[:, face[1]]))

    def _free_faces(self, name: str, own_name: str, numbers: np.ndarray) -> None:
        """With no side given, a surface is the faces of its elements that touch no other."""
        solid = []
        for kind, rows, some in self.draft.elements(numbers):
            if self._is_shell(some[0]) or cell(kind).dim < 2:
                self.draft.element_sets[own_name].append(some)
            else:
                solid.append((kind, rows))
        if solid:
            every = self.draft.elements(np.arange(self.draft.element_count))
            dim = cell(solid[0][0]).dim
            outer = topology.boundary(join(b[:2] for b in every if cell(b[0]).dim == dim))
            for kind, rows in topology.boundary(join(solid)).items():
                free = topology.match_rows(rows, outer.get(kind, rows[:0]))[0] >= 0
                self.draft.face_sets[name].append((kind, rows[free]))
