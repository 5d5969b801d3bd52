"""What a matrix carries: how many orders of derivatives, and whether it is traced."""

from typing import Any

from fado.core import Value, is_traced
from fado.core.errors import user_line

LARGEST_TRACED = 6  # rows
# Eigenvectors this close, as a share of the largest eigenvalue, have lost half their digits.
CLOSEST_VECTORS = 1e-8


def order_of(x: Any) -> int:
    """The highest power of `x - plain(x)` that can have a derivative other than zero."""
    order = 0
    while type(x) is Value:
        order, x = order + x.tag.order, x.primal
    return order


def holds_nodes(x: Any, name: str) -> bool:
    """Whether `x` is traced. With derivatives of its own on top, it is left to uncompiled code."""
    if is_traced(x) and not x.tag.symbolic:
        raise refusal(f"{name} under a series, a jvp or a derivative at a fixed point")
    return is_traced(x)


def refusal(what: str) -> BaseException:
    from fado.trace.errors import Abort

    return Abort(f"{what} cannot be compiled, at {user_line()}")
