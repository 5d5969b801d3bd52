"""The mesh: points, cells and named sets."""

import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from fado.core import holds_values
from fem.basis import cell
from fem.mesh import checks, geometry, topology
from fem.mesh.checks import frozen
from fem.mesh.labels import Labels
from fem.mesh.locate import Locator
from fem.mesh.moving import as_given
from fem.mesh.orders import change_order, spread_nodes
from fem.mesh.regions import Fixed, Group, Region, Selector, Sets, join, nodes_in, of_dim, starts
from fem.mesh.selection import Selections
from fem.tracking import either, split


class Mesh(Selections):
    """An immutable mesh, from `points` (nodes, space) and `cells` {type: connectivity}.

    `.cells` keeps the types of the highest dimension, numbered block after block; the others are
    in `.lower`, and can be selected by their type's name. Each of `sets` is node indices, a mask,
    {type: connectivity}, a predicate (for nodes), `faces(p)`, `edges(p)`, `cells(p)` or a `Group`.
    Inverted cells are turned, and tangled ones refused. From a file come its own
    `node_labels` and `cell_labels`, and its `element_types`, as {name: cell numbers}.
    """

    tangled: np.ndarray  # numbers of the curved cells from a file that fold over near an edge
    node_labels: Labels | None
    cell_labels: Labels | None
    tracked_points: Any = None  # the `fado` value of which `points` holds the numbers

    def __new__(cls, points: Any = None, *args: Any, **options: Any) -> Any:
        if not holds_values(points) or (given := split(points))[1] is None:
            return super().__new__(cls)
        mesh = cls(given[0], *args, **options)
        vars(mesh)["tracked_points"] = np.reshape(given[1], mesh.points.shape)
        return as_given(mesh)

    def __init__(
        self,
        points: Any,
        cells: Mapping[str, Any],
        sets: Mapping[str, Any] | None = None,
        *,
        node_labels: Any = None,
        cell_labels: Any = None,
        element_types: Mapping[str, np.ndarray] | None = None,
        _tangled: Any = None,  # given by a maker that has checked the Jacobians
        _lenient: bool = False,
    ):
        points = checks.checked_points(split(points)[0])
        blocks = checks.checked_blocks(cells, points)
        if not blocks:
            raise ValueError("a mesh needs at least one cell")
        dim = max(cell(name).dim for name in blocks)
        own = of_dim(blocks, dim)
        cell_labels = _checked_labels(cell_labels, sum(map(len, own.values())), "cell")
        if _tangled is None:
            _tangled = checks.turn_upright(points, own, cell_labels, _lenient)
        self.__dict__.update(
            points=points,
            dim=dim,
            tangled=frozen(np.array(_tangled, dtype=np.intp)),
            cells=Fixed({name: frozen(rows) for name, rows in own.items()}),
            lower=Fixed({name: frozen(rows) for name, rows in blocks.items() if name not in own}),
            sets=Sets(),
            element_types=Fixed(element_types or {}),
            node_labels=_checked_labels(node_labels, len(points), "node"),
            cell_labels=cell_labels,
        )
        for name, given in (sets or {}).items():
            group = checks.checked_group(name, self._resolve(given), points, own)
            dict.__setitem__(self.sets, str(name), group)  # later sets may refer to it

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("a mesh cannot be changed; make a new one with fem.Mesh(...)")

    def __repr__(self) -> str:
        blocks = ", ".join(f"{len(rows):,} {name}" for name, rows in self.cells.items())
        quality = self.quality()
        sets = f"; sets {checks.listing(list(self.sets), 12)}" if self.sets else ""
        if len(self.tangled):
            sets = f"; tangled {checks.name_cells(self.tangled, self.cell_labels)}{sets}"
        return (
            f"<Mesh in {self.points.shape[1]}-D: {len(self.points):,} nodes, {blocks}; quality"
            f" {quality.min():.2f} at worst, {np.median(quality):.2f} median{sets}>"
        )

    def warn_if_tangled(self, region: Region) -> None:
        """Name the folded cells in a region that is about to be integrated over."""
        if len(self.tangled) and region.numbers:
            folded = np.intersect1d(self.tangled, np.concatenate(list(region.numbers.values())))
            if len(folded):
                warnings.warn(
                    f"the Jacobian changes sign in {checks.name_cells(folded, self.cell_labels)},"
                    " so stresses there mean little; fem.untangle(mesh) straightens those cells",
                    stacklevel=3,
                )

    def measure(self, on: Any = None) -> float:
        """The volume, area or length of the mesh or of a selection."""
        blocks = self.select(on).cells.items()
        return float(sum(geometry.measures(self.points, *block).sum() for block in blocks))

    def quality(self) -> np.ndarray:
        """For each cell, 1 for a regular shape, falling to 0 as it flattens or skews."""
        blocks = self.cells.items()
        return np.concatenate([geometry.qualities(self.points, *block) for block in blocks])

    def locate(self, points: Any) -> tuple[np.ndarray, np.ndarray]:
        """The cell number and the reference coordinates of each point, (p,) and (p, dim)."""
        space = self.points.shape[1]
        points = np.asarray(points, dtype=float)
        points = points.reshape(-1, 1) if space == 1 and points.ndim < 2 else np.atleast_2d(points)
        if points.ndim != 2 or points.shape[1] != space or not np.isfinite(points).all():
            raise ValueError(f"a point in this mesh is {space} finite coordinates, not {points[0]}")
        numbers, xi = self._locator.search(points)
        if (numbers < 0).any():
            outside = checks.listing(points[numbers < 0].tolist(), 3)
            raise ValueError(f"the point {outside} is outside the mesh. {self._extent()}")
        return numbers, xi

    def with_sets(self, sets: Mapping[str, Any] | None = None, **more: Any) -> "Mesh":
        """The same mesh with further sets, given as to `Mesh`."""
        return self._with(self.points, {**self.sets, **(sets or {}), **more}, self.tangled)

    def with_points(self, points: Any) -> "Mesh":
        """The same cells and sets on moved nodes. A move that folds the mesh over is an error."""
        numbers, tracked = split(points)
        points = checks.checked_points(numbers)
        if len(points) != len(self.points):
            raise ValueError(f"the mesh has {len(self.points)} nodes, not {len(points)}")
        moved = self._with(either(tracked, points), self.sets, None)
        turned = [(moved.cells[name] != rows).any(axis=1) for name, rows in self.cells.items()]
        flipped = np.concatenate(turned)
        if flipped.any() and not flipped.all() and self.points.shape[1] == self.dim:
            fewer = np.flatnonzero(flipped == (flipped.mean() <= 0.5))
            raise ValueError(f"the move folds the mesh over: cell {checks.listing(fewer)} inverted")
        return moved

    def _with(self, points: np.ndarray, sets: Mapping[str, Any], tangled: Any) -> "Mesh":
        return Mesh(
            points,
            {**self.cells, **self.lower},
            sets,
            node_labels=self.node_labels,
            cell_labels=self.cell_labels,
            element_types=self.element_types,
            _tangled=tangled,
            _lenient=bool(len(self.tangled)),
        )

    def with_order(self, order: int, serendipity: bool = False) -> "Mesh":
        """The same cells with order 1 or 2. Nodes keep their numbers, and sets are carried over."""
        every = [self.cells, self.lower, *(group.lower for group in self.sets.values())]
        points, (own, lower, *parts) = change_order(self.points, every, order, serendipity)
        cells = join(own)
        # Blocks that become one type are joined, which may renumber their cells.
        free, moved = starts(cells), []
        for name, rows in own:
            moved.append(free[name] + np.arange(len(rows)))
            free[name] += len(rows)
        number = np.concatenate(moved)
        sets = {}
        for (name, group), part in zip(self.sets.items(), parts):
            nodes = group.nodes
            if nodes is not None and len(points) > len(self.points):
                nodes = self._spread(nodes, cells, join(lower), len(points))
            sets[name] = Group(
                nodes, None if group.cells is None else number[group.cells], join(part)
            )
        labels = self.node_labels
        return Mesh(
            points,
            {**cells, **join(lower)},
            sets,
            node_labels=None if labels is None else labels.take(np.arange(len(points))),
            cell_labels=None
            if self.cell_labels is None
            else self.cell_labels.take(number.argsort()),
            element_types={
                name: np.sort(number[some]) for name, some in self.element_types.items()
            },
            _tangled=() if all(cell(name).order == 1 for name in self.cells) else None,
            _lenient=True,
        )

    def _spread(self, nodes: np.ndarray, cells: dict, lower: dict, size: int) -> np.ndarray:
        """Carry a node set to new nodes. One that is made of boundary faces stays on them."""
        between = spread_nodes(nodes, {**cells, **lower}, size)
        skin = topology.boundary(cells, topology.mask_of(size, between))
        on_skin = nodes_in(skin.values())
        everything = len(nodes) == len(self.points)
        if self.dim > 1 and not everything and np.isin(nodes, on_skin).all():
            between = on_skin
        return np.concatenate([nodes, between[between >= len(self.points)]])

    def _resolve(self, given: Any) -> Any:
        if callable(given):
            return self.select_nodes(given)
        if isinstance(given, Selector | Region):
            region = self.select(given)
            if region.numbers is None:
                return region.cells
            return Group(cells=np.concatenate(list(region.numbers.values())))
        return given

    @cached_property
    def _locator(self) -> Locator:
        return Locator(self.points, self.cells)


def _checked_labels(labels: Any, count: int, noun: str) -> Labels | None:
    if labels is not None and len(labels) != count:
        raise ValueError(f"{noun}_labels needs one entry for each of the {count} {noun}s")
    return labels if labels is None or isinstance(labels, Labels) else Labels(labels)
