"""Ties and periodic cells: a field takes the same values on two parts of a mesh."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fem.assembly.spaces import Space
from fem.assembly.topology import Topology
from fem.basis import cell
from fem.constraints import search, surfaces
from fem.constraints.elimination import picking
from fem.constraints.mortar import overlaps
from fem.constraints.relations import Relation
from fem.mesh.checks import listing
from fem.mesh.locate import Locator
from fem.mesh.regions import Blocks, describe, starts

_COINCIDENT = 1e-7  # of the mesh's size
_LEAST_REPEATED = 0.95  # of a side; two meshes of one pore differ a little
_LEAST_COVER = 0.01  # of a face; over less, the other side cannot be extrapolated


class Pairing(NamedTuple):
    """Rows on one component: `own @ values - other @ values`, each led by one of `sites`."""

    sites: np.ndarray
    own: sparse.csr_array
    other: sparse.csr_array
    neighbours: sparse.csr_array | None = None


def tie(space: Space, on: Any, to: Any, components: np.ndarray) -> Relation:
    label = f"tie({space.name!r}, on={describe(on)}, to={describe(to)})"
    pairing = _pairing(space, on, to, np.zeros(space.positions.shape[1]), label)
    zeros = np.zeros(len(pairing.sites) * len(components))
    return Relation(label, offsets=lambda t: zeros, **_by_component(space, [pairing], components))


def periodic(
    space: Space,
    pairs: Sequence[tuple[Any, Any]],
    strain: Callable[[float], np.ndarray] | Space,
    is_constant: bool,
) -> Relation:
    """`strain` is the mean gradient, as a function of `t` or as a global field."""
    label, count = f"periodic({space.name!r})", space.field.unknowns
    pairings, shifts, levers = [], [], []
    for first, second in pairs:
        boxes = [space.mesh.points[space.mesh.select_nodes(side)] for side in (first, second)]
        low, high = ((X.min(axis=0) + X.max(axis=0)) / 2 for X in boxes)
        shift = np.where(abs(high - low) > _tolerance(space), high - low, 0)
        if not shift.any():
            raise ValueError(f"{label}: {describe(first)} and {describe(second)} lie in one place")
        pairings.append(_pairing(space, second, first, shift, label))
        _check_whole(space, pairings[-1], (first, second), label)
        shifts.append(shift)
        levers.append(np.outer(pairings[-1].own.sum(axis=1), shift))
    rates = np.einsum("nj,ab->nabj", np.concatenate(levers), np.eye(count))
    rates = rates.reshape(-1, *rates.shape[2:])
    flat, parts = rates.reshape(len(rates), -1), _by_component(space, pairings, np.arange(count))
    parts |= {"strain_rates": rates, "volume": _volume(space.mesh.points, shifts)}
    if not isinstance(strain, Space):
        return Relation(label, offsets=lambda t: flat @ strain(t), is_constant=is_constant, **parts)
    parts["coefficients"][strain.name] = sparse.csr_array(-flat)
    site = np.zeros((1, 1), np.int32)
    topology = Topology(space.mesh.points, None, site, {strain.name: site}, (strain.name,))
    return Relation(label, offsets=lambda t: np.zeros(len(flat)), topologies=[topology], **parts)


def _check_whole(space: Space, pairing: Pairing, sides: tuple[Any, Any], label: str) -> None:
    """A tie may join parts of its surfaces, but a cell that repeats only in part is a mistake."""
    if pairing.neighbours is None:
        return
    blocks = [surfaces.faces_in(space.mesh, side) or {} for side in sides]
    areas = [
        sum(f.areas(f.kind.basis).sum() for f in surfaces.each(x, space.mesh.points))
        for x in blocks
    ]
    if (share := pairing.own.sum() / max(areas)) < _LEAST_REPEATED:
        raise ValueError(f"{label}: only {share:.0%} of one side repeats on the side opposite it")


def _volume(points: np.ndarray, shifts: list[np.ndarray]) -> float:
    """Of the cell that the shifts span. Across those, it is as thick as the mesh."""
    _, sizes, axes = np.linalg.svd(shifts)
    rank = int((sizes > 1e-6 * sizes[0]).sum())
    spanned = np.linalg.det(np.array(list(combinations(shifts @ axes[:rank].T, rank))))
    thickness = np.ptp(points @ axes[rank:].T, axis=0)
    least = abs(spanned)[abs(spanned) > 1e-6 * abs(spanned).max()].min()
    return float(least * thickness[thickness > 1e-9 * sizes[0]].prod())


def box_sides(space: Space, axes: np.ndarray) -> list[tuple[Any, Any]]:
    """Opposite sides of the mesh's bounding box."""
    points, tolerance = space.mesh.points, _tolerance(space)

    def side(axis: int, level: float) -> Callable[[np.ndarray], Any]:
        return lambda X: abs(X[axis] - level) <= tolerance

    pairs = [(side(i, points[:, i].min()), side(i, points[:, i].max())) for i in axes.tolist()]
    is_solid = space.mesh.dim == points.shape[1] > 1
    for axis, pair in zip(axes, pairs):
        if is_solid and not all(surfaces.faces_in(space.mesh, one) for one in pair):
            raise ValueError(
                f"periodic({space.name!r}): the mesh has no flat sides across {'xyz'[axis]}; name"
                ' the pairs, as in sides=[("left", "right")]'
            )
    return pairs


def _tolerance(space: Space) -> float:
    return _COINCIDENT * float(np.ptp(space.mesh.points, axis=0).max())


def _by_component(space: Space, pairings: list[Pairing], components: np.ndarray) -> dict[str, Any]:
    count, sites = space.field.unknowns, np.concatenate([p.sites for p in pairings])
    rows = sparse.vstack([p.own - p.other for p in pairings])
    parts: dict[str, Any] = {
        "coefficients": {space.name: sparse.kron(rows, picking(components, count), format="csr")},
        "preferred": (sites[:, None] * count + components).ravel(),
    }
    if any(p.neighbours is not None for p in pairings):
        empty = [sparse.csr_array((len(p.sites),) * 2) for p in pairings]
        links = [e if p.neighbours is None else p.neighbours for p, e in zip(pairings, empty)]
        same = sparse.eye_array(len(components))
        parts["neighbours"] = sparse.kron(sparse.block_diag(links), same, format="csr")
    return parts


def _pairing(space: Space, on: Any, to: Any, shift: np.ndarray, label: str) -> Pairing:
    """Node to node if they match, else face to face, else nodes inside cells."""
    from scipy.spatial import KDTree

    if space.field.is_global or not space.field.continuous:
        raise ValueError(f"{label} needs a field with values at the nodes")
    own, other, size = (
        np.unique(space.select(on)),
        np.unique(space.select(to)),
        len(space.positions),
    )
    if not len(own) or not len(other):
        raise ValueError(f"{label} selects no place where the field has values")
    if np.array_equal(own, other):
        raise ValueError(f"{label} selects the same nodes on both sides; tell them apart by sets")
    distances, nearest = KDTree(space.positions[other] + shift).query(space.positions[own])
    meets = distances <= _tolerance(space)
    faces = surfaces.faces_in(space.mesh, on), surfaces.faces_in(space.mesh, to)
    if faces[0] is not None and faces[1] is not None:
        if not (meets.all() and len(np.unique(nearest)) == len(other)):
            return _averaged(space, faces[0], faces[1], shift, label)
    elif not meets.all():
        return _embedded(space, own, to, shift, label)
    return Pairing(own, picking(own, size), picking(other[nearest], size))


def _embedded(space: Space, sites: np.ndarray, to: Any, shift: np.ndarray, label: str) -> Pairing:
    mesh, size = space.mesh, len(space.positions)
    try:
        blocks = surfaces.faces_in(mesh, to) or mesh.select(to).cells
        numbers, xi = Locator(mesh.points, blocks).search(space.positions[sites] - shift)
    except (TypeError, ValueError):  # loose nodes, with nothing between them
        raise ValueError(f"{label}: the nodes of the two sides do not coincide") from None
    if (numbers < 0).any():
        raise ValueError(f"{label}: the nodes {listing(sites[numbers < 0].tolist())} meet nothing")
    _check_interpolated(space, label)
    other = sparse.csr_array((size, size))
    for (name, cells), start in zip(blocks.items(), starts(blocks).values()):
        here = np.flatnonzero((start <= numbers) & (numbers < start + len(cells)))
        hosts = space.sites(cell(name), cells[numbers[here] - start], add=False)
        N = space.field.basis(cell(name)).tabulate(xi[here], 0)[0]
        other += surfaces.summed(sites[here, None], hosts, N[:, None], size)
    return Pairing(sites, picking(sites, size), other[sites])


def _check_interpolated(space: Space, label: str) -> None:
    if space.field.shape is not None:
        raise ValueError(f"{label}: a field with its own shape functions needs matching nodes")


def _averaged(space: Space, on: Blocks, to: Blocks, shift: np.ndarray, label: str) -> Pairing:
    """The mortar method with dual test functions, so that each row holds few of its own side."""
    _check_interpolated(space, label)
    size, points = len(space.positions), space.mesh.points
    own, other, links = (sparse.csr_array((size, size)) for _ in range(3))
    for faces in surfaces.each(on, points):
        basis, discs = space.field.basis(faces.kind), search.outline(faces)
        sites = space.sites(faces.kind, faces.nodes, add=False)
        mass, pieces = np.zeros((len(sites), *[len(basis.nodes)] * 2)), []
        for hosts in surfaces.each(to, points + shift):
            pairs = _touching(discs, search.outline(hosts), space.mesh.dim == points.shape[1])
            bases = basis, basis, space.field.basis(hosts.kind)
            found = overlaps(faces, discs, hosts, pairs, bases, extra_degree=8)
            np.add.at(mass, found.own, found.with_own)
            pieces.append((found, space.sites(hosts.kind, hosts.nodes, add=False)))
        covered = mass.sum(axis=(1, 2)) > _LEAST_COVER * faces.areas(basis).sum(axis=1)
        blend = surfaces.blending(faces.kind, basis)
        target = (mass.sum(axis=1) @ blend)[covered, :, None] * np.linalg.inv(blend)
        duals = np.zeros_like(mass)
        duals[covered] = target @ np.linalg.inv(mass[covered])
        own += surfaces.summed(sites[covered], sites[covered], target, size)
        links += surfaces.summed(sites[covered], sites[covered], np.ones(1), size)
        for found, host_sites in pieces:
            tiles = duals[found.own] @ found.with_other
            other += surfaces.summed(sites[found.own], host_sites[found.other], tiles, size)
    tied = np.flatnonzero(np.diff(links.indptr))
    if not len(tied):
        raise ValueError(f"{label}: the two surfaces do not lie against each other")
    return Pairing(tied, own[tied], other[tied], links[tied][:, tied].sign())


def _touching(own: search.Outline, other: search.Outline, solid: bool) -> tuple[Any, Any]:
    """Pairs that are closer than two meshes of one curved surface can be apart."""
    i, j = search.near(own.centres, own.radii, other)
    cosines = -np.einsum("is,is->i", own.normals[i], other.normals[j])
    gaps = np.einsum("is,is->i", own.centres[i] - other.centres[j], other.normals[j])
    faces = (cosines if solid else abs(cosines)) > 0.7
    close = faces & (abs(gaps) < 0.5 * np.maximum(own.radii[i], other.radii[j]))
    return i[close], j[close]
