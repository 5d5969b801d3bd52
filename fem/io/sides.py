"""Faces that a file names by element and side number."""

from fem.basis import cell

# The corners of sides 1, 2, 3... in each program's manual.
_PLANE = {"line": "0 1", "triangle": "01 12 20", "quad": "01 12 23 30"}
ABAQUS = _PLANE | {
    "tetra": "012 013 123 023",
    "hexahedron": "0123 4567 0145 1256 2367 0347",
    "wedge": "012 345 0134 1245 0235",
    "pyramid": "0123 014 124 234 034",
}
EXODUS = _PLANE | {
    "tetra": "013 123 023 012",
    "hexahedron": "0145 1256 2367 0347 0123 4567",
    "wedge": "0134 1245 0235 012 345",
    "pyramid": "014 124 234 034 0123",
}


def side_of(convention: dict[str, str], name: str, number: int) -> tuple | None:
    """The type and local nodes of a cell's side (counted from 1), if it has that side."""
    kind = cell(name)
    listed = convention.get(kind.shape, "").split()
    if not 1 <= number <= len(listed):
        return None
    corners = set(map(int, listed[number - 1]))
    return next(face for face in kind.faces if set(face[1][: cell(face[0]).corners]) == corners)
