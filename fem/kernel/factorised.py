"""Sum factorisation: on a brick, the sum over quadrature points goes one axis at a time."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fado.codegen import Builder
from fem.kernel.form import Factors
from fem.kernel.lanes import Lanes, each, total

Reader = Callable[[Any], Any]
Orders = tuple[tuple[int, int], ...]
"""For each axis that is yet to be summed, whether the left and the right function are
differentiated along it."""


def contract_by_axes(
    k: Builder,
    factors: Factors,
    jets: tuple[Sequence[int], Sequence[int]],
    tangent: Lanes,
    matrix: Lanes,
    stride: int,
    meanwhile: Callable[[], None],
) -> None:
    """matrix[a, b] = sum over q, d and e of table[q, a, d] * tangent[q, d, e] * table[q, b, e].

    `jets` are the entries of the table that d and e stand for: 0, or 1 + an axis.
    """
    dim, (points, nodes, _) = factors.nodes.ndim, factors.line.shape
    pairs = list(itertools.product(*jets))
    parts: dict[Orders, Reader] = {
        tuple((int(d == axis + 1), int(e == axis + 1)) for axis in range(dim)): (
            lambda q, n=n: tangent[q * len(pairs) + n]  # type: ignore[misc]
        )
        for n, (d, e) in enumerate(pairs)
    }
    places = k.table(_places(factors.nodes, stride))
    for axis in reversed(range(dim)):
        waiting, done = points**axis, nodes ** (2 * (dim - 1 - axis))
        summed: dict[Orders, Reader] = {}
        # Parts that agree along the remaining axes are added up here.
        for rest in dict.fromkeys(orders[:-1] for orders in parts):
            own = [(orders[-1], read) for orders, read in parts.items() if orders[:-1] == rest]
            result = Lanes(k, waiting * nodes**2 * done, matrix.width) if axis else matrix
            for outer in each(k, waiting):
                for inner in each(k, done):
                    if not axis:
                        meanwhile()
                    terms = [
                        (
                            np.outer(factors.line[q, :, left], factors.line[q, :, right]).ravel(),
                            read((outer * points + q) * done + inner),
                        )
                        for (left, right), read in own
                        for q in range(points)
                    ]
                    for n in range(nodes**2):
                        place = (outer * nodes**2 + n) * done + inner
                        products = [value * float(row[n]) for row, value in terms if row[n]]
                        result[place if axis else places[place]] = total(products or [0.0])
            summed[rest] = result.__getitem__
        parts = summed


def _places(nodes: np.ndarray, stride: int) -> np.ndarray:
    """Where each entry goes, in the order (a, b) along the first axis, (a, b) along the next..."""
    places = np.add.outer(nodes * stride, nodes)
    return places.transpose(
        [axis + side * nodes.ndim for axis in range(nodes.ndim) for side in (0, 1)]
    )
