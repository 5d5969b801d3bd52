"""What a solver may know about the unknowns besides the matrix."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class Layout:
    """The meaning of a matrix's rows. It steers the choice of method, never the answer."""

    size: int
    block: int
    """Rows are `node * block + component`, and the pattern is made of full tiles of this size."""
    fields: np.ndarray
    """The field of each unknown."""
    points: np.ndarray
    """The position of each block of unknowns."""
    dim: int
    """The dimension of the cells."""
    near_null_space: Callable[[], np.ndarray]
    """Rigid motions and constants, as columns."""
    coarse_space: Callable[[], sparse.sparray | None]
    """Interpolation from corner nodes to all nodes, where the cells are quadratic."""
