"""Jacobians of cells, a chunk at a time: measures, orientation and quality."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from fem.basis import cell, quadrature

_CHUNK = 10_000  # Jacobians at a time, which keeps them in the processor's cache
_DIP = 0.15  # of the value at the centre; MacNeal and Harder's solid patch reaches 0.08
_AFFINE = ("line", "triangle", "tetra")


def jacobians(
    points: np.ndarray, name: str, nodes: np.ndarray, xi: np.ndarray
) -> Iterator[tuple[slice, np.ndarray]]:
    """Chunks of cells, and dX/dxi in each with axes (space, reference, point, cell)."""
    if not len(nodes):
        return
    dN = cell(name).basis.tabulate(xi)[1]
    table = dN.transpose(2, 0, 1).reshape(-1, dN.shape[1])
    step = max(_CHUNK // len(xi), 1)
    if nodes.size < len(points):  # a small part of a large mesh
        points, nodes = points[nodes.ravel()], np.arange(nodes.size).reshape(nodes.shape)
    axes = np.ascontiguousarray(points.T)
    for start in range(0, len(nodes), step):
        chunk = slice(start, start + step)
        X = axes.take(np.ascontiguousarray(nodes[chunk].T, dtype=np.intp), axis=1, mode="clip")
        J = X[:, 1:] - X[:, :1]  # a distant origin must not cost digits
        if name not in ("triangle", "tetra") or len(xi) > 1:  # whose table is the identity
            J = table[:, 1:] @ J
        yield chunk, J.reshape(len(X), xi.shape[1], len(xi), -1)


def oriented_measure(J: np.ndarray) -> np.ndarray:
    """A leading axis holding the determinant, or else a line's tangent or a surface's normal."""
    space, dim = J.shape[:2]
    if dim == 1:
        return J[:, 0]
    a, b = J[:, 0], J[:, 1]
    pairs = ((0, 1),) if space == 2 else ((1, 2), (2, 0), (0, 1))
    normal = np.stack([a[i] * b[j] - a[j] * b[i] for i, j in pairs])
    return normal if dim == 2 else (normal * J[:, 2]).sum(axis=0, keepdims=True)


def measure_degree(name: str, space: int) -> int:
    """The degree of the rule that measures such cells."""
    kind = cell(name)
    curved = kind.dim < space and name not in _AFFINE  # a root: no rule is exact
    return kind.dim * (kind.order - (kind.shape in _AFFINE)) + 8 * curved


def measures(points: np.ndarray, name: str, nodes: np.ndarray) -> np.ndarray:
    """The length, area or volume of each cell; a vertex counts 1."""
    kind, result = cell(name), np.ones(len(nodes))
    if kind.dim:
        xi, weights = quadrature(name, measure_degree(name, points.shape[1]))
        for chunk, J in jacobians(points, name, nodes, xi):
            parts = oriented_measure(J)
            density = parts[0] if len(parts) == 1 else np.linalg.norm(parts, axis=0)
            result[chunk] = np.abs(weights @ density)
    return result


def is_curved(points: np.ndarray, name: str, nodes: np.ndarray) -> bool:
    """Whether any second-order node lies away from the middle of its corners."""
    kind = cell(name)
    between = cell(kind.shape).basis.tabulate(kind.nodes[kind.corners :], 0)[0]
    for start in range(0, len(nodes) if kind.order > 1 else 0, _CHUNK):
        X = points[nodes[start : start + _CHUNK].T]
        X = X - X[0]
        # Not a BLAS product, whose threads would go on spinning beside the kernels'.
        offsets = X[kind.corners :] - np.einsum("ab,bcd->acd", between, X[: kind.corners])
        if (np.abs(offsets).max(axis=(0, 2)) > 1e-8 * np.abs(X).max(axis=(0, 2))).any():
            return True
    return False


def _signed(J: np.ndarray) -> np.ndarray:
    """Determinants (point, cell); a line or surface in space is signed against its first point."""
    measure = oriented_measure(J)
    if len(measure) == 1:
        return measure[0]
    length = np.linalg.norm(measure[:, :1], axis=0)
    return (measure * measure[:, :1]).sum(axis=0) / np.where(length > 0, length, 1)


@cache
def _probes(name: str, thorough: bool) -> np.ndarray:
    """The centre, then the nodes, then the points at which stiffness is usually integrated."""
    kind = cell(name)
    centre = kind.nodes[: kind.corners].mean(axis=0, keepdims=True)
    if name in _AFFINE:
        return centre
    inner = quadrature(name, 2 * (kind.order - (kind.shape in ("triangle", "tetra"))))[0]
    return np.concatenate([centre, kind.nodes, inner[: None if thorough else 0]])


def orientations(
    points: np.ndarray, name: str, nodes: np.ndarray, centre_only: bool = False, dip: float = _DIP
) -> np.ndarray:
    """For each cell 1, or -1 if it is wholly inverted, or 0 if it is tangled or has no size.

    The determinant may vanish at a node, as in collapsed and quarter-point cells, or dip a little
    below zero there, as long as it keeps its sign at the integration points.
    """
    kind, result = cell(name), np.ones(len(nodes), np.int8)
    probes = _probes(name, kind.order > 1)[: 1 if centre_only else None]
    for chunk, J in jacobians(points, name, nodes, probes) if kind.dim else ():
        det = _signed(J)
        sign = np.sign(det[0])
        det = det * sign
        size = np.sqrt(np.einsum("iac,iac->ac", J[:, :, 0], J[:, :, 0])).prod(axis=0)
        lowest = det.min(axis=0)
        sound = (det[0] > 1e-13 * size) & (lowest >= -dip * det[0])
        doubtful = np.flatnonzero(sound & (lowest <= 0))
        for some, J in jacobians(points, name, nodes[chunk][doubtful], _probes(name, True)):
            inner = _signed(J)[1 + len(kind.nodes) :] * sign[doubtful[some]]
            sound[doubtful[some]] = (inner > 0).all(axis=0)
        result[chunk] = sign * sound
    return result


def qualities(points: np.ndarray, name: str, nodes: np.ndarray) -> np.ndarray:
    """Each cell's worst mean ratio: 1 for a regular shape, towards 0 as it flattens or skews."""
    kind, result = cell(name), np.ones(len(nodes))
    if kind.dim < 2:
        return result
    regular = np.eye(kind.dim)  # dX/dxi of the cell whose edges are all equal
    if kind.shape in ("triangle", "tetra", "wedge"):
        regular[:2, 1] = 1 / 2, np.sqrt(3) / 2
    if kind.shape == "tetra":
        regular[:, 2] = 1 / 2, np.sqrt(3) / 6, np.sqrt(2 / 3)
    if kind.shape == "pyramid":
        regular[:, 2] = 1 / 2, 1 / 2, np.sqrt(1 / 2)
    for chunk, J in jacobians(points, name, nodes, _probes(name, False)[: 1 + len(kind.nodes)]):
        J = np.einsum("iaqc,ab->ibqc", J, np.linalg.inv(regular), optimize=True)
        stretch = np.maximum((J**2).sum(axis=(0, 1)), np.finfo(float).tiny)
        ratio = kind.dim * np.maximum(_signed(J), 0) ** (2 / kind.dim) / stretch
        result[chunk] = ratio.min(axis=0)
    return result
