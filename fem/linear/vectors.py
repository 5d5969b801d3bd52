"""The reductions over whole vectors that solvers and analyses share."""

import math

import numpy as np


def dot(a: np.ndarray, b: np.ndarray) -> float:
    """The inner product of two vectors."""
    # BLAS would wake its own threads, which then spin on the cores that the kernels need.
    return float(np.einsum("i,i", a, b))


def norm(a: np.ndarray) -> float:
    """The Euclidean length of a vector."""
    return math.sqrt(dot(a, a))
