"""Derivatives of any order, and Taylor expansions. A variable's axes come first, as in `tg`."""

from fado.leibnitz.orders import derivatives, derive
from fado.leibnitz.taylor import Pade, Taylor

D = derive

__all__ = ["D", "Pade", "Taylor", "derivatives", "derive"]
