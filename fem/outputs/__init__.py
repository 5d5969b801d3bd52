"""Functions of a state with a term's signature, such as a stress."""

from fem.outputs.debugging import debug
from fem.outputs.output import Output
from fem.outputs.recovery import field_at_nodes

__all__ = ["Output", "debug", "field_at_nodes"]
