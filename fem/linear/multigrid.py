"""The preconditioners for conjugate gradients and GMRES."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from fado.codegen import run_parallel
from fem.linear import costs
from fem.linear.coarsening import Level, aggregate, sweep_order, to_corners
from fem.linear.direct import factors_for
from fem.linear.layout import Layout
from fem.linear.method import Method
from fem.linear.pattern import Pattern
from fem.linear.singular import unscale
from fem.linear.smoother import Smoother, diagonal_inverses
from fem.linear.system import System
from fem.linear.tiles import Tiles, padded, register_width

_MOST_MODES = 16
_SMALL = 600  # unknowns, which are always factorised


class Jacobi(Method):
    """The diagonal alone."""

    name, exact, probed = "jacobi", False, False

    def prepare(self, system: System) -> None:
        self._inverse = system.scale**2

    def solve(self, b: np.ndarray, transpose: bool = False) -> np.ndarray:
        return self._inverse * b


class Multigrid(Method):
    """A V-cycle in single precision, over linear cells and then smoothed aggregates."""

    name, exact, setup_cost = "multigrid", False, 20.0

    def __init__(self, layout: Layout):
        self._layout = layout

    def prepare(self, system: System) -> None:
        self._cycle: Callable[[], None] | None = None  # frees the old levels first
        self._scale, self._symmetric = system.scale, system.symmetric
        self._iteration = costs.cycle(len(system.values))
        corners = self._layout.coarse_space()
        nodes, size = system.tiles.rows, system.pattern.size
        fits = corners is not None and corners.shape[1] < corners.shape[0] == nodes
        corners, points = sparse.csr_array(corners) if fits else None, system.pattern.points
        level = Level(system.tiles, system.scale, self._modes(system), points, sweep_order(points))
        self._b, self._x = padded(size), padded(size)
        self._cycle = self._build(level, self._b, self._x, corners)

    def _modes(self, system: System) -> np.ndarray:
        """The near null space in scaled unknowns, or constants if it is empty or unwieldy."""
        modes, block = self._layout.near_null_space(), system.pattern.block
        if not 0 < modes.shape[1] <= _MOST_MODES:
            modes = np.tile(np.eye(block), (len(modes) // block, 1))
        factors = unscale(system, np.ones(system.pattern.size))[:, None]
        return np.multiply(modes, factors, order="C").reshape(-1, block, modes.shape[1])

    def solve(self, b: np.ndarray, transpose: bool = False) -> np.ndarray:
        assert self._cycle is not None
        scaled = self._scale * b
        size = max(scaled.max(), -scaled.min(), 1e-300)
        np.divide(scaled, size, out=self._b)
        self._cycle()
        return np.multiply(self._scale * size, self._x, out=scaled)

    def _build(
        self, level: Level, b: np.ndarray, x: np.ndarray, corners: sparse.csr_array | None = None
    ) -> Callable[[], None]:
        """A function that puts an approximate solution for this level's b into its x."""
        inverses, block = diagonal_inverses(level.A, level.scale), level.A.tile[0]
        surplus = padded(level.A.rows * register_width(block))
        found = aggregate(level, inverses) if corners is None else to_corners(level, corners)
        correct = None if found is None else self._correction(*found, surplus, x)
        del found  # the coarse matrix makes room for the smoother
        smoother = Smoother(level.A, level.scale, inverses, level.order, self._symmetric)
        down, up = (smoother.sweep(b, x, surplus, direction) for direction in (1, -1))

        def cycle() -> None:
            down()
            if correct:
                correct()
            up()

        return cycle

    def _correction(
        self, P: Tiles, coarse: Level, surplus: np.ndarray, x: np.ndarray
    ) -> Callable[[], None]:
        """Corrects x after a forward sweep from zero, whose residual is minus the surplus."""
        width, size = P.tile[1], len(coarse.scale)
        coarse_b, coarse_x = padded(size), padded(size)
        sums = np.zeros((len(P.shares()), coarse.A.rows, register_width(width)), np.float32)
        restrict, prolong = P.transposed_products(surplus, sums), P.products(coarse_x, x, "add")
        build = self._factorise if self._is_last(coarse) else self._build
        solve = build(coarse, coarse_b, coarse_x)

        def correct() -> None:
            sums.fill(0)
            run_parallel(restrict)
            np.negative(sums.sum(axis=0)[:, :width], out=coarse_b.reshape(-1, width))
            solve()
            run_parallel(prolong)

        return correct

    def _is_last(self, level: Level) -> bool:
        """Whether factorising this level, and solving with it, costs little beside a cycle."""
        A = level.A
        if len(level.scale) <= _SMALL:
            return True
        if 3 * costs.substitution(A.entries) > 2 * self._iteration:
            return False
        forecast = costs.forecast(A.starts, A.columns, level.points, A.tile[0])
        return forecast.seconds < 10 * self._iteration and (
            costs.substitution(forecast.entries) < 0.6 * self._iteration
        )

    def _factorise(self, level: Level, b: np.ndarray, x: np.ndarray) -> Callable[[], None]:
        K = _csr(level.A)
        pattern = Pattern(K, level.scale == 0, level.A.tile[0], level.points)
        if not len(pattern.free):
            return lambda: None
        system = System(K.data, pattern, self._symmetric, np.zeros(len(b), int))
        factors = factors_for(system)
        factors.prepare(system)
        return lambda: np.copyto(x, factors.solve(b))


def _csr(A: Tiles) -> sparse.csr_array:
    size = A.rows * A.tile[0]
    tiled = sparse.bsr_array((A.values.reshape(-1, *A.tile), A.columns, A.starts), (size, size))
    tiled.sort_indices()
    return tiled.tocsr()
