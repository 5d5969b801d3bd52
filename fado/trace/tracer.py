"""The lowest interpreter: its Values hold arrays of graph nodes in place of numbers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fado import graph
from fado.core import (
    Discrete,
    Elementwise,
    Interpreter,
    Opaque,
    Primitive,
    Value,
    linear,
    operand,
    unwrap,
)
from fado.core.errors import user_line
from fado.core.primitive import Args, Params
from fado.graph import Graph, Node
from fado.graph.inner import InnerDerivatives
from fado.rules import ELEMENTWISE
from fado.trace.custom import Rules
from fado.trace.errors import Abort, Captured, DeadEnd, is_deliberate
from fado.trace.handlers import Span, is_running
from fado.trace.trees import flatten

MAX_PATHS = 256
MAX_NODES = 2_000_000

Site = tuple[str, int, int]  # the file, line and column of a statement


class Explored(NamedTuple):
    """A result as arrays of nodes, the way to nest them again, and where the function failed."""

    arrays: list[np.ndarray]
    rebuild: Callable[..., Any]
    failed: Node

    def spoilt(self) -> list[np.ndarray]:
        """The arrays with NaN where it failed: as a factor, so that derivatives are NaN too."""
        g = self.failed.graph
        factor = g.select(self.failed, g.constant(np.nan), g.one)
        zero = g.select(self.failed, factor, g.zero)
        spoil = np.frompyfunc(lambda x: zero if x is g.zero else x * factor, 1, 1)
        return [np.asarray(spoil(x), object) for x in self.arrays]


class _Run:
    """The answers given to tests in this run of some code, and how later runs are to begin."""

    def __init__(self) -> None:
        self.answers: list[bool] = []
        self.assumed: dict[Node, bool] = {}
        self.untried: list[list[bool]] = [[]]


class Tracer(Interpreter):
    """One attempt at tracing.

    Both sides of a rewritten branch run, each with ``path`` narrowed to its own condition. Any
    other test of a traced value is answered by assumption, and the code runs again for the other
    answer: see ``runs``.
    """

    symbolic = True

    def __init__(self, g: Graph, rewritten: bool, avoided: set[Site], max_nodes: int) -> None:
        super().__init__()
        self.graph, self.rewritten = g, rewritten
        self.path = g.one
        self.failed = g.zero  # where a `raise` was reached, or a loop did not end
        self.avoided = avoided  # statements that earlier attempts could not turn into selects
        self.suspects: list[Site] = []  # those to avoid next, should this attempt fail
        self.jumps: dict[Site, set[Site]] = {}  # the branches that jump to each loop or function
        self.met_branch = False
        self.loop_start: float = math.inf  # the first node of the masked loops now being traced
        self.dropped: dict[int, Any] = {}  # variables that paths left with no common value
        self.copied: list[tuple[Site, Any, Any]] = []  # containers, with what they must still hold
        self.guarded: set[Span] = set()  # where arithmetic errors would be caught
        self.caught: str | None = None  # a line in one of those that needed a plain number
        self.ties: list[Any] = []
        self._last_node = g.count + max_nodes
        self._runs: list[_Run] = []
        self._paths = 0
        self._rules = Rules(self)
        self._inner = InnerDerivatives(g)
        self._as_nodes = np.frompyfunc(g.node, 1, 1)

    def give_up(self, site: Site, why: str) -> Abort:
        self.suspects = [site]
        return Abort(f"{why}, at {site[0]}, line {site[1]}")

    def drop(self, site: Site, variable: Any) -> None:
        """Most such variables are never read again. If this one is, the attempt fails."""
        self.suspects.append(site)
        self.dropped[id(variable)] = variable

    def avoid_more(self) -> bool:
        """Add the likeliest cause of this attempt's failure to ``avoided``, if there is one."""
        for site in reversed(self.suspects):
            for sites in {site}, self.jumps.get(site, set()):
                if not sites <= self.avoided:
                    self.avoided |= sites
                    return True
        return False

    def wrap(self, nodes: Any) -> Value:
        """A node, or an array of nodes and numbers, as a traced Value."""
        return Value(self, np.asarray(self._as_nodes(np.asarray(nodes, object)), object))

    def nodes(self, x: Any) -> np.ndarray:
        """The inverse of ``wrap``. Numbers become constants."""
        x = unwrap(operand(x))
        if type(x) is not Value:
            self._reserve(x.size)
            return self.wrap(x).primal
        if x.tag is not self:
            raise Abort(
                f"a value from outside the traced function was used at {user_line()}", Captured
            )
        return x.primal

    def _reserve(self, count: int) -> None:
        if self.graph.count + count > self._last_node:
            raise Abort(f"its arrays are too large to write out entry by entry, at {user_line()}")

    def elementwise(self, primitive: Elementwise | Discrete, args: Args) -> Value:
        arrays = [self.nodes(x) for x in args]
        self._reserve(np.broadcast(*arrays).size)
        if isinstance(primitive, Elementwise) and ELEMENTWISE.get(primitive.name) is not primitive:
            return self._rules.elementwise(primitive, arrays)
        if isinstance(primitive.impl, np.ufunc) or primitive.name in graph.OPERATORS:
            build: Callable[..., Any] = self.graph.builder(primitive.name)
        else:
            build = partial(_composite, self.graph, primitive.impl)
        out = np.asarray(np.frompyfunc(build, len(args), 1)(*arrays), object)
        if self.guarded and not getattr(primitive, "regular", True) and is_running(self.guarded):
            for node in out.flat:  # Python might raise here, and go on in a handler
                self.failed |= self.path & ~self.graph.apply("isfinite", node)
        return Value(self, out)

    def apply(self, primitive: Primitive, args: Args, params: Params) -> Any:
        if isinstance(primitive, Elementwise | Discrete):
            return self.elementwise(primitive, args)
        if isinstance(primitive, Opaque):
            if primitive.custom:
                return self._rules.opaque(primitive, [self.nodes(x) for x in args])
            if primitive.expand is None:
                raise Abort(f"{primitive.name} cannot be compiled, at {user_line()}")
            return primitive.expand(*args, **params)
        arrays = [self.nodes(x) for x in args]
        if primitive is linear.contract:
            left, right, _ = params["labels"]
            lengths = dict(zip(left + right, arrays[0].shape + arrays[1].shape))
            self._reserve(math.prod(lengths.values()))
        elif "shape" in params:
            self._reserve(math.prod(params["shape"]))
        return self.wrap(primitive.impl(*arrays, **params))

    def numbers(self, x: Value, what: str) -> Any:
        if is_running(self.guarded):
            self.caught = user_line()
        return super().numbers(x, what)

    def detach(self, x: Value) -> Value:
        return self.wrap(np.frompyfunc(self.graph.detach, 1, 1)(x.primal))

    def describe(self, x: Value) -> str:
        return f"<traced array of shape {x.shape}>" if x.shape else "<traced number>"

    def condition(self, x: Value, settled: bool = False) -> Node:
        """``bool(x)`` as a node, which is a constant if it has been assumed.

        A test that chooses a path is in no result for a derivative to settle, so it is ``settled``.
        """
        if x.size != 1:
            raise ValueError(
                "the truth value of an array with more than one element is ambiguous: "
                "use a.any(), a.all() or np.where"
            )
        test = self.graph.truth(self.nodes(x if x.tag is self else x != 0).item())
        test = self._inner.settled(test) if settled else test
        assumed = {node: holds for run in self._runs for node, holds in run.assumed.items()}
        if assumed and (known := graph.substitute([test], assumed)[0]).value is not None:
            self.path &= test if known.value else ~test
            return known
        return test

    def truth(self, x: Value) -> bool:
        test = self.condition(x)
        if test.value is None:
            test = self.condition(x, settled=True)
        if test.value is not None:
            return bool(test.value)
        self.met_branch = True
        if not self.rewritten:
            raise Abort("branches have not been rewritten")
        run = self._runs[-1]
        position = len(run.assumed) // 2
        if position == len(run.answers):
            self._paths += 1
            if self._paths >= MAX_PATHS:
                self.suspects = []
                raise Abort(
                    f"the test at {user_line()} leads to more than {MAX_PATHS} paths (a loop whose "
                    "end depends on the data is compiled only if Python can find its source)"
                )
            run.untried.append([*run.answers, False])
            run.answers.append(True)
        holds = run.answers[position]
        run.assumed |= {test: holds, ~test: not holds}
        self.path &= test if holds else ~test
        return holds

    def integer(self, x: Value) -> int:
        """``int(x)``, where conditions choose ``x`` among constants: each choice is a path."""
        node = x.primal.item()
        while node.value is None:
            self.met_branch = True
            test = node
            while test.op not in graph.CONDITIONS:
                if test.op in ("input", "result"):
                    raise Abort(f"an integer or index depends on the data, at {user_line()}")
                test = next(x for x in test.args if x.value is None)
            (node,) = graph.substitute([node], {test: self.truth(self.wrap(test))})
        return int(node.value)

    def indices(self, x: Value) -> np.ndarray:
        nodes = list(x.primal.flat)
        if not x.shape or not any(node.op in graph.CONDITIONS for node in nodes):
            if x.shape and all(node.value in (0, 1) for node in nodes):
                raise Abort(f"a constant mask cannot be told from indices, at {user_line()}")
            return np.reshape([self.integer(self.wrap(node)) for node in nodes], x.shape)
        return np.reshape([self.truth(self.wrap(node)) for node in nodes], x.shape)

    @contextmanager
    def runs(self) -> Iterator[Iterator[None]]:
        """An iterator with a step for each set of answers to the tests made in those steps."""
        run, path = _Run(), self.path

        def steps() -> Iterator[None]:
            while run.untried:
                run.answers, run.assumed, self.path = run.untried.pop(), {}, path
                yield

        self._runs.append(run)
        try:
            yield steps()
        finally:
            self._runs.remove(run)
            self.path = path

    def explore(self, function: Callable[[], Any]) -> Explored:
        """The function's result over all its paths."""
        g, outer_failed, self.failed = self.graph, self.failed, self.graph.zero
        results, raised = [], None
        with self.runs() as runs:
            for _ in runs:
                try:
                    leaves, form, rebuild = flatten(function())
                    self._check_copies()
                    results.append((self.path, [self.nodes(x) for x in leaves], form, rebuild))
                except DeadEnd as end:
                    raised = raised or end.error
                except Exception as error:
                    if not is_deliberate(error):
                        raise
                    raised = raised or error
                    self.failed |= self.path
        failed, self.failed = self.failed, outer_failed
        if not results:
            raise raised or Abort("no path through it ends")
        _, merged, form, rebuild = results.pop()
        select = np.frompyfunc(g.select, 3, 1)
        for path, arrays, other_form, _ in reversed(results):
            if other_form != form:
                raise Abort("the form of its result depends on the data")
            test = np.asarray(path, object)
            merged = [np.asarray(select(test, a, b), object) for a, b in zip(arrays, merged)]
        return Explored(merged, rebuild, failed)

    def _check_copies(self) -> None:
        for site, now, then in self.copied:
            items = zip(*(x.values() if isinstance(x, dict) else x for x in (now, then)))
            if len(now) != len(then) or any(a is not b for a, b in items):
                raise self.give_up(site, "the data decide which list or dict is changed")

    def root(self, g: Callable[[Any], Any], x0: Any) -> Any:
        start = self.nodes(x0).tolist()
        unknowns: Sequence[Node] = [self.graph.input() for _ in start]
        (residuals,) = self.explore(lambda: operand(g(self.wrap(unknowns)))).spoilt()
        solution = graph.root(unknowns, residuals.ravel().tolist(), start, self.path)
        self._fail_on_nan(solution[:1])
        return self.wrap(solution)

    def _fail_on_nan(self, nodes: Sequence[Node]) -> None:
        """Where uncompiled code would raise. A later comparison could hide the NaN itself."""
        for node in nodes:
            self.failed |= self.path & self.graph.apply("isnan", node)

    def derivatives(self, f: Callable[[list[Any]], list[Any]], xs: list[Any]) -> Any:
        mark = np.frompyfunc(self._inner.variable, 1, 1)
        marked = [np.asarray(mark(self.nodes(x)), object) for x in xs]
        with self._inner.varying([node for x in marked for node in x.flat]):
            results = f([Value(self, x) for x in marked])
        if any(type(y) is Value and y.tag is not self for y in results):
            return None
        ys = [self.nodes(y) for y in results]
        flat = [[node for array in arrays for node in array.flat] for arrays in (ys, marked)]
        checked = self._inner.is_gradient(*flat)
        values, matrix = self._inner.finish(*flat)
        self._fail_on_nan([] if checked else values)
        rows, columns = (np.cumsum([x.size for x in arrays])[:-1] for arrays in (ys, marked))
        return [
            (
                self.wrap(value.reshape(y.shape)),
                [
                    self.wrap(block.reshape(y.shape + x.shape))
                    for x, block in zip(marked, np.split(band, columns, axis=1))
                ],
            )
            for y, value, band in zip(
                ys, np.split(np.array(values, object), rows), np.split(matrix, rows)
            )
        ]


def _composite(g: Graph, impl: Callable[..., Any], *args: Node) -> Node:
    return g.node(impl(*(x if x.value is None else np.float64(x.value) for x in args)))
