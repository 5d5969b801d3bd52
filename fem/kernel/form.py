"""What a kernel computes at one quadrature point, and where its inputs come from."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from fado.graph import Node, fingerprint

Layout = Literal["uniform", "rule", "cell", "point", "nodal", "tabulated", "internal"]


@dataclass(frozen=True, eq=False)
class Source:
    """An array that the kernel reads, and the graph inputs that it feeds.

    ============  ===========================  ================
    layout        array                        `inputs`
    ============  ===========================  ================
    uniform       (width,)                     (width,)
    rule          (points, width)              (width,)
    cell          (elements, width)            (width,)
    internal      the same, as a first guess   (width,)
    point         (elements, points, width)    (width,)
    nodal         (sites, width)               (nodes, width)
    tabulated     (sites, width)               (jet, width)
    ============  ===========================  ================
    """

    key: str
    layout: Layout
    inputs: np.ndarray
    columns: range = range(0)
    """Where an element's row of sites lists the nodes of a nodal or tabulated array."""
    table: np.ndarray | None = None
    """Shape functions and their reference derivatives, (points, nodes, jet)."""
    sets_scale: bool = False
    """Whether these are positions or unknowns, whose size sets the rounding error of forces."""

    @property
    def width(self) -> int:
        return self.inputs.shape[-1]


class Factors(NamedTuple):
    """A table that is a product of one line's along each axis, with the last axis's points
    varying fastest."""

    line: np.ndarray
    """Values and slopes, (points, nodes, 2)."""
    nodes: np.ndarray
    """The node at each place of the lattice."""


@dataclass(frozen=True, eq=False)
class Group:
    """The unknowns of one field in an element. They are ordered by component, then by node.

    The graph is differentiated in *slots*: by component, then by jet entry where there is a
    table, and otherwise the unknowns themselves.
    """

    components: int
    columns: range
    table: np.ndarray | None = None
    factors: Factors | None = None

    @property
    def nodes(self) -> int:
        return max(len(self.columns), 1)  # internal unknowns belong to no site

    @property
    def size(self) -> int:
        return self.components * self.nodes

    @property
    def jet(self) -> int:
        """Slots for each component."""
        return self.nodes if self.table is None else self.table.shape[2]


@dataclass(frozen=True, eq=False)
class Derivatives:
    """Weighted forces and tangent at one point, in slots."""

    flux: np.ndarray
    tangent: np.ndarray | None
    """(slots, slots), or the derivative of the flux along `direction`, as one column."""
    symmetric: bool = False
    direction: list[Node] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Form:
    """A term on one kind of cell, ready to be compiled."""

    points: int
    sites: int
    """The length of an element's row of sites."""
    sources: list[Source]
    stores: dict[str, list[Node]]
    """Values that are written for every point."""
    energy: Node | None = None
    groups: list[Group] = field(default_factory=list)
    """Internal unknowns, if any, come last."""
    derive: Callable[[bool], Derivatives] | None = None
    """Differentiates, with or without the tangent. It only runs when no cache has the kernel."""
    optimise: int | None = 1
    """The compiler's effort; None leaves it to the length of the code."""
    recipe: str = ""
    roots: list[Node] = field(default_factory=list)
    variables: list[Node] = field(default_factory=list)
    """`recipe`, and the graph from `variables` and the sources to `roots`, determine `derive`."""

    @property
    def internal(self) -> Source | None:
        return next((source for source in self.sources if source.layout == "internal"), None)

    @cached_property
    def key(self) -> str:
        """Equal for forms that compile to the same code."""
        inputs = [x for source in self.sources for x in source.inputs.flat]
        stored = [x for nodes in self.stores.values() for x in nodes]
        outline = (
            self.points,
            self.sites,
            self.recipe,
            [(s.layout, s.inputs.shape, s.columns, s.sets_scale) for s in self.sources],
            [(g.components, g.columns, g.jet, g.table is None) for g in self.groups],
            [len(nodes) for nodes in self.stores.values()],
            fingerprint(self.roots + stored, list(dict.fromkeys(inputs + self.variables))),
        )
        digest = hashlib.sha256(repr(outline).encode())
        for table in [s.table for s in self.sources] + [g.table for g in self.groups]:
            digest.update(b"" if table is None else table.tobytes())
        return digest.hexdigest()
