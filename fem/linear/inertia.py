"""Counting negative eigenvalues, by Sylvester's law."""

from collections.abc import Callable

import numpy as np

from fem.linear.method import Method
from fem.linear.singular import arbitrary, unscale
from fem.linear.system import System
from fem.linear.vectors import norm

_DENSE = 200  # unknowns
_BACKWARD_ERROR = 1e-8


def negative_eigenvalues(system: System, factorise: Callable[[str], Method]) -> int:
    """`factorise` gives the prepared method of a stage."""
    method = factorise("direct")
    if method.negative_pivots is None:
        if len(system.pattern.free) <= _DENSE:
            eigenvalues = np.linalg.eigvalsh if system.symmetric else np.linalg.eigvals
            system.require_finite()
            return int((eigenvalues(system.scaled_free_part().toarray()).real < 0).sum())
        method = factorise("supernodal")
    if method.name == "supernodal" and not _is_stable(system, method):
        system.require_finite()
        method = factorise("perturbed")
    assert method.negative_pivots is not None
    return method.negative_pivots


def _is_stable(system: System, method: Method) -> bool:
    load = unscale(system, arbitrary(system.pattern.size))
    x = method.solve(load)
    error = norm(system.scale * (load - system.apply(x)))
    return error <= _BACKWARD_ERROR * norm(system.scale * system.apply(abs(x), "absolute"))
