"""Mode shapes, as states that can be plotted and written."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fem.assembly.frame import Frame
from fem.model import State
from fem.model.setup import Applied, Setup


@dataclass(frozen=True, eq=False, repr=False)
class Shape(State):
    """A motion of arbitrary size, which `plot` magnifies or shrinks to suit the model."""

    title: str = ""

    def plot(self, output: Any = None, /, path: Any = None, **options: Any) -> Any:
        return super().plot(output, path, **{"scale": "auto", "title": self.title} | options)


def signed(vectors: np.ndarray) -> np.ndarray:
    """Columns whose first large entry is positive, so that rounding cannot flip them."""
    sizes = np.abs(vectors)
    first = (sizes >= 0.9 * sizes.max(axis=0)).argmax(axis=0)
    return vectors * np.sign(vectors[first, np.arange(vectors.shape[1])])


def shapes_of(setup: Setup, vectors: np.ndarray, titles: Iterable[str]) -> list[Shape]:
    unknowns = setup.system.unknowns
    frames = [Frame(unknowns.values(vector), unknowns.zeros()) for vector in vectors.T]
    return [
        Shape(setup, frame, Applied(), untouched=True, title=title)
        for frame, title in zip(frames, titles)
    ]
