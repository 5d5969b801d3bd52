"""Meshes, their named sets, and selections from them."""

from fem.mesh.boxes import box
from fem.mesh.mesh import Mesh
from fem.mesh.pointwise import at_each
from fem.mesh.regions import Group, Region, cells, edges, faces

__all__ = ["Group", "Mesh", "Region", "at_each", "box", "cells", "edges", "faces"]
