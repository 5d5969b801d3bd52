import numpy as np
import pytest
from support.structures import clamp, mirror, share, shell_model, surface

import fado
import fem
from fem import library as lib

WARPED = np.array([[0, 0, 0], [1, 0.1, 0.05], [1.1, 0.9, 0], [0, 1, 0.1]])
STEEL = {"E": 1e6, "nu": 0.3}
either_cell = pytest.mark.parametrize("cell", ["quad", "triangle"])


def distorted(count, cell):
    mesh = fem.box((count, count), cell=cell)
    X = mesh.points
    shifts = np.random.default_rng(0).uniform(-0.25, 0.25, X.shape) / count
    inside = (abs(X - 0.5) < 0.499).all(axis=1, keepdims=True)
    return mesh.with_points((X + inside * shifts) @ np.eye(2, 3))


def wall(start, end, length, counts, cell):
    """A strip along x between two points (y, z)."""
    start, end = np.array(start), np.array(end)
    return surface(lambda s, r: [length * s, *(start + r * (end - start))], counts, cell)


@pytest.mark.slow
@either_cell
@pytest.mark.parametrize("small", [False, True])
def test_passes_the_checks(cell, small):
    X, fields = WARPED[: 3 + (cell == "quad")], {"u": 3, "R": fem.Rotation(small=small)}
    where = {"cell": cell} if small else {"X": X}
    report = fem.check(lib.shell, **where, thickness=0.1, **fields, **STEEL)
    assert report.ok and report.rigid_modes == 6, report
    assert report.small_strain if small else report.objective


@pytest.mark.slow
def test_uncompiled_duals_give_the_same_element():
    random = np.random.default_rng(2)
    motion = {"u": random.uniform(-0.1, 0.1, (4, 3))}
    motion["R"] = fado.rotation_exp(random.uniform(-0.2, 0.2, (4, 3)))
    model = shell_model(fem.Mesh(WARPED, {"quad": [[0, 1, 2, 3]]}), thickness=0.1, **STEEL)
    forces, K = model.assemble(model.state(**motion))
    dense = lib.shell.derive(X=WARPED, thickness=0.1, **motion, **STEEL)
    assert dense[1] == pytest.approx(forces) and dense[2] == pytest.approx(K.toarray(), abs=1e-7)


@pytest.mark.parametrize("count", [3, 4])
def test_the_order_of_the_nodes_does_not_matter(count):
    random = np.random.default_rng(1)
    X, u = WARPED[:count], random.uniform(-0.1, 0.1, (count, 3))
    R = fado.rotation_exp(random.uniform(-0.2, 0.2, (count, 3)))
    orders = [np.roll(np.arange(count), n)[::way] for n in range(count) for way in (1, -1)]
    energies = [lib.shell(X[o], u[o], R[o], thickness=0.1, **STEEL) for o in orders]
    assert energies == pytest.approx([energies[0]] * len(orders), rel=1e-12)


@pytest.mark.parametrize("thickness", [1e-3, 0.5])
def test_a_tilted_patch_of_both_cells_is_exact(thickness):
    flat = distorted(3, "quad")
    quads, (x, y, _) = flat.cells["quad"], flat.points.T
    cells = {
        "quad": quads[::2],
        "triangle": np.vstack([quads[1::2, :3], quads[1::2][:, [0, 2, 3]]]),
    }
    Q = fado.rotation_exp(np.array([0.5, -0.9, 0.3]))
    u = np.column_stack([x + y, 2 * y - 3 * x, x * x + x * y - 2 * y * y]) @ Q.T
    turns = np.column_stack([x - 4 * y, -2 * x - y, 0 * x - 2]) @ Q.T
    model = shell_model(fem.Mesh(flat.points @ Q.T, cells), True, thickness=thickness, **STEEL)
    outer = flat.select_nodes("boundary")
    model.fix("u", on=outer, to=u[outer])
    model.fix("R", on=outer, to=turns[outer])
    state = fem.solve(model)
    assert state["u"] == pytest.approx(u, abs=1e-7)
    C = 1e6 / 0.91 * np.array([[1, 0.3, 0], [0.3, 1, 0], [0, 0, 0.35]])
    exact = np.concatenate([C @ [1, 2, -2], C @ [-2, 4, -2], [0, 0]])
    scales = np.repeat([thickness, thickness**3 / 12, thickness**3], [3, 3, 2])
    found = state.per_cell("section_forces", x_axis=Q[:, 0]) / scales
    assert found == pytest.approx(np.tile(exact, (13, 1)), abs=1.0)


@either_cell
@pytest.mark.parametrize("thickness", [1e-2, 1e-5])
def test_a_thin_distorted_plate_does_not_lock(cell, thickness):
    model = shell_model(
        distorted(16, cell), True, E=10.92 / thickness**3, nu=0.3, thickness=thickness
    )
    model.add(lib.traction, force=[0, 0, 1.0])
    clamp(model, "boundary")
    assert fem.solve(model)["u"][:, 2].max() == pytest.approx(1.26532e-3, rel=0.025)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("thickness", "published"), [(0.32, (1.754e-3, 5.424e-3)), (0.0032, (1294.0, 5256.0))]
)
@either_cell
def test_macneal_and_harders_twisted_beam(cell, thickness, published):
    def place(s, r):
        return [
            12 * s,
            1.1 * (r - 0.5) * np.cos(np.pi / 2 * s),
            1.1 * (r - 0.5) * np.sin(np.pi / 2 * s),
        ]

    for axis, expected in enumerate(published, 1):
        counts = (12, 2) if cell == "quad" else (96, 16)
        model = shell_model(
            surface(place, counts, cell), True, E=29e6, nu=0.22, thickness=thickness
        )
        clamp(model, "xmin")
        share(model, "u", "xmax", np.eye(3)[axis])
        tip = fem.solve(model)["u"][model.mesh.select_nodes("xmax"), axis].mean()
        assert tip == pytest.approx(expected, rel=0.02)


@either_cell
def test_a_folded_box_twists_as_bredt_says(cell):
    corners = [(-1, -1), (1, -1), (1, 1), (-1, 1)]
    walls = {f"w{n}": wall(corners[n - 1], corners[n], 20, (20, 2), cell) for n in range(4)}
    model = shell_model(fem.merge(**walls), True, thickness=0.02, **STEEL)
    clamp(model, lambda X: X[0] == 0)
    model.fix("u", on=lambda X: X[0] == 20, to=lambda X, t: [0, -X[2], X[1]])
    state = fem.solve(model)
    GJ = 1e6 / 2.6 * lib.Section.box(2.02, 2.02, 0.02).J
    assert 2 * state.energy == pytest.approx(GJ / 20, rel=2e-3)
    assert state.per_cell("von_mises") == pytest.approx(np.sqrt(3) * 1e6 / 2.6 / 20, rel=0.03)


@pytest.mark.slow
@pytest.mark.parametrize(("cell", "fineness"), [("quad", 1), ("triangle", 6)])
def test_a_branched_i_beam_bends_like_a_beam(cell, fineness):
    counts = (40 * fineness, 2 * fineness)
    parts = {f"f{z}": wall((-0.5, z), (0.5, z), 30, counts, cell) for z in (0, 1)}
    mesh = fem.merge(web=wall((0, 0), (0, 1), 30, counts, cell), **parts)
    model = shell_model(mesh, True, thickness=0.02, **STEEL)
    clamp(model, lambda X: X[0] == 0)
    share(model, "u", "web.xmax", [0, 0, 1])
    exact = 30**3 / (3e6 * 0.02 * (1 / 12 + 1 / 2)) + 30 * 2.6 / (1e6 * 0.02)
    assert fem.solve(model)["u"][:, 2].max() == pytest.approx(exact, rel=0.01)


@pytest.mark.slow
@either_cell
def test_pressure_in_a_pipe_gives_the_hoop_stress(cell):
    def place(s, r):
        return [2 * np.cos(np.pi / 2 * s), 2 * np.sin(np.pi / 2 * s), r]

    model = shell_model(surface(place, (24, 2), cell), thickness=0.01, E=1e6, nu=0.0)
    model.add(lib.pressure, value=-0.5)
    mirror(model, xmin="y", xmax="x", ymin="z", ymax="z")
    forces = fem.solve(model).per_cell("section_forces", x_axis=[0, 0, 1])
    # Triangles share the pressure unevenly among the corners of the panel.
    hoop = forces[:, 1] if cell == "quad" else forces[:, 1].mean()
    assert hoop == pytest.approx(1, rel=2e-3)


@pytest.mark.slow
def test_stresses_turn_with_a_rolled_strip():
    mesh = wall((0, 0), (1, 0), 4, (8, 1), "quad")
    model = shell_model(mesh, thickness=0.1, E=1e6, nu=0.0)
    clamp(model, "xmin")
    moment = 1e3 / 12 * np.pi / 4
    share(model, "R", "xmax", [0, moment, 0])
    state = fem.solve(model, steps=6)
    angles = (np.arange(8) + 0.5) * np.pi / 8
    tangents = np.column_stack([np.cos(angles), 0 * angles, -np.sin(angles)])
    exact = 600 * moment * tangents[:, :, None] * tangents[:, None]
    assert state.per_cell("cauchy_stress", side=1.0) == pytest.approx(exact, abs=1e-2)
    assert state.per_cell("section_forces")[:, 3] == pytest.approx(moment)


@pytest.mark.slow
@either_cell
def test_a_free_plate_has_six_rigid_modes_and_then_leissas(cell):
    model = shell_model(distorted(24, cell), thickness=1e-3, E=10.92e6, nu=0.3)
    model.add(lib.shell_mass, rho=1.0, thickness=1e-3)
    omegas = 2 * np.pi * fem.modes(model, 9).frequencies
    assert omegas[:6] == pytest.approx(0, abs=0.01)
    assert omegas[6:] == pytest.approx([13.468, 19.596, 24.270], rel=0.005)


@pytest.mark.slow
@either_cell
def test_a_cylinder_buckles_at_the_classical_stress(cell):
    def place(s, r):
        return [np.cos(0.3 * s), np.sin(0.3 * s), r]

    model = shell_model(surface(place, (20, 80), cell), thickness=0.01, E=1e6, nu=0.0)
    mirror(model, xmin="y", ymin="z")
    for on in "xmax", "ymax":
        model.fix("R", on=on, along=[np.cos(0.3), np.sin(0.3), 0] if on == "xmax" else [1, 0, 0])
    model.fix("u", on="xmax", along=[-np.sin(0.3), np.cos(0.3), 0])
    model.fix("R", on="xmax", components="z")
    model.fix("R", on="ymax", components="y")
    model.fix("u", on="ymax", components="z", to=-1.0)
    assert fem.buckling(model, 1).factors[0] == pytest.approx(0.01 / np.sqrt(3), rel=0.02)


@pytest.mark.slow
def test_energy_is_differentiable_in_thickness_and_shape():
    flat = distorted(2, "quad")
    dome = np.outer(np.sin(3 * flat.points[:, 1]), [0, 0, 1])

    def energy(x):
        mesh = flat.with_points(flat.points + x[4] * dome)
        model = shell_model(mesh, thickness=fem.per_cell(x[:4]), **STEEL)
        clamp(model, "xmin")
        model.load("u", on="xmax", value=[0, 5, 20])
        return fem.solve(model, rtol=1e-12).energy

    x, direction = np.array([0.1, 0.11, 0.08, 0.09, 0.1]), np.array([1, -2, 1, 3, 5])
    slope = (energy(x + 1e-6 * direction) - energy(x - 1e-6 * direction)) / 2e-6
    assert fado.grad(energy)(x) @ direction == pytest.approx(slope, rel=1e-6)


def test_shear_force_and_mass_of_a_strip():
    model = shell_model(wall((0, 0), (2, 0), 4, (4, 2), "quad"), True, thickness=0.1, E=1e6, nu=0.0)
    model.add(lib.shell_mass, rho=5.0, thickness=0.1)
    clamp(model, "xmin")
    share(model, "u", "xmax", [0, 0, 6])
    assert fem.solve(model).per_cell("section_forces")[:, 6] == pytest.approx(3)
    for field, inertia in ("u", 4), ("R", 4 * 0.01 / 12):
        rows = model.dofs(field)[:, 1]
        assert model.mass()[rows][:, rows].sum() == pytest.approx(inertia)


@pytest.mark.slow
@pytest.mark.parametrize("small", [True, False])
@pytest.mark.parametrize("rigid", [True, False])
def test_a_cantilever_of_solid_then_shell_then_beam(small, rigid):
    block = fem.box((8, 2, 2), size=(2, 0.2, 0.1), origin=(0, -0.1, -0.05))
    plate = fem.transform(
        wall((-0.1, 0), (0.1, 0), 2, (8, 2), "quad"), lambda X: X + np.eye(3)[0] * 2
    )
    rod = fem.transform(fem.box((8,), size=2, origin=4), lambda X: [X[0], 0, 0])
    mesh = fem.merge(block=block, plate=plate, rod=rod)
    X, elastic = mesh.points, {"E": 1e7, "nu": 0.0}
    edge, face = mesh.select_nodes("plate.xmin"), mesh.select_nodes("block.xmax")
    arms = [[a, b] for a in edge for b in face if a != b and np.isclose(X[a, 1], X[b, 1])]

    model = fem.Model(mesh, u=3, R=fem.Rotation(small=small))
    material = lib.elastic if small else lib.st_venant_kirchhoff
    model.add(lib.solid(material, "enhanced"), on="block", **elastic)
    model.add(lib.shell, on="plate", thickness=0.1, **elastic)
    model.add(lib.beam, on="rod", section=lib.Section.rectangle(0.2, 0.1), **elastic)
    if rigid:
        model.constrain(lib.rigid_link, on=arms)
    else:
        model.add(lib.link, on=arms, k=1e9)
    model.fix("u", on="block.xmin")
    force = 1e7 * 0.2 * 0.1**3 / 12 / 36  # PL²/EI = 1
    model.load("u", on="rod.xmax", value=[0, 0, force])
    state = fem.solve(model, steps=4)
    assert state["u"][:, 2].max() / 6 == pytest.approx(1 / 3 if small else 0.30172, rel=0.01)
    root = state.per_cell("section_forces", on="rod")[0, 0]
    assert np.hypot(root[0], root[2]) == pytest.approx(force)
    assert np.isfinite(state.at_nodes("von_mises")[X[:, 0] <= 4]).all()


@pytest.mark.parametrize(
    ("mesh", "given", "message"),
    [
        (fem.box((1, 1, 1), cell="tetra"), {}, "not on tetra"),
        (distorted(2, "quad").with_order(2), {}, "with_order"),
        (fem.box((1, 1)), {}, "points in 3-D"),
        (distorted(2, "quad"), {"thickness": fem.per_cell([1, 1, 0, 1])}, r"thickness.*\[2\]"),
        (distorted(2, "quad"), {"thickness": [1.0, 1, 2, 1]}, "fem.per_cell"),
        (distorted(2, "quad"), {"on": [[0, 3, 4, 4]]}, "make it a triangle"),
        (distorted(2, "quad"), {"on": [[0, 6, 1, 5]]}, "crossed"),
        (distorted(2, "quad"), {"on": [[0, 1, 2]]}, "no area"),
        (fem.Mesh(WARPED * [1, 1, 12], {"quad": [[0, 1, 2, 3]]}), {}, "too warped"),
    ],
)
def test_bad_input(mesh, given, message):
    with pytest.raises(ValueError, match=message):
        shell_model(mesh, **{"thickness": 0.1} | STEEL | given).assemble()
