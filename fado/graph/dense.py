"""Small dense linear systems, pivoted by selects so that every lane picks its own rows."""

from collections.abc import Sequence

from fado.graph.nodes import Node

Matrix = Sequence[Sequence[Node]]


def _triangulate(rows: list[list[Node]]) -> None:
    g = rows[0][0].graph
    for c in range(len(rows)):
        for r in range(c + 1, len(rows)):
            top, other = rows[c][c:], rows[r][c:]
            if other[0] is g.zero:
                continue
            swap = g.one if top[0] is g.zero else abs(top[0]) < abs(other[0])
            rows[c][c:] = [g.select(swap, b, a) for a, b in zip(top, other)]
            rows[r][c:] = [g.select(swap, a, b) for a, b in zip(top, other)]
        for row in rows[c + 1 :]:
            if row[c] is not g.zero:
                factor = row[c] / rows[c][c]
                row[c + 1 :] = [a - factor * b for a, b in zip(row[c + 1 :], rows[c][c + 1 :])]


def solve(matrix: Matrix, right: Matrix) -> list[list[Node]]:
    """``X`` with ``matrix @ X == right``. A singular matrix gives infinities or NaN."""
    n = len(matrix)
    rows = [[*a, *b] for a, b in zip(matrix, right)]
    _triangulate(rows)
    solution = [row[n:] for row in rows]
    for r in reversed(range(n)):
        for c in range(r + 1, n):
            solution[r] = [a - rows[r][c] * b for a, b in zip(solution[r], solution[c])]
        solution[r] = [a / rows[r][r] for a in solution[r]]
    return solution
