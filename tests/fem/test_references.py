"""Published benchmarks for solids and heat conduction, each at its stated tolerance."""

import numpy as np
import pytest
from support.solids import conduction, cook, hooke, lame, mapped, pull, stress, traction

import fem


def check_patch(mesh, outer, field, constants, expected):
    model = fem.Model(mesh, u=mesh.dim)
    model.add(hooke, **constants)
    model.fix("u", on=outer, to=lambda X, t: field @ X)
    state = fem.solve(model)
    np.testing.assert_allclose(state["u"], mesh.points @ field.T, rtol=1e-9, atol=1e-18)
    for values in (state.at_quadrature(stress), state.per_cell(stress), state.at_nodes(stress)):
        np.testing.assert_allclose(values, np.broadcast_to(expected, values.shape), rtol=1e-9)


def test_membrane_patch_of_macneal_and_harder():
    outer = [(0, 0), (0.24, 0), (0.24, 0.12), (0, 0.12)]
    inner = [(0.04, 0.02), (0.18, 0.03), (0.16, 0.08), (0.08, 0.08)]
    quads = [[0, 1, 5, 4], [1, 2, 6, 5], [2, 3, 7, 6], [3, 0, 4, 7], [4, 5, 6, 7]]
    field = 1e-3 * np.array([[1, 0.5], [0.5, 1]])
    expected = [[4000 / 3, 400], [400, 4000 / 3]]
    mesh = fem.Mesh(outer + inner, {"quad": quads})
    check_patch(mesh, range(4), field, lame(1e6, 0.25, plane_stress=True), expected)


def test_solid_patch_of_macneal_and_harder():
    outer = [(x, y, z) for z in (0, 1) for x, y in [(0, 0), (1, 0), (1, 1), (0, 1)]]
    inner = [
        *[(0.249, 0.342, 0.192), (0.826, 0.288, 0.288), (0.850, 0.649, 0.263)],
        *[(0.273, 0.750, 0.230), (0.320, 0.186, 0.643), (0.677, 0.305, 0.683)],
        *[(0.788, 0.693, 0.644), (0.165, 0.745, 0.702)],
    ]
    sides = np.array(
        [[0, 1, 2, 3], [7, 6, 5, 4], [0, 4, 5, 1], [1, 5, 6, 2], [2, 6, 7, 3], [3, 7, 4, 0]]
    )
    bricks = np.vstack([np.hstack([sides, sides + 8]), np.arange(8, 16)])
    mesh = fem.Mesh(outer + inner, {"hexahedron": bricks})
    field = 0.5e-3 * (np.ones((3, 3)) + np.eye(3))
    check_patch(mesh, range(8), field, lame(1e6, 0.25), 400 + 1600 * np.eye(3))


def test_cooks_membrane():
    model = fem.Model(cook(32, "quad9"), u=2)
    model.add(hooke, **lame(1, 1 / 3, plane_stress=True))
    model.add(traction, on="xmax", force=[0, 1 / 16])
    model.fix("u", on="xmin")
    state = fem.solve(model)
    assert state.at("u", [48, 52])[1] == pytest.approx(23.97, rel=3e-3)
    assert state.reaction("u", on="xmin") == pytest.approx([0, -1], abs=1e-8)


def elliptic_quarter(s, r, *z):
    """x runs from the inner ellipse to the outer one, and y round from the x axis."""
    s, angle = s * (1 + s) / 2, r * (1 + 2 * r) * np.pi / 6
    return (2 + 1.25 * s) * np.cos(angle), (1 + 1.75 * s) * np.sin(angle), *z


def with_symmetry(mesh):
    model = fem.Model(mesh, u=mesh.dim)
    model.fix("u", on="ymin", components=1)
    model.fix("u", on="ymax", components=0)
    return model


def test_nafems_le1_elliptic_membrane():
    model = with_symmetry(mapped(fem.box((20, 30), cell="quad8"), elliptic_quarter))
    model.add(hooke, **lame(210e9, 0.3, plane_stress=True))
    model.add(pull, on="xmax", size=10e6)
    assert fem.solve(model).at(stress, [2, 0])[1, 1] == pytest.approx(92.7e6, rel=0.01)


def test_nafems_le10_thick_plate():
    mesh = mapped(fem.box((8, 12, 4), size=(1, 1, 0.6), cell="hexahedron20"), elliptic_quarter)
    model = with_symmetry(mesh)
    model.add(hooke, **lame(210e9, 0.3))
    model.add(pull, on="zmax", size=-1e6)
    model.fix("u", on="xmax", components=[0, 1])
    rim = mesh.select_nodes("xmax")
    model.fix("u", on=rim[np.isclose(mesh.points[rim, 2], 0.3)], components=2)
    corner = np.linalg.norm(mesh.points - [2, 0, 0.6], axis=1).argmin()
    assert fem.solve(model).at_nodes(stress)[corner, 1, 1] == pytest.approx(-5.38e6, rel=0.03)


def test_kirschs_plate():
    def around_hole(s, r):
        cos, sin = np.cos(r * np.pi / 2), np.sin(r * np.pi / 2)
        radius = (4 / np.maximum(cos, sin)) ** s
        return radius * cos, radius * sin

    @fem.density
    def exact_traction(u, X, normal):
        q, angle = 1 / (X @ X), np.arctan2(X[1], X[0])
        c2, c4, s2, s4 = np.cos(2 * angle), np.cos(4 * angle), np.sin(2 * angle), np.sin(4 * angle)
        xx = 1 - q * (1.5 * c2 + c4) + 1.5 * q**2 * c4
        yy = -q * (0.5 * c2 - c4) - 1.5 * q**2 * c4
        xy = -q * (0.5 * s2 + s4) + 1.5 * q**2 * s4
        return -u @ np.array([[xx, xy], [xy, yy]]) @ normal

    model = with_symmetry(mapped(fem.box((40, 32), cell="quad9"), around_hole))
    model.add(hooke, **lame(1000, 0.3, plane_stress=True))
    model.add(exact_traction, on="xmax")
    state = fem.solve(model)
    assert state.at(stress, [0, 1])[0, 0] == pytest.approx(3, rel=0.01)
    assert state.at(stress, [1, 0])[1, 1] == pytest.approx(-1, rel=0.01)
    assert state.at("u", [1, 0])[0] == pytest.approx(0.003, rel=1e-3)
    assert state.at("u", [0, 1])[1] == pytest.approx(-0.001, rel=1e-3)


def test_nafems_t4_convection():
    model = fem.Model(fem.box((24, 40), size=(0.6, 1), cell="triangle6"), T=1)
    model.add(conduction, k=52)
    for side in ("xmax", "ymax"):
        model.add(fem.density(lambda T, h: h * T**2 / 2), on=side, h=750)
    model.fix("T", on="ymin", to=100)
    assert fem.solve(model).at("T", [0.6, 0.2]) == pytest.approx(18.25, rel=3e-3)


@fem.density
def compressible(grad_u, mu, kappa):
    F = np.eye(2) + grad_u
    J = np.linalg.det(F)
    shear = mu / 2 * (J ** (-2 / 3) * (np.sum(F * F) + 1) - 3)
    return shear + kappa / 4 * (J**2 - 1 - 2 * np.log(J))


DEAL_II = {
    "quad": [8.638, 12.07, 13.86, 14.49, 14.67, 14.72],
    "quad9": [14.30, 14.65, 14.71, 14.73, 14.74, 14.74],
}


@pytest.mark.parametrize("cell", DEAL_II)
@pytest.mark.parametrize("level", range(6))
def test_compressible_cook_of_pelteret_and_mcbride(cell, level):
    model = fem.Model(cook(2 ** (level + 1), cell), u=2)
    model.add(compressible, mu=0.4225, kappa=2 * 0.4225 * 1.3 / (3 * 0.4))
    model.add(traction, on="xmax", force=[0, 1 / 16])
    model.fix("u", on="xmin")
    tip = fem.solve(model).at("u", [48, 52])[1]
    assert tip == pytest.approx(DEAL_II[cell][level], rel=1e-3)
