"""Choose a reader by a file's suffix, and turn every failure into a clear refusal."""

import importlib
import os
from pathlib import Path
from typing import Any

import numpy as np

from fem.io import convert
from fem.io.draft import Draft
from fem.io.errors import EXPORT_AGAIN, MeshFileError, refusal
from fem.mesh import Mesh

_READERS = {
    "gmsh": ".msh .msh2 .msh22 .msh4 .msh41",
    "abaqus": ".inp",
    "nastran": ".bdf .nas .fem .dat .blk",
    "exodus": ".e .exo .ex2 .exii .g .gen",
    "med": ".med .rmed .mmed",
    "vtu": ".vtu",
    "xdmf": ".xdmf .xmf",
    "medit": ".mesh",
    "vtk": ".vtk",
    "convert": ".meshb .stl .obj .off .ply",
}
_SUFFIXES = {suffix: module for module, suffixes in _READERS.items() for suffix in suffixes.split()}
_ENTITIES = ("points", "curves", "surfaces", "volumes")


def read(path: Any, dim: int | None = None, *, cell_dim: int | None = None) -> Mesh:
    """The mesh in a file (or in a `meshio.Mesh`), with its nodes in the file's order.

    A flat mesh has two coordinates unless `dim` says otherwise. `cell_dim` states the dimension
    that the cells should have. A file is read right, or refused with a `MeshFileError`.
    """
    if dim not in (None, 1, 2, 3):
        raise ValueError(f"dim is 1, 2 or 3, not {dim!r}")
    if hasattr(path, "cells_dict") and hasattr(path, "cell_sets"):
        return convert.from_meshio(path, dim)
    path = Path(os.fsdecode(path)).expanduser()
    draft = _draft(path)
    found = draft.cell_dim()
    if cell_dim is not None and found != cell_dim:
        raise refusal(path, f"its cells have dimension {found}, but cell_dim is {cell_dim}")
    if cell_dim is None and draft.unmeshed > found and draft.element_count:
        missing = _ENTITIES[draft.unmeshed]
        raise refusal(
            path,
            f"the geometry has {missing}, but the file has no cells in them: Gmsh saves only what"
            f" is in a physical group. Put the {missing} in one (Physical"
            f" {missing[:-1].title()}) and mesh them, or pass cell_dim={found} if a mesh of"
            f" {_ENTITIES[found]} is what you mean",
        )
    return draft.finish(dim)


def _draft(path: Path) -> Draft:
    size = path.stat().st_size  # a missing file is an ordinary FileNotFoundError
    if not path.is_file():
        raise refusal(path, "this is not a file; give the path of the mesh file itself")
    if path.suffix.lower() not in _SUFFIXES:
        cause = f"the suffix {path.suffix!r} is not that of a known mesh format"
        raise refusal(path, f"{cause}; use one of {' '.join(_SUFFIXES)}")
    if not size:
        raise refusal(path, "the file is empty; export the mesh again")
    with path.open("rb") as file:
        head = file.read(64)
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise refusal(path, "the file is saved as UTF-16 or UTF-32; save it as UTF-8")
    if head.startswith(b"version https://git-lfs"):
        raise refusal(path, "this is a Git LFS pointer, not the mesh; run `git lfs pull`")
    module = _SUFFIXES[path.suffix.lower()]
    if module in ("gmsh", "medit", "vtk") and b"\r" in head[:-1] and b"\n" not in head:
        raise refusal(path, "its lines end in a bare carriage return; save it with LF or CRLF")
    try:
        with np.errstate(all="ignore"):  # what is not finite is refused later
            return importlib.import_module(f"fem.io.{module}").read(path)
    except (MeshFileError, ImportError):
        raise
    except Exception as error:  # libraries report damage in many ways
        cause = f"it cannot be read as {path.suffix} ({type(error).__name__}: {str(error)[:200]})"
        raise refusal(path, f"{cause}; {EXPORT_AGAIN}") from error
