"""Meshes of several bodies, and shapes for contact."""

import numpy as np

import fem


def apart(**meshes):
    return fem.merge(weld=False, **meshes)


def block(counts, size=1.0, corner=0.0, cell=None):
    mesh = fem.box(counts, size=size, **({"cell": cell} if cell else {}))
    return mesh.with_points(mesh.points + corner)


def quarter_disc(count, radius, grading, cell="quad"):
    """The lower right quarter of a disc that touches the origin, where its cells are smallest.

    Its sets are "xmin" (the axis), "ymax" (the flat top) and "rim".
    """
    square = fem.box((count, count), cell=cell)
    square = square.with_sets(rim=fem.faces(lambda X: X[1] < 1e-9 or X[0] > 1 - 1e-9))
    a, b = (np.sinh(grading * square.points) / np.sinh(grading)).T
    b = b - 1
    x, y = a * np.sqrt(1 - 0.4 * b**2), b * np.sqrt(1 - 0.4 * a**2)
    outer = np.maximum(a, -b)
    scale = radius * (1 + outer**2 * (outer / np.hypot(x, y).clip(1e-300) - 1))
    return square.with_points(np.column_stack([scale * x, scale * y + radius]))
