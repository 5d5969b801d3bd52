"""Each derivative, written once, in differentiable operations."""

from fado.core.value import LAZY_HANDLERS
from fado.rules.elementwise import DISCRETE, ELEMENTWISE

LAZY_HANDLERS.append("fado.rules.special")

__all__ = ["DISCRETE", "ELEMENTWISE"]
