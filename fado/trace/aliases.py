"""After ``y = a if c else b``, assignment into ``y`` reaches ``a`` or ``b``, and the reverse."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from fado.core import Value
from fado.core.mutation import overwrite

_muted: ContextVar[bool] = ContextVar("muted", default=False)
_spreading: ContextVar[tuple[frozenset[int], bool]] = ContextVar(
    "spreading", default=(frozenset(), False)
)


@contextmanager
def muted() -> Iterator[None]:
    """Lets each array be given its own contents."""
    token = _muted.set(True)
    try:
        yield
    finally:
        _muted.reset(token)


class Tie:
    """``merged`` and ``source`` are one array where ``test`` holds, until ``test`` is None."""

    def __init__(self, merged: Value, source: Value, test: Value) -> None:
        self.merged, self.source = weakref.ref(merged), source
        self.test: Value | None = test
        for x in merged, source:
            x.links = x.links or {}
            x.links.setdefault("watchers", []).append(self)

    def __call__(self, changed: Value) -> None:
        """A change goes back to the sources first, and from those only forwards."""
        origins, forwards_only = _spreading.get()
        forwards = changed is self.source
        other = self.merged() if forwards else self.source
        if other is None or self.test is None or _muted.get():
            return
        if id(other) in origins or (forwards_only and not forwards):
            return
        token = _spreading.set((origins | {id(changed)}, forwards))
        try:
            overwrite(other, np.where(self.test, changed, other))  # type: ignore[call-overload]
        finally:
            _spreading.reset(token)


def sources(x: Any) -> list[Value]:
    return [tie.source for tie in x.links.get("watchers", ()) if tie.test is not None]
