"""Pictures of meshes, results and curves. They need no display, and show inline in Jupyter."""

from fem.plot.curves import curve
from fem.plot.shapes import draw

__all__ = ["curve", "draw"]
