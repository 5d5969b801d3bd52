"""Functions with a rule of their own: the body gives the value, and the rule the derivatives."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from fado.core import Elementwise, Opaque, Value, linear, operand
from fado.core.errors import user_line
from fado.core.standins import adapt
from fado.graph import Node, Operation, Routine, Tangent, enclose, jacobian
from fado.trace.errors import Abort, is_deliberate

_MAX_DEPTH = 6  # of rules that call ever new functions; deeper derivatives are NaN


class Ruled(Operation):
    """Returns its first arguments. A routine gives their Jacobian in the others."""

    def __init__(self, results: int, depth: int) -> None:
        self.results, self.key = results, f"rule at depth {depth}"  # as its own rule knows it
        self.slopes: Routine | None = None

    def emit(self, k: Any, args: list[Any], wanted: list[int]) -> list[Any]:
        return [args[i] for i in wanted]

    def partials(self, call: Node, active: list[int]) -> list[Tangent]:
        g, n = call.graph, self.results
        others = len(call.args) - n
        if self.slopes is None:
            slopes = [g.constant(np.nan)] * (n * others)
        else:
            slopes = self.slopes(g, [*g.results(call), *call.args[n:]])
        # A value itself moves only with what the body closes over.
        return [
            {
                i: slopes[row * others + i - n] if i >= n else g.one
                for i in active
                if i >= n or i == row
            }
            for row in range(n)
        ]


class Rules:
    """The rules met by one tracer."""

    def __init__(self, tracer: Any) -> None:
        self.tracer = tracer
        self._finished: dict[Any, Ruled] = {}
        self._under_way: dict[Any, Ruled] = {}

    def elementwise(self, primitive: Elementwise, arrays: list[np.ndarray]) -> Value:
        arrays = np.broadcast_arrays(*arrays)  # type: ignore[assignment]
        values = np.broadcast_to(
            self._body(primitive.name, primitive.impl, arrays), arrays[0].shape
        )

        def slopes(out: Value, *args: Value) -> Any:
            rules = primitive.partials
            return operand([np.nan if rule is None else adapt(rule)(out, *args) for rule in rules])

        operation = self._operation(primitive, [()] * (len(arrays) + 1), slopes)
        each = np.frompyfunc(
            lambda *xs: self.tracer.graph.call(operation, xs)[0], len(arrays) + 1, 1
        )
        return self.tracer.wrap(each(values, *arrays))

    def opaque(self, primitive: Opaque, arrays: list[np.ndarray]) -> Value:
        tracer = self.tracer
        values = self._body(primitive.name, primitive.impl, arrays)

        def slopes(out: Value, *args: Value) -> Any:
            seeds = [tracer.graph.inputs(x.shape) for x in args]
            pushed = adapt(primitive.jvp)([*map(tracer.wrap, seeds)], out, *args)
            rows = tracer.nodes(linear.broadcast_to(operand(pushed), out.shape))
            return tracer.wrap(jacobian(rows.flat, [node for x in seeds for node in x.flat]))

        operation = self._operation(primitive, [x.shape for x in (values, *arrays)], slopes)
        results = tracer.graph.call(operation, [n for x in (values, *arrays) for n in x.flat])
        return tracer.wrap(np.array(results, object).reshape(values.shape))

    def _body(self, name: str, body: Callable[..., Any], arrays: list[np.ndarray]) -> np.ndarray:
        tracer = self.tracer
        try:
            return tracer.nodes(adapt(body)(*(tracer.detach(tracer.wrap(x)) for x in arrays)))
        except Exception as error:
            if is_deliberate(error):
                raise
            raise Abort(f"the body of {name} needs plain numbers, at {user_line()}") from error

    def _operation(self, primitive: Any, shapes: list[Any], slopes: Callable[..., Any]) -> Ruled:
        """The rule is traced at once, because it is part of what identifies the operation."""
        tracer, key = self.tracer, (primitive, *shapes)
        known = self._under_way.get(key) or self._finished.get(key)
        if known is not None:
            return known
        operation = Ruled(int(np.prod(shapes[0])), len(self._under_way))
        if len(self._under_way) == _MAX_DEPTH:
            return operation
        inputs = [tracer.graph.inputs(shape) for shape in shapes]
        self._under_way[key], path, tracer.path = operation, tracer.path, tracer.graph.one
        (matrix,) = tracer.explore(lambda: slopes(*map(tracer.wrap, inputs))).spoilt()
        del self._under_way[key]
        tracer.path = path
        operation.slopes, captured = enclose([n for x in inputs for n in x.flat], list(matrix.flat))
        if captured:
            raise Abort(
                f"the rule of {primitive.name} closes over a traced value, at {user_line()}; "
                "pass that value as an argument"
            )
        operation.key = f"rule {operation.slopes.key}"
        if not self._under_way:
            self._finished[key] = operation
        return operation
