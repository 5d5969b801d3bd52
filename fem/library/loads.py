"""Loads on the displacement `u`, and a solid's inertia. Loads grow with `load_factor`.

On a 2-D mesh each is multiplied by `thickness`, as a plane solid is.
"""

from typing import Any

import numpy as np

import fem
from fem.library.checks import FINITE, NOT_NEGATIVE, POSITIVE, flat, requires, revolved
from fem.library.signatures import arguments, call_with, picked, required, showing


def _work(force: Any, u: Any, name: str) -> Any:
    if np.shape(force) != np.shape(u):
        raise fem.TermError(f"{name} must be a vector of {np.size(u)} components, as u is")
    return np.sum(force * u)


def _check_traction(cell: str, X: np.ndarray, force: Any, thickness: Any) -> None:
    if fem.basis.cell(cell).dim == X.shape[-1]:
        raise ValueError("a traction acts on a boundary, chosen with on=; in a volume use gravity")
    requires(force=FINITE, thickness=POSITIVE)(force=force, thickness=thickness)


@fem.density(convention=flat, check=_check_traction)
def traction(u: Any, load_factor: Any, force: Any, thickness: Any = 1.0) -> Any:
    """W = -force · u: a force of fixed direction, per reference area or length."""
    return -load_factor * thickness * _work(force, u, "force")


@fem.density(convention=flat, check=requires(thickness=POSITIVE, rho=NOT_NEGATIVE, g=FINITE))
def gravity(u: Any, load_factor: Any, rho: Any, g: Any, thickness: Any = 1.0) -> Any:
    """W = -ρ g · u. On a shell or a beam, `rho` is the mass per area or length."""
    return -load_factor * rho * thickness * _work(g, u, "g")


@fem.density(convention=flat, check=requires(thickness=POSITIVE, value=FINITE))
def dead_pressure(u: Any, normal: Any, load_factor: Any, value: Any, thickness: Any = 1.0) -> Any:
    """W = value · N · u: a pressure on the undeformed surface, for linear models."""
    return load_factor * value * thickness * normal @ u


@fem.residual(convention=flat, check=requires(thickness=POSITIVE, value=FINITE))
def pressure(
    grad_u: Any,
    test_u: Any,
    normal: Any,
    load_factor: Any,
    value: Any,
    thickness: Any = 1.0,
    hoop: Any = 1.0,
) -> Any:
    """δW = value · (cof F N) · δu: a pressure that follows the surface, and pushes against its
    normal. `hoop` is the stretch out of a 2-D model's plane, which `axisymmetric` supplies."""
    F = np.eye(len(normal)) + grad_u
    if len(normal) == 2:
        cofactor = np.array([[F[1, 1], -F[1, 0]], [-F[0, 1], F[0, 0]]])
    else:
        cofactor = np.cross(F[[1, 2, 0]], F[[2, 0, 1]])
    return load_factor * value * thickness * hoop * (cofactor @ normal) @ test_u


@fem.kinetic(convention=flat, check=requires(thickness=POSITIVE, rho=NOT_NEGATIVE))
def inertia(dot_u: Any, rho: Any, thickness: Any = 1.0) -> Any:
    """T = ρ v² / 2."""
    return rho * thickness * np.sum(dot_u * dot_u) / 2


def axisymmetric(term: fem.Term) -> fem.Term:
    """A density without history, such as a load or a conduction, revolved about the y axis."""
    own, function = term.definition, term.definition.function
    if own.per_element or own.history or own.internal or "cauchy_stress" in own.outputs:
        raise fem.TermError(
            "axisymmetric takes a plain density; for a solid use solid(..., plane='axisymmetric')"
        )
    names = arguments(function, without=["hoop", "thickness"])
    follows = "hoop" in arguments(function)

    def ring(**values: Any) -> Any:
        radius = values["X"][0]
        hoop = {"hoop": 1 + values["u"][0] / radius} if follows else {}
        return 2 * np.pi * radius * function(**picked(values, names), **hoop)

    ring = showing(ring, required(["X"] + ["u"] * follows) | names, function)

    def check(cell: str, X: np.ndarray, **parameters: Any) -> None:
        if X.shape[-1] != 2:
            raise ValueError("an axisymmetric term needs a 2-D mesh")
        if own.check:
            call_with(own.check, own.defaults | parameters | {"cell": cell, "X": X})

    if own.kind == "kinetic":
        return fem.kinetic(ring, check=check, convention=revolved)
    mark = fem.residual if own.kind == "residual" else fem.density
    return mark(ring, check=check, convention=revolved, outputs=own.outputs)
