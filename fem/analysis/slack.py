"""A start for models that have no stiffness until they deform: cables, membranes, radiation."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import sparse

from fem.analysis.equations import Equations
from fem.analysis.failures import StepFailure
from fem.analysis.newton import Balance, Newton
from fem.analysis.tangent import ConstrainedSolver
from fem.assembly.frame import Frame
from fem.errors import NotFiniteError, SupportError
from fem.linear import SingularMatrixError, create_solver, dot

_PRESTRESS = 1e-4  # of a field's stiffness
_GROUND = 1e-8  # of that, against a drift of the whole
_OCTAVES = 200  # the range of the search, since the prestress is in no known units


def from_slack(
    newton: Newton,
    equations: Equations,
    frame: Frame,
    external: np.ndarray,
    support_step: np.ndarray,
    force_scales: Mapping[str, float],
) -> Balance | None:
    """Newton's method from the shape that a prestress would give; None for a true mechanism.

    That stays singular, or finds stiffness only after it has fallen over.
    """
    hangs = bool(equations.setup.multipliers)  # as a pendulum does, by its rod's force
    if (
        not hangs
        and (free := equations.floating)
        and abs(free.turns).max() * free.extent > 1e-6 * abs(free.motions).max()
    ):
        return None  # a load would give a turn stiffness, and hide the missing support
    links = _links(equations)
    try:
        start = _sagged(equations, links, frame, external, support_step)
        found = newton.balance(start, external, 0 * support_step, force_scales)
    except (StepFailure, NotFiniteError, SingularMatrixError, SupportError):
        return None
    return None if _has_fallen(equations, links, frame, found.frame) else found


def _links(equations: Equations) -> sparse.csr_array:
    """Ones between the unknowns that share an element, a field and a component."""
    unknowns, kinds = equations.unknowns, np.full(equations.unknowns.size, -1)
    for name, span in unknowns.active.items():
        if not unknowns.fields[name].is_global:
            unknowns.part(kinds, name)[:] = span.start + np.arange(unknowns.fields[name].unknowns)
    links = equations.sparsity.matrix()
    rows = np.repeat(np.arange(unknowns.size), np.diff(links.indptr))
    links.data[:] = (kinds[rows] == kinds[links.indices]) & (kinds[rows] >= 0)
    return sparse.csr_array(links - sparse.diags_array(links.diagonal()))


def _sagged(
    equations: Equations,
    links: sparse.csr_array,
    frame: Frame,
    external: np.ndarray,
    support_step: np.ndarray,
) -> Frame:
    unknowns, K = equations.unknowns, equations.sparsity.matrix()
    residual = equations.assemble(frame, K.data).forces - external
    tensions = abs(K.diagonal())
    for span in unknowns.active.values():
        tensions[span] = _PRESTRESS * tensions[span].max() or 1
    for name in equations.setup.multipliers.values():
        tensions[unknowns.spans[name]] = 0
    net = sparse.diags_array(tensions) @ (sparse.diags_array(links.sum(axis=1) + _GROUND) - links)
    plain = create_solver(None, equations.system.structure.layout)
    solver = ConstrainedSolver(plain, equations.sparsity, equations.setup.elimination)
    solver.update(K, equations.held, False, net)
    carried = support_step - solver.solve(solver.multiply(support_step))
    sag = solver.solve(-residual)
    for span in (unknowns.spans[name] for name in equations.setup.multipliers.values()):
        carried[span], sag[span] = carried[span] + sag[span], 0  # forces need no scaling
    values = unknowns.advance(frame.values, carried)

    def moved(octave: float) -> Frame:
        return replace(frame, values=unknowns.advance(values, 2.0**octave * sag))

    low, high = -_OCTAVES / 2, _OCTAVES / 2
    while high - low > 0.1 and sag.any():  # to where the loads do no more work on the sag
        middle = (low + high) / 2
        try:
            with np.errstate(all="ignore"):
                short = dot(sag, equations.assemble(moved(middle), None).forces - external) < 0
        except NotFiniteError:
            short = False
        low, high = (middle, high) if short else (low, middle)
    return moved(high)


def _has_fallen(equations: Equations, links: sparse.csr_array, before: Frame, after: Frame) -> bool:
    """Whether a line between two neighbours has turned by more than 75 degrees."""
    unknowns = equations.unknowns
    for name, span in unknowns.active.items():
        X, field = unknowns.positions[name], unknowns.fields[name]
        if field.unknowns == X.shape[1] > 1 and field.additive:
            pairs = links[span][:, span][:: field.unknowns, :: field.unknowns].nonzero()
            i, j = (unknowns.sites[name][ranks] for ranks in pairs)
            old, new = (x[i] - x[j] for x in (X + before.values[name], X + after.values[name]))
            lengths = np.linalg.norm(old, axis=1) * np.linalg.norm(new, axis=1)
            if (np.sum(old * new, axis=1) < 0.26 * lengths).any():
                return True
    return False
