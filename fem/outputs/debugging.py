"""Running a term on one element's plain numbers."""

from typing import Any

import numpy as np

from fem.assembly.frame import Frame
from fem.assembly.system import System
from fem.outputs.pieces import entries_of
from fem.terms.uncompiled import Element


def debug(system: System, frame: Frame, term: Any, element: int) -> list[Any]:
    assemblers = entries_of(system, term)
    for assembler in assemblers:
        block = assembler.block
        for place in np.flatnonzero(block.numbers == element):
            data = block.element_data(assembler.arrays(frame), int(place))
            return [value for _, value in Element(block.local, data, plain=True).values()]
    numbers = np.concatenate([assembler.block.numbers for assembler in assemblers])
    raise ValueError(
        f"the term does not act on element {element!r}; its elements are numbered from"
        f" {numbers.min()} to {numbers.max()}"
    )
