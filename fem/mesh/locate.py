"""Find the cell that holds a point, and the point's reference coordinates in it."""

from collections.abc import Iterator, Mapping

import numpy as np

from fem.basis import cell
from fem.basis.shapes import clamp
from fem.mesh.regions import starts

TOLERANCE = 1e-3  # how far outside a cell a point may lie, as a fraction of the cell's size
_PAIRS = 40_000


class Locator:
    """Bounding boxes propose cells; Newton's method on each cell's map decides."""

    def __init__(self, points: np.ndarray, blocks: Mapping[str, np.ndarray]):
        self._points, self._blocks = points, blocks
        self._boxes = {name: _boxes(points, name, nodes) for name, nodes in blocks.items()}

    def search(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Cell numbers (-1 for a point outside) and reference coordinates."""
        numbers = np.full(len(targets), -1)
        xi = np.zeros((len(targets), cell(next(iter(self._blocks))).dim))
        best = np.full(len(targets), TOLERANCE)
        for (name, nodes), start in zip(self._blocks.items(), starts(self._blocks).values()):
            for target, row in _candidates(targets, *self._boxes[name]):
                found, gap = _invert(name, self._points[nodes[row]], targets[target])
                order = np.lexsort((gap, target))
                nearest = order[np.unique(target[order], return_index=True)[1]]
                nearest = nearest[gap[nearest] < best[target[nearest]]]
                won = target[nearest]
                numbers[won], xi[won] = start + row[nearest], found[nearest]
                best[won] = gap[nearest]
        return numbers, xi


def _boxes(points: np.ndarray, name: str, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lower and upper bounds (space, cell), wide enough for curved cells."""
    kind = cell(name)
    low, high = np.empty((2, points.shape[1], len(nodes)))
    for start in range(0, len(nodes), _PAIRS):
        chunk = slice(start, start + _PAIRS)
        X = points.take(nodes[chunk].T, axis=0)
        lower, upper = X.min(axis=0), X.max(axis=0)
        pad = TOLERANCE * np.linalg.norm(upper - lower, axis=1, keepdims=True)
        if kind.order > 1:
            straight = np.tensordot(
                cell(kind.shape).basis.tabulate(kind.nodes, 0)[0], X[: kind.corners], 1
            )
            pad = pad + 3 * np.abs(X - straight).max(axis=0)
        low[:, chunk], high[:, chunk] = (lower - pad).T, (upper + pad).T
    return low, high


def _candidates(
    targets: np.ndarray, low: np.ndarray, high: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of (target, cell) with the target in the cell's box, by halving the targets."""
    pending = [(np.arange(len(targets)), np.arange(low.shape[1]))] if len(targets) else []
    batch: list[np.ndarray] = []
    held = 0
    while pending:
        some, rows = pending.pop()
        X = targets[some]
        for axis, (least, most) in enumerate(zip(X.min(axis=0), X.max(axis=0))):
            rows = rows[(low[axis][rows] <= most) & (high[axis][rows] >= least)]
        if len(some) > 1 and len(some) * len(rows) > _PAIRS:
            order = np.argsort(X[:, np.ptp(X, axis=0).argmax()])
            pending += [(half, rows) for half in np.array_split(some[order], 2)]
            continue
        inside = np.ones((len(some), len(rows)), bool)
        for x, lower, upper in zip(X.T[:, :, None], low, high):
            inside &= (lower[rows] <= x) & (x <= upper[rows])
        i, j = np.divmod(np.flatnonzero(inside), len(rows))
        batch.append(np.stack([some[i], rows[j]]))
        held += len(i)
        if held > _PAIRS or (held and not pending):
            target, row = np.hstack(batch)
            yield target, row
            batch, held = [], 0


def _invert(name: str, X: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nearest reference point found in each cell, and its distance over the cell's size."""
    kind = cell(name)
    size = np.linalg.norm(np.ptp(X, axis=1), axis=1)
    size[size == 0] = 1
    X = (X - targets[:, None]) / size[:, None, None]
    xi = np.tile(kind.nodes[: kind.corners].mean(axis=0), (len(X), 1))
    active = np.arange(len(X) if kind.dim else 0)
    for _ in range(30):
        if not len(active):
            break
        N, dN = kind.basis.tabulate(xi[active])
        Jt = dN.mT @ X[active]
        metric = Jt @ Jt.mT
        metric += np.eye(kind.dim) * (1e-15 * np.einsum("cii->c", metric) + 1e-30)[:, None, None]
        step = np.linalg.solve(metric, Jt @ (N[:, None] @ X[active]).mT)[..., 0]
        moved = clamp(kind.shape, xi[active] - step)
        change = np.abs(moved - xi[active]).max(axis=1)
        xi[active] = moved
        active = active[change > np.maximum(1e-12, 1e-3 * np.abs(step).max(axis=1))]
    N = kind.basis.tabulate(xi, 0)[0]
    return xi, np.linalg.norm((N[:, None] @ X)[:, 0], axis=1)
