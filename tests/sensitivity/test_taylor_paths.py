"""`follow(method="taylor")`, against closed forms and against steps by arc length."""

import numpy as np
import pytest

import fem
from fem.library import truss

METHODS = ("arc", "taylor")


def both(model, until, **options):
    return [fem.follow(model, until, method, **options) for method in METHODS]


def largest_residual(model, path):
    return max(abs(model.free.T @ model.assemble(state)[0]).max() for state in path)


def bratu():
    model = fem.Model(fem.box(40, cell="line3"), u=1)
    model.add(fem.density(lambda grad_u, u, t: grad_u @ grad_u / 2 - t * np.exp(u)))
    model.fix("u", on="boundary")
    return model


def star_dome():
    ring, pins = np.radians(60 * np.arange(6)), np.radians(30 + 60 * np.arange(6))
    points = [[0, 0, 8.216]]
    points += [[25 * np.cos(a), 25 * np.sin(a), 6.216] for a in ring]
    points += [[50 * np.cos(a), 50 * np.sin(a), 0] for a in pins]
    bars = [[1 + k, n] for k in range(6) for n in (0, 1 + (k + 1) % 6, 7 + k, 7 + (k - 1) % 6)]
    model = fem.Model(fem.Mesh(points, {"line": bars}), u=3)
    model.add(truss, E=1.0, A=1.0, measure="engineering")
    model.fix("u", on=np.arange(7, 13))
    model.load("u", on=[0], value=[0, 0, -1])
    return model


def test_bratu_turns_in_the_right_place_with_a_third_of_the_factorisations():
    model = bratu()
    arc, taylor = both(model, lambda state: state.at("u", 0.5) > 4)
    for path in arc, taylor:
        (limit,) = path.limits
        assert [limit.t, limit.at("u", 0.5)] == pytest.approx([3.513830719, 1.186842], rel=1e-5)
    s = np.arccosh(np.exp(np.array([state.at("u", 0.5) for state in taylor]) / 2))
    assert taylor.t == pytest.approx(8 * s**2 / np.cosh(s) ** 2, rel=1e-5)
    assert 3 * taylor.factorisations <= arc.factorisations
    assert largest_residual(model, taylor) < 1e-7
    assert len(taylor) > len(arc) / 2  # enough states to draw it


def test_the_star_dome_snaps_with_a_third_of_the_factorisations():
    arc, taylor = both(star_dome(), lambda state: state["u"][0, 2] < -4.1)
    for path in arc, taylor:
        found = np.array([(state.t, -state["u"][0, 2]) for state in path.limits])
        assert found == pytest.approx(np.array([(3.15655e-4, 0.76844), (-2.76e-4, 3.0278)]), 1e-3)
    unloaded = [-state["u"][0, 2] for state in taylor.where(lambda state: state.t)]
    assert unloaded == pytest.approx([0, 1.8838, 4], rel=1e-3)
    assert 3 * taylor.factorisations <= arc.factorisations


def spring(force):
    model = fem.Model(fem.box(1), u=1)
    model.add(fem.residual(lambda u, test_u: force(u[1]) * test_u[1], element=True))
    model.fix("u", on=[0])
    model.load("u", on=[1], value=1.0)
    return model


def test_a_series_that_never_ends_stops_between_its_limit_points():
    path = fem.follow(spring(lambda u: u * (u - 1) * (u - 2)), lambda s: s["u"][1] > 2.5, "taylor")
    assert [state["u"][1] for state in path.limits] == pytest.approx([1 - 3**-0.5, 1 + 3**-0.5])
    assert path[-2]["u"][1] <= 2.5 < path[-1]["u"][1] < 3
    inside = [abs(state["u"][1] - 1) < 3**-0.5 - 1e-9 for state in path]
    assert path.unstable == inside


@pytest.mark.slow
def test_a_kink_is_crossed():
    force = lambda u: np.sin(u) if u < 1 else np.sin(1) - 0.2 * (u - 1) + 0.1 * (u - 1) ** 2
    path = fem.follow(spring(force), lambda s: s["u"][1] > 4, "taylor")
    assert path.t == pytest.approx([force(state["u"][1]) for state in path], abs=1e-7)
    assert [state["u"][1] for state in path.limits] == pytest.approx([1, 2], abs=2e-3)


@pytest.mark.slow
def test_supports_and_loads_that_are_any_function_of_t():
    model = fem.Model(fem.box(4), u=1)
    model.add(fem.density(lambda grad_u: np.cosh(grad_u[0])))
    model.fix("u", on="xmin", to=lambda X, t: np.sin(t))
    model.load("u", on="xmax", value=lambda X, t: t + t**3)
    arc, taylor = both(model, lambda state: state.t > 3)
    tips = [state["u"][-1] for state in taylor]
    assert tips == pytest.approx(np.sin(taylor.t) + np.arcsinh(taylor.t + taylor.t**3), abs=1e-7)
    assert 3 * taylor.factorisations <= arc.factorisations


@pytest.mark.slow
def test_rotations_in_space_and_a_bifurcation(run_page, request):
    beam = run_page(request.config.rootpath / "docs/how-to/rotations.md")["beam"]
    points = np.linspace([0, 0, 0], [1, 0, 0], 9)
    mesh = fem.Mesh(points, {"line": np.column_stack([np.arange(8), np.arange(1, 9)])})
    model = fem.Model(mesh, u=3, R=fem.Rotation())
    model.add(beam, EA=1e3, GA=1e3, GJ=1.0, EI=1.0)
    model.fix("u", on=[0])
    model.fix("R", on=[0])
    model.load("u", on=[8], value=[-1, 0, 0])
    arc, taylor = both(model, lambda state: state.t > 3)
    assert taylor.bifurcations[0].t == pytest.approx(arc.bifurcations[0].t, rel=1e-5)
    assert taylor.unstable[-1] == 2

    model.load("u", on=[4], value=[0, 0.2, 0.1])
    arc, taylor = both(model, lambda state: state.t > 6)
    ends = [path.where(lambda state: state.t - 6)[0]["u"] for path in (arc, taylor)]
    assert ends[1] == pytest.approx(ends[0], abs=1e-6)
    assert 3 * taylor.factorisations <= arc.factorisations


def test_history_is_refused():
    model = fem.Model(fem.box(1), u=1)
    model.add(fem.density(lambda u, old_u, t: (u - old_u) ** 2 - t * u))
    with pytest.raises(ValueError, match='use method="arc"'):
        fem.follow(model, lambda state: state.t > 1, "taylor")
