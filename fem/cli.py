"""The `fem` command."""

import argparse
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fem.io import read
from fem.mesh import Group, Mesh, Region
from fem.mesh.checks import name_cells
from fem.mesh.regions import of_dim

_MEASURES = ("", "length", "area", "volume")


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="fem", description="Look into mesh files.")
    commands = parser.add_subparsers(dest="command", required=True)
    info = commands.add_parser("info", help="list a mesh's cells, sets and quality")
    info.add_argument("file")
    info.add_argument("--cell-dim", type=int, help="the dimension that the cells should have")
    options = parser.parse_args(arguments)
    try:
        mesh = read(options.file, cell_dim=options.cell_dim)
    except (ValueError, OSError, ImportError) as error:
        print(f"fem: {error}", file=sys.stderr)
        return 1
    encoding = sys.stdout.encoding or "utf-8"
    print(summary(mesh).encode(encoding, "backslashreplace").decode(encoding))
    return 0


def summary(mesh: Mesh) -> str:
    """What to know of a mesh before writing `on=`."""
    unused = len(mesh.points) - len(mesh.select().nodes)
    quality = mesh.quality()
    worst = name_cells(np.array([quality.argmin()]), mesh.cell_labels)
    bounds = zip("xyz", *_tidy(np.array([mesh.points.min(axis=0), mesh.points.max(axis=0)]), 0))
    facts = {
        "nodes": f"{len(mesh.points):,} in {mesh.points.shape[1]}-D"
        + (f", {unused:,} of them in none of the cells" if unused else ""),
        "cells": _counts(mesh.cells),
        "lower cells": _counts(mesh.lower),
        "element types": _counts(mesh.element_types),
        "extent": ", ".join(f"{axis} {low:g} to {high:g}" for axis, low, high in bounds),
        _MEASURES[mesh.dim]: f"{mesh.measure():.7g}" if mesh.dim else "",
        "quality": f"median {np.median(quality):.2f}, worst {quality.min():.2f} in {worst}",
        "tangled": name_cells(mesh.tangled, mesh.cell_labels) if len(mesh.tangled) else "",
    }
    sets = [("on=", "holds", "size", "centre")]
    for name, group in mesh.sets.items():
        sets += _parts(mesh, name, group)
    if "boundary" not in mesh.sets and mesh.dim:
        sets += _parts(mesh, "boundary", Group(lower=mesh.skin()))
    return _table([row for row in facts.items() if row[1]]) + "\n\n" + _table(sets)


def _parts(mesh: Mesh, name: str, group: Group) -> list[tuple[str, str, str, str]]:
    """A row for each dimension that a set has, and one for its nodes."""
    regions = [Region(dim, of_dim(group.lower, dim)) for dim in range(mesh.dim)[::-1]]
    if group.cells is not None:
        regions.insert(0, mesh.region_of(group.cells))
    rows = []
    for region in filter(len, regions):
        size = f"{_MEASURES[region.dim]} {mesh.measure(region):.7g}" if region.dim else ""
        rows.append((_counts(region.cells), size, _centre(mesh, region.nodes)))
    if group.nodes is not None and len(group.nodes):
        rows.append((f"{len(group.nodes):,} nodes", "", _centre(mesh, group.nodes)))
    rows = rows or [("nothing", "", "")]
    return [("" if i else repr(name), *row) for i, row in enumerate(rows)]


def _centre(mesh: Mesh, nodes: np.ndarray) -> str:
    """The middle of the nodes' bounding box."""
    X = mesh.points[nodes]
    middle = _tidy((X.min(axis=0) + X.max(axis=0)) / 2, 1e-3 * np.ptp(X, axis=0))
    return ", ".join(f"{x:.4g}" for x in middle)


def _tidy(values: np.ndarray, noise: Any) -> np.ndarray:
    """Show as zero what is only rounding, or below `noise`."""
    return np.where(np.abs(values) <= 1e-12 * np.abs(values).max() + noise, 0, values)


def _counts(blocks: Mapping[str, np.ndarray]) -> str:
    return ", ".join(f"{len(rows):,} {name}" for name, rows in blocks.items())


def _table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
