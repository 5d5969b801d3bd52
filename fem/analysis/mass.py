"""The mass matrix of the kinetic terms, consistent or lumped."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from fado.graph import substitute
from fem.assembly.assembler import Assembler
from fem.assembly.frame import Frame
from fem.assembly.system import System
from fem.errors import TermError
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


def require_constant_mass(system: System) -> None:
    for term in system.kinetic:
        local = term.block.local
        for argument, request in local.requests.every.items():
            is_field = request.name in local.fields and request.variant != "dot"
            if is_field or argument in ("t", "dt", "load_factor"):
                raise TermError(
                    f"{local.definition.label} takes {argument!r}, so its mass changes as the model"
                    " moves, which fem.evolve does not cover; write it in rates and parameters alone"
                )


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
