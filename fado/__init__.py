"""Derivatives of ordinary NumPy code."""

from fado import arrays as arrays
from fado.core.standins import adapt as adapt
