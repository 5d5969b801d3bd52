"""An order of elimination that keeps the factors sparse."""

from importlib.util import find_spec

import numpy as np
from scipy import sparse

from fem.linear.pattern import Pattern

_LARGEST_PIECE = 150_000  # vertices; the libraries cannot be interrupted, so they get no more
_LARGEST_GROUP = 16


def group_graph(
    pattern: Pattern, multipliers: np.ndarray
) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
    """Merges free unknowns with equal rows. Gives their graph, each one's group, and a member."""
    free, size = pattern.free, pattern.size // pattern.block
    ones = np.ones(len(pattern.columns), bool)
    links = sparse.csr_array((ones, pattern.columns, pattern.starts), (size, size))
    tags = np.random.default_rng(0).integers(1 << 63, size=size, dtype=np.uint64)
    sums = np.repeat(links @ tags, pattern.block)
    sums[multipliers] += np.uint64(1)
    _, group = np.unique(sums[free], return_inverse=True)
    by_group = np.argsort(group, kind="stable")
    rank = np.arange(len(free)) - np.searchsorted(group[by_group], group[by_group])
    leads = rank % _LARGEST_GROUP == 0
    # Groups keep the unknowns' own order, which is usually kind to the cache.
    leaders = np.sort(by_group[leads])
    group[by_group] = np.searchsorted(leaders, by_group[leads])[np.cumsum(leads) - 1]
    nodes = free // pattern.block
    members = sparse.csr_array((np.ones(len(free), bool), (nodes, group)), (size, len(leaders)))
    graph = links[nodes[leaders]] @ members
    graph = (graph + graph.T) > sparse.eye_array(len(leaders), dtype=bool)
    return sparse.csr_array(graph), group, free[leaders]


def elimination_order(graph: sparse.csr_array, points: np.ndarray, late: np.ndarray) -> np.ndarray:
    """Nested dissection, with `late` vertices after all their neighbours.

    A multiplier has a sound pivot by then, so the factorisation needs no exchanges.
    """
    order = _dissect(graph, points)
    if not late.any():
        return order
    turn = np.argsort(order) + 1.0
    neighbours = graph[np.flatnonzero(late)] * np.where(late, 0, turn)
    turn[late] = np.maximum(turn[late], neighbours.max(axis=1).toarray().ravel() + 0.5)
    return np.argsort(turn, kind="stable")


def _dissect(graph: sparse.csr_array, points: np.ndarray) -> np.ndarray:
    count = graph.shape[0]
    if not graph.nnz:
        return np.arange(count)
    if count <= _LARGEST_PIECE:
        return _metis(graph) if find_spec("pymetis") else _minimum_degree(graph)
    cuts = []
    for coordinate in points.T:
        lower = np.zeros(count, bool)
        lower[np.argsort(coordinate, kind="stable")[: count // 2]] = True
        for side in (lower, ~lower):
            beyond = ~side & ~(graph @ side)
            cuts.append((beyond, graph @ beyond & ~beyond) if beyond.any() else (beyond, ~side))
    beyond, separator = min(cuts, key=lambda cut: cut[1].sum())
    halves = np.flatnonzero(beyond), np.flatnonzero(~beyond & ~separator)
    orders = [half[_dissect(graph[half][:, half], points[half])] for half in halves]
    return np.concatenate([*orders, np.flatnonzero(separator)])


def _metis(graph: sparse.csr_array) -> np.ndarray:
    import pymetis

    integer = pymetis.zero_copy_dtype()
    adjacency = pymetis.CSRAdjacency(graph.indptr.astype(integer), graph.indices.astype(integer))
    options = pymetis.Options(seed=1, compress=0)
    return np.asarray(pymetis.nested_dissection(adjacency, options=options)[0])


def _minimum_degree(graph: sparse.csr_array) -> np.ndarray:
    """For platforms without METIS. SciPy gives this order only as part of a factorisation."""
    from scipy.sparse.linalg import spilu

    dominant = graph + graph.shape[0] * sparse.eye_array(graph.shape[0])
    options = {"SymmetricMode": True}
    sketch = spilu(dominant.tocsc(), 1.0, 1.0, permc_spec="MMD_AT_PLUS_A", options=options)
    return np.argsort(sketch.perm_c)
