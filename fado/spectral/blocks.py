"""A symmetric matrix that carries derivatives, split into a block for each group of eigenvalues."""

import math
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from typing import Any

import numpy as np

from fado.core import plain
from fado.spectral.differences import taylor

TIE = 32 * np.finfo(float).eps  # as a share of the largest eigenvalue
_EXTRA_TERMS = 5, 16, 48  # tried in turn: high orders need wide clusters, and so long series
_MOST_PRODUCTS = 40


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
    size = len(block)
    mean = np.trace(block) / size
    centred = block - mean * np.eye(size)
    spread, centre = float(np.linalg.norm(np.diagonal(plain(centred)))), np.where(group, mean, d)
    for attempt, extra in enumerate(_EXTRA_TERMS if order > 3 else _EXTRA_TERMS[:1]):
        degree = order + extra if spread else order
        if (
            attempt
            and len(list(islice(_partitions(degree, size), _MOST_PRODUCTS))) == _MOST_PRODUCTS
        ):
            break
        directions, fits = _fit(size, degree)
        padded = np.zeros((len(directions), *d.shape))
        padded[:, group] = directions
        series = [taylor(f, centre, direction, degree) for direction in padded]
        samples = [np.stack(each) for each in zip(*series)]
        if not spread or _converges(samples, order, spread):
            return _off_diagonal(centred, fits, samples[2:])
    return None


def _converges(samples: list[Any], order: int, spread: float) -> bool:
    """Whether the terms of the highest derivative fall off, or end as those of a polynomial do."""
    sizes = [
        np.max(np.abs(plain(each)), 0) * math.comb(k, order) * spread ** (k - order)
        for k, each in enumerate(samples[order:], order)
    ]
    return bool(np.all(sizes[-1] + sizes[-2] <= 1e-9 * sum(sizes)))


def _off_diagonal(centred: Any, fits: list[Any], samples: list[Any]) -> Any:
    """The series for the whole block, less the series for its diagonal."""
    power, diagonal, whole, own = centred, np.diagonal(centred), {}, {}
    for k in range(2, min(len(centred), len(fits) + 1) + 1):
        power = power @ centred
        whole[k], own[k] = np.trace(power), np.sum(diagonal**k)
    return sum(
        (_product(whole, product) - _product(own, product)) * np.tensordot(row, values, 1)
        for (products, inverse), values in zip(fits, samples)
        for product, row in zip(products, inverse)
    )


def _product(sums: dict[int, Any], parts: tuple[int, ...]) -> Any:
    return sums[parts[0]] * _product(sums, parts[1:]) if parts else 1.0
