"""Each derivative, written once, in differentiable operations."""

from fado.core.value import LAZY_HANDLERS
from fado.rules.elementwise import DISCRETE, ELEMENTWISE

LAZY_HANDLERS.extend(["fado.spectral.decompositions", "fado.rules.special"])

__all__ = ["DISCRETE", "ELEMENTWISE"]
