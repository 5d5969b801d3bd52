"""Scalar expression graphs. Equal subexpressions are one node, and constants fold as they arise.

Every node is a float64. A condition is one whose value is 0 or 1. Apart from products with the
constant 0, which vanish, folding keeps infinities and NaN.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from fado.graph.operation import Operation

TIES = {"not_below": "greater_equal", "coincide": "equal"}  # see ties.py
CONDITIONS = frozenset({"less", "less_equal", "equal", "and", "or", "not", *TIES})
_MAX_UNROLLED_POWER = 64


def _operator(name: str, swap: bool = False) -> Callable[[Node, Any], Any]:
    def apply(self: Node, other: Any) -> Any:
        if other.__class__ is not Node:
            if not isinstance(other, float | int | np.number | np.bool_):
                return NotImplemented
            other = self.graph.constant(other)
        build = getattr(self.graph, name)
        return build(other, self) if swap else build(self, other)

    return apply


class Node:
    """One number of a graph. ``value`` is the float if it is a constant, else None.

    ``op`` names the operation, and ``number`` grows with creation, so arguments come first.
    """

    __slots__ = ("args", "data", "graph", "number", "op", "value")

    def __init__(self, graph: Graph, op: str, args: tuple[Node, ...], data: Any = None) -> None:
        self.graph, self.op, self.args, self.data = graph, op, args, data
        self.value: float | None = None
        self.number = graph.count = graph.count + 1

    __add__, __radd__ = _operator("add"), _operator("add", swap=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", swap=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", swap=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", swap=True)
    __pow__, __rpow__ = _operator("power"), _operator("power", swap=True)
    __lt__, __gt__ = _operator("less"), _operator("less", swap=True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", swap=True)
    __and__ = __rand__ = _operator("logical_and")
    __or__ = __ror__ = _operator("logical_or")

    def __neg__(self) -> Node:
        return self.graph.negative(self)

    def __pos__(self) -> Node:
        return self

    def __abs__(self) -> Node:
        return self.graph.apply("absolute", self)

    def __invert__(self) -> Node:
        return self.graph.logical_not(self)

    def __bool__(self) -> bool:
        if self.value is None:
            raise TypeError("a graph node has no truth value: use np.where")
        return bool(self.value)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **options: Any) -> Any:
        graph, name = self.graph, ufunc.__name__
        if method != "__call__":
            return NotImplemented
        if not options and all(isinstance(x, Node | float | int | np.generic) for x in args):
            return graph.apply(name, *map(graph.node, args))
        each = np.frompyfunc(lambda *xs: graph.apply(name, *map(graph.node, xs)), len(args), 1)
        return each(*(np.asarray(x, object) for x in args), **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is np.where:
            return self.__array_ufunc__(function, "__call__", *args)
        return function._implementation(*args, **options)

    def __repr__(self) -> str:
        return f"<{self.op} #{self.number}>" if self.value is None else f"<{self.value}>"


class Graph:
    """Makes nodes. Methods are named after NumPy's functions, and take nodes only."""

    def __init__(self) -> None:
        self.count = 0
        self.differentiating = False  # rules may trade the last bit for speed; users' code may not
        self.has_ties = False
        self.slopes: dict[tuple[Node, int], Node] = {}
        self._powers: dict[tuple[Node, float], Node] = {}  # by the exponent less one
        self._nodes: dict[Any, Node] = {}
        self.zero, self.one = self.constant(0.0), self.constant(1.0)

    def input(self) -> Node:
        return Node(self, "input", ())

    def inputs(self, shape: int | tuple[int, ...]) -> np.ndarray:
        """An object array of new inputs."""
        return np.array([self.input() for _ in np.ndindex(shape)], object).reshape(shape)

    def constant(self, number: Any) -> Node:
        number = float(number)
        key = number if number == number else "nan"
        node = self._nodes.get(key)
        if node is None:
            node = self._nodes[key] = Node(self, "constant", ())
            node.value = number
        return node

    def node(self, x: Any) -> Node:
        """``x`` itself, or the constant for a number."""
        return x if x.__class__ is Node else self.constant(x)

    def make(self, op: str, *args: Node) -> Node:
        """The node for an operation, with no folding."""
        key = (op, args)
        node = self._nodes.get(key)
        if node is None:
            node = self._nodes[key] = Node(self, op, args)
        return node

    def apply(self, name: str, *args: Node) -> Node:
        """The elementwise function of that name in NumPy or ``scipy.special``."""
        build = OPERATORS.get(name)
        return build(self, *args) if build else self._function(name, *args)

    def builder(self, name: str) -> Callable[..., Node]:
        """``apply`` for one name, which is quicker to call many times."""
        return (
            partial(OPERATORS[name], self) if name in OPERATORS else partial(self._function, name)
        )

    def _function(self, name: str, *args: Node) -> Node:
        values = [x.value for x in args]
        if None in values:
            return self.make(name, *args)
        with np.errstate(all="ignore"):
            return self.constant(ufunc_named(name)(*values))

    def call(self, operation: Operation, args: Sequence[Node]) -> list[Node]:
        """The results of an operation that has several."""
        key = (operation.key, tuple(args))
        call = self._nodes.get(key)
        if call is None:
            call = self._nodes[key] = Node(self, "call", key[1], operation)
            for index in range(operation.results):
                self._nodes[call, index] = Node(self, "result", (call,), index)
        return self.results(call)

    def results(self, call: Node) -> list[Node]:
        return [self._nodes[call, index] for index in range(call.data.results)]

    def negative(self, a: Node) -> Node:
        if a.value is not None:
            return self.constant(-a.value)
        return a.args[0] if a.op == "negative" else self.make("negative", a)

    def add(self, a: Node, b: Node) -> Node:
        if a is self.zero:
            return b
        if b is self.zero:
            return a
        if a.value is not None and b.value is not None:
            return self.constant(a.value + b.value)
        if a is b:
            return self.multiply(self.constant(2.0), a)
        if b.op == "negative":
            return self.subtract(a, b.args[0])
        if a.op == "negative":
            return self.subtract(b, a.args[0])
        if b.value is not None or (a.value is None and b.number < a.number):
            a, b = b, a  # a constant goes first, whenever it happened to be made
        return self.make("add", a, b)

    def subtract(self, a: Node, b: Node) -> Node:
        if b.value is not None:
            return self.add(a, self.constant(-b.value))
        if b.op == "negative":
            return self.add(a, b.args[0])
        if self.differentiating:  # these would flip the sign of a zero, which arctan2 can see
            if a is self.zero:
                return self.negative(b)
            if a.op == "negative":
                return self.negative(self.add(a.args[0], b))
            if ("subtract", (b, a)) in self._nodes:
                return self.negative(self.make("subtract", b, a))
        return self.make("subtract", a, b)

    def multiply(self, a: Node, b: Node) -> Node:
        if a.value is not None:
            return self._scale(a.value, b)
        if b.value is not None:
            return self._scale(b.value, a)
        if a.op == "negative":
            return self.negative(self.multiply(a.args[0], b))
        if b.op == "negative":
            return self.negative(self.multiply(a, b.args[0]))
        return self.make("multiply", a, b) if a.number < b.number else self.make("multiply", b, a)

    def _scale(self, factor: float, a: Node) -> Node:
        if factor == 1:
            return a
        if factor == 0 or a is self.zero:
            return self.zero
        if a.value is not None:
            return self.constant(factor * a.value)
        if a.op == "negative":
            return self._scale(-factor, a.args[0])
        if factor < 0:
            return self.negative(self._scale(-factor, a))
        if a.op == "multiply" and (inner := a.args[0].value) is not None:
            exact = math.frexp(factor)[0] == 0.5 or math.frexp(inner)[0] == 0.5
            if (exact or self.differentiating) and 1e-100 < factor * inner < 1e100:
                return self._scale(factor * inner, a.args[1])
        return self.make("multiply", self.constant(factor), a)

    def divide(self, a: Node, b: Node) -> Node:
        if b.value is not None and a.value is None and 1e-300 < abs(b.value) < 1e300:
            if self.differentiating or abs(math.frexp(b.value)[0]) == 0.5:
                return self._scale(1 / b.value, a)
        elif b.op == "negative":
            return self.negative(self.divide(a, b.args[0]))
        elif self.differentiating and b.value is None and a is not self.one:
            return self.multiply(a, self.divide(self.one, b))
        return self._function("divide", a, b)

    def power(self, a: Node, b: Node) -> Node:
        n = b.value
        if n is None or a.value is not None or not abs(n) <= _MAX_UNROLLED_POWER:
            return self._function("power", a, b)
        if (2 * n) % 1:
            higher = self._powers.get((a, n)) if self.differentiating and n < -1 else None
            node = self.make("power", a, b) if higher is None else self.divide(higher, a)
            self._powers[a, n - 1] = node
            return node
        if n < 0:
            return self.divide(self.one, self.power(a, self.constant(-n)))
        if n == 0.5:
            return self.make("sqrt", a)
        if n in (0, 1):
            return a if n else self.one
        if n % 1 or n > 2:  # kept whole: the product rule would give 0 * inf for x**2.5 at 0
            return self.make("power", a, b)
        return self.multiply(a, a)

    def less(self, a: Node, b: Node) -> Node:
        return self.zero if a is b else self._function("less", a, b)

    def less_equal(self, a: Node, b: Node) -> Node:
        return self._function("less_equal", a, b)

    def equal(self, a: Node, b: Node) -> Node:
        if b is self.zero and a.op in CONDITIONS:
            return self.logical_not(a)
        return self._function("equal", a, b)

    def tie(self, a: Node, b: Node, op: str) -> Node:
        plain = self.apply(TIES[op], a, b)
        if plain.op not in ("equal", "less_equal") or a is b or math.inf in (a.value, b.value):
            return plain
        self.has_ties = True
        return self.make(op, a, b)

    def truth(self, a: Node) -> Node:
        """``a != 0``, as a condition."""
        if a.op in CONDITIONS:
            return a
        if a.op == "select" and all(x.value in (0, 1) or x.op in CONDITIONS for x in a.args):
            test, yes, no = a.args
            return (test & yes) | (~test & no)
        return self.logical_not(self.tie(a, self.zero, "coincide"))

    def logical_not(self, a: Node) -> Node:
        if a.value is not None:
            return self.constant(not a.value)
        a = self.truth(a)
        return a.args[0] if a.op == "not" else self.make("not", a)

    def logical_and(self, a: Node, b: Node) -> Node:
        return self._connect("and", "or", self.zero, self.truth(a), self.truth(b))

    def logical_or(self, a: Node, b: Node) -> Node:
        a, b = self.truth(a), self.truth(b)
        if a.op == b.op == "and":  # the two sides of a branch, which join again
            for shared, side in (a.args, a.args[::-1]):
                if shared in b.args and self.logical_not(side) in b.args:
                    return shared
        return self._connect("or", "and", self.one, a, b)

    def _connect(self, op: str, dual: str, decisive: Node, a: Node, b: Node) -> Node:
        for x, y in (a, b), (b, a):
            if x is decisive or (x.op == "not" and x.args[0] is y):
                return decisive
            if x.value is not None or x is y or (x.op == dual and y in x.args):
                return y
            if y.op == op and x in y.args:
                return y
        return self.make(op, a, b) if a.number < b.number else self.make(op, b, a)

    def select(self, test: Node, a: Node, b: Node) -> Node:
        """``a`` where the test holds, else ``b``. The side not taken may be NaN."""
        test = self.truth(test)
        if test.value is not None:
            return a if test.value else b
        if test.op == "not":
            test, a, b = test.args[0], b, a
        if a.op == "select" and a.args[0] is test:
            a = a.args[1]
        if b.op == "select" and b.args[0] is test:
            b = b.args[2]
        return a if a is b else self.make("select", test, a, b)

    def detach(self, a: Node) -> Node:
        """``a``, with no derivative."""
        return a if a.value is not None or a.op == "detach" else self.make("detach", a)


def ufunc_named(name: str) -> Any:
    if isinstance(getattr(np, name, None), np.ufunc):
        return getattr(np, name)
    import scipy.special

    return getattr(scipy.special, name)


def _is_nan(g: Graph, a: Node) -> Node:
    return ~g.equal(a, a)


# Everything that is not a plain function of its arguments, under NumPy's name or the node's.
OPERATORS: dict[str, Callable[..., Node]] = {
    **{
        name: getattr(Graph, name)
        for name in (
            *("add", "subtract", "multiply", "divide", "negative", "power", "select", "detach"),
            *("less", "less_equal", "equal", "logical_and", "logical_or", "logical_not"),
        )
    },
    "and": Graph.logical_and,
    "or": Graph.logical_or,
    "not": Graph.logical_not,
    **{op: partial(Graph.tie, op=op) for op in TIES},
    "where": Graph.select,
    "minimum": lambda g, a, b: g.select((a <= b) | _is_nan(g, a), a, b),
    "maximum": lambda g, a, b: g.select((a >= b) | _is_nan(g, a), a, b),
    "variable": lambda g, a, mark: g.make("variable", a, mark),
    "positive": lambda g, a: a,
    "square": lambda g, a: a * a,
    "reciprocal": lambda g, a: 1 / a,
    "greater": lambda g, a, b: b < a,
    "greater_equal": lambda g, a, b: b <= a,
    "not_equal": lambda g, a, b: ~g.equal(a, b),
    "logical_xor": lambda g, a, b: (a & ~b) | (~a & b),
    "isnan": _is_nan,
    "isinf": lambda g, a: g.equal(abs(a), g.constant(math.inf)),
    "isfinite": lambda g, a: abs(a) < math.inf,
}
