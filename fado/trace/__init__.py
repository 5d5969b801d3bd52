"""Turns ordinary Python and NumPy code, branches and loops included, into a scalar graph."""

from fado.trace.attempts import trace
from fado.trace.errors import Captured, Untraceable

__all__ = ["Captured", "Untraceable", "trace"]
