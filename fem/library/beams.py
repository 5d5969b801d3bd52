"""Geometrically exact beams, in a plane or in space."""

from typing import Any

import numpy as np

import fado
import fem
from fem.library.kinematics import across, are_finite, in_space, measured, rotations_in_space, unit
from fem.library.structure_checks import check_beam, expect_fields, expect_shape

_ARC = [127 / 154828800, 31 / 967680, 7 / 5760, 1 / 24]  # (a/2 / sin(a/2) - 1) / a², in a²


def _axes(X: Any, z_axis: Any) -> Any:
    """The rows are the beam's direction and its section's y and z."""
    x = unit(X[1] - X[0])
    z = across(x, z_axis, default=2)
    return np.array([x, np.cross(z, x), z])


def _section_forces(X: Any, u: Any, R: Any, load_factor: Any, **parameters: Any) -> Any:
    """(N, Vy, Vz, T, My, Mz) at each end, or (N, V, M) in 2-D.

    They act on the face that looks towards the second node, in the turned section's axes.
    """
    wanted = [0, 1, 5] if X.shape[1] == 2 else [0, 1, 2, 3, 4, 5]
    X, u, R = in_space(X), in_space(u), rotations_in_space(R)

    def energy(step: Any) -> Any:
        turned = fado.rotation_exp(step[:, 1]) @ R if are_finite(R) else R + step[:, 1]
        return beam(X, u + step[:, 0], turned, load_factor, **parameters)

    nodal = fado.grad(energy)(np.zeros((2, 2, 3)))
    local = (nodal @ R if are_finite(R) else nodal) @ _axes(X, parameters.get("z_axis")).T
    return np.array([[-1.0], [1.0]]) * np.reshape(local, (2, 6))[:, wanted]


def _axial_force(X: Any, u: Any, R: Any, load_factor: Any, **parameters: Any) -> Any:
    return np.mean(_section_forces(X, u, R, load_factor, **parameters)[:, 0])


def _bending_moment(X: Any, u: Any, R: Any, load_factor: Any, **parameters: Any) -> Any:
    """Its size at the end where it is larger."""
    moments = _section_forces(X, u, R, load_factor, **parameters)[:, 2 if X.shape[1] == 2 else 4 :]
    return np.sqrt(np.max(np.sum(moments**2, axis=1)))


_OUTPUTS = {f.__name__[1:]: f for f in (_section_forces, _axial_force, _bending_moment)}


@fem.element(check=check_beam, outputs=_OUTPUTS)
def beam(
    X: Any,
    u: Any,
    R: Any,
    load_factor: Any,
    E: Any,
    nu: Any,
    section: Any,
    z_axis: Any = None,
    load: Any = None,
) -> Any:
    """A two-node Simo-Reissner beam with a `Section`, whose z axis is nearest to `z_axis`.

    W = ∫ [EA e² + GA (gy²/shear_y + gz²/shear_z) + GJ kx² + EIy ky² + EIz kz²] / 2 - load·u

    with the stretch and shear (e, g) = Rᵀx' - X' and the curvature k = axial(RᵀR'). The element
    is a helix, plus the S-shaped bend that balances its shear force. So it is exact under end
    moments of any size and under small end forces, and cannot lock. `load` is per length.
    """
    expect_fields(X, u, R)
    expect_shape(E=E, nu=nu)
    expect_shape((6,), section=section)
    A, Iz, Iy, J, shear_y, shear_z = section
    X, u, R = in_space(X), in_space(u), rotations_in_space(R)
    L, axes, G = np.linalg.norm(X[1] - X[0]), _axes(X, z_axis), E / (2 + 2 * nu)
    EI = E * np.array([Iz, Iy])
    bending_share = 1 / (1 + 12 * EI * np.array([shear_y, shear_z]) / (G * A * L**2))

    def strains(u: Any, R: Any) -> Any:
        turn = fado.rotation_log(R[0].T @ R[1])
        middle = R[0] @ fado.rotation_exp(turn / 2)
        chord, turn = axes @ (middle.T @ (X[1] - X[0] + (u[1] - u[0]))) / L, axes @ turn
        arc = chord - np.polyval(_ARC, turn @ turn) * np.cross(turn, np.cross(turn, chord))
        sway = arc[1:]
        bend = bending_share * sway  # the mean slope of the S; shear makes up the rest
        stretch = arc[0] - 1 + bend @ (sway - 0.4 * bend)
        curvature = (turn + np.cross(turn, np.array([0, -bend[1], bend[0]]))) / L
        return np.concatenate([[stretch], sway, curvature])

    def mean_motion(u: Any, R: Any) -> Any:
        bow = np.cross(X[1] - X[0] + (u[1] - u[0]), fado.rotation_log(R[1] @ R[0].T)) / 12
        return (u[0] + u[1]) / 2 + bow

    stiffness = np.array([E * A, *(12 * EI * bending_share / L**2), G * J, EI[1], EI[0]])
    energy = L / 2 * stiffness @ measured(strains, u, R) ** 2
    if load is not None:
        energy -= load_factor * L * in_space(load) @ measured(mean_motion, u, R)
    return energy


@fem.kinetic(element=True, check=check_beam)
def beam_mass(
    X: Any, u: Any, R: Any, dot_u: Any, dot_R: Any, rho: Any, section: Any, z_axis: Any = None
) -> Any:
    """T = ∫ rho [A v² + (Iy + Iz) wx² + Iy wy² + Iz wz²] / 2, with w in the section's axes.

    The velocity v includes the bowing between the nodes.
    """
    expect_shape((6,), section=section)
    A, Iz, Iy = section[:3]
    X, u, v = in_space(X), in_space(u), in_space(dot_u)
    R, w, chord = rotations_in_space(R), rotations_in_space(dot_R), X[1] - X[0]
    L, spins = np.linalg.norm(chord), w
    if are_finite(R):
        chord, spins = chord + (u[1] - u[0]), np.array([w[0] @ R[0], w[1] @ R[1]])
    spins, inertia = spins @ _axes(X, z_axis).T, np.array([Iy + Iz, Iy, Iz])
    energy = 0.0
    for xi, weight in zip(*fem.quadrature("line", 4)):
        N = fem.shape("line", xi)[0]
        velocity = N @ v + N[0] * N[1] / 2 * np.cross(chord, w[1] - w[0])
        energy += weight * L / 4 * rho * (A * velocity @ velocity + inertia @ (N @ spins) ** 2)
    return energy


@fem.kinetic(element=True, check=check_beam)
def lumped_beam_mass(X: Any, dot_u: Any, dot_R: Any, rho: Any, section: Any) -> Any:
    """T = Σ rho L [A v² + I w²] / 4 over the two nodes: a constant mass, for explicit steps.

    I is Iz in 2-D. In 3-D it is Iy + Iz about every axis, which overstates it in bending.
    """
    expect_shape((6,), section=section)
    A, Iz, Iy = section[:3]
    inertia = Iz if X.shape[1] == 2 else Iy + Iz
    L = np.linalg.norm(X[1] - X[0])
    return rho * L / 4 * (A * np.sum(dot_u**2) + inertia * np.sum(dot_R**2))
