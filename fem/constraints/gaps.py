"""The gaps of a surface to an obstacle or to another surface, with their derivatives.

Each is the term `-force * gap`. Its residual in the forces is the gap, and its tangent holds the
gap's slopes and the stiffness that comes from turning normals.
"""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fem.assembly import binding
from fem.assembly.assembler import Assembler
from fem.assembly.frame import Frame
from fem.assembly.spaces import Space
from fem.assembly.topology import Topology
from fem.assembly.unknowns import Unknowns
from fem.basis import lagrange
from fem.constraints import search, surfaces
from fem.constraints.elimination import picking
from fem.constraints.mortar import Overlaps, overlaps
from fem.constraints.multipliers import apart, derivatives
from fem.fields import Field
from fem.mesh.regions import Blocks, nodes_in
from fem.terms.definition import Definition, arguments_of, describe
from fem.terms.parameters import parameter, per_cell

_FULL_COSINE = 0.5  # steeper pairs fade out, so that no force jumps as a face turns away
_LEAST_COVER = 1e-3, 1e-6  # of a node's area, to come into contact and to stay in it


class Gaps(NamedTuple):
    """A row for each node of the surface. One that faces nothing has an infinite gap."""

    values: np.ndarray
    slopes: sparse.csr_array
    """Their derivatives in the model's unknowns."""
    stiffness: sparse.csr_array
    """Minus the forces times their second derivatives."""


class Contact:
    """What both kinds share: a surface, and terms in a displacement `u` and nodal forces."""

    penalty: float
    """The augmentation, as a multiple of the stiffness behind each node."""

    def __init__(self, label: str, space: Space, nodes: np.ndarray, blocks: Blocks) -> None:
        self.label, self.field, self.nodes, self.blocks = label, space.name, nodes, blocks
        self.mesh, size = space.mesh, space.field.components
        self._spaces = {x: Space(self.mesh, x, Field(n)) for x, n in (("u", size), ("force", 1))}
        radii = [search.outline(faces).radii for faces in surfaces.each(blocks, self.mesh.points)]
        extent = np.ptp(self.mesh.points, axis=0).max()
        self.face_size = float(2 * np.concatenate(radii).mean() if radii else extent / 20)

    def gaps(self, unknowns: Unknowns, frame: Frame, forces: np.ndarray) -> Gaps:
        raise NotImplementedError

    def pressures(self, frame: Frame, forces: np.ndarray, widths: np.ndarray) -> np.ndarray:
        """At every node of the mesh, from the sizes of the forces at `nodes`.

        `widths` are those of a 2-D model across its plane, by mesh node.
        """
        raise NotImplementedError

    def retrace(self) -> None:
        """Follow any change to a user's function."""

    @property
    def touched(self) -> np.ndarray:
        """Every node that may feel a force."""
        return self.nodes

    def _assembler(self, definition: Definition, cells: np.ndarray, **given: Any) -> Assembler:
        part = binding.Part(None, cells.astype(np.int32), np.arange(len(cells)), False)
        parameters = {name: parameter(name, value) for name, value in given.items()}
        block = binding.bind(self.label, self._spaces, definition, part, parameters, None)
        return Assembler(block, True)

    def _measured(self, system: Any, unknowns: Unknowns, frame: Frame, forces: np.ndarray) -> Gaps:
        values = {"u": frame.values[self.field], "force": self._at_nodes(forces)[:, None]}
        found = derivatives(system, Frame(values, values, frame.t))
        own = found.by_site("force")[self.nodes]
        moves = found.by_site("u").T @ picking(unknowns.rows(self.field).ravel(), unknowns.size)
        columns = found.matrix @ moves
        return Gaps(-own @ found.forces, -own @ columns, sparse.csr_array(moves.T @ columns))

    def _at_nodes(self, values: np.ndarray) -> np.ndarray:
        spread = np.zeros(len(self.mesh.points))
        spread[self.nodes] = values
        return spread

    def _faces(self, blocks: Blocks, frame: Frame) -> Iterator[surfaces.Faces]:
        return surfaces.each(blocks, self.mesh.points + frame.values[self.field])


def obstacle_term(X: Any, u: Any, force: Any, t: Any, distance: Any, moves: bool) -> Any:
    x = X[0] + u[0]
    return -force[0] * np.sum(distance(x, t) if moves else distance(x))


class RigidContact(Contact):
    """No node passes into the region where a signed distance is negative."""

    penalty = 1e3

    def __init__(
        self, label: str, space: Space, nodes: np.ndarray, blocks: Blocks, distance: Callable
    ) -> None:
        super().__init__(label, space, nodes, blocks)
        arguments = arguments_of(distance)
        if not arguments.names or len(arguments.required) > 2:
            raise TypeError(f"the distance of {label} must take a position, as (x) or (x, t)")
        moves = len(arguments.required) == 2 or arguments.names[1:2] == ["t"]
        with np.errstate(all="ignore"):
            sample = distance(self.mesh.points[nodes[0]].copy(), *[0.0] * moves)
        if np.size(sample) != 1 or isinstance(sample, bool | np.bool_ | None):
            raise TypeError(
                f"the function {describe(distance)} of {label} must return one signed distance, not"
                f" {sample}; to pick the other surface by a predicate, use fem.faces(...)"
            )
        definition = Definition(obstacle_term, per_element=True)
        term = self._assembler(definition, nodes[:, None], distance=distance, moves=moves)
        self._system = apart(self._spaces, [term])
        size = len(self.mesh.points)
        total, counts = sparse.csr_array((size, size)), np.zeros(size)
        for faces in surfaces.each(blocks, self.mesh.points):
            tile = np.linalg.inv(surfaces.blending(faces.kind, faces.kind.basis)).round(14)
            total += surfaces.summed(faces.nodes, faces.nodes, tile, size)
            np.add.at(counts, faces.nodes, 1)
        total += sparse.diags_array(1.0 * (counts == 0))
        self._blend = (sparse.diags_array(1 / counts.clip(1)) @ total)[nodes][:, nodes]
        """Combines nodal gaps into those whose forces are all positive under a pressure."""

    def retrace(self) -> None:
        self._system.retrace()

    def gaps(self, unknowns: Unknowns, frame: Frame, forces: np.ndarray) -> Gaps:
        found = self._measured(self._system, unknowns, frame, self._blend.T @ forces)
        return Gaps(self._blend @ found.values, self._blend @ found.slopes, found.stiffness)

    def pressures(self, frame: Frame, forces: np.ndarray, widths: np.ndarray) -> np.ndarray:
        areas = np.zeros(len(self.mesh.points))
        for faces in self._faces(self.blocks, frame):
            basis = faces.kind.basis
            shares = faces.areas(basis, widths) @ surfaces.blending(faces.kind, basis)
            np.add.at(areas, faces.nodes, shares)
        pressures = self._at_nodes(forces / np.where(areas > 0, areas, np.nan)[self.nodes])
        if (lines := self.blocks.get("line3")) is not None:  # on an axis, an end has no area
            face, end = np.nonzero(areas[lines[:, :2]] < 0.02 * areas[lines[:, 2:]])
            pressures[lines[face, end]] = pressures[lines[face, 2]]
        return pressures


def pair_term(X: Any, u: Any, force: Any, weights: Any, slopes: Any, bend: Any, start: Any) -> Any:
    """Two faces: `weights` average the step from the other face to this one, over their overlap.

    The other surface curves away from a slip, which is zero now, and so adds only stiffness.
    """
    x = (X - X[0]) + (u - u[0])
    normal = surfaces.normal_of(slopes @ x[-slopes.shape[1] :])
    steps, shares = weights @ x, np.sum(weights[:, : -slopes.shape[1]], axis=1)
    slip = np.sum(steps, axis=0) - start
    return -force @ (steps @ normal / np.linalg.norm(normal) + shares * (slip @ bend @ slip) / 2)


class Pairs(NamedTuple):
    own: surfaces.Faces
    other: surfaces.Faces
    overlaps: Overlaps
    curvatures: np.ndarray
    """Of all the other faces."""


class SurfaceContact(Contact):
    """The mortar method: at each corner node, the mean gap under its linear shape function.

    The faces are searched and cut against each other anew in every frame.
    """

    penalty = 1e4

    def __init__(self, label: str, space: Space, blocks: Blocks, against: Blocks) -> None:
        corners = [
            faces.nodes[:, : faces.kind.corners]
            for faces in surfaces.each(blocks, space.mesh.points)
        ]
        super().__init__(label, space, nodes_in(corners), blocks)
        self._against, self._terms = against, dict[tuple[str, str], Assembler]()

    @property
    def touched(self) -> np.ndarray:
        return nodes_in([*self.blocks.values(), *self._against.values()])

    def gaps(self, unknowns: Unknowns, frame: Frame, forces: np.ndarray) -> Gaps:
        pairs, covered, whole = self._search(frame)
        least = np.where(forces > 0, _LEAST_COVER[1], _LEAST_COVER[0])
        faces = covered[self.nodes] > least * whole[self.nodes]
        if not faces.any():
            size, count = unknowns.size, len(faces)
            return Gaps(
                np.full(count, np.inf),
                sparse.csr_array((count, size)),
                sparse.csr_array((size, size)),
            )
        shares = self._at_nodes(faces / np.where(faces, covered[self.nodes], 1))
        system = apart(self._spaces, [self._term(some, shares) for some in pairs])
        found = self._measured(system, unknowns, frame, forces)
        return found._replace(values=np.where(faces, found.values, np.inf))

    def _search(self, frame: Frame) -> tuple[list[Pairs], np.ndarray, np.ndarray]:
        """The overlaps, each node's area in them, and its whole area."""
        others = list(self._faces(self._against, frame))
        discs = search.Outline(*map(np.concatenate, zip(*map(search.outline, others))))
        curvatures = surfaces.curvatures(others, len(self.mesh.points))
        ends = np.cumsum([0, *(len(other.nodes) for other in others)])
        pairs, (covered, whole) = [], np.zeros((2, len(self.mesh.points)))
        for own in self._faces(self.blocks, frame):
            test, corners = lagrange(own.kind.shape, 1), own.nodes[:, : own.kind.corners]
            np.add.at(whole, corners, own.areas(test))
            outline = search.outline(own)
            i, j = search.opposite(outline, discs)
            cosines = -np.sum(outline.normals[i] * discs.normals[j], axis=1)
            for other, bends, start, stop in zip(others, curvatures, ends, ends[1:]):
                here = (start <= j) & (j < stop)
                bases = test, own.kind.basis, other.kind.basis
                fade = np.interp(cosines[here], [search.LEAST_COSINE, _FULL_COSINE], [0, 1])
                found = overlaps(own, outline, other, (i[here], j[here] - start), bases, 1, fade)
                np.add.at(covered, corners[found.own], found.with_own.sum(axis=2))
                pairs += [Pairs(own, other, found, bends)] * bool(len(found.own))
        return pairs, covered, whole

    def _term(self, pairs: Pairs, shares: np.ndarray) -> Assembler:
        """The term that was traced for these two types of face, on the present pairs."""
        own, other, found, curvatures = pairs
        cells = np.hstack([own.nodes[found.own], other.nodes[found.other]]).astype(np.int32)
        corners = cells[:, : own.kind.corners]
        weights = np.concatenate([found.with_own, -found.with_other], axis=2)
        weights *= shares[corners][:, :, None]
        x = np.concatenate([own.x[found.own], other.x[found.other]], axis=1)
        totals = weights[:, :, : own.x.shape[1]].sum(axis=(1, 2))
        data = {
            "weights": weights,
            "bend": curvatures[found.other] / np.maximum(totals, 1e-30)[:, None, None] ** 2,
            "start": (weights @ (x - x[:, :1])).sum(axis=1),
            "slopes": np.ascontiguousarray(other.kind.basis.tabulate(found.middles)[1].mT),
        }
        kinds = own.kind.name, other.kind.name
        if kinds not in self._terms:
            definition = Definition(
                pair_term, per_element=True, nodes={"force": tuple(range(own.kind.corners))}
            )
            first = {name: per_cell(rows[:1]) for name, rows in data.items()}
            self._terms[kinds] = self._assembler(definition, cells[:1], **first)
        term = copy.copy(self._terms[kinds])
        topology = Topology(
            self.mesh.points, None, cells, {"u": cells, "force": corners}, ("u", "force")
        )
        term.block = replace(term.block, topology=topology, numbers=found.own, data=data)
        return term

    def pressures(self, frame: Frame, forces: np.ndarray, widths: np.ndarray) -> np.ndarray:
        covered = (self._search(frame)[1] * widths)[self.nodes]
        pressures = self._at_nodes(forces / np.where(covered > 0, covered, np.inf))
        for faces in self._faces(self.blocks, frame):
            ends = faces.nodes[:, :2]  # on an axis, one has no width
            face, end = np.nonzero(widths[ends] < 0.02 * widths[ends[:, ::-1]])
            pressures[ends[face, end]] = pressures[ends[face, 1 - end]]
            between = lagrange(faces.kind.shape, 1).tabulate(faces.kind.nodes, 0)[0]
            pressures[faces.nodes] = pressures[faces.nodes[:, : faces.kind.corners]] @ between.T
        return pressures
