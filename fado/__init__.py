"""Derivatives of ordinary NumPy code."""

import importlib
from typing import Any

from fado import arrays as arrays
from fado.core.errors import (
    ConversionError,
    EscapedValueError,
    RootError,
    UndefinedDerivativeError,
    UnsupportedError,
)
from fado.core.standins import adapt
from fado.core.value import Value
from fado.transforms.duals import st, stir, tg, value_of
from fado.transforms.gradients import grad, hessian, hvp, jacobian, value_and_grad
from fado.transforms.products import jvp, vjp

# Names whose modules are imported on first use, to keep `import fado` quick.
_LAZY = {"jit": "fado.compiled", "NotCompiledWarning": "fado.compiled"}

__all__ = [
    "ConversionError",
    "EscapedValueError",
    "RootError",
    "UndefinedDerivativeError",
    "UnsupportedError",
    "Value",
    "adapt",
    "grad",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "st",
    "stir",
    "tg",
    "value_and_grad",
    "value_of",
    "vjp",
]
__all__ += list(_LAZY)


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'fado' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(_LAZY[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
