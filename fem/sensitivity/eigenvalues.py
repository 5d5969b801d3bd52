"""First derivatives of eigenvalues, from their vectors."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from fado.core import Opaque, plain
from fado.core.primitive import lean
from fem.tracking import NotDifferentiableError, alive, anchored

_SAME = 1e-5  # a relative gap below this leaves the vectors undetermined
_ZERO = 1e-9  # of the largest eigenvalue


def clusters(values: np.ndarray) -> list[slice]:
    """The runs of equal ones among sorted eigenvalues."""
    sizes = np.abs(values)
    apart = np.diff(values) > _SAME * sizes[1:] + _ZERO * sizes.max()
    return [slice(*ends) for ends in pairwise([0, *(np.flatnonzero(apart) + 1), len(values)])]


def whole_clusters(find: Callable[[int], Any], count: int) -> tuple[np.ndarray, np.ndarray]:
    """At least `count` eigenvalues, with every copy of the last, from `find(how many)`."""
    wanted = count + 1
    while True:
        values, vectors = find(wanted)
        stop = next((run.stop for run in clusters(values) if run.stop >= count), len(values))
        if stop < len(values) or len(values) < wanted:
            return values[:stop], vectors[:, :stop]
        wanted += 2 * (wanted - count)


def eigenvalues(values: np.ndarray, pencil: Callable[[slice], Any]) -> Any:
    """`values` with derivatives. `pencil(run)` is V.T (A - value B) V for a run of equal ones,
    where A and B are `fado` values and the constant vectors V are orthonormal in B."""
    parts = []
    for run in clusters(values):
        matrix, count = pencil(run), run.stop - run.start
        if alive(matrix) is None:
            parts.append(np.zeros(count))
        elif count > 1 and _splits(matrix):
            parts.append(_split(matrix))
        else:
            parts.append(np.trace(matrix) / count * np.ones(count))
    return anchored(np.concatenate(parts), values)


def _splits(matrix: Any) -> bool:
    """Whether equal eigenvalues part, along one direction that mixes all the inputs."""
    slopes = lean(matrix - plain(matrix))
    mean = np.trace(slopes) / len(slopes)
    return bool(np.abs(slopes - mean * np.eye(len(slopes))).max() > _SAME * abs(mean))


def _equal_weights(cotangent: Any, wanted: Any, out: Any, matrix: Any) -> list[Any]:
    if np.ptp(plain(cotangent)) > 100 * _SAME * np.abs(plain(cotangent)).max():
        raise NotDifferentiableError(
            f"{len(matrix)} eigenvalues are equal here and part as the inputs change, so one"
            " alone has no derivative; use their sum or mean with fado.grad, or break the symmetry"
        )
    return [np.mean(cotangent) * np.eye(len(matrix))]


def _never(cotangent: Any, wanted: Any, out: Any, x: Any, shape: Any) -> list[Any]:
    if np.any(plain(cotangent)):
        raise NotDifferentiableError("mode shapes have no derivatives; their eigenvalues have")
    return [None]


# In forward mode NaN marks a derivative as undefined, which is an error if it reaches a result.
_split = Opaque(
    "equal eigenvalues",
    lambda matrix: np.zeros(len(matrix)),
    lambda tangents, out, matrix: np.full(len(matrix), np.nan),
    _equal_weights,
)
undefined = Opaque(  # zeros that depend on the argument in an unknown way
    "a mode shape",
    lambda x, shape: np.zeros(shape),
    lambda tangents, out, x, shape: np.full(shape, np.nan),
    _never,
)
