"""Frictionless contact by an augmented Lagrangian, whose multipliers follow every Newton step.

With the multipliers' update taken from the linearised gaps, a step is one of Newton's method on
forces and displacements together, so there is no outer loop, and the penalty leaves no error.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fem.assembly.frame import Frame, History
from fem.assembly.unknowns import Unknowns
from fem.constraints.gaps import Contact, Gaps
from fem.constraints.multipliers import CONTACT
from fem.errors import SupportError
from fem.mesh.checks import listing

FAR = 0.02  # of a face; with gaps so wrong, the stiffness of turning normals leads Newton astray
_ROUNDING = 2e-15, 1e-11  # of positions and of displacements: gaps that are none


class ContactResult(NamedTuple):
    """`pressure` and `gap` have a value for each node of the mesh."""

    force: np.ndarray
    """The total on the surface."""
    pressure: np.ndarray
    """On the deformed area; zero off the surface."""
    gap: np.ndarray
    """NaN where none is measured, and infinite where a node faces nothing near."""


def multipliers(name: str, contact: Contact, history: History) -> np.ndarray:
    kept = history.get((name, CONTACT), {}).get("force")
    fits = kept is not None and kept.shape == contact.nodes.shape
    return kept if kept is not None and fits else np.zeros(len(contact.nodes))


def result(
    name: str,
    contact: Contact,
    unknowns: Unknowns,
    frame: Frame,
    history: History,
    widths: np.ndarray,
) -> ContactResult:
    forces = multipliers(name, contact, history)
    gaps, rows = contact.gaps(unknowns, frame, forces), unknowns.rows(contact.field)
    own = rows[np.unique(np.concatenate([contact.nodes, *map(np.ravel, contact.blocks.values())]))]
    # The summed slopes are a normal, whose length is that of the distance's gradient.
    normals = np.stack([gaps.slopes[:, column].sum(axis=1) for column in own.T], axis=1)
    gap = np.full(len(contact.mesh.points), np.nan)
    gap[contact.nodes] = gaps.values
    pressure = contact.pressures(frame, forces * np.linalg.norm(normals, axis=1), widths)
    return ContactResult(forces @ normals, pressure, gap)


def check_nodes(contact: Contact, unknowns: Unknowns) -> None:
    idle = contact.touched[unknowns.first_rows[contact.field][contact.touched] < 0]
    if len(idle):
        raise SupportError(
            f"{contact.label} acts on the nodes {listing(idle.tolist())}, where no term uses the"
            " field; for a rigid body, give a signed distance, or give it a term and fix it"
        )


def _measured(contact: Contact, unknowns: Unknowns, frame: Frame, forces: np.ndarray) -> Gaps:
    gaps = contact.gaps(unknowns, frame, forces.clip(0))
    sizes = [
        abs(x).max() for x in (contact.mesh.points[contact.nodes], frame.values[contact.field])
    ]
    steepness = abs(gaps.slopes).sum(axis=1)
    gaps.values[abs(gaps.values) <= np.dot(_ROUNDING, sizes) * steepness] = 0
    errors = abs(np.where(forces > 0, gaps.values, gaps.values.clip(max=0)))
    is_far = (errors > FAR * contact.face_size * steepness).any()
    return gaps._replace(stiffness=0 * gaps.stiffness) if is_far else gaps


class Touch:
    """All of a model's contacts in one frame, with a row for each node of each."""

    def __init__(
        self,
        contacts: Mapping[str, Contact],
        unknowns: Unknowns,
        frame: Frame,
        motions: sparse.csr_array,
        compliance: np.ndarray,
    ) -> None:
        """`motions` are those that are free, and `compliance` is that of each."""
        self._contacts, self._ends = contacts, np.cumsum([len(c.nodes) for c in contacts.values()])
        earlier = [multipliers(name, contact, frame.history) for name, contact in contacts.items()]
        found = [_measured(c, unknowns, frame, f) for c, f in zip(contacts.values(), earlier)]
        self.gaps = np.concatenate([gaps.values for gaps in found])
        self.slopes = sparse.vstack([gaps.slopes for gaps in found], format="csr")
        self.turning = sum((gaps.stiffness for gaps in found[1:]), found[0].stiffness)
        self._multipliers = np.concatenate(earlier)

        squares = (self.slopes @ motions).power(2)
        self.is_movable = squares.sum(axis=1) > 1e-10 * self.slopes.power(2).sum(axis=1)
        self.is_movable &= np.isfinite(self.gaps)
        stiffness = 1 / np.where(self.is_movable, squares @ compliance, np.inf)
        factors = np.concatenate([np.full(len(c.nodes), c.penalty) for c in contacts.values()])
        self.penalties, gaps_now = factors * stiffness, np.where(self.is_movable, self.gaps, 0)
        # The penalty would let the slightest curvature open a node that is pressed hard.
        self.active = self.is_movable & (self._multipliers >= stiffness * gaps_now)
        self._forces = self.active * (self._multipliers - self.penalties * gaps_now)
        self.aim: np.ndarray | None = None
        """The multipliers for the end of the next step, if they are known better."""

    @property
    def forces(self) -> np.ndarray:
        """What contact adds to the residual."""
        return -(self.slopes.T @ self._forces)

    @property
    def carried(self) -> np.ndarray:
        """The same without the penalty, which gives the scale of the true forces."""
        return -(self.slopes.T @ (self.active * self._multipliers))

    def stiffness(self) -> sparse.csr_array:
        rows = self.slopes[np.flatnonzero(self.active)]
        return self.turning + rows.T @ sparse.diags_array(self.penalties[self.active]) @ rows

    def history(self) -> History:
        return self._by_name(self._forces.clip(0))

    def after(self, step: np.ndarray) -> np.ndarray:
        """The multipliers at the end of a step."""
        return self.active * (self._forces - self.penalties * (self.slopes @ step))

    def history_after(self, step: np.ndarray, length: float) -> History:
        """The multipliers after this fraction of a step."""
        full = self.after(step) if self.aim is None else self.aim
        return self._by_name(self._multipliers + length * (full - self._multipliers))

    def each(self) -> Iterator[tuple[Contact, np.ndarray]]:
        """Every contact, with its active nodes."""
        return zip(self._contacts.values(), np.split(self.active, self._ends[:-1]))

    def check(self) -> None:
        """Raise if nodes that nothing can push out lie inside."""
        depths = -np.where(self.is_movable, 0, self.gaps)
        parts = (np.split(x, self._ends[:-1]) for x in (depths, abs(self.slopes).sum(axis=1)))
        for contact, depth, steepness in zip(self._contacts.values(), *parts):
            if (inside := depth > FAR * contact.face_size * steepness).any():
                raise SupportError(
                    f"{contact.label} cannot push out the nodes"
                    f" {listing(contact.nodes[inside].tolist())}: supports hold them inside, or the"
                    " distance has no slope there. Leave them out of on="
                )

    def _by_name(self, forces: np.ndarray) -> History:
        parts = np.split(forces, self._ends[:-1])
        return {(name, CONTACT): {"force": part} for name, part in zip(self._contacts, parts)}
