"""Turn what a user or a file gives into the checked, read-only arrays of a mesh."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fem.basis import cell
from fem.mesh.geometry import orientations
from fem.mesh.labels import Labels
from fem.mesh.regions import Blocks, Group, nodes_in, of_dim, starts
from fem.mesh.topology import first_of_each, match_rows

_MOST_FOLDED = 0.05  # more than this share points to a wrong node order


def frozen(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array


def listing(items: Any, most: int = 8) -> str:
    """The first few items, for a message."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + rest


def checked_points(points: Any) -> np.ndarray:
    points = np.array(points, dtype=float, order="C")
    if points.ndim == 1:
        points = points[:, None]
    if points.ndim != 2 or not 1 <= points.shape[1] <= 3 or not len(points):
        raise ValueError(
            f"points need one row for each node and 1 to 3 columns, not shape {points.shape}"
        )
    if not np.abs(points).max() < 1e50:
        bad = np.flatnonzero(~(np.abs(points) < 1e50).all(axis=1))
        raise ValueError(f"the position of node {listing(bad)} is not finite, or is beyond 1e50")
    return frozen(points)


def checked_indices(indices: Any, count: int, what: str, noun: str = "node") -> np.ndarray:
    """Whole numbers from 0 up to `count`."""
    indices = np.asarray(indices)
    if not indices.size:
        return indices.astype(np.int32)
    if indices.dtype.kind not in "iu":
        raise TypeError(f"{what} must hold {noun} indices as integers, not as {indices.dtype}")
    if indices.min() < 0 or indices.max() >= count:
        place = np.argwhere(np.atleast_1d((indices < 0) | (indices >= count)))[0]
        row = f" in row {place[0]}" if indices.ndim > 1 else ""
        raise ValueError(
            f"{what} names {noun} {np.atleast_1d(indices)[tuple(place)]}{row}, which is out of"
            f" range: the {noun}s are numbered from 0 to {count - 1}"
        )
    return indices


def checked_choice(chosen: Any, count: int, what: str, noun: str = "node") -> np.ndarray:
    """Sorted distinct indices, from indices or a boolean mask."""
    chosen = np.asarray(sorted(chosen) if isinstance(chosen, set | frozenset) else chosen)
    if chosen.dtype != bool:
        return nodes_in([checked_indices(chosen, count, what, noun).ravel()])
    if chosen.shape != (count,):
        raise ValueError(f"{what} is a mask of shape {chosen.shape}, but there are {count} {noun}s")
    return np.flatnonzero(chosen)


def checked_blocks(blocks: Any, points: np.ndarray, what: str = "") -> Blocks:
    """Private int32 copies of the blocks that hold any cells."""
    if not isinstance(blocks, Mapping):
        raise TypeError('cells are a dict from type to connectivity, such as {"tetra": array}')
    result = {}
    for name, rows in blocks.items():
        kind = cell(name)
        rows = checked_indices(rows, len(points), f"the {name} connectivity{what}")
        if not rows.size:
            continue
        if rows.ndim != 2 or rows.shape[1] != len(kind.parents):
            raise ValueError(
                f"the {name} connectivity{what} needs shape (cells, {len(kind.parents)}),"
                f" not {rows.shape}"
            )
        if kind.dim > points.shape[1]:
            raise ValueError(f"{name} cells need {kind.dim} coordinates, not {points.shape[1]}")
        result[kind.name] = np.array(rows, dtype=np.int32, order="C")
    return result


def name_cells(numbers: np.ndarray, labels: Labels | None) -> str:
    own = "" if labels is None else f" (labelled {listing(labels[numbers[:8]])} in the file)"
    return f"cell {listing(numbers)}{own}"


def turn_upright(
    points: np.ndarray, blocks: Blocks, labels: Labels | None, lenient: bool
) -> np.ndarray:
    """Mirror the wholly inverted cells in place, and refuse tangled ones.

    Mesh generators leave a few curved cells that fold over near an edge, though their corners and
    centres are sound. If `lenient`, those are kept, and their numbers returned.
    """
    kept = []
    for (name, rows), start in zip(blocks.items(), starts(blocks).values()):
        kind, signs = cell(name), orientations(points, name, rows)
        bad = np.flatnonzero(signs == 0)
        if lenient and kind.order == 2 and 0 < len(bad) <= _MOST_FOLDED * len(rows):
            straight = orientations(points, kind.shape, rows[bad, : kind.corners])
            centre = orientations(points, name, rows[bad], centre_only=True)
            signs[bad] = straight * (straight == centre)
        if not signs.all():
            bad = np.flatnonzero(signs == 0)
            place = np.array2string(points[rows[bad[0]]].mean(axis=0), precision=4)
            curved = " (in Gmsh, with Mesh.HighOrderOptimize = 1)" if kind.order == 2 else ""
            raise ValueError(
                f"{name} {name_cells(start + bad, labels)}: tangled or of zero size, as the"
                f" Jacobian vanishes or changes sign; the first lies at {place}. Check the order"
                f" of the nodes, or mesh that place again{curved}"
            )
        inverted = np.flatnonzero(signs < 0)
        rows[inverted] = rows[inverted][:, kind.mirror]
        kept.append(start + bad)
    return np.concatenate(kept)


def checked_group(name: str, given: Any, points: np.ndarray, cells: Blocks) -> Group:
    """A set from a `Group`, from {type: connectivity}, or from node indices or a mask."""
    what = f"the set {name!r}"
    if not isinstance(given, Group):
        given = Group(lower=dict(given)) if isinstance(given, Mapping) else Group(nodes=given)
    nodes, numbers = given.nodes, [] if given.cells is None else [given.cells]
    if nodes is not None:
        nodes = frozen(checked_choice(nodes, len(points), what))
    count = sum(map(len, cells.values()))
    numbers = [checked_choice(some, count, what, "cell") for some in numbers]
    lower = checked_blocks(given.lower, points, f" of {what}")
    for dim in range(cell(next(iter(cells))).dim, 4):
        for kind, rows in of_dim(lower, dim).items():
            found = match_rows(rows, cells.get(kind, rows[:0]))[0]
            if found.min() < 0:
                raise ValueError(f"row {found.argmin()} of {what} is not a {kind} of the mesh")
            numbers.append(starts(cells)[kind] + found)
            del lower[kind]
    for kind, rows in lower.items():
        lower[kind] = frozen(rows[first_of_each(rows[:, : cell(kind).corners])])
    chosen = nodes_in(numbers)
    return Group(nodes, frozen(chosen) if len(chosen) else None, lower)
