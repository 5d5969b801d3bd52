"""A graph summed over elements and points, as a `fado` primitive.

Its tangents and cotangents are further programs, so every mode nests, and each runs as one kernel.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from fado.core import Opaque
from fado.graph import Node, gradient, inputs_of, jacobian
from fem.assembly import assembler
from fem.assembly.block import Block
from fem.kernel import Derivatives, Form, Group, Source
from fem.linear.blas import single_threaded
from fem.sensitivity.series import SeriesKernel
from fem.tracking import NotDifferentiableError

_MOST_COEFFICIENTS = 2**19  # of the inputs, in the elements that go through a series at once


class InfiniteDerivativeError(NotDifferentiableError):
    """One that is not finite in this state, but may be in others."""


class Port(NamedTuple):
    """An array, and the nodes that stand for its share of one point.

    Read, the nodes are inputs. Written, they are summed by the transpose of that reading.
    """

    source: Source
    shape: tuple[int, ...]

    @property
    def nodes(self) -> list[Node]:
        return list(self.source.inputs.flat)

    def holding(self, nodes: Sequence[Node], key: str = "") -> "Port":
        inputs = np.array(nodes, object).reshape(self.source.inputs.shape)
        return Port(replace(self.source, key=key or self.source.key, inputs=inputs), self.shape)


def port(block: Block, source: Source, sites: int = 0) -> Port:
    """`sites` is the length of a nodal or tabulated array."""
    if source.layout == "internal":
        source = replace(source, layout="cell")
    count, points = len(block.topology), block.local.points
    rows = {"uniform": (), "rule": (points,), "cell": (count,), "point": (count, points)}
    return Port(source, (*rows.get(source.layout, (sites,)), source.width))


@dataclass(frozen=True, eq=False)
class Program:
    block: Block
    reads: Sequence[Port]
    writes: Sequence[Port]
    seeds: Sequence[Node] = ()
    """Inputs in which the results are linear. A point where all vanish adds nothing, not NaN."""
    _derived: dict[Any, "Program"] = field(default_factory=dict, init=False)

    def __call__(self, arrays: Mapping[str, Any]) -> list[Any]:
        """The written arrays, from the read ones by their keys. Any may be `fado` values."""
        args = [np.reshape(arrays[read.source.key], (1, *read.shape)) for read in self.reads]
        return [part[0] for part in self.parts(_at_a_point(*args, program=self))]

    def pruned(self) -> "Program":
        needed = inputs_of(self._results)
        return replace(self, reads=[p for p in self.reads if not needed.isdisjoint(p.nodes)])

    def tangent(self, moving: tuple[int, ...]) -> "Program":
        """The same writes differentiated, given a tangent for those reads after all the reads."""
        if ("tangent", moving) not in self._derived:
            tangents = self._stand_ins([self.reads[i] for i in moving])
            seeds = [x for p in tangents for x in p.nodes]
            inputs = [x for i in moving for x in self.reads[i].nodes]
            slopes = jacobian(self._results, inputs, seeds=np.array(seeds, object)[:, None])
            writes = _refilled(self.writes, slopes[:, 0])
            self._derived["tangent", moving] = Program(
                self.block, [*self.reads, *tangents], writes, seeds
            )
        return self._derived["tangent", moving]

    def cotangent(self, wanted: tuple[int, ...]) -> "Program":
        """Writes the cotangents of those reads, given one for each write after all the reads."""
        if ("cotangent", wanted) not in self._derived:
            weights, chosen = self._stand_ins(self.writes), [self.reads[i] for i in wanted]
            seeds = [x for p in weights for x in p.nodes]
            total = reduce(Node.__add__, map(Node.__mul__, seeds, self._results))
            writes = _refilled(chosen, gradient(total, [x for p in chosen for x in p.nodes]))
            self._derived["cotangent", wanted] = Program(
                self.block, [*self.reads, *weights], writes, seeds
            )
        return self._derived["cotangent", wanted]

    def _stand_ins(self, ports: Sequence[Port]) -> list[Port]:
        graph = self._results[0].graph
        numbered = enumerate(ports, len(self.reads))
        return [p.holding(list(graph.inputs(len(p.nodes))), f"seed {n}") for n, p in numbered]

    @cached_property
    def _results(self) -> list[Node]:
        return [x for p in self.writes for x in p.nodes]

    @cached_property
    def _starts(self) -> list[int]:
        return list(accumulate((math.prod(p.shape) for p in self.writes), initial=0))

    def parts(self, joined: Any) -> list[Any]:
        """Each written array's coefficients, from (coefficients, all their entries)."""
        if len(self.writes) == 1:
            return [np.reshape(joined, (len(joined), *self.writes[0].shape))]
        spans = zip(self.writes, self._starts, self._starts[1:])
        return [np.reshape(joined[:, a:b], (len(joined), *p.shape)) for p, a, b in spans]

    def run(self, args: Sequence[np.ndarray]) -> np.ndarray:
        """On numbers: Taylor coefficients along the first axis, of which a constant has one."""
        joined = np.zeros((max(map(len, args), default=1), self._starts[-1]))
        with np.errstate(all="ignore"):
            if len(joined) == 1:
                self._run_kernel([x[0] for x in args], joined)
            else:
                with single_threaded():
                    self._run_series(args, joined)
        if (self.seeds or len(joined) > 1) and not np.isfinite(joined).all():
            raise InfiniteDerivativeError(
                f"{self.block.local.definition.label} has a derivative that is not finite in this"
                " state. Look for a root, a norm or a fractional power of zero"
            )
        return joined

    @cached_property
    def _form(self) -> Form:
        graph = self._results[0].graph
        moves = reduce(graph.logical_or, self.seeds, graph.zero) if self.seeds else graph.one
        stores, groups, flux = {}, [], []
        for n, (source, _) in enumerate(self.writes):
            nodes = [graph.select(moves, x, graph.zero) for x in source.inputs.T.flat]
            if source.columns:
                groups.append(Group(source.width, source.columns, source.table))
                flux += nodes
            else:
                stores[str(n)] = nodes
        sites = max(use.columns.stop for use in self.block.local.uses.values())
        form = Form(self.block.local.points, sites, [p.source for p in self.reads], stores)
        if not groups:
            return form
        forces = Derivatives(np.array(flux, object), None)
        scattered = {"groups": groups, "derive": lambda _: forces, "roots": flux}
        return replace(form, energy=graph.zero, recipe="program", **scattered)  # type: ignore[arg-type]

    def _run_kernel(self, args: Sequence[np.ndarray], joined: np.ndarray) -> None:
        count, points = len(self.block.topology), self.block.local.points
        arrays = {p.source.key: np.ascontiguousarray(x) for p, x in zip(self.reads, args)}
        stores, first_rows = [], []
        for (source, shape), start, part in zip(self.writes, self._starts, self.parts(joined)):
            if source.columns:
                first_rows.append(start + source.width * np.arange(shape[0], dtype=np.int32))
            else:
                stores.append((source, part, np.empty((count, points, source.width))))
        rest = [np.empty(count), joined[0], *first_rows] if first_rows else []
        by_point = [values for _, _, values in stores]
        assembler.run(self.block, self._form, None, arrays, *by_point, *rest)
        for source, part, values in stores:
            _add(source, part, slice(None), None, values[None])

    def _run_series(self, args: Sequence[np.ndarray], joined: np.ndarray) -> None:
        moving, order = tuple(len(x) > 1 for x in args), len(joined) - 1
        kernel = self._series_kernel(moving, order)
        sites, points = self.block.topology.rows(), self.block.local.points
        at_once = max(_MOST_COEFFICIENTS // (points * (order + 1) * len(kernel.inputs)), 1)
        for first in range(0, len(sites), at_once):
            chosen = slice(first, first + at_once)
            rows = sites[chosen]
            shares = [_share(p.source, x, chosen, rows) for p, x in zip(self.reads, args)]
            values, start = kernel(shares, (len(rows), points), order), 0
            for (source, _), part in zip(self.writes, self.parts(joined)):
                _add(source, part, chosen, rows, values[..., start : start + source.inputs.size])
                start += source.inputs.size

    @cached_property
    def _series_kernels(self) -> dict[tuple[bool, ...], SeriesKernel]:
        return {}

    def _series_kernel(self, moving: tuple[bool, ...], order: int) -> SeriesKernel:
        known = self._series_kernels
        if moving not in known or known[moving].order < order:
            inputs, label = [p.nodes for p in self.reads], self.block.local.definition.label
            spare = order if moving in known else 0  # the order grows, as along a path
            known[moving] = SeriesKernel(self._results, inputs, moving, order, spare, label)
        return known[moving]


def _refilled(ports: Sequence[Port], nodes: Any) -> list[Port]:
    starts = accumulate((len(p.nodes) for p in ports), initial=0)
    return [p.holding(nodes[start : start + len(p.nodes)]) for p, start in zip(ports, starts)]


def _interpolation(source: Source) -> np.ndarray:
    """From an element's values to all its jets. One large product beats many small ones."""
    assert source.table is not None
    by_node = source.table.transpose(1, 0, 2).reshape(len(source.columns), -1)
    spread = by_node[:, None, :, None] * np.eye(source.width)[:, None]
    return spread.reshape(len(by_node) * source.width, -1)


def _share(source: Source, array: np.ndarray, chosen: slice, sites: np.ndarray) -> np.ndarray:
    """What some elements read, to be broadcast to (coefficients, elements, points, inputs)."""
    if source.columns:
        nodal = array.take(sites[:, source.columns], axis=1).reshape(len(array) * len(sites), -1)
        shares = nodal if source.table is None else nodal @ _interpolation(source)
        return shares.reshape(len(array), len(sites), -1, source.inputs.size)
    everywhere = {"uniform": (None, None), "rule": (None,), "cell": (chosen, None)}
    return array[(slice(None), *everywhere.get(source.layout, (chosen,)))]


def _add(source: Source, total: np.ndarray, chosen: slice, sites: Any, values: np.ndarray) -> None:
    """The transpose of `_share`."""
    if source.layout == "point":
        total[:, chosen] += values
    elif source.layout == "cell":
        total[:, chosen] += np.einsum("keqi->kei", values)
    elif not source.columns:
        total += np.einsum("keqi->ki", values)
    else:
        if source.table is None:
            nodal = values.sum(axis=2)
        else:
            matrix = _interpolation(source)
            nodal = (values.reshape(-1, matrix.shape[1]) @ matrix.T).reshape(len(values), -1)
        places = sites[:, source.columns, None] * source.width + np.arange(source.width)
        for coefficient, addends in zip(total, nodal):
            np.add.at(coefficient.reshape(-1), places.ravel(), addends.ravel())


def _apply(program: Program, args: Sequence[Any]) -> Any:
    is_series = any(len(x) > 1 for x in args)
    return (_along_a_series if is_series else _at_a_point)(*args, program=program)


def _impl(*args: np.ndarray, program: Program) -> np.ndarray:
    return program.run(args)


def _jvp(tangents: Any, out: Any, *args: Any, program: Program) -> Any:
    moving = tuple(i for i, tangent in enumerate(tangents) if tangent is not None)
    return _apply(program.tangent(moving), [*args, *(tangents[i] for i in moving)])


def _vjp(cotangent: Any, wanted: Any, out: Any, *args: Any, program: Program) -> list[Any]:
    # Multiplying by a series is a triangular Toeplitz matrix, which reversal transposes.
    chosen = tuple(i for i, is_wanted in enumerate(wanted) if is_wanted)
    transposed = program.cotangent(chosen)
    joined = _apply(transposed, [*args, *program.parts(cotangent[::-1])])
    found = dict(zip(chosen, transposed.parts(joined[::-1])))
    return [found[i][: len(x)] if i in found else None for i, x in enumerate(args)]


def _series(coefficients: Sequence[Any], program: Program) -> Any:
    return _apply(program, [x[:, 0] for x in coefficients])[:, None]


_at_a_point = Opaque("a sum over elements", _impl, _jvp, _vjp, series=_series)
_along_a_series = Opaque("a series of a sum over elements", _impl, _jvp, _vjp)
