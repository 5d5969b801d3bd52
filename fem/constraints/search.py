"""Which faces of two surfaces lie opposite each other, in time that grows as n log n."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from fem.constraints.surfaces import Faces, unit

LEAST_COSINE = 0.2  # faces at a steeper angle do not face each other
_NEAREST = 4


class Outline(NamedTuple):
    """Each face as a disc."""

    centres: np.ndarray
    normals: np.ndarray
    radii: np.ndarray


def outline(faces: Faces) -> Outline:
    centres = faces.kind.basis.tabulate(faces.middle, 0)[0][0] @ faces.x
    radii = np.linalg.norm(faces.x - centres[:, None], axis=2).max(axis=1)
    return Outline(centres, unit(faces.normals(faces.middle)[:, 0]), radii)


def near(points: np.ndarray, radii: np.ndarray, other: Outline) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of a ball and a face that may meet. One tree for each size serves graded meshes."""
    from scipy.spatial import KDTree

    sizes = np.floor(np.log2(other.radii / other.radii.min()))
    balls, faces = [], []
    for size in np.unique(sizes):
        members = np.flatnonzero(sizes == size)
        tree = KDTree(other.centres[members])
        found = tree.query_ball_point(points, radii + other.radii[members].max())
        balls.append(np.repeat(np.arange(len(points)), np.fromiter(map(len, found), np.intp)))
        faces.append(members[np.fromiter(chain.from_iterable(found), np.intp)])
    i, j = np.concatenate(balls), np.concatenate(faces)
    meet = np.linalg.norm(points[i] - other.centres[j], axis=1) <= radii[i] + other.radii[j]
    return i[meet], j[meet]


def opposite(own: Outline, other: Outline) -> tuple[np.ndarray, ...]:
    """Pairs that may touch soon, or have passed through each other, however far.

    The nearest face of the other surface says how far along its normal each face should look.
    """
    from scipy.spatial import KDTree

    ranks = np.arange(1, min(_NEAREST, len(other.radii)) + 1)
    distances, nearest = KDTree(other.centres).query(own.centres, ranks)
    cosines = -np.einsum("is,iks->ik", own.normals, other.normals[nearest])
    reach = distances[:, :1] + own.radii[:, None] + other.radii[nearest]
    facing = (cosines > LEAST_COSINE) & (distances <= reach)
    faces, rank = np.arange(len(nearest)), facing.argmax(axis=1)
    best, cosine = nearest[faces, rank], cosines[faces, rank].clip(LEAST_COSINE)
    gaps = np.einsum("is,is->i", own.centres - other.centres[best], other.normals[best]) / cosine
    gaps[~facing.any(axis=1)] = 0
    # Of those that are far apart only the closest matter, for a body that has yet to land.
    closest = gaps[gaps > 0].min(initial=np.inf)
    faces = np.flatnonzero(gaps <= closest + 4 * (own.radii + other.radii[best]))
    targets = own.centres + gaps[:, None] * own.normals
    radii = own.radii / np.where(facing.any(axis=1), cosine, 1) + np.minimum(abs(gaps), own.radii)
    i, j = near(targets[faces], 1.1 * radii[faces], other)
    return _facing(own, other, faces[i], j)


def _facing(own: Outline, other: Outline, i: np.ndarray, j: np.ndarray) -> tuple[np.ndarray, ...]:
    """Of these pairs, those that face each other, and not through the back of a thin body."""
    cosines = -np.einsum("is,is->i", own.normals[i], other.normals[j])
    steps = own.centres[i] - other.centres[j]
    gaps = np.einsum("is,is->i", steps, other.normals[j]) / np.where(cosines, cosines, 1)
    aside = np.linalg.norm(steps + gaps[:, None] * own.normals[i], axis=1)
    is_back = (cosines < -0.9) & (gaps <= 0) & (aside < own.radii[i] + other.radii[j])
    backs = np.full(len(own.radii), -np.inf)
    np.maximum.at(backs, i[is_back], gaps[is_back])
    kept = (cosines > LEAST_COSINE) & (gaps > backs[i])
    return i[kept], j[kept]
