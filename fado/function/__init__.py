"""Graphs that are built once, and then evaluated and differentiated at any values."""

from fado.function.function import Function
from fado.function.variables import Variable, d, var

__all__ = ["Function", "Variable", "d", "var"]
