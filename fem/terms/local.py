"""A term on one kind of element: the arrays that it reads, and how its arguments follow from them.

Nothing here knows the mesh. The compiled and the uncompiled path both go through it.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fem.basis import CellType, quadrature
from fem.errors import TermError
from fem.fields import Field, NodalData
from fem.kernel.form import Layout
from fem.mesh.geometry import is_curved
from fem.terms.definition import Definition, Requests, arguments_of
from fem.terms.geometry import jet_length, shape_jets
from fem.terms.parameters import Parameter

MAX_UNKNOWNS = 1200
MAX_QUADRATURE = 40
INTERNAL = "internal unknowns"
"""The key of all of a term's internal unknowns, end to end."""
_SIMPLICES = ("vertex", "line", "triangle", "tetra")


class Read(NamedTuple):
    """One array, with a layout as in `fem.kernel.Source`, and the shape of one point's share."""

    layout: Layout
    shape: tuple[int, ...]
    columns: range = range(0)
    table: np.ndarray | None = None


@dataclass(frozen=True)
class Use:
    """How a term uses a field, the positions or a per-node parameter."""

    field: Field
    columns: range
    variants: tuple[str, ...]
    order: int

    def kind(self, variant: str) -> Field:
        return self.field.increments if variant in ("dot", "test") else self.field

    @property
    def has_unknowns(self) -> bool:
        return not isinstance(self.field, NodalData) and self.variants != ("old",)


def key(name: str, variant: str = "") -> str:
    """What an array is called among the reads."""
    return f"{variant} {name}".strip()


def is_curved_solid(points: np.ndarray, cell: CellType | None, cells: np.ndarray) -> bool:
    """Products of Gauss rules are exact to an odd degree already, so bricks need no look."""
    if cell is None or cell.dim < 3 or cell.shape == "hexahedron":
        return False
    return is_curved(points, cell.name, cells)


def load_rule(held: float | None) -> np.ndarray:
    """The (a, b) of load_factor = a t + b."""
    return np.array([1.0, 0.0] if held is None else [0.0, held])


def requests_of(
    definition: Definition,
    fields: Mapping[str, Field],
    parameters: Mapping[str, Parameter],
    cell: CellType | None,
    space: int,
) -> Requests:
    built_ins = ["X", "t", "dt", "load_factor"]
    if cell is not None and not definition.per_element:
        built_ins += ["xi", "nodal_X"] + ["normal"] * (cell.dim == space - 1)
    nodal = [name for name, given in parameters.items() if given.layout == "node"]
    requests = Requests(definition, fields, parameters, nodal, built_ins)
    variants = {r.variant for r in requests.of_function.values() if r.name in fields}
    needed = {"residual": "test", "kinetic": "dot"}.get(definition.kind)
    if needed and needed not in variants:
        example = f"{needed}_{next(iter(fields))}"
        raise TermError(f"{definition.label} is {definition.kind}, so it needs, say, {example!r}")
    if definition.kind == "energy" and not variants - {"old"}:
        raise TermError(f"{definition.label} takes no field; the fields are {', '.join(fields)}")
    if definition.internal and definition.kind == "energy" and "dot" in variants:
        raise TermError(f"{definition.label} has internal unknowns; put its rates in another term")
    return requests


def check_parameters(
    definition: Definition,
    parameters: Mapping[str, Parameter],
    cell: CellType | None,
    positions: Callable[[], np.ndarray],
) -> None:
    """Call a term's own `check`, with what it asks for."""
    check = definition.check
    if check is None:
        return
    values = definition.defaults | {name: given.value for name, given in parameters.items()}
    wanted = arguments_of(check)
    values |= {"cell": cell.name if cell else None} if "cell" in wanted.names else {}
    values |= {"X": positions()} if "X" in wanted.names else {}
    try:
        check(**{x: v for x, v in values.items() if wanted.takes_rest or x in wanted.names})
    except ValueError as error:
        raise TermError(f"{definition.label} cannot be used so: {error}") from error


@dataclass(frozen=True, eq=False)
class Local:
    """`columns` says where an element's row of sites lists each field's nodes; the first `nodes`
    entries are the mesh's. With `scattered` points, each element has one point of its own."""

    definition: Definition
    requests: Requests
    fields: Mapping[str, Field]
    parameters: Mapping[str, Parameter]
    cell: CellType | None
    space: int
    nodes: int
    columns: Mapping[str, range]
    degree: int | None = None
    scattered: np.ndarray | None = None
    curved: bool = False

    def __post_init__(self) -> None:
        count = sum(len(use.columns) * use.field.unknowns for use in self.unknown_uses.values())
        if count + self.internal_size > MAX_UNKNOWNS:
            raise TermError(
                f"{self.definition.label} has {count + self.internal_size} unknowns in one"
                f" element, and the limit is {MAX_UNKNOWNS}; split it into smaller elements"
            )
        if self.degree is not None and self.degree not in range(MAX_QUADRATURE + 1):
            raise TermError(
                f"quadrature= is a polynomial degree from 0 to {MAX_QUADRATURE},"
                f" not {self.degree!r}"
            )

    @cached_property
    def uses(self) -> dict[str, Use]:
        """The fields in the model's order, then the per-node parameters, then the positions."""
        kinds: dict[str, Field] = {name: self.fields[name] for name in self.columns}
        for name, given in self.parameters.items():
            if given.layout == "node":
                kinds[name] = NodalData(entry_shape=given.shape)
        uses, own = {}, range(self.nodes)
        for name, kind in kinds.items():
            asked = [r for r in self.requests.every.values() if r.name == name]
            variants = tuple(sorted({r.variant for r in asked}))
            order = max(r.order for r in asked)
            uses[name] = Use(kind, self.columns.get(name, own), variants, order)
        order = max([1, *(use.order for use in uses.values())])
        return uses | {"X": Use(NodalData(entry_shape=(self.space,)), own, ("",), order)}

    @cached_property
    def unknown_uses(self) -> dict[str, Use]:
        return {name: use for name, use in self.uses.items() if use.has_unknowns}

    @cached_property
    def initial_internal(self) -> np.ndarray:
        return np.array([x for initial in self.definition.internal.values() for x in initial.flat])

    @property
    def internal_size(self) -> int:
        return len(self.initial_internal)

    @cached_property
    def varied(self) -> str:
        """The variant in which the term is differentiated to give forces."""
        if self.definition.kind == "residual":
            return "test"
        asked = self.requests.of_function.values()
        return "dot" if any(r.variant == "dot" for r in asked) else ""

    @property
    def has_energy(self) -> bool:
        return self.varied == ""

    @cached_property
    def polynomial_degree(self) -> int:
        """The highest degree among the fields' shape functions and the cell's."""
        assert self.cell is not None
        degrees = [self.cell.order]
        for use in self.uses.values():
            degree = use.field.basis(self.cell).degree
            # With m coefficients at each node, as in Hermite's interpolation.
            degrees.append((degree + 1) * math.prod(use.field.coefficients) - 1)
        return max(degrees)

    @cached_property
    def rule(self) -> tuple[np.ndarray, np.ndarray]:
        """Reference points and weights."""
        if self.definition.per_element or self.cell is None:
            return np.zeros((1, 0)), np.ones(1)
        if self.scattered is not None:
            return self.scattered, np.ones(len(self.scattered))
        return quadrature(self.cell.name, self.quadrature_degree)

    @cached_property
    def quadrature_degree(self) -> int:
        """As given, or else exact for a quadratic energy on an undistorted cell, and for the
        forces of a uniform stress on a curved one."""
        assert self.cell is not None
        if self.degree is not None:
            return self.degree
        asked = self.requests.every.values()
        gradients_only = all(r.order for r in asked if r.name in [*self.uses, "xi"])
        plain = not self.internal_size and not any(u.field.shape for u in self.uses.values())
        lowered = gradients_only and plain and self.cell.shape in _SIMPLICES
        return 2 * (self.polynomial_degree - lowered) + self.curved

    @property
    def points(self) -> int:
        return 1 if self.scattered is not None else len(self.rule[1])

    def is_tabulated(self, name: str) -> bool:
        """Whether the kernel's loops interpolate it, rather than the graph."""
        field = self.uses[name].field
        return self.points > 1 and field.additive and field.shape is None

    def jets(self, name: str) -> np.ndarray:
        assert self.cell is not None
        use = self.uses[name]
        return shape_jets(use.field.basis(self.cell), self.rule[0], use.order)

    @cached_property
    def rule_data(self) -> dict[str, np.ndarray]:
        """Arrays with a row for each point of the rule."""
        if self.definition.per_element:
            return {}
        data = {"rule xi": self.rule[0], "rule weight": self.rule[1][:, None]}
        untabulated = [name for name in self.uses if not self.is_tabulated(name)]
        return data | {key(name, "jets"): self.jets(name) for name in untabulated}

    @cached_property
    def reads(self) -> dict[str, Read]:
        definition = self.definition
        reads = {name: Read("uniform", ()) for name in ("t", "dt", "step rate")}
        reads["load rule"] = Read("uniform", (2,))
        for name, use in self.uses.items():
            for variant in use.variants:
                width = math.prod(use.kind(variant).site_shape)
                if self.is_tabulated(name):
                    assert self.cell is not None
                    shape = (jet_length(self.cell.dim, use.order), width)
                    read = Read("tabulated", shape, use.columns, self.jets(name))
                else:
                    read = Read("nodal", (len(use.columns), width), use.columns)
                reads[key(name, variant)] = read
        reads["nodal_X"] = Read("nodal", (self.nodes, self.space), range(self.nodes))
        for name, data in self.rule_data.items():
            reads[name] = Read("rule" if self.scattered is None else "cell", data.shape[1:])
        for name, given in self.parameters.items():
            if given.layout in ("uniform", "cell"):
                reads[name] = Read(given.layout, given.shape)
        if "normal" in self.requests.every and self.space == 1:
            reads["normal"] = Read("cell", (1,))
        is_output = definition.kind == "output"
        for name, initial in definition.history.items():
            for variant in ("old", "") if is_output else ("old",):
                reads[key(name, variant)] = Read("point", initial.shape)
        if self.internal_size:
            reads[INTERNAL] = Read("cell" if is_output else "internal", (self.internal_size,))
            if self.varied == "test":
                reads[key(INTERNAL, "test")] = Read("cell", (self.internal_size,))
        return reads
