"""Constraints in the analyses other than `solve`."""

import numpy as np
import pytest
from support.bodies import apart, block
from support.solids import bar, conduction, hooke, lame, neo_hooke

import fem


@fem.kinetic
def inertia(dot_u):
    return np.sum(dot_u**2) / 2


def test_a_periodic_rod_has_the_modes_of_a_ring():
    model = fem.Model(fem.box((32,), cell="line3"), u=1)
    model.add(fem.density(lambda grad_u: grad_u @ grad_u / 2))
    model.add(inertia)
    model.periodic("u")
    assert np.allclose(fem.modes(model, 5).frequencies, [0, 1, 1, 2, 2], atol=1e-4)


def test_heat_crosses_a_tie_as_if_it_were_not_there():
    def warmed(mesh, tie):
        model = fem.Model(mesh, T=1)
        model.add(conduction, k=1.0)
        model.add(fem.density(lambda dot_T: dot_T**2 / 2))
        model.fix("T", on=lambda X: X[1] == 0, to=1)
        if tie:
            model.tie("T", on="a.ymax", to="b.ymin")
        return fem.evolve(model, np.linspace(0, 1, 6))[-1].at("T", [0.5, 2])

    tied = apart(a=block((3, 4)), b=block((2, 4), corner=[0, 1]))
    assert np.isclose(warmed(tied, True), warmed(block((1, 8), size=(1, 2)), False))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["contact", "bound"])
def test_a_rod_bounces_off_a_wall_after_a_wave_has_crossed_it_twice(kind):
    model = fem.Model(block((1, 40), corner=[0, 0.001]), u=2)
    model.add(hooke, **lame(1.0, 0.0))
    model.add(inertia)
    if kind == "contact":
        model.contact("u", on="ymin", against=lambda x: x[1])
    else:
        model.bound("u", on="ymin", lower=-0.001, components="y")
    start = model.state(dot_u=[0, -0.01])
    states = fem.evolve(model, np.linspace(0, 3, 151), start=start)
    heights = np.array([state.at("u", [0, 0.001])[1] + 0.001 for state in states])
    # The end node chatters, by a small part of the 0.01 that the rod is shortened by.
    assert heights.min() > -1e-10 and heights[10:100].max() < 1e-3 < heights[120]
    assert np.isclose(states[-1].integrate("dot_u")[1], 0.01, rtol=0.05)


@pytest.mark.slow
def test_a_path_goes_through_a_snap_and_on_to_a_floor():
    mesh = fem.Mesh([[-1, 0], [0, 0.2], [1, 0]], {"line": [[0, 1], [1, 2]]})
    model = fem.Model(mesh, u=2)
    model.add(bar, EA=1.0)
    model.add(fem.element(lambda u: np.sum((u[1] - u[0]) ** 2) / 2), on=[[0, 2]])
    model.fix("u", on=[0])
    model.fix("u", on=[2], along=[0, 1])
    model.load("u", on=[1], value=[0, -1e-3])
    model.contact("u", on=[1], against=lambda x: x[1] + 0.25)
    path = fem.follow(model, until=lambda state: state.t > 10)
    end = path[-1]
    assert len(path.limits) == 2 and np.isclose(end["u"][1, 1], -0.45)
    assert np.allclose(end.contact().force + end.reaction("u"), [0, 1e-3 * end.t])


def test_a_restart_keeps_contact_forces_and_the_ramp_of_a_cell(tmp_path):
    model = fem.Model(block((4, 2)), u=2)
    model.add(neo_hooke, mu=1.0, lam=1.0)
    model.periodic("u", strain=[[-0.05, 0], [0, 0]], sides="x")
    model.constrain(fem.density(lambda u: u[0]))
    model.fix("u", on="ymin", components="y")
    model.contact("u", on="ymax", against=lambda x, t: 1 - 0.1 * t - x[1])
    first = fem.solve(model)
    first.save(tmp_path / "first.npz")
    loaded = fem.load(tmp_path / "first.npz", model)
    assert np.array_equal(loaded.contact().force, first.contact().force)
    assert np.array_equal(*(fem.solve(model, 2, start, to=2).vector for start in (first, loaded)))


@pytest.mark.slow
def test_a_crack_runs_in_one_staggered_step():
    @fem.density
    def brittle(grad_w, d, grad_d, width):
        strained = ((1 - d) ** 2 + 1e-8) * grad_w @ grad_w / 2
        return strained + (d**2 / width + width * grad_d @ grad_d) / 2

    model = fem.Model(fem.box((30, 30)), w=1, d=1)
    model.add(brittle, width=0.06)
    model.fix("w", on="ymin")
    model.fix("w", on="ymax", to=2.0)
    model.fix("d", on=lambda X: X[0] < 0.4 and 0.49 < X[1] < 0.54, to=lambda X, t: 1)
    model.bound("d", lower="old", upper=1)
    states = []
    fem.solve(model, steps=4, rtol=1e-6, stagger=["w", "d"], each_step=states.append)
    forces = [state.reaction("w", on="ymax") for state in states]
    assert len(states) == 4 and forces[-1] < 0.05 * max(forces)
    assert (np.diff([state["d"] for state in states], axis=0) >= 0).all()
