"""What follows from the kinetic terms: the mass, consistent or lumped, and the inertia."""

from dataclasses import fields, replace

import numpy as np
from scipy import sparse

from fado.graph import substitute
from fem.assembly.assembler import Assembler
from fem.assembly.frame import Frame
from fem.assembly.system import System
from fem.errors import TermError
from fem.terms.local import Local
from fem.terms.tangents import flat

_LEAST_ROW_SUM = 0.2  # of the scaled diagonal; lighter nodes would shorten the stable step


def mass_matrix(system: System, frame: Frame) -> sparse.csr_array:
    if not system.kinetic:
        raise ValueError("the model has no mass; add a term marked with @fem.kinetic")
    return _mass_of(system, frame, system.kinetic)


def _mass_of(system: System, frame: Frame, terms: list[Assembler]) -> sparse.csr_array:
    """Raises unless the energy is a quadratic form in the rates."""
    matrix, unknowns = system.structure.sparsity.matrix(), system.unknowns
    system.evaluate(replace(frame, rates={}), matrix.data, terms=terms)
    if (matrix.diagonal() < 0).any():
        row = unknowns.describe(int(matrix.diagonal().argmin()))
        raise TermError(f"the kinetic terms give {row} a negative mass")
    rates = np.random.default_rng(0).standard_normal(unknowns.size)
    moving = replace(frame, rates=unknowns.values(rates))
    momenta = system.evaluate(moving, terms=terms, matrix_kernel=True).forces
    excess = np.abs(momenta - matrix @ rates) > 1e-9 * (abs(matrix) @ np.abs(rates))
    if excess.any() or any(map(_has_energy_at_rest, terms)):
        labels = " or ".join(dict.fromkeys(a.block.local.definition.label for a in terms))
        raise TermError(
            f"{labels} is not a quadratic form in the rates. Gyroscopic terms are not covered, and"
            " a centrifugal potential belongs in a @fem.density"
        )
    return matrix


def _has_energy_at_rest(term: Assembler) -> bool:
    if not (term.lowering and (traced := term.lowering.traced)):
        return False
    rates = [flat(parts) for name, parts in traced.variables.items() if name.startswith("dot ")]
    (energy,) = substitute([traced.energy], {x: 0.0 for own in rates for x in own})
    return energy.value is None


def varying_terms(system: System) -> list[Assembler]:
    """The kinetic terms that take the model's configuration, or the time."""

    def varies(local: Local) -> bool:
        asked = local.requests.every
        own = [request for request in asked.values() if request.name in local.fields]
        return "t" in asked or any(request.variant != "dot" for request in own)

    return [term for term in system.kinetic if varies(term.block.local)]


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
        self._system, self.matrix = system, mass_matrix(system, frame)
        """As of the last call of `momentum`."""
        self._in_values = []
        for term in varying_terms(system):
            local = term.block.local
            if any("old" in use.variants for use in local.uses.values()):
                raise TermError(f"{local.definition.label} is kinetic, and cannot take old values")
            local = _InValues(*(getattr(local, field.name) for field in fields(local)))
            self._in_values.append(Assembler(replace(term.block, local=local), bool(term.lowering)))
        self.varies = bool(self._in_values)

    def momentum(self, frame: Frame, rates: np.ndarray) -> np.ndarray:
        if self.varies:
            return self._system.evaluate(frame, self.matrix.data, terms=self._system.kinetic).forces
        return self.matrix @ rates

    def pull(self, frame: Frame, rates: np.ndarray, momentum: np.ndarray) -> np.ndarray:
        """The kinetic energy's slope in the values, and what arises as spins do not commute."""
        unknowns = self._system.unknowns
        pull = self._system.evaluate(frame, terms=self._in_values).forces
        for name in unknowns.active:
            if not unknowns.fields[name].additive:
                spins, moments = unknowns.part(rates, name), unknowns.part(momentum, name)
                unknowns.part(pull, name)[:] += np.cross(spins, moments)
        return pull


def lumped_mass(system: System, frame: Frame) -> np.ndarray:
    """A diagonal that keeps each term's total mass in each component.

    Row sums balance a body force exactly. Where they are not all well above zero, as on most
    quadratic cells, the consistent diagonal is scaled instead (Hinton, Rock and Zienkiewicz).
    """
    unknowns = system.unknowns
    components = [
        np.arange(span.start + i, span.stop, unknowns.fields[name].unknowns)
        for name, span in unknowns.active.items()
        for i in range(unknowns.fields[name].unknowns)
    ]
    picks = np.zeros((unknowns.size, len(components)))
    for column, rows in enumerate(components):
        picks[rows, column] = 1
    lumped = np.zeros(unknowns.size)
    for term in system.kinetic:
        matrix = _mass_of(system, frame, [term])
        sums, diagonal = matrix @ picks, matrix.diagonal()
        _require_uncoupled(term, picks.T @ sums)
        for column, rows in enumerate(components):
            if diagonal[rows].any():
                own = sums[rows, column]
                scaled = diagonal[rows] * (own.sum() / diagonal[rows].sum())
                lumped[rows] += own if (own >= _LEAST_ROW_SUM * scaled).all() else scaled
    return lumped


def _require_uncoupled(term: Assembler, totals: np.ndarray) -> None:
    own = np.diag(totals)
    if (np.abs(totals - np.diag(own)) > 1e-6 * np.sqrt(np.abs(np.outer(own, own)))).any():
        raise TermError(
            f"{term.block.local.definition.label} couples different components, which a lumped"
            " mass would lose; use an implicit method"
        )
