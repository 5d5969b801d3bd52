"""Finite elements from an energy written in NumPy."""

import importlib
from typing import Any

from fem.analysis import buckling, evolve, follow, modes, solve
from fem.analysis.homogenisation import homogenise
from fem.basis import quadrature, shape
from fem.diagnostics import check
from fem.errors import ConvergenceError, NotFiniteError, SupportError, TermError
from fem.fields import Field, Global
from fem.io import MeshFileError, read
from fem.mesh import (
    Group,
    Mesh,
    box,
    cells,
    edges,
    extrude,
    faces,
    merge,
    refine,
    transform,
    untangle,
)
from fem.model import Model, State
from fem.model.files import TimeSeries, load
from fem.rotations import Rotation
from fem.terms import Term, density, element, kinetic, per_cell, per_node, residual
from fem.tracking import NotDifferentiableError

__all__ = [
    "ConvergenceError",
    "Field",
    "Global",
    "Group",
    "Mesh",
    "MeshFileError",
    "Model",
    "NotDifferentiableError",
    "NotFiniteError",
    "Rotation",
    "State",
    "SupportError",
    "Term",
    "TermError",
    "TimeSeries",
    "box",
    "buckling",
    "cells",
    "check",
    "density",
    "edges",
    "element",
    "evolve",
    "extrude",
    "faces",
    "follow",
    "homogenise",
    "kinetic",
    "load",
    "merge",
    "modes",
    "per_cell",
    "per_node",
    "quadrature",
    "read",
    "refine",
    "residual",
    "shape",
    "solve",
    "transform",
    "untangle",
]


def __getattr__(name: str) -> Any:
    if name not in ("library", "plot"):  # imported on first use
        raise AttributeError(f"module 'fem' has no attribute {name!r}")
    return importlib.import_module(f"fem.{name}")
