"""Reference cells, shape functions and quadrature."""

from fem.basis.cells import CELL_NAMES, CellType, cell, cell_of, lagrange, shape
from fem.basis.nodal import Basis
from fem.basis.rules import quadrature

__all__ = [
    "CELL_NAMES",
    "Basis",
    "CellType",
    "cell",
    "cell_of",
    "lagrange",
    "quadrature",
    "shape",
]
