"""Derivatives of ordinary NumPy code."""

import importlib
from typing import TYPE_CHECKING, Any

from fado import arrays as arrays
from fado.core.errors import (
    ConversionError,
    EscapedValueError,
    RootError,
    UndefinedDerivativeError,
    UnsupportedError,
)
from fado.core.value import Value

if TYPE_CHECKING:
    from fado.core.standins import adapt
    from fado.leibnitz import D, Taylor, derivatives, derive
    from fado.transforms.custom import differentiable
    from fado.transforms.duals import st, stir, tg
    from fado.transforms.gradients import grad, hessian, hvp, jacobian, value_and_grad
    from fado.transforms.products import jvp, vjp
    from fado.transforms.roots import root
    from fado.transforms.trees import value_of

# Names whose modules are imported on first use, to keep `import fado` quick.
_LAZY = {
    "adapt": "fado.core.standins",
    **dict.fromkeys(("D", "Taylor", "derivatives", "derive"), "fado.leibnitz"),
    "differentiable": "fado.transforms.custom",
    **dict.fromkeys(("st", "stir", "tg"), "fado.transforms.duals"),
    **dict.fromkeys(
        ("grad", "hessian", "hvp", "jacobian", "value_and_grad"), "fado.transforms.gradients"
    ),
    **dict.fromkeys(("jvp", "vjp"), "fado.transforms.products"),
    "root": "fado.transforms.roots",
    "value_of": "fado.transforms.trees",
    **dict.fromkeys(("var", "d", "Function", "Variable"), "fado.function"),
    **dict.fromkeys(("AD", "ForwardAD", "ReverseAD", "FormulaError", "costs"), "fado.formulas"),
    "jit": "fado.compiled",
    "NotCompiledWarning": "fado.compiled",
    **dict.fromkeys(("expm", "logm", "sqrtm"), "fado.spectral.functions"),
    "principal_function": "fado.spectral.principal",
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
__all__ += sorted(_LAZY.keys() - set(__all__))


def __getattr__(name: str) -> Any:
    if name == "leibnitz":
        return importlib.import_module("fado.leibnitz")
    if name not in _LAZY:
        raise AttributeError(f"module 'fado' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(_LAZY[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
