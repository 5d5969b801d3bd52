"""How tracing fails, and how it starts again."""

import dis
from typing import Any


class Untraceable(Exception):
    """The function has no bounded graph. The uncompiled engine can still run it."""


class Captured(Untraceable):
    """The function uses, from outside its arguments, a value that is being differentiated."""


class Abort(BaseException):
    """Ends one attempt at tracing. The user's ``except Exception`` must not catch it."""

    def __init__(self, why: str, kind: type[Untraceable] = Untraceable) -> None:
        super().__init__(why)
        self.kind = kind


class DeadEnd(BaseException):
    """No path goes on from here: each has jumped, or has raised ``error``."""

    def __init__(self, tracer: Any, error: BaseException | None) -> None:
        self.tracer, self.error = tracer, error


def is_deliberate(error: BaseException) -> bool:
    """Whether a ``raise`` or ``assert`` of the user's own gave the error. Others are faults."""
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    if last is None or not isinstance(error, Exception):
        return False
    frame = last.tb_frame
    package = frame.f_globals.get("__name__", "").partition(".")[0]
    raising = frame.f_code.co_code[last.tb_lasti] == dis.opmap["RAISE_VARARGS"]
    return raising and package not in ("fado", "numpy", "scipy")
