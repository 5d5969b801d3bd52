"""What we write is read back by VTK itself."""

import numpy as np
import pytest

from fem.basis import CELL_NAMES, cell
from fem.io import TimeSeries, read, to_meshio, to_pyvista, write_vtu, writing
from fem.mesh import box

SQUARE = box((2, 1))


@pytest.fixture
def pyvista():
    return pytest.importorskip("pyvista")


@pytest.mark.parametrize("name", CELL_NAMES[1:])
def test_vtk_finds_the_size_and_interpolates_the_field(name, tmp_path, pyvista):
    from vtkmodules.vtkCommonCore import reference

    kind = cell(name)
    mesh = box((2, 1, 2)[: kind.dim], size=2, cell=name)

    def field(X):
        return (1 + X @ [0.3, 0.2, 0.1][: X.shape[1]]) ** (1 if "pyramid" in name else kind.order)

    write_vtu(tmp_path / "a.vtu", mesh.points, mesh.cells, {"f": field(mesh.points)})
    for grid in (
        pyvista.read(tmp_path / "a.vtu"),
        to_pyvista(mesh.points, mesh.cells, {"f": field(mesh.points)}),
    ):
        sizes = grid.compute_cell_sizes()[("Length", "Area", "Volume")[kind.dim - 1]]
        assert sizes.min() > 0
        assert sizes.sum() == pytest.approx(2**kind.dim)
        theirs, X, weights = grid.GetCell(1), [0.0] * 3, [0.0] * len(grid.get_cell(1).point_ids)
        theirs.EvaluateLocation(reference(0), [0.21, 0.13, 0.37], X, weights)
        found = weights @ np.array(grid["f"])[grid.get_cell(1).point_ids]
        assert found == pytest.approx(field(np.array([X]))[0], rel=1e-12)
    assert read(tmp_path / "a.vtu").measure() == pytest.approx(2**kind.dim)


def test_vectors_tensors_and_awkward_names(tmp_path, pyvista):
    X = SQUARE.points
    names = ['a<b & "c">', "σ₁ (MPa)", "it's", " spaced  out "]
    point_data = {"u": X, "flag": X[:, 0] > 0, "z": X[:, 0] * 1j, "a\nb": X[:, 0], "a_b": X[:, 1]}
    point_data |= {name: X[:, 0].astype(">f4") for name in names}
    stress = np.arange(12).reshape(3, 2, 2)
    blocks = [*SQUARE.cells.items(), ("line", [[0, 5]])]
    write_vtu(tmp_path / "new" / "a.vtu", X, blocks, point_data, {"stress": stress})
    grid = pyvista.read(tmp_path / "new" / "a.vtu")
    assert np.array_equal(grid["u"], grid.points)
    assert grid["stress"][2].tolist() == [8, 9, 0, 10, 11, 0, 0, 0, 0]
    assert grid["flag"].tolist() == [0, 0, 1, 1, 1, 1]
    for name in *names, "z (imaginary)", "a_b":
        assert np.array_equal(grid[name], X[:, 0])
    assert np.array_equal(grid["a_b_"], X[:, 1])
    split = to_meshio(X, blocks, {}, {"stress": stress}).cell_data["stress"]
    assert [part.shape for part in split] == [(2, 9), (1, 9)]


def test_time_series_is_whole_after_each_step(tmp_path, pyvista):
    series = TimeSeries(tmp_path / "a & b.pvd")
    for count, t in enumerate([0, 1 / 3, 2], start=1):
        series.add(t, SQUARE.points, SQUARE.cells, {"u": t * SQUARE.points})
        reader = pyvista.get_reader(tmp_path / "a & b.pvd")
        assert reader.time_values == [0, 1 / 3, 2][:count]
        reader.set_active_time_value(t)
        assert reader.read()[0]["u"].max() == t
    with pytest.raises(ValueError, match="increase"):
        series.add(1, SQUARE.points, SQUARE.cells)


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "a.vtu"
    path.write_text("old")

    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr(writing, "_write_array", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_vtu(path, SQUARE.points, SQUARE.cells)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("a.vtu", "old")]


def test_bad_output(tmp_path):
    with pytest.raises(ValueError, match="'u' needs numbers for each of the 6 nodes"):
        write_vtu(tmp_path / "a.vtu", SQUARE.points, SQUARE.cells, {"u": np.zeros(5)})
    with pytest.raises(ValueError, match=r"to a \.vtu file"):
        write_vtu(tmp_path / "a.vtk", SQUARE.points, SQUARE.cells)
