"""Linear solids and steady heat conduction."""

import numpy as np
from support.solids import cook, mapped
from verification.harness import Row, problem

import fem
from fem import library as lib

PLANE_STRESS = lib.solid(lib.elastic, plane="stress")
MACNEAL = "MacNeal and Harder (1985)"


def patch_rows(mesh, outer, term, field, expected):
    model = fem.Model(mesh, u=mesh.dim)
    model.add(term, E=1e6, nu=0.25)
    model.fix("u", on=outer, to=lambda X, t: field @ X)
    state = fem.solve(model)
    exact, stress = mesh.points @ field.T, state.at_quadrature("cauchy_stress")
    parts = {"σxx": stress[..., 0, 0], "σyy": stress[..., 1, 1], "σxy": stress[..., 0, 1]}
    if mesh.dim == 3:
        parts |= {"σzz": stress[..., 2, 2], "σxz": stress[..., 0, 2], "σyz": stress[..., 1, 2]}
    for name, values in parts.items():
        wanted = expected[name[1] != name[2]]
        yield Row(f"{name}, worst point", wanted, values.flat[abs(values - wanted).argmax()], 1e-9)
    worst = abs(state["u"] - exact).argmax()
    yield Row("u, worst node", exact.flat[worst], state["u"].flat[worst], 1e-9, abs(exact).max())


@problem("Element tests", "Membrane patch", MACNEAL)
def membrane_patch():
    """Five distorted quadrilaterals in plane stress."""
    outer = [(0, 0), (0.24, 0), (0.24, 0.12), (0, 0.12)]
    inner = [(0.04, 0.02), (0.18, 0.03), (0.16, 0.08), (0.08, 0.08)]
    quads = [[0, 1, 5, 4], [1, 2, 6, 5], [2, 3, 7, 6], [3, 0, 4, 7], [4, 5, 6, 7]]
    mesh, field = fem.Mesh(outer + inner, {"quad": quads}), np.array([[1, 0.5], [0.5, 1]]) / 1e3
    yield from patch_rows(mesh, range(4), PLANE_STRESS, field, (4000 / 3, 400))


@problem("Element tests", "Solid patch", MACNEAL)
def solid_patch():
    """Seven distorted bricks."""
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
    mesh, field = fem.Mesh(outer + inner, {"hexahedron": bricks}), (1 + np.eye(3)) / 2e3
    yield from patch_rows(mesh, range(8), lib.elastic, field, (2000, 400))


def tip_motion(mesh, term, axis, E=1e7, **constants):
    """The mean motion of the face xmax along a unit force on it, with xmin clamped."""
    model, area = fem.Model(mesh, u=mesh.dim), mesh.measure("xmax")
    model.add(term, E=E, **constants)
    model.add(lib.traction, on="xmax", force=np.eye(mesh.dim)[axis] / area)
    model.fix("u", on="xmin")
    return fem.solve(model).integrate("u", on="xmax")[axis] / area


@problem("Element tests", "Straight cantilever of solids", MACNEAL)
def straight_cantilever():
    """Six cells. The plain quadrilaterals must lock, by the fractions computed for them."""
    for cell, formulation in ("hexahedron", "enhanced"), ("hexahedron27", "plain"):
        mesh = fem.box((6, 1, 1), size=(6, 0.2, 0.1), cell=cell)
        for axis, published in enumerate([3.0e-5, 0.1081, 0.4321]):
            ours = tip_motion(mesh, lib.solid(lib.elastic, formulation), axis, nu=0.3)
            yield Row(f"force {'xyz'[axis]}, {formulation} {cell}", published, ours, 0.03)
    x, y = (flat := fem.box((6, 1), size=(6, 0.2))).points.T
    for shape, lean, published in [
        ("rectangles", 0, 0.0933),
        ("trapezoids", (-1) ** x.round(), 0.0269),
        ("parallelograms", 1, 0.0342),
    ]:
        mesh = flat.with_points(np.column_stack([x + (x % 6 != 0) * lean * (y - 0.1), y]))
        ours = tip_motion(mesh, PLANE_STRESS, 1, E=1e6, nu=0.3) / 0.1081
        yield Row(f"locking of plain {shape}", published, ours, 0.01)


@problem("Element tests", "Curved cantilever of solids", MACNEAL)
def curved_cantilever():
    """A quarter ring of 36 × 3 × 1 hexahedron27."""

    def ring(s, r, z):
        return (4.12 + r) * np.sin(s), (4.12 + r) * np.cos(s), z

    mesh = mapped(fem.box((36, 3, 1), size=(np.pi / 2, 0.2, 0.1), cell="hexahedron27"), ring)
    yield Row("radial", 0.08734, tip_motion(mesh, lib.elastic, 0, nu=0.25), 0.03)
    yield Row("out of plane", 0.5022, tip_motion(mesh, lib.elastic, 2, nu=0.25), 0.03)


@problem("Linear solids", "Cook's membrane", "Cook (1974), via FinEtoolsDeforLinear.jl")
def cooks_membrane():
    """32 × 32 quad9 in plane stress."""
    model = fem.Model(cook(32, "quad9"), u=2)
    model.add(PLANE_STRESS, E=1, nu=1 / 3)
    model.add(lib.traction, on="xmax", force=[0, 1 / 16])
    model.fix("u", on="xmin")
    yield Row("u_y at (48, 52)", 23.97, fem.solve(model).at("u", [48, 52])[1], 3e-3)


def elliptic_quarter(s, r, *z):
    """x runs from the inner ellipse to the outer one, and y round from the x axis."""
    s, angle = s * (1 + s) / 2, r * (1 + 2 * r) * np.pi / 6
    return (2 + 1.25 * s) * np.cos(angle), (1 + 1.75 * s) * np.sin(angle), *z


def quarter(mesh, **constants):
    model = fem.Model(mesh, u=mesh.dim)
    model.add(lib.elastic if mesh.dim == 3 else PLANE_STRESS, nu=0.3, **constants)
    model.fix("u", on="ymin", components="y")
    model.fix("u", on="ymax", components="x")
    return model


@problem("Linear solids", "Elliptic membrane", "NAFEMS LE1")
def elliptic_membrane():
    """20 × 30 quad8."""
    model = quarter(mapped(fem.box((20, 30), cell="quad8"), elliptic_quarter), E=210e3)
    model.add(lib.dead_pressure, on="xmax", value=-10)
    yield Row("σyy at D, MPa", 92.7, fem.solve(model).at("cauchy_stress", [2, 0])[1, 1], 0.01)


@problem("Linear solids", "Thick plate", "NAFEMS LE10")
def thick_plate():
    """8 × 12 × 4 hexahedron20, with the stress recovered at the nodes."""
    mesh = mapped(fem.box((8, 12, 4), size=(1, 1, 0.6), cell="hexahedron20"), elliptic_quarter)
    model, rim = quarter(mesh, E=210e3), mesh.select_nodes("xmax")
    model.add(lib.dead_pressure, on="zmax", value=1)
    model.fix("u", on="xmax", components="xy")
    model.fix("u", on=rim[np.isclose(mesh.points[rim, 2], 0.3)], components="z")
    corner = np.linalg.norm(mesh.points - [2, 0, 0.6], axis=1).argmin()
    yield Row(
        "σyy at D, MPa", -5.38, fem.solve(model).at_nodes("cauchy_stress")[corner, 1, 1], 0.03
    )


@problem("Linear solids", "Plate with a hole", "Kirsch's closed form")
def kirschs_plate():
    """40 × 32 quad9, with the exact tractions on the outer edges."""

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

    model = quarter(mapped(fem.box((40, 32), cell="quad9"), around_hole), E=1000)
    model.add(exact_traction, on="xmax")
    state = fem.solve(model)
    yield Row("σxx at (0, a)", 3, state.at("cauchy_stress", [0, 1])[0, 0], 0.01)
    yield Row("σyy at (a, 0)", -1, state.at("cauchy_stress", [1, 0])[1, 1], 0.01)
    yield Row("u_x at (a, 0)", 0.003, state.at("u", [1, 0])[0], 1e-3)
    yield Row("u_y at (0, a)", -0.001, state.at("u", [0, 1])[1], 1e-3)


@problem("Heat conduction", "Plate with convection", "NAFEMS T4")
def plate_with_convection():
    """24 × 40 boxes of triangle6."""
    model = fem.Model(fem.box((24, 40), size=(0.6, 1), cell="triangle6"), T=1)
    model.add(lib.conduction, k=52)
    for side in ("xmax", "ymax"):
        model.add(lib.convection, on=side, h=750, ambient=0)
    model.fix("T", on="ymin", to=100)
    yield Row("T at (0.6, 0.2), °C", 18.25, fem.solve(model).at("T", [0.6, 0.2]), 3e-3)
