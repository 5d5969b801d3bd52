"""Abaqus and Nastran decks, with the features that the catalogue's files lack."""

from pathlib import Path

import numpy as np
import pytest

from fem.io import read, to_meshio
from fem.mesh import box, faces, untangle

FILES = Path(__file__).parent / "files"
SQUARE = "*Node\n1,0,0\n2,2,0\n3,2,1\n4,0,1\n*Element,type=CPE4,elset=plate\n7,1,2,3,4\n"


@pytest.fixture
def deck(tmp_path):
    def write_and_read(text, suffix=".inp"):
        (tmp_path / f"deck{suffix}").write_text(text)
        return read(tmp_path / f"deck{suffix}")

    return write_and_read


def test_labels_and_element_types(deck):
    mesh = deck(SQUARE + "*Node\n9000000000,3,0\n*Element,type=cps3\n5,2,9000000000,3\n")
    assert mesh.node_labels.index(9_000_000_000) == 4
    assert (mesh.cell_labels[:], mesh.cell_labels.index(5)) == ([7, 5], 1)
    assert (mesh.measure("CPE4"), mesh.measure("CPS3")) == pytest.approx((2, 0.5))
    raised = mesh.with_order(2)
    assert raised.node_labels[3:6] == [4, 9_000_000_000, None]
    assert raised.measure("CPS3") == pytest.approx(0.5)
    with pytest.raises(ValueError, match="nothing has the label 6"):
        mesh.node_labels.index(6)


def test_labels_belong_to_their_instance():
    mesh = read(FILES / "inp_instance_placed_twice.inp")
    assert mesh.node_labels[[0, 6]] == ["A-1.1", "A-2.3"]
    assert mesh.points[mesh.node_labels.index("a-2.3")].tolist() == [-1, 4]
    with pytest.raises(ValueError, match=r"look like \['A-1.1'"):
        mesh.node_labels.index(3)


def test_assembly_refers_to_instances(deck):
    mesh = deck(
        f"*Part,name=P\n{SQUARE}*Nset,nset=tip\n3\n*End Part\n*Assembly,name=All\n"
        "*Instance,name=A,part=P\n*End Instance\n"
        "*Instance,name=B,part=p\n0,5\n*End Instance\n"
        "*Element,type=CONN2D2,elset=link\n1,A.3,B.2\n2, ,A.1\n"
        "*Nset,nset=tips\nA.tip, b.TIP, B.1\n"
        "*Elset,elset=_s,internal,\n instance=B\n7\n"
        '*Surface,name="top edge"\n_s,S3\nA.plate,S2\n*End Assembly\n'
    )
    assert mesh.select_nodes("tips").tolist() == [2, 4, 6]
    assert [mesh.measure(on) for on in ("link", "top edge", "B.plate")] == pytest.approx([4, 3, 2])


def test_numbers_as_people_write_them(deck):
    mesh = deck(
        "*NODE\n 1\t,,\t0.\n\n2, 2.D0 , +0.,\n3, .2e1, 1, 0, 0, 0, 1\n4,,1\n"
        "* element , TYPE = S4R\n1, 1, 2,\n** halfway\n3, 4,\n*Node Output\nU\n"
    )
    assert mesh.points.tolist() == [[0, 0], [2, 0], [2, 1], [0, 1]]
    assert mesh.measure() == pytest.approx(2)


def test_local_systems_and_beams_with_an_orientation_node(deck):
    mesh = deck(
        "*Node,system=C\n1,2,90,1\n*Node,system=S\n2,2,0,30\n"
        "*System\n1,0,0,1,1,0\n0,0,0\n*Node\n3,2,1,5\n*System\n*Node\n4,1,1,1\n"
        "*Element,type=B31\n1,1,2,4\n2,2,3\n"
    )
    assert mesh.points == pytest.approx(np.array([[0, 2, 1], [3**0.5, 0, 1], [0, 2, 5], [1, 1, 1]]))
    assert mesh.cells["line"].tolist() == [[0, 1], [1, 2]]


def test_surfaces_of_shells_free_faces_and_nodes(deck):
    mesh = deck(
        SQUARE.replace("CPE4", "S4")
        + "*Surface,name=face\nplate,SPOS\n*Surface,name=edge\n7,E2\n*Surface,name=ccx\n7,S3\n"
        "*Surface,name=dots,type=NODE\n1,1.\n4\n*Nset,nset=all,elset=plate\n"
        "*Nset,nset=odd,generate\n1,999999999999,2\n"
    )
    assert [mesh.measure(on) for on in ("face", "edge", "ccx", "dots")] == pytest.approx(
        [2, 1, 2, 1]
    )
    assert (mesh.select_nodes("odd").tolist(), len(mesh.select_nodes("all"))) == ([0, 2], 4)
    mesh = deck(SQUARE + "*Node\n5,3,0\n*Element,type=CPE3\n8,2,5,3\n*Surface,name=plate\nplate,\n")
    assert mesh.measure(faces("plate")) == pytest.approx(5)


def test_data_may_continue_in_an_included_file(deck, tmp_path):
    (tmp_path / "mesh").mkdir()
    (tmp_path / "mesh" / "nodes.txt").write_text("2,2,0\n*include,input=more.txt")
    (tmp_path / "mesh" / "more.txt").write_text("3,2,1")
    (tmp_path / "the cells.txt").write_text("1,1,2,3")
    text = '*Node\n1,0,0\n*Include,input=mesh\\nodes.txt\n*Element,type=CPS3,input="the cells.txt"'
    assert deck(text).measure() == pytest.approx(1)


def test_nastran_systems_defaults_and_includes(deck, tmp_path):
    (tmp_path / "rods.blk").write_text("conrod,5,1,2,1\nCBAR\t6\t30\t2\t3\t0.\t1.\t0.\n")
    mesh = deck(
        "SOL 101\nCEND\nTITLE = a, b\nBEGIN BULK\n"
        "GRDSET,,2\nGRID,1,,2.,90.,90. $ spherical\nGRID,2,0,1.,0.,0.\nGRID,3,3,1.,0.,2.\n"
        "CORD2S,2,1,0.,0.,0.,0.,0.,1.,+A\n+A,1.,0.,0.\n"
        "CORD2R,1,,1.+1,0.,0.,10.,0.,1.,10.,1.,0.\n"
        "CORD1R,3,2,11,12\nGRID,11,0,2.,0.,0.\nGRID,12,0,1.,1.,0.\n"
        "CONM2,9,1,,1.\nINCLUDE 'rods\n  .blk'\nENDDATA\nGRID,junk\n",
        ".bdf",
    )
    assert mesh.points[:3] == pytest.approx(np.array([[8, 0], [1, 0], [3, 1]]))
    assert (mesh.measure("CONROD"), mesh.measure("30")) == pytest.approx((7, 5**0.5))
    assert mesh.cell_labels[:] == [5, 6]


def test_a_few_folded_curved_cells_are_kept_named_and_can_be_straightened():
    sound = box((5, 5), cell="triangle6")
    points, rows = sound.points.copy(), sound.cells["triangle6"]
    points[rows[0, 3], 1] += 0.07
    mesh = read(to_meshio(points, sound.cells))
    assert mesh.tangled.tolist() == [0]
    assert "tangled cell 0" in repr(mesh)
    with pytest.warns(UserWarning, match="changes sign in cell 0.*untangle"):
        mesh.warn_if_tangled(mesh.select())
    assert untangle(mesh).points == pytest.approx(sound.points)
    assert not len(untangle(mesh).tangled)
