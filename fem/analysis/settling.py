"""How the bounds and contacts settle during one attempt at a step."""

import numpy as np

from fem.analysis.mixing import Mixer
from fem.analysis.unilateral import Unilateral
from fem.assembly.frame import Frame
from fem.constraints.gaps import SurfaceContact
from fem.model.setup import Setup

_MOST_FREE_ITERATIONS = 5_000
_NEARLY_LINEAR = 0.1  # of a face's size


class Settling:
    """On a fine mesh the edge of the active set moves by a node in each iteration, which is no
    sign of trouble. Once it stands, mixing makes up for the tangent between two surfaces, which
    leaves out how their overlaps change."""

    def __init__(self, setup: Setup, unilateral: Unilateral) -> None:
        self.free_iterations = 0
        self._unilateral, self._seen, self._last = unilateral, set[int](), unilateral.active[:0]
        surfaces = [c for c in setup.contacts.values() if isinstance(c, SurfaceContact)]
        self._judged = setup.system.unknowns.spans[surfaces[0].field] if surfaces else None
        self._reach = _NEARLY_LINEAR * min((contact.face_size for contact in surfaces), default=0)
        self._mixer, self._t = Mixer(), np.nan

    def is_new(self, is_short: bool) -> bool:
        """Whether the set that has just been chosen is met for the first time, after a
        step that `is_short`: long ones wander from set to set without getting anywhere."""
        last, active = self._last, self._unilateral.active
        if not np.array_equal(last, active):
            self.restart()
        self._last, key = active, hash(np.packbits(active).tobytes())
        if key in self._seen or not is_short:
            return False
        if self._seen and self.free_iterations < _MOST_FREE_ITERATIONS:
            fewer, more = sorted([(active & ~last).sum(), (last & ~active).sum()])
            self.free_iterations += bool(4 * fewer < more)
        self._seen.add(key)
        return True

    def restart(self) -> None:
        """The last step was not the one that `improved` gave."""
        self._mixer = Mixer()

    def improved(self, frame: Frame, step: np.ndarray) -> np.ndarray:
        touch, t, self._t = self._unilateral.chosen, self._t, frame.t
        if self._judged is None or touch is None:
            return step
        if frame.t != t or abs(step[self._judged]).max() > self._reach:
            self.restart()
            return step
        step, touch.aim = self._mixer.mixed(step, touch.after(step), self._judged)
        return step
