"""Runs graphs as machine code."""

import numpy as np

from fado.codegen import kernel, lanes
from fado.graph import Graph, fingerprint
from fado.trace import trace


def run(ys, xs, rows, width=None):
    """The values of ``ys``, in their shape, for each row of values of ``xs``."""
    shape, ys, xs, width = np.shape(ys), list(np.ravel(ys)), list(np.ravel(xs)), width or lanes()
    rows = np.reshape(np.array(rows, float), (-1, len(xs)))
    count = -(-len(rows) // width) * width

    def build(k):
        out, columns, n = k.array(np.float64), k.array(np.float64), k.integer()
        with k.loop(0, n, width) as i:
            values = {x: columns.load(j * n + i, width) for j, x in enumerate(xs)}
            for j, y in enumerate(k.evaluate(ys, values)):
                out.store(j * n + i, y)

    out = np.empty((len(ys), count))
    columns = np.resize(rows, (count, len(xs))).T.copy()
    kernel(f"test {width} {fingerprint(ys, xs)}", build, optimise=1)(out, columns, count)
    return out.T[: len(rows)].reshape(len(rows), *shape)


def traced(f, shape=()):
    """The graph of ``f(x)``, and the array of inputs."""
    g = Graph()
    x = g.inputs(shape)
    return trace(g, f, x), x


def in_python(f, points):
    """What ``f`` gives on plain numbers, or NaN where it raises."""

    def at(point):
        try:
            return np.array(f(np.array(point, float)[()]), float)
        except (ArithmeticError, AssertionError, ValueError):
            return np.nan

    return np.array(np.broadcast_arrays(*map(at, points)))
