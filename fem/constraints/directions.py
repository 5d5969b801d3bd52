"""Supports along directions other than the axes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from fem.assembly.spaces import Space
from fem.constraints import surfaces
from fem.constraints.relations import Relation
from fem.mesh import at_each
from fem.terms.parameters import numbers

_SHARP = np.tan(np.radians(40) / 2) ** 2  # faces that meet at a larger angle form a corner


def directions(space: Space, on: Any, along: Any, label: str) -> np.ndarray:
    """Unit vectors, (sites, directions, components), from what `along=` may be."""
    sites, count = space.select(on), space.field.unknowns
    what = f"along= of {label}"
    given = numbers(at_each(along, space.positions[sites]) if callable(along) else [along], what)
    given = given[:, None] if given.ndim == 2 else given
    if given.ndim != 3 or given.shape[2] != count or not 0 < given.shape[1] <= count:
        raise ValueError(
            f"{what} must be a vector of {count} numbers, up to {count} rows of those, a function"
            ' of X that gives either, or "normal"'
        )
    given = surfaces.unit(given) if np.isfinite(given).all() else 0 * np.sign(given)
    if not (np.linalg.det(given @ given.mT) > 1e-12).all():
        raise ValueError(f"{what} holds a zero or infinite vector, or parallel ones")
    return np.broadcast_to(given, (len(sites), *given.shape[1:]))


def normals(space: Space, on: Any, label: str) -> tuple[np.ndarray, np.ndarray]:
    """The directions in which faces hold each site, with zeros for those in which it is free, and
    how far it goes along them when the faces move outward by one."""
    blocks, size = surfaces.faces_in(space.mesh, on), space.positions.shape[1]
    if blocks is None or space.field.unknowns != size:
        raise ValueError(f'along="normal" of {label} needs faces, and a field of {size} components')
    sums = np.zeros((2, len(space.positions), size))
    squares = np.zeros((len(space.positions), size, size))
    for faces in surfaces.each(blocks, space.mesh.points):
        basis = space.field.basis(faces.kind)
        sites = space.sites(faces.kind, faces.nodes, add=False)
        n = surfaces.unit(faces.normals(basis.nodes))
        shares = faces.areas(basis) @ surfaces.blending(faces.kind, basis)
        np.add.at(sums[0], sites, n * abs(shares)[:, :, None])  # a pressure then moves no node
        np.add.at(sums[1], sites, n)
        np.add.at(squares, sites, n[..., None] * n[..., None, :])
    sites = space.select(on)
    values, axes = np.linalg.eigh(squares[sites])
    held = values > _SHARP * values[:, -1:]
    axes = axes.mT * held[:, :, None]
    travel = np.einsum("nds,ns->nd", axes, sums[1, sites]) / np.where(held, values, 1)
    smooth = held.sum(axis=1) == 1
    axes[smooth, -1], travel[smooth, -1] = surfaces.unit(sums[0, sites[smooth]]), 1
    return axes, travel


def support(
    space: Space,
    sites: np.ndarray,
    axes: np.ndarray,
    values: Callable[[float], np.ndarray],
    is_constant: bool,
    label: str,
) -> Relation:
    """`axes` (sites, directions, components) times the field equals `values(t)`."""
    count = space.field.unknowns
    rows = np.arange(axes.size) // count
    columns = np.broadcast_to(sites[:, None, None] * count + np.arange(count), axes.shape).ravel()
    matrix = sparse.csr_array(
        (axes.ravel(), (rows, columns)), (rows[-1] + 1, len(space.positions) * count)
    )
    matrix.eliminate_zeros()
    return Relation(label, {space.name: matrix}, lambda t: values(t).ravel(), is_constant, True)
