"""Joins the paths through a branch or a loop into one, with a select wherever they differ."""

import copy
import types
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from fado.core import Value, operand, unwrap
from fado.core.standins import translate, unproxied
from fado.graph import Node
from fado.trace.aliases import Tie
from fado.trace.memory import UNBOUND, Contents, Memory, holders, restore, same, save, unchanged
from fado.trace.tracer import Site, Tracer
from fado.trace.trees import is_numeric, like


class Outcome(NamedTuple):
    """How one path ended: its condition, the memory that it left, and any value that it gave."""

    path: Node
    memory: Memory
    value: Any = None


class Conflict(Exception):
    """Two paths leave things that no select can join."""


def join(tracer: Tracer, site: Site, outcomes: Sequence[Outcome], test: Node | None = None) -> Any:
    """Continue from whichever outcome applies, and return its value.

    ``test`` may say more simply when the first of two applies. If the outcomes cannot be joined,
    the attempt ends, and the next one follows the paths through ``site`` one by one.
    """
    joined = outcomes[-1]
    restore(joined.memory)
    for outcome in reversed(outcomes[:-1]):
        try:
            joined = _Join(tracer, site, outcome, joined, test).run()
        except Conflict as conflict:
            raise tracer.give_up(site, f"{conflict} depends on the data") from None
    tracer.path = joined.path
    return joined.value


def _is_discrete(x: Any) -> bool:
    return type(x) is not Value and np.asarray(x).dtype.kind in "biu"


class _Join:
    def __init__(
        self, tracer: Tracer, site: Site, first: Outcome, second: Outcome, test: Node | None
    ) -> None:
        self.tracer, self.site, self.first, self.second = tracer, site, first, second
        self.test: Any = tracer.wrap(first.path if test is None else test)
        self.made: dict[tuple[int, int], Any] = {}

    def run(self) -> Outcome:
        first, second = self.first.memory, self.second.memory
        memory = first | second
        differing = [
            (x, contents, second[key][1])
            for key, (x, contents) in first.items()
            if key in second and not unchanged(x, contents, second[key][1])
        ]
        # Arrays come first, so that the variables that hold them or their views see the result.
        for x, a, b in differing:
            if type(x) is Value:
                memory[id(x)] = (x, {0: np.where(self.test, a[0], b[0])})
        restore(memory)
        for x, a, b in differing:
            if type(x) is types.CellType:
                memory[id(x)] = (x, {0: self._variable(x, a[0], b[0])})
            elif type(x) is not Value:
                memory[id(x)] = (x, self._contents(a, b))
        value = self._either(self.first.value, self.second.value)
        restore(memory)
        return Outcome(self.first.path | self.second.path, save([value, *holders(memory)]), value)

    def _variable(self, cell: Any, a: Any, b: Any) -> Any:
        if a is not UNBOUND and b is not UNBOUND:
            with suppress(Conflict):
                return self._either(a, b)
        elif id(cell) not in self.tracer.dropped:
            return b if a is UNBOUND else a
        self.tracer.drop(self.site, cell)
        return UNBOUND

    def _contents(self, a: Contents, b: Contents) -> Contents:
        if a.keys() != b.keys():
            raise Conflict("the size of a list, set or dict")
        return {key: self._either(a[key], b[key]) for key in a}

    def _either(self, a: Any, b: Any) -> Any:
        if same(None, a, b):
            return a
        key = (id(a), id(b))
        if key not in self.made:
            self.made[key] = Conflict  # while under way, in case the objects contain themselves
            numeric = is_numeric(a) and is_numeric(b)
            self.made[key] = (
                self._numbers(a, b)
                if numeric
                else translate(self._containers(*map(unproxied, (a, b))))
            )
        if self.made[key] is Conflict:
            raise Conflict("the choice of an object")
        return self.made[key]

    def _numbers(self, a: Any, b: Any) -> Any:
        if np.shape(a) != np.shape(b):
            raise Conflict("the shape of an array")
        if _is_discrete(a) or _is_discrete(b):  # they may be needed as indices
            self.tracer.suspects.append(self.site)
        merged = np.where(self.test, unwrap(operand(a)), unwrap(operand(b)))
        for source, outcome in (a, self.first), (b, self.second):
            if type(source) is Value and source.shape:
                self.tracer.ties.append(Tie(merged, source, self.tracer.wrap(outcome.path)))
        return merged

    def _containers(self, a: Any, b: Any) -> Any:
        if type(a) is not type(b):
            raise Conflict("the type of a value")
        if isinstance(a, tuple | list):
            merged = like(a, self._contents(dict(enumerate(a)), dict(enumerate(b))).values())
        elif isinstance(a, dict):
            merged = like(a, self._contents(a, b).values())
        elif hasattr(a, "__dataclass_fields__") and hasattr(a, "__dict__"):
            merged = copy.copy(a)
            vars(merged).update(self._contents(vars(a), vars(b)))
        else:
            raise Conflict("the choice of an object")
        # The merged container is a copy, which is right only while no one changes it or a source.
        held = [getattr(x, "__dict__", x) for x in (a, b, merged) if not isinstance(x, tuple)]
        if any(id(x) in self.first.memory and id(x) in self.second.memory for x in held):
            self.tracer.copied += [(self.site, x, copy.copy(x)) for x in held]
        return merged
