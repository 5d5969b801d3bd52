"""Bad files are refused with their name, the place and the cause, quietly and cheaply."""

import random
import re
import sys
import tracemalloc
from pathlib import Path

import pytest

from fem.cli import main
from fem.io import MeshFileError, read, to_meshio
from fem.mesh import box

FILES = Path(__file__).parent / "files"
MSH = (FILES / "gmsh41_clockwise.msh").read_text()
OLD = (FILES / "gmsh22_same_tag_two_dims.msh").read_text()
VTU = (FILES / "vtu_two_pieces.vtu").read_text()
INP = "*Node\n1,0,0\n2,1,0\n3,1,1\n4,0,1\n*Element,type=CPS4\n1,1,2,3,4\n"
BDF = "GRID,1\nGRID,2,,1.\nGRID,3,,0.,1.\nCTRIA3,1,1,1,2,3\n"
MEDIT = "MeshVersionFormatted 1\nDimension\n2\nVertices 3\n0 0 0\n1 0 0\n0 1 0\n"
MEDIT += "Triangles\n1\n1 2 3 7\nEnd\n"
VTK = "# vtk DataFile Version 3.0\n\nASCII\nDATASET UNSTRUCTURED_GRID\nPOINTS 3 float\n"
VTK += "0 0 0 1 0 0 0 1 0\nCELLS 1 4\n3 0 1 2\nCELL_TYPES 1\n5\n"
HUGE = "4000000000000"


@pytest.mark.parametrize(
    ("suffix", "text", "message"),
    [
        (".inp", "", "empty"),
        (".step", "solid", r"suffix '\.step'.*\.msh"),
        (".inp", "*Heading\nno mesh", "no cells"),
        (".inp", INP.replace("2,1,0", "2,1,x"), "line 3: 'x' is not a number"),
        (".inp", INP.replace("3,1,1", "2,1,1"), "line 4: node 2 is defined twice"),
        (".inp", INP.replace("3,1,1", "3,1,0,1,0"), "line 4: .*decimal points"),
        (".inp", INP.replace("3,1,1", "3,1,nan"), "not finite"),
        (".inp", INP + "**\n2,1,2,3,9\n", "line 9: element 2 uses node 9"),
        (".inp", INP + "2,1,2,3\n3,1,2,3,4\n", "line 9: a CPS4 is a label and 4 nodes"),
        (".inp", INP[:-3], "line 7: a CPS4 is a label and 4 nodes"),
        (".inp", INP.replace("1,2,3,4", "1,2,4,3").replace("\n1,1", "\n44,1"), "labelled 44"),
        (".inp", INP.replace("CPS4", "U1"), "line 6: the element type 'U1'"),
        (".inp", INP + "*Nset,nset=a\n1\n2,b\n", "line 10: 'b' is no node"),
        (".inp", INP + "*Surface,name=s\n1,S5\n", "line 9: a quad has no side 'S5'"),
        (".inp", INP + "*Ngen\n1,4\n", r"line 8: \*NGEN"),
        (".inp", "*Part,name=a\n" + INP, r"line 1: \*PART never ends"),
        (".inp", INP + "*Include,input=gone.inp", "line 8: the included file 'gone.inp'"),
        (".inp", INP + "*Include,input=bad.inp", "line 8: .*loop, bad.inp -> bad.inp"),
        (".msh", "(0 fluent)\n", "not a Gmsh mesh"),
        (".msh", MSH.replace("4.1 0", "4 0"), "line 2: .*version 4.1 or 2.2"),
        (".msh", MSH[:-30], r"line \d+: \$Elements has no \$EndElements"),
        (".msh", re.sub(r"(\$Nodes\n)\d+", rf"\g<1>{HUGE}", MSH), r"line \d+: .*announced"),
        (".msh", re.sub(r"(\$Nodes\n)\d+", rf"\g<1>{HUGE}", OLD), r"line \d+: .*announced"),
        (".msh", re.sub(r"(\$Elements\n)\d+", rf"\g<1>{HUGE}", OLD), r"line \d+: .*announced"),
        (".msh", f"$MeshFormat\n2.2 1 8\n\1\0\0\0\n$EndMeshFormat\n$Nodes\n{HUGE}\n", r"byte \d+"),
        (".msh", OLD.replace("\n$EndElements", "9\n$EndElements"), r"element 3 uses node \d9"),
        (".bdf", "BEGIN BULK\n" + BDF, "no ENDDATA"),
        (".bdf", BDF.replace("GRID,2,,", "GRID,2,5,"), "line 2: coordinate system 5"),
        (".bdf", BDF + "CORD2R,5,5,,,,,,1.,1.\nGRID,4,5\n", "loop"),
        (".bdf", BDF + "CTRIA6,2,1,1,2,3,1\n", "line 5: CTRIA6 2 needs 6 or 3 grids"),
        (".bdf", BDF + "CTRIAX6,2,1,1,2,3\n", "line 5: the entry 'CTRIAX6'"),
        (".bdf", BDF + "=,*1,=\n", "line 5: the entry '='"),
        (".bdf", BDF + "GRID 4 0 1. 1. 0.\n", "line 5: .*8 columns"),
        (".bdf", BDF + "CROD,1,1,1,2\n", "element 1 is defined twice"),
        (".bdf", "INCLUDE 'bad.bdf'\n", "loop"),
        (".mesh", MEDIT.replace("Vertices 3", f"Vertices {HUGE}"), "line 5: .*announced"),
        (".mesh", MEDIT[:-5], "line 10: the last line is incomplete"),
        (".msh", MSH.replace("\n", "\r"), "carriage return"),
        (".vtk", VTK.replace("POINTS 3", f"POINTS {HUGE}"), "line 6: .*announced"),
        (".mesh", "MFEM mesh v1.0\n", "not a Medit mesh"),
        (".vtu", VTU.replace('Points="4"', f'Points="{HUGE}"'), "differ in size"),
        (".vtu", VTU.replace(">9<", ">42<"), "VTK type 42"),
        (".vtu", VTU[:400], "cut short"),
        (".exo", "CDF\1 and no more", "cut short"),
        (".med", "not HDF5", "cut short"),
    ],
)
def test_refusal(suffix, text, message, tmp_path, capfd):
    path = tmp_path / f"bad{suffix}"
    path.write_text(text)
    if suffix in (".exo", ".med"):
        pytest.importorskip({".exo": "netCDF4", ".med": "h5py"}[suffix])
    tracemalloc.start()
    try:
        with pytest.raises(MeshFileError, match=f"bad{suffix}.*{message}"):
            read(path)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()
    assert capfd.readouterr() == ("", "")


def test_includes_that_multiply_are_stopped(tmp_path):
    for level in range(30):
        (tmp_path / f"{level}.inp").write_text(f"*include,input={level + 1}.inp\n" * 2)
    (tmp_path / "30.inp").write_text("**" + " " * 1_000_000)
    with pytest.raises(MeshFileError, match="go beyond"):
        read(tmp_path / "0.inp")


@pytest.mark.parametrize(
    ("name", "package"), [("med_hex20.med", "h5py"), ("exodus_hex20.exo", "netCDF4")]
)
def test_missing_package(name, package, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=rf"{name}.*{package}: pip install 'fado-fem\[formats\]'"):
        read(FILES / name)


def test_dim_must_hold_the_mesh():
    with pytest.raises(MeshFileError, match="extends in z"):
        read(FILES / "inp_s4r.inp", dim=2)
    assert read(FILES / "inp_b32.inp", dim=1).points.shape == (3, 1)


@pytest.mark.parametrize(
    "name", ["gmsh41_wedge15.msh", "exodus_hex20.exo", "bdf_chexa20.bdf", "vtu_two_pieces.vtu"]
)
def test_no_truncation_goes_unnoticed(name, tmp_path):
    data = (FILES / name).read_bytes().rstrip()
    for length in range(0, len(data), 13):
        (tmp_path / name).write_bytes(data[:length])
        with pytest.raises(MeshFileError, match=name):
            read(tmp_path / name)


WORDS = [
    b"",
    b"-1",
    b"0",
    b"7",
    b"1e999",
    b"nan",
    b"9" * 30,
    HUGE.encode(),
    b",",
    b"\n",
    b"*",
    b"\xff",
]


def mutate(data, rng):
    pieces = re.split(rb"([\s,=]+)" if rng.random() < 0.6 else rb"(\n)", data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(pieces))
        pieces[at] = rng.choice(
            [rng.choice(WORDS), rng.choice(pieces), pieces[at][:-1], pieces[at] * 2]
        )
    return b"".join(pieces)


@pytest.mark.parametrize("runs", [25, pytest.param(500, marks=pytest.mark.slow)])
@pytest.mark.filterwarnings("error")
def test_fuzzed_text_is_read_or_refused_on_purpose(runs, tmp_path, capfd):
    rng = random.Random(runs)
    samples = {
        p.name: p.read_bytes()
        for p in sorted(FILES.glob("*"))
        if p.suffix in (".msh", ".inp", ".bdf")
    }
    samples["triangle.mesh"] = MEDIT.encode()
    outcomes = set()
    for name, data in samples.items():
        for _ in range(runs):
            (tmp_path / name).write_bytes(mutant := mutate(data, rng))
            try:
                outcomes.add(read(tmp_path / name).measure() > 0)
            except MeshFileError as error:
                assert error.__cause__ is None, mutant  # not merely caught by the safety net
                outcomes.add("refused")
    assert outcomes == {True, "refused"}
    assert capfd.readouterr() == ("", "")


def test_info_command(capsys):
    assert main(["info", str(FILES / "inp_surface.inp")]) == 0
    shown = capsys.readouterr().out
    assert re.search(r"cells +1 hexahedron\n", shown)
    assert re.search(r"'top' +1 quad +area 1 +0.5, 0.5, 1\n", shown)
    assert re.search(r"'boundary' +6 quad +area 6", shown)
    assert main(["info", "absent.msh"]) == 1
    assert "absent.msh" in capsys.readouterr().err


@pytest.mark.parametrize("runs", [40, pytest.param(1500, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.msh", {"file_format": "gmsh", "binary": True}),
        ("a.msh", {"file_format": "gmsh22", "binary": True}),
        ("a.vtk", {"file_format": "vtk42", "binary": True}),
        ("a.vtk", {"binary": False}),
        ("a.vtu", {}),
        ("a.xdmf", {"data_format": "XML"}),
    ],
)
def test_damaged_bytes_are_read_or_refused(name, options, runs, tmp_path, capfd):
    path, given, rng = tmp_path / name, box((2, 1, 1)), random.Random(runs)
    to_meshio(given.points, given.cells).write(path, **options)
    data, refused = path.read_bytes(), 0
    capfd.readouterr()
    for _ in range(runs):
        at = rng.randrange(len(data))
        junk = rng.choice([b"", b"\xff" * 4, b"\x7f", b"\0", b"9", rng.randbytes(2)])
        path.write_bytes(data[:at] + junk + data[at + max(len(junk), 1) :])
        try:
            assert read(path).measure() > 0
        except MeshFileError as error:
            assert not isinstance(error.__cause__, MemoryError)
            refused += 1
    assert refused > runs // 10
    assert capfd.readouterr() == ("", "")


def test_a_deck_cut_off_between_two_elements(tmp_path):
    nodes = [f"{n}, {n}, 0" for n in range(1, 41)]
    lines = ["*NODE", *nodes, "*ELEMENT, TYPE=T2D2", *(f"{n}, {n}, {n + 1}" for n in range(1, 20))]
    path = tmp_path / "cut.inp"
    path.write_text("\n".join(lines) + "\n")
    with pytest.raises(MeshFileError, match="line 61.*20 nodes are in none.*cut off"):
        read(path)
    path.write_text("\n".join([*lines, "*HEADING"]))
    assert read(path).measure() == pytest.approx(19)
