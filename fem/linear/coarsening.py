"""From one level of multigrid to the next: by aggregates, or from quadratic to linear cells."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fado.codegen import Builder, Register, run_parallel
from fem.linear.galerkin import triple_product
from fem.linear.singular import arbitrary
from fem.linear.tiles import (
    TileArguments,
    Tiles,
    add_up,
    compiled,
    padded,
    running_total,
    scaled_lines,
)
from fem.linear.vectors import dot

_STRONG = 0.02**2  # the squared norm of a tile, over the norms of its two diagonal tiles
_HUB = 20  # times the usual number of neighbours
_DEPENDENT = 1e-20  # what is left of a mode, squared, when the others have been taken out


@dataclass
class Level:
    """A matrix S A S, and what coarsening needs to know about its nodes."""

    A: Tiles
    scale: np.ndarray
    """S, which is zero for unknowns that do not count."""
    modes: np.ndarray
    """The motions of little energy, as (nodes, block, modes)."""
    points: np.ndarray
    order: np.ndarray
    """An order of the nodes that sweeps through the body."""

    def multiply(self, x: np.ndarray) -> np.ndarray:
        y = np.empty(len(x))
        run_parallel(self.A.products(self.scale * x, y))
        return self.scale * y

    def galerkin(self, P: Tiles, count: int) -> Tiles:
        return triple_product(P, self.A, self.scale, P, (count, count), smooth=False)


def sweep_order(points: np.ndarray) -> np.ndarray:
    """The points from one end of their longest axis to the other, ties broken by the others."""
    coordinates = np.ascontiguousarray(points.T)
    extents = np.ptp(coordinates, axis=1).astype(np.float32)
    return np.lexsort(coordinates[np.argsort(-extents, kind="stable")[::-1]]).astype(np.int32)


def _single(starts: np.ndarray, columns: np.ndarray, tiles: np.ndarray) -> Tiles:
    values = padded(tiles.size)
    values[:] = tiles.ravel()
    return Tiles(starts.astype(np.int64), columns.astype(np.int32), values, tiles.shape[1:])


def to_corners(level: Level, interpolation: sparse.csr_array) -> tuple[Tiles, Level]:
    """The prolongation from the corner nodes, and their level."""
    rows = np.repeat(np.arange(level.A.rows), np.diff(interpolation.indptr))
    columns, weights = interpolation.indices, interpolation.data
    corners, by_weight = np.zeros(interpolation.shape[1], int), np.argsort(weights, kind="stable")
    corners[columns[by_weight]] = rows[by_weight]
    scale = level.scale.reshape(level.A.rows, -1)
    ratios = scale[corners[columns]] / np.where(scale > 0, scale, np.inf)[rows]
    tiles = (weights[:, None] * ratios)[:, :, None] * np.eye(scale.shape[1])
    P, points = _single(interpolation.indptr, columns, tiles), level.points[corners]
    A, active = level.galerkin(P, len(corners)), np.sign(scale[corners]).ravel()
    return P, Level(A, active, level.modes[corners], points, sweep_order(points))


def aggregate(level: Level, inverses: np.ndarray) -> tuple[Tiles, Level] | None:
    """Smoothed aggregation, given the smoother's inverses. It uses up the level's modes."""
    A, (block, size) = level.A, level.modes.shape[1:]
    owner, found = np.full(A.rows, -1, np.int32), np.zeros(1, np.int64)
    compiled(_aggregate)(A.starts, A.columns, *_strengths(level), level.order, owner, found, A.rows)
    count, nodes = int(found[0]), np.flatnonzero(owner >= 0)
    if not 0 < count * size < 0.9 * np.count_nonzero(level.scale):
        return None
    sizes = np.bincount(owner[nodes])
    members, modes = nodes[np.argsort(owner[nodes], kind="stable")], np.zeros((count, size, size))
    compiled(_orthonormalise, block, size)(running_total(sizes), members, level.modes, modes, count)
    rough = _single(running_total(owner >= 0), owner[nodes], level.modes.astype(np.float32)[nodes])
    del level.modes  # memory peaks below

    damping = _damping(level, rough, inverses, count * size)
    # A node that touches very many others would make the coarse matrix dense, so it is left out.
    kept = np.diff(A.starts) <= _HUB * len(A.columns) / A.rows
    jacobi = _single(
        running_total(kept), np.flatnonzero(kept), inverses[kept] * np.float32(-damping)
    )
    P = triple_product(jacobi, A, level.scale, rough, (A.rows, count), smooth=True)
    del jacobi, rough

    points = np.column_stack([np.bincount(owner[nodes], x[nodes]) / sizes for x in level.points.T])
    active, order = np.sign(np.einsum("iaa->ia", modes)).ravel(), np.arange(count, dtype=np.int32)
    return P, Level(level.galerkin(P, count), active, modes, points, order)


def _strengths(level: Level) -> tuple[np.ndarray, np.ndarray]:
    """The squared norm of each tile, and the norm of each diagonal tile."""
    norms, measure = np.empty(len(level.A.columns), np.float32), compiled(_measure, level.A.tile[0])
    diagonal = np.zeros(level.A.rows, np.float32)
    arrays = *level.A.arrays, level.scale, norms, diagonal
    run_parallel([measure.bind(*arrays, *part) for part in level.A.shares()])
    return norms, diagonal


def _damping(level: Level, rough: Tiles, inverses: np.ndarray, size: int) -> float:
    """The step of Jacobi's method that takes the most energy out of a typical coarse function."""
    coarse, fine = padded(size), padded(len(level.scale))
    coarse[:] = arbitrary(size)
    run_parallel(rough.products(coarse, fine, "add"))
    force = level.multiply(fine)
    step = np.einsum("ica,ic->ia", inverses, force.reshape(len(inverses), -1)).ravel()
    curvature = dot(step, level.multiply(step))
    return dot(step, force) / curvature if curvature else 0.0


def _measure(block: int, k: Builder) -> None:
    A, scale = TileArguments(k, (block, block), np.float64), k.array(np.float64)
    norms, diagonal = k.array(np.float32), k.array(np.float32)
    with k.loop(k.integer(), k.integer()) as i:
        start, stop, lines_of = A.row(i)
        with k.loop(start, stop) as t:
            A.look_ahead(t)
            squares = [line * line for line in scaled_lines(lines_of(t), scale, i, A.columns[t])]
            norms[t] = square = add_up(squares).sum()
            with k.when(A.columns[t] == i):
                diagonal[i] = k.sqrt(square)


def _aggregate(k: Builder) -> None:
    """Nodes gather their strong neighbours, if all are free. The rest join their strongest."""
    starts, columns = k.array(np.int64), k.array(np.int32)
    norms, diagonal, order = k.array(np.float32), k.array(np.float32), k.array(np.int32)
    owner, found, count = k.array(np.int32), k.array(np.int64), k.integer()

    def strength(i: Register, t: Register) -> Register:
        return norms[t].astype(np.float64) / diagonal[i] / diagonal[columns[t]]

    with k.loop(0, count) as p, k.when(owner[order[p]] < 0):
        i = order[p]
        t, company = k.variable(starts[i]), k.variable(0)
        with k.repeat_while(lambda: (t.value < starts[i + 1]) & (company.value >= 0)):
            with k.when(strength(i, t.value) > _STRONG):
                company.value = k.select(owner[columns[t.value]] < 0, company.value + 1, -1)
            t.value += 1
        with k.when(company.value > 1):
            with k.loop(starts[i], starts[i + 1]) as u, k.when(strength(i, u) > _STRONG):
                owner[columns[u]] = found[0]
            found[0] += 1
    with k.loop(0, count) as i, k.when(owner[i] < 0):
        best = k.variable(_STRONG)
        with k.loop(starts[i], starts[i + 1]) as u:
            j, link = columns[u], strength(i, u)
            with k.when((owner[j] >= 0) & (link > best.value)):
                owner[i], best.value = -2 - owner[j], link  # marked, so that nothing joins it
    with k.loop(0, count) as i, k.when(owner[i] < -1):
        owner[i] = -2 - owner[i]


def _orthonormalise(block: int, size: int, k: Builder) -> None:
    """Gram-Schmidt on each aggregate's rows of the modes. The triangles are the coarse modes."""
    starts, members = k.array(np.int64), k.array(np.int64)
    modes, triangles = k.array(np.float64), k.array(np.float64)
    lanes = k.pack([float(c) for c in range(size)])
    with k.loop(0, k.integer()) as i, k.loop(0, size) as c:
        products, triangle = k.variable(lanes * 0.0), triangles.offset(i * size * size)
        with k.loop(starts[i], starts[i + 1]) as t:
            for a in range(block):
                line = modes.offset((members[t] * block + a) * size)
                products.value += line[c] * line.load(0, size)
        square, removed = products.value.lane(c), k.variable(0.0)
        with k.loop(0, c) as d:
            removed.value += triangle[d * size + c] * triangle[d * size + c]
        inverse = k.select(square > _DEPENDENT * removed.value, 1 / k.sqrt(square), 0.0)
        shares = k.select(lanes >= c, products.value * inverse, 0.0)
        triangle.store(c * size, shares)
        with k.loop(starts[i], starts[i + 1]) as t:
            for a in range(block):
                line = modes.offset((members[t] * block + a) * size)
                unit = line[c] * inverse
                line.store(0, k.select(lanes == c, unit, line.load(0, size) - unit * shares))
