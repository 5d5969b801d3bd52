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
        self.merged, self.source, self.busy = weakref.ref(merged), source, False
        self.test: Value | None = test
        for x in merged, source:
            x.links = x.links or {}
            x.links.setdefault("watchers", []).append(self)

    def __call__(self, changed: Value) -> None:
        other = self.merged() if changed is self.source else self.source
        if other is None or self.test is None or self.busy or _muted.get():
            return
        self.busy = True
        try:
            overwrite(other, np.where(self.test, changed, other))  # type: ignore[call-overload]
        finally:
            self.busy = False


def sources(x: Any) -> list[Value]:
    return [tie.source for tie in x.links.get("watchers", ()) if tie.test is not None]
