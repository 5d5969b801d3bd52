"""Springs, links and masses at nodes. They go on rows of nodes: `on=[[3]]`, `on=[[3, 8]]`."""

from typing import Any

import numpy as np

import fado
import fem
from fem.library.kinematics import are_finite, in_space, measured, rotations_in_space
from fem.library.structure_checks import (
    check_link,
    check_mass,
    check_spring,
    check_springs,
    expect_fields,
    expect_shape,
)


def _across(values: Any) -> Any:
    """The second node's value less the first's. A single node is joined to the ground."""
    return values[1] - values[0] if len(values) == 2 else values[0]


@fem.element(check=check_spring)
def spring(X: Any, u: Any, k: Any) -> Any:
    """W = k (l - L)² / 2, along the line between two nodes."""
    expect_fields(X, u)
    span, change = _across(X), _across(u)
    lengths = np.linalg.norm(span) + np.linalg.norm(span + change)
    return k / 2 * (np.sum((2 * span + change) * change) / lengths) ** 2


@fem.element(check=check_springs)
def bushing(u: Any, k: Any) -> Any:
    """W = Σ k d² / 2 along the global axes, with one `k` for all of them or one for each.

    d is the motion of one node, or that between two, which may coincide.
    """
    expect_shape(u.shape[1:], k=k)
    return np.sum(k * _across(u) ** 2) / 2


@fem.density(check=check_springs)
def foundation(u: Any, k: Any) -> Any:
    """W = ∫ Σ k u² / 2: Winkler's bed under a beam, a shell or a face, with `k` as in `bushing`."""
    expect_shape(np.shape(u), k=k)
    return np.sum(k * u**2) / 2


@fem.element(check=check_springs)
def torsion_spring(R: Any, k: Any) -> Any:
    """W = Σ k a² / 2, where a is the rotation vector of one node, or that between two.

    `k` is one stiffness, or one for each global axis; these turn with the first of two nodes.
    A zero makes a hinge. The angle stays under half a turn.
    """
    expect_shape((3,), k=k)
    R = rotations_in_space(R)
    if not are_finite(R):
        return np.sum(k * _across(R) ** 2) / 2
    return np.sum(k * fado.rotation_log(R[0].T @ R[1] if len(R) == 2 else R[0]) ** 2) / 2


@fem.element(nodes={"R": [0]}, check=check_link)
def rigid_link(X: Any, u: Any, R: Any) -> Any:
    """For `model.constrain`: x₁ - x₀ - R₀ (X₁ - X₀) = 0, an arm from a turning node to another.

    Arms to the nodes of a solid's face clamp a beam or a shell to it.
    """
    expect_fields(X, u, R)
    arm, u, R = in_space(X[1] - X[0]), in_space(u), rotations_in_space(R)
    return measured(lambda u, R: u[1] - u[0] + (arm - R[0] @ arm), u, R)[: X.shape[1]]


@fem.element(nodes={"R": [0]}, check=check_link)
def link(X: Any, u: Any, R: Any, k: Any) -> Any:
    """W = k |gap|² / 2, where the gap is what a `rigid_link` would close."""
    return k / 2 * np.sum(rigid_link(X, u, R) ** 2)


@fem.kinetic(element=True, check=check_mass)
def point_mass(dot_u: Any, mass: Any) -> Any:
    """T = mass v² / 2 at one node."""
    return mass / 2 * np.sum(dot_u**2)


@fem.kinetic(element=True, check=check_mass)
def rotary_mass(R: Any, dot_R: Any, inertia: Any) -> Any:
    """T = w·I·w / 2 at one node. `inertia` is a number, or a 3x3 tensor that turns with it."""
    expect_shape((3, 3), inertia=inertia)
    w, R = rotations_in_space(dot_R)[0], rotations_in_space(R)
    if np.ndim(inertia) == 0:
        return inertia / 2 * w @ w
    w = w @ R[0] if are_finite(R) else w
    return w @ inertia @ w / 2
