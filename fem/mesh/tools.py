"""New meshes from old ones: mapped, extruded, merged and untangled."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fem.basis import CellType, cell, cell_of
from fem.mesh.geometry import orientations
from fem.mesh.mesh import Mesh
from fem.mesh.pointwise import at_each
from fem.mesh.regions import Blocks, Group, join
from fem.mesh.topology import first_of_each, mask_of

_SWEPT = {"vertex": "line", "line": "quad", "triangle": "wedge", "quad": "hexahedron"}


def transform(mesh: Mesh, to: Callable[[np.ndarray], Any]) -> Mesh:
    """Move each node from X to `to(X)`, which may have more coordinates. Sets are kept."""
    return mesh.with_points(at_each(to, mesh.points))


def extrude(mesh: Mesh, layers: int, by: Any = 1.0) -> Mesh:
    """Sweep lines into quadrilaterals, or triangles and quadrilaterals into wedges and bricks.

    A number `by` is a height along a new axis, and the ends are the sets zmin and zmax (ymin and
    ymax from 1-D). A vector `by` is the whole sweep, and the ends are `start` and `end`.
    """
    if not isinstance(layers, int | np.integer) or layers < 1:
        raise ValueError(f"layers is a positive whole number, not {layers!r}")
    space, sweep, ends = mesh.points.shape[1], np.asarray(by, dtype=float), ["start", "end"]
    if mesh.dim == 3 or (sweep.ndim == 0 and space == 3):
        raise ValueError("solids cannot be extruded, and a mesh in 3-D needs a vector for `by`")
    if sweep.ndim == 0:
        ends = ["xyz"[space] + end for end in ("min", "max")][:: 1 if by > 0 else -1]
        sweep = np.append(np.zeros(space), sweep)
    if sweep.ndim != 1 or not max(space, mesh.dim + 1) <= len(sweep) <= 3:
        raise ValueError(f"`by` is a number, or a vector that leads out of the mesh, not {by!r}")
    order = max(cell(name).order for name in mesh.cells)
    serendipity = any(cell(name).serendipity for name in mesh.cells)
    mesh = mesh.with_order(order, serendipity)
    levels, count = order * layers + 1, len(mesh.points)
    if levels * count >= 2**31:
        raise ValueError(f"{layers:,} layers would pass the limit of {2**31:,} nodes")
    base = np.pad(mesh.points, ((0, 0), (0, len(sweep) - space)))
    points = (base + np.linspace(0, 1, levels)[:, None, None] * sweep).reshape(-1, len(sweep))

    def swept(blocks: Mapping[str, np.ndarray]) -> Blocks:
        result = {}
        for name, rows in blocks.items():
            kind = cell_of(_SWEPT[cell(name).shape], order, serendipity)
            below, level = _over(cell(name), kind)
            level = level + order * np.arange(layers)[:, None]
            result[kind.name] = (rows[:, None, below] + count * level).reshape(-1, len(below))
        return result

    blocks = swept({**mesh.cells, **mesh.lower})
    used = mask_of(len(points), np.arange(count), *blocks.values())  # serendipity leaves gaps
    number = np.cumsum(used) - 1

    def kept(nodes: np.ndarray) -> np.ndarray:
        return number[nodes[used[nodes]]]

    sets = {
        name: Group(
            None if g.nodes is None else kept(g.nodes + count * np.arange(levels)[:, None]),
            None if g.cells is None else layers * g.cells[:, None] + np.arange(layers),
            {kind: number[rows] for kind, rows in swept(g.lower).items()},
        )
        for name, g in mesh.sets.items()
    }
    for name, level in zip(ends, (0, levels - 1)):
        sets[name] = Group(
            lower={k: number[rows + count * level] for k, rows in mesh.cells.items()}
        )
    return Mesh(points[used], {name: number[rows] for name, rows in blocks.items()}, sets)


def _over(base: CellType, swept: CellType) -> tuple[np.ndarray, np.ndarray]:
    """For each node of a swept cell, the base's node under it and its level above that."""
    below = (swept.nodes[:, None, :-1] == base.nodes).all(axis=2).argmax(axis=1)
    return below, np.unique(swept.nodes[:, -1], return_inverse=True)[1]


def merge(*meshes: Mesh, tolerance: float | None = None, weld: bool = True, **named: Mesh) -> Mesh:
    """One mesh from several, joined where nodes of different meshes coincide.

    Each mesh's cells become a set, named by its keyword or position, and its own sets are
    "name.set". The first mesh keeps its node numbers. `tolerance` is a distance, by default 1e-9
    of the whole extent. With `weld=False` the meshes stay apart, for contact or a tie.
    """
    parts = {str(i): mesh for i, mesh in enumerate(meshes)} | named
    if not parts or not all(isinstance(mesh, Mesh) for mesh in parts.values()):
        raise TypeError("merge takes meshes, as in merge(a, b) or merge(web=a, flange=b)")
    dim = max(mesh.dim for mesh in parts.values())
    space = max(mesh.points.shape[1] for mesh in parts.values())
    if len({cell(k).order for m in parts.values() for k in m.cells if m.dim == dim}) > 1:
        raise ValueError("cells of order 1 and 2 do not fit together; use with_order on each mesh")
    clouds = [np.pad(m.points, ((0, 0), (0, space - m.points.shape[1]))) for m in parts.values()]
    if weld:
        points, numbers = _fuse(clouds, tolerance)
    else:
        points = np.concatenate(clouds)
        numbers = np.split(
            np.arange(len(points)), np.cumsum([len(x) for x in clouds[:-1]], dtype=int)
        )
    pieces = [
        (kind, number[rows])
        for mesh, number in zip(parts.values(), numbers)
        for kind, rows in {**mesh.cells, **mesh.lower}.items()
    ]
    blocks = join(pieces)
    for kind, rows in blocks.items():
        blocks[kind] = rows[first_of_each(rows)]
        if cell(kind).dim == dim and len(blocks[kind]) < len(rows):
            raise ValueError(f"the meshes overlap: some {kind} cells are in more than one of them")
    sets = {}
    for (name, mesh), number in zip(parts.items(), numbers):
        sets[name] = Group(lower={kind: number[rows] for kind, rows in mesh.cells.items()})
        for inner, group in mesh.sets.items():
            own = {} if group.cells is None else mesh.region_of(group.cells).cells
            listed = {kind: number[rows] for kind, rows in {**own, **group.lower}.items()}
            nodes = None if group.nodes is None else number[group.nodes]
            sets[f"{name}.{inner}"] = Group(nodes, lower=listed)
    return Mesh(points, blocks, sets, _lenient=any(len(m.tangled) for m in parts.values()))


def _fuse(clouds: list[np.ndarray], tolerance: float | None) -> tuple[np.ndarray, list[np.ndarray]]:
    """The distinct points, and each cloud's numbers among them."""
    from scipy.spatial import KDTree

    if tolerance is None:
        tolerance = 1e-9 * float(np.linalg.norm(np.ptp(np.concatenate(clouds), axis=0)))
    points, numbers = clouds[0], [np.arange(len(clouds[0]))]
    for cloud in clouds[1:]:
        low, high = cloud.min(axis=0) - tolerance, cloud.max(axis=0) + tolerance
        near = np.flatnonzero(((points >= low) & (points <= high)).all(axis=1))
        reach = max(tolerance * (1 + 1e-9), 1e-100)
        distance, found = KDTree(points[near]).query(cloud, distance_upper_bound=reach)
        new = np.isinf(distance)
        number = np.append(near, -1)[found]
        number[new] = len(points) + np.arange(new.sum())
        points = np.concatenate([points, cloud[new]])
        numbers.append(number)
    return points, numbers


def untangle(mesh: Mesh) -> Mesh:
    """Straighten each curved cell whose Jacobian changes sign, and any that this in turn folds."""
    points = mesh.points.copy()
    for _ in range(100):
        before = points.copy()
        for name, rows in mesh.cells.items():
            kind, folded = cell(name), rows[orientations(points, name, rows, dip=1e-6) < 1]
            weights = cell(kind.shape).basis.tabulate(kind.nodes, 0)[0]
            points[folded] = weights @ points[folded[:, : kind.corners]]
        if np.array_equal(points, before):
            break
    return mesh.with_points(points)
