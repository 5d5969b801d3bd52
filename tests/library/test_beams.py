import numpy as np
import pytest
from scipy.integrate import solve_ivp
from support.structures import clamp, frame, polyline

import fado
import fem
from fem.library import Section, beam, beam_mass, foundation, lumped_beam_mass

NODES = np.array([[0.1, 0.2, 0.0], [1.0, 0.5, 0.3]])
BAR = Section.rectangle(0.2, 0.1)
STEEL = {"E": 1e6, "nu": 0.25}


def cantilever(tip, count, **given):
    model = frame(np.linspace(np.zeros(len(tip)), tip, count + 1), **STEEL | given)
    clamp(model, "start")
    return model


@pytest.mark.slow
@pytest.mark.parametrize("space", [2, 3])
@pytest.mark.parametrize("small", [False, True])
def test_passes_the_checks(space, small):
    fields = {"u": space, "R": fem.Rotation(small=small)}
    report = fem.check(beam, NODES[:, :space], section=BAR, **fields, **STEEL)
    assert report.ok and report.rigid_modes == 3 * (space - 1), report
    assert report.small_strain if small else report.objective


@pytest.mark.parametrize("direction", [[1, 0, 0], [0, 0, 1], [0.6, 0, 0.8], [2 / 7, 3 / 7, 6 / 7]])
def test_one_element_is_timoshenkos_beam(direction):
    x, L = np.array(direction), 0.5
    z = np.eye(3)[0] if x[2] == 1 else np.eye(3)[2] - x[2] * x
    axes = np.array([x, np.cross(z, x), z]) / np.linalg.norm([x, z, z], axis=1)[:, None]
    model = cantilever(L * x, 1, linear=True, section=BAR)
    compliance = np.linalg.inv(model.free.T @ model.assemble()[1] @ model.free.toarray())
    shear = 1.2 * L / (4e5 * BAR.A)
    expected = [L / (1e6 * BAR.A), L**3 / (3e6 * BAR.Iz) + shear, L**3 / (3e6 * BAR.Iy) + shear]
    assert axes @ compliance[:3, :3] @ axes.T == pytest.approx(np.diag(expected), abs=1e-14)
    expected = [L / (4e5 * BAR.J), L / (1e6 * BAR.Iy), L / (1e6 * BAR.Iz)]
    assert axes @ compliance[3:, 3:] @ axes.T == pytest.approx(np.diag(expected), abs=1e-13)


def test_a_moment_winds_few_elements_into_the_exact_helix():
    section = Section(A=1.0, Iz=1e-6, Iy=1e-6, J=2.5e-6)
    model, moment = cantilever([1, 0, 0], 8, section=section), np.array([4.0, 0, 7])
    model.load("R", on="end", value=moment)
    state = fem.solve(model, steps=12)
    angle, axis = np.linalg.norm(moment), moment / np.linalg.norm(moment)
    along = axis[0] * axis
    radial = np.eye(3)[0] - along
    tip = along + (np.sin(angle) * radial + (1 - np.cos(angle)) * np.cross(axis, radial)) / angle
    assert state["u"][-1] + [1, 0, 0] == pytest.approx(tip, abs=1e-7)


@pytest.mark.parametrize("space", [2, 3])
def test_a_distributed_load_is_exact_at_the_nodes(space):
    q, L, up = 3.0, 4.0, np.eye(space)
    model = cantilever(L * up[0], 2, linear=True, section=BAR._replace(shear_y=0), load=-q * up[1])
    clamp(model, "end")
    state = fem.solve(model)
    assert -state["u"][1, 1] == pytest.approx(q * L**4 / (384e6 * BAR.Iz))
    forces = state.per_cell("section_forces")[0]
    assert state.per_cell("bending_moment") == pytest.approx(q * L**2 / 12)
    assert forces[:, 1] == pytest.approx([-q * L / 2, 0])
    assert forces[:, -1] == pytest.approx([-q * L**2 / 12, q * L**2 / 24])


@pytest.mark.slow
def test_section_forces_balance_the_load_on_a_deformed_beam():
    force, axes = np.array([1.0, 4, 6]), np.array([[1.0, 0, 0], [0, 0.8, -0.6], [0, 0.6, 0.8]])
    model = cantilever([3, 0, 0], 6, section=BAR, z_axis=[5, 3, 4])
    model.load("u", on="end", value=force)
    state = fem.solve(model, steps=4)
    x, turned = model.mesh.points + state["u"], axes @ state["R"].mT
    expected = np.hstack(
        [turned @ force, np.einsum("nij,nj->ni", turned, np.cross(x[-1] - x, force))]
    )
    found = state.per_cell("section_forces")
    assert np.linalg.norm(state["u"][-1]) > 1
    assert found == pytest.approx(np.stack([expected[:-1], expected[1:]], axis=1), abs=1e-6)
    assert state.per_cell("axial_force") == pytest.approx(found[..., 0].mean(axis=1))


@pytest.mark.slow
def test_tension_stiffens_a_slender_beam():
    model = cantilever([1, 0], 4, section=Section(A=1.0, Iz=1e-9))
    model.load("u", on="end", value=[10, 0])
    K = model.free.T @ model.assemble(fem.solve(model))[1] @ model.free
    assert np.linalg.eigvalsh(K.toarray()).min() > 0


@pytest.mark.slow
def test_buckling_with_shear_is_haringxs():
    model = cantilever([1, 0], 40, section=Section(A=1e3, Iz=1e-6, shear_y=1e8))
    model.load("u", on="end", value=[-1, 0])
    GA, euler = 4.0, np.pi**2 / 4
    exact = GA / 2 * (np.sqrt(1 + 4 * euler / GA) - 1)
    assert fem.buckling(model, 1).factors[0] == pytest.approx(exact, rel=1e-3)


@pytest.mark.slow
def test_lateral_torsional_buckling_is_prandtls():
    section = Section(A=1e3, Iz=1e-6, Iy=1e-2, J=2.5e-6)
    model = cantilever([1, 0, 0], 10, section=section)
    model.load("u", on="end", value=[0, 0, 1])
    assert abs(fem.buckling(model, 1).factors[0]) == pytest.approx(4.0126, rel=5e-3)


@pytest.mark.slow
def test_a_beam_on_a_foundation():
    model = frame(np.linspace([0, 0], [30, 0], 301), True, E=1.0, nu=0.0, section=Section(1, 1))
    model.add(foundation, k=4.0)
    model.load("u", on=[150], value=[0, 1])
    assert fem.solve(model)["u"][150, 1] == pytest.approx(1 / 8, rel=1e-3)


@pytest.mark.slow
def test_a_turned_beam_has_the_inertia_of_a_turned_brick():
    model = fem.Model(polyline(np.linspace([-1, 0, 0], [1, 0, 0], 3)), u=3, R=fem.Rotation())
    model.add(beam_mass, rho=5.0, section=BAR)
    Q, X = fado.rotation_exp(np.array([0.4, -1.0, 0.7])), model.mesh.points
    M = model.mass(model.state(u=X @ Q.T - X, R=np.array([Q] * 3)))
    spins = np.array([np.concatenate([np.cross(w, X @ Q.T).ravel(), *[w] * 3]) for w in Q.T])
    squares = np.array([2, 0.2, 0.1]) ** 2
    assert spins @ M @ spins.T == pytest.approx(0.2 * np.diag(squares.sum() - squares) / 12)


@pytest.mark.slow
def test_a_stiff_beam_tumbles_like_a_rigid_brick():
    section, spin = Section.rectangle(0.8, 0.3), np.array([1.0, 0.4, 1.5])
    model = frame(np.linspace([-1, 0, 0], [1, 0, 0], 3), section=section, **STEEL)
    model.add(beam_mass, rho=1.0, section=section)
    start = model.state(dot_u=np.cross(spin, model.mesh.points), dot_R=spin)
    last = fem.evolve(model, np.linspace(0, 2, 201), start=start)[-1]
    squares = np.array([2, 0.8, 0.3]) ** 2
    inertia = squares.sum() - squares

    def eulers_equations(t, R):
        R = R.reshape(3, 3)
        return np.cross(R @ ((inertia * spin) @ R / inertia), R.T).T.ravel()

    exact = solve_ivp(eulers_equations, (0, 2), np.eye(3).ravel(), rtol=1e-9, atol=1e-9).y[:, -1]
    assert last["R"][1].ravel() == pytest.approx(exact, abs=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("space", [2, 3])
def test_explicit_steps_swing_a_cantilever_at_its_first_frequency(space):
    model = cantilever(10 * np.eye(space)[0], 20, section=BAR)
    model.add(lumped_beam_mass, rho=1.0, section=BAR)
    model.load("u", on="end", value=1e-3 * np.eye(space)[1], name="tip")
    bent = fem.solve(model)
    model.remove("tip")
    quarter = np.pi / 2 / (1.875104**2 * np.sqrt(1e6 * BAR.Iz / BAR.A) / 100)
    last = fem.evolve(model, [bent.t, bent.t + quarter], start=bent, method="explicit")[-1]
    assert last["u"][:, 1].mean() / bent["u"][:, 1].mean() == pytest.approx(0, abs=0.05)


@pytest.mark.slow
def test_deflection_is_differentiable_in_the_sections():
    def deflection(depths):
        sections = fem.per_cell([Section.rectangle(d, 0.1) for d in depths])
        model = cantilever([2, 0], 2, linear=True, section=sections)
        model.load("u", on="end", value=[0, 1])
        return fem.solve(model)["u"][-1, 1]

    depths = np.array([0.2, 0.15])
    bending, shear = np.array([7, 1]) / 3e6 / (0.1 * depths**3 / 12), 1.2 / (4e5 * 0.1 * depths)
    assert fado.grad(deflection)(depths) == pytest.approx(-(3 * bending + shear) / depths)


def test_sections_match_a_count_of_pixels():
    y, z = np.meshgrid(*[(np.arange(1000) + 0.5) / 500 - 1] * 2)
    inside = (abs(y) < 0.5) & (abs(z) < 1)
    for section, covered in [
        (Section.rectangle(1, 2), inside),
        (Section.circle(2), np.hypot(y, z) < 1),
        (Section.tube(2, 0.3), abs(np.hypot(y, z) - 0.85) < 0.15),
        (Section.box(1, 2, 0.1), inside & ((abs(y) > 0.4) | (abs(z) > 0.9))),
        (Section.i_beam(1, 2, 0.1, 0.2), inside & ((abs(y) < 0.05) | (abs(z) > 0.8))),
    ]:
        counted = [4 * np.mean(covered * weight) for weight in (1, y * y, z * z)]
        assert section[:3] == pytest.approx(counted, rel=1e-3)


def test_torsion_constants_match_the_tables():
    for ratio, factor in (1, 0.1406), (2, 0.2287), (10, 0.3123):
        for sizes in (ratio, 1), (1, ratio):
            assert Section.rectangle(*sizes).J / ratio == pytest.approx(factor, abs=1e-4)
    assert Section.tube(2, 1e-6).shear_y == pytest.approx(2)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"nu": 0.6}, "nu must be"),
        ({"section": 1.0}, "must be a Section"),
        ({"section": Section(A=1.0, Iz=1.0)}, "Iy must be positive"),
        ({"z_axis": [-2, 0, 0]}, "across the beam"),
        ({"z_axis": [0, 0, 0]}, "across the beam"),
        ({"load": 1.0}, "3 components"),
        ({"E": [1.0, 2.0]}, "fem.per_cell"),
    ],
)
def test_bad_input(given, message):
    with pytest.raises(ValueError, match=message):
        cantilever([1, 0, 0], 2, **{"section": BAR} | given).assemble()


@pytest.mark.parametrize(("u", "R", "message"), [(3, fem.Rotation(), "in 2-D"), (2, 3, "R must")])
def test_fields_must_suit_the_mesh(u, R, message):
    with pytest.raises(fem.TermError, match=message):
        fem.Model(polyline([[0, 0], [1, 0]]), u=u, R=R).add(beam, section=BAR, **STEEL)


def test_bad_sections():
    for make in (
        lambda: Section.rectangle(1, 0),
        lambda: Section.tube(1, 0.6),
        lambda: Section.box(1, 2, 0.5),
        lambda: Section.i_beam(1, 2, 0.1, 1),
    ):
        with pytest.raises(ValueError):
            make()
