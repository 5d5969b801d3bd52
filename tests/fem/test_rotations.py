"""Fields of finite rotations, with the manual's geometrically exact beam."""

from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.solids import assert_quadratic, assert_same_system, random_state

import fem

SECTION = {"EA": 1.2e5, "GA": 5e4, "GJ": 60.0, "EI": 100.0}


@pytest.fixture(scope="module")
def beam(run_page):
    return run_page(Path(__file__).parents[2] / "docs" / "how-to" / "rotations.md")["beam"]


def cantilever(term, points, **section):
    count = len(points) - 1
    mesh = fem.Mesh(points, {"line": np.arange(count)[:, None] + [0, 1]})
    model = fem.Model(mesh, u=mesh.points.shape[1], R=fem.Rotation())
    model.add(term, **section)
    model.fix("u", on=[0])
    model.fix("R", on=[0], name="root")
    return model


def straight(count, dim=3):
    return np.linspace([0, 0, 0], [12, 0, 0], count + 1)[:, :dim]


def test_45_degree_bend(beam):
    angle = np.linspace(0, np.pi / 4, 17)
    arc = 100 * np.column_stack([1 - np.cos(angle), np.sin(angle), 0 * angle])
    model = cantilever(beam, arc, EA=1e7, GA=5e6 * 5 / 6, GJ=5e6 * 0.141, EI=1e7 / 12)
    model.load("u", on=[16], value=lambda X, t: [0, 0, t])
    state = None
    for load, tip in {
        300: [-7.173, -12.17, 40.47],
        450: [-10.92, -18.74, 48.70],
        600: [-13.73, -23.81, 53.60],
    }.items():
        state = fem.solve(model, steps=3, start=state, to=load)
        assert state["u"][-1] == pytest.approx(tip, rel=0.015)


@fem.density
def planar_beam(grad_u, R, grad_R, EA, GA, GJ, EI):
    strain = R.T @ (grad_u[:, 0] + [1, 0]) - [1, 0]
    curvature = (R.T @ grad_R[:, :, 0])[1, 0]
    return (EA * strain[0] ** 2 + GA * strain[1] ** 2 + EI * curvature**2) / 2


@pytest.mark.parametrize("dim", [2, 3])
def test_an_end_moment_rolls_a_strip_through_two_turns(beam, dim):
    options = {"quadrature": 1} if dim == 2 else {}
    model = cantilever(planar_beam if dim == 2 else beam, straight(16, dim), **SECTION, **options)
    model.load("R", on=[16], value=lambda X, t: t * 100 / 12, components=2 * (dim - 2))
    states = []
    fem.solve(model, steps=16, to=4 * np.pi, each_step=states.append)
    for state in states:
        turn = state.t
        expected = [12 * (np.sin(turn) / turn - 1), 12 * (1 - np.cos(turn)) / turn]
        assert state["u"][-1, :2] == pytest.approx(expected, abs=0.005 * 12)
        assert state["R"][-1, :2, 0] == pytest.approx([np.cos(turn), np.sin(turn)], abs=1e-7)
    assert np.ravel(state.reaction("R"))[-1] == pytest.approx(-4 * np.pi * 100 / 12)


def test_a_moment_off_the_principal_axes_gives_a_helix(beam):
    model, moment = cantilever(beam, straight(100), **SECTION), np.array([30.0, 40, 50])
    model.load("R", on=[100], value=moment)
    state = fem.solve(model, steps=20, rtol=1e-10)
    rate, s = np.linalg.norm(moment) / 100, model.mesh.points[:, :1]
    axis, tangent = moment / np.linalg.norm(moment), np.array([1.0, 0, 0])
    along = axis * (axis @ tangent)
    across = np.sin(rate * s) * (tangent - along) + (1 - np.cos(rate * s)) * np.cross(axis, tangent)
    np.testing.assert_allclose(model.mesh.points + state["u"], s * along + across / rate, atol=0.01)
    assert state.reaction("R") == pytest.approx(-moment, abs=1e-6)


def test_newton_is_quadratic_with_a_fixed_axis_moment(beam):
    model = cantilever(beam, straight(8), EA=100, GA=100, GJ=60, EI=100)
    model.load("R", on=[8], value=[3, 4, 5])
    assert_quadratic(fem.solve(model, rtol=1e-11).residuals)


@pytest.mark.parametrize("components", [None, [0]])
def test_a_prescribed_rotation_counts_whole_turns(beam, components):
    model = cantilever(beam, straight(12), **SECTION)
    model.fix("R", on=[12], to=[5 * np.pi, 0, 0], components=components)
    state = fem.solve(model)
    assert state.reaction("R", on=[12])[0] == pytest.approx(60 * 5 * np.pi / 12)
    assert fem.solve(model, start=state).energy == pytest.approx(state.energy)


@fem.density
def cosserat(grad_u, R, grad_R):
    strain = R.T @ (np.eye(3) + grad_u) - np.eye(3)
    return np.sum(strain * strain) + np.sum(grad_R * grad_R)


@pytest.mark.parametrize("kind", ["element", "density"])
def test_the_tangent_is_the_derivative_along_the_update(beam, kind):
    models = [
        cantilever(beam, straight(2), compiled=compiled, **SECTION)
        if kind == "element"
        else cantilever(cosserat, straight(2), compiled=compiled)
        for compiled in (True, False)
    ]
    model, state = models[0], random_state(models[0], 0.5)
    assert_same_system(*models, state)
    u, spin = np.random.default_rng(3).standard_normal((2, 3, 3))

    def residual(h):
        R = Rotation.from_rotvec(h * spin).as_matrix() @ state["R"]
        return model.assemble(model.state(u=state["u"] + h * u, R=R))[0]

    change = model.assemble(state)[1] @ np.r_[u.ravel(), spin.ravel()]
    np.testing.assert_allclose(
        (residual(1e-6) - residual(-1e-6)) / 2e-6, change, atol=1e-7 * abs(change).max()
    )


def test_derive_recognises_rotation_matrices(beam):
    R = np.array([np.eye(3)] * 2)
    K = beam.derive(X=straight(1), u=np.zeros((2, 3)), R=R, **SECTION)[2]
    assert K.shape == (12, 12) and np.linalg.matrix_rank(K) == 6
    assert K[6, 6] == pytest.approx(60 / 12)
