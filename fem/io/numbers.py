"""Read long runs of numbers at array speed, and say on which line a bad one stands."""

import itertools
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from fem.io.errors import EXPORT_AGAIN, MeshFileError, quoted, refusal

_WHOLE = re.compile(rb"[+-]?\d+")
_REAL = re.compile(rb"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")


def read_text(path: Path) -> str:
    """Bytes that are not UTF-8, as in old comments, stay visible as escapes."""
    return path.read_text(encoding="utf-8-sig", errors="backslashreplace")


def parse(text: bytes, dtype: type, path: Path, line: Callable[[], int]) -> np.ndarray:
    """All the numbers in `text`, whose first line is number `line()` of the file."""
    if not text or text.isspace():
        return np.zeros(0, dtype)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")  # older NumPy only warns that it stopped early
            return np.fromstring(text, dtype, sep=" ")
    except (ValueError, DeprecationWarning):
        valid, kind = (_REAL, "number") if dtype is float else (_WHOLE, "whole number")
        words = re.finditer(rb"\S+", text)
        word = next(word for word in words if not valid.fullmatch(word[0]))
        cause = f"{quoted(word[0])} is not a {kind}; correct it, or export the mesh again"
        raise refusal(path, cause, line() + text.count(b"\n", 0, word.start())) from None


def words_per_line(text: bytes) -> np.ndarray:
    characters = np.frombuffer(b" " + text + b"\n", np.uint8)
    blank = characters <= 32
    word_starts = np.flatnonzero(blank[:-1] > blank[1:])
    return np.diff(np.searchsorted(word_starts, np.flatnonzero(characters == 10)), prepend=0)


def are_whole(values: np.ndarray) -> np.ndarray:
    return (np.abs(values) < 2**53) & (values == np.rint(values))


class Words:
    """A cursor over the numbers written in `data[start:stop]`."""

    def __init__(self, path: Path, data: bytes, start: int, stop: int, dtype: type = float):
        self._path, self._data, self._start = path, data, start
        self.values = parse(data[start:stop], dtype, path, lambda: self._line(start))
        self.at = 0

    def take(self, kind: str, count: int) -> np.ndarray:
        """`count` numbers of the NumPy type `kind`."""
        if not 0 <= count <= len(self.values) - self.at:
            left = len(self.values) - self.at
            raise self.error(f"{count:,} more numbers are announced, but {left:,} follow")
        values = self.values[self.at : self.at + count]
        values = values if kind[0] == "f" else self.whole(values)
        self.at += count
        return values

    def whole(self, values: np.ndarray) -> np.ndarray:
        if values.dtype.kind == "f" and not are_whole(values).all():
            raise self.error(f"{values[~are_whole(values)][0]} stands for a whole number")
        return values.astype(np.int64, copy=False)

    def finish(self) -> None:
        if self.at != len(self.values):
            raise self.error("more numbers follow than were announced")

    def error(self, cause: str, remedy: str = EXPORT_AGAIN) -> MeshFileError:
        words = re.compile(rb"\S+").finditer(self._data, self._start)
        word = next(itertools.islice(words, self.at, None), None)
        line = self._line(word.start() if word else len(self._data))
        return refusal(self._path, f"{cause}; {remedy}", line)

    def _line(self, offset: int) -> int:
        return self._data.count(b"\n", 0, offset) + 1


class Bytes:
    """The same cursor over binary numbers."""

    def __init__(self, path: Path, data: bytes, start: int, byte_order: str):
        self._path, self._data, self._byte_order, self.at = path, data, byte_order, start

    def take(self, kind: Any, count: int) -> np.ndarray:
        dtype = np.dtype(kind).newbyteorder(self._byte_order)  # type: ignore[arg-type]
        if not 0 <= count * dtype.itemsize <= len(self._data) - self.at:
            raise self.error(f"{count:,} more numbers are announced than the file can hold")
        values = np.frombuffer(self._data, dtype, count, self.at)
        self.at += values.nbytes
        return values

    def error(self, cause: str, remedy: str = EXPORT_AGAIN) -> MeshFileError:
        return refusal(f"{self._path}, byte {self.at:,}", f"{cause}; {remedy}")


def record_starts(
    values: np.ndarray, key: slice, width: Callable[..., int], count: int | None = None
) -> tuple[np.ndarray, int]:
    """Where records of varying width start, and where the last one ends.

    `width(start, *fields)` gives a record's width from its fields `key`. There are `count`
    records, or as many as fill `values`. Long runs of like records are skipped at array speed.
    """
    values = np.require(values, values.dtype.newbyteorder("="), ["C", "A"])
    view = memoryview(values)  # type: ignore[arg-type]
    found: list[Any] = []
    single: list[int] = []
    at, left, run, last, step = 0, len(values) if count is None else count, 0, None, 0
    while left > 0 and at + key.stop <= len(values):
        fields = view[at + key.start : at + key.stop].tolist()
        if fields != last:
            last, run, step = fields, 0, width(at, *fields)
        length = min(4 * run, left, (len(values) - at) // step) if run >= 16 else 0
        if length > 1:
            rows = values[at : at + length * step].reshape(length, step)
            differs = np.flatnonzero(rows[:, key] != fields)
            length = int(differs[0]) // len(fields) if len(differs) else length
            found += [single, np.arange(at, at + length * step, step)]
            single = []
        else:
            length = 1
            single.append(at)
        at, left, run = at + length * step, left - length, run + length
    return np.concatenate([np.array(some, np.int64) for some in [*found, single]]), at


def gather(values: np.ndarray, starts: np.ndarray, width: int) -> np.ndarray:
    """Rows of `width` values, one from each start."""
    return np.lib.stride_tricks.sliding_window_view(values, width)[starts]
