"""Abaqus and CalculiX decks: parts, instances, sets and surfaces."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fem.basis import cell
from fem.io import abaqus_elements, frames
from fem.io.abaqus_sets import Scope, Sets
from fem.io.deck import Card, read_cards
from fem.io.draft import Draft
from fem.io.errors import EXPORT_AGAIN, quoted

_GENERATORS = {"ngen", "nfill", "ncopy", "nmap", "elgen", "elcopy", "import"}
_SPARE_NODES = 10  # such as reference points and the centres of arcs


def read(path: Path) -> Draft:
    draft = Draft(path)
    deck = read_cards(path)
    placed, outer = _structure(deck)
    instances: dict[str, Scope] = {}
    sets = Sets(draft, instances)
    for name, cards, placement in [*placed, ("", outer, None)]:
        scope = Scope(name)
        draft.instance = name
        _add_nodes(draft, scope, cards, placement)
        _add_elements(draft, scope, cards, sets)
        sets.define(scope, cards)
        instances[name.casefold()] = scope
    if deck and deck[-1].keyword == "element":
        _check_whole(draft, deck[-1])
    return draft


def _check_whole(draft: Draft, last: Card) -> None:
    """A deck has no end mark, but one cut off among its elements leaves many nodes unused."""
    unused = draft.node_count - draft.used_node_count()
    if unused > max(_SPARE_NODES, draft.node_count / 20):
        raise last.row_place(-1).error(
            f"the deck ends among its elements while {unused:,} nodes are in none, so it looks cut"
            " off; export it again or, if it is whole, end it with a keyword such as *HEADING"
        )


def _structure(cards: list[Card]) -> tuple[list[tuple[str, list[Card], Card | None]], list[Card]]:
    """Each instance with its cards and its placement, and the cards outside any."""
    outer: list[Card] = []
    parts: dict[str, tuple[str, list[Card]]] = {}
    placed: dict[str, tuple[str, list[Card], Card | None]] = {}
    opened: list[Card] = []
    current = outer
    for card in cards:
        if card.keyword in _GENERATORS:
            cause = f"*{card.keyword.upper()} makes nodes or elements that the deck does not list"
            raise card.place.error(f"{cause}; write the deck out with all of them listed")
        if card.keyword in ("part", "instance", "assembly"):
            if current is not outer:
                raise card.place.error(f"*END {opened[-1].keyword.upper()} is missing before this")
            opened.append(card)
        if card.keyword in ("part", "instance"):
            name = card.need("name")
            if name.casefold() in (parts if card.keyword == "part" else placed):
                raise card.place.error(f"the name {quoted(name)} is used twice; rename one")
            if card.keyword == "part":
                current = []
                parts[name.casefold()] = name, current
            elif (part := card.need("part")).casefold() in parts:
                current = list(parts[part.casefold()][1])
                placed[name.casefold()] = name, current, card
            else:
                raise card.place.error(f"no part {quoted(part)} is defined above; correct the name")
        elif card.keyword in ("endpart", "endinstance", "endassembly"):
            if not opened or opened.pop().keyword != card.keyword[3:]:
                raise card.place.error("this ends something that was not begun; remove it")
            current = outer
        else:
            current.append(card)
    if opened:
        raise opened[-1].place.error(f"*{opened[-1].keyword.upper()} never ends; {EXPORT_AGAIN}")
    if placed:
        return list(placed.values()), outer
    if len(parts) == 1 and not any(card.keyword == "node" for card in outer):
        return [], [card for _, cards in parts.values() for card in cards] + outer
    return [(name, cards, None) for name, cards in parts.values()], outer


def _add_nodes(draft: Draft, scope: Scope, cards: list[Card], placement: Card | None) -> None:
    origin, axes = np.zeros(3), np.eye(3)
    blocks = []
    for card in cards:
        if card.keyword == "system":
            origin, axes = _system(card)
        elif card.keyword == "node":
            counts = card.table(float)[1]
            if len(odd := np.flatnonzero((counts < 2) | (counts == 5) | (counts > 7))):
                cause = "a node is a label and 1 to 3 coordinates, with decimal points"
                raise card.row_place(odd[0]).error(f"{cause}; correct this line")
            labels, points = card.labelled_rows(3)
            kind = card.options.get("system", "R").upper()
            if kind not in ("R", "C", "S"):
                raise card.place.error(f"SYSTEM is R, C or S, not {quoted(kind)}")
            if kind == "S":  # the last angle is measured from the x-y plane
                points[:, 2] = 90 - points[:, 2]
            points = origin + frames.cartesian(kind, points) @ axes
            numbers = draft.add_nodes(_place(points, placement), labels)
            blocks.append((card, labels, numbers))
    scope.number("node", blocks)


def _system(card: Card) -> tuple[np.ndarray, np.ndarray]:
    """*SYSTEM gives an origin, a point on the x axis, and a point in the x-y plane."""
    values, counts = card.table(float)
    first = counts[0] if len(counts) else 0
    a, b = np.pad(values[:first], (0, 6))[:6].reshape(2, 3)
    if first <= 3:
        return a, np.eye(3)
    if len(counts) > 1:
        axes = frames.triad(b - a, np.pad(values[first:], (0, 3))[:3] - a)
    else:  # z stays as it is
        axes = frames.triad((b - a) * [1, 1, 0], np.cross([0, 0, 1], b - a))
    if axes is None:
        raise card.place.error("the points of *SYSTEM lie on one line; correct them")
    return a, axes


def _place(points: np.ndarray, instance: Card | None) -> np.ndarray:
    """Translate, then rotate."""
    if instance is None:
        return points
    values, counts = instance.table(float)
    shift = counts[0] if len(counts) and counts[0] <= 3 else 0
    turn = values[shift:]
    if len(turn) not in (0, 7) or (len(turn) and turn[6] and (turn[:3] == turn[3:6]).all()):
        raise instance.place.error(
            "an instance is placed by a line of 3 numbers (a translation) and a line of 7 (two"
            " different points on an axis, and an angle); correct them"
        )
    points = points + np.pad(values[:shift], (0, 3 - shift))
    return frames.rotated(points, turn[:3], turn[3:6], turn[6]) if turn[6:].any() else points


def _add_elements(draft: Draft, scope: Scope, cards: list[Card], sets: Sets) -> None:
    blocks = []
    for card in cards:
        if card.keyword == "element":
            element_type = card.need("type").upper()
            name = abaqus_elements.cell_name(element_type)
            if name is None:
                cause = f"the element type {quoted(element_type)} has no shape known here"
                raise card.place.error(f"{cause}; use a standard type with the same nodes")
            simple = cell(name).dim > 1 and not card.has_words()
            records = _records(card, name, scope) if simple else _links(card, name, scope, sets)
            for kind, labels, rows in records:
                numbers = draft.add_elements(kind, abaqus_elements.in_vtk_order(kind, rows), labels)
                draft.element_types[element_type].append(numbers)
                blocks.append((card, labels, numbers))
                if abaqus_elements.is_shell(element_type):
                    sets.shells += [draft.element_count - len(numbers), draft.element_count]
    scope.number("element", blocks)


Records = Iterator[tuple[str, np.ndarray, np.ndarray]]


def _records(card: Card, name: str, scope: Scope) -> Records:
    """Elements that may run over several lines, each starting on a line of its own."""
    width = 1 + len(cell(name).parents)
    values, counts = card.table(int)
    ends = np.cumsum(counts)
    overrun = (ends - counts) // width != (ends - 1) // width
    if overrun.any() or len(values) % width:
        row = overrun.argmax() if overrun.any() else len(counts)
        raise card.row_place(row).error(_wrong_length(card, width - 1))
    rows = values.reshape(-1, width)
    nodes = scope.find("node", rows[:, 1:])
    if nodes.size and nodes.min() < 0:
        row, column = np.argwhere(nodes < 0)[0]
        place = card.row_place(int(np.searchsorted(ends, row * width + column + 1, "right")))
        cause = f"element {rows[row, 0]} uses node {rows[row, column + 1]}, which is not defined"
        raise place.error(f"{cause}; add it, or the *INCLUDE that holds it")
    yield name, rows[:, 0], nodes


def _links(card: Card, name: str, scope: Scope, sets: Sets) -> Records:
    """Elements that may name nodes of instances, end at the ground or add an orientation node."""
    size, short = len(cell(name).parents), cell(name).dim < 2
    if short and not card.has_words() and (card.table(int)[1] == size + 1).all():
        yield from _records(card, name, scope)
        return
    found: dict[str, list[list[int]]] = {}
    fields: list[str] = []
    for place, more in card.rows():
        fields += more
        grounded = card.options["type"].upper().startswith("CONN") and len(fields) == 2
        if len(fields) <= size and not short:
            continue
        if not (grounded or size < len(fields) <= size + 1 + (cell(name).dim == 1)):
            raise place.error(_wrong_length(card, size))
        if not fields[0].isdecimal() or len(fields[0]) > 18:
            raise place.error(f"{quoted(fields[0])} is not an element's number; correct it")
        nodes = [sets.one_node(scope, word, place) for word in fields[1 : size + 1]]
        found.setdefault("vertex" if grounded else name, []).append([int(fields[0]), *nodes])
        fields = []
    if fields:
        raise card.row_place(-1).error(_wrong_length(card, size))
    for kind, records in found.items():
        yield kind, np.array(records)[:, 0], np.array(records)[:, 1:]


def _wrong_length(card: Card, size: int) -> str:
    kind = card.options["type"]
    return f"a {kind} is a label and {size} nodes; correct this element, or the one before it"
