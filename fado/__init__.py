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
from fado.leibnitz import D, Taylor, derivatives, derive
from fado.transforms.custom import differentiable
from fado.transforms.duals import st, stir, tg
from fado.transforms.gradients import grad, hessian, hvp, jacobian, value_and_grad
from fado.transforms.products import jvp, vjp
from fado.transforms.roots import root
from fado.transforms.trees import value_of

# Names whose modules are imported on first use, to keep `import fado` quick.
_LAZY = {
    **dict.fromkeys(("var", "d", "Function", "Variable"), "fado.function"),
    **dict.fromkeys(("AD", "ForwardAD", "ReverseAD", "FormulaError", "costs"), "fado.formulas"),
    "jit": "fado.compiled",
    "NotCompiledWarning": "fado.compiled",
    "rotation_exp": "fado.rotations",
    "rotation_log": "fado.rotations",
}

__all__ = [
    "ConversionError",
    "D",
    "EscapedValueError",
    "RootError",
    "Taylor",
    "UndefinedDerivativeError",
    "UnsupportedError",
    "Value",
    "adapt",
    "derivatives",
    "derive",
    "differentiable",
    "grad",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "root",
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
