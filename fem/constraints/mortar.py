"""Integrals over the overlap of two faces, seen along the normal of the first."""

from typing import NamedTuple

import numpy as np

from fem.basis import Basis, CellType, quadrature
from fem.constraints.search import Outline
from fem.constraints.surfaces import Faces, unit

_CHUNK = 4_000  # pairs at a time, which bounds the memory
_SLIVER = 1e-12  # of a face


class Overlaps(NamedTuple):
    """For each pair that overlaps, integrals of the test functions times each side's basis."""

    own: np.ndarray
    other: np.ndarray
    with_own: np.ndarray
    with_other: np.ndarray
    middles: np.ndarray
    """The overlap's centre in the other face's reference coordinates."""


def overlaps(
    own: Faces,
    discs: Outline,
    other: Faces,
    pairs: tuple[np.ndarray, np.ndarray],
    bases: tuple[Basis, Basis, Basis],
    extra_degree: int,
    factors: np.ndarray | None = None,
) -> Overlaps:
    """`bases` are the test functions, then the functions on each side. `factors` weigh pairs."""
    test, *sides = zip((own, own, other), bases)
    degrees = [b.degree * (2 if f.kind.shape == "quad" else 1) for f, b in (test, *sides)]
    degree = degrees[0] + max(degrees[1:]) + extra_degree
    found = []
    for start in range(0, max(len(pairs[0]), 1), _CHUNK):
        i, j = (side[start : start + _CHUNK] for side in pairs)
        axes = _plane_axes(discs.normals[i]) / discs.radii[i, None, None]
        a, b = ((x - discs.centres[i, None]) @ axes.mT for x in (own.x[i], other.x[j]))
        cut = _cut_lines if own.kind.dim == 1 else _cut_polygons
        pair, points, weights = cut(a[:, : own.kind.corners], b[:, : other.kind.corners], degree)
        weights = weights * discs.radii[i[pair], None] ** own.kind.dim
        weights *= 1 if factors is None else factors[start + pair, None]
        xi, eta = _inverse(own.kind, a[pair], points), _inverse(other.kind, b[pair], points)
        tests = (_values(bases[0], xi) * weights[:, :, None]).mT
        kept, starts = np.unique(pair, return_index=True)
        parts = [tests @ _values(bases[1], xi), tests @ _values(bases[2], eta)]
        parts += [(weights[:, None] @ eta)[:, 0], weights.sum(axis=1, keepdims=True)]
        with_own, with_other, moments, areas = (np.add.reduceat(x, starts) for x in parts)
        found.append((i[kept], j[kept], with_own, with_other, moments / areas))
    return Overlaps(*map(np.concatenate, zip(*found)))


def _values(basis: Basis, xi: np.ndarray) -> np.ndarray:
    values = basis.tabulate(xi.reshape(-1, xi.shape[2]), 0)[0]
    return values.reshape(*xi.shape[:2], len(basis.nodes))


def _plane_axes(normals: np.ndarray) -> np.ndarray:
    """Unit tangents (n, space - 1, space), in which a face with that normal turns anticlockwise."""
    if normals.shape[1] == 2:
        return np.stack([-normals[:, 1], normals[:, 0]], axis=1)[:, None]
    first = unit(np.cross(normals, np.eye(3)[abs(normals).argmin(axis=1)]))
    return np.stack([first, np.cross(normals, first)], axis=1)


def _cut_lines(a: np.ndarray, b: np.ndarray, degree: int) -> tuple[np.ndarray, ...]:
    """The pair that each piece belongs to, with its points and weights."""
    low, high = np.maximum(a.min(axis=1), b.min(axis=1)), np.minimum(a.max(axis=1), b.max(axis=1))
    pair = np.flatnonzero((high - low)[:, 0] > _SLIVER)
    xi, weights = quadrature("line", degree)
    half = (high - low)[pair] / 2
    return pair, low[pair, None] + half[:, None] * (xi + 1), half * weights


def _cut_polygons(a: np.ndarray, b: np.ndarray, degree: int) -> tuple[np.ndarray, ...]:
    """The same in a plane: `b` is clipped by each side of `a`, and cut into triangles."""
    pair = np.flatnonzero(
        ((b.min(axis=1) < a.max(axis=1)) & (a.min(axis=1) < b.max(axis=1))).all(1)
    )
    a, b = a[pair], b[pair]
    for corner in range(a.shape[1]):
        b = _clipped(b, a[:, corner - 1, None], a[:, corner, None])
    spokes = b[:, 1:] - b[:, :1]
    doubled = abs(_cross(spokes[:, :-1], spokes[:, 1:]))
    piece, fan = np.nonzero(doubled > _SLIVER)
    xi, weights = quadrature("triangle", degree)
    points = b[piece, :1] + xi @ np.stack([spokes[piece, fan], spokes[piece, fan + 1]], axis=1)
    return pair[piece], points, doubled[piece, fan, None] * weights


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def _clipped(polygons: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The parts to the left of a line. Shorter polygons repeat their last corner."""
    count, corners, _ = polygons.shape
    here = _cross(end - start, polygons - start)
    ahead, following = np.roll(here, -1, axis=1), np.roll(polygons, -1, axis=1)
    crosses = (here >= 0) != (ahead >= 0)
    fraction = here / np.where(crosses, here - ahead, 1)
    cuts = polygons + fraction[:, :, None] * (following - polygons)
    points = np.stack([polygons, cuts], axis=2).reshape(count, 2 * corners, 2)
    kept = np.stack([here >= 0, crosses], axis=2).reshape(count, 2 * corners)
    sizes = kept.sum(axis=1)
    places = np.minimum(np.arange(sizes.max(initial=3)), np.maximum(sizes - 1, 0)[:, None])
    order = np.take_along_axis(np.argsort(~kept, axis=1, kind="stable"), places, axis=1)
    return np.take_along_axis(points, order[:, :, None], axis=1)


def _inverse(kind: CellType, nodes: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The reference coordinates of `points` (faces, q, dim), in flat faces with these `nodes`."""
    middle = kind.nodes[: kind.corners].mean(axis=0, keepdims=True)
    N, dN = kind.basis.tabulate(middle)
    slopes = np.linalg.inv(dN[0].T @ nodes)
    xi = middle + (points - N @ nodes) @ slopes
    affine = N @ nodes + (kind.nodes - middle) @ (dN[0].T @ nodes)
    bent = np.flatnonzero(abs(affine - nodes).max(axis=(1, 2), initial=0) > 1e-13)
    for _ in range(8):
        if not len(bent):
            break
        shape = (len(bent), points.shape[1], len(kind.nodes))
        N, dN = kind.basis.tabulate(xi[bent].reshape(-1, kind.dim))
        miss = points[bent] - N.reshape(shape) @ nodes[bent]
        J = [dN[:, :, axis].reshape(shape) @ nodes[bent] for axis in range(kind.dim)]
        if kind.dim == 1:
            step = miss / J[0]
        else:
            step = np.stack([_cross(miss, J[1]), _cross(J[0], miss)], 2) / _cross(*J)[:, :, None]
        xi[bent] = np.clip(xi[bent] + step, -2, 2)
        bent = bent[abs(step).max(axis=(1, 2)) > 1e-7]
    return xi
