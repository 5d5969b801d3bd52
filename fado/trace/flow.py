"""What rewritten code calls in place of ``if``, ``return``, ``and``, ``min`` and their kin.

On plain numbers these do just what Python would. On a traced condition both sides run, from the
same memory, and are then joined. A jump out of one side is noted at its target, to be joined there.
"""

from __future__ import annotations

import builtins
import operator
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from fado.core import Value, is_traced, plain
from fado.core.errors import ConversionError
from fado.trace.errors import DeadEnd, is_deliberate
from fado.trace.joins import Outcome, join
from fado.trace.memory import Memory, can_restore, holders, reachable_from, restore, save
from fado.trace.tracer import Site, Tracer

_handlers: ContextVar[int] = ContextVar("handlers", default=0)


class Jump(BaseException):
    """A ``return``, ``break`` or ``continue`` on its way to its target."""

    def __init__(self, target: Target, value: Any) -> None:
        self.target, self.value = target, value


class _FallThrough(Jump):
    """The end of a function's code, reached without a ``return``."""


class Target:
    """A place that jumps lead to, with the paths that have arrived early."""

    def __init__(self, frame: Frame, site: Site) -> None:
        self.frame, self.site = frame, site
        self.arrivals: list[Outcome] = []

    def jump(self, value: Any = None) -> Jump:
        return Jump(self, value)

    def note(self, tracer: Tracer, value: Any) -> None:
        """The present path ends here."""
        self.frame.tracer = tracer
        self.arrivals.append(Outcome(tracer.path, self.frame.save(value), value))

    def gather(self) -> Any:
        """Go on from here along every path that has arrived."""
        arrivals, self.arrivals = self.arrivals, []
        return join(self.frame.tracer, self.site, arrivals)


class Frame:
    """One call of a rewritten function. ``variables`` is a closure over all its names."""

    tracer: Tracer

    def __init__(self, variables: Any, site: Site) -> None:
        self.variables, self.end = variables, Target(self, site)
        self.arguments = [_contents(cell) for cell in variables.__closure__ or ()]
        self.result, self.masked = None, False

    def save(self, *more: Any) -> Memory:
        return save([*reachable_from(self.variables), *self.arguments, *more])

    def fall_through(self) -> Jump:
        return _FallThrough(self.end, None)

    def __enter__(self) -> Frame:
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> bool:
        if not self.end.arrivals:
            if isinstance(error, Jump):
                self.result = error.value
            return isinstance(error, Jump)
        gives_values = all(outcome.value is not None for outcome in self.end.arrivals)
        if isinstance(error, _FallThrough) and self.masked and gives_values:
            self.tracer.failed |= self.tracer.path  # its loop never came to the `return`
        elif not settle(self.tracer, self.end.site, error):
            return False
        self.result = self.end.gather()
        return True


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None


def settle(tracer: Tracer, site: Site, error: BaseException | None) -> bool:
    """Record how one of several paths has ended. False if the error is a fault."""
    if isinstance(error, Jump):
        error.target.note(tracer, error.value)
        tracer.jumps.setdefault(error.target.site, set()).add(site)
    elif error is not None and is_deliberate(error):
        if _handlers.get():
            raise tracer.give_up(site, "a handled exception depends on the data")
        tracer.failed |= tracer.path
    else:
        return isinstance(error, DeadEnd)
    return True


def cause(error: BaseException | None) -> BaseException | None:
    """The user's exception behind the end of a path, if there is one."""
    if isinstance(error, DeadEnd):
        return error.error
    return error if isinstance(error, Exception) else None


@contextmanager
def handling() -> Iterator[None]:
    """Surrounds the body of a ``try``."""
    token = _handlers.set(_handlers.get() + 1)
    try:
        yield
    finally:
        _handlers.reset(token)


def exception(kind: Any, make: Callable[[], Any]) -> Any:
    """``make()``, even if its message formats a traced number."""
    try:
        return make()
    except ConversionError:
        return kind("a condition on traced values failed")


def _undecided(test: Any, site: Site) -> Tracer | None:
    """The tracer, if both sides of the test are to be run."""
    if type(test) is not Value or not is_traced(test):
        return None
    tracer = plain(test).tag
    if not isinstance(tracer, Tracer) or site in tracer.avoided:
        return None
    return tracer if tracer.condition(test).value is None else None


class Branch:
    """An ``if``. It is entered twice: for the side where ``first`` holds, then for ``second``."""

    def __init__(self, saver: Callable[..., Memory], test: Any, site: Site) -> None:
        tracer = _undecided(test, site)
        before = {} if tracer is None else saver()
        self.tracer = tracer = tracer if can_restore(before) else None
        self.value = None
        if tracer is None:
            self.first = bool(test)
            self.second = not self.first
            return
        self.first = self.second = True
        self._save, self._site, self._before = saver, site, before
        self._test = tracer.condition(test)
        self._paths = [tracer.path & self._test, tracer.path & ~self._test]
        self._outcomes: list[Outcome] = []
        self._error: BaseException | None = None

    def __enter__(self) -> None:
        if self.tracer is not None:
            self.tracer.path = self._paths.pop(0)

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> bool:
        tracer = self.tracer
        if tracer is None:
            return False
        if error is None:
            memory = self._save(self.value, *holders(self._before))
            self._outcomes.append(Outcome(tracer.path, memory, self.value))
        elif not settle(tracer, self._site, error):
            return False
        self._error = self._error or cause(error)
        if self._paths:
            restore(self._before)
        elif self._outcomes:
            self.value = join(tracer, self._site, self._outcomes, self._test)
        else:
            raise DeadEnd(tracer, self._error)
        return True


def choose(test: Any, yes: Callable[[], Any], no: Callable[[], Any], site: Site) -> Any:
    """``yes() if test else no()``."""
    branch = Branch(lambda *more: save([yes, no, *more]), test, site)
    for taken, side in (branch.first, yes), (branch.second, no):
        with branch:
            if taken:
                branch.value = side()
    return branch.value


def both(first: Any, second: Callable[[], Any], site: Site) -> Any:
    """``first and second()``."""
    return choose(first, second, lambda: first, site)


def either(first: Any, second: Callable[[], Any], site: Site) -> Any:
    """``first or second()``."""
    return choose(first, lambda: first, second, site)


def negate(x: Any) -> Any:
    """``not x``."""
    if not _is_traced_number(x):
        return not x
    return (np.logical_not(x) if x.tag.symbolic else x == 0).reshape(())


def compare(left: Any, links: list[tuple[str, Callable[[], Any]]], site: Site) -> Any:
    """A chain such as ``a < b <= c``."""
    (name, operand), *rest = links
    right = operand()
    holds = getattr(operator, name)(left, right)
    return both(holds, lambda: compare(right, rest, site), site) if rest else holds


def _is_traced_number(x: Any) -> bool:
    return type(x) is Value and x.size == 1 and is_traced(x)


def builtin(function: Any, site: Site) -> Any:
    """``min``, ``max``, ``any``, ``all``, ``bool`` or ``int`` for traced numbers too."""

    def extreme(*args: Any, **options: Any) -> Any:
        if options.keys() - {"key"} or not args:
            return function(*args, **options)
        items = list(args[0] if len(args) == 1 else args)
        key = options.get("key") or (lambda x: x)
        beats = operator.lt if function is builtins.min else operator.gt
        best = function(items[:1])
        for item in items[1:]:
            best = _pick(beats(key(item), key(best)), item, best, site)
        return best

    def search(items: Any) -> Any:
        decisive = function is builtins.any
        found: Any = False
        for item in items:
            if _is_traced_number(item):
                fails = negate(item)
                found = np.logical_or(found, negate(fails) if decisive else fails).reshape(())
            elif bool(item) is decisive:
                return decisive
        return found if decisive else negate(found)

    if function is builtins.min or function is builtins.max:
        return extreme
    if function is builtins.bool:
        return lambda x=False: negate(negate(x))
    if function is builtins.int:
        return lambda *args: (
            np.trunc(plain(*args)) if any(map(_is_traced_number, args)) else int(*args)
        )
    return search if function is builtins.any or function is builtins.all else function


def _pick(test: Any, a: Any, b: Any, site: Site) -> Any:
    return choose(test, lambda: a, lambda: b, site)
