"""Names the SciPy function that a differentiated value got into, and what to use in its place."""

import traceback

import numpy as np

from fado.core.callers import is_users
from fado.core.value import find_handler

_SUBSTITUTES = {
    "polygamma": "fado.derive(n, scipy.special.digamma) of each entry",
    "logsumexp": "m + np.log(np.sum(np.exp(x - m))) with m = np.max(x)",
    "softmax": "e / np.sum(e) with e = np.exp(x - np.max(x))",
    "spsolve": "fado.root with solve= and linear_solve=",
    **dict.fromkeys(("solve_triangular", "cho_solve", "lu_solve"), "np.linalg.solve"),
    **dict.fromkeys(("brentq", "newton", "fsolve", "root", "root_scalar"), "fado.root"),
    **{name: f"fado.{name}" for name in ("expm", "logm", "sqrtm")},
}


def scipy_function(error: BaseException) -> str | None:
    """The function that the user's code called last before the error, if it is SciPy's."""
    found = None
    for frame, _ in traceback.walk_tb(error.__traceback__):
        module, name = frame.f_globals.get("__name__"), frame.f_code.co_name
        if is_users(module):
            found = None
        elif found is None and str(module).startswith("scipy."):
            wrapped = frame.f_locals.get("f") if name == "wrapper" else None
            module = getattr(wrapped, "__module__", module)
            found = f"{str(module).partition('._')[0]}.{getattr(wrapped, '__name__', name)}"
    return found


def scipy_advice(function: str) -> str:
    module, _, name = function.rpartition(".")
    substitute = _SUBSTITUTES.get(name, "NumPy's functions")
    if module == "scipy.linalg" and find_handler(getattr(np.linalg, name, None)):
        substitute = f"np.linalg.{name}"
    return (
        f"fado cannot differentiate {function}, which takes plain arrays only. Use {substitute}, "
        "or give it a rule with @fado.differentiable."
    )
