"""Tracing a term into the form that kernels are generated from."""

from functools import partial
from typing import Any

import numpy as np

from fado.graph import Graph, Node, size, substitute
from fado.trace import trace
from fem.basis import lagrange, quadrature
from fem.kernel import Factors, Form, Group, Source
from fem.terms.geometry import shape_jets
from fem.terms.local import Local, key
from fem.terms.point import Point
from fem.terms.tangents import Traced, flat

_LARGEST_IDLE_GRAPH = 300_000
# Past this many operations times unknowns, an element's tangent is a loop over directions.
_LARGEST_UNROLLED = {False: 20_000, True: 4_000}
# Sum factorisation gains nothing at degree 1, and its code grows as the cube of the degree.
_FACTORISED_DEGREES = (2, 3, 4)
_LARGEST_FULLY_OPTIMISED = 10_000


class Lowering:
    """Traces a term again on request, so that an edited function or global never meets stale
    code. Equal subexpressions being one node, an unchanged term is recognised at once."""

    def __init__(self, local: Local, quick: bool) -> None:
        """With `quick`, time to compile matters more than time to run."""
        self._local, self._quick = local, quick
        self._reset()

    def _reset(self) -> None:
        local = self._local
        graph = self._graph = Graph()
        self._raw: dict[str, Any] = {}
        self._sources: list[Source] = []
        for name, read in local.reads.items():
            if read.layout == "rule" and local.points == 1:
                self._raw[name] = local.rule_data[name][0]  # constants, so that zeros fold
                continue
            inputs = graph.inputs(read.shape)
            self._raw[name] = inputs[()]
            if inputs.size and not name.startswith("test "):
                shaped = inputs if read.columns else inputs.ravel()
                scale = name == "X" or name in local.unknown_uses
                self._sources.append(Source(name, read.layout, shaped, *read[2:], scale))
        self._point = Point(local, self._raw, partial(trace, graph))
        self._expressions = self._point.variables()
        # Differentiating in the interpolated values, and not through them, keeps tangents sparse.
        self._variables = dict(self._expressions)
        for name, use in local.unknown_uses.items():
            if self._point.is_interpolated(name) and local.definition.kind != "output":
                for variant in use.variants:
                    parts = self._expressions[key(name, variant)]
                    self._variables[key(name, variant)] = [graph.inputs(x.shape) for x in parts]
        history = local.definition.history if local.definition.update else {}
        self._held = {name: graph.inputs(initial.shape)[()] for name, initial in history.items()}
        self._xi = graph.inputs(local.cell.dim if local.cell else 0)
        self._shapes = self._user_shapes()
        self.traced: Traced | None = None
        self._form: Form | None = None

    def _user_shapes(self) -> list[Node]:
        """The users' shape functions, which may be edited like a term."""
        if self._local.definition.per_element:
            return []
        fields = [use.field for use in self._local.uses.values() if use.field.shape]
        X = self._raw["nodal_X"]
        return flat([trace(self._graph, field.shape_functions, self._xi, X) for field in fields])

    def _nodes(self, values: Any) -> list[Node]:
        return [self._graph.node(x) for x in flat(values)]

    def output_form(self) -> tuple[Form, tuple[int, ...]]:
        """The form that stores an output and the weight at each point, and the output's shape."""
        value = np.array(self._point.value(self._variables, {}), object)
        stores = {"value": self._nodes(value), "weight": self._nodes(self._point.weight)}
        return self._make_form(stores), value.shape

    def form(self) -> Form:
        local = self._local
        if self._user_shapes() != self._shapes or self._graph.count > _LARGEST_IDLE_GRAPH:
            self._reset()
        history = {x: self._nodes(h) for x, h in self._point.new_history(self._variables).items()}
        (energy,) = self._nodes(self._point.value(self._variables, self._held))
        last = self.traced
        if self._form and last and (last.energy, last.history) == (energy, history):
            return self._form

        (weight,) = self._nodes(self._point.weight)
        traced = Traced(
            local,
            self._raw,
            self._expressions,
            self._variables,
            self._held,
            history,
            energy,
            weight,
        )
        traced.check()
        groups = [_group(local, name) for name in local.unknown_uses]
        groups += [Group(local.internal_size, range(0))] if local.internal_size else []
        total = substitute([energy * weight], traced.updates | traced.zero_tests)
        self.traced = traced
        operations = size([energy, *traced.updates.values()])
        work = operations * sum(group.components * group.jet for group in groups)
        loops = local.definition.per_element and work > _LARGEST_UNROLLED[self._quick]
        self._form = self._make_form(
            {name: traced.in_reads(nodes) for name, nodes in history.items()},
            energy=traced.in_reads(total)[0],
            groups=groups,
            optimise=2 if work < _LARGEST_FULLY_OPTIMISED else None,
            derive=partial(traced.derivatives, loops),
            recipe=traced.recipe(loops),
            roots=traced.roots,
            variables=traced.inputs,
        )
        return self._form

    def _make_form(self, stores: dict[str, list[Node]], **rest: Any) -> Form:
        sites = max(use.columns.stop for use in self._local.uses.values())
        return Form(self._local.points, sites, self._sources, stores, **rest)


def _group(local: Local, name: str) -> Group:
    use = local.uses[name]
    table = local.reads[key(name, use.variants[0])].table
    is_brick = local.cell is not None and local.cell.shape == "hexahedron"
    factors = _factors(local, name) if is_brick and table is not None and use.order < 2 else None
    return Group(use.field.unknowns, use.columns, table, factors)


def _factors(local: Local, name: str) -> Factors | None:
    assert local.cell is not None
    basis = local.uses[name].field.basis(local.cell)
    line, points = lagrange("line", basis.degree), quadrature("line", local.quadrature_degree)[0]
    if len(basis.nodes) != len(line.nodes) ** 3 or basis.degree not in _FACTORISED_DEGREES:
        return None
    assert np.allclose(local.rule[0][: len(points), -1], points[:, 0])
    nodes = np.empty((len(line.nodes),) * 3, np.int64)
    nodes[tuple(np.abs(basis.nodes.T[..., None] - line.nodes.T).argmin(axis=2))] = range(nodes.size)
    return Factors(shape_jets(line, points, 1), nodes)
