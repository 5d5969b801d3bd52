"""Quadrature rules with positive weights."""

from functools import cache

import numpy as np

from fem.basis import cells

HIGHEST_DEGREE = 60
Rule = tuple[np.ndarray, np.ndarray]


def quadrature(cell: str | cells.CellType, degree: int) -> Rule:
    """Points (q, dim) and weights (q,) that integrate polynomials of this degree exactly.

    On lines, quadrilaterals and hexahedra the degree is that of each axis.
    """
    if degree not in range(HIGHEST_DEGREE + 1):
        raise ValueError(
            f"a quadrature degree is a whole number from 0 to {HIGHEST_DEGREE}, not {degree!r}"
        )
    points, weights = _rule(cells.cell(cell).shape, int(degree))
    return points.copy(), weights.copy()


@cache
def _rule(shape: str, degree: int) -> Rule:
    if shape == "vertex":
        return np.zeros((1, 0)), np.ones(1)
    if shape == "line":
        return _gauss(degree // 2 + 1)
    if shape in ("quad", "hexahedron"):
        return _product(_rule("line" if shape == "quad" else "quad", degree), _rule("line", degree))
    if shape == "wedge":
        return _product(_rule("triangle", degree), _unit_line(degree))
    if shape == "pyramid":
        square = _product(_unit_line(degree), _unit_line(degree))
        points, weights = _product(square, _unit_line(degree + 2))
        width = 1 - points[:, 2]
        points[:, :2] *= width[:, None]
        return points, weights * width**2
    return _simplex(shape, degree)


def _gauss(count: int) -> Rule:
    """Gauss-Legendre by the eigenvalues of the Jacobi matrix (Golub and Welsch)."""
    k = np.arange(1, count)
    x, vectors = np.linalg.eigh(np.diag(k / np.sqrt(4 * k**2 - 1), -1))
    weights = vectors[0] ** 2 + vectors[0, ::-1] ** 2
    return ((x - x[::-1]) / 2)[:, None], 2 * weights / weights.sum()


def _unit_line(degree: int) -> Rule:
    points, weights = _rule("line", degree)
    return (points + 1) / 2, weights / 2


def _product(first: Rule, second: Rule) -> Rule:
    i, j = np.indices((len(first[1]), len(second[1]))).reshape(2, -1)
    return np.hstack([first[0][i], second[0][j]]), first[1][i] * second[1][j]


def _simplex(shape: str, degree: int) -> Rule:
    dim, volume = (2, 1 / 2) if shape == "triangle" else (3, 1 / 6)
    if degree <= 1:
        return np.full((1, dim), 1 / (dim + 1)), np.array([volume])
    if degree == 2:
        pull = 1 / np.sqrt(dim + 2)  # from the centre towards each corner
        points = (1 - pull) / (dim + 1) + pull * cells.cell(shape).nodes
        return points, np.full(dim + 1, volume / (dim + 1))
    import basix

    reference = basix.CellType.triangle if dim == 2 else basix.CellType.tetrahedron
    for family in (basix.QuadratureType.xiao_gimbutas, basix.QuadratureType.gauss_jacobi):
        if family == basix.QuadratureType.gauss_jacobi or degree <= 15:
            points, weights = map(np.array, basix.make_quadrature(reference, degree, family))
            if weights.min() > 0:
                break
    return points, weights
