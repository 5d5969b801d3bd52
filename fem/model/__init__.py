"""Models, their supports and loads, and their states."""

from fem.model.model import Model
from fem.model.state import State

__all__ = ["Model", "State"]
