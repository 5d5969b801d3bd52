"""Terms: functions of named inputs that every analysis sees as one local residual."""

from fem.terms.decorators import Term, density, element, kinetic, residual
from fem.terms.parameters import per_cell, per_node

__all__ = ["Term", "density", "element", "kinetic", "per_cell", "per_node", "residual"]
