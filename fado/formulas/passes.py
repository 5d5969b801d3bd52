"""What a Jacobian costs in either mode."""

import operator
from typing import NamedTuple


class Costs(NamedTuple):
    """Counts of passes, and the mode that needs fewer: forward, which has no tape, in a tie."""

    forward: int
    reverse: int
    mode: str


def costs(n_inputs: int, n_outputs: int) -> Costs:
    """Forward mode makes a pass for each input, and reverse mode one for each output."""
    inputs, outputs = operator.index(n_inputs), operator.index(n_outputs)
    if min(inputs, outputs) < 1:
        raise ValueError(f"there must be at least one input and output, not {inputs} and {outputs}")
    return Costs(inputs, outputs, "forward" if inputs <= outputs else "reverse")
