"""Anderson's acceleration, for Newton's method with a tangent that is not quite exact."""

import numpy as np

_DEPTH = 8
_SLOW = 0.05  # a step this large against the last shows that the tangent is lacking


class Mixer:
    """Combines the latest iterates so that the combination's own step would be least."""

    def __init__(self) -> None:
        self._steps: list[np.ndarray] = []
        self._ends: list[np.ndarray] = []
        self._position: np.ndarray | float = 0.0
        self._is_needed = False

    def mixed(self, step: np.ndarray, rest: np.ndarray, judged: slice) -> list[np.ndarray]:
        """A better step, and the values of `rest`, other unknowns, that go with it.

        Each step that this returns must be taken in full. Only the `judged` rows are compared.
        """
        own, end = step[judged], np.r_[self._position + step, rest]
        if self._steps:
            self._is_needed |= abs(own).max() > _SLOW * abs(self._steps[-1]).max()
        self._steps, self._ends = [*self._steps[-_DEPTH:], own], [*self._ends[-_DEPTH:], end]
        if self._is_needed:
            changes = np.diff(self._steps, axis=0)
            sizes = np.linalg.norm(changes, axis=1).clip(1e-300)
            shares = np.linalg.lstsq(changes.T / sizes, own, rcond=1e-6)[0] / sizes
            end = end - shares @ np.diff(self._ends, axis=0)
        position, rest = np.split(end, [len(step)])
        step, self._position = position - self._position, position
        return [step, rest]
