"""A symmetric matrix that carries derivatives, split into a block for each group of eigenvalues."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np

from fado.core import plain
from fado.spectral.differences import taylor

TIE = 32 * np.finfo(float).eps  # as a share of the largest eigenvalue
_EXTRA_TERMS = 5


def labels_of(values: np.ndarray, floor: float, gap: float = 0.0, unit: float = 0.0) -> np.ndarray:
    """A number for each of the ascending values. Neighbours share one within `floor` of the
    largest's size, or `gap` of their own or of `unit`. The rows of a stack share none."""
    sizes = np.abs(values)
    reach = np.maximum(gap * np.maximum(sizes[..., 1:], unit), floor * sizes.max(-1, keepdims=True))
    starts = np.ones(values.shape, bool)
    starts[..., 1:] = ~(np.diff(values) <= reach)
    return np.cumsum(starts).reshape(values.shape) - 1


def in_company(labels: np.ndarray) -> np.ndarray:
    return np.bincount(labels.ravel())[labels] > 1


def decouple(b: Any, labels: np.ndarray, passes: int, vectors: Any = None) -> tuple[Any, Any]:
    """`b`, whose value is diagonal, and `vectors`, turned so that groups of unlike label part.

    Each pass makes one more derivative of the vectors exact, and two more of the blocks.
    """
    values, eye = np.diagonal(plain(b), 0, -2, -1), np.eye(b.shape[-1])
    apart = labels[..., None, :] != labels[..., :, None]
    gaps, diagonal = values[..., None, :] - values[..., :, None], values[..., None] * eye
    weights = apart / np.where(apart, 2 * gaps, 1.0)
    for _ in range(passes if apart.any() else 0):
        half = weights * b
        turn = np.linalg.solve(eye - half, eye + half)
        # This is turn.T b turn, with the eigenvalues cancelled before any rounding.
        b = diagonal + turn.mT @ ((b - diagonal) @ turn - gaps * turn)
        vectors = None if vectors is None else vectors @ turn
    return b, vectors


def _partitions(total: int, largest: int) -> Iterator[tuple[int, ...]]:
    """The ways to write `total` as a sum of parts from 2 to `largest`."""
    if not total:
        yield ()
    for part in range(2, min(total, largest) + 1):
        yield from ((part, *rest) for rest in _partitions(total - part, part))


@cache
def _fit(size: int, degree: int) -> tuple[np.ndarray, list[tuple[list[Any], np.ndarray]]]:
    """Directions of zero sum. Then, for each degree from 2, the products of power sums, and the
    matrix that takes a symmetric form's values in those directions to its coefficients."""
    products = [list(_partitions(k, size)) for k in range(2, degree + 1)]
    most = max(map(len, products))
    directions = np.random.default_rng(0).normal(size=(2 * most - 1, size)) ** 3
    directions -= directions.mean(-1, keepdims=True)
    directions /= np.linalg.norm(directions, axis=-1, keepdims=True)
    sums = [np.sum(directions**k, -1) for k in range(degree + 1)]
    columns = [[np.prod([sums[k] for k in p], 0) for p in each] for each in products]
    return directions, [
        (each, np.linalg.pinv(np.reshape(c, (-1, len(directions))).T))
        for each, c in zip(products, columns)
    ]


def coupling(f: Callable[[Any], Any], d: Any, group: np.ndarray, block: Any, order: int) -> Any:
    """What the block's entries off the diagonal add to `f`, a symmetric function of the eigenvalues
    in `group`, beyond f(d). None if its series about their mean does not converge quickly.

    The series is one in the traces of the block's powers, which are smooth at ties.
    """
    size, degree = len(block), order + _EXTRA_TERMS
    mean = np.trace(block) / size
    centred = power = block - mean * np.eye(size)
    diagonal, whole, own = np.diagonal(centred), {}, {}
    for k in range(2, min(size, degree) + 1):
        power = power @ centred
        whole[k], own[k] = np.trace(power), np.sum(diagonal**k)
    spread = float(np.linalg.norm(plain(diagonal)))
    directions, fits = _fit(size, degree)
    centre, series = np.where(group, mean, d), []
    for direction in directions:
        padded = np.zeros(d.shape)
        padded[group] = direction
        series.append(taylor(f, centre, padded, degree))
    total: Any = 0.0
    sizes = []
    for k, (products, inverse) in enumerate(fits, 2):
        samples = np.stack([each[k] for each in series])
        sizes.append(np.max(np.abs(plain(samples)), 0) * spread ** (k - 2))
        if k <= order or spread:
            for product, row in zip(products, inverse):
                change = _product(whole, product) - _product(own, product)
                total = total + change * np.tensordot(row, samples, 1)
    # Either the terms fall off, or they end, as those of a polynomial do.
    tail = sizes[-1] + sizes[-2]
    return None if spread and not np.all(tail <= 1e-9 * sum(sizes)) else total


def _product(sums: dict[int, Any], parts: tuple[int, ...]) -> Any:
    return sums[parts[0]] * _product(sums, parts[1:]) if parts else 1.0
