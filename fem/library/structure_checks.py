"""What springs, bars, beams and shells refuse when they are added."""

from typing import Any

import numpy as np

import fem
from fem.library.checks import FINITE, NOT_NEGATIVE, POSITIVE, require
from fem.library.kinematics import PARALLEL, in_space

MEASURES = ("engineering", "green", "log", "small")
_MOST_CONCAVITY = 0.15  # as in a mesh: how far the Jacobian may dip below zero, against its mean
_MOST_WARP = 0.5  # the sine of the angle between an edge and the mean plane


def _require(holds: Any, message: str) -> None:
    """`holds` is one verdict, or one for each element."""
    if not np.all(holds):
        place = f" (number {np.argmin(holds)} of those selected)" if np.ndim(holds) else ""
        raise ValueError(message + place)


def _positive(zero_too: bool = False, **named: Any) -> None:
    """Those that are None belong to another term that shares the check."""
    for name, values in named.items():
        if values is not None:
            require(name, values, FINITE)
            require(name, values, NOT_NEGATIVE if zero_too else POSITIVE)


def _elastic(E: Any, nu: Any) -> None:
    _positive(E=E)
    if nu is not None:
        require("nu", nu, ("above -1 and at most 0.5", lambda x: (x > -1) & (x <= 0.5)))


def _nodes(X: Any, *counts: int) -> None:
    wanted = " or ".join(map(str, counts))
    _require(
        X.shape[1] in counts,
        f"it takes {wanted} node(s), but on= gives elements of {X.shape[1]}; select others,"
        " or use mesh.with_order(1) on a quadratic mesh",
    )


def _spans(X: Any, remedy: str = "remove it") -> Any:
    _nodes(X, 2)
    spans = in_space(X[:, 1] - X[:, 0])
    _require(spans.any(axis=1), f"an element has no length; {remedy}")
    return spans


def expect_shape(shape: tuple[int, ...] = (), /, **named: Any) -> None:
    """Inside a term, which unlike its check sees one element's values. A number always passes."""
    for name, value in named.items():
        if np.shape(value) not in ((), shape):
            wanted = "one number" + f" or of the shape {shape}" * bool(shape)
            raise fem.TermError(
                f"{name} must be {wanted}, not of the shape {np.shape(value)}; if it varies,"
                " give it as fem.per_cell(...)"
            )


def expect_fields(X: Any, u: Any, R: Any = None) -> None:
    """Inside a term: `u` and `R` suit the space that the nodes are in."""
    space = X.shape[1]
    if np.size(u) != X.size:
        raise fem.TermError(
            f"u has {np.size(u) // len(X)} components, but the points are in {space}-D; change u,"
            " or give the mesh more axes with fem.transform or fem.read(..., dim=3)"
        )
    if R is not None and R.shape[1:] not in ((space, space), (3,) if space == 3 else ()):
        raise fem.TermError("R must be fem.Rotation(), or fem.Rotation(small=True)")


def check_spring(X: Any, k: Any) -> None:
    _require(X.shape[1] != 1, "a spring joins two nodes; a bushing joins one to the ground")
    _spans(X, "a bushing joins nodes that coincide")
    _positive(k=k)


def check_springs(k: Any, X: Any, cell: str | None) -> None:
    _positive(zero_too=True, k=k)
    if cell is None:
        _nodes(X, 1, 2)


def check_link(X: Any, k: Any = None) -> None:
    _nodes(X, 2)
    _positive(k=k)


def check_mass(X: Any, mass: Any = None, inertia: Any = None) -> None:
    _require(X.shape[1] == 1, "it takes one node to a row, as in on=[[3], [8]]")
    _positive(zero_too=True, mass=mass)
    if np.shape(inertia)[-2:] == (3, 3):
        _require(np.allclose(inertia, np.swapaxes(inertia, -1, -2)), "inertia must be symmetric")
        moments = np.linalg.eigvalsh(inertia)
        _require(moments[..., 0] >= -1e-12 * moments[..., 2], "inertia has a negative moment")
    else:
        _positive(zero_too=True, inertia=inertia)


def check_bar(X: Any, A: Any, E: Any = None, rho: Any = None, measure: Any = MEASURES[0]) -> None:
    _spans(X)
    _positive(E=E, A=A, rho=rho)
    _require(measure in MEASURES, f"measure is one of {', '.join(MEASURES)}, not {measure!r}")


def check_beam(
    X: Any,
    section: Any,
    z_axis: Any = None,
    E: Any = None,
    nu: Any = None,
    rho: Any = None,
    load: Any = None,
) -> None:
    spans, space = _spans(X), X.shape[2]
    _require(space > 1, "a beam needs points in 2-D or 3-D, for instance from fem.transform")
    _elastic(E, nu)
    _require(np.shape(section)[-1:] == (6,), "section must be a Section, or fem.per_cell of those")
    A, Iz, Iy, J, shear_y, shear_z = np.moveaxis(section, -1, 0)
    _positive(rho=rho, A=A, Iz=Iz)
    _positive(zero_too=space == 2, Iy=Iy, J=J)
    _positive(zero_too=True, shear_y=shear_y, shear_z=shear_z)
    _require(load is None or np.shape(load)[-1:] == (space,), f"load must have {space} components")
    if z_axis is not None:
        _require(space == 3, "in 2-D a section's z axis is the plane's normal; omit z_axis")
        _require(np.shape(z_axis)[-1:] == (3,), "z_axis must have 3 components")
        norms = [np.linalg.norm(v, axis=-1) for v in (np.cross(spans, z_axis), spans, z_axis)]
        _require(norms[0] > PARALLEL * norms[1] * norms[2], "z_axis must point across the beam")


def check_shell(
    X: Any,
    cell: str | None,
    thickness: Any,
    E: Any = None,
    nu: Any = None,
    rho: Any = None,
    drilling: Any = None,
) -> None:
    _require(
        cell in (None, "triangle", "quad"),
        f"a shell goes on triangle and quad cells, not on {cell}; select them with on=, or use"
        " mesh.with_order(1) on a quadratic mesh",
    )
    _nodes(X, 3, 4)
    _require(
        X.shape[2] == 3, "a shell needs points in 3-D; use fem.read(..., dim=3) or fem.transform"
    )
    _elastic(E, nu)
    _positive(thickness=thickness, rho=rho, drilling=drilling)
    edges = np.roll(X, -1, axis=1) - X
    corners = np.cross(np.roll(edges, 1, axis=1), edges)
    normals = corners.mean(axis=1, keepdims=True)
    sizes = np.linalg.norm(normals, axis=2)
    _require(sizes[:, 0] > 0, "an element has no area")
    _require(edges.any(axis=2).all(axis=1), "two nodes of an element coincide; make it a triangle")
    is_convex = np.sum(corners * normals, axis=2) > -_MOST_CONCAVITY * sizes**2
    _require(is_convex.all(axis=1), "a quadrilateral is concave or crossed; check its node order")
    heights = np.abs(np.sum(edges * normals, axis=2)) / sizes
    is_flat = heights <= _MOST_WARP * np.linalg.norm(edges, axis=2)
    _require(is_flat.all(axis=1), "a quadrilateral is too warped; refine it or use triangles")
