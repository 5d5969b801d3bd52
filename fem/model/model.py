"""The model: fields on a mesh, with named terms, supports and loads."""

import keyword
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from fem.assembly import binding
from fem.assembly.assembler import Assembler
from fem.assembly.frame import Frame
from fem.assembly.spaces import Space
from fem.assembly.structure import Structure
from fem.assembly.topology import Topology
from fem.basis import cell
from fem.constraints.bounds import Bound
from fem.constraints.gaps import Contact
from fem.constraints.multipliers import ConstrainedSystem, Lagrangian
from fem.constraints.relations import Relation
from fem.errors import TermError
from fem.fields import as_field
from fem.mesh import Mesh
from fem.mesh.moving import as_given, numeric
from fem.model.conditions import Load, Support, condition, tracked_positions
from fem.model.constraints import Constraints, support_along
from fem.model.given import refuse_derivatives, stored_values, with_derivatives
from fem.model.setup import Applied, Setup
from fem.model.state import State
from fem.terms import Term
from fem.terms.definition import BUILT_INS, ORDERS, VARIANTS, describe, name_of
from fem.tracking import either, split

_RESERVED = (*BUILT_INS, "after", "on", "name", "term", "quadrature", "compiled", "path")


class Model(Constraints):
    """`Model(mesh, u=3, T=1)` has the fields `u` and `T`, with that many components each.

    A field may also be a `fem.Field`, `fem.Rotation()` or `fem.Global(n)`. Using an entry's `name`
    again replaces that entry.
    """

    def __init__(self, mesh: Mesh, /, **fields: Any) -> None:
        mesh = numeric(mesh)
        if not isinstance(mesh, Mesh):
            raise TypeError(f"a model needs a fem.Mesh, not {type(mesh).__name__}; see fem.read")
        if not fields:
            raise TypeError("a model needs at least one field, as in Model(mesh, u=3)")
        kind, cells = next(iter(mesh.cells.items()))
        self._mesh, self._spaces = mesh, {}
        for name, given in fields.items():
            prefix = name.partition("_")[0]
            if name in _RESERVED or prefix in (*ORDERS, *VARIANTS) or keyword.iskeyword(name):
                raise ValueError(f"a field cannot be named {name!r}, which has another meaning")
            field = as_field(name, given).placed(cell(kind), mesh.points[cells[0]])
            self._spaces[name] = Space(mesh, name, field)
        self._entries: dict[str, Any] = {}
        self._unnamed = 0
        self._structure: Structure | None = None
        self._setup: Setup | None = None

    @property
    def mesh(self) -> Mesh:
        return as_given(self._mesh)

    def __repr__(self) -> str:
        entries = ", ".join(self._entries) or "nothing yet"
        return f"<Model of {', '.join(self._spaces)}, with {entries}>"

    def add(
        self,
        term: Term,
        /,
        on: Any = None,
        *,
        quadrature: int | None = None,
        name: str | None = None,
        compiled: bool = True,
        **parameters: Any,
    ) -> None:
        """Add a term on the whole mesh, on a selection, or on rows of nodes for an element.

        `quadrature` is the polynomial degree that is integrated exactly. With `compiled=False`
        the term runs element by element on uncompiled duals, which is for debugging.
        """
        if not isinstance(term, Term):
            what = describe(term) if callable(term) else repr(term)
            raise TermError(f"{what} is not a term; mark it with @fem.density or @fem.element")
        definition, mesh = term.definition, self._mesh
        if quadrature is not None and definition.per_element:
            raise TermError(f"{definition.label} is an element, so quadrature= has no effect")
        name = self._name(name, name_of(definition.function))
        parts = binding.select(mesh, definition, on)
        assemblers, known = [], self._topologies()
        for part, own in zip(parts, binding.parameters_by_part(mesh, parts, parameters)):
            block = binding.bind(name, self._spaces, definition, part, own, quadrature, known)
            assemblers.append(Assembler(block, compiled))
        self._enter(name, assemblers)

    def fix(
        self,
        field: str,
        on: Any = None,
        to: Any = 0,
        components: Sequence[int] | int | str | None = None,
        *,
        along: Any = None,
        name: str | None = None,
    ) -> None:
        """Prescribe a field at the selected nodes: a constant, or a function `(X, t)`.

        `along` gives the components other axes: a direction, rows of directions, a function of
        `X` that gives either, or "normal" for the faces' own.
        """
        if along is None:
            support = condition(Support, self._space(field), on, to, components)
        else:
            support = support_along(self._space(field), on, to, components, along)
        self._enter(self._name(name, "fix"), support)

    def load(
        self,
        field: str,
        on: Any = None,
        value: Any = None,
        components: Sequence[int] | int | str | None = None,
        *,
        name: str | None = None,
    ) -> None:
        """Apply a force at each selected node: a constant, or a function `(X, t)`."""
        if value is None:
            raise TypeError("load needs a value: the force at each node, or a function (X, t)")
        load = condition(Load, self._space(field), on, value, components)
        self._enter(self._name(name, "load"), load)

    def remove(self, name: str) -> None:
        """Take out an entry. States keep the entries that they were made with."""
        if name not in self._entries:
            raise KeyError(f"the model has no entry {name!r}, only {', '.join(self._entries)}")
        del self._entries[name]
        self._setup = None

    def state(
        self,
        vector: Any = None,
        /,
        *,
        t: float | None = None,
        dt: float | None = None,
        after: State | None = None,
        **fields: Any,
    ) -> State:
        """A state from values by node, or from a vector of unknowns. The rest is zero.

        `dot_u=` gives the rate of a field `u`.

        With `after`, it ends a step that begins at that state, whose values and history it
        starts from, and its rates are the step's differences over `dt`.
        """
        setup = self.setup()
        unknowns = setup.system.unknowns
        zeros = unknowns.zeros()
        frame = after.next_frame(setup.system) if after else Frame(zeros, zeros)
        values = dict(frame.values)
        vector, tracked = split(vector)
        if vector is not None:
            vector = np.asarray(vector, dtype=float)
            if vector.shape != (unknowns.size,) or not np.isfinite(vector).all():
                raise ValueError(
                    f"a state's vector is {unknowns.size} finite numbers, and this has the shape"
                    f" {vector.shape}; values by node go by name, as in state(u=...)"
                )
            values = unknowns.values(vector)
        rates: dict[str, np.ndarray] = {}
        for name, given in fields.items():
            field = name.removeprefix("dot_")
            fields[name] = stored_values(self._space(field), given)
            (values if field == name else rates)[field] = split(fields[name])[0]
        t = frame.t if t is None else float(t)
        frame = replace(frame, values=values, t=t, dt=t - frame.t if dt is None else float(dt))
        if after and frame.dt:
            steps = {x: f.difference(values[x], frame.old[x]) for x, f in unknowns.fields.items()}
            frame = replace(
                frame, rates={x: s / frame.dt for x, s in steps.items()}, rate=1 / frame.dt
            )
        frame = replace(frame, rates={**frame.rates, **rates})
        untouched = vector is None and not fields and after is None
        state = State(setup, frame, Applied(), untouched=untouched)
        return with_derivatives(state, either(tracked, vector), fields, after)

    def assemble(
        self, state: State | None = None, out: tuple[np.ndarray, sparse.csr_array] | None = None
    ) -> tuple[np.ndarray, sparse.csr_array]:
        """The residual (internal minus external force) and its tangent, before supports.

        `out`, an earlier result, is overwritten in place of allocating a new one.
        """
        setup, frame, state = self.prepared(state)
        refuse_derivatives("model.assemble", setup, state)
        sparsity = setup.system.structure.sparsity
        residual, matrix = (None, sparsity.matrix()) if out is None else out
        if out is not None and not (_is_vector(residual, sparsity.size) and sparsity.fits(matrix)):
            raise ValueError("out= must be an (r, K) that this model assembled with these terms")
        residual = setup.system.evaluate(frame, matrix.data, forces=residual).forces
        if loads := state.loads_in(setup):
            residual -= setup.external(loads)
        return residual, matrix

    def mass(self, state: State | None = None) -> sparse.csr_array:
        """The second derivative of the kinetic terms in the rates, before supports."""
        setup, frame, state = self.prepared(state)
        refuse_derivatives("model.mass", setup, state)
        system = setup.system
        if not system.kinetic:
            raise ValueError("the model has no mass; add a term marked with @fem.kinetic")
        matrix = system.structure.sparsity.matrix()
        system.evaluate(frame, matrix.data, terms=system.kinetic)
        return matrix

    def dofs(self, field: str) -> np.ndarray:
        """The rows of each node, (nodes, n), and -1 where no term uses the field."""
        return self.setup().system.unknowns.rows(self._space(field).name)

    def positions(self, field: str) -> Any:
        """Where each row of `dofs(field)` lies. A field of higher degree has further nodes."""
        return tracked_positions(self._space(field))

    @property
    def free(self) -> sparse.csr_array:
        """The `Z` that spans the motions that linear constraints allow, for `Z.T @ K @ Z`."""
        return self.setup().free

    def setup(self) -> Setup:
        """The entries as they stand, which analyses work on."""
        if self._setup is None:
            topologies, known = self._topologies(), self._structure
            multipliers = {x: entry.multipliers for x, entry in self._of(Lagrangian).items()}
            spaces = self._spaces | {space.name: space for space in multipliers.values()}
            sites = [len(space.positions) for space in spaces.values()]
            if (
                known is None
                or known.topologies != topologies
                or sites != [len(X) for X in known.unknowns.positions.values()]
            ):
                known = self._structure = Structure(spaces, topologies)
            self._setup = Setup(
                ConstrainedSystem(known, self._assemblers()),
                self._of(Support),
                self._of(Load),
                self._of(Relation),
                self._of(Bound),
                self._of(Contact),
                {name: space.name for name, space in multipliers.items()},
            )
        return self._setup

    def prepared(self, state: State | None) -> tuple[Setup, Frame, State]:
        """The entries as they stand, with a state (by default zero) as a frame of theirs."""
        setup, state = self.setup(), self.state() if state is None else state
        if not isinstance(state, State):
            raise TypeError(f"a State is needed, not {type(state).__name__}; see model.state(...)")
        setup.system.retrace()
        return setup, setup.system.adopt(state.frame, state.setup.system), state

    def _space(self, field: str) -> Space:
        if field not in self._spaces:
            raise KeyError(f"the model has no field {field!r}, only {', '.join(self._spaces)}")
        return self._spaces[field]

    def _of(self, kind: type) -> dict[str, Any]:
        return {name: entry for name, entry in self._entries.items() if isinstance(entry, kind)}

    def _assemblers(self) -> list[Assembler]:
        constraints = (entry.assemblers for entry in self._of(Lagrangian).values())
        return [a for entry in (*self._of(list).values(), *constraints) for a in entry]

    def _topologies(self) -> list[Topology]:
        linked = [t for relation in self._of(Relation).values() for t in relation.topologies]
        return list(dict.fromkeys([*(a.block.topology for a in self._assemblers()), *linked]))

    def _name(self, name: str | None, stem: str) -> str:
        if name is None:
            self._unnamed += 1
            return f"{stem} {self._unnamed}"
        return str(name)

    def _enter(self, name: str, entry: Any) -> None:
        if _kind(self._entries.get(name, entry)) != _kind(entry):
            raise ValueError(f"the name {name!r} belongs to another kind of entry; remove it first")
        self._entries[name], self._setup = entry, None


def _kind(entry: Any) -> type:
    """Entries of one kind may replace each other."""
    if isinstance(entry, Relation | Lagrangian):
        return Support if getattr(entry, "is_support", False) else Relation
    return Contact if isinstance(entry, Contact) else type(entry)


def _is_vector(array: Any, size: int) -> bool:
    is_array = isinstance(array, np.ndarray)
    return is_array and array.shape == (size,) and array.dtype == float and array.flags.carray
