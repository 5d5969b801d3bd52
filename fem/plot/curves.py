"""Graphs, such as load against displacement."""

from typing import Any

import numpy as np

from fem.plot.figures import figure_and_axes, finish, literal


def curve(
    x: Any,
    y: Any,
    xlabel: str | None = None,
    ylabel: str | None = None,
    marks: Any = (),
    mark_label: str = "limit points",
    title: str | None = None,
    path: Any = None,
    ax: Any = None,
) -> Any:
    """Join the points (x, y) in order, ring the (x, y) pairs in `marks`, and return the figure."""
    x, y = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
    if x.ndim != 1 or y.shape[:1] != x.shape:
        raise ValueError(f"x and y need one value for each point, not shapes {x.shape}, {y.shape}")
    figure, ax = figure_and_axes(ax, (6, 4))
    ax.plot(x, y, marker="." if len(x) <= 100 else "", linewidth=1.5)
    if len(marks):
        style = {"color": "crimson", "fillstyle": "none", "markersize": 9}
        ax.plot(*np.reshape(marks, (-1, 2)).T, "o", label=literal(mark_label), **style)
        ax.legend(frameon=False)
    ax.set(xlabel=literal(xlabel), ylabel=literal(ylabel))
    ax.grid(True, alpha=0.3)
    return finish(figure, ax, title, path)
