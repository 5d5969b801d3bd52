"""Analyses of a model. One Newton driver lies under all that seek an equilibrium."""

from fem.analysis.evolution import evolve
from fem.analysis.following import follow
from fem.analysis.stability import buckling
from fem.analysis.static import solve
from fem.analysis.vibration import modes

__all__ = ["buckling", "evolve", "follow", "modes", "solve"]
