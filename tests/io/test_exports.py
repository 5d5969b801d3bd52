"""Meshes that Gmsh, VTK and meshio export, in every format and cell type that they can."""

import numpy as np
import pytest

from fem.basis import CELL_NAMES, cell
from fem.io import MeshFileError, read, to_meshio, to_pyvista
from fem.mesh import box, cells, faces


@pytest.fixture(scope="module")
def gmsh():
    try:
        import gmsh
    except (ImportError, OSError):
        pytest.skip("gmsh is not installed")
    gmsh.initialize(interruptible=False)
    gmsh.option.setNumber("General.Terminal", 0)
    yield gmsh
    gmsh.finalize()


def make_block(gmsh, name):
    """A block of 1 x 2 x 3, in two groups, with its base in a third."""
    kind = cell(name)
    gmsh.clear()
    geo = gmsh.model.geo
    line = geo.extrude([(0, geo.addPoint(0, 0, 0))], 1, 0, 0, [2])[1]
    base = geo.extrude([line], 0, 2, 0, [2], recombine=kind.shape in ("hexahedron", "pyramid"))[1]
    layers = [] if kind.shape in ("tetra", "pyramid") else [2]
    solid = geo.extrude([base], 0, 0, 3, layers, recombine=bool(layers))[1]
    geo.synchronize()
    gmsh.model.addPhysicalGroup(2, [base[1]], 7, name="base")
    gmsh.model.addPhysicalGroup(3, [solid[1]], 8, name="steel")
    gmsh.model.addPhysicalGroup(3, [solid[1]], 9, name="all")
    options = {"ElementOrder": kind.order, "SecondOrderIncomplete": kind.serendipity}
    for option, value in (options | {"MeshSizeMax": 1, "MeshSizeMin": 1}).items():
        gmsh.option.setNumber(f"Mesh.{option}", value)
    gmsh.model.mesh.generate(3)


def export(gmsh, path, **options):
    defaults = {"Binary": 0, "MshFileVersion": 4.1, "SaveParametric": 0, "BdfFieldFormat": 1}
    for option, value in (defaults | options).items():
        gmsh.option.setNumber(f"Mesh.{option}", value)
    gmsh.write(str(path))
    return path


def check_block(mesh, name):
    assert name in mesh.cells
    assert (mesh.measure(), mesh.measure(faces())) == pytest.approx((6, 22), rel=1e-5)
    for kind, rows in mesh.cells.items():  # straight cells have each node between its parents
        X = mesh.points[rows]
        between = np.stack([X[:, parents].mean(axis=1) for parents in cell(kind).parents], axis=1)
        assert np.abs(X - between).max() < 1e-5


SOLIDS = [name for name in CELL_NAMES if cell(name).dim == 3]


@pytest.mark.parametrize("name", SOLIDS)
def test_gmsh_exports(gmsh, name, tmp_path):
    make_block(gmsh, name)
    labels, positions, _ = gmsh.model.mesh.getNodes()
    for version, binary, parametric in (
        (4.1, 0, 0),
        (4.1, 1, 1),
        (4.1, 0, 1),
        (2.2, 0, 0),
        (2.2, 1, 0),
    ):
        options = {"MshFileVersion": version, "Binary": binary, "SaveParametric": parametric}
        mesh = read(export(gmsh, tmp_path / "block.msh", **options))
        check_block(mesh, name)
        assert [mesh.measure(on) for on in ("base", "steel", "all")] == pytest.approx([2, 6, 6])
        if version == 4.1:
            found = mesh.points[mesh.node_labels.index(labels)]
            assert found == pytest.approx(positions.reshape(-1, 3))


@pytest.mark.parametrize(
    ("suffix", "name", "options"),
    [
        *(("med", name, {}) for name in SOLIDS if name not in ("wedge18", "pyramid14")),
        *(("vtk", name, {"Binary": 1}) for name in SOLIDS[:-2]),
        *(("inp", name, {}) for name in SOLIDS[:7]),
        *(("mesh", name, {}) for name in ("tetra", "tetra10", "hexahedron")),
        *(
            ("bdf", name, {"BdfFieldFormat": form})
            for name in ("tetra10", "hexahedron", "hexahedron20", "wedge15", "pyramid")
            for form in range(3)
        ),
    ],
)
def test_other_formats_from_gmsh(gmsh, suffix, name, options, tmp_path):
    make_block(gmsh, name)
    gmsh.model.removePhysicalGroups([(3, 9)])
    mesh = read(export(gmsh, tmp_path / f"block.{suffix}", **options))
    check_block(mesh, name)
    if suffix in ("med", "inp"):
        assert (mesh.measure("base"), mesh.measure("steel")) == pytest.approx((2, 6))


def test_partitioned_gmsh_file(gmsh, tmp_path):
    make_block(gmsh, "tetra")
    gmsh.option.setNumber("Mesh.PartitionCreateGhostCells", 1)
    gmsh.model.mesh.partition(3)
    for binary in 0, 1:
        mesh = read(export(gmsh, tmp_path / "parts.msh", Binary=binary))
        check_block(mesh, "tetra")
        assert {name: mesh.measure(name) for name in mesh.sets} == pytest.approx(
            {"base": 2, "steel": 6, "all": 6}
        )


def test_third_order_is_refused(gmsh, tmp_path):
    make_block(gmsh, "hexahedron")
    gmsh.model.mesh.setOrder(3)
    with pytest.raises(MeshFileError, match=r"line \d+: element type.*ElementOrder 1 or 2"):
        read(export(gmsh, tmp_path / "cubic.msh"))


@pytest.mark.parametrize("mode", ["Ascii", "Binary", "Appended", "Raw"])
@pytest.mark.parametrize("compressor", ["None", "ZLib", "LZMA"])
@pytest.mark.parametrize("header", ["UInt32", "UInt64"])
def test_vtu_as_vtk_writes_it(mode, compressor, header, tmp_path):
    pytest.importorskip("pyvista")
    from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridWriter

    given = box((2, 2, 3), size=(1, 2, 3), cell="wedge15")
    material = 1 + (given.points[given.cells["wedge15"], 2].mean(axis=1) > 1)
    writer = vtkXMLUnstructuredGridWriter()
    writer.SetInputData(to_pyvista(given.points, given.cells, {}, {"material": material}))
    getattr(writer, f"SetDataModeTo{mode.replace('Raw', 'Appended')}")()
    getattr(writer, f"SetCompressorTypeTo{compressor}")()
    getattr(writer, f"SetHeaderTypeTo{header}")()
    writer.SetEncodeAppendedData(mode != "Raw")
    writer.SetBlockSize(256)
    writer.SetByteOrder(header == "UInt64")
    writer.SetFileName(str(tmp_path / "block.vtu"))
    writer.Write()
    mesh = read(tmp_path / "block.vtu")
    check_block(mesh, "wedge15")
    assert mesh.measure("material=2") == pytest.approx(4)


@pytest.mark.parametrize("binary", [False, True])
def test_legacy_vtk_as_vtk_writes_it(binary, tmp_path):
    pytest.importorskip("pyvista")
    given = box((1, 1, 3), size=(1, 2, 3))
    fields = {"u": given.points, "T": np.full(len(given.points), np.nan), "id": np.arange(16)}
    grid = to_pyvista(given.points, given.cells, fields, {"layer no": [4, 4, 6]})
    grid.GetPoints().GetData().GetRange(-1)  # which is then saved as METADATA
    grid.save(tmp_path / "block.vtk", binary=binary)
    mesh = read(tmp_path / "block.vtk")
    check_block(mesh, "hexahedron")
    assert {name: mesh.measure(name) for name in mesh.sets} == pytest.approx(
        {"layer no=4": 4, "layer no=6": 2}
    )


@pytest.mark.parametrize("suffix", ["xdmf", "vtk", "vtu", "meshb", "exo", "med"])
def test_files_and_objects_from_meshio(suffix, tmp_path):
    pytest.importorskip("h5py"), pytest.importorskip("netCDF4")
    given = box((2, 2, 3), size=(1, 2, 3))
    theirs = to_meshio(given.points, {**given.cells, **given.select("zmin").cells})
    check_block(read(theirs), "hexahedron")
    theirs.write(tmp_path / f"block.{suffix}")
    mesh = read(tmp_path / f"block.{suffix}")
    check_block(mesh, "hexahedron")
    assert mesh.measure("quad") == pytest.approx(2)


@pytest.mark.parametrize("version", [2.2, 4.1])
def test_groups_of_a_meshio_mesh_read_from_gmsh(gmsh, version, tmp_path):
    import meshio

    make_block(gmsh, "hexahedron")
    mesh = read(meshio.gmsh.read(export(gmsh, tmp_path / "block.msh", MshFileVersion=version)))
    check_block(mesh, "hexahedron")
    assert [mesh.measure(on) for on in ("base", "steel", "all")] == pytest.approx([2, 6, 6])


def test_xdmf_with_tags_as_fenics_writes_them(tmp_path):
    def grid(kind, size, rows, rest):
        item = f'<DataItem Dimensions="{len(rows.split()) // size} {size}" NumberType="Int">'
        return (
            f'<Grid><Topology TopologyType="{kind}">{item}{rows}</DataItem></Topology>{rest}</Grid>'
        )

    def tags(name, values):
        item = (
            f'<DataItem Dimensions="{len(values.split())} 1" NumberType="Int">{values}</DataItem>'
        )
        return f'<xi:include/><Attribute Name="{name}" Center="Cell">{item}</Attribute>'

    points = '<DataItem Dimensions="4 2">0 0 2 0 2 1 0 3</DataItem>'
    (tmp_path / "tags.xdmf").write_text(
        '<Xdmf xmlns:xi="http://www.w3.org/2001/XInclude"><Domain>'
        + grid("Triangle", 3, "0 1 2 0 2 3", f'<Geometry GeometryType="XY">{points}</Geometry>')
        + grid("Triangle", 3, "3 0 2 2 0 1", tags("cells", "5 6"))
        + grid("PolyLine", 2, "0 3", tags("facets", "5"))
        + "</Domain></Xdmf>"
    )
    mesh = read(tmp_path / "tags.xdmf")
    found = [mesh.measure(on) for on in (None, cells("cells=5"), "cells=6", "facets=5")]
    assert found == pytest.approx([4, 3, 1, 3])


@pytest.mark.parametrize(
    ("name", "element_type", "order", "sides"),
    [
        ("tetra10", "TETRA10", range(10), 4),
        ("hexahedron", "HEX", range(8), 6),
        ("wedge15", "WEDGE15", [*range(9), 12, 13, 14, 9, 10, 11], 5),
        ("pyramid", "PYRAMID5", range(5), 5),
        ("quad", "QUAD4", range(4), 4),
        ("quad", "SHELL4", range(4), 6),
    ],
)
def test_exodus_sides_are_those_that_vtk_finds(name, element_type, order, sides, tmp_path):
    netcdf, pyvista = pytest.importorskip("netCDF4"), pytest.importorskip("pyvista")
    points = cell(name).nodes
    points = np.pad(points, ((0, 0), (0, element_type == "SHELL4")))
    path = tmp_path / "one.exo"
    with netcdf.Dataset(path, "w", format="NETCDF3_64BIT_OFFSET") as file:

        def store(variable, values, **dimensions):
            for dimension in dimensions.keys() - file.dimensions.keys():
                file.createDimension(dimension, dimensions[dimension])
            kind = "f8" if variable == "coord" else "i4"
            file.createVariable(variable, kind, tuple(dimensions))[:] = values
            return file[variable]

        file.setncatts({"title": "one", "file_size": 0, "floating_point_word_size": 8})
        file.version = file.api_version = np.float32(5.1)
        for dimension, size in {"num_elem": 1, "time_step": None, "len_string": 33}.items():
            file.createDimension(dimension, size)
        store("coord", points.T, num_dim=points.shape[1], num_nodes=len(points))
        rows = np.array([order]) + 1
        store(
            "connect1", rows, num_el_in_blk1=1, num_nod_per_el1=len(points)
        ).elem_type = element_type
        for kind, ids, count in (
            ("eb", [9], "num_el_blk"),
            ("ss", range(1, sides + 1), "num_side_sets"),
        ):
            store(f"{kind}_prop1", list(ids), **{count: len(ids)}).setncattr("name", "ID")
            store(f"{kind}_status", 1, **{count: len(ids)})
        for side in range(1, sides + 1):
            store(f"elem_ss{side}", 1, **{f"num_side_ss{side}": 1})
            store(f"side_ss{side}", side, **{f"num_side_ss{side}": 1})
    reader = pyvista.get_reader(path)
    reader.side_sets.enable_all()
    mesh = read(path, dim=points.shape[1])
    for side, theirs in enumerate(reader.read()["Side Sets"], start=1):
        ours = mesh.points[mesh.select(str(side)).nodes]
        assert sorted(ours.tolist()) == sorted(theirs.points[:, : points.shape[1]].tolist())
    assert side == sides
