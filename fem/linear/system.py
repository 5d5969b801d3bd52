"""A matrix with its supports, seen on the scale of its own diagonal."""

from functools import cached_property

import numpy as np
from scipy import sparse

from fado.codegen import run_parallel
from fem.linear.errors import SingularMatrixError
from fem.linear.pattern import Pattern
from fem.linear.tiles import Tiles

EPSILON = float(np.finfo(float).eps)
_COMPILE_FROM = 1_000_000  # entries; below this SciPy multiplies sooner than a kernel compiles
_NOISE = 1e-24  # a stiffness this far below its field's is a rounding error, squared
_WEAK = 1e3


class System:
    """The free part of a matrix. Vectors have full length, with zeros where they are fixed."""

    def __init__(self, values: np.ndarray, pattern: Pattern, symmetric: bool, fields: np.ndarray):
        if values.shape != (pattern.entries,):
            raise ValueError(f"the matrix has {values.size} values for {pattern.entries} entries")
        self.pattern, self.symmetric, self.fields = pattern, symmetric, fields
        self.values = np.ascontiguousarray(values, dtype=float)

    @cached_property
    def K(self) -> sparse.csr_array:
        return self._csr(self.values)

    def _csr(self, values: np.ndarray) -> sparse.csr_array:
        return sparse.csr_array(
            (values, *self.pattern.indices_and_indptr), (self.pattern.size,) * 2
        )

    @cached_property
    def tiles(self) -> Tiles:
        pattern = self.pattern
        return Tiles(pattern.starts, pattern.columns, self.values, (pattern.block,) * 2, True)

    def multiply(self, x: np.ndarray, mode: str = "set") -> np.ndarray:
        """K x with the whole matrix, or |K| x if the mode is "absolute"."""
        if len(self.values) < _COMPILE_FROM:
            return (self.K if mode == "set" else self._magnitudes) @ x
        y = np.empty(len(x))
        run_parallel(self.tiles.products(x, y, mode))
        return y

    def apply(self, x: np.ndarray, mode: str = "set") -> np.ndarray:
        """The same, on the free rows."""
        y = self.multiply(x, mode)
        y[self.pattern.held] = 0
        return y

    @cached_property
    def _magnitudes(self) -> sparse.csr_array:
        return self._csr(abs(self.values))

    @cached_property
    def transposed(self) -> "System":
        K, old = sparse.csr_array(self.K.T), self.pattern
        pattern = old
        if not all(map(np.array_equal, (K.indices, K.indptr), old.indices_and_indptr)):
            pattern = Pattern(K, old.fixed, old.block, old.points)
        return System(K.data, pattern, self.symmetric, self.fields)

    def scaled_free_part(self) -> sparse.csr_array:
        free = self.pattern.free
        scale = sparse.diags_array(self.scale[free])
        return scale @ self.K[free][:, free] @ scale

    def require_finite(self) -> None:
        if not np.isfinite(self.K[self.pattern.free][:, self.pattern.free].data).all():
            raise SingularMatrixError("the matrix has entries that are not finite")

    @cached_property
    def diagonal(self) -> np.ndarray:
        where = self.pattern.diagonal
        diagonal = self.K.diagonal().astype(float) if where is None else self.values[where]
        diagonal[self.pattern.held] = 0
        return diagonal

    @property
    def scale(self) -> np.ndarray:
        """Factors for rows and columns that take the units out. They are zero where fixed."""
        return self._balance[0]

    @property
    def multipliers(self) -> np.ndarray:
        """The free unknowns, such as pressures, whose own diagonal is too weak for a pivot."""
        return self._balance[1]

    @cached_property
    def _balance(self) -> tuple[np.ndarray, np.ndarray]:
        free = self.pattern.free
        stiffness, scale, weak = self.diagonal[free], np.zeros(self.pattern.size), free[:0]
        if not stiffness.min() > _NOISE * stiffness.max():
            self.require_finite()
            stiffness, weak = self._borrowed_stiffness(stiffness, free)
        scale[free] = 1 / np.sqrt(stiffness)
        return scale, weak

    def _borrowed_stiffness(
        self, diagonal: np.ndarray, free: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Gives a multiplier the stiffness that eliminating its neighbours would leave it."""
        if (diagonal <= 0).all():
            diagonal = -diagonal
        stiffness, typical = abs(diagonal), np.ones(len(free))
        for field in np.unique(self.fields[free]):
            members = self.fields[free] == field
            if stiffness[members].any():
                typical[members] = np.median(stiffness[members & (stiffness > 0)])
                stiffness[members & (stiffness < _NOISE * typical)] = 0
        sound = (diagonal > 0) & (stiffness > 0)
        compliance = np.zeros(self.pattern.size)
        compliance[free[sound]] = 1 / stiffness[sound]
        doubtful = np.flatnonzero(~sound)
        rows = self.K[free[doubtful]]
        columns = rows if self.symmetric else self.K[:, free[doubtful]].T
        borrowed = abs(rows * columns) @ compliance
        weak = borrowed > _WEAK * stiffness[doubtful]
        stiffness[doubtful[weak]] = borrowed[weak]
        noise = (stiffness == 0) | ((diagonal != 0) & (stiffness < _NOISE * typical))
        return np.where(noise, typical, stiffness), free[doubtful[weak]]
