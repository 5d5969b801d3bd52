"""What rewritten code calls in place of ``while``, and of ``for`` with a jump in it.

A loop runs pass by pass, as in Python, until some path leaves it on a traced condition. The rest
of it then becomes one masked loop of the graph.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from operator import length_hint
from typing import Any, NamedTuple

from fado.core import is_traced, plain
from fado.trace.errors import Abort, DeadEnd
from fado.trace.flow import Frame, Jump, Target, cause, settle
from fado.trace.masking import Masking
from fado.trace.tracer import MAX_PATHS, Site

_ENDLESS = 10**6
_FEW = 3  # remaining passes that are cheaper written out


class TracedRange(NamedTuple):
    start: int
    stop: Any
    step: int


def counting(function: Any, *args: Any) -> Any:
    """``range(*args)``, which may end at a traced number, or ``itertools.count(*args)``."""
    if function is itertools.count and all(type(x) is int for x in args):
        start, step = args[0] if args else 0, args[1] if args[1:] else 1
        return range(start, start + step * _ENDLESS**2, step)
    if function is range and args and is_traced(stop := args[min(len(args) - 1, 1)]):
        return TracedRange(int(args[0]) if args[1:] else 0, stop, int(args[2]) if args[2:] else 1)
    return function(*args)


class Loop:
    """``for item in loop: with loop: body``. Jumps to ``end`` say whether ``else`` is to run."""

    def __init__(self, frame: Frame, site: Site, items: Any) -> None:
        self._stop = None
        if isinstance(items, TracedRange):
            start, stop, step = items
            if site in plain(stop).tag.avoided:
                items = range(start, int(stop), step)
            else:
                items, self._stop = range(start, start + step * _ENDLESS, step), stop
        self.frame, self.site, self.items = frame, site, items
        self.next, self.end = Target(frame, site), Target(frame, site)
        self.completed: Any = True
        self._going = True
        self._masked = self._left = False
        self._error: BaseException | None = None

    def within(self) -> Any:
        """Whether the present item comes before the traced end of a range."""
        return self._stop is None or (self._item - self._stop) * self.items.step < 0

    def __iter__(self) -> Iterator[Any]:
        for self._item in self._passes():  # noqa: B020
            yield self._item

    def _passes(self) -> Iterator[Any]:
        frame, items = self.frame, self.items
        returns = len(frame.end.arrivals)
        for count, item in enumerate(_forever() if items is None else items, 1):
            yield item
            if not self._going:
                break
            exits = len(self.end.arrivals) + len(frame.end.arrivals) - returns
            if not exits:
                continue
            if exits > MAX_PATHS // 4 and length_hint(items, _ENDLESS) >= _ENDLESS:
                frame.tracer.suspects = []
                raise Abort(f"the loop at {self.site[0]}, line {self.site[1]} has no known end")
            rest = items[count:] if isinstance(items, range) else None
            if self.site not in frame.tracer.avoided and (items is None or (rest and rest[_FEW:])):
                self._masked, self._going, frame.masked = True, False, True
                yield from Masking(frame, self.site, self.next, self.end, rest).passes()
                break
        self._finish()

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> bool:
        frame = self.frame
        mine = isinstance(error, Jump) and error.target in (self.next, self.end)
        if isinstance(error, DeadEnd):
            frame.tracer = error.tracer
        elif not (self._masked or self.next.arrivals or self.end.arrivals):
            if isinstance(error, Jump) and error.target is self.end:
                self._going, self.completed, self._left = False, error.value, True
            return mine
        if error is None:
            self.next.note(frame.tracer, None)
        elif not settle(frame.tracer, self.site, error):
            return False
        self._error = self._error or cause(error)
        if not self._masked:
            self._going = bool(self.next.arrivals)
            if self._going:
                self.next.gather()
        return True

    def _finish(self) -> None:
        if self.end.arrivals:
            if self._going:
                self.end.note(self.frame.tracer, True)
            self.completed = self.end.gather()
        elif not (self._going or self._left):
            raise DeadEnd(self.frame.tracer, self._error)


def _forever() -> Iterator[None]:
    while True:
        yield None
