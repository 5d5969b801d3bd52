"""Derivatives of formulas that are given as text."""

from fado.formulas.ad import AD, ForwardAD, ReverseAD
from fado.formulas.language import FormulaError
from fado.formulas.passes import costs

__all__ = ["AD", "FormulaError", "ForwardAD", "ReverseAD", "costs"]
