import math

import numpy as np
import pytest

from fem.basis import CELL_NAMES, cell, lagrange, quadrature, shape

NAMES = CELL_NAMES[1:]
SHAPES = [name for name in NAMES if cell(name).order == 1]


def inside(name, count=7):
    weights = np.random.default_rng(0).dirichlet(np.ones(cell(name).corners), count)
    return weights @ cell(cell(name).shape).nodes


def bases():
    yield from (pytest.param(cell(name).basis, id=name) for name in NAMES)
    yield from (pytest.param(lagrange(s, p), id=f"{s}-{p}") for s in SHAPES for p in (0, 3, 5))


@pytest.mark.parametrize("basis", list(bases()))
def test_basis_is_nodal_and_reproduces_polynomials_with_their_derivatives(basis):
    assert basis.tabulate(basis.nodes, 0)[0] == pytest.approx(np.eye(len(basis.nodes)), abs=1e-9)
    xi, p = inside(basis.shape), basis.degree
    a = np.array([0.7, -0.4, 0.3])[: xi.shape[1]]
    N, dN, d2N = (np.moveaxis(table, 1, -1) for table in basis.tabulate(xi, 2))
    nodal, s = (2 + basis.nodes @ a) ** p, 2 + xi @ a
    assert N @ nodal == pytest.approx(s**p, abs=1e-8)
    assert dN @ nodal == pytest.approx(np.outer(p * s ** (p - 1), a), abs=1e-7)
    curvature = np.multiply.outer(p * (p - 1) * s ** (p - 2), np.outer(a, a))
    assert d2N @ nodal == pytest.approx(curvature, abs=1e-6)


@pytest.mark.parametrize("name", NAMES[2:])
def test_trace_on_a_face_is_the_face_basis_and_faces_point_outward(name):
    kind = cell(name)
    for face, nodes in kind.faces:
        N, dN = shape(face, inside(face))
        on_face = shape(name, N @ kind.nodes[nodes])[0]
        assert on_face[:, nodes] == pytest.approx(N, abs=1e-12)
        assert np.abs(np.delete(on_face, nodes, axis=1)).max() < 1e-12
        outward = kind.nodes[nodes].mean(axis=0) - kind.nodes.mean(axis=0)
        assert np.linalg.det([outward, *(dN[0].T @ kind.nodes[nodes])]) > 0


@pytest.mark.parametrize("name", [name for name in NAMES if name != "pyramid14"])
def test_shape_functions_are_vtks(name):
    vtk = pytest.importorskip("vtkmodules.vtkCommonDataModel")
    from fem.io.results import VTK_TYPES

    theirs = vtk.vtkGenericCell()
    theirs.SetCellType(VTK_TYPES[name])
    kind = cell(name)
    nodes = np.reshape(theirs.GetRepresentativeCell().GetParametricCoords(), (-1, 3))
    expected = nodes[: len(kind.nodes), : kind.dim]
    if kind.shape == "pyramid":  # VTK collapses a cube, so only the base and the order compare
        base = kind.nodes[:, 2] == 0
        assert expected[base] == pytest.approx(kind.nodes[base])
        return
    unit = (lambda x: (x + 1) / 2) if kind.nodes.min() < 0 else (lambda x: x)
    assert unit(kind.nodes) == pytest.approx(expected)
    weights = [0.0] * len(kind.nodes)
    xi = inside(name)[0]
    theirs.InterpolateFunctions(np.pad(unit(xi), (0, 3 - kind.dim)).tolist(), weights)
    assert shape(name, xi)[0] == pytest.approx(weights, abs=1e-12)


def moment(name, powers):
    """The integral of a monomial over the reference cell, in closed form."""
    f = math.factorial
    if name in ("triangle", "tetra"):
        return math.prod(map(f, powers)) / f(sum(powers) + len(powers))
    if name == "wedge":
        return moment("triangle", powers[:2]) / (powers[2] + 1)
    if name == "pyramid":
        i, j, k = powers
        return f(k) * f(i + j + 2) / f(i + j + k + 3) / (i + 1) / (j + 1)
    return math.prod((1 + (-1) ** p) / (p + 1) for p in powers)


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("degree", [0, 1, 2, 3, 4, 5, 6, 9, 16])
def test_quadrature_is_exact_with_positive_weights(name, degree):
    points, weights = quadrature(name, degree)
    assert weights.min() > 0
    for powers in np.ndindex(*[degree + 1] * cell(name).dim):
        if sum(powers) in (degree, degree - 1):
            found = weights @ (points**powers).prod(axis=1)
            assert found == pytest.approx(moment(name, powers), rel=1e-10, abs=1e-14)


def test_the_usual_rules_are_the_small_ones():
    rules = [("tetra", 1), ("tetra", 2), ("triangle", 2), ("hexahedron", 3), ("hexahedron27", 5)]
    assert [len(quadrature(*rule)[1]) for rule in rules] == [1, 4, 3, 8, 27]


@pytest.mark.parametrize("name", NAMES)
def test_shape_can_be_differentiated_in_xi(name):
    import fado

    xi = inside(name)[0]
    N, dN = shape(name, xi)
    assert fado.jacobian(lambda x: shape(name, x)[0])(xi) == pytest.approx(dN, abs=1e-12)
    assert fado.jacobian(lambda x: shape(name, list(x))[0])(xi) == pytest.approx(dN, abs=1e-12)
    second = cell(name).basis.tabulate([xi], 2)[2][0]
    assert fado.jacobian(lambda x: shape(name, x)[1])(xi) == pytest.approx(second, abs=1e-11)
    assert N.shape == (len(cell(name).nodes),)


def test_a_point_on_a_line_may_be_a_number():
    assert shape("line", 0.5)[0] == pytest.approx([0.25, 0.75])
    assert shape("line", [0.5])[1].shape == (2, 1)
    assert shape("line3", [-1, 0, 1])[0].shape == (3, 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cell("hex8"), "unknown cell type 'hex8'.*hexahedron"),
        (lambda: shape("quad", [0, 0, 0]), "has 2 coordinates"),
        (lambda: quadrature("quad", -1), "from 0 to 60"),
        (lambda: lagrange("quad", 1.5), "whole number"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
