"""Writes a graph's nodes as instructions, on scalars or with one case in each lane."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from fado.codegen import elementary
from fado.codegen.function import Function
from fado.codegen.libraries import call_by_lane
from fado.codegen.registers import DOUBLE, Register, literal, spell
from fado.graph import CONDITIONS, Node
from fado.graph.walk import depth_first

_ARITHMETIC = {"add": "fadd", "subtract": "fsub", "multiply": "fmul"}
_INTRINSICS = {"absolute": "fabs", "fabs": "fabs"} | {
    name: name for name in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign")
}
# The last bit of an argument can change these wholly, so what leads to them is rounded as NumPy
# would: no fused multiply-add, and no product with a reciprocal in place of a division.
_SENSITIVE = CONDITIONS | {
    *("sqrt", "power", "arcsin", "arccos", "arccosh", "arctan2"),
    *("floor", "ceil", "trunc", "rint", "sign", "fmod", "copysign"),
}
_DIRECT: dict[str, Callable[..., Register]] = {
    "less": lambda k, a, b: a < b,
    "less_equal": lambda k, a, b: a <= b,
    "equal": lambda k, a, b: a == b,
    "coincide": lambda k, a, b: a == b,
    "not_below": lambda k, a, b: a >= b,
    "sign": lambda k, a: k.select(a > 0, 1.0, k.select(a < 0, -1.0, a)),
    "variable": lambda k, a, mark: a,
    "detach": lambda k, a: a,
}


class Emission:
    """One evaluation of some nodes."""

    def __init__(self, k: Function, nodes: list[Node], given: Mapping[Node, Any], width: int):
        self.k, self.nodes, self.given = k, nodes, given
        self.width = max([width, *(x.width for x in given.values() if isinstance(x, Register))])
        self.order = depth_first(nodes, stop=given)
        self.numbers: dict[Node, str] = {}
        self.conditions: dict[Node, Register] = {}
        self.shared: dict[tuple[str, Node], Any] = {}
        self.strict: set[Node] = set()
        self.divisions: dict[Node, int] = {}
        self.wanted: dict[Node, list[Node]] = {}
        for node in reversed(self.order):
            op = node.op
            if node in given:
                continue
            if op in _SENSITIVE or node in self.strict:
                self.strict.update(node.args if op != "call" else ())
            if op == "divide" and (node not in self.strict or node.args[0].value == 1):
                self.divisions[node.args[1]] = self.divisions.get(node.args[1], 0) + 1
            elif op == "result":
                self.wanted.setdefault(node.args[0], []).append(node)

    def run(self, each: Callable[[int, Register], None] | None) -> list[Register]:
        code, numbers, vector = self.k.code, self.numbers, spell(DOUBLE, self.width)
        positions: dict[Node, list[int]] = {}
        for i, node in enumerate(self.nodes if each else ()):
            positions.setdefault(node, []).append(i)
        for node in self.order:
            opcode = _ARITHMETIC.get(node.op)
            if node in self.given:
                value = self.given[node]
                self._keep(node, value() if callable(value) else value)
            elif opcode:  # most of the work, so it is written without registers
                a, b = node.args
                flag = "" if node in self.strict else " contract"
                left, right = numbers.get(a) or self._text(a), numbers.get(b) or self._text(b)
                numbers[node] = code.assign(f"{opcode}{flag} {vector} {left}, {right}")
            elif node.value is not None:
                numbers[node] = literal(node.value, DOUBLE, self.width)
            elif node.op == "call":
                results = self.wanted[node]
                args, wanted = [self._number(x) for x in node.args], [x.data for x in results]
                for result, value in zip(results, node.data.emit(self.k, args, wanted)):
                    self._keep(result, value)
            elif node.op != "result":
                self._keep(node, self._emit(node))
            if each and node in positions:
                for i in positions[node]:
                    each(i, self._number(node))
        return [self._number(node) for node in self.nodes]

    def _keep(self, node: Node, value: Any) -> None:
        if isinstance(value, Register) and value.kind == "i1":
            self.conditions[node] = self.k.splat(value, self.width)
        else:
            self.numbers[node] = self.k.code.coerce(value, DOUBLE, self.width).text

    def _text(self, node: Node) -> str:
        if node not in self.numbers:
            self.numbers[node] = self.conditions[node].converted(DOUBLE).text
        return self.numbers[node]

    def _number(self, node: Node) -> Register:
        return Register(self.k.code, self._text(node), DOUBLE, self.width)

    def _condition(self, node: Node) -> Register:
        return self.conditions[node] if node in self.conditions else self._number(node) != 0

    def _once(self, name: str, node: Node, emit: Callable[[], Any]) -> Any:
        if (name, node) not in self.shared:
            self.shared[name, node] = emit()
        return self.shared[name, node]

    def _emit(self, node: Node) -> Register:
        k, op = self.k, node.op
        if op == "input":
            raise ValueError("no value was given for an input that the nodes depend on")
        if op in ("and", "or", "not"):
            a, *others = map(self._condition, node.args)
            return ~a if op == "not" else a & others[0] if op == "and" else a | others[0]
        if op == "select":
            return k.select(self._condition(node.args[0]), *map(self._number, node.args[1:]))
        args = [self._number(x) for x in node.args]
        if op == "negative":
            return -args[0]
        if op == "divide":
            return self._divide(node, *args)
        if op in _DIRECT:
            return _DIRECT[op](k, *args)
        if op in _INTRINSICS:
            return k.intrinsic(_INTRINSICS[op], *args)
        if op == "power" and (n := node.args[1].value) and 0 < n <= 64 and (2 * n).is_integer():
            return self._product(args[0], n)
        if self.width > 1 and op in ("sin", "cos"):
            both = self._once("sin", node.args[0], lambda: elementary.sin_and_cos(k, *args))
            return both[op == "cos"]
        if self.width > 1 and op in elementary.VECTORISED:
            return elementary.VECTORISED[op](k, *args)
        return call_by_lane(k, op, args)

    def _divide(self, node: Node, a: Register, b: Register) -> Register:
        top, bottom = node.args
        if top.value == 1:
            return self._once("reciprocal", bottom, lambda: a / b)
        if node not in self.strict:
            if bottom.value is not None and 1e-300 < abs(bottom.value) < 1e300:
                return a * (1 / bottom.value)
            if self.divisions[bottom] > 1:
                return a * self._once("reciprocal", bottom, lambda: 1.0 / b)
        return a / b

    def _product(self, x: Register, exponent: float) -> Register:
        """A whole or half power, by repeated squaring."""
        result = self.k.sqrt(x) if exponent % 1 else None
        for bit in reversed(f"{math.floor(exponent):b}"):
            if bit == "1":
                result = x if result is None else result * x
            x = x * x
        assert result is not None
        return result
