import pickle

import numpy as np
import pytest

from fem.basis import CELL_NAMES, cell, shape
from fem.mesh import Group, Mesh, box, cells, edges, faces, topology, transform

NAMES = CELL_NAMES[1:]
SQUARE = [[0, 0], [1, 0], [1, 1], [0, 1]]


def block(name):
    dim = cell(name).dim
    return box((2, 3, 2)[:dim], size=(2, 3, 4)[:dim], cell=name)


def flux_of_position(mesh, region):
    """The integral of X.n over flat faces, which is dim times the volume that they enclose."""
    total = 0
    for name, rows in region.cells.items():
        kind = cell(name)
        N, dN = shape(name, kind.nodes.mean(axis=0))
        X = mesh.points[rows]
        size = {"line": 2, "triangle": 0.5, "quad": 4}[kind.shape]
        total += size * np.linalg.det(np.hstack([(N @ X)[:, None], dN.T @ X])).sum()
    return total


@pytest.mark.parametrize("name", NAMES)
def test_box_fills_its_volume_and_conforms(name):
    mesh = block(name)
    volume, skin, end = [(2, 2, 1), (6, 10, 3), (24, 52, 12)][mesh.dim - 1]
    assert mesh.measure() == pytest.approx(volume)
    assert mesh.measure("boundary") == pytest.approx(skin)
    assert mesh.measure("xmax") == pytest.approx(end)
    assert len(mesh.select().nodes) == len(mesh.points) == len(np.unique(mesh.points, axis=0))
    assert np.array_equal(mesh.select_nodes("xmax"), np.flatnonzero(mesh.points[:, 0] == 2))
    assert np.array_equal(Mesh(mesh.points, mesh.cells).cells[name], mesh.cells[name])
    if mesh.dim > 1:
        assert flux_of_position(mesh, mesh.select("boundary")) == pytest.approx(mesh.dim * volume)


def test_box_numbers_x_slowest_and_simplices_share_the_main_diagonal():
    mesh = box((1, 1, 1), cell="tetra")
    assert mesh.points.tolist() == [list(index) for index in np.ndindex(2, 2, 2)]
    assert all({0, 7} <= set(row) for row in mesh.cells["tetra"].tolist())


def test_graded_box():
    x = box(3, size=7, origin=1, grading=4, cell="line3").points[:, 0]
    assert x == pytest.approx([1, 1.5, 2, 3, 4, 6, 8])


@pytest.mark.parametrize("name", NAMES)
def test_inverted_cells_are_turned_one_by_one(name):
    mesh = block(name)
    rows = mesh.cells[name].copy()
    rows[::2] = rows[::2][:, cell(name).mirror]
    assert np.array_equal(Mesh(mesh.points, {name: rows}).cells[name], mesh.cells[name])


@pytest.mark.parametrize("name", ["line3", "triangle6", "quad8", "tetra10", "hexahedron20"])
def test_quarter_points_pass_but_a_fold_does_not(name):
    kind = cell(name)
    points, rows = kind.nodes.copy(), {name: [np.arange(len(kind.nodes))]}
    points[kind.corners] = 0.75 * points[0] + 0.25 * points[1]
    assert Mesh(points, rows).measure() == pytest.approx(Mesh(kind.nodes, rows).measure())
    points[kind.corners] = 0.9 * points[0] + 0.1 * points[1]
    with pytest.raises(ValueError, match="cell 0: tangled"):
        Mesh(points, rows)


def test_a_corner_may_be_slightly_concave():
    def dart(x):
        return Mesh([[0, 0], [1, 0], [x, x], [0, 1]], {"quad": [[0, 1, 2, 3]]})

    assert dart(0.49).measure() == pytest.approx(0.49)
    with pytest.raises(ValueError, match="tangled"):
        dart(0.4)


@pytest.mark.parametrize(
    ("points", "blocks", "message"),
    [
        (SQUARE, {"quad": [[0, 1, 2, 3], [0, 1, 3, 2]]}, "quad cell 1: tangled"),
        (np.pad(SQUARE, ((0, 0), (1, 0))), {"quad": [[0, 1, 3, 2]]}, "tangled"),
        (SQUARE, {"triangle": [[0, 1, 1]]}, "zero size"),
        (SQUARE, {"line": [[2, 2]]}, "zero size"),
        (SQUARE, {"quad": [[1, 2, 3, 4]]}, "node 4 in row 0, which is out of range"),
        (SQUARE, {"quad": [[-1, 0, 1, 2]]}, "node -1"),
        (SQUARE, {"quad": [[0, 1, 2]]}, r"shape \(cells, 4\)"),
        (SQUARE, {"quad": [[0, 1, 2, 3.5]]}, "integers"),
        (SQUARE, {"tetra": [[0, 1, 2, 3]]}, "need 3 coordinates"),
        (SQUARE, [[0, 1, 2, 3]], "a dict from type"),
        (SQUARE, {}, "at least one cell"),
        ([[0, 0], [np.nan, 1]], {"line": [[0, 1]]}, "node 1 is not finite"),
    ],
)
def test_bad_meshes(points, blocks, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Mesh(points, blocks)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"counts": (2, 0)}, "positive whole"),
        ({"counts": 2.5}, "positive whole"),
        ({"counts": (2, 2), "cell": "tetra"}, "needs 3 counts"),
        ({"counts": (2, 2), "size": (1, 2, 3)}, "size is one finite number or 2"),
        ({"counts": 2, "size": -1}, "positive"),
        ({"counts": (10**6,) * 3}, "limit"),
    ],
)
def test_bad_boxes(options, message):
    with pytest.raises(ValueError, match=message):
        box(**options)


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e7)])
def test_units_and_origin_do_not_matter(scale, shift):
    unit = block("tetra10")
    mesh = Mesh(unit.points * scale + shift, unit.cells)
    assert mesh.measure() == pytest.approx(24 * scale**3, rel=1e-12, abs=0)
    point = np.array([0.3, 1.2, 3.1])
    assert mesh.locate(point * scale + shift)[1] == pytest.approx(unit.locate(point)[1], abs=1e-7)


def test_a_mesh_cannot_change_and_does_not_share_the_callers_arrays():
    points, rows = np.array(SQUARE, float), np.array([[0, 1, 2, 3]], np.int32)
    mesh = Mesh(points, {"quad": rows}, {"left": [0, 3]})
    points[0] = rows[0, 0] = 3
    assert mesh.measure() == pytest.approx(1)
    assert pickle.loads(pickle.dumps(mesh)).measure("left") == pytest.approx(1)
    with pytest.raises(ValueError, match="read-only"):
        mesh.points[0] = 1
    with pytest.raises(TypeError, match="with_sets"):
        mesh.sets["new"] = [1]
    with pytest.raises(AttributeError):
        mesh.points = points


def test_selection_by_predicate():
    mesh = box((4, 2, 2), size=(4, 1, 1))
    left = mesh.select(lambda X: X[0] <= 1)
    assert left.numbers["hexahedron"].tolist() == [0, 1, 2, 3]
    assert mesh.measure(faces(lambda X: X[0] <= 1)) == pytest.approx(5)
    assert mesh.measure(edges(lambda X: X[1] == 0 and X[2] == 1)) == pytest.approx(4)
    assert mesh.measure(faces()) == pytest.approx(18)
    assert mesh.select_nodes(lambda X: np.allclose(X, [4, 1, 1])).tolist() == [44]
    assert mesh.select_nodes([5, 2, 5]).tolist() == [2, 5]
    assert mesh.select_nodes(mesh.points[:, 0] == 0).tolist() == list(range(9))


@pytest.mark.parametrize(
    ("method", "on", "message"),
    [
        ("select", "left", "no set 'left'; its sets are 'xmin', .*'boundary'"),
        ("select", lambda X: X[0] == 0, r"test_mesh.py:\d+ selects nothing.*faces"),
        ("select", faces(lambda X: X[0] == 0.5), "selects nothing"),
        ("select", np.array([[0, 1]]), "takes a set's name"),
        ("select_nodes", lambda X: X[0] > 2, "selects no node.*x 0 to 1"),
        ("select_nodes", lambda X: X > 0, "True or False"),
        ("select_nodes", lambda X: X[0], "True or False"),
        ("select_nodes", 9, "node 9, which is out of range"),
        ("select_nodes", [True, False], "mask of shape"),
        ("select_nodes", [0.0, 1.0], "integers"),
    ],
)
def test_bad_selections(method, on, message):
    with pytest.raises((ValueError, TypeError), match=message):
        getattr(box((2, 2)), method)(on)


@pytest.mark.parametrize("name", ["triangle6", "quad", "tetra10", "hexahedron", "wedge15"])
def test_listed_faces_are_turned_outward_and_know_their_owners(name):
    mesh = block(name)
    skin = mesh.select("boundary")
    mixed = {kind: rows.copy() for kind, rows in skin.cells.items()}
    for kind, rows in mixed.items():
        rows[::2] = rows[::2][:, cell(kind).mirror]
    region = mesh.with_sets(skin=mixed).select("skin")
    assert flux_of_position(mesh, region) == pytest.approx(mesh.dim * mesh.measure())
    for kind, (numbers, local) in mesh.owners(region).items():
        for face, number, side in zip(region.cells[kind], numbers, local):
            assert set(face) == set(mesh.cells[name][number, cell(name).faces[side][1]])


def test_beams_shells_and_solids_in_one_mesh():
    cube = box((1, 1, 1))
    points = np.vstack([cube.points, [[2, 0, 1], [2, 1, 1], [5, 1, 1]]])
    blocks = {"line": [[9, 10]], "quad": [[5, 8, 9, 7]], **cube.cells}
    mesh = Mesh(points, blocks, {"boom": {"line": [[9, 10]]}, "core": dict(cube.cells)})
    assert list(mesh.cells) == ["hexahedron"]
    for each in mesh, mesh.with_order(2):
        assert [each.measure(on) for on in ("boom", "core", "boundary")] == pytest.approx([3, 1, 6])
    assert mesh.select("quad").cells["quad"].tolist() == [[5, 8, 9, 7]]
    assert len(mesh.with_order(2).points) == 27 + 6 + 2
    with pytest.raises(ValueError, match="not a face of any cell"):
        mesh.owners(mesh.select("quad"))


def test_a_name_for_several_things():
    group = Group(nodes=[8], cells=[0], lower={"line": [[0, 1]]})
    mesh = box((2, 2)).with_sets({"A.both": group, "A.tip": [8], "B.tip": [7]})
    assert mesh.select_nodes("Both").tolist() == [8]
    assert mesh.measure(cells("both")) == pytest.approx(0.25)
    assert mesh.measure(faces("both")) == pytest.approx(0.5)
    with pytest.raises(ValueError, match=r"choose with fem.cells\('both'\)"):
        mesh.select("both")
    with pytest.raises(ValueError, match=r"any of A.tip, B.tip"):
        mesh.select_nodes("tip")
    with pytest.raises(ValueError, match="holds only nodes"):
        mesh.select("A.tip")


@pytest.mark.parametrize("name", NAMES)
def test_with_order_gives_the_second_order_box(name):
    kind = cell(name)
    linear = block(kind.shape)
    raised = linear.with_order(kind.order, kind.serendipity)
    assert np.array_equal(raised.points[: len(linear.points)], linear.points)
    expected = block(name)
    assert len(raised.points) == len(expected.points)
    assert raised.points[raised.cells[name]] == pytest.approx(expected.points[expected.cells[name]])
    assert np.array_equal(raised.select_nodes("xmax"), np.flatnonzero(raised.points[:, 0] == 2))
    assert np.array_equal(raised.with_order(1).cells[kind.shape], linear.cells[kind.shape])


def test_with_order_keeps_curves_and_keeps_boundary_sets_on_the_boundary():
    arch = transform(box((2, 1), cell="quad8"), lambda X: [X[0], X[1] + X[0] ** 2])
    centres = arch.with_order(2).points[-2:]
    assert centres == pytest.approx(np.array([[0.25, 0.5625], [0.75, 1.0625]]))
    mesh = box((2, 2), cell="triangle")
    raised = mesh.with_sets(rim=mesh.select_nodes("boundary")).with_order(2)
    assert np.array_equal(raised.select_nodes("rim"), raised.select_nodes("boundary"))


@pytest.mark.parametrize("name", NAMES)
def test_locate_inverts_curved_cells(name):
    mesh = transform(block(name), lambda X: X + 0.15 * np.sin(2 * X[::-1]))
    kind, rng = cell(name), np.random.default_rng(1)
    numbers = rng.integers(len(mesh.cells[name]), size=200)
    xi = rng.dirichlet(np.ones(kind.corners), 200) @ kind.nodes[: kind.corners]
    points = np.einsum("pk,pkd->pd", shape(name, xi)[0], mesh.points[mesh.cells[name][numbers]])
    found, found_xi = mesh.locate(points)
    assert np.array_equal(found, numbers)
    assert found_xi == pytest.approx(xi, abs=1e-9)
    found, found_xi = mesh.locate(mesh.points)
    X = mesh.points[mesh.cells[name][found]]
    assert np.einsum("pk,pkd->pd", shape(name, found_xi)[0], X) == pytest.approx(
        mesh.points, abs=1e-8
    )


def test_locate_at_the_boundary_and_on_a_shell():
    assert box((2, 2)).locate([1 + 1e-7, 0.25])[1] == pytest.approx(np.array([[1, 0]]))
    shell = transform(box((2, 2)), lambda X: [X[0], X[1], X[0]])
    assert shell.locate([0.75, 0.25, 0.75])[0].tolist() == [2]
    for mesh, point in (box((2, 2)), [1.01, 0.5]), (shell, [0.75, 0.25, 0.6]):
        with pytest.raises(ValueError, match="outside the mesh"):
            mesh.locate(point)


def test_quality_of_regular_and_stretched_cells():
    regular = Mesh([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]], {"tetra": [[0, 1, 2, 3]]})
    assert regular.quality() == pytest.approx([1])
    assert box((1, 1), size=(3, 1)).quality() == pytest.approx([0.6])
    assert "4 nodes, 1 quad; quality 0.60 at worst" in repr(box((1, 1), size=(3, 1)))


def test_keys_stay_exact_for_huge_node_numbers():
    rows = np.random.default_rng(0).integers(2**31 - 3, 2**31 - 1, (300, 8))
    same = (np.sort(rows)[:, None] == np.sort(rows)).all(axis=2)
    keys = topology.row_keys(rows)
    assert np.array_equal(keys[:, None] == keys, same)
