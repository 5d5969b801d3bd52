"""What a linear solve can raise."""

import numpy as np


class SingularMatrixError(np.linalg.LinAlgError):
    """The matrix has no inverse. `vector`, if known, is a motion that it does not resist."""

    def __init__(self, message: str = "the matrix is singular", vector: np.ndarray | None = None):
        super().__init__(message)
        self.vector = vector
