"""How tracing fails, and how it starts again."""

from typing import Any


class Untraceable(Exception):
    """The function has no bounded graph. The uncompiled engine can still run it."""


class Abort(BaseException):
    """Ends one attempt at tracing. The user's ``except Exception`` must not catch it."""


class DeadEnd(BaseException):
    """No path goes on from here: each has jumped, or has raised ``error``."""

    def __init__(self, tracer: Any, error: BaseException | None) -> None:
        self.tracer, self.error = tracer, error
