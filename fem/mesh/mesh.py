"""The mesh: points, cells and named sets."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from fem.basis import cell
from fem.mesh import checks, geometry, topology
from fem.mesh.checks import frozen
from fem.mesh.locate import Locator
from fem.mesh.orders import change_order, spread_nodes
from fem.mesh.regions import Group, Region, Selector, join, nodes_in, of_dim, starts
from fem.mesh.selection import Selections


class _Fixed(dict):
    """A dict that refuses changes."""

    def _refuse(self, *args: Any, **options: Any) -> NoReturn:
        raise TypeError("a mesh cannot be changed; make a new one, as mesh.with_sets(...) does")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple:
        return _Fixed, (dict(self),)


class Mesh(Selections):
    """An immutable mesh, from `points` (nodes, space) and `cells` {type: connectivity}.

    `.cells` keeps the types of the highest dimension, numbered block after block; the others are
    in `.lower`, and can be selected by their type's name. Each of `sets` is node indices, a mask,
    {type: connectivity}, a predicate (for nodes), `faces(p)`, `edges(p)`, `cells(p)` or a `Group`.
    Inverted cells are turned, and tangled ones refused. Labels are a file's own numbers.
    """

    node_labels: np.ndarray | None
    cell_labels: np.ndarray | None

    def __init__(
        self,
        points: Any,
        cells: Mapping[str, Any],
        sets: Mapping[str, Any] | None = None,
        *,
        node_labels: Any = None,
        cell_labels: Any = None,
        _upright: bool = False,  # the maker vouches for the Jacobians
    ):
        points = checks.checked_points(points)
        blocks = checks.checked_blocks(cells, points)
        if not blocks:
            raise ValueError("a mesh needs at least one cell")
        dim = max(cell(name).dim for name in blocks)
        own = of_dim(blocks, dim)
        cell_labels = _checked_labels(cell_labels, sum(map(len, own.values())), "cell")
        if not _upright:
            checks.turn_upright(points, own, cell_labels)
        groups: dict[str, Group] = {}
        self.__dict__.update(
            points=points,
            dim=dim,
            cells=_Fixed({name: frozen(rows) for name, rows in own.items()}),
            lower=_Fixed({name: frozen(rows) for name, rows in blocks.items() if name not in own}),
            sets=groups,
            node_labels=_checked_labels(node_labels, len(points), "node"),
            cell_labels=cell_labels,
        )
        for name, given in (sets or {}).items():
            groups[str(name)] = checks.checked_group(name, self._resolve(given), points, own)
        self.__dict__["sets"] = _Fixed(groups)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("a mesh cannot be changed; make a new one with fem.Mesh(...)")

    def __repr__(self) -> str:
        blocks = ", ".join(f"{len(rows):,} {name}" for name, rows in self.cells.items())
        quality = self.quality()
        sets = f"; sets {checks.listing(list(self.sets), 12)}" if self.sets else ""
        return (
            f"<Mesh in {self.points.shape[1]}-D: {len(self.points):,} nodes, {blocks}; quality"
            f" {quality.min():.2f} at worst, {np.median(quality):.2f} median{sets}>"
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
        return Mesh(
            self.points,
            {**self.cells, **self.lower},
            {**self.sets, **(sets or {}), **more},
            node_labels=self.node_labels,
            cell_labels=self.cell_labels,
            _upright=True,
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
            node_labels=None if labels is None else _padded(labels, len(points)),
            cell_labels=None if self.cell_labels is None else self.cell_labels[number.argsort()],
            _upright=all(cell(name).order == 1 for name in self.cells),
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


def _checked_labels(labels: Any, count: int, noun: str) -> np.ndarray | None:
    if labels is not None and np.shape(labels) != (count,):
        raise ValueError(f"{noun}_labels needs one entry for each of the {count} {noun}s")
    return None if labels is None else frozen(np.array(labels))


def _padded(labels: np.ndarray, count: int) -> np.ndarray:
    """New nodes have no label in the file: -1, or empty text."""
    blank = "" if labels.dtype.kind == "U" else -1
    return np.concatenate([labels, np.full(count - len(labels), blank)])
