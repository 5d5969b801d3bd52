"""Constraints written as functions that must vanish: the term is a multiplier times each."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fem.assembly import binding
from fem.assembly.assembler import Assembler
from fem.assembly.frame import Frame, History
from fem.assembly.spaces import Space
from fem.assembly.structure import Structure
from fem.assembly.system import System
from fem.assembly.topology import Topology
from fem.assembly.unknowns import Unknowns, Values
from fem.basis import CellType
from fem.constraints.elimination import picking
from fem.constraints.relations import Relation
from fem.errors import TermError
from fem.fields import Global
from fem.mesh import Mesh
from fem.terms import Term
from fem.terms.definition import Definition, describe

CONTACT = "contact"
"""In place of a cell type, in the key under which a contact's forces travel with the history."""


class Multipliers(Space):
    """One site for each element, or one for an integral over all of them."""

    def __init__(
        self, mesh: Mesh, name: str, entry: str, count: int, parts: Sequence[binding.Part]
    ) -> None:
        ends = np.cumsum([0, *(len(part.cells) for part in parts)])
        self._starts: dict[CellType | None, int] = {}
        super().__init__(mesh, name, Global(count))
        self.entry, self._starts = entry, dict(zip((part.cell for part in parts), ends))
        if parts:
            self.positions = np.concatenate([mesh.points[p.cells].mean(axis=1) for p in parts])

    def sites(self, kind: CellType | None, cells: np.ndarray, add: bool = True) -> np.ndarray:
        if kind not in self._starts:
            return super().sites(kind, cells, add)
        return (self._starts[kind] + np.arange(len(cells))[:, None]).astype(np.int32)


class Lagrangian(NamedTuple):
    """A constraint that is enforced by multipliers, which are unknowns of the model."""

    multipliers: Multipliers
    assemblers: list[Assembler]


class ConstrainedSystem(System):
    """Multipliers come and go with their entries, and a state outlives that."""

    def adopt(self, frame: Frame, source: System) -> Frame:
        if source is self:
            return frame
        zeros = {x: v for x, v in self.unknowns.zeros().items() if x not in _own_fields(self)}

        def fitted(values: Values) -> Values:
            kept = {x: v for x, v in values.items() if x in _own_fields(source)}
            return kept | {
                x: values[x] if np.shape(values.get(x, ())) == v.shape else v
                for x, v in zeros.items()
            }

        values, old, rates = map(fitted, (frame.values, frame.old, frame.rates))
        return super().adopt(replace(frame, values=values, old=old, rates=rates), source)

    def _carried(self, history: History, source: System) -> History:
        forces = {key: kept for key, kept in history.items() if key[1] == CONTACT}
        return {**super()._carried(history, source), **forces}

    def _check_compatible(self, source: System) -> None:
        ours, theirs = _own_fields(self), _own_fields(source)
        if ours != theirs:
            views = (Structure(spaces, []) for spaces in (ours, theirs))
            System._check_compatible(*(System(view, []) for view in views))


def _own_fields(system: System) -> dict[str, Space]:
    return {x: s for x, s in system.structure.spaces.items() if not isinstance(s, Multipliers)}


class Derivatives(NamedTuple):
    """Of terms that are assembled apart from the model, with unknowns of their own."""

    unknowns: Unknowns
    forces: np.ndarray
    matrix: sparse.csr_array

    def by_site(self, name: str) -> sparse.csr_array:
        """Takes a vector of the unknowns to a field's flattened values."""
        return picking(self.unknowns.rows(name).ravel(), self.unknowns.size)


def apart(spaces: Mapping[str, Space], assemblers: Sequence[Assembler]) -> System:
    return System(Structure(spaces, [a.block.topology for a in assemblers]), assemblers)


def derivatives(system: System, frame: Frame) -> Derivatives:
    matrix = system.structure.sparsity.matrix()
    return Derivatives(system.unknowns, system.evaluate(frame, matrix.data).forces, matrix)


def constraint(
    name: str,
    field: str,
    spaces: Mapping[str, Space],
    function: Any,
    on: Any,
    quadrature: int | None,
    parameters: Mapping[str, Any],
) -> Relation | Lagrangian:
    """`field` is the name for the multipliers, if the function turns out to need any."""
    if not callable(function):
        raise TypeError(f"constrain takes a function that must be zero, not {function!r}")
    given = (
        function.definition
        if isinstance(function, Term)
        else Definition(function, per_element=True)
    )
    if given.kind != "energy" or given.history or given.internal:
        raise TermError(f"{given.label} cannot be a constraint: it has history or is no energy")
    if quadrature is not None and given.per_element:
        raise TermError(f"{given.label} is an element, so quadrature= has no effect")
    mesh, sizes = next(iter(spaces.values())).mesh, [1]
    definition = replace(given, function=_times_multiplier(given.function, field, sizes))
    parts = binding.select(mesh, definition, on)
    by_part = binding.parameters_by_part(mesh, parts, parameters)

    def bound(count: int) -> Lagrangian:
        space = Multipliers(mesh, field, name, count, parts if given.per_element else [])
        every = {**spaces, field: space}
        blocks = [
            binding.bind(name, every, definition, *p, quadrature) for p in zip(parts, by_part)
        ]
        return Lagrangian(space, [Assembler(block, True) for block in blocks])

    found = bound(1)  # tracing it shows how many equations there are
    found = found if sizes[-1] == 1 else bound(sizes[-1])
    label = f"constrain({describe(given.function)})"
    if found.assemblers[0].block.topology.unknown == (field,):
        raise TermError(f"{label} takes no field; the model has {', '.join(spaces)}")
    if given.per_element and all(map(_can_be_eliminated, found.assemblers)):
        return _relation(
            label, apart({**spaces, field: found.multipliers}, found.assemblers), field
        )
    return found


def _times_multiplier(function: Callable[..., Any], field: str, sizes: list[int]) -> Any:
    note = sizes.append

    def lagrangian(**arguments: Any) -> Any:
        multiplier = arguments.pop(field)
        equations = np.ravel(function(**arguments))
        note(len(equations))
        return np.sum(np.ravel(multiplier) * equations)

    signature = inspect.signature(function)
    extra = inspect.Parameter(field, inspect.Parameter.KEYWORD_ONLY)
    ordered = sorted([*signature.parameters.values(), extra], key=lambda p: p.kind)
    lagrangian.__dict__.update(__signature__=signature.replace(parameters=ordered), func=function)
    return lagrangian


def _can_be_eliminated(assembler: Assembler) -> bool:
    block = assembler.block
    reads_past = any(set(use.variants) - {""} for use in block.local.uses.values())
    is_differentiated = block.tracked or block.mesh.tracked_points is not None
    return assembler.is_linear and not (
        reads_past or is_differentiated or "dt" in block.local.requests.every
    )


def _relation(label: str, system: System, field: str) -> Relation:
    unknowns, points = system.unknowns, system.structure.mesh.points
    zeros, own = unknowns.zeros(), unknowns.spans[field]
    first = derivatives(system, Frame(zeros, zeros))
    coefficients, topologies = {}, []
    for name in unknowns.active.keys() - {field}:
        coefficients[name] = rows = sparse.csr_array(first.matrix[own] @ first.by_site(name).T)
        sites = np.unique(rows.indices // unknowns.fields[name].unknowns).astype(np.int32)[:, None]
        topologies += [Topology(points, None, sites, {name: sites}, (name,))] * bool(len(sites))

    def offsets(t: float) -> np.ndarray:
        system.retrace()
        now = derivatives(system, Frame(zeros, zeros, t))
        if not np.array_equal(now.matrix.data, first.matrix.data):
            raise TermError(f"{label} has changed since it was added; add it again under its name")
        return -now.forces[own]

    shape = (len(unknowns.sites[field]), unknowns.fields[field].unknowns)
    coefficients = dict(sorted(coefficients.items()))
    topologies.sort(key=lambda topology: topology.unknown)
    return Relation(label, coefficients, offsets, False, topologies=topologies, shape=shape)
