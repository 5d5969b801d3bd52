"""Deformed shapes with contours: solids, shells, plane meshes and beams, alone or together."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fem.basis import cell
from fem.mesh.checks import checked_indices
from fem.mesh.regions import nodes_in
from fem.plot import raster, surface
from fem.plot.curves import curve
from fem.plot.figures import figure_and_axes, finish, literal

_PIXELS = 1600  # along the longer side, about twice what is shown, which smooths the edges
_BEAM_WIDTH = 5  # half of it, in pixels
_BANDS = 16
_PLAIN = np.array([0.62, 0.74, 0.86], np.float32)
_VIEWS = {"xy": (90, -90), "xz": (0, -90), "yz": (0, 0)}


def draw(
    points: Any,
    cells: Mapping[str, Any] | Iterable[tuple[str, Any]],
    displacement: Any = None,
    values: Any = None,
    label: str | None = None,
    scale: float | str | None = None,
    title: str | None = None,
    path: Any = None,
    ax: Any = None,
    view: tuple[float, float] | str | None = None,
    *,
    per_cell: bool | None = None,
    limits: tuple[float, float] | None = None,
    cmap: str | None = None,
    edges: bool = True,
) -> Any:
    """Draw cells, moved by `scale * displacement` and coloured by `values`; returns the figure.

    `values` has a row for each node or each cell; vectors and tensors show their magnitude.
    `scale=None` is true scale, magnified (and marked so) where the motion would not show;
    "auto" always fits it, as for a mode shape. `view` is (elevation, azimuth) in degrees with z
    up, or a plane such as "xz". `path` saves the picture.
    """
    points = np.asarray(points, dtype=float).reshape(len(points), -1)
    blocks = [
        (name, checked_indices(rows, len(points), f"the {name} connectivity"))
        for name, rows in (cells.items() if isinstance(cells, Mapping) else cells)
        if len(rows)
    ]
    if not blocks:
        raise ValueError("there are no cells to draw")
    used = nodes_in(rows for _, rows in blocks)
    field, per_cell = _field(values, len(points), sum(len(r) for _, r in blocks), per_cell)
    if points.shape[1] == 1 and np.size(displacement) <= len(points):
        if field is None and displacement is not None:
            field = np.ravel(displacement)
        if field is not None:
            x, y = _graph(points, blocks, field, per_cell)
            return curve(x, y, "x", label, title=title, path=path, ax=ax)
    rest = _in_space(points)
    moved, scale = _move(rest, displacement, used, scale)
    flat = points.shape[1] < 3 and not moved[used, 2].any() and view is None
    axes = np.eye(3) if flat else _camera(view, moved[used])

    seen = surface.visible(blocks)
    screen = moved @ axes.T
    parts = [
        surface.pieces(
            seen, dim, screen, np.zeros(len(points)) if field is None else field, per_cell
        )
        for dim in range(3)
    ]
    aspect = np.clip(np.ptp(screen[used, 1]) / (np.ptp(screen[used, 0]) or 1), 0.3, 1)
    figure, ax = figure_and_axes(ax, (7.5, 0.8 + 5.7 * aspect))
    colours = None
    if field is not None:
        colours = _colours(field if per_cell else field[used], limits, cmap)
        bar = figure.colorbar(colours, ax=ax, label=literal(label), shrink=0.8, aspect=25 * aspect)
        bar.outline.set_linewidth(0.4)
    image, extent = _render(parts, colours, edges, lit=not flat)
    ax.imshow(image, extent=extent, origin="lower", zorder=2, interpolation="antialiased")
    if displacement is not None:
        _ghost(ax, surface.outline(seen, rest @ axes.T))
    ax.use_sticky_edges = False
    ax.margins(0.03)
    ax.autoscale()
    if flat:
        ax.set(xlabel="x", ylabel="y")
        _open_up(ax)
    else:
        ax.set_axis_off()
        _triad(ax, axes)
    if scale != 1:
        title = "\n".join(filter(None, [title, f"displacement × {scale:.3g}"]))
    return finish(figure, ax, title, path)


def _in_space(vectors: np.ndarray) -> np.ndarray:
    return np.pad(vectors, ((0, 0), (0, 3 - vectors.shape[1])))


def _field(values: Any, nodes: int, cells: int, per_cell: bool | None) -> tuple[Any, bool]:
    if values is None:
        return None, False
    values = np.asarray(values, dtype=float)
    if per_cell is None:
        per_cell = values.shape[:1] != (nodes,)
    if values.shape[:1] != (cells if per_cell else nodes,):
        raise ValueError(
            f"values need a row for each of the {nodes} nodes or {cells} cells,"
            f" not shape {values.shape}"
        )
    values = values.reshape(len(values), -1)
    return values[:, 0] if values.shape[1] == 1 else np.linalg.norm(values, axis=1), per_cell


def _move(rest: np.ndarray, displacement: Any, used: np.ndarray, scale: Any) -> tuple[Any, float]:
    if displacement is None:
        return rest, 1
    u = np.asarray(displacement, dtype=float)
    if u.ndim != 2 or len(u) != len(rest) or u.shape[1] > 3 or not np.isfinite(u[used]).all():
        raise ValueError(
            f"a displacement is a finite vector at each of the {len(rest)} nodes; this one has"
            f" shape {u.shape}"
        )
    if scale in (None, "auto"):
        size = np.linalg.norm(np.ptp(rest[used], axis=0))
        reach = np.linalg.norm(u[used], axis=1).max()
        fit = reach > 0 and size > 0 and (scale == "auto" or reach < 0.01 * size)
        scale = float(f"{0.08 * size / reach:.0e}") if fit else 1
    return rest + scale * _in_space(u), scale


def _camera(view: Any, points: np.ndarray) -> np.ndarray:
    """Rows: the directions to the right, up, and towards the viewer."""
    if view is None:
        spans = np.ptp(points, axis=0)
        thin = np.flatnonzero(spans <= 1e-9 * spans.max())
        view = ("yz", "xz", "xy")[thin[-1]] if len(thin) else (24, -58)
    if isinstance(view, str) and view not in _VIEWS:
        raise ValueError(f"view is (elevation, azimuth) or one of {list(_VIEWS)}, not {view!r}")
    up, around = np.radians(_VIEWS[view] if isinstance(view, str) else view)
    towards = np.array([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)])
    right = np.array([-np.sin(around), np.cos(around), 0])
    return np.array([right, np.cross(towards, right), towards])


def _colours(field: np.ndarray, limits: tuple[float, float] | None, cmap: str | None) -> Any:
    from matplotlib import cm, colormaps, colors

    finite = field[np.isfinite(field)]
    low, high = limits or ((finite.min(), finite.max()) if len(finite) else (0, 1))
    bands = _BANDS
    if high - low <= 1e-9 * abs(high):  # do not paint rounding errors as contours
        low, high, bands = low - (abs(low) or 1) / 10, high + (abs(high) or 1) / 10, _BANDS - 1
    # Shading and edges do not show on the darkest end of viridis.
    steps = colormaps[cmap or "viridis"](np.linspace(0 if cmap else 0.2, 1, bands))
    palette = colors.ListedColormap(steps).with_extremes(bad="0.8")
    return cm.ScalarMappable(colors.Normalize(low, high), palette)


def _render(
    parts: list[surface.Pieces], colours: Any, edges: bool, lit: bool
) -> tuple[np.ndarray, tuple[float, ...]]:
    """An RGBA image of vertices, segments and triangles, and its extent in screen coordinates."""
    every = np.concatenate([part.positions.reshape(-1, 3) for part in parts])
    pixel = np.ptp(every[:, :2], axis=0).max() / _PIXELS or 1 / _PIXELS
    origin = every.min(axis=0) - (4 * _BEAM_WIDTH + 0.37) * pixel
    width, height = ((every.max(axis=0) - origin)[:2] / pixel + 4 * _BEAM_WIDTH).astype(int)
    dots, lines, faces = parts
    half = _BEAM_WIDTH * np.clip(np.sqrt(500 / max(len(np.unique(lines.faces)), 1)), 0.3, 1)
    strokes = [
        _ribbons((lines.positions - origin) / pixel, lines.values, half),
        _ribbons((dots.positions[:, [0, 0]] - origin) / pixel, dots.values[:, [0, 0]], 2 * half),
    ]
    corners = np.concatenate([(faces.positions - origin) / pixel, *(s[0] for s in strokes)])
    seen = raster.nearest(corners, height, width)
    y, x = np.nonzero(seen >= 0)
    triangle = seen[y, x]

    rgb = np.tile(_PLAIN, (len(triangle), 1))
    if colours is None:
        rgb[triangle >= len(faces.faces)] *= 0.45
    else:
        values = np.concatenate([faces.values, *(s[1] for s in strokes)])
        with np.errstate(invalid="ignore"):
            a, b, c = raster.planes(corners, values)[:, triangle]
            rgb = colours.to_rgba(a * x + b * y + c, bytes=True)[:, :3] / np.float32(255)
    if lit:
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-300)
        light = 0.62 + 0.38 * np.abs(normals @ [-0.3, 0.5, 0.81])
        rgb *= light.astype(np.float32)[triangle, None]
    if edges and len(faces.faces):
        face = np.concatenate([faces.faces, np.full(len(corners) + 1 - len(faces.faces), -1)])[seen]
        mine = face[y, x]
        border = (mine != face[y + 1, x]) | (mine != face[y, x + 1])
        border |= (face[y - 1, x] < 0) | (face[y, x - 1] < 0)
        border &= mine >= 0
        rgb[border] *= 1 - 0.7 * np.clip(1 - 2 * border.mean(), 0, 1) ** 2  # fainter when dense
    image = np.zeros((height, width, 4), np.uint8)
    image[y, x] = np.column_stack([255 * rgb, np.full(len(rgb), 255, np.float32)])
    left, bottom = origin[:2] - pixel / 2
    return image, (left, left + width * pixel, bottom, bottom + height * pixel)


def _ribbons(ends: np.ndarray, values: np.ndarray, half: float) -> tuple[np.ndarray, np.ndarray]:
    """Two triangles for each segment, facing the viewer and just in front of it."""
    along = (ends[:, 1] - ends[:, 0]) * [1, 1, 0]
    along[~along.any(axis=1), 0] = 1
    along *= half / np.linalg.norm(along, axis=1, keepdims=True)
    across = np.cross(along, [0, 0, 1])
    end, side = np.array([0, 1, 1, 0, 1, 0]), np.array([-1, -1, 1, -1, 1, 1])
    corners = (
        ends[:, end] + side[:, None] * across[:, None] + (2 * end - 1)[:, None] * along[:, None]
    )
    return (corners + np.array([0, 0, 3 * half])).reshape(-1, 3, 3), values[:, end].reshape(-1, 3)


def _ghost(ax: Any, segments: np.ndarray) -> None:
    broken = np.pad(segments, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan).reshape(-1, 3)
    ax.plot(broken[:, 0], broken[:, 1], color="0.7", linewidth=0.6, zorder=1)


def _open_up(ax: Any) -> None:
    """Give a slender mesh enough room across for the axis's numbers."""
    limits = np.array([ax.get_xlim(), ax.get_ylim()])
    spans = np.maximum(np.ptp(limits, axis=1), 0.15 * np.ptp(limits, axis=1).max())
    x, y = limits.mean(axis=1, keepdims=True) + np.outer(spans, [-0.5, 0.5])
    ax.set(xlim=x, ylim=y)


def _triad(ax: Any, axes: np.ndarray) -> None:
    for name, direction in zip("xyz", axes[:2].T):
        if np.hypot(*direction) > 0.1:
            ax.annotate(
                name,
                (0, 0),
                28 * direction,
                xycoords="axes fraction",
                textcoords="offset points",
                arrowprops={"arrowstyle": "<-", "color": "0.35", "shrinkA": 0, "shrinkB": 0},
                color="0.35",
                ha="center",
                va="center",
            )


def _graph(
    points: np.ndarray, blocks: list[tuple[str, np.ndarray]], values: np.ndarray, per_cell: bool
) -> list[np.ndarray]:
    """A field in one dimension is a graph over x, broken between cells."""
    lines = [block for block in surface.visible(blocks) if cell(block[0]).dim == 1]
    found = surface.pieces(lines, 1, _in_space(points), values, per_cell)
    gaps = np.full((len(found.values), 1), np.nan)
    return [np.hstack([a, gaps]).ravel() for a in (found.positions[..., 0], found.values)]
