"""Turns the remaining passes of a running loop into one masked loop of the graph.

The body runs again with a fresh input in each place that it was seen to change, until it changes
no other. That run is the loop's body.
"""

import types
from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from fado import graph
from fado.core import Value, plain
from fado.graph import Node
from fado.trace.flow import Frame, Target
from fado.trace.joins import join
from fado.trace.lifting import lift
from fado.trace.memory import UNBOUND, holders, read, restore, same, save, write
from fado.trace.tracer import Site
from fado.trace.trees import flatten

Place = tuple[int, Any]  # the id of a mutable object, and a key in its contents
_RESULT: Place = (0, "the value that the function returns")


class Masking:
    """``rest`` holds the remaining items of a ``for``; it is None for a ``while``."""

    def __init__(self, frame: Frame, site: Site, next: Target, end: Target, rest: range | None):
        self.frame, self.site, self.rest, self.tracer = frame, site, rest, frame.tracer
        self.targets = next, end, frame.end
        self.original = frame.save()
        self.carried: dict[Place, Any] = {}  # each with a sample of what it holds
        self.dropped: set[Place] = set()

    def passes(self) -> Iterator[Any]:
        """An item for each run of the body, after which the paths have arrived at the targets."""
        tracer, g = self.tracer, self.tracer.graph
        path, failed, ties = tracer.path, tracer.failed, len(tracer.ties)
        earlier = [target.arrivals for target in self.targets]
        suspects = len(tracer.suspects)
        self._set_derivatives_aside()
        outer_start, tracer.loop_start = tracer.loop_start, min(tracer.loop_start, g.count + 1)
        while True:
            running, count = g.input(), g.input()
            tracer.suspects[suspects:] = [self.site]
            variables, initial = self._begin()
            before = self.frame.save(*holders(self.start))
            tracer.path, tracer.failed = g.truth(running), g.zero
            for target in self.targets:
                target.arrivals = []
            with tracer.runs() as runs:
                for _ in runs:
                    restore(before)
                    yield self.rest and self.rest.start + self.rest.step * tracer.wrap(count)
            going, completed, broke, returned = self._conditions()
            self._refuse_aliases(before)
            updated = self._end(before)
            for tie in tracer.ties[ties:]:
                tie.test = None
            if updated is not None:
                break
        firsts = (self.start[key][1][name] for key, name in self.carried if key)
        if not self.dropped and not any(isinstance(x, int | np.integer) for x in firsts):
            del tracer.suspects[suspects]  # it has turned no possible index into a traced number
        if self.rest:
            last = count + 1 >= len(self.rest)
            going, completed = going & ~last, completed | (going & last)
        flags = [completed, broke, returned, tracer.failed]
        stand_ins = [running, count, *(g.input() for _ in flags)]
        finals = graph.repeat(
            [*stand_ins, *variables],
            [path, *[g.zero] * (len(stand_ins) - 1), *initial],
            [going, count + 1, *flags, *updated],
        )
        for target, arrivals in zip(self.targets, earlier):
            target.arrivals = arrivals
        tracer.failed, tracer.loop_start = failed, outer_start
        self._leave(path, flags, lift(tracer, finals, self.lowered))

    def _set_derivatives_aside(self) -> None:
        """The body sees inputs in place of dual numbers and the like, which ``lift`` puts back."""
        self.lowered: list[tuple[np.ndarray, Value]] = []
        for x, contents in self.original.values():
            if type(x) is Value and not (x.tag.symbolic or x.tag.constant):
                stand_in = self._fresh(x.shape)
                self.lowered.append((stand_in.primal, contents[0]))
                write(x, {0: stand_in})
        self.start = save(holders(self.original))

    def _fresh(self, shape: tuple[int, ...]) -> Value:
        return self.tracer.wrap(self.tracer.graph.inputs(shape))

    def _put(self, place: Place, item: Any) -> None:
        holder = self.start[place[0]][0]
        write(holder, (read(holder) or {}) | {place[1]: item})

    def _get(self, place: Place) -> Any:
        return (read(self.start[place[0]][0]) or {})[place[1]]

    def _nodes(self, sample: Any, item: Any) -> list[Node]:
        """The numbers in an item that has the sample's form, or NaN if there is no item."""
        leaves, form, _ = flatten(sample)
        if item is UNBOUND:
            return [self.tracer.graph.constant(np.nan)] * sum(map(np.size, leaves))
        leaves, its_form, _ = flatten(item)
        if its_form != form:
            raise self.tracer.give_up(self.site, "a variable changes its form in the loop")
        return [node for x in leaves for node in self.tracer.nodes(x).flat]

    def _begin(self) -> tuple[list[Node], list[Node]]:
        """Put fresh inputs in the carried places. Returns them, and their first values."""
        restore(self.start)
        variables, initial, fresh = [], [], {}
        for place, sample in self.carried.items():
            leaves, _, rebuild = flatten(sample)
            fresh[place] = rebuild([self._fresh(np.shape(x)) for x in leaves])
            variables += self._nodes(sample, fresh[place])
            initial += self._nodes(sample, UNBOUND if place == _RESULT else self._get(place))
        for place, item in (fresh | dict.fromkeys(self.dropped, UNBOUND)).items():
            if place != _RESULT:
                self._put(place, item)
        return variables, initial

    def _conditions(self) -> list[Node]:
        """When a pass goes on, finds its test false, breaks, and returns."""
        going, ended, returned = (target.arrivals for target in self.targets)
        groups = going, [x for x in ended if x.value], [x for x in ended if not x.value], returned
        g = self.tracer.graph
        return [reduce(g.logical_or, (x.path for x in group), g.zero) for group in groups]

    def _refuse_aliases(self, before: Any) -> None:
        """Each place gets its own array, which is wrong if one is assigned to by two names."""
        for outcome in self.targets[0].arrivals:
            changes = [
                (holder, item)
                for key, (holder, contents) in outcome.memory.items()
                if key in before
                for place, item in contents.items()
                if place not in before[key][1] or not same(holder, item, before[key][1][place])
            ]
            assigned = {id(holder) for holder, _ in changes if type(holder) is Value}
            if any(id(item) in assigned for _, item in changes):
                raise self.tracer.give_up(self.site, "an array changes under two names in the loop")

    def _end(self, before: Any) -> list[Node] | None:
        """The carried values after the pass, or None if it has changed a place that is not."""
        tracer, returns = self.tracer, self.frame.end.arrivals
        after: dict[Place, Any] = {}
        if returns:
            after[_RESULT] = join(tracer, self.site, returns)
            leaves, _, rebuild = flatten(after[_RESULT])
            after[_RESULT] = rebuild([tracer.wrap(tracer.nodes(x)) for x in leaves])
        outcomes = [x._replace(value=None) for target in self.targets for x in target.arrivals]
        if outcomes:
            join(tracer, self.site, outcomes)
        for key, (holder, _) in self.start.items():
            old, new = before[key][1], read(holder) or {}
            if old.keys() != new.keys():
                raise tracer.give_up(self.site, "a list, set or dict changes its size in the loop")
            for name, item in new.items():
                if (key, name) in self.carried or not same(holder, old[name], item):
                    after[key, name] = item
        unseen = {p: x for p, x in after.items() if p not in self.carried and p not in self.dropped}
        for place, item in unseen.items():
            self._classify(place, item)
        if unseen:
            return None
        return [n for p, x in self.carried.items() for n in self._nodes(x, after.get(p, UNBOUND))]

    def _classify(self, place: Place, item: Any) -> None:
        """Carry a place that holds numbers of a steady form. Unbind any other variable."""
        if place == _RESULT:
            self.carried[place] = item
            return
        holder, contents = self.start[place[0]]
        first = contents[place[1]]
        if item is not UNBOUND and (first is UNBOUND or flatten(first)[1] == flatten(item)[1]):
            self.carried[place] = item
        elif type(holder) is types.CellType:
            self.tracer.drop(self.site, holder)
            self.dropped.add(place)
        else:
            raise self.tracer.give_up(self.site, "something other than numbers changes in the loop")

    def _leave(self, path: Node, flags: list[Node], finals: Value) -> None:
        """Put the loop's results in their places, and send its paths to their targets."""
        tracer, g = self.tracer, self.tracer.graph
        restore(self.original)
        running, _, *ended = tracer.nodes(plain(finals))[: 2 + len(flags)]
        completed, broke, returned, failed = (
            g.zero if flag is g.zero else g.equal(last, g.one) for flag, last in zip(flags, ended)
        )
        position, result = 2 + len(flags), None
        for place, sample in self.carried.items():
            leaves, _, rebuild = flatten(sample)
            items = []
            for x in leaves:
                items.append(finals[position : position + np.size(x)].reshape(np.shape(x)).copy())
                position += np.size(x)
            if place == _RESULT:
                result = rebuild(items)
            else:
                self._put(place, rebuild(items))
        for place in self.dropped:
            self._put(place, UNBOUND)
        tracer.failed |= failed | g.apply("isnan", running)
        _, end, function_end = self.targets
        if returned is not g.zero:
            tracer.path = path & returned
            function_end.note(tracer, result)
        if completed is not g.zero or broke is not g.zero:
            tracer.path = path & ~returned & ~failed
            end.note(
                tracer, broke is g.zero or (completed is not g.zero and tracer.wrap(completed))
            )
