"""Values, tags, primitives and NumPy dispatch."""

from fado.core import mutation as mutation
from fado.core.primitive import (
    Discrete,
    Elementwise,
    Interpreter,
    Linear,
    Opaque,
    Primitive,
    assignable,
    bind,
    unwrap,
)
from fado.core.value import Value, handles, holds_values, is_traced, operand, plain, snapshot

__all__ = [
    "Discrete",
    "Elementwise",
    "Interpreter",
    "Linear",
    "Opaque",
    "Primitive",
    "Value",
    "assignable",
    "bind",
    "handles",
    "holds_values",
    "is_traced",
    "operand",
    "plain",
    "snapshot",
    "unwrap",
]
