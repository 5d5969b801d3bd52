import numpy as np
import pytest
from scipy.optimize import brentq
from support.structures import polyline

import fado
import fem
from fem import library as lib

NODES = np.array([[0.1, 0.2, 0.0], [1.0, 0.5, 0.3]])
TURNING = {"u": 3, "R": fem.Rotation()}


@pytest.mark.slow
@pytest.mark.parametrize("space", [1, 2, 3])
@pytest.mark.parametrize(
    ("term", "given"),
    [
        *[(lib.truss, {"E": 2.0, "A": 3.0, "measure": m}) for m in ("green", "log", "small")],
        (lib.truss, {"E": 2.0, "A": 3.0}),
        (lib.cable, {"E": 2.0, "A": 3.0, "tension": 1.0}),
    ],
)
def test_bars_pass_the_checks(term, given, space):
    report = fem.check(term, NODES[:, :space], u=space, **given)
    assert report.ok, report


@pytest.mark.slow
def test_joints_pass_the_checks():
    assert fem.check(lib.spring, NODES, u=3, k=2.0).ok
    assert fem.check(lib.link, NODES, k=2.0, **TURNING).ok
    assert fem.check(lib.torsion_spring, NODES, k=[1.0, 2, 3], R=fem.Rotation()).ok
    assert fem.check(lib.bushing, 0 * NODES, u=3, k=2.0).ok


@pytest.mark.parametrize(
    ("measure", "force"),
    [("engineering", 0.5), ("green", 0.625 * 1.5), ("log", np.log(1.5) / 1.5), ("small", 0.5)],
)
def test_axial_force_is_the_reaction(measure, force):
    model = fem.Model(polyline([[0, 0], [2, 0]]), u=2)
    model.add(lib.truss, E=2.0, A=3.0, measure=measure)
    state = model.state(u=[[0, 0], [1, 0]])
    assert state.per_cell("axial_force") == pytest.approx([6 * force])
    assert model.assemble(state)[0][2] == pytest.approx(6 * force)


def test_tiny_strains_keep_their_digits():
    force = lib.truss.derive(X=NODES, u=1e-13 * NODES, E=1.0, A=1.0)[1]
    assert np.linalg.norm(force[:3]) == pytest.approx(1e-13, rel=1e-10, abs=0)


def test_a_cable_goes_slack_beside_a_truss():
    mesh = fem.Mesh([[0.0], [1], [2], [3]], {"line": [[0, 1], [1, 2], [1, 3]]})
    model = fem.Model(mesh, u=1)
    model.add(lib.cable, on=lambda X: X[0] < 2.5, E=100.0, A=fem.per_cell([1, 2, 9]), tension=1.0)
    model.add(lib.truss, on=[[1, 3]], E=100.0, A=1.0, name="strut")
    model.fix("u", on=[0, 2, 3])
    model.load("u", on=[1], value=16.0)
    state = fem.solve(model, steps=2)
    assert state["u"][1] == pytest.approx(0.1)
    assert state.per_cell("axial_force", term=lib.cable)[:2] == pytest.approx([11, 0])
    assert state.per_cell("axial_force", term="strut") == pytest.approx([-5])


@pytest.mark.slow
def test_a_straight_cable_sags_into_the_elastic_catenary():
    EA, weight, span = 1e3, 1.0, 10.0
    model = fem.Model(polyline(np.linspace([0, 0], [span, 0], 101)), u=2)
    model.add(lib.cable, E=EA, A=1.0)
    model.add(lib.gravity, rho=weight, g=[0, -1])
    model.fix("u", on=[0, 100])
    V = weight * span / 2
    H = brentq(lambda H: H * span / EA + 2 * H / weight * np.arcsinh(V / H) - span, 1, 1e3)
    sag = V**2 / (2 * weight * EA) + (np.hypot(H, V) - H) / weight
    assert -fem.solve(model)["u"][50, 1] == pytest.approx(sag, rel=2e-4)


def test_springs_in_series():
    model = fem.Model(fem.Mesh([[0, 0], [0, 0], [3, 0]], {"line": [[1, 2]]}), u=2)
    model.add(lib.bushing, on=[[0]], k=[2.0, 1.0], name="ground")
    model.add(lib.bushing, on=[[0, 1]], k=4.0)
    model.add(lib.spring, k=8.0)
    model.fix("u", on=[2], components="y")
    model.load("u", on=[2], value=[1, 0])
    assert fem.solve(model)["u"][:, 0] == pytest.approx([1 / 2, 3 / 4, 7 / 8])


@pytest.mark.slow
def test_a_torsion_spring_and_a_link_make_a_lever():
    model = fem.Model(polyline([[0, 0], [2, 0]]), u=2, R=fem.Rotation())
    model.add(lib.torsion_spring, on=[[0]], k=3.0)
    model.add(lib.link, k=1e8)
    model.fix("u", on=[0])
    model.load("u", on=[1], value=[0, 3 / (2 * np.cos(1))])
    assert fem.solve(model, steps=4)["u"][1] == pytest.approx([2 * np.cos(1) - 2, 2 * np.sin(1)])


def test_masses():
    model = fem.Model(polyline(NODES), **TURNING)
    inertia, turn = np.diag([1.0, 2, 2.5]), fado.rotation_exp(np.array([0.3, 1.0, -0.4]))
    model.add(lib.bar_mass, rho=6.0, A=1 / np.linalg.norm(NODES[1] - NODES[0]))
    model.add(lib.point_mass, on=[[0], [1]], mass=fem.per_cell([10, 20]))
    model.add(lib.rotary_mass, on=[[1]], inertia=inertia)
    M = model.mass(model.state(R=np.array([turn, turn]))).toarray()
    assert M[:6, :6] == pytest.approx(np.kron([[12, 1], [1, 22]], np.eye(3)))
    assert M[6:, 6:] == pytest.approx(turn @ inertia @ turn.T)


@pytest.mark.parametrize(
    ("term", "on", "given", "message"),
    [
        (lib.truss, [[0, 1]], {"E": -1.0, "A": 1.0}, "E must be positive"),
        (lib.truss, [[0, 1], [1, 1]], {"E": 1.0, "A": 1.0}, "no length.*number 1"),
        (lib.truss, [[0, 1]], {"E": 1.0, "A": 1.0, "measure": "true"}, "engineering, green"),
        (lib.cable, [[0, 1, 0]], {"E": 1.0, "A": 1.0}, "takes 2 node"),
        (lib.cable, [[0, 1]], {"E": 1.0, "A": "big"}, "A must be a number"),
        (lib.spring, [[0]], {"k": 1.0}, "bushing"),
        (lib.bushing, [[0]], {"k": [1, -1, 1]}, "k must be zero or positive"),
        (lib.bushing, [[0]], {"k": [1, 1]}, r"one number or of the shape \(3,\)"),
        (lib.point_mass, [[0, 1]], {"mass": 1.0}, "one node to a row"),
        (lib.rotary_mass, [[0]], {"inertia": np.diag([1, 1, -1])}, "negative"),
        (lib.rotary_mass, [[0]], {"inertia": [1, 2, 3]}, r"\(3, 3\)"),
    ],
)
def test_bad_input(term, on, given, message):
    model = fem.Model(polyline(NODES), **TURNING)
    with pytest.raises(ValueError, match=message):
        model.add(term, on=on, **given)
        model.assemble()
