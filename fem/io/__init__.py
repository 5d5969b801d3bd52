"""Mesh files in, results out."""

from fem.io.convert import from_meshio, to_meshio, to_pyvista
from fem.io.errors import MeshFileError
from fem.io.reading import read
from fem.io.writing import TimeSeries, write_vtu

__all__ = [
    "MeshFileError",
    "TimeSeries",
    "from_meshio",
    "read",
    "to_meshio",
    "to_pyvista",
    "write_vtu",
]
