"""Steps so long that a surface jumps through another, and meets it from behind or not at all."""

import numpy as np

from fem.assembly.frame import Frame
from fem.assembly.unknowns import Unknowns
from fem.constraints.contact import FAR
from fem.constraints.gaps import Contact, Gaps, RigidContact

_MOST_SAMPLES, _BLIND_SAMPLES = 64, 8


def has_passed_through(
    contact: Contact, active: np.ndarray, unknowns: Unknowns, frame: Frame
) -> bool:
    """Whether a node went inside on the straight way to a frame in which these are `active`."""
    if active.any() and not isinstance(contact, RigidContact):
        return False
    old, idle = frame.old[contact.field], np.zeros(len(contact.nodes))
    moves = frame.values[contact.field] - old

    def gaps_at(part: float) -> Gaps:
        values, t = {contact.field: old + part * moves}, frame.t - (1 - part) * frame.dt
        return contact.gaps(unknowns, Frame(values, values, t), idle)

    start, end = gaps_at(0), gaps_at(1)
    if active.any() and ((start.slopes * end.slopes).sum(axis=1)[active] >= 0).all():
        return False
    first, last, depth = _distances(start), _distances(end), FAR * contact.face_size
    known = np.isfinite(first) & np.isfinite(last)
    speed = max(abs(moves[contact.touched]).max(), abs(first[known] - last[known]).max(initial=0))
    part, distances = 0.0, first
    while 2 * speed > depth:  # each time as far as the nearest node can safely go
        seen = distances[np.isfinite(distances)]
        safe = (seen.min() + depth) / (2 * speed) if len(seen) else 1 / _BLIND_SAMPLES
        part += max(safe, 1 / _MOST_SAMPLES)
        if part >= 1:
            break
        distances = _distances(gaps_at(part))
        if ((distances < -depth) & (first > -depth)).any():
            return True
    return False


def _distances(gaps: Gaps) -> np.ndarray:
    return gaps.values / abs(gaps.slopes).sum(axis=1).clip(1e-100)
