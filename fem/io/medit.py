"""Medit's text format, as Mmg, FreeFEM and TetGen write it. Reference numbers become sets."""

import re
from pathlib import Path

import numpy as np

from fem.basis import cell
from fem.io.draft import Draft, split_by
from fem.io.errors import EXPORT_AGAIN, quoted, refusal
from fem.io.numbers import Words

_TYPES = {
    "edges": "line",
    "edgesp2": "line3",
    "triangles": "triangle",
    "trianglesp2": "triangle6",
    "quadrilaterals": "quad",
    "quadrilateralsq2": "quad9",
    "tetrahedra": "tetra",
    "tetrahedrap2": "tetra10",
    "prisms": "wedge",
    "pentahedra": "wedge",
    "pyramids": "pyramid",
    "hexahedra": "hexahedron",
    "hexaedra": "hexahedron",
}
_KEYWORD = re.compile(rb"\n[ \t]*([A-Za-z]\w*)")
_OTHER_CELLS = re.compile(r".*([pq][2-9]|ordering)|poly.*")


def read(path: Path) -> Draft:
    data = re.sub(rb"#[^\n]*", b"", path.read_bytes().removeprefix(b"\xef\xbb\xbf"))
    # Searching from a newline is quick; the extra one moves each match onto its place in `data`.
    keywords = list(_KEYWORD.finditer(b"\n" + data))
    if not keywords or keywords[0][1].lower() != b"meshversionformatted":
        cause = "it does not start with MeshVersionFormatted, so it is not a Medit mesh"
        raise refusal(path, f"{cause}; export it as Medit, Gmsh or VTU")
    draft, dim = Draft(path), 3
    for keyword, stop in zip(keywords, [*(k.start() for k in keywords[1:]), len(data)]):
        word = keyword[1].decode().lower()
        if word not in ("dimension", "vertices", *_TYPES):
            if _OTHER_CELLS.fullmatch(word):
                raise refusal(path, f"{quoted(keyword[1])} is not supported; export linear cells")
            continue
        words = Words(path, data, keyword.end() - 1, stop, float if word == "vertices" else int)
        count = int(words.take("i8", 1)[0])
        if word == "dimension":
            dim = count
            if dim not in (1, 2, 3):
                raise words.error(f"the dimension is {dim}")
        elif word == "vertices":
            rows = words.take("f8", count * (dim + 1)).reshape(-1, dim + 1)
            draft.add_nodes(rows[:, :dim], draft.node_count + np.arange(1, count + 1))
        else:
            width = len(cell(_TYPES[word]).parents) + 1
            rows = words.take("i8", count * width).reshape(-1, width)
            labels = draft.element_count + np.arange(1, count + 1)
            numbers = draft.add_elements(_TYPES[word], rows[:, :-1] - 1, labels)
            for tag, members in split_by(rows[:, -1], numbers):
                draft.element_sets[str(tag)].append(members)
        words.finish()
    if not any(keyword[1].lower() == b"end" for keyword in keywords) and not data.endswith(b"\n"):
        raise refusal(path, f"the last line is incomplete; {EXPORT_AGAIN}", data.count(b"\n") + 1)
    return draft
