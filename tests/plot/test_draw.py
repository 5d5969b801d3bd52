import sys

import numpy as np
import pytest

from fem.basis import CELL_NAMES, cell
from fem.mesh import box
from fem.plot import curve, draw, raster, shapes

SQUARE = box((2, 2))


@pytest.fixture(autouse=True)
def small_pictures(monkeypatch):
    monkeypatch.setattr(shapes, "_PIXELS", 200)


def pixel(figure, x, y):
    """The RGBA that the picture has at a point of its axes, from 0 to 1."""
    image = figure.axes[0].images[0]
    left, right, bottom, top = image.get_extent()
    data = image.get_array()
    row, column = (y - bottom) / (top - bottom), (x - left) / (right - left)
    return np.array(data[int(row * data.shape[0]), int(column * data.shape[1])]) / 255


def test_depth_buffer_sorts_triangles_that_cross():
    rising, level = [[0, 0, 0], [40, 0, 40], [0, 40, 0]], [[0, 0, 10], [40, 0, 10], [0, 40, 10]]
    seen = raster.nearest(np.array([rising, level]) + 0.5, 42, 42)
    y, x = np.indices(seen.shape)
    inside = (x >= 1) & (y >= 1) & (x + y < 41)
    assert np.array_equal(seen, np.where(inside, x < 10.5, -1))


@pytest.mark.parametrize("name", ["triangle", "triangle6", "quad", "quad8", "quad9"])
def test_colours_follow_the_field_on_the_moved_mesh(name):
    mesh = box((2, 2), cell=name)
    X = mesh.points
    figure = draw(X, mesh.cells, X * [1, 0], X[:, 0], cmap="gray", edges=False)
    for x in 0.2, 0.95, 1.7:
        assert pixel(figure, x, 0.4) == pytest.approx([x / 2] * 3 + [1], abs=0.04)
    assert pixel(figure, 2.1, 0.4)[3] == 0


@pytest.mark.parametrize("name", [name for name in CELL_NAMES if cell(name).dim == 3])
def test_only_the_near_side_of_a_solid_shows(name):
    mesh = box((1, 1, 2), cell=name)
    upper = mesh.points[mesh.cells[name], 2].mean(axis=1) > 0.5
    for view, x, white in ((90, -90), 0.3, True), ((-90, -90), 0.3, False):
        figure = draw(mesh.points, mesh.cells, values=upper, per_cell=True, view=view, cmap="gray")
        assert (pixel(figure, x, 0.6 if white else -0.6)[0] > 0.5) == white


def test_beams_show_in_front_of_a_shell_and_nan_is_grey():
    blocks = [*SQUARE.cells.items(), ("line", [[0, 8]])]
    figure = draw(SQUARE.points, blocks, values=[0, np.nan, 0, 0, 1], cmap="gray")
    shades = [pixel(figure, *at)[0] for at in ((0.3, 0.3), (0.8, 0.2), (0.2, 0.8))]
    assert shades == pytest.approx([1, 0, 0.8], abs=0.01)


def test_motion_is_magnified_only_when_it_would_not_show_and_says_so():
    def title(size, **options):
        return (
            draw(SQUARE.points, SQUARE.cells, size * SQUARE.points, **options).axes[0].get_title()
        )

    assert [title(0.2), title(0), title(1e-6, scale=1)] == ["", "", ""]
    assert title(4e-4) == "displacement × 200"
    assert title(4, scale="auto", title="Mode 1") == "Mode 1\ndisplacement × 0.02"


def test_a_field_in_one_dimension_is_a_graph():
    mesh = box(2, cell="line3")
    x, y = draw(mesh.points, mesh.cells, values=mesh.points**2).axes[0].lines[0].get_data()
    assert y == pytest.approx(x**2, nan_ok=True)


def test_pictures_are_saved_and_shown_inline_without_pyplot(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    figure = curve([0, 1, 0.5], [0, 1, 2], "u", "$5_^$", [(1, 1)], path=tmp_path / "new" / "a.png")
    assert figure.axes[0].lines[0].get_xdata().tolist() == [0, 1, 0.5]
    assert (tmp_path / "new" / "a.png").read_bytes()[:4] == figure._repr_png_()[:4] == b"\x89PNG"
    assert draw(SQUARE.points, SQUARE.cells, ax=figure.axes[0]) is figure


def test_bad_input():
    with pytest.raises(ValueError, match="each of the 9 nodes or 4 cells"):
        draw(SQUARE.points, SQUARE.cells, values=[1, 2])
    with pytest.raises(ValueError, match="finite vector"):
        draw(SQUARE.points, SQUARE.cells, SQUARE.points * np.nan)
