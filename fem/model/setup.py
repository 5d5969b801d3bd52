"""A model's entries at one moment, and the supports and loads that they apply at a given `t`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fem.assembly.system import System
from fem.assembly.unknowns import Values
from fem.constraints.bounds import Bound
from fem.constraints.elimination import Elimination, picking
from fem.constraints.gaps import Contact
from fem.constraints.relations import Relation, Relations
from fem.errors import SupportError
from fem.mesh.checks import listing
from fem.model.conditions import Load, Support

_OFFSETS = "offsets of "


@dataclass(frozen=True, eq=False)
class Applied:
    """The loads by name, and each field's prescribed values, which are NaN where it is free.

    The right-hand sides of the relations are among those, as "offsets of <name>".
    """

    loads: Mapping[str, tuple[Load, np.ndarray]] = field(default_factory=dict)
    prescribed: Values = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Ramp:
    """How far constants have come, from their values in an earlier state."""

    fraction: float
    applied: Applied
    values: Values


@dataclass(frozen=True, eq=False)
class Setup:
    system: System
    supports: Mapping[str, Support]
    loads: Mapping[str, Load]
    relations: Mapping[str, Relation] = field(default_factory=dict)
    bounds: Mapping[str, Bound] = field(default_factory=dict)
    contacts: Mapping[str, Contact] = field(default_factory=dict)
    multipliers: Mapping[str, str] = field(default_factory=dict)
    """The field of each constraint that has one."""

    @cached_property
    def fixed(self) -> np.ndarray:
        """Which unknowns a support holds."""
        fixed = np.zeros(self.system.unknowns.size, bool)
        for support in self.supports.values():
            rows = self.system.unknowns.rows(support.field, support.sites)[:, support.components]
            if rows.max() < 0:
                raise SupportError(f"{support.label} holds nothing: no term uses the field there")
            fixed[rows[rows >= 0]] = True
        return fixed

    @property
    def is_smooth(self) -> bool:
        """Whether there are no bounds and no contact."""
        return not (self.bounds or self.contacts)

    @property
    def is_plain(self) -> bool:
        """Whether supports along the axes are the only constraints, but for multipliers."""
        return self.is_smooth and not self.relations

    @cached_property
    def linked(self) -> Relations | None:
        """The relations together."""
        if not self.relations:
            return None
        return Relations(self.relations, self.system.unknowns, self.fixed)

    @property
    def elimination(self) -> Elimination | None:
        return self.linked.elimination if self.linked else None

    @cached_property
    def held(self) -> np.ndarray:
        """Which unknowns are fixed, or depend on others."""
        held = self.fixed.copy()
        held[self.elimination.dependent if self.elimination else []] = True
        return held

    def completed(self, step: np.ndarray) -> np.ndarray:
        """`step` with each dependent unknown following the others. It is linear in `step`."""
        return self.elimination.completed(step) if self.elimination else step

    def condensed(self, forces: np.ndarray) -> np.ndarray:
        """The transpose of that: forces on dependent unknowns pass to the others."""
        return self.elimination.condensed(forces) if self.elimination else forces

    @property
    def free(self) -> sparse.csr_array:
        return self.motions(self.held)

    def motions(self, held: np.ndarray) -> sparse.csr_array:
        """A column for each unknown that is not `held`, with those that follow it."""
        free = sparse.csr_array(picking(np.flatnonzero(~held), len(held)).T)
        return self.elimination.matrix @ free if self.elimination else free

    def reaction_weights(self, field: str, on: Any = None) -> np.ndarray:
        """The (components, unknowns) matrix that takes a residual to the summed support force."""
        unknowns, space = self.system.unknowns, self.system.structure.spaces[field]
        rows = unknowns.rows(field, slice(None) if on is None else np.unique(space.select(on)))
        rows = rows[rows[:, 0] >= 0]
        sums = np.zeros((rows.shape[1], unknowns.size))
        sums[np.arange(rows.shape[1]), rows] = 1
        direct = self.fixed.copy()
        for bound in self.bounds.values():
            own = bound.rows(unknowns)
            direct[own[own >= 0]] |= ~self.held[own[own >= 0]]
        weights = self.completed((sums * direct).T).T
        if self.linked:
            weights += self.linked.support_weights(sums)
        if not weights.any():
            raise ValueError(f"no support holds {field!r} there, so there is no reaction")
        return weights

    def applied(self, t: float, ramp: Ramp | None = None, scale: float | None = None) -> Applied:
        """With `scale`, constants are that multiple of their values."""
        if scale is not None:
            ramp = Ramp(scale, Applied(), self.system.unknowns.zeros())
        return Applied(self.loads_at(t, ramp), self._prescribed(t, ramp) | self._offsets(t, ramp))

    def _offsets(self, t: float, ramp: Ramp | None) -> dict[str, np.ndarray]:
        if self.linked is None:
            return {}
        unknowns, spans = self.system.unknowns, self.linked.spans
        given = np.concatenate([relation.at(t) for relation in self.relations.values()])
        held = np.nan_to_num(unknowns.vector(unknowns.zeros() | self._prescribed(t, None)))
        self.linked.check(held, given, 1e-14 * self.extent)
        if ramp and ramp.fraction != 1:
            start = self._last_offsets(ramp.applied, ramp.values)
            ramped = start + ramp.fraction * (given - start)
            for name in (x for x, relation in self.relations.items() if relation.is_constant):
                given[spans[name]] = ramped[spans[name]]
        return {_OFFSETS + name: given[span] for name, span in spans.items()}

    def _last_offsets(self, applied: Applied, values: Values) -> np.ndarray:
        """What the relations' left sides come to. On rotations they bind the spins alone."""
        assert self.linked is not None
        unknowns = self.system.unknowns
        offsets = self.linked.matrix @ unknowns.vector(values)
        for name, span in self.linked.spans.items():
            if not all(unknowns.fields[x].additive for x in self.relations[name].coefficients):
                earlier = applied.prescribed.get(_OFFSETS + name, np.zeros(0))
                offsets[span] = earlier if earlier.shape == offsets[span].shape else 0
        return offsets

    def offset_step(self, values: Values, before: Applied, after: Applied) -> np.ndarray:
        """The step of the dependent unknowns alone that takes the relations to their offsets."""
        assert self.linked is not None
        target = np.concatenate([after.prescribed[_OFFSETS + name] for name in self.relations])
        return self.linked.step(target - self._last_offsets(before, values))

    def loads_at(self, t: float, ramp: Ramp | None = None) -> dict[str, tuple[Load, np.ndarray]]:
        loads = {name: (load, load.at(t)) for name, load in self.loads.items()}
        if ramp is None or ramp.fraction == 1:
            return loads
        for name, (load, values) in loads.items():
            if load.is_constant:
                loads[name] = load, ramp.fraction * values
        for name, (load, values) in ramp.applied.loads.items():
            if name not in self.loads or self.loads[name].is_constant:
                kept = self.system.unknowns.first_rows[load.field][load.sites] >= 0
                if kept.all():
                    loads[f"{name} (fading)"] = load, (1 - ramp.fraction) * values
        return loads

    def _prescribed(self, t: float, ramp: Ramp | None) -> dict[str, np.ndarray]:
        unknowns, prescribed = self.system.unknowns, {}
        given = {name: support.at(t) for name, support in self.supports.items()}
        for field_name in {support.field for support in self.supports.values()}:
            names = [name for name, s in self.supports.items() if s.field == field_name]
            shape = (len(unknowns.positions[field_name]), unknowns.fields[field_name].unknowns)
            target = prescribed[field_name] = np.full(shape, np.nan)
            self._check_agreement(names, given, target)
            for name in names if ramp and ramp.fraction != 1 else ():
                support = self.supports[name]
                if ramp and support.is_constant:
                    start = self.last_prescribed(field_name, ramp.applied, ramp.values)
                    start = start[support.index]
                    target[support.index] = start + ramp.fraction * (given[name] - start)
        return prescribed

    def last_prescribed(self, name: str, applied: Applied, values: Values) -> np.ndarray:
        """Where a support continues from. A rotation's own value forgets whole turns."""
        earlier = applied.prescribed.get(name)
        if earlier is None or self.system.unknowns.fields[name].additive:
            return values[name]
        return np.where(np.isnan(earlier), values[name], earlier)

    def _check_agreement(self, names: list[str], given: Values, target: np.ndarray) -> None:
        """Fill `target` with the supports' values, which must agree where they overlap."""
        scale = max(np.abs(given[name]).max() for name in names)
        tolerance = 1e-9 * scale + 1e-14 * self.extent
        owners = np.zeros(target.shape, np.int32)
        for number, name in enumerate(names):
            support = self.supports[name]
            clashes = np.abs(target[support.index] - given[name]) > tolerance
            if clashes.any():
                other = self.supports[names[owners[support.index][clashes][0]]]
                nodes = listing(support.sites[clashes.any(axis=1)].tolist())
                raise SupportError(
                    f"{other.label} and {support.label} prescribe different values at the nodes"
                    f" {nodes}; leave those nodes out of one, or reuse a name= to replace a support"
                )
            target[support.index], owners[support.index] = given[name], number

    @cached_property
    def extent(self) -> float:
        return float(np.ptp(self.system.structure.mesh.points, axis=0).max())

    def external(self, loads: Mapping[str, tuple[Load, np.ndarray]]) -> np.ndarray:
        """The vector of nodal forces."""
        unknowns = self.system.unknowns
        forces = np.zeros(unknowns.size)
        for load, values in loads.values():
            rows = unknowns.rows(load.field, load.sites)[:, load.components]
            missing = rows[:, 0] < 0
            # A field of lower degree than the mesh has no values at some of the selected nodes.
            if missing.all() or (missing.any() and load.space.field.degree is None):
                nodes = listing(load.sites[missing].tolist())
                raise ValueError(
                    f"{load.label} would be lost at the nodes {nodes}: no term uses the field there"
                )
            np.add.at(forces, rows[~missing], values[~missing])
        return forces
