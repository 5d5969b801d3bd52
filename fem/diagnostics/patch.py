"""The patch test: a uniform state must be an equilibrium on a distorted mesh."""

import inspect
import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from fem.basis import cell as cell_type
from fem.diagnostics.specimen import Specimen
from fem.mesh import Mesh, box
from fem.model import Model
from fem.terms import density
from fem.terms.parameters import Parameter


def polynomials(specimen: Specimen, name: str, degree: int) -> tuple[list[np.ndarray], float]:
    """The unknowns that best give each monomial up to `degree` in each component of a field, and
    the largest relative misfit."""
    field, centre = specimen.fields[name], specimen.mesh.points.mean(axis=0)
    every = itertools.product(range(degree + 1), repeat=specimen.space)
    vectors, worst = [], 0.0
    for powers in (np.array(powers) for powers in every if sum(powers) <= degree):
        for unit in np.eye(field.components):

            def monomial(X: Any, powers: np.ndarray = powers, unit: np.ndarray = unit) -> Any:
                return (
                    np.prod(((X - centre) / specimen.length) ** powers, axis=-1)[..., None] * unit
                )

            if field.shape is None:
                values = monomial(specimen.model.positions(name))
            else:
                values, misfit = _projected(specimen, name, monomial)
                worst = max(worst, misfit)
            vectors.append(specimen.vector({name: values}))
    return vectors, worst


def _projected(specimen: Specimen, name: str, function: Any) -> tuple[np.ndarray, float]:
    """Users' shape functions need not be nodal, so their coefficients come from least squares."""

    def distance(X: Any, **values: Any) -> Any:
        return np.sum((values[name] - function(X)) ** 2)

    named = [inspect.Parameter(x, inspect.Parameter.KEYWORD_ONLY) for x in ("X", name)]
    vars(distance).update(__signature__=inspect.Signature(named))
    model = Model(specimen.mesh, **{name: specimen.fields[name]})
    model.add(density(distance))
    slope, M = model.assemble()
    best = model.state(np.linalg.lstsq(M.toarray(), -slope)[0])
    return best.vector[model.dofs(name)], (abs(best.energy) / specimen.mesh.measure()) ** 0.5


def patch_error(
    specimen: Specimen, cell: str | None, strain: float, arguments: list[str]
) -> float | None:
    """The forces inside a patch, against those on its boundary; None if no uniform state exists."""
    per_element = specimen.term.definition.per_element
    varies = any(isinstance(value, Parameter) for value in specimen.parameters.values())
    if cell is None or cell_type(cell).dim != specimen.space or varies or specimen.rotations:
        return None
    names = [
        name
        for name, field in specimen.fields.items()
        if field.continuous
        and not field.is_global
        and (per_element or f"grad_{name}" in arguments or f"hess_{name}" in arguments)
    ]
    if not names or specimen.term.definition.nodes or ("X" in arguments and not per_element):
        return None

    patch = replace(specimen, mesh=_distorted_box(cell, specimen.length))
    random, step, misfit = np.random.default_rng(0), np.zeros(patch.size), 0.0
    inner, outer = np.zeros(patch.size, bool), np.zeros(patch.size, bool)
    for name in names:
        vectors, error = polynomials(patch, name, 1 + (f"hess_{name}" in arguments))
        step += strain * patch.scales * (random.uniform(-1, 1, len(vectors)) @ np.array(vectors))
        X = patch.model.positions(name)
        inside = (np.abs(X / specimen.length - 2) < 1 - 1e-9).all(axis=1)[:, None]
        inner |= patch.vector({name: inside}) > 0
        outer |= patch.vector({name: ~inside}) > 0
        misfit = max(misfit, error)
    if misfit > 1e-6:
        return misfit
    loaded = patch.moved(patch.rest, step)
    at_rest, forces = (patch.assemble(values)[0] for values in (patch.rest, loaded))
    if not per_element and _depends_on_values(patch, names, arguments, loaded):
        return misfit if any(patch.fields[name].shape for name in names) else None
    forces = np.abs(forces - at_rest) * patch.scales
    return float(forces[inner].max(initial=0) / max(forces[outer].max(), 1e-300))


def _depends_on_values(patch: Specimen, names: list[str], arguments: list[str], at: dict) -> bool:
    """Whether a constant added to a field changes the forces, as in a reaction or an advection."""
    forces = patch.assemble(at)[0]
    taken = [name for name in names if name in arguments or f"dot_{name}" in arguments]
    for shift in (vector for name in taken for vector in polynomials(patch, name, 0)[0]):
        change = patch.assemble(patch.moved(at, 0.01 * patch.scales * shift))[0] - forces
        if np.abs(change).max() > 1e-9 * np.abs(forces).max():
            return True
    return False


def _distorted_box(cell: str, length: float) -> Mesh:
    """Two cells a side, with straight edges, between 1 and 3 lengths from the origin."""
    kind = cell_type(cell)
    mesh = box((2,) * kind.dim, size=2, cell=kind.shape)
    shifts = np.random.default_rng(0).uniform(0.08, 0.2, mesh.points.shape)
    points = mesh.points + shifts * (np.abs(mesh.points - 1) < 0.9)
    return Mesh((points + 1) * length, mesh.cells).with_order(kind.order, kind.serendipity)
