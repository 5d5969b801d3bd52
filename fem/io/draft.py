"""What every reader fills in, and the one way from there to a `Mesh`."""

from array import array
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fem.basis import cell
from fem.io.errors import EXPORT_AGAIN, refusal
from fem.mesh import Group, Mesh
from fem.mesh.labels import Labels, Numbering
from fem.mesh.regions import Blocks, join, nodes_in, of_dim, starts
from fem.mesh.topology import distinct

MOST_TAGS = 1000  # an integer field with more values than this does not describe regions


def node_order(name: str, listed: str) -> np.ndarray:
    """The columns that give VTK's order, where a format lists these nodes after the corners.

    Each word of `listed` is one node, as the corners that it lies between.
    """
    kind = cell(name)
    given = [{corner} for corner in range(kind.corners)]
    given += [set(map(int, word)) for word in listed.split()]
    return np.array([given.index(set(parents)) for parents in kind.parents])


def split_by(tags: np.ndarray, items: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each distinct tag, with the items that carry it."""
    if len(tags):
        order = np.argsort(tags, kind="stable")
        breaks = np.flatnonzero(np.diff(tags[order])) + 1
        yield from zip(tags[order[[0, *breaks]]].tolist(), np.split(items[order], breaks))


class Draft:
    """Nodes, elements of any dimension and sets, each numbered from 0 in the order added."""

    def __init__(self, path: Path | str):
        self.path = path
        self.node_count = self.element_count = 0
        self.instance = ""  # to which the labels added next belong
        self.unmeshed = 0  # the dimension of geometry that the file has but gives no cells for
        self.node_sets: dict[str, list[np.ndarray]] = defaultdict(list)
        self.element_sets: dict[str, list[np.ndarray]] = defaultdict(list)
        self.element_types: dict[str, list[np.ndarray]] = defaultdict(list)
        self.face_sets: dict[str, list[tuple[str, np.ndarray]]] = defaultdict(list)
        self._points: list[np.ndarray] = []
        self._blocks: list[tuple[str, np.ndarray]] = []
        self._starts = array("q")  # of each block; NumPy searches it without a copy
        self._node_labels: list[tuple[str, np.ndarray]] = []
        self._element_labels: list[tuple[str, np.ndarray]] = []

    def add_nodes(self, points: np.ndarray, labels: np.ndarray | None = None) -> np.ndarray:
        numbers = np.arange(self.node_count, self.node_count + len(points))
        if points.ndim != 2 or not 1 <= points.shape[1] <= 3:
            raise refusal(self.path, f"the points have shape {points.shape}; {EXPORT_AGAIN}")
        if len(points):
            self._points.append(points)
            self._node_labels.append((self.instance, numbers if labels is None else labels))
            self.node_count += len(points)
        return numbers

    def add_elements(
        self, name: str, nodes: np.ndarray, labels: np.ndarray | None = None
    ) -> np.ndarray:
        """Add cells in VTK's node order, and return their numbers."""
        numbers = np.arange(self.element_count, self.element_count + len(nodes))
        if len(nodes):
            self._blocks.append((name, nodes))
            self._starts.append(self.element_count)
            self._element_labels.append((self.instance, numbers if labels is None else labels))
            self.element_count += len(nodes)
        return numbers

    def add_once(
        self, name: str, nodes: np.ndarray, labels: np.ndarray, tags: np.ndarray
    ) -> np.ndarray:
        """Gmsh 2 repeats a cell for each of its groups' tags. Returns each row's number."""
        if (tags == tags[:1]).all():
            return self.add_elements(name, nodes, labels)
        first, same = distinct(nodes[:, : cell(name).corners])
        kept = np.sort(first)
        numbers = np.empty(len(nodes), int)
        numbers[kept] = self.add_elements(name, nodes[kept], labels[kept])
        return numbers[first[same]]

    def add_tags(self, field: str, values: np.ndarray, elements: np.ndarray) -> None:
        """Make a set "field=value" for each value of an integer field on elements."""
        if values.dtype.kind in "iu" and values.size == len(elements):
            groups = list(split_by(values.ravel(), elements)) if _few(values) else []
            for tag, members in groups:
                self.element_sets[f"{field}={tag}"].append(members)

    def numbering(self, labels: np.ndarray, noun: str) -> Numbering:
        numbering = Numbering(labels)
        if len(twice := numbering.repeated()):
            cause = f"{noun} {labels[twice[0]]} is defined twice; renumber the mesh and export it"
            raise refusal(self.path, cause)
        return numbering

    def connect(self, nodes: Numbering, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Connectivity in node numbers, from connectivity in node labels."""
        found = np.empty(rows.shape, np.int32)
        for start in range(0, len(rows), 20_000):  # in pieces that stay in the processor's cache
            found[start : start + 20_000] = nodes.find(rows[start : start + 20_000])
        if found.size and found.min() < 0:
            row, column = np.argwhere(found < 0)[0]
            cause = f"element {labels[row]} uses node {rows[row, column]}, which is not defined"
            raise refusal(self.path, f"{cause}; export the mesh again with all its nodes")
        return found

    def elements(self, numbers: np.ndarray) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """The type, connectivity and numbers of some elements, block by block."""
        if len(numbers) and not 0 <= numbers.min() <= numbers.max() < self.element_count:
            raise refusal(self.path, f"a set names an element that is not there; {EXPORT_AGAIN}")
        for block, some in split_by(np.searchsorted(self._starts, numbers, "right") - 1, numbers):
            name, rows = self._blocks[block]
            yield name, rows[some - self._starts[block]], some

    def finish(self, dim: int | None) -> Mesh:
        if not self._blocks:
            cause = "the file holds no cells; mesh the part, and export the mesh with its elements"
            raise refusal(self.path, cause)
        if not self._points:
            raise refusal(self.path, f"the file holds no nodes; {EXPORT_AGAIN}")
        blocks = join(self._blocks)
        own = of_dim(blocks, self.cell_dim())
        free, numbers, order = starts(own), [], []
        for (name, rows), start in zip(self._blocks, self._starts):
            if name in own:
                numbers.append(np.arange(free[name], free[name] + len(rows), dtype=np.int32))
                order.append((name, np.arange(start, start + len(rows))))
                free[name] += len(rows)
            else:
                numbers.append(np.full(len(rows), -1, np.int32))
        number = np.concatenate(numbers)  # of each element among the mesh's own cells
        names = dict.fromkeys([*self.element_sets, *self.face_sets, *self.node_sets])
        types = {name: number[np.concatenate(some)] for name, some in self.element_types.items()}
        points, sets = self._positions(dim), {name: self._group(name, number) for name in names}
        try:
            return Mesh(
                points,
                blocks,
                sets,
                node_labels=_labels(self._node_labels, slice(None)),
                cell_labels=_labels(self._element_labels, np.concatenate([*join(order).values()])),
                element_types={k: v[v >= 0] for k, v in types.items() if (v >= 0).any()},
                _lenient=True,
            )
        except (ValueError, TypeError) as error:
            raise refusal(self.path, str(error)) from None

    def used_node_count(self) -> int:
        return len(nodes_in(rows for _, rows in self._blocks))

    def cell_dim(self) -> int:
        return max((cell(name).dim for name, _ in self._blocks), default=0)

    def _group(self, name: str, number: np.ndarray) -> Group:
        nodes = np.concatenate(self.node_sets[name]) if name in self.node_sets else None
        elements = np.concatenate(self.element_sets.get(name) or [np.zeros(0, int)])
        found = number[elements]
        lower = [block[:2] for block in self.elements(elements[found < 0])]
        faces: Blocks = join([*lower, *self.face_sets.get(name, [])])
        return Group(nodes, found[found >= 0], faces)

    def _positions(self, dim: int | None) -> np.ndarray:
        """The points, without the trailing coordinates that are constant and not asked for."""
        points = np.concatenate([np.pad(p, ((0, 0), (0, 3 - p.shape[1]))) for p in self._points])
        with np.errstate(all="ignore"):
            spans = np.array([np.ptp(column) for column in points.T.astype(float)])
        varies = ~(spans <= 1e-12 * spans.max()) | ~np.isfinite(spans)
        needed = max(self.cell_dim(), int(np.flatnonzero(varies).max(initial=0)) + 1)
        if dim is not None and dim < needed:
            cause = f"the mesh extends in {'xyz'[needed - 1]}, so it cannot be read with dim={dim}"
            raise refusal(self.path, f"{cause}; leave dim out")
        stored = max(p.shape[1] for p in self._points)
        return points[:, : dim or max(needed, min(stored, 2))]


def _few(values: np.ndarray) -> bool:
    count = len(np.unique(values))
    return count <= MOST_TAGS and (count < values.size or count < 10)


def _labels(pieces: list[tuple[str, np.ndarray]], order: slice | np.ndarray) -> Labels:
    instances = {name: i for i, name in enumerate(dict.fromkeys(name for name, _ in pieces))}
    numbers, owners = np.concatenate([labels for _, labels in pieces])[order], None
    if len(instances) > 1:
        owners = np.repeat([instances[name] for name, _ in pieces], [len(a) for _, a in pieces])
        owners = owners[order]
    return Labels(numbers, owners, tuple(instances))
