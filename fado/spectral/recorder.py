"""Eigenvalues that are tied, or nearly so, in uncompiled code.

They have no derivative of their own, or none that rounding leaves intact. So they record what is
done with them, until a result is symmetric in each cluster. That result is replayed as a series,
and becomes an ordinary value.
"""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fado.core import Interpreter, Primitive, Value, plain, snapshot
from fado.core.errors import UndefinedDerivativeError, user_line
from fado.core.primitive import Args, Params, lean
from fado.modes.series import Series
from fado.spectral.blocks import TIE, coupling, decouple, in_company, labels_of

_numbers = itertools.count()
_SAME = 1e-12


class _Step(NamedTuple):
    """`probes` are its results for unequal eigenvalues, in three orders for each of two spreads."""

    number: int
    probes: list[Any]
    primitive: Any = None
    args: Args = ()
    params: Any = None


def eigenvalues(b: Any, order: int) -> Any:
    """Those of a matrix whose value is diagonal and ascending, and which carries `order` orders."""
    values = np.diagonal(plain(b), 0, -2, -1)
    # Outside this gap the ordinary rule, which divides by it order - 1 times, keeps 11 digits.
    gap = 1e-5 ** (1 / (order - 1)) if order > 1 else 0.0
    narrow = min(gap, 0.02)
    # Small eigenvalues may be strains, to be added to 1, or may only be in small units.
    reaches = (gap, 1.0), (gap, 0.0), (narrow, 1.0), (narrow, 0.0), (0.0, 0.0)
    ways = [labels_of(values, TIE, *reach) for reach in reaches]
    return _grouped(b, order, list({way.tobytes(): way for way in ways}.values()), user_line)


def _grouped(b: Any, order: int, groupings: list[np.ndarray], line: Callable[[], str]) -> Any:
    """The eigenvalues, clustered in the first way. The others are ever finer, to fall back on."""
    blocks, _ = decouple(b, groupings[0], order // 2)
    if not in_company(groupings[0]).any():
        return np.diagonal(blocks, 0, -2, -1).copy()
    return Recorder(b, blocks, order, groupings, line()).start()


def _replay(last: _Step, x: Any, constant: Any = lambda arg: arg) -> Any:
    steps, pending = {}, [last]
    for step in pending:
        if step.number not in steps:
            steps[step.number] = step
            pending += [arg for arg in step.args if type(arg) is _Step]
    known: dict[int, Any] = {}
    for number, step in sorted(steps.items()):
        args = [known[arg.number] if type(arg) is _Step else constant(arg) for arg in step.args]
        known[number] = step.primitive(*args, **step.params) if step.primitive else x
    return known[last.number]


class Recorder(Interpreter):
    """A Value's `part` is its step. Its `primal` takes the blocks' diagonals as eigenvalues."""

    order = 1

    def __init__(self, b: Any, blocks: Any, carried: int, groupings: list[Any], line: str) -> None:
        super().__init__()
        self.b, self.blocks, self.carried, self.line = b, blocks, carried, line
        self.diagonal = np.diagonal(blocks, 0, -2, -1).copy()
        self.values, (self.labels, *self.finer) = plain(self.diagonal), groupings
        self.clusters = np.flatnonzero(np.bincount(self.labels.ravel()) > 1)
        self.first = np.searchsorted(self.labels.ravel(), self.labels.ravel())

    def start(self) -> Value:
        values, labels, first = self.values.ravel(), self.labels.ravel(), self.first
        counts, rank = np.bincount(labels)[labels], np.arange(len(labels)) - first
        offsets = np.where(counts > 1, 0.05 * ((rank + 1 + np.sin(first) / 2) / counts) ** 1.37, 0)
        exchanged = np.where((rank < 2) & (counts > 1), 1 - rank, rank)
        probes = [
            (values[first] + size * offsets)[first + order].reshape(self.values.shape)
            for size in (abs(values[first]), 1.0)
            for order in (rank, exchanged, (rank + 1) % counts)  # these generate every order
        ]
        return Value(self, self.diagonal.copy(), _Step(next(_numbers), probes))

    def apply(self, primitive: Primitive, args: Args, params: Params) -> Any:
        own = [type(x) is Value and x.tag is self for x in args]
        out = primitive(*[x.primal if mine else x for x, mine in zip(args, own)], **params)
        kept = [x.part if mine else snapshot(x) for x, mine in zip(args, own)]
        with np.errstate(all="ignore"):
            columns = [x.probes if mine else [_displaced(x)] * 6 for x, mine in zip(kept, own)]
            probes = [primitive(*row, **params) for row in zip(*columns)]
            step = _Step(next(_numbers), probes, primitive, kept, params)
            if not _are_alike(probes):
                return Value(self, out, step)
            whole = self._whole(step, out)
        if whole is None and self.finer:
            return _replay(step, self._refined())
        return Value(self, out, step) if whole is None else whole

    def _refined(self) -> Any:
        return _grouped(self.b, self.carried, self.finer, lambda: self.line)

    def _reaches(self, step: _Step, group: np.ndarray) -> bool:
        """Whether the step's result depends on these eigenvalues."""
        return bool(np.isnan(_replay(step, np.where(group, np.nan, self.values), plain)).any())

    def _whole(self, step: _Step, out: Any) -> Any:
        """A symmetric result with all its derivatives, or None if the series cannot give them."""
        if self.carried < 2:
            return out
        groups = [self.labels == label for label in self.clusters]
        groups = [group for group in groups if self._reaches(step, group)]
        if len(groups) > 1 and self.carried > 3:
            return None  # from the fourth order on, what clusters add is not a sum
        for group in groups:
            *place, members = np.nonzero(group)
            span = slice(members[0], members[-1] + 1)
            block = self.blocks[(*(int(i[0]) for i in place), span, span)]
            added = coupling(partial(_replay, step), self.diagonal, group, block, self.carried)
            if added is None:
                return None
            out = out + added
        return out

    def released(self, x: Value) -> Any:
        """A result that never became symmetric: finer clusters serve it, unless these are ties."""
        if self.finer:
            return _replay(x.part, self._refined())
        if self._reaches(x.part, in_company(self.labels)):
            raise UndefinedDerivativeError(
                f"the eigenvalues or singular values at {self.line} repeat, and have no derivative "
                "one by one. A symmetric function of them has, such as np.sum(w**a). For a "
                "function of the matrix, use fado.logm, fado.sqrtm, fado.expm or "
                "fado.principal_function, and not its eigenvectors. (Beyond the third order, only "
                "one value may repeat.)"
            )
        return x.primal

    def lean(self, x: Value) -> Any:
        """A cluster moves as one, so at a kink its members take one side and stay symmetric."""
        motion = np.ravel(self.diagonal - self.values)[self.first]
        return lean(_replay(x.part, self.values + np.reshape(motion, self.values.shape)))


def _drift(x: Any) -> Any:
    """A fixed mixture of all that `x` carries: entries that move differently differ in it."""
    if type(x) is not Value:
        return 0.0
    if isinstance(x.tag, Recorder):
        own = sum(np.nan_to_num(probe - plain(x)) for probe in x.part.probes[::3])
    else:
        slopes = list(x.part) if isinstance(x.tag, Series) else [x.tag.slope(x)]
        own = sum(0.61**k * (plain(slope) + 0.37 * _drift(slope)) for k, slope in enumerate(slopes))
    return own + 0.83 * _drift(x.primal)


def _displaced(x: Any) -> Any:
    """The numbers in `x`, a little way along its motion. A symmetry that holds only at the point
    itself, as that of t * w[0] at t = 0 does, says nothing of the derivatives."""
    if type(x) is not Value:
        return x
    numbers, drift = plain(x), _drift(x)
    size = np.where(numbers == 0, 1.0, abs(numbers))
    return numbers + 0.05 * np.nan_to_num(size * drift / (size + abs(drift)))


def _are_alike(probes: list[Any]) -> bool:
    """Whether the order makes no difference. One spread may lie outside the function's domain."""
    tried = [each for each in (probes[:3], probes[3:]) if np.isfinite(each).all()]
    return bool(tried) and all(
        np.all(abs(first - other) <= _SAME * abs(first)) for first, *rest in tried for other in rest
    )
