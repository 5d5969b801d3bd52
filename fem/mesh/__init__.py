"""Meshes, their named sets, selections from them, and tools that make new ones."""

from fem.mesh.boxes import box
from fem.mesh.mesh import Mesh
from fem.mesh.pointwise import at_each
from fem.mesh.refinement import refine
from fem.mesh.regions import Group, Region, cells, edges, faces
from fem.mesh.tools import extrude, merge, transform, untangle

__all__ = [
    "Group",
    "Mesh",
    "Region",
    "at_each",
    "box",
    "cells",
    "edges",
    "extrude",
    "faces",
    "merge",
    "refine",
    "transform",
    "untangle",
]
