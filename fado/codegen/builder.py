"""The builder that kernels are written with: a function that can also evaluate graphs."""

from fado.codegen.function import Function


class Builder(Function):
    """Writes one kernel."""
