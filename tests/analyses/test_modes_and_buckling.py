import numpy as np
import pytest
from scipy.linalg import eigh
from support.structures import clamp, frame, polyline

import fem
from fem import library
from fem.library import Section


def block(counts=(3, 3, 3), size=1.0, E=1.0, rho=1.0):
    model = fem.Model(fem.box(counts, size=size), u=3)
    model.add(library.solid(library.elastic), E=E, nu=0.3)
    model.add(library.inertia, rho=rho)
    return model


def dense_eigenvalues(model, state=None):
    Z = model.free
    K, M = model.assemble(state)[1], model.mass(state)
    return eigh((Z.T @ K @ Z).toarray(), (Z.T @ M @ Z).toarray(), eigvals_only=True)


def column(count=20):
    points = np.linspace([0, 0], [1, 0], count + 1)
    model = frame(points, E=1.0, nu=0.3, section=Section(A=1e6, Iz=1))
    model.fix("u", on="start")
    model.fix("u", on="end", components="y")
    return model


@pytest.mark.parametrize("size, E, rho", [(1, 1, 1), (1e-6, 2e11, 8e3), (1e3, 2e5, 8e-9)])
def test_a_free_cube_has_six_rigid_modes_and_every_repeated_one(size, E, rho):
    model = block(size=size, E=E, rho=rho)
    found, exact = fem.modes(model, 18), dense_eigenvalues(model)[:18]
    assert found.eigenvalues == pytest.approx(exact, rel=1e-8, abs=1e-9 * exact[6])
    vectors = np.column_stack([shape.vector for shape in found.shapes])
    assert vectors.T @ model.mass() @ vectors == pytest.approx(np.eye(18), abs=1e-9)


@pytest.mark.slow
def test_fewer_modes_than_rigid_motions():
    model = block()
    assert abs(fem.modes(model, 4).eigenvalues).max() < 1e-9 * dense_eigenvalues(model)[6]


@pytest.mark.slow
def test_a_free_slender_beam():
    section = Section(A=1e8, Iz=1)
    model = frame(np.linspace([0, 0], [0.6, 0.8], 61), E=1.0, nu=0.3, section=section)
    model.add(library.beam_mass, rho=1e-8, section=section)
    omegas = 2 * np.pi * fem.modes(model, 5).frequencies
    assert omegas[3:] == pytest.approx([4.730041**2, 7.853205**2], rel=1e-4)
    assert abs(omegas[:3]).max() < 1e-2 * omegas[3]


def test_modes_keep_to_constraints():
    model = block((3, 2, 2))
    model.fix("u", on="zmin")
    model.periodic("u", sides="x")
    assert fem.modes(model, 5).eigenvalues == pytest.approx(dense_eigenvalues(model)[:5])


@pytest.mark.slow
@pytest.mark.parametrize("share", [-3, 0.5, 1.5])
def test_prestress_shifts_a_frequency_and_shows_instability(share):
    model = column()
    model.add(library.beam_mass, rho=1e-6, section=Section(A=1e6, Iz=1))
    model.load("u", on="end", value=[-share * np.pi**2, 0])
    found = fem.modes(model, 2, at=fem.solve(model))
    exact = np.pi**4 * np.array([1 - share, 16 - 4 * share])
    assert found.eigenvalues == pytest.approx(exact, rel=1e-3)
    assert np.sign(found.frequencies[0]) == np.sign(1 - share)


def test_unknowns_without_mass_follow_the_others():
    model = frame(np.linspace([0, 0], [1, 0], 31), E=1.0, nu=0.3, section=Section(A=1e4, Iz=1))
    clamp(model, "start")
    model.add(library.point_mass, on=[[30]], mass=2.0)
    assert fem.modes(model, 2).eigenvalues == pytest.approx([3 / 2, 1e4 / 2], rel=1e-6)
    with pytest.raises(ValueError, match="only 2 were found"):
        fem.modes(model, 3)


@pytest.mark.slow
def test_a_pressure_field_adds_no_modes():
    @fem.density
    def incompressible(grad_u, p):
        return np.sum((grad_u + grad_u.T) ** 2) / 4 + p * np.trace(grad_u)

    model = fem.Model(fem.box((1, 12), size=(0.1, 1), cell="quad9"), u=2, p=fem.Field(1, degree=1))
    model.add(incompressible)
    model.add(library.inertia, rho=1.0)
    model.fix("u", on="ymin")
    model.periodic("u", sides="x")
    shear_waves = np.pi * np.array([0.5, 1.5])
    assert fem.modes(model, 2).eigenvalues == pytest.approx(shear_waves**2, rel=1e-4)


@pytest.mark.slow
def test_shapes_plot_and_write(tmp_path):
    shape = fem.modes(block(), 7).shapes[6]
    shape.write(tmp_path / "mode.vtu")
    assert "mode 7" in shape.plot(path=tmp_path / "mode.png").axes[0].get_title()
    assert len(list(tmp_path.iterdir())) == 2


@fem.kinetic
def coriolis(u, dot_u):
    return dot_u @ dot_u / 2 + u[0] * dot_u[1] - u[1] * dot_u[0]


@fem.kinetic
def centrifugal(u, dot_u):
    return dot_u @ dot_u / 2 + u @ u / 2


@fem.kinetic
def quartic(dot_u):
    return dot_u @ dot_u / 2 + dot_u[0] ** 4


@pytest.mark.parametrize("term", [coriolis, centrifugal, quartic])
def test_other_kinetic_energies_are_refused(term):
    model = block((1, 1, 1))
    model.add(term)
    with pytest.raises(fem.TermError, match="not a quadratic form"):
        fem.modes(model, 1)


def test_buckling_factors_and_shapes():
    model = column()
    model.load("u", on="end", value=[-1e-7, 0])
    found = fem.buckling(model, 3)
    assert found.factors == pytest.approx(1e7 * (np.pi * np.arange(1, 4)) ** 2, rel=1e-3)
    x = model.mesh.points[:, 0]
    assert found.shapes[0]["u"][:, 1] == pytest.approx(np.sin(np.pi * x), abs=1e-5)


@pytest.mark.slow
def test_a_dead_load_is_not_scaled_and_supports_are():
    model = column()
    model.load("u", on="end", value=lambda X, t: [-4 - 2 * t, 0])
    assert fem.buckling(model).factors == pytest.approx([(np.pi**2 - 4) / 2], rel=1e-4)
    model = column()
    model.fix("u", on="end", to=-1e-6, components="x")
    assert fem.buckling(model).factors == pytest.approx([np.pi**2], rel=1e-4)


@pytest.mark.parametrize("count, force", [(20, 0.1), (4, 1), (20, 5)])
def test_bending_before_buckling_does_not_lower_the_load(count, force):
    model = column(count)
    model.load("u", on="end", value=[-1, 0])
    model.load("u", on=[count // 2], value=[0, force])
    assert fem.buckling(model).factors == pytest.approx([np.pi**2], rel=1e-3)


@pytest.mark.slow
def test_bending_under_a_dead_load_does_not_either():
    model = column(4)
    model.load("u", on="end", value=lambda X, t: [-4 - t, 0])
    model.load("u", on=[2], value=[0, 1])
    assert fem.buckling(model).factors == pytest.approx([np.pi**2 - 4], rel=2e-3)


@pytest.mark.slow
def test_lateral_torsional_buckling_of_a_cantilever():
    section = Section(A=1e6, Iz=1e3, Iy=1, J=2)
    model = frame(np.linspace([0, 0, 0], [1, 0, 0], 31), E=1.0, nu=0.0, section=section)
    clamp(model, "start")
    model.load("u", on="end", value=[0, 1, 0])
    assert fem.buckling(model).factors == pytest.approx([4.0126], rel=5e-3)  # Prandtl


@pytest.mark.slow
def test_a_ring_under_a_pressure_that_follows_it():
    flat, h = fem.box((1, 40), size=(1, np.pi / 2), cell="quad9"), 0.02
    radius, angle = 1 + h * (flat.points[:, 0] - 0.5), flat.points[:, 1]
    mesh = flat.with_points(np.column_stack([radius * np.cos(angle), radius * np.sin(angle)]))
    model = fem.Model(mesh, u=2)
    model.add(library.solid(library.neo_hooke, plane="strain"), mu=0.5, lam=0.0)
    model.add(library.pressure, on="xmax", value=1.0)
    model.fix("u", on="ymin", components="y")
    model.fix("u", on="ymax", components="x")
    assert fem.buckling(model).factors == pytest.approx([3 * h**3 / 12], rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("formulation", ["enhanced", "mean dilatation"])
def test_a_square_column_of_bricks_buckles_both_ways_where_the_path_branches(formulation):
    model = fem.Model(fem.box((24, 2, 2), size=(24, 1, 1)), u=3)
    model.add(library.solid(library.neo_hooke, formulation), mu=1.0, lam=1.0)
    model.fix("u", on="xmin")
    model.add(library.traction, on="xmax", force=[-1e-3, 0, 0])
    first, second = fem.buckling(model, 2).factors
    (branching,) = fem.follow(model, lambda state: state.t > 1.2 * first).bifurcations
    assert second == pytest.approx(first, rel=1e-6)
    assert first == pytest.approx(branching.t, rel=3e-3)


def test_models_that_cannot_buckle_say_why():
    model = column()
    model.load("u", on="end", value=[1, 0])
    with pytest.raises(ValueError, match="try reversing"):
        fem.buckling(model)
    model = block((1, 1, 1))
    model.fix("u", on="xmin")
    with pytest.raises(ValueError, match="nothing in the model depends on t"):
        fem.buckling(model)
    model.load("u", on="xmax", value=[-1, 0, 0])
    with pytest.raises(ValueError, match="large rotations"):
        fem.buckling(model)


def test_a_bar_on_a_spring_has_one_buckling_load():
    model = fem.Model(polyline([[0, 0], [0, 2]]), u=2)
    model.add(library.truss, E=1e9, A=1.0)
    model.add(fem.element(lambda u: 3 * u[0, 0] ** 2 / 2), on=[[1]])
    model.fix("u", on="start")
    model.load("u", on="end", value=[0, -1])
    assert fem.buckling(model).factors == pytest.approx([6], rel=1e-6)
    with pytest.raises(ValueError, match="1 were found"):
        fem.buckling(model, 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name, plane, parameters",
    [
        ("finite_j2", "strain", {"E": 1, "nu": 0, "yield_stress": 1}),
        ("hencky", "stress", {"E": 1, "nu": 0}),
        ("ogden", "strain", {"mu": 0.5, "alpha": 2, "kappa": 1 / 3}),
    ],
)
def test_materials_with_history_or_eigenvalues_buckle_at_eulers_load(name, plane, parameters):
    model = fem.Model(fem.box((20, 1), size=(1, 0.01), cell="quad9"), u=2)
    model.add(fem.library.solid(getattr(fem.library, name), plane=plane), **parameters)
    model.add(fem.library.traction, on="xmax", force=[-(0.01**2) / 12, 0])
    model.fix("u", on="xmin")
    assert fem.buckling(model).factors == pytest.approx([np.pi**2 / 4], rel=1e-3)
