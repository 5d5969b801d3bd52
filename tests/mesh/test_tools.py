import numpy as np
import pytest

from fem.basis import CELL_NAMES, cell
from fem.mesh import Mesh, box, cells, extrude, faces, merge, refine, transform
from fem.mesh.geometry import is_curved


def bent(name):
    mesh = box((2, 1, 2)[: cell(name).dim], cell=name)
    mesh = mesh.with_sets(half=cells(lambda X: X[0] <= 0.5), end=faces("xmax"))
    if cell(name).shape == "pyramid":  # their children reproduce only affine maps
        return transform(mesh, lambda X: X + 0.1 * X[::-1])
    return transform(mesh, lambda X: X + 0.1 * X[::-1] ** 2)


@pytest.mark.parametrize("name", CELL_NAMES[1:])
def test_refinement_conforms_and_keeps_shape_and_sets(name):
    coarse = bent(name)
    fine = refine(coarse)
    assert len(fine.select()) == len(coarse.select()) * (10 if "pyramid" in name else 2**fine.dim)
    assert name in fine.cells
    assert np.array_equal(fine.points[: len(coarse.points)], coarse.points)
    assert (
        len(np.unique(fine.points.round(9), axis=0)) == len(fine.points) == len(fine.select().nodes)
    )
    for on in None, "boundary", "xmin", "half", "end":
        assert fine.measure(on) == pytest.approx(coarse.measure(on), rel=1e-9)
    assert np.array_equal(fine.select_nodes("xmax"), fine.select_nodes("end"))
    checked = Mesh(fine.points, fine.cells)
    assert all(np.array_equal(checked.cells[kind], rows) for kind, rows in fine.cells.items())


def test_refined_tetrahedra_do_not_keep_losing_quality():
    coarse = box((1, 1, 1), cell="tetra")
    assert refine(coarse, 3).quality().min() == pytest.approx(refine(coarse).quality().min())
    with pytest.raises(ValueError, match="limit"):
        refine(coarse, 30)


@pytest.mark.parametrize("name", ["tetra", "tetra10", "wedge15", "quad9"])
def test_only_bent_second_order_cells_are_curved(name):
    straight = box((2, 1, 2)[: cell(name).dim], cell=name)
    assert not is_curved(straight.points, name, straight.cells[name])
    assert is_curved(bent(name).points, name, straight.cells[name]) == (cell(name).order == 2)


def test_mapped_box_is_a_quarter_ring():
    square = box((2, 12), size=(1, np.pi / 2), origin=(1, 0), cell="quad9")
    ring = transform(square, lambda X: [X[0] * np.sin(X[1]), X[0] * np.cos(X[1])])
    assert ring.measure() == pytest.approx(3 * np.pi / 4, rel=1e-5)
    assert ring.measure("xmin") == pytest.approx(np.pi / 2, rel=1e-5)
    with pytest.raises(ValueError, match="folds the mesh over"):
        transform(box((4, 1)), lambda X: [abs(X[0] - 0.25), X[1]])


@pytest.mark.parametrize(
    ("name", "swept"),
    [
        ("line", "quad"),
        ("line3", "quad9"),
        ("triangle", "wedge"),
        ("triangle6", "wedge18"),
        ("quad", "hexahedron"),
        ("quad8", "hexahedron20"),
        ("quad9", "hexahedron27"),
    ],
)
@pytest.mark.parametrize("height", [2, -2])
def test_extrusion(name, swept, height):
    base = bent(name)
    mesh = extrude(base, 3, height)
    assert list(mesh.cells) == [swept]
    assert len(mesh.select().nodes) == len(mesh.points)
    for on in None, "xmin", "half", "end":
        assert mesh.measure(on) == pytest.approx(2 * base.measure(on))
    top = "xyz"[base.dim] + "max"
    assert mesh.measure(top) == pytest.approx(base.measure())
    assert mesh.points[mesh.select_nodes(top), -1] == pytest.approx(max(height, 0))


def test_extruding_a_curve_along_a_vector_gives_a_shell():
    arc = transform(box(16, size=np.pi, cell="line3"), lambda X: [np.cos(X[0]), np.sin(X[0])])
    shell = extrude(arc, 2, (0, 0, 5))
    assert (shell.measure(), shell.measure("end")) == pytest.approx((5 * np.pi, np.pi), rel=1e-5)
    with pytest.raises(ValueError, match="solids"):
        extrude(box((1, 1, 1)), 2)


def test_merging_joins_coincident_nodes_and_keeps_sets_apart():
    mesh = merge(
        left=box((2, 2)),
        right=box((1, 2), origin=(1 + 1e-12, 0), cell="triangle").with_sets(tip=[5]),
        tie=Mesh([[2, 1], [2, 4]], {"line": [[0, 1]]}),
    )
    assert len(mesh.points) == 9 + 3 + 1
    found = [mesh.measure(on) for on in (None, "boundary", "right", "tie", "left.xmin")]
    assert found == pytest.approx([2, 6, 1, 3, 1])
    assert mesh.points[mesh.select_nodes("tip")] == pytest.approx(np.array([[2, 1]]))
    with pytest.raises(ValueError, match=r"left.xmin, right.xmin"):
        mesh.select("xmin")
    assert len(merge(box(2), box(2, origin=5)).points) == 6
    apart = merge(box(2), box(2, origin=1), weld=False)
    assert apart.select_nodes("0.xmax").tolist() == [2] != apart.select_nodes("1.xmin").tolist()


def test_merging_refuses_overlaps_and_mixed_orders():
    with pytest.raises(ValueError, match="overlap"):
        merge(box((2, 2)), box((2, 2), origin=(0.5, 0)))
    with pytest.raises(ValueError, match="with_order"):
        merge(box(2), box(2, origin=1, cell="line3"))
