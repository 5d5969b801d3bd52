"""Linear solvers behind one interface."""

from fem.linear.errors import SingularMatrixError
from fem.linear.layout import Layout
from fem.linear.pattern import TiledMatrix
from fem.linear.solver import Solver, create_solver
from fem.linear.vectors import dot, norm

__all__ = ["Layout", "SingularMatrixError", "Solver", "TiledMatrix", "create_solver", "dot", "norm"]
