"""Steps that cut back by themselves, and the bar that shows their progress."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_MOST_HALVINGS = 12

Report = Callable[[float, str], None]
"""Takes the time that has been reached, and a note."""


def steps_within(span: float, longest: float) -> int:
    """The fewest equal steps, where one that is too long by rounding alone will do."""
    return max(math.ceil(span / longest * (1 - 1e-9)), 1)


class Stepper:
    """Goes from 0 to 1 in `count` equal steps, each of which may be halved and doubled again.

    Positions are whole numbers of the smallest step, so the nominal ones are met exactly.
    """

    def __init__(self, count: int) -> None:
        self._nominal = self._size = 2**_MOST_HALVINGS
        self._position, self._end, self._successes = 0, count * self._nominal, 0

    @property
    def is_done(self) -> bool:
        return self._position == self._end

    @property
    def reached(self) -> float:
        return self._position / self._end

    @property
    def target(self) -> float:
        return (self._position + self._size) / self._end

    def accept(self) -> None:
        self._position += self._size
        self._successes += 1
        aligned = self._position % (2 * self._size) == 0
        if self._size < self._nominal and self._successes >= 2 and aligned:
            self._size *= 2

    def cut_back(self) -> bool:
        """Halve the step, unless it is the smallest."""
        if self._size == 1:
            return False
        self._size, self._successes = self._size // 2, 0
        return True


@contextmanager
def progress_bar(title: str, shown: bool | None, endless: bool = False) -> Iterator[Any]:
    """Yields a function of the fraction done, or if `endless` of the steps, and of a note.

    By default only a terminal shows it.
    """
    if shown is None:
        shown = sys.stderr is not None and sys.stderr.isatty()
    if not shown:
        yield lambda fraction, note: None
        return
    from tqdm import tqdm

    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
    layout = "{desc} {n} steps in {elapsed}{postfix}" if endless else layout
    with tqdm(total=None if endless else 1.0, desc=title, bar_format=layout, leave=False) as bar:

        def show(fraction: float, note: str) -> None:
            bar.set_postfix_str(note, refresh=False)
            bar.update(fraction - bar.n)

        yield show
