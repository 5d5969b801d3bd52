import numpy as np
from support.structures import clamp, corner, mirror, share, shell_model, states_at, surface
from verification.harness import Row, problem

import fem
from fem.library import shell_mass

CELLS = ("quad", "triangle")
MACNEAL = "MacNeal and Harder (1985)"
OBSTACLES = "via FinEtoolsFlexStructures.jl"
SZE = "Sze, Liu and Lo (2004), via pyfe3d's tests"


@fem.density
def weight(u, load_factor, force):
    return -load_factor * force @ u


def strip(length, width, counts, cell):
    return surface(lambda s, r: [length * s, width * r, 0], counts, cell)


def cylinder(radius, length, angle, count, cell):
    """A panel along y, from its crown on the z axis towards x."""

    def place(s, r):
        return [radius * np.sin(angle * s), length * r, radius * np.cos(angle * s)]

    return surface(place, (count, count), cell)


def sphere(latitude, longitude):
    ring = 10 * np.cos(latitude)
    return [ring * np.cos(longitude), ring * np.sin(longitude), 10 * np.sin(latitude)]


def pinched_hemisphere(mesh, force, linear):
    model = shell_model(mesh, linear, E=6.825e7, nu=0.3, thickness=0.04)
    mesh = mesh.with_sets(yz=lambda X: abs(X[0]) < 1e-9, xz=lambda X: abs(X[1]) < 1e-9)
    pulled, pushed = np.argmax(mesh.points[:, :2], axis=0)
    for axis, on in zip("xy", ("yz", "xz")):
        model.fix("u", on=mesh.select_nodes(on), components=axis)
        model.fix("R", on=mesh.select_nodes(on), components="xyz".replace(axis, ""))
    model.fix("u", on=[pulled], components="z")
    model.load("u", on=[pulled, pushed], value=[[force / 2, 0, 0], [0, -force / 2, 0]])
    return model, lambda state: (state["u"][pulled, 0], -state["u"][pushed, 1])


def open_hemisphere(count, cell):
    return surface(lambda s, r: sphere(np.radians(72) * r, np.pi / 2 * s), (count, count), cell)


def closed_hemisphere(count, cell):
    """Three faces of a cube, blown up to an octant."""
    faces = {
        name: surface(lambda s, r, k=k: np.roll([1, s, r], k), (count, count), cell)
        for k, name in enumerate("abc")
    }
    return fem.transform(fem.merge(**faces), lambda X: 10 * X / np.linalg.norm(X))


@problem("Element tests", "Bending patch", f"{MACNEAL}, via the Abaqus Verification Guide")
def bending_patch():
    """Five distorted quadrilaterals, or their ten triangles, under a constant curvature."""
    outer = [[0, 0], [0.24, 0], [0.24, 0.12], [0, 0.12]]
    points = np.pad(
        [*outer, [0.04, 0.02], [0.18, 0.03], [0.16, 0.08], [0.08, 0.08]], [(0, 0), (0, 1)]
    )
    quads = np.array([[0, 1, 5, 4], [1, 2, 6, 5], [2, 3, 7, 6], [3, 0, 4, 7], [4, 5, 6, 7]])
    x, y, zero = points.T
    u = 1e-3 * np.column_stack([zero, zero, (x * x + x * y + y * y) / 2])
    turns = 1e-3 * np.column_stack([x / 2 + y, -x - y / 2, zero])
    for cell, cells in zip(CELLS, (quads, np.vstack([quads[:, :3], quads[:, [0, 2, 3]]]))):
        model = shell_model(fem.Mesh(points, {cell: cells}), True, E=1e6, nu=0.25, thickness=0.001)
        model.fix("u", on=[0, 1, 2, 3], to=u[:4])
        model.fix("R", on=[0, 1, 2, 3], to=turns[:4])
        state = fem.solve(model)
        stress = state.per_cell("cauchy_stress", side=-1.0)
        for name, exact, found in [
            ("σxx", 2 / 3, stress[:, 0, 0]),
            ("σyy", 2 / 3, stress[:, 1, 1]),
            ("σxy", 0.2, stress[:, 0, 1]),
        ]:
            yield Row(f"{cell}: worst {name}", exact, found[np.argmax(abs(found - exact))], 1e-6)
        yield Row(f"{cell}: w at an inner node", u[6, 2], state["u"][6, 2], 1e-9)


@problem("Element tests", "Straight cantilever, shells", MACNEAL, slow=True)
def straight_cantilever_of_shells():
    """Quadrilaterals are on the classic 6×1 mesh. A triangle's membrane strain is constant, so
    bending in its plane takes a fine mesh. The twist is Saint-Venant's, which needs cells across
    the width."""
    cases = [("force x", 3.0e-5), ("force y", 0.1081), ("force z", 0.4321), ("torque", 0.03411)]
    for cell in CELLS:
        for axis, (name, published) in enumerate(cases):
            is_fine = name == "torque" or (name, cell) == ("force y", "triangle")
            counts = (480, 16) if is_fine else (6, 1)
            model = shell_model(strip(6, 0.2, counts, cell), True, E=1e7, nu=0.3, thickness=0.1)
            clamp(model, "xmin")
            field = "u" if axis < 3 else "R"
            share(model, field, "xmax", np.eye(3)[axis % 3])
            ours = fem.solve(model)[field][model.mesh.select_nodes("xmax"), axis % 3].mean()
            yield Row(f"{cell} {counts[0]}×{counts[1]}: {name}", published, ours, 0.03)


@problem(
    "Element tests", "Curved cantilever, shells", f"{MACNEAL}, via P. Krysl's example", slow=True
)
def curved_cantilever_of_shells():
    """A quarter ring with a unit force at its tip, on square cells. The classic 6×1 mesh of
    quadrilaterals is about 10% too stiff, and is not in the table."""

    def place(s, r):
        return [
            (4.12 + 0.2 * r) * np.cos(np.pi / 2 * s),
            (4.12 + 0.2 * r) * np.sin(np.pi / 2 * s),
            0,
        ]

    for cell, counts in ("quad", (132, 4)), ("triangle", (528, 16)):
        for name, axis, published in ("radial", 1, 0.08734), ("out of plane", 2, 0.5022):
            model = shell_model(surface(place, counts, cell), True, E=1e7, nu=0.25, thickness=0.1)
            clamp(model, "xmin")
            share(model, "u", "xmax", np.eye(3)[axis])
            ours = fem.solve(model)["u"][model.mesh.select_nodes("xmax"), axis].mean()
            yield Row(f"{cell} {counts[0]}×{counts[1]}: {name}", published, ours, 0.03)


def simply_supported(model):
    model.fix("u", on="boundary", components="z")
    for on in "xmin", "xmax", "ymin", "ymax":
        model.fix("R", on=on, components=on[0])


@problem("Dynamics", "NAFEMS FV52, as a thick plate", "NAFEMS, via Altair OS-V 0455", slow=True)
def thick_plate_modes():
    """A simply supported square of 40×40 shells, with rotary inertia. Frequencies are in Hz."""
    for cell in CELLS:
        model = shell_model(strip(10, 10, (40, 40), cell), True, E=200e9, nu=0.3, thickness=1.0)
        model.add(shell_mass, rho=8000.0, thickness=1.0)
        simply_supported(model)
        model.fix("u", on=lambda X: True, components="xy")
        model.fix("R", on=lambda X: True, components="z")
        published = [45.897, 109.44, 109.44, 167.89, 204.51, 204.51]
        for n, pair in enumerate(zip(published, fem.modes(model, 6).frequencies)):
            yield Row(f"{cell}: mode {n + 1}", *pair, 0.01)


@problem("Linear shells", "Scordelis–Lo roof", OBSTACLES)
def scordelis_lo_roof():
    """A quarter, with 32×32 cells."""
    for cell in CELLS:
        mesh = cylinder(25, 25, np.radians(40), 32, cell)
        model = shell_model(mesh, True, E=4.32e8, nu=0.0, thickness=0.25)
        model.add(weight, force=[0, 0, -90])
        mirror(model, xmin="x", ymin="y")
        model.fix("u", on="ymax", components="xz")
        ours = -fem.solve(model)["u"][corner(mesh, "xmax", "ymin")[0], 2]
        yield Row(f"{cell}: deflection of the free edge", 0.3024, ours, 0.02)


@problem("Linear shells", "Pinched cylinder", OBSTACLES)
def pinched_cylinder():
    """An octant, with 32×32 cells."""
    for cell in CELLS:
        mesh = cylinder(300, 300, np.pi / 2, 32, cell)
        model = shell_model(mesh, True, E=3e6, nu=0.3, thickness=3.0)
        mirror(model, xmin="x", xmax="z", ymin="y")
        model.fix("u", on="ymax", components="xz")
        model.load("u", on=corner(mesh, "xmin", "ymin"), value=[0, 0, -0.25])
        ours = -fem.solve(model)["u"][corner(mesh, "xmin", "ymin")[0], 2]
        yield Row(f"{cell}: deflection under the force", 1.82488e-5, ours, 0.02)


@problem("Linear shells", "Pinched hemisphere", f"{MACNEAL}, {OBSTACLES}")
def linear_hemisphere():
    """A quarter, with 32×32 cells round a hole, or three patches of 16×16 when closed."""
    for cell in CELLS:
        for name, mesh, published in [
            ("18° hole", open_hemisphere(32, cell), 0.094),
            ("closed", closed_hemisphere(16, cell), 0.0924),
        ]:
            model, motions = pinched_hemisphere(mesh, 2, linear=True)
            yield Row(
                f"{cell}: radial motion, {name}", published, motions(fem.solve(model))[0], 0.02
            )


def bent_strip(length, cell, field, total, levels):
    model = shell_model(strip(length, 1, (16, 1), cell), E=1.2e6, nu=0.0, thickness=0.1)
    clamp(model, "xmin")
    share(model, field, "xmax", total)
    tip = model.mesh.select_nodes("xmax")
    return [state["u"][tip].mean(axis=0) for state in states_at(model, levels)]


@problem("Nonlinear shells", "Strip with an end shear", SZE, slow=True)
def strip_with_end_shear():
    """16×1 cells."""
    table = [(0.4, 0.103, 1.309), (1, 0.563, 3.015), (2, 1.604, 4.933), (3, 2.541, 6.031)]
    table += [(4, 3.286, 6.698)]
    for cell in CELLS:
        tips = bent_strip(10, cell, "u", [0, 0, 4], [P / 4 for P, _, _ in table])
        for (P, u, w), tip in zip(table, tips):
            yield Row(f"{cell}: −u at P = {P}", u, -tip[0], 0.01)
            yield Row(f"{cell}: w at P = {P}", w, tip[2], 0.01)


@problem("Nonlinear shells", "Strip rolled into a circle", "closed form", slow=True)
def strip_with_end_moment():
    """16×1 cells."""
    levels = [0.25, 0.5, 0.75, 1]
    for cell in CELLS:
        for level, tip in zip(levels, bent_strip(12, cell, "R", [0, -50 * np.pi / 3, 0], levels)):
            angle, where = 2 * np.pi * level, f"at {360 * level:g}°"
            yield Row(f"{cell}: −u {where}", 12 * (1 - np.sin(angle) / angle), -tip[0], 0.005, 12)
            yield Row(f"{cell}: w {where}", 12 * (1 - np.cos(angle)) / angle, tip[2], 0.005, 12)


@problem("Nonlinear shells", "Hemisphere with an 18° hole", SZE, slow=True)
def nonlinear_hemisphere():
    """A quarter, with the table's 16×16 quadrilaterals, or 48×48 pairs of triangles."""
    table = [(40, 1.499, 1.840), (100, 2.596, 3.833), (200, 3.406, 5.902), (300, 3.816, 7.234)]
    table += [(400, 4.067, 8.178)]
    for cell, count in zip(CELLS, (16, 48)):
        model, motions = pinched_hemisphere(open_hemisphere(count, cell), 400, linear=False)
        for (P, *published), state in zip(table, states_at(model, [row[0] / 400 for row in table])):
            for name, *pair in zip(("outward", "inward"), published, motions(state)):
                yield Row(f"{cell}: {name} at P = {P}", *pair, 0.02)


@problem("Nonlinear shells", "Hinged roof", f"{SZE} and MBDyn's", slow=True)
def hinged_roof():
    """A quarter, with 16×16 cells, followed through its snap. The load is P/3000."""
    deflections = [3.087, 7.057, 14.188, 17.094, 19.852, 24.049, 29.374]
    loads = [0.3473, 0.6381, 0.6182, 0.2717, 0.1729, 0.3871, 1.0835]
    for cell in CELLS:
        mesh = cylinder(2540, 254, 0.1, 16, cell)
        model = shell_model(mesh, E=3102.75, nu=0.3, thickness=12.7)
        mirror(model, xmin="x", ymin="y")
        model.fix("u", on="xmax")
        (centre,) = corner(mesh, "xmin", "ymin")
        model.load("u", on=[centre], value=[0, 0, -3000 / 4])
        path = fem.follow(model, lambda state, n=centre: state["u"][n, 2] < -30)
        yield Row(f"{cell}: peak load", 0.7421, path.limits[0].t, 0.02)
        for w, published in zip(deflections, loads):
            (state,) = path.where(lambda state, n=centre, w=w: state["u"][n, 2] + w)
            yield Row(f"{cell}: load at w = {w}", published, state.t, 0.03, 1)


@problem("Buckling", "Simply supported plate", "closed form", slow=True)
def plate_buckling():
    """Compression per length, on cells of 1/32 of the width."""
    for cell in CELLS:
        for length, exact in (100, 75.920), (150, 82.379):
            mesh = strip(length, 100, (32 * length // 100, 32), cell)
            model = shell_model(mesh, E=210000.0, nu=0.3, thickness=1.0)
            simply_supported(model)
            model.fix("u", on="xmin", components="x")
            model.fix("u", on=corner(mesh, "xmin", "ymin"), components="y")
            share(model, "u", "xmax", [-100, 0, 0])
            yield Row(f"{cell}: a = {length}", exact, fem.buckling(model, 1).factors[0], 0.01)
