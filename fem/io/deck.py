"""The syntax of Abaqus and CalculiX decks: keyword lines, their data lines, and includes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fem.io.errors import MeshFileError, refusal
from fem.io.includes import Includes
from fem.io.numbers import are_whole, parse, words_per_line

_STARRED = re.compile(r"\*[^\n]*")
_CONTINUED = re.compile(r"\n[ \t]*([a-z][^\n]*=|generate|internal|unsorted)[^\n]*", re.IGNORECASE)
_BLANK_FIELD = re.compile(rb",(?=[ \t]*,[ \t,]{0,200}[^\s,])")
_FIELD = re.compile(r'(?:"[^"]*"|[^,])+')
_TO_NUMBERS = bytes.maketrans(b",dD", b" ee")


class Place(NamedTuple):
    path: Path
    line: int

    def error(self, cause: str) -> MeshFileError:
        return refusal(self.path, cause, self.line)


@dataclass
class Card:
    """A keyword (in lower case, without blanks), its parameters and its data."""

    keyword: str
    options: dict[str, str]
    place: Place
    pieces: list[tuple[Place, str]] = field(default_factory=list)  # between comments and includes
    _tables: dict[type, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    def need(self, option: str) -> str:
        if not self.options.get(option):
            raise self.place.error(f"*{self.keyword.upper()} needs {option.upper()}=...; add it")
        return self.options[option]

    def rows(self) -> Iterator[tuple[Place, list[str]]]:
        """The fields of each data line."""
        for start, text in self.pieces:
            for offset, line in enumerate(text.split("\n")):
                if fields := split_fields(line):
                    yield Place(start.path, start.line + offset), fields

    def row_place(self, row: int) -> Place:
        """Where a data line stands; a row past the last gives the last."""
        place = self.place
        for number, (place, _) in enumerate(self.rows()):  # noqa: B007
            if number == row:
                break
        return place

    def has_words(self) -> bool:
        return any(text.encode().translate(None, b"0123456789, \t\n") for _, text in self.pieces)

    def table(self, dtype: type) -> tuple[np.ndarray, np.ndarray]:
        """All the numbers, and how many stand on each data line. A blank field counts as 0."""
        if dtype not in self._tables:
            values: list[np.ndarray] = [np.zeros(0, dtype)]
            counts = [np.zeros(0, int)]
            for place, text in self.pieces:
                data = text.encode()
                if dtype is float:
                    data = _BLANK_FIELD.sub(b",0", data).translate(_TO_NUMBERS)
                else:
                    data = data.replace(b",", b" ")
                values.append(parse(data, dtype, place.path, place.line.__index__))
                counts.append(words_per_line(data))
                if counts[-1].sum() != len(values[-1]):
                    raise place.error("the data from here on hold a stray sign; remove it")
            sizes = np.concatenate(counts)
            self._tables[dtype] = np.concatenate(values), sizes[sizes > 0]
        return self._tables[dtype]

    def labelled_rows(self, width: int) -> tuple[np.ndarray, np.ndarray]:
        """The label that starts each line, and the `width` numbers after it (0 where absent)."""
        values, counts = self.table(float)
        starts = np.cumsum(counts) - counts
        if not (whole := are_whole(values[starts])).all():
            raise self.row_place(int(whole.argmin())).error("a line must start with a whole number")
        columns = np.arange(1, width + 1)
        rows = values.take(starts[:, None] + columns, mode="clip") * (columns < counts[:, None])
        return values[starts].astype(np.int64), rows


def split_fields(line: str) -> list[str]:
    fields = (text.strip() for text in _FIELD.findall(line))
    return [text.replace('"', "") for text in fields if text]


def read_cards(path: Path) -> list[Card]:
    cards = [Card("", {}, Place(path, 1))]  # holds any text before the first keyword
    _scan(path, Includes(path), cards)
    return cards[1:]


def _scan(path: Path, includes: Includes, cards: list[Card]) -> None:
    text, at, line = includes.text(), 0, 1

    def data_until(stop: int) -> None:
        nonlocal line
        piece = text[at:stop]
        if piece and not piece.isspace():
            cards[-1].pieces.append((Place(path, line), piece))
        line += piece.count("\n")

    for found in _STARRED.finditer(text):
        start, end = found.span()
        if start < at or text[text.rfind("\n", 0, start) + 1 : start].strip():
            continue
        data_until(start)
        place, at = Place(path, line), end
        if found[0].startswith("**"):
            continue
        heading = [found[0][1:]]
        while heading[-1].rstrip().endswith(",") and (more := _CONTINUED.match(text, at)):
            heading.append(more[0])
            at, line = more.end(), line + 1
        keyword, *fields = split_fields("".join(heading)) or [""]
        pairs = (text.partition("=") for text in fields)
        options = {_plain(name): value.strip() for name, _, value in pairs}
        card = Card(_plain(keyword), options, place)
        if card.keyword != "include":
            cards.append(card)
        if card.keyword == "include" or (
            card.keyword in ("node", "element") and "input" in options
        ):
            with includes.enter(card.need("input"), place.line) as included:
                _scan(included, includes, cards)
    data_until(len(text))


def _plain(word: str) -> str:
    return "".join(word.split()).lower()
