"""Shells of three-node and four-node facets, with finite rotations."""

from typing import Any, NamedTuple

import numpy as np

import fado
import fem
from fem.library.facets import Facet
from fem.library.kinematics import are_finite, unit
from fem.library.structure_checks import check_shell, expect_fields, expect_shape

_SHEAR_FACTOR = 5 / 6


class _Deformation(NamedTuple):
    """What is left of a facet's motion in `axes` that follow the polar rotation at its centre."""

    axes: Any
    strain: Any
    bends: Any
    drill: Any
    w: Any
    tilt: Any


def _deformation(facet: Facet, u: Any, R: Any) -> _Deformation:
    axes, u = facet.axes, u - np.mean(u, axis=0)
    if are_finite(R):
        first, second = axes[:2] + facet.slopes.T @ u
        normal = unit(np.cross(first, second))
        x = unit(first + np.cross(second, normal))
        axes = np.array([x, np.cross(normal, x), normal])
        u = (facet.nodes @ facet.axes + u) @ axes.T - facet.nodes
        turn = fado.rotation_log(axes @ R @ facet.axes.T)
    else:
        u, turn = u @ axes.T, R @ axes.T
    w, tilt = u[:, 2], np.stack([turn[:, 1], -turn[:, 0]], axis=1)
    # The nodes of a warped quadrilateral reach its mean plane through rigid arms.
    strain, bends, turns = facet.membrane(u[:, :2] - facet.nodes[:, 2:] * tilt)
    if are_finite(R):
        strain = strain + facet.bowing(w, tilt)
    return _Deformation(axes, strain, bends, turn[:, 2] - turns, w, tilt)


def _plane_stress(strain: Any, E: Any, nu: Any) -> Any:
    return E / (1 - nu**2) * ((1 - nu) * strain + nu * np.trace(strain) * np.eye(2))


def _shear(E: Any, nu: Any, h: Any) -> tuple[Any, Any]:
    """The transverse shear stiffness, and the length of edge that shears as much as it bends."""
    return _SHEAR_FACTOR * E * h / (2 + 2 * nu), h * np.sqrt(2 / (_SHEAR_FACTOR * (1 - nu)))


def _resultants(facet: Facet, u: Any, R: Any, E: Any, nu: Any, h: Any) -> tuple[Any, Any, Any, Any]:
    axes, strain, _, _, w, tilt = _deformation(facet, u, R)
    Gh, shear_length = _shear(E, nu, h)
    curvature, shear = facet.plate(w, tilt, shear_length, facet.centre)
    N, M = h * _plane_stress(strain, E, nu), h**3 / 12 * _plane_stress(curvature, E, nu)
    return N, M, Gh * shear, axes


def _section_forces(
    X: Any, u: Any, R: Any, E: Any, nu: Any, thickness: Any, x_axis: Any = None
) -> Any:
    """(Nxx, Nyy, Nxy, Mxx, Myy, Mxy, Qx, Qy) per length, at the centre.

    N, M and Q integrate the stress, z times the stress, and the shear stress. The axes turn with
    the shell: z is its normal, and x starts nearest to `x_axis`.
    """
    N, M, Q, _ = _resultants(Facet(X, x_axis), u, R, E, nu, thickness)
    return np.array([N[0, 0], N[1, 1], N[0, 1], M[0, 0], M[1, 1], M[0, 1], Q[0], Q[1]])


def _stress(X: Any, u: Any, R: Any, E: Any, nu: Any, thickness: Any, side: Any = 0.0) -> Any:
    """In the global axes, at the centre. `side` runs from -1 to 1, along the normal."""
    N, M, Q, axes = _resultants(Facet(X), u, R, E, nu, thickness)
    in_plane = axes[:2].T @ (N + 6 * side * M / thickness) @ axes[:2]
    shear = np.outer(1.5 * (1 - side**2) * Q @ axes[:2], axes[2])
    return (in_plane + shear + shear.T) / thickness


def _von_mises(X: Any, u: Any, R: Any, E: Any, nu: Any, thickness: Any) -> Any:
    """The larger of the two faces'."""
    faces = [_stress(X, u, R, E, nu, thickness, side) for side in (-1.0, 1.0)]
    return np.sqrt(max(1.5 * np.sum(S * S) - np.trace(S) ** 2 / 2 for S in faces))


_OUTPUTS = {"section_forces": _section_forces, "cauchy_stress": _stress, "von_mises": _von_mises}


@fem.element(check=check_shell, outputs=_OUTPUTS)
def shell(X: Any, u: Any, R: Any, E: Any, nu: Any, thickness: Any, drilling: Any = 1.0) -> Any:
    """A corotational Reissner-Mindlin shell on triangles and quadrilaterals, for small strains.

    W = ∫ [h e:C:e + h³/12 k:C:k + 5/6 G h g²] / 2 + drilling K mean(d²) / 2

    e, k and g are the membrane strain, curvature and shear of a `Facet`, and C is plane stress.
    d is a node's rotation about the normal less the membrane's own. K is the bending stiffness
    E h³/12, in series with 5/6 G h times the area so that it fades with the element's size.
    """
    expect_fields(X, u, R)
    expect_shape(E=E, nu=nu, thickness=thickness, drilling=drilling)
    facet, h = Facet(X), thickness
    _, strain, bends, drill, w, tilt = _deformation(facet, u, R)
    stretching = np.sum(strain * _plane_stress(strain, E, nu)) + E / 3 * bends @ bends
    energy = h * facet.area * stretching
    Gh, shear_length = _shear(E, nu, h)
    for xi, area in facet.points():
        curvature, shear = facet.plate(w, tilt, shear_length, xi)
        bending = h**3 / 12 * np.sum(curvature * _plane_stress(curvature, E, nu))
        energy += area * (bending + Gh * shear @ shear)
    K = 1 / (12 / (E * h**3) + 1 / (Gh * facet.area))
    return (energy + drilling * K * np.mean(drill**2)) / 2


@fem.kinetic(check=check_shell)
def shell_mass(dot_u: Any, dot_R: Any, rho: Any, thickness: Any) -> Any:
    """T = ∫ rho (h v² + h³/12 w²) / 2. Drilling has the same inertia, so the mass is constant."""
    return rho * thickness / 2 * (dot_u @ dot_u + thickness**2 / 12 * dot_R @ dot_R)
