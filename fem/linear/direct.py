"""The choice between the two built-in factorisations."""

import numpy as np

from fem.linear.method import Factors
from fem.linear.system import System

SMALL = 1000  # unknowns, for which a band is always good enough
_BAND_FLOPS = 2e8
_NARROW = 30  # a band this narrow is best at any length


def factors_for(system: System) -> Factors:
    """A band where that is cheap, and panels otherwise. Neither is prepared yet."""
    from fem.linear.banded import Banded

    pattern, count = system.pattern, len(system.pattern.free)
    widest = max(_NARROW, np.sqrt(_BAND_FLOPS / count))
    if count <= SMALL or pattern.forecast.front <= widest:
        band = Banded(pattern)
        if band.width <= 2 * widest or count <= SMALL:
            return band
    from fem.linear.supernodal import Supernodal

    return Supernodal(system)
