"""Models of beams and shells that several tests use."""

import numpy as np

import fem
from fem.library import beam, shell


def polyline(points):
    count = len(points) - 1
    lines = np.column_stack([np.arange(count), np.arange(1, count + 1)])
    return fem.Mesh(points, {"line": lines}, {"start": [0], "end": [count]})


def frame(points, linear=False, **parameters):
    """Beams through these points."""
    space = np.shape(points)[1]
    model = fem.Model(polyline(points), u=space, R=fem.Rotation(small=linear))
    model.add(beam, **parameters)
    return model


def surface(place, counts, cell):
    """The image of the unit square, with its sets xmin, xmax, ymin and ymax."""
    return fem.transform(fem.box(counts, cell=cell), lambda X: place(X[0], X[1]))


def shell_model(mesh, linear=False, **parameters):
    model = fem.Model(mesh, u=3, R=fem.Rotation(small=linear))
    model.add(shell, **parameters)
    return model


def clamp(model, on):
    model.fix("u", on=on)
    model.fix("R", on=on)


def mirror(model, **normals):
    """Planes of symmetry, as set=axis."""
    for on, axis in normals.items():
        model.fix("u", on=on, components=axis)
        model.fix("R", on=on, components="xyz".replace(axis, ""))


def corner(mesh, first, second):
    return np.intersect1d(mesh.select_nodes(first), mesh.select_nodes(second))


def share(model, field, on, total):
    """Spread a total load evenly along a straight edge of equal elements."""
    nodes = model.mesh.select_nodes(on)
    points = model.mesh.points[nodes]
    distances = np.linalg.norm(points - points.mean(axis=0), axis=1)
    weights = np.where(np.isclose(distances, distances.max()), 0.5, 1)
    model.load(field, on=nodes, value=np.outer(weights / weights.sum(), total))


def states_at(model, levels):
    """The equilibrium at each of these fractions of the constant loads."""
    found = []
    count = next(n for n in range(4, 101) if np.allclose(n * np.array(levels) % 1, 0))
    fem.solve(model, steps=count, each_step=found.append)
    return [next(s for s in found if np.isclose(s.t, level)) for level in levels]
