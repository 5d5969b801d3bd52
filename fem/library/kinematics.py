"""What bars, beams and shells share: local axes, and motions with finite or small rotations."""

from collections.abc import Callable
from typing import Any

import numpy as np

import fado

PARALLEL = 1e-3
"""Two directions count as parallel when the sine of the angle between them is below this."""


def unit(vector: Any) -> Any:
    return vector / np.sqrt(vector @ vector)


def across(direction: Any, hint: Any, default: int) -> Any:
    """The unit vector perpendicular to the unit `direction` that is nearest to `hint`.

    A hint that is None, or parallel to `direction`, gives way to the `default` global axis, x (0)
    or z (2), and that to the other of the two.
    """
    chosen = np.eye(3)[2 - default]
    for better in [np.eye(3)[default]] + ([] if hint is None else [hint]):
        is_across = (better @ direction) ** 2 < (1 - PARALLEL**2) * (better @ better)
        chosen = np.where(is_across, better, chosen)
    return unit(chosen - (chosen @ direction) * direction)


def in_space(vectors: Any) -> Any:
    """Vectors of a line or a plane, with zeros for their missing components."""
    return vectors @ np.eye(np.shape(vectors)[-1], 3)


def rotations_in_space(R: Any) -> Any:
    """Nodal rotations of a plane (2x2 matrices, angles or their rates) as rotations about z."""
    if R.shape[1:] == (2, 2):
        return np.eye(3, 2) @ R @ np.eye(2, 3) + np.diag([0.0, 0.0, 1.0])
    return np.outer(R, [0.0, 0.0, 1.0]) if R.ndim == 1 else R


def are_finite(R: Any) -> bool:
    """`fem.Rotation()` gives matrices, and `fem.Rotation(small=True)` vectors."""
    return R.ndim == 3


def measured(measure: Callable[[Any, Any], Any], u: Any, R: Any) -> Any:
    """`measure(u, R)` for finite rotations, and its linear part for small ones."""
    if are_finite(R):
        return measure(u, R)
    return fado.jvp(lambda s: measure(s * u, fado.rotation_exp(s * R)), 0.0, 1.0)[1]
