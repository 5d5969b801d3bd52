"""Figures that belong to no window."""

import io
from pathlib import Path
from typing import Any


def figure_and_axes(ax: Any, size: tuple[float, float]) -> tuple[Any, Any]:
    """The user's axes, or new ones that leave pyplot and its choice of backend alone."""
    if ax is not None:
        return ax.figure, ax
    from matplotlib.figure import Figure

    class InlineFigure(Figure):
        def _repr_png_(self) -> bytes:
            picture = io.BytesIO()
            self.savefig(picture, format="png", dpi=100)
            return picture.getvalue()

    figure = InlineFigure(figsize=size, dpi=150, layout="compressed")
    return figure, figure.add_subplot()


def literal(text: Any) -> str:
    """Text that Matplotlib shows as it is, unless it is a formula between dollar signs."""
    text = "" if text is None else str(text)
    if text.count("$") > 1:
        from matplotlib.mathtext import MathTextParser

        try:
            MathTextParser("path").parse(text)
        except ValueError:
            return text.replace("$", r"\$")
    return text


def finish(figure: Any, ax: Any, title: str | None, path: Any) -> Any:
    if title:
        ax.set_title(literal(title))
    box = "tight"
    if hasattr(figure, "_repr_png_") and figure.get_layout_engine():
        # Laying out once here spares Matplotlib a trial rendering at each save.
        figure.get_layout_engine().execute(figure)
        figure.set_layout_engine(None)
        box = figure.get_tightbbox().padded(0.1)
    if path is not None:
        path = Path(path).expanduser()
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, bbox_inches=box)
    return figure
