"""VTU files and time series that ParaView opens."""

import base64
import html
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from fem.io.results import Cells, Fields, prepare

_HEAD = '<?xml version="1.0" encoding="UTF-8"?>\n<VTKFile type="{}" version="1.0"'
_HEAD += ' byte_order="LittleEndian" header_type="UInt64">\n'


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        with partial.open("xb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _with_suffix(path: Any, suffix: str, what: str) -> Path:
    path = Path(path).expanduser()
    if path.suffix.lower() != suffix:
        raise ValueError(f"{what} is written to a {suffix} file, not to {str(path)!r}")
    return path


def write_vtu(
    path: Any, points: Any, cells: Cells, point_data: Fields = None, cell_data: Fields = None
) -> None:
    """Write blocks of cells with fields on nodes and on cells (which run through all blocks)."""
    path = _with_suffix(path, ".vtu", "a result")
    results = prepare(points, cells, point_data, cell_data)
    types = results.types()
    sections = {
        "Points": {"Points": results.points},
        "Cells": {
            "connectivity": results.connectivity(),
            "offsets": np.cumsum(results.sizes()),
            "types": types,
        },
        "PointData": results.point_data,
        "CellData": results.cell_data,
    }
    with replacing(path) as file:
        piece = f'<Piece NumberOfPoints="{len(results.points)}" NumberOfCells="{len(types)}">'
        file.write(f"{_HEAD.format('UnstructuredGrid')}<UnstructuredGrid>\n{piece}\n".encode())
        for section, arrays in sections.items():
            file.write(f"<{section}>\n".encode())
            for name, values in arrays.items():
                _write_array(file, name, values)
            file.write(f"</{section}>\n".encode())
        file.write(b"</Piece>\n</UnstructuredGrid>\n</VTKFile>\n")


def _write_array(file: BinaryIO, name: str, values: np.ndarray) -> None:
    kind = {"f": "Float", "i": "Int", "u": "UInt"}[values.dtype.kind] + str(8 * values.itemsize)
    width = f' NumberOfComponents="{values.shape[1]}"' if values.ndim > 1 else ""
    tag = f'<DataArray type="{kind}" Name="{html.escape(name)}"{width} format="binary">'
    data = values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes()
    size = len(data).to_bytes(8, "little")
    file.writelines([tag.encode(), base64.b64encode(size + data), b"</DataArray>\n"])


class TimeSeries:
    """A `.pvd` file and a folder of `.vtu` steps beside it, complete after every `add`."""

    def __init__(self, path: Any):
        self.path = _with_suffix(path, ".pvd", "a time series").absolute()
        self.times: list[float] = []
        self._entries: list[str] = []

    def keep(self, until: float) -> None:
        """Begin with the steps up to this time that an earlier run left in the file."""
        from xml.etree import ElementTree

        steps = ElementTree.parse(self.path).iter("DataSet") if self.path.exists() else ()
        for step in steps:
            if (t := float(step.attrib["timestep"])) <= until:
                self._enter(t, step.attrib["file"])

    def _enter(self, t: float, step: str) -> None:
        self.times.append(t)
        self._entries.append(f'<DataSet timestep="{t!r}" part="0" file="{html.escape(step)}"/>\n')

    def add(
        self,
        t: float,
        points: Any,
        cells: Cells,
        point_data: Fields = None,
        cell_data: Fields = None,
    ) -> None:
        """Write the step at time `t`, which must be later than the last."""
        t = float(t)
        if not math.isfinite(t) or (self.times and t <= self.times[-1]):
            raise ValueError(
                f"times must be finite and increase, since ParaView sorts steps by them, but {t}"
                f" follows {self.times[-1:]}; for a path that turns back, use the step's number"
            )
        step = f"{self.path.stem}_steps/{len(self.times):05}.vtu"
        write_vtu(self.path.parent / step, points, cells, point_data, cell_data)
        self._enter(t, step)
        with replacing(self.path) as file:
            body = f"<Collection>\n{''.join(self._entries)}</Collection>\n</VTKFile>\n"
            file.write((_HEAD.format("Collection") + body).encode())
