"""Walks over a graph. None recurses, so graphs may be of any depth."""

import math
from _blake2 import blake2b
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any

from fado.graph.nodes import Graph, Node

_NUMBER = attrgetter("number")
_FREE = frozenset({"input", "constant", "result", "negative", "detach"})


def ordered(
    ys: Iterable[Node], stop: Container[Node] = (), opaque: Container[str] = ()
) -> list[Node]:
    """The nodes that ``ys`` need, arguments first.

    The walk does not look behind the nodes in ``stop``, nor behind the operations in ``opaque``.
    """
    seen = set(ys)
    pending = list(seen)
    for node in pending:
        if node not in stop and node.op not in opaque:
            for x in node.args:
                if x not in seen:
                    seen.add(x)
                    pending.append(x)
    pending.sort(key=_NUMBER)
    return pending


def depth_first(ys: Iterable[Node], stop: Container[Node] = ()) -> list[Node]:
    """The nodes that ``ys`` need, each just before its first use."""
    order: list[Node] = []
    done: dict[Node, bool] = {}
    pending = list(ys)[::-1]
    while pending:
        node = pending[-1]
        state = done.get(node)
        if state is None:
            done[node] = False
            if node not in stop:
                pending += [x for x in reversed(node.args) if x not in done]
        else:
            pending.pop()
            if not state:
                done[node] = True
                order.append(node)
    return order


class _Older:
    """The nodes made before all of ``xs``, which therefore do not depend on them."""

    def __init__(self, xs: Iterable[Node]) -> None:
        self.xs = set(xs)
        self.first = min(map(_NUMBER, self.xs), default=math.inf)

    def __contains__(self, node: Any) -> bool:
        return node.number < self.first or node in self.xs


def dependents(ys: Iterable[Node], xs: Iterable[Node]) -> set[Node]:
    """``xs``, and the nodes that ``ys`` need which depend on them."""
    found = set(xs)
    for node in ordered(ys, stop=_Older(found)):
        if not found.isdisjoint(node.args):
            found.add(node)
    return found


def frontier(ys: Iterable[Node], xs: Iterable[Node]) -> list[Node]:
    """The last nodes on the way to ``ys`` that do not depend on ``xs``, constants aside."""
    ys, xs = list(ys), set(xs)
    varying = dependents(ys, xs)
    fixed = {x for node in varying - xs for x in node.args}.union(ys) - varying
    return [x for x in depth_first(ys, stop=fixed | xs) if x in fixed and x.value is None]


def inputs_of(ys: Iterable[Node]) -> set[Node]:
    """The inputs that ``ys`` depend on."""
    return {node for node in ordered(ys) if node.op == "input"}


def size(ys: Iterable[Node]) -> int:
    """How many operations ``ys`` need. The body of a loop counts once."""
    return sum(x.data.size if x.op == "call" else x.op not in _FREE for x in ordered(ys))


def substitute(
    ys: Iterable[Node], replacements: Mapping[Node, Any], graph: Graph | None = None
) -> list[Node]:
    """``ys`` with some nodes replaced by others or by numbers. Given ``graph``, a copy in it."""
    ys = list(ys)
    if not ys:
        return []
    target = graph or ys[0].graph
    new = {old: target.node(x) for old, x in replacements.items()}
    results: dict[Node, list[Node]] = {}
    stop: Container[Node] = replacements if target is not ys[0].graph else _Older(replacements)
    for node in ordered(ys, stop):
        if node in stop:
            new.setdefault(node, node)
        elif node.op == "result":
            new[node] = results[node.args[0]][node.data]
        elif node.op == "call":
            results[node] = target.call(node.data, [new[x] for x in node.args])
        elif node.value is not None:
            new[node] = target.constant(node.value)
        else:
            args = tuple([new[x] for x in node.args])
            new[node] = node if args == node.args else target.apply(node.op, *args)
    return [new[y] for y in ys]


def fingerprint(ys: Iterable[Node], xs: Sequence[Node]) -> str:
    """A digest of the computation, equal in every process. ``xs`` names the inputs by position."""
    ys = list(ys)
    place = {x: f"x{i}" for i, x in enumerate(xs)}
    lines = [str(len(xs))]
    name: Callable[[Node], str] = place.__getitem__
    for node in depth_first(ys, stop=set(xs)):
        if node.value is not None:
            place[node] = node.value.hex()
        elif node not in place:
            if node.op == "input":
                raise ValueError("the nodes depend on an input that is not listed")
            place[node] = str(len(lines))
            detail = node.data.key if node.op == "call" else node.data
            lines.append(f"{node.op} {detail} {' '.join(map(name, node.args))}")
    lines.append(" ".join(map(name, ys)))
    return blake2b("\n".join(lines).encode(), digest_size=20).hexdigest()
