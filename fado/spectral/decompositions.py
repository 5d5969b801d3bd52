"""numpy.linalg's spectral decompositions."""

from typing import Any

import numpy as np

from fado.arrays.linalg import square
from fado.core import Value, handles
from fado.spectral.operations import decompose


def _traced(a: Value) -> Value:
    n = a.shape[-1]
    packed = [decompose(matrix) for matrix in a.primal.reshape(-1, n, n)]
    return a.tag.wrap(np.reshape(packed, (*a.shape[:-2], n + 1, n)))


@handles(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> Any:
    return _traced(square(a))[..., 0, :]
