"""``jit``: any function of arrays, derivatives included, as machine code."""

from fado.compiled.dispatch import NotCompiledWarning, jit

__all__ = ["NotCompiledWarning", "jit"]
