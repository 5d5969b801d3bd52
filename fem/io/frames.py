"""Local coordinate systems and placements."""

import numpy as np


def cartesian(kind: str, points: np.ndarray) -> np.ndarray:
    """From "C" (r, angle, z) or "S" (r, angle about z, angle from z), in degrees."""
    if kind == "R":
        return points
    r, around, third = points[:, 0], np.radians(points[:, 1]), points[:, 2]
    if kind == "S":
        r, third = r * np.sin(np.radians(third)), r * np.cos(np.radians(third))
    return np.column_stack([r * np.cos(around), r * np.sin(around), third])


def triad(first: np.ndarray, in_plane: np.ndarray) -> np.ndarray | None:
    """Right-handed unit rows, the first along `first`; None if the two do not span a plane."""
    third = np.cross(first, in_plane)
    if not np.linalg.norm(third) > 1e-12 * np.linalg.norm(first) * np.linalg.norm(in_plane):
        return None
    axes = np.array([first, np.cross(third, first), third])
    return axes / np.linalg.norm(axes, axis=1, keepdims=True)


def rotated(points: np.ndarray, start: np.ndarray, end: np.ndarray, degrees: float) -> np.ndarray:
    """Turn points about the axis from `start` to `end`."""
    axis = (end - start) / np.linalg.norm(end - start)
    turn = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    cos, sin = np.rint(turn) if degrees % 90 == 0 else turn
    arm = points - start
    return start + cos * arm + sin * np.cross(axis, arm) + (1 - cos) * np.outer(arm @ axis, axis)
