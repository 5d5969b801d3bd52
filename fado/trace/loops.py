"""What rewritten code calls in place of ``while``, and of ``for`` with a jump in it.

A loop runs pass by pass, as in Python, until some path leaves it on a traced condition. The rest
of it then becomes one masked loop of the graph.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from fado.trace.errors import Abort, DeadEnd
from fado.trace.flow import Frame, Jump, Target, cause, settle
from fado.trace.masking import Masking
from fado.trace.tracer import MAX_PATHS, Site

_FEW = 3  # remaining passes that are cheaper written out


class Loop:
    """``for item in loop: with loop: body``. Jumps to ``end`` say whether ``else`` is to run."""

    def __init__(self, frame: Frame, site: Site, items: Any) -> None:
        self.frame, self.site, self.items = frame, site, items
        self.next, self.end = Target(frame, site), Target(frame, site)
        self.completed: Any = True
        self._going = True
        self._masked = self._left = False
        self._error: BaseException | None = None

    def __iter__(self) -> Iterator[Any]:
        frame, items = self.frame, self.items
        returns = len(frame.end.arrivals)
        for count, item in enumerate(_forever() if items is None else items, 1):
            yield item
            if not self._going:
                break
            exits = len(self.end.arrivals) + len(frame.end.arrivals) - returns
            if not exits:
                continue
            if exits > MAX_PATHS // 4 and not hasattr(items, "__len__"):
                frame.tracer.suspects = []
                raise Abort(f"the loop at {self.site[0]}, line {self.site[1]} has no known end")
            rest = items[count:] if isinstance(items, range) else None
            if self.site not in frame.tracer.avoided and (items is None or (rest and rest[_FEW:])):
                self._masked, self._going = True, False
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
