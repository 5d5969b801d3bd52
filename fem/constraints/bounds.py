"""Limits on a field's values, which Newton's method keeps by an active set."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from fem.assembly.frame import Frame
from fem.assembly.unknowns import Unknowns
from fem.errors import SupportError
from fem.mesh.checks import listing

Limit = Callable[[float], np.ndarray] | str | None
"""A function of `t`, "old" for the value at the start of the step, or none."""


@dataclass(frozen=True, eq=False)
class Bound:
    label: str
    field: str
    sites: np.ndarray
    components: np.ndarray
    lower: Limit
    upper: Limit

    def rows(self, unknowns: Unknowns) -> np.ndarray:
        return unknowns.rows(self.field, self.sites)[:, self.components]

    def limits(self, frame: Frame) -> list[np.ndarray]:
        old = frame.old[self.field][self.sites[:, None], self.components]
        return [
            limit(frame.t) if callable(limit) else old if limit else np.full(old.shape, absent)
            for limit, absent in ((self.lower, -np.inf), (self.upper, np.inf))
        ]


class Limits:
    """All bounds at one time, for each unknown."""

    def __init__(self, bounds: Iterable[Bound], unknowns: Unknowns, frame: Frame) -> None:
        self._bounds, self._unknowns, self._frame = list(bounds), unknowns, frame
        self.lower, self.upper = np.full(unknowns.size, -np.inf), np.full(unknowns.size, np.inf)
        for bound in self._bounds:
            rows, (lower, upper) = bound.rows(unknowns), bound.limits(frame)
            if rows.max() < 0:
                raise SupportError(f"{bound.label} holds nothing: no term uses the field there")
            np.maximum.at(self.lower, rows[rows >= 0], lower[rows >= 0])
            np.minimum.at(self.upper, rows[rows >= 0], upper[rows >= 0])
        self._refuse(self.lower > self.upper, "the lower limit lies above the upper one")

    def serve(self, frame: Frame) -> bool:
        return frame.t == self._frame.t and frame.old is self._frame.old

    def reached(self, vector: np.ndarray, forces: np.ndarray) -> np.ndarray:
        """The unknowns that lie beyond a limit, or on one that the residual presses them to."""
        lower, upper = self.lower, self.upper
        pressed = ((vector == lower) & (forces > 0)) | ((vector == upper) & (forces < 0))
        return pressed | (vector < lower) | (vector > upper) | (lower == upper)

    def check(self, vector: np.ndarray, rows: np.ndarray) -> None:
        """Raise if these unknowns, which other entries decide, lie beyond a limit."""
        excess = np.maximum(self.lower - vector, vector - self.upper)
        for span in self._unknowns.active.values():
            excess[span] -= 1e-7 * abs(vector[span]).max()
        self._refuse(rows & (excess > 0), "a support or a constraint goes beyond the limit")

    def _refuse(self, wrong: np.ndarray, why: str) -> None:
        for bound in self._bounds if wrong.any() else ():
            rows = bound.rows(self._unknowns)
            sites = bound.sites[(wrong[rows] & (rows >= 0)).any(axis=1)]
            if len(sites):
                raise SupportError(
                    f"{bound.label} cannot hold at the nodes {listing(sites.tolist())}, at t ="
                    f" {self._frame.t:g}: {why}; leave those nodes out with on="
                )
