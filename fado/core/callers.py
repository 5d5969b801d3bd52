"""Tells users' code from that of libraries."""

import functools
import os
import sys
from types import FrameType

import numpy as np

_PACKAGES = ("fado", "fem", "numpy", "scipy", "matplotlib", "pandas", "mpmath", "sympy", "pytest")
_LIBRARY = os.path.dirname(os.__file__) + os.sep
_GO_BETWEENS = ("abc", "functools")  # isinstance with an abstract class, and singledispatch


@functools.lru_cache(maxsize=1024)
def is_users(module: str | None) -> bool:
    """Whether code from this module may need stand-ins. Element libraries count as users' code."""
    if module is None or module.startswith("fem.library"):
        return True
    top = module.partition(".")[0]
    if top in _PACKAGES or top == "_pytest":
        return False
    file = getattr(sys.modules.get(module), "__file__", None) or _LIBRARY
    return not (top in sys.stdlib_module_names and file.startswith(_LIBRARY))


def user_asks(frame: FrameType) -> bool:
    """Whether a question from this frame is the user's, put directly or through `np.isscalar`."""
    while frame.f_back and (
        frame.f_globals.get("__name__") in _GO_BETWEENS or frame.f_code is np.isscalar.__code__
    ):
        frame = frame.f_back
    return is_users(frame.f_globals.get("__name__"))


def sparse_product_asks(frame: FrameType) -> bool:
    """Whether it is the `@` of `scipy.sparse`, which yields only to an operand that is no array."""
    return frame.f_code.co_name == "_matmul_dispatch"
