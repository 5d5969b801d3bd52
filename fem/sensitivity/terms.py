"""The forces, energy and new history of a model's terms, as functions of `fado` values."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import accumulate
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

import fado
from fem.assembly.assembler import Assembler
from fem.assembly.block import Block
from fem.assembly.frame import Frame, History
from fem.assembly.system import System
from fem.kernel import Form, Source
from fem.sensitivity.program import Port, Program, port
from fem.terms.local import INTERNAL, key
from fem.tracking import NotDifferentiableError, alive, anchored, living


@dataclass(frozen=True, eq=False)
class Tracked:
    """The `fado` values behind a frame. What is missing is constant.

    Fields are as kernels read them, so that a rotation is a matrix.
    """

    values: Mapping[str, Any] = field(default_factory=dict)
    old: Mapping[str, Any] = field(default_factory=dict)
    history: History = field(default_factory=dict)
    rates: Mapping[str, Any] = field(default_factory=dict)
    t: Any = None
    holds_inputs: bool = False
    """Whether the parameters and the mesh count as constants."""


def tracked_reads(block: Block, tracked: Tracked, history: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a block's reads that are `fado` values, with `history` by its reads' keys."""
    points = block.mesh.tracked_points
    found = {} if tracked.holds_inputs else {"X": points, "nodal_X": points, **block.tracked}
    fields, local = {"": tracked.values, "old": tracked.old, "dot": tracked.rates}, block.local
    for name in local.columns:
        for variant in fields.keys() & local.uses[name].variants:
            found[key(name, variant)] = fields[variant].get(name)
    return living(
        {x: v for x, v in {**found, **history, "t": tracked.t}.items() if x in local.reads}
    )


def old_history(block: Block, frame: Frame, tracked: Tracked) -> dict[str, Any]:
    """The `fado` values among the history that a block's step began with."""
    if block.key in frame.history or tracked.holds_inputs:
        return living(tracked.history.get(block.key, {}))
    found, size = {}, (len(block.topology), block.local.points)
    for name, initial in block.local.definition.history.items():
        if (given := alive(block.tracked.get(key(name, "initial")))) is not None:
            rows = np.reshape(given, (-1, 1, *initial.shape))
            found[name] = np.broadcast_to(rows, size + initial.shape)
    return found


def reading(block: Block, form: Form, arrays: Mapping[str, Any], writes: list[Port]) -> Program:
    """The program that writes `writes` from what it needs of a form's sources."""
    reads = [port(block, s, len(arrays[s.key]) if s.columns else 0) for s in form.sources]
    return Program(block, reads, writes).pruned()


def at_points(block: Block, stores: Mapping[str, list]) -> list[Port]:
    return [port(block, Source(x, "point", np.array(nodes, object))) for x, nodes in stores.items()]


class _Programs:
    """Those of one traced term."""

    def __init__(
        self, block: Block, form: Form, arrays: Mapping[str, Any], sites: Mapping[str, int]
    ) -> None:
        assert form.derive is not None
        flux, local = form.derive(False).flux, block.local
        starts = accumulate((g.components * g.jet for g in form.groups), initial=0)
        forces = []
        for name, group, start in zip([*local.unknown_uses, INTERNAL], form.groups, starts):
            nodes = flux[start : start + group.components * group.jet]
            if name == INTERNAL:
                self.inner = reading(block, form, arrays, [port(block, Source("", "cell", nodes))])
                continue
            nodes = nodes.reshape(group.components, -1).T
            layout: Any = "nodal" if group.table is None else "tabulated"
            forces.append(
                port(block, Source(name, layout, nodes, group.columns, group.table), sites[name])
            )
        energy = port(block, Source("", "uniform", np.array([form.energy], object)))
        self.forces = reading(block, form, arrays, forces)
        self.energy = reading(block, form, arrays, [energy])
        self.history = reading(block, form, arrays, at_points(block, form.stores))


_programs: WeakKeyDictionary[Form, tuple[Block, dict[str, int], _Programs]] = WeakKeyDictionary()


class _Term:
    """One block in one frame."""

    def __init__(self, assembler: Assembler, frame: Frame, solved: Callable[[], History]) -> None:
        self.block, self._frame, self._form = assembler.block, frame, assembler.form
        self._assembler, self._solved = assembler, solved

    @property
    def solved(self) -> Mapping[str, np.ndarray]:
        return self._solved()[self.block.key]

    @cached_property
    def _arrays(self) -> dict[str, np.ndarray]:
        arrays = self._assembler.arrays(self._frame)
        return arrays | {INTERNAL: self.solved[INTERNAL]} if INTERNAL in arrays else arrays

    @cached_property
    def programs(self) -> _Programs:
        if self._form is None:
            raise NotDifferentiableError(
                f"{self.block.local.definition.label} runs uncompiled, and derivatives through an"
                " analysis need compiled terms"
            )
        sites = {name: len(self._frame.values[name]) for name in self.block.local.columns}
        known = _programs.get(self._form)
        if known is None or known[:2] != (self.block, sites):
            programs = _Programs(self.block, self._form, self._arrays, sites)
            known = _programs[self._form] = self.block, sites, programs
        return known[2]

    def reads(self, tracked: Tracked) -> dict[str, Any] | None:
        """All its arrays, or None if none of them is a `fado` value."""
        old = old_history(self.block, self._frame, tracked)
        moving = tracked_reads(self.block, tracked, {key(x, "old"): h for x, h in old.items()})
        if not moving:
            return None
        arrays = self._arrays | moving
        if INTERNAL in arrays:
            arrays[INTERNAL] = fado.root(
                lambda internal: self.programs.inner(arrays | {INTERNAL: internal})[0],
                arrays[INTERNAL],
                solve=lambda _, solved: solved,
                linear_solve=self._solve_inner,
            )
        return arrays

    def _solve_inner(self, b: np.ndarray, transpose: bool) -> np.ndarray:
        inverses = self._inner_inverses
        subscripts = "eji,ej->ei" if transpose else "eij,ej->ei"
        return np.einsum(subscripts, inverses, b.reshape(inverses.shape[:2])).ravel()

    @cached_property
    def _inner_inverses(self) -> np.ndarray:
        internal = self._arrays[INTERNAL]

        def forces(change: Any) -> Any:
            return self.programs.inner(self._arrays | {INTERNAL: internal + change})[0]

        return np.linalg.inv(fado.jacobian(forces, mode="forward")(np.zeros(internal.shape[1])))


class Terms:
    """A system in one frame. `solved` gives the history of its evaluation there."""

    def __init__(self, system: System, frame: Frame, solved: Callable[[], History]) -> None:
        self._system = system
        self._term = cache(lambda assembler: _Term(assembler, frame, solved))
        self._static = list(map(self._term, system.static))

    def forces(self, tracked: Tracked, among: Sequence[Assembler] | None = None) -> Any:
        """A vector with the derivatives of the terms' forces. Constant terms are left out."""
        unknowns, by_field = self._system.unknowns, dict[str, Any]()
        for assembler in self._system.static if among is None else among:
            term = self._term(assembler)
            if (arrays := term.reads(tracked)) is not None:
                for name, part in zip(term.block.local.unknown_uses, term.programs.forces(arrays)):
                    by_field[name] = by_field[name] + part if name in by_field else part
        return unknowns.vector(unknowns.zeros() | by_field)

    def energy(self, tracked: Tracked) -> Any:
        """Likewise for their energy."""
        total = 0.0
        for term in self._static:
            if term.block.local.has_energy and (arrays := term.reads(tracked)) is not None:
                total = total + term.programs.energy(arrays)[0][0]
        return total

    def history(self, tracked: Tracked) -> History:
        """The `fado` values among the new history and the internal unknowns."""
        found = {}
        for term in self._static:
            if term.block.has_memory and (arrays := term.reads(tracked)) is not None:
                new = {INTERNAL: arrays[INTERNAL]} if INTERNAL in arrays else {}
                names = term.block.local.definition.history
                for name, values in zip(names, term.programs.history(arrays) if names else ()):
                    solved = term.solved[name]
                    new[name] = anchored(np.reshape(values, solved.shape), solved)
                found[term.block.key] = new
        return found
