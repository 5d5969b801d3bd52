"""Eigenvalues and eigenvectors of a small symmetric matrix of nodes, with no derivatives."""

from functools import reduce
from itertools import combinations

import numpy as np

from fado.graph import Node, repeat

_NEGLIGIBLE = 1e-18  # of the largest entry


def largest(xs: list[Node]) -> Node:
    """The largest magnitude."""
    return reduce(lambda a, b: a.graph.select(a < b, b, a), map(abs, xs))


def _rotate(a: np.ndarray, vectors: np.ndarray, p: int, q: int, unit: Node) -> None:
    """Turn both matrices in place, so that a[p, q] vanishes."""
    g = unit.graph
    gap, twice = (a[q, q] - a[p, p]) * unit, 2 * a[p, q] * unit
    size = abs(gap) + np.sqrt(gap * gap + twice * twice)
    tan = g.select(abs(twice) <= _NEGLIGIBLE, g.zero, g.select(gap < 0, -twice, twice) / size)
    cos = 1 / np.sqrt(1 + tan * tan)
    sin, shift = tan * cos, tan * a[p, q]
    a[p, p], a[q, q] = a[p, p] - shift, a[q, q] + shift
    a[p, q] = a[q, p] = g.zero
    for r in range(len(a)):
        x, y = vectors[r, p], vectors[r, q]
        vectors[r, p], vectors[r, q] = cos * x - sin * y, sin * x + cos * y
        if r not in (p, q):
            x, y = a[r, p], a[r, q]
            a[r, p] = a[p, r] = cos * x - sin * y
            a[r, q] = a[q, r] = sin * x + cos * y


def symmetric(lower: list[Node], n: int) -> np.ndarray:
    """The matrix with this lower triangle."""
    a, (rows, columns) = np.empty((n, n), object), np.tril_indices(n)
    a[rows, columns] = a[columns, rows] = lower
    return a


def diagonalise(lower: list[Node], n: int) -> tuple[list[Node], np.ndarray]:
    """Ascending eigenvalues, and eigenvectors in columns, by sweeps of Jacobi's rotations."""
    g = lower[0].graph
    lower = [g.detach(x) for x in lower]
    scale = largest(lower)
    unit = 1 / g.select(scale < 1e-300, g.one, scale)
    state = g.inputs(1 + len(lower) + n * n).tolist()
    a, vectors = symmetric(state[1 : -n * n], n), np.reshape(state[-n * n :], (n, n))
    pairs = list(combinations(range(n), 2))
    for p, q in pairs:
        _rotate(a, vectors, p, q, unit)
    unfinished = g.node(sum(abs(a[pair]) for pair in pairs)) * unit > _NEGLIGIBLE
    last = repeat(
        state,
        [g.one, *lower, *map(g.constant, np.eye(n).flat)],
        [unfinished, *a[np.tril_indices(n)], *vectors.flat],
    )
    finite = g.node(sum(map(abs, lower))) < np.inf
    diagonal = symmetric(last[1 : -n * n], n).diagonal()
    values = [g.select(finite, x, g.constant(np.nan)) for x in diagonal]
    rows = [[value, *last[-n * n :][i::n]] for i, value in enumerate(values)]
    for p, q in pairs:
        swap, both = rows[q][0] < rows[p][0], list(zip(rows[p], rows[q]))
        rows[p] = [g.select(swap, y, x) for x, y in both]
        rows[q] = [g.select(swap, x, y) for x, y in both]
    return [row[0] for row in rows], np.array(rows, object)[:, 1:].T
