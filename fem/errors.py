"""The errors that a model or an analysis raises, beyond `ValueError` and `TypeError`."""

from typing import Any


class TermError(ValueError, TypeError):
    """A term's arguments, parameters or result are not what they must be."""


class NotFiniteError(ValueError, ArithmeticError):
    """A term's energy, or a derivative of it, is NaN or infinite in some element."""


class SupportError(ValueError):
    """The supports conflict, or leave a motion that nothing resists."""


class ConvergenceError(RuntimeError):
    """No equilibrium was found. `state` is the last one that converged."""

    def __init__(self, message: str, state: Any = None) -> None:
        super().__init__(message)
        self.state = state
        self.path: Any = None
        """From `fem.follow` and `fem.evolve`, the states so far."""
