"""A depth buffer in NumPy. Matplotlib's own 3-D sorts whole polygons, and so hides wrong ones."""

import numpy as np

_FRAGMENTS = 1_000_000  # worked on at a time


def _counting(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each index as often as its count, and 0, 1, 2... within each."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]


def planes(corners: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(a, b, c) for each triangle, such that a x + b y + c takes `values` at its corners."""
    (ux, uy), (vx, vy) = (corners[:, 1:, :2] - corners[:, :1, :2]).transpose(1, 2, 0)
    du, dv = (values[:, 1:] - values[:, :1]).T
    area = ux * vy - uy * vx
    area[area == 0] = np.inf
    a, b = (du * vy - dv * uy) / area, (dv * ux - du * vx) / area
    return np.stack([a, b, values[:, 0] - a * corners[:, 0, 0] - b * corners[:, 0, 1]])


def nearest(corners: np.ndarray, height: int, width: int) -> np.ndarray:
    """The triangle with the greatest z at each pixel, or -1. `corners` is (t, 3, 3), in pixels."""
    slopes = planes(corners, corners[..., 2])
    corners = np.take_along_axis(corners, corners[..., 1].argsort(axis=1)[..., None], axis=1)
    first = np.ceil(corners[:, 0, 1]).astype(int)
    rows = np.ceil(corners[:, 2, 1]).astype(int) - first
    cost = np.cumsum(rows * (np.ptp(corners[..., 0], axis=1) + 1))
    breaks = np.searchsorted(cost, np.arange(_FRAGMENTS, cost[-1], _FRAGMENTS))
    depth, seen = np.full(height * width, -np.inf), np.full(height * width, -1, np.int32)
    for some in np.split(np.arange(len(corners)), breaks):
        owner, offset = _counting(rows[some])
        triangle = some[owner]
        y = first[triangle] + offset
        low, middle, high = (corners[triangle, i, :2].T for i in range(3))
        below = y < middle[1]
        ends = np.ceil(
            [
                _crossing(low, high, y),
                _crossing(np.where(below, low, middle), np.where(below, middle, high), y),
            ]
        ).astype(int)
        span, offset = _counting(np.abs(ends[0] - ends[1]))
        a, b, c = slopes[:, triangle]
        left = ends.min(axis=0)
        z = (a * left + b * y + c)[span] + a[span] * offset
        pixel = (y * width + left)[span] + offset
        np.maximum.at(depth, pixel, z)
        front = z == depth[pixel]
        seen[pixel[front]] = triangle[span[front]]
    return seen.reshape(height, width)


def _crossing(start: np.ndarray, end: np.ndarray, y: np.ndarray) -> np.ndarray:
    return start[0] + (end[0] - start[0]) * (y - start[1]) / (end[1] - start[1])
