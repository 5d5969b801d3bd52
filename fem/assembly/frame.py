"""Everything that terms read and that changes during an analysis."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fem.assembly.unknowns import Values

History = Mapping[tuple[str, str], Mapping[str, np.ndarray]]
"""By entry and cell type: history variables, (elements, points, ...), and internal unknowns."""


@dataclass(frozen=True, eq=False)
class Frame:
    """One configuration within a step. Its arrays are never written to."""

    values: Values
    old: Values
    t: float = 0.0
    dt: float = 0.0
    history: History = field(default_factory=dict)
    """As the step began. What is missing has its initial value."""
    rates: Values = field(default_factory=dict)
    """What is missing is zero."""
    rate: float = 0.0
    """The derivative of the rates in the values."""
    held_load: float | None = None
    """The terms' `load_factor` where `t` is time. Otherwise that is `t` itself."""


class Evaluation(NamedTuple):
    """The sum of the terms in one frame."""

    energy: float
    forces: np.ndarray
    history: History
