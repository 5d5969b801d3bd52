"""Analyses of a model. One Newton driver lies under all that seek an equilibrium."""

from fem.analysis.static import solve

__all__ = ["solve"]
