"""Faces, edges and their owners, found by sorting one exact integer key for each."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fem.basis import cell
from fem.mesh.regions import Blocks, join, starts


def row_keys(rows: np.ndarray) -> np.ndarray:
    """Integers that are equal exactly where rows hold the same nodes, in any order."""
    columns = [np.ascontiguousarray(column) for column in rows.T]
    for last in range(len(columns) - 1, 0, -1):  # sorting by columns beats sorting short rows
        for i in range(last):
            a, b = columns[i : i + 2]
            columns[i : i + 2] = np.minimum(a, b), np.maximum(a, b)
    base = int(columns[-1].max(initial=0)) + 1
    keys, bound = columns[0].astype(np.int64), base
    for column in columns[1:]:
        if bound * base >= 2**63:
            distinct, keys = np.unique(keys, return_inverse=True)
            bound = len(distinct)
        keys *= base
        keys += column
        bound *= base
    return keys


def distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each set of nodes, and for each row which of those sets it has."""
    keys, bits = row_keys(rows), len(rows).bit_length()
    if int(keys.max(initial=0)).bit_length() + bits < 64:
        # Sorting keys with their positions attached is several times faster than argsort.
        keys <<= bits
        keys += np.arange(len(keys))
        keys.sort()
        order = keys & ((1 << bits) - 1)
        keys >>= bits
    else:
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
    new = np.ones(len(keys), bool)
    new[1:] = keys[1:] != keys[:-1]
    which = np.empty(len(keys), np.int32)
    which[order] = np.cumsum(new, dtype=np.int32) - 1
    return order[new], which


def first_of_each(rows: np.ndarray) -> np.ndarray:
    """Ascending indices of the rows that do not repeat an earlier row's nodes."""
    return np.sort(distinct(rows)[0])


def match_rows(rows: np.ndarray, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the first of `among` with the same nodes (or -1), and how many there are."""
    keys = row_keys(np.concatenate([rows, among]))
    wanted, known = keys[: len(rows)], keys[len(rows) :]
    order = np.argsort(known, kind="stable")
    known = known[order]
    first = np.searchsorted(known, wanted)
    count = np.searchsorted(known, wanted, side="right") - first
    return np.where(count > 0, np.append(order, -1)[first], -1), count


@dataclass(frozen=True)
class Sides:
    """Faces or edges by type, each with the cell behind it and its local number there."""

    rows: Blocks
    owners: dict[str, np.ndarray]
    local: dict[str, np.ndarray]


def sides(blocks: Mapping[str, np.ndarray], kind: str, within: np.ndarray | None = None) -> Sides:
    """The "faces" or "edges" of every cell, or those with all their nodes in the mask `within`."""
    rows, owners, local = [], [], []
    for (name, nodes), start in zip(blocks.items(), starts(blocks).values()):
        numbers = np.arange(start, start + len(nodes), dtype=np.int32)
        if within is not None:
            inside = within[nodes]
            touching = np.zeros(len(nodes), bool)
            for column in inside.T[: cell(name).corners]:
                touching |= column
            nodes, numbers, inside = nodes[touching], numbers[touching], inside[touching]
        for number, (side, columns) in enumerate(getattr(cell(name), kind)):
            chosen = slice(None) if within is None else inside[:, columns].all(axis=1)
            rows.append((side, nodes[chosen].take(columns, axis=1)))
            owners.append((side, numbers[chosen]))
            local.append((side, np.full(len(numbers[chosen]), number, np.int8)))
    return Sides(join(rows), join(owners), join(local))


def outer_sides(blocks: Mapping[str, np.ndarray], within: np.ndarray | None = None) -> Sides:
    """The faces that belong to one cell only, oriented outward."""
    found = sides(blocks, "faces", within)
    outer = {}
    for shape in dict.fromkeys(cell(name).shape for name in found.rows):
        # Cells of different orders may meet, so faces are compared by their corners.
        alike = {name: rows for name, rows in found.rows.items() if cell(name).shape == shape}
        corners = join((shape, rows[:, : cell(shape).corners]) for rows in alike.values())
        alone = _occurs_once(row_keys(corners[shape]))
        for (name, rows), start in zip(alike.items(), starts(alike).values()):
            outer[name] = np.flatnonzero(alone[start : start + len(rows)])
    parts = found.rows, found.owners, found.local
    return Sides(*(join((name, part[name][outer[name]]) for name in outer) for part in parts))


def boundary(blocks: Mapping[str, np.ndarray], within: np.ndarray | None = None) -> Blocks:
    return outer_sides(blocks, within).rows


def _occurs_once(keys: np.ndarray) -> np.ndarray:
    ordered = np.sort(keys)
    differs = np.concatenate([[True], ordered[1:] != ordered[:-1], [True]])
    single = ordered[differs[1:] & differs[:-1]]
    # A table of remainders rules out most keys before the slower exact search.
    prime = 4_194_301 if len(keys) > 100_000 else 4093
    possible = np.zeros(prime, bool)
    possible[single % prime] = True
    once = possible[keys % prime]
    once[once] = np.isin(keys[once], single)
    return once


def distinct_edges(blocks: Mapping[str, np.ndarray], within: np.ndarray) -> Blocks:
    found = sides(blocks, "edges", within).rows
    return {name: rows[first_of_each(rows[:, :2])] for name, rows in found.items()}


def mask_of(size: int, *indices: np.ndarray) -> np.ndarray:
    mask = np.zeros(size, bool)
    for some in indices:
        mask[some] = True
    return mask
