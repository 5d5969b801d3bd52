import numpy as np
import pytest
from support.structures import clamp, frame, polyline

import fem
from fem import library
from fem.library import Section


def scalar(energy, components=1):
    model = fem.Model(polyline([[0], [1]]), u=components)
    model.add(fem.element(energy), on=[[0]])
    return model


def snapping(k, force=1.0, length=1.0):
    """A cubic spring, F = w (w - 1) (w - 2), loaded through a linear one."""
    model = fem.Model(polyline([[0], [length]]), u=1)

    def energy(u, k, force, length):
        w, stretch = u[0] / length, (u[1] - u[0]) / length
        return force * length * (w**4 / 4 - w**3 + w**2 + k * stretch**2 / 2)

    model.add(fem.element(energy), k=k, force=force, length=length)
    return model


PEAK = 2 / np.sqrt(27)


@pytest.mark.parametrize("force, length", [(1, 1), (1e-8, 1e3), (1e7, 1e-4)])
def test_snap_through_and_snap_back_in_any_units(force, length):
    model = snapping(0.3, force, length)
    model.load("u", on="end", value=1.0)
    path = fem.follow(model, lambda state: state["u"][0] > 2.2 * length)
    assert [s.t / force for s in path.limits] == pytest.approx([PEAK, -PEAK], rel=1e-10)
    w = np.array([state["u"][0] for state in path]) / length
    assert path.t / force == pytest.approx(w * (w - 1) * (w - 2), abs=1e-7)
    assert (np.diff(w) > 0).all() and not path.bifurcations and max(path.unstable) == 1
    assert [s["u"][0] / length for s in path.where(lambda s: s.t)] == pytest.approx([0, 1, 2])


def test_a_support_that_moves_with_t_turns_back():
    model = snapping(0.5)
    model.fix("u", on="end", to=1.0)
    path = fem.follow(model, lambda state: state.t > 3)
    w = 1 + np.array([-1, 1]) / np.sqrt(6)
    assert [state["u"][0] for state in path.limits] == pytest.approx(w, rel=1e-7)
    assert [state["u"][1] for state in path] == pytest.approx(path.t)
    assert path.limits[0].reaction("u") == pytest.approx(w[0] * (w[0] - 1) * (w[0] - 2))


def pitchfork(u, t):
    return (1 - t) * u[0] ** 2 / 2 + u[0] ** 4 / 4


@pytest.mark.parametrize("side", [True, -1])
def test_a_pitchfork_on_a_trivial_branch(side):
    model = scalar(pitchfork)
    straight = fem.follow(model, lambda state: state.t > 2)
    (fork,) = straight.bifurcations
    assert fork.t == pytest.approx(1, rel=1e-6) and not straight[-1]["u"].any()
    for start in None, fork:
        last = fem.follow(model, lambda state: state.t > 2, start=start, switch=side)[-1]
        assert last["u"][0] == pytest.approx(side * np.sqrt(last.t - 1))


@pytest.mark.slow
def test_a_transcritical_bifurcation():
    model = scalar(lambda u, t: (1 - t) * u[0] ** 2 / 2 + u[0] ** 3 / 3)
    last = fem.follow(model, lambda state: state["u"][0] < -0.5, switch=-1)[-1]
    assert last["u"][0] == pytest.approx(last.t - 1)


def test_close_bifurcations_are_told_apart():
    model = scalar(lambda u, t: (np.array([1, 1.01, 1.01]) - t) @ u[0] ** 2 / 2, 3)
    path = fem.follow(model, lambda state: state.t > 2)
    assert [state.t for state in path.bifurcations] == pytest.approx([1, 1.01])
    assert path.unstable[-1] == 3


@pytest.mark.slow
@pytest.mark.parametrize("flaw", [1e-2, 1e-4])
def test_an_imperfect_column_keeps_to_its_own_branch(flaw):
    model = frame(np.linspace([0, 0], [1, 0], 11), E=1.0, nu=0.3, section=Section(A=1e4, Iz=1))
    clamp(model, "start")
    model.load("u", on="end", value=np.pi**2 / 4 * np.array([-1, flaw]))
    path = fem.follow(model, lambda state: state.t > 1.3)
    assert not path.bifurcations and path[-1]["u"][-1, 1] > 0.7


@pytest.mark.slow
def test_a_heated_strip_that_cannot_expand_stays_still_until_it_buckles():
    @fem.density
    def heated(grad_u, t):
        strain = (grad_u + grad_u.T + grad_u.T @ grad_u) / 2 - np.diag([1e-3 * t, 0])
        return np.sum(strain * strain) / 2

    model = fem.Model(fem.box((30, 1), size=(30, 1), cell="quad9"), u=2)
    model.add(heated)
    model.fix("u", on="xmin")
    model.fix("u", on="xmax")
    path = fem.follow(model, lambda state: abs(state["u"]).max() > 1, switch=True)
    euler = 1e3 * (2 * np.pi / 30) ** 2 / 12
    assert path.bifurcations[0].t == pytest.approx(euler, rel=0.015) and len(path) < 40
    assert fem.buckling(model).factors == pytest.approx([path.bifurcations[0].t], rel=1e-5)


def soften(u, old_worst):
    return {"worst": np.maximum(old_worst, u[1] - u[0])}


@fem.element(history={"worst": 1.0}, update=soften)
def cracking(u, worst):
    """Elastic up to a stretch of 1, and then losing its force by a stretch of 2."""
    return (2 - worst) / worst * (u[1] - u[0]) ** 2 / 2


@pytest.mark.slow
@pytest.mark.parametrize("k", [10.0, 0.1])
def test_softening_with_history_goes_round_the_corner(k):
    model = fem.Model(polyline([[0], [1], [2]]), u=1)
    model.add(cracking, on=[[0, 1]])
    model.add(fem.element(lambda u, k: k * (u[1] - u[0]) ** 2 / 2), on=[[1, 2]], k=k)
    model.fix("u", on="start")
    model.load("u", on="end", value=1.0)
    path = fem.follow(model, lambda state: state["u"][1] > 1.6)
    assert [state.t for state in path.limits] == pytest.approx([1], rel=1e-5)
    assert path[-1].t == pytest.approx(2 - path[-1]["u"][1]) and not path.bifurcations


@pytest.mark.slow
def test_a_path_meets_a_bound():
    model = snapping(1.0)
    model.bound("u", on="start", upper=0.2)
    model.load("u", on="end", value=1.0)
    last = fem.follow(model, lambda state: state.t > 1)[-1]
    assert last["u"] == pytest.approx([0.2, 0.2 + last.t])


@pytest.mark.slow
def test_a_prescribed_rotation_rolls_a_beam_past_a_whole_turn():
    model = frame(
        np.linspace([0, 0, 0], [1, 0, 0], 13), E=1.0, nu=0.3, section=Section(1e3, 1, 9, 9)
    )
    clamp(model, "start")
    model.fix("R", on="end", to=[0, 0, 2 * np.pi])
    (ring,) = fem.follow(model, lambda state: state.t > 1.02).where(lambda state: state.t - 1)
    assert ring["u"][-1] == pytest.approx([-1, 0, 0], abs=1e-6)


@pytest.mark.slow
def test_the_first_step_and_its_sense_can_be_given():
    model = snapping(1.0)
    model.load("u", on="end", value=1.0)
    path = fem.follow(model, lambda state: state.t < -1, step=-0.01)
    assert path[1].t == pytest.approx(-0.01, rel=0.05)


@pytest.mark.slow
def test_saving_every_state_changes_no_finding(tmp_path):
    def save(state):
        state.save(tmp_path / "state")

    model = snapping(1.0)
    model.load("u", on="end", value=1.0)
    path = fem.follow(model, lambda state: state.t > 1, step=0.01, each_step=save)
    assert [state.t for state in path.limits] == pytest.approx([PEAK, -PEAK])
    model = scalar(lambda u, t: (np.array([1, 1.01, 1.01]) - t) @ u[0] ** 2 / 2, 3)
    path = fem.follow(model, lambda state: state.t > 2, each_step=save)
    assert [state.t for state in path.bifurcations] == pytest.approx([1, 1.01])


@pytest.mark.slow
def test_a_path_plots():
    model = snapping(0.3)
    model.load("u", on="end", value=1.0)
    path = fem.follow(model, lambda state: state.t > 1)
    curve, rings = path.plot().axes[0].lines
    assert list(curve.get_ydata()) == list(path.t) and len(rings.get_xdata()) == 2


def test_failures_say_why_and_keep_the_path():
    model = snapping(1.0)
    with pytest.raises(ValueError, match="nothing in the model depends on t"):
        fem.follow(model, lambda state: True)
    model.load("u", on="end", value=1.0)
    with pytest.raises(TypeError, match="function of a state"):
        fem.follow(model, 3.0)
    with pytest.raises(fem.ConvergenceError, match="max_steps=5") as caught:
        fem.follow(model, lambda state: False, max_steps=5)
    assert len(caught.value.path) == 6
    with pytest.raises(fem.TermError, match="no time passes"):
        fem.follow(scalar(lambda u, t, dt: (1 + dt) * u[0] ** 2 - t * u[0]), lambda state: True)
    loose = fem.Model(polyline([[0, 0], [1, 0]]), u=2)
    loose.add(library.truss, E=1.0, A=1.0)
    loose.load("u", on="end", value=[1, 0])
    with pytest.raises(fem.SupportError):
        fem.follow(loose, lambda state: True)
