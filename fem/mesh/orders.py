"""Add or drop the second-order nodes of cells."""

from collections.abc import Mapping

import numpy as np

from fem.basis import CellType, cell, cell_of
from fem.mesh.regions import Blocks, join
from fem.mesh.topology import distinct


def change_order(
    points: np.ndarray, all_blocks: list[Mapping[str, np.ndarray]], order: int, serendipity: bool
) -> tuple[np.ndarray, list[list[tuple[str, np.ndarray]]]]:
    """New points (the old ones first) and each block as cells of the new order.

    Nodes that a cell already has are kept, and cells that share corners share the nodes between.
    """
    blocks = [(cell(name), rows) for some in all_blocks for name, rows in some.items()]
    targets = [cell_of(old.shape, order, serendipity) for old, _ in blocks]
    results = []
    for (_, rows), new in zip(blocks, targets):
        result = np.full((len(rows), len(new.parents)), -1, np.int32)
        result[:, : rows.shape[1]] = rows[:, : len(new.parents)]
        results.append(result)
    added = [points]
    for parents in (2, 4, 8):
        # Each slot is one column of one block, whose nodes lie between this many corners.
        slots = [
            (old, new, result, column)
            for (old, _), new, result in zip(blocks, targets, results)
            for column, corners in enumerate(new.parents)
            if len(corners) == parents
        ]
        if slots:
            added += _fill(points, slots, sum(map(len, added)))
    changed = iter(zip((new.name for new in targets), results))
    return np.concatenate(added), [[next(changed) for _ in some] for some in all_blocks]


def _fill(
    points: np.ndarray, slots: list[tuple[CellType, CellType, np.ndarray, int]], count: int
) -> list[np.ndarray]:
    """Number the missing nodes of the slots from `count` on, and return their positions."""
    corners = np.concatenate([rows[:, new.parents[column]] for _, new, rows, column in slots])
    first, entity = distinct(corners)
    corners = corners[first]
    collapsed = (corners == corners[:, :1]).all(axis=1)
    node = np.where(collapsed, corners[:, 0], -1).astype(np.int32)
    entities = np.split(entity, np.cumsum([len(slot[2]) for slot in slots])[:-1])
    for (old, _, rows, column), some in zip(slots, entities):
        if column < len(old.parents):
            node[some] = rows[:, column]
    missing = node < 0
    node[missing] = count + np.arange(missing.sum())
    positions = np.empty((missing.sum(), points.shape[1]))
    # Curved cells go first, so that they place the nodes they share with straight ones.
    for (old, new, rows, column), some in sorted(
        zip(slots, entities), key=lambda s: -s[0][0].order
    ):
        if column >= len(old.parents):
            rows[:, column] = node[some]
            mine = np.flatnonzero(missing[some])
            missing[some[mine]] = False
            weights = old.basis.tabulate(new.nodes[[column]], 0)[0][0]
            used = np.flatnonzero(weights)
            X = points[rows[mine[:, None], used]]
            # Summing offsets keeps a node exactly on a plane that holds its parents.
            positions[rows[mine, column] - count] = X[:, 0] + weights[used] @ (X - X[:, :1])
    return [positions]


def spread_nodes(nodes: np.ndarray, blocks: Blocks, size: int) -> np.ndarray:
    """The nodes, with every node of the blocks that lies between only them."""
    within = np.zeros(size, bool)
    within[nodes] = True
    found = [("", nodes)]
    for name, rows in blocks.items():
        kind = cell(name)
        inside = within[rows[:, : kind.corners]]
        touching = inside.any(axis=1)
        rows, inside = rows[touching], inside[touching]
        for column in range(kind.corners, len(kind.parents)):
            found.append(("", rows[inside[:, kind.parents[column]].all(axis=1), column]))
    return join(found).get("", nodes)
