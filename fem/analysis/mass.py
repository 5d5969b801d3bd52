"""What follows from the kinetic terms: the mass matrix and the inertia."""

from dataclasses import fields, replace

import numpy as np
from scipy import sparse

from fado.graph import inputs_of, substitute
from fem.assembly.assembler import Assembler
from fem.assembly.frame import Frame
from fem.assembly.system import System
from fem.errors import NotFiniteError, TermError
from fem.terms.local import Local, key
from fem.terms.tangents import flat


def mass_matrix(system: System, frame: Frame, terms: list[Assembler]) -> sparse.csr_array:
    """Of kinetic terms that are quadratic forms in the rates."""
    matrix = _mass_at_rest(system, frame, terms)
    if not _is_quadratic(system, frame, terms, matrix):
        labels = " or ".join(dict.fromkeys(a.block.local.definition.label for a in terms))
        raise TermError(
            f"{labels} is not a quadratic form in the rates. Only implicit steps of fem.evolve"
            " cover gyroscopic terms, and a centrifugal potential belongs in a @fem.density"
        )
    return matrix


def _mass_at_rest(system: System, frame: Frame, terms: list[Assembler]) -> sparse.csr_array:
    if not terms:
        raise ValueError("the model has no mass; add a term marked with @fem.kinetic")
    matrix = system.structure.sparsity.matrix()
    system.evaluate(replace(frame, rates={}), matrix.data, terms=terms)
    if (matrix.diagonal() < 0).any():
        row = system.unknowns.describe(int(matrix.diagonal().argmin()))
        raise TermError(f"the kinetic terms give {row} a negative mass")
    return matrix


def _is_quadratic(
    system: System, frame: Frame, terms: list[Assembler], matrix: sparse.csr_array
) -> bool:
    unknowns = system.unknowns
    noise = np.random.default_rng(0).standard_normal(unknowns.size)
    moving = replace(frame, rates=unknowns.values(noise))
    # A gyroscopic momentum may be zero in just this configuration.
    nudged = replace(frame, values=unknowns.advance(frame.values, 1e-12 * noise), rates={})
    try:
        momenta, at_rest = (
            system.evaluate(x, terms=terms, matrix_kernel=True).forces for x in (moving, nudged)
        )
    except NotFiniteError:
        return False
    excess = np.abs(momenta - matrix @ noise) > 1e-9 * (abs(matrix) @ np.abs(noise))
    return not (excess.any() or at_rest.any() or any(map(_has_energy_at_rest, terms)))


def _has_energy_at_rest(term: Assembler) -> bool:
    if not (term.lowering and (traced := term.lowering.traced)):
        return False
    rates = [flat(parts) for name, parts in traced.variables.items() if name.startswith("dot ")]
    (energy,) = substitute([traced.energy], {x: 0.0 for own in rates for x in own})
    return energy.value is None


def varying_terms(system: System) -> list[Assembler]:
    """The kinetic terms that take the model's configuration, or the time."""

    def varies(term: Assembler) -> bool:
        local, traced = term.block.local, term.lowering and term.lowering.traced
        keys = [key(x, v) for x in local.columns for v in local.uses[x].variants if v != "dot"]
        if not traced:
            return bool(keys) or "t" in local.requests.every
        inputs = [flat(traced.variables[x]) for x in keys] + [[traced.raw["t"]]]
        return not inputs_of([traced.energy]).isdisjoint(x for own in inputs for x in own)

    return list(filter(varies, system.kinetic))


def has_rates(system: System) -> bool:
    uses = [use for term in system.static for use in term.block.local.uses.values()]
    return any("dot" in use.variants for use in uses)


def is_linear_in_time(system: System) -> bool:
    """Whether the tangent changes with nothing but the length of the step."""
    traced = [term.lowering and term.lowering.traced for term in system.static]
    return all(own and own.is_linear_at_fixed_step for own in traced)


class _InValues(Local):
    """A kinetic term that is differentiated in the values, and not in the rates."""

    varied = ""


class Inertia:
    """The parts of Lagrange's equations: the momenta change at the net force plus `pull`."""

    def __init__(self, system: System, frame: Frame) -> None:
        self._system, self.matrix = system, _mass_at_rest(system, frame, system.kinetic)
        """As of the last call of `momentum`."""
        self.in_values = []
        for term in varying_terms(system):
            local = term.block.local
            if any("old" in use.variants for use in local.uses.values()):
                raise TermError(f"{local.definition.label} is kinetic, and cannot take old values")
            local = _InValues(*(getattr(local, field.name) for field in fields(local)))
            self.in_values.append(Assembler(replace(term.block, local=local), bool(term.lowering)))
        is_quadratic = _is_quadratic(system, frame, system.kinetic, self.matrix)
        self.varies = bool(self.in_values) or not is_quadratic

    def momentum(self, frame: Frame, rates: np.ndarray) -> np.ndarray:
        if self.varies:
            return self._system.evaluate(frame, self.matrix.data, terms=self._system.kinetic).forces
        return self.matrix @ rates

    def pull(self, frame: Frame, rates: np.ndarray, momentum: np.ndarray) -> np.ndarray:
        """The kinetic energy's slope in the values, and what arises as spins do not commute."""
        unknowns = self._system.unknowns
        pull = self._system.evaluate(frame, terms=self.in_values).forces
        for name in unknowns.active:
            if not unknowns.fields[name].additive:
                spins, moments = unknowns.part(rates, name), unknowns.part(momentum, name)
                unknowns.part(pull, name)[:] += np.cross(spins, moments)
        return pull
