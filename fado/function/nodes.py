"""A graph of NumPy calls, and its ordering, without recursion.

A node keeps the call itself, not the primitives behind it, so `np.sort`, a mask or a pivot is
decided anew at each evaluation.
"""

import bisect
import itertools
from collections.abc import Callable, Container, Iterable
from typing import Any

from fado.core.errors import user_line

Expression = tuple[Callable[..., Any], tuple[Any, ...]]  # arguments are nodes and constants


class _Clock:
    def __init__(self) -> None:
        self.tick = itertools.count().__next__
        self.changed = self.tick()  # when a variable that expressions use last changed


clock = _Clock()


class Node:
    """A literal, which has no expression; a variable that holds one; or a bare expression."""

    __slots__ = (
        "_born",
        "_current",
        "_derivative",
        "_expression",
        "_grad",
        "_holds",
        "_ragged",
        "_replaced",
        "_seed",
        "_tests",
        "_used",
        "_value",
    )

    def __init__(self, value: Any, expression: Expression | None, current: int) -> None:
        self._value = value  # never changed in place
        self._expression = expression
        self._born = clock.tick()
        self._current = current  # equals clock.changed while a bare expression is up to date
        self._holds = self._used = False
        self._ragged = False  # whether its shape depends on values, as after a mask
        self._replaced: str | None = None  # the line of a `+=` that NumPy would have done in place
        self._seed: Any = None
        self._derivative: Any = None
        self._grad: Any = None  # the sum, and whether nothing else shares its memory
        self._tests: _Tests | None = None


def ordered(targets: Iterable[Node], is_end: Callable[[Node], bool]) -> list[Node]:
    """The targets and what they depend on, up to the ends, each after its arguments."""
    done: dict[Node, bool] = {}
    order = []
    pending = list(targets)[::-1]
    while pending:
        node = pending[-1]
        state = done.get(node)
        if state is None and node._expression is not None and not is_end(node):
            done[node] = False
            for x in node._expression[1]:
                if isinstance(x, Node) and x not in done:
                    pending.append(x)
        else:
            pending.pop()
            if not state:
                done[node] = True
                order.append(node)
    return order


def compute(node: Node) -> None:
    function, args = node._expression  # type: ignore[misc]
    node._value = function(*[x._value if isinstance(x, Node) else x for x in args])
    node._current = clock.changed


def current(node: Node) -> Any:
    """The value that a variable holds, or that an expression has for its variables' values."""
    is_ready = lambda x: x._holds or x._current == clock.changed
    if not is_ready(node):
        order = ordered([node], is_ready)
        steps = [x for x in order if not is_ready(x)]
        _check_tests(order, steps)
        for x in steps:
            compute(x)
    return node._value


def assign(node: Node, value: Any, expression: Expression | None) -> None:
    if node._used:
        clock.changed = clock.tick()
    if node._tests is not None:
        node._tests.close()
    node._value, node._expression, node._holds = value, expression, True
    node._born = clock.tick()


class _Tests:
    """The spans of time in which Python had branched on a value that a node no longer has."""

    def __init__(self) -> None:
        self.open: tuple[int, str] | None = None
        self.spans: list[tuple[int, int, str]] = []
        self.seen = -1  # clock.changed when a test last reached this node

    def close(self) -> None:
        if self.open is not None:
            self.spans.append((self.open[0], clock.tick(), self.open[1]))
        self.open, self.seen = None, -1

    def check(self, births: list[int], replaced: bool) -> None:
        """Raise if a step was made in such a span. A value being `replaced` ends the open one."""
        last = bisect.bisect(self.spans, (births[-1],))
        spans = self.spans[bisect.bisect(self.spans, births[0], key=lambda span: span[1]) : last]
        if replaced and self.open is not None:
            spans.append((self.open[0], clock.tick(), self.open[1]))
        for start, end, line in spans:
            if bisect.bisect(births, start) < bisect.bisect(births, end):
                raise ValueError(
                    f"this graph was built after a test at {line}, of a variable whose value is "
                    "now another, and Python's test, or its count of a mask's entries, cannot be "
                    "made again. Use np.where, np.sum and np.mean, or "
                    "var(function, x) to call a function with branches at each evaluation, or "
                    "test the value x() to choose once and for all."
                )


def _check_tests(nodes: list[Node], steps: list[Node], replaced: Container[Node] = ()) -> None:
    tested = [(x._tests, x in replaced) for x in nodes if x._tests is not None]
    if tested and steps:
        births = sorted(x._born for x in steps)
        for tests, is_replaced in tested:
            tests.check(births, is_replaced)


def decided(node: Node) -> Any:
    """The value, for a branch or an index in Python, which no later evaluation can repeat."""
    value, test = current(node), (clock.tick(), user_line())
    for x in ordered([node], lambda x: x._tests is not None and x._tests.seen == clock.changed):
        x._tests = x._tests or _Tests()
        x._tests.open, x._tests.seen = x._tests.open or test, clock.changed
    return value


class Plan:
    """The sources of some targets, and the steps from the one to the other."""

    def __init__(self, targets: Iterable[Node], sources: Container[Node] = ()) -> None:
        order = ordered(targets, sources.__contains__)
        self.sources = [x for x in order if x._expression is None or x in sources]
        self.steps = [x for x in order if x._expression is not None and x not in sources]
        self._expressions = [(x, x._expression) for x in order if x not in sources]

    def is_current(self) -> bool:
        return all(x._expression is expression for x, expression in self._expressions)

    def start(self, replaced: Container[Node] = ()) -> list[Any]:
        """The sources' values, unless a step was chosen by a test of values that have changed."""
        _check_tests([*self.sources, *self.steps], self.steps, replaced)
        return [current(x) for x in self.sources]

    def evaluate(self) -> None:
        self.start()
        clock.changed = clock.tick()
        for node in self.steps:
            compute(node)

    def replay(self, inputs: list[Any], keep: Callable[[Node, Any], Any]) -> dict[Node, Any]:
        """Each node's result from other inputs, passed through `keep`. No node is changed."""
        results = dict(zip(self.sources, inputs))
        for node in self.steps:
            function, args = node._expression  # type: ignore[misc]
            out = function(*[results[x] if isinstance(x, Node) else x for x in args])
            results[node] = keep(node, out)
        return results
