"""The builder that kernels are written with: a function that can also evaluate graphs."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from fado.codegen.emission import Emission
from fado.codegen.function import Function
from fado.codegen.registers import Register
from fado.graph import Node


class Builder(Function):
    """Writes one kernel."""

    def evaluate(
        self,
        nodes: Iterable[Node],
        values: Mapping[Node, Any],
        each: Callable[[int, Register], None] | None = None,
        width: int = 1,
    ) -> list[Register]:
        """Emit the nodes, as float64 of the widest value's width, or at least of ``width``.

        ``values`` holds the inputs, and any other node that is known already. A value may be a
        function, which is called to load it just before its first use. ``each(i, register)`` is
        called as soon as ``nodes[i]`` is ready: storing it there keeps registers free.
        """
        return Emission(self, list(nodes), values, width).run(each)
