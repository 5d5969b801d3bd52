"""The shapes behind Abaqus's and CalculiX's element names."""

import re
from functools import cache

import numpy as np

from fem.basis import CELL_NAMES, cell
from fem.io.draft import node_order

_FAMILIES = (  # a pattern whose group is the number of nodes, and the dimension
    (r"(?:DCC|DC|AC|EMC|Q?E?C|COH|GK|F|FC|Q)3D(\d+)[A-Z]*", 3),
    (r"(?:SC|CSS)(\d+)[A-Z]*", 3),
    (r"(?:CPEG?|CPS|CG?AX|D?CAX|DCCAX|ACAX|COHAX|(?:DCC|DC|AC|EMC|COH)2D)(\d+)[A-Z]*", 2),
    (r"(?:D?S|STRI|M3D|SFM3D|R3D)(\d)[A-Z]*5?", 2),
    (r"(?:T[23]D|R2D|RB[23]D|RAX|DCC?1D|AC1D|FRAME[23]D)(\d)[A-Z]*", 1),
)
_BY_ORDER = r"(?:(?:B|PIPE|ELBOW)[23]|D?SAX|MG?AX|SFMG?AX)([123])[A-Z]*"  # 2 is quadratic
_POINTS = r"MASS|ROTARYI|SPRING1|DASHPOT1|DCOUP[23]D|HEATCAP"
_LINKS = r"SPRING[2A]|DASHPOT[2A]|CONN[23]D2|GAP(?:UNI|CYL|SPHER)T?|JOINTC|FRAME[23]D"
_BY_SIZE = {(cell(name).dim, len(cell(name).parents)): name for name in CELL_NAMES}
_BRICK = "01 12 23 30 45 56 67 74 04 15 26 37 01234567 0123 4567 0145 1256 2367 0347"


@cache
def cell_name(element_type: str) -> str | None:
    element_type = element_type.upper()
    if re.fullmatch(_POINTS, element_type):
        return "vertex"
    if re.fullmatch(_LINKS, element_type):
        return "line"
    if found := re.fullmatch(_BY_ORDER, element_type):
        return "line3" if found[1] == "2" else "line"
    for pattern, dim in _FAMILIES:
        if found := re.fullmatch(pattern, element_type):
            return _BY_SIZE.get((dim, int(found[1][:3])))
    return None


def in_vtk_order(name: str, rows: np.ndarray) -> np.ndarray:
    if name == "line3":  # end, middle, end
        return rows[:, [0, 2, 1]]
    return rows[:, node_order(name, _BRICK)] if name == "hexahedron27" else rows


def is_shell(element_type: str) -> bool:
    return bool(re.match(r"D?S\d|STRI|M3D|SFM3D|R3D", element_type, re.IGNORECASE))
