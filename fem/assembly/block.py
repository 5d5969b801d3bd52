"""A term bound to elements of one type, and the arrays that it reads there."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fem.assembly.frame import Frame
from fem.assembly.topology import Topology, same_array
from fem.mesh import Mesh
from fem.terms.local import INTERNAL, Local, key, load_rule
from fem.terms.parameters import with_integers


@dataclass(frozen=True, eq=False)
class Block:
    name: str
    """The name of the model's entry."""
    mesh: Mesh
    local: Local
    topology: Topology
    numbers: np.ndarray
    """What users call the elements: the mesh's cell numbers, or places in their selection."""
    on_mesh_cells: bool
    data: Mapping[str, np.ndarray]
    """The reads that never change, and the history's initial values."""
    tracked: Mapping[str, Any]
    """The `fado` values behind those of `data` that were given as such."""

    @property
    def key(self) -> tuple[str, str]:
        return self.name, self.topology.cell.name if self.topology.cell else ""

    @property
    def has_memory(self) -> bool:
        return bool(self.local.definition.history or self.local.internal_size)

    def with_integers(self) -> "Block":
        parameters = with_integers(self.local.parameters)
        return replace(self, local=replace(self.local, parameters=parameters))

    def initial_history(self) -> dict[str, np.ndarray]:
        local, count = self.local, len(self.topology)
        history = {}
        for name, initial in local.definition.history.items():
            rows = self.data.get(key(name, "initial"), initial[None])[:, None]
            history[name] = np.broadcast_to(rows, (count, local.points, *initial.shape)).copy()
        if local.internal_size:
            history[INTERNAL] = np.tile(local.initial_internal, (count, 1))
        return history

    def can_continue(self, other: "Block") -> bool:
        """Whether `other`'s history means the same here."""

        def outline(local: Local) -> Any:
            shapes = {name: initial.shape for name, initial in local.definition.history.items()}
            return local.points, local.internal_size, shapes

        same_cells = same_array(self.topology.cells, other.topology.cells)
        return same_cells and outline(self.local) == outline(other.local)

    def arrays(self, frame: Frame, more: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The array behind each read but the test functions, checked for size."""
        local = self.local
        rate = 1.0 if local.definition.kind == "kinetic" else frame.rate
        arrays = {"t": np.array(frame.t), "dt": np.array(frame.dt), "step rate": np.array(rate)}
        arrays["load rule"] = load_rule(frame.held_load)
        arrays |= {"X": self.mesh.points, "nodal_X": self.mesh.points, **local.rule_data}
        arrays |= {**self.data, **more}
        for name in local.columns:
            use, now = local.uses[name], frame.values[name]
            for variant in use.variants:
                if variant == "dot":
                    rates = frame.rates.get(name)
                    arrays[key(name, variant)] = np.zeros_like(now) if rates is None else rates
                elif variant != "test":
                    arrays[key(name, variant)] = use.field.lift(frame.old[name] if variant else now)
        return {x: self._checked(x, arrays[x]) for x in local.reads if not x.startswith("test ")}

    def _checked(self, name: str, array: np.ndarray) -> np.ndarray:
        read, count = self.local.reads[name], len(self.topology)
        if read.columns:
            enough = self.topology.site_bound(read.columns)
            fits = len(array) >= enough and array.size == len(array) * read.shape[-1]
        else:
            rows = {"uniform": 1, "rule": self.local.points, "point": count * self.local.points}
            fits = array.size == rows.get(read.layout, count) * math.prod(read.shape)
        if not fits:
            raise ValueError(f"{name!r} has the shape {array.shape}, which does not fit this model")
        return np.asarray(array, float, order="C")

    def element_data(self, arrays: Mapping[str, np.ndarray], element: int) -> dict[str, Any]:
        """One element's share of `arrays`."""
        sites, data = self.topology.row(element), {}
        for name, array in arrays.items():
            read = self.local.reads[name]
            if read.columns:
                data[name] = array[sites[read.columns]].reshape(len(read.columns), -1)
            else:
                data[name] = array if read.layout in ("uniform", "rule") else array[element]
        return data

    def describe(self, element: int) -> str:
        """An element, for a message."""
        nodes, number = self.topology.cells[element], self.numbers[element]
        labels = self.mesh.cell_labels if self.on_mesh_cells else None
        label = "" if labels is None else f"{labels[number]} in the file; "
        centre = ", ".join(f"{x:g}" for x in self.mesh.points[nodes].mean(axis=0))
        return f"element {number} ({label}nodes {nodes[:8].tolist()}, around ({centre}))"
