import numpy as np
import pytest
from scipy import optimize
from support.solids import conduction, hooke, lame, traction

import fem


@fem.density
def weight(T, t, size):
    return t * size * T


def string(counts, size=8.0):
    model = fem.Model(fem.box(counts), T=1)
    model.add(conduction, k=1.0)
    model.add(weight, size=size)
    model.fix("T", on="boundary")
    return model


def test_a_string_lies_on_a_table_in_one_step_however_fine():
    model = string((400,))
    model.bound("T", lower=-0.25)
    state = fem.solve(model)
    edge = np.minimum(model.mesh.points[:, 0], 1 - model.mesh.points[:, 0])
    assert np.allclose(state["T"], 4 * (0.25 - edge).clip(0) ** 2 - 0.25, atol=1e-10)
    assert state["T"].min() == -0.25 and len(state.steps) == 1
    assert np.isclose(state.reaction("T", on="xmin"), 2) and np.isclose(state.reaction("T"), 8)


def test_two_sided_bounds_match_a_quadratic_program():
    model = string((8, 8), size=20.0)
    model.load("T", on=lambda X: X[0] == 0.75, value=2.5)
    model.bound("T", lower=lambda X, t: -0.1 - 0.2 * t * X[1], upper=0.15)
    state = fem.solve(model, steps=2)
    r, K = model.assemble(model.state(t=1))
    Z, lower = model.free, -0.1 - 0.2 * model.mesh.points[:, 1]
    L = np.linalg.cholesky((Z.T @ K @ Z).toarray())
    best = optimize.lsq_linear(L.T, -np.linalg.solve(L, Z.T @ r), (Z.T @ lower, 0.15), "bvls").x
    assert np.allclose(state["T"], Z @ best, atol=1e-10)
    assert (state["T"] == 0.15).any() and (state["T"] == lower).any()


def test_a_bound_alone_can_hold_a_body():
    model = fem.Model(fem.box((3, 2)), u=2)
    model.add(hooke, **lame(100.0, 0.0))
    model.add(traction, on="ymax", force=[0, -2.0])
    model.bound("u", on="ymin", lower=-0.5, components="y")
    state = fem.solve(model)
    assert np.allclose(state["u"][:, 1], -0.5 - 0.02 * model.mesh.points[:, 1])
    assert np.allclose(state.reaction("u"), [0, 2])


def test_limits_that_cannot_hold_name_their_nodes():
    model = string((4,))
    model.bound("T", lower=0.1, name="floor")
    with pytest.raises(fem.SupportError, match=r"nodes 0(,| and) 4.*a support"):
        fem.solve(model)
    model.bound("T", on=[2], lower=1, upper=0, name="floor")
    with pytest.raises(fem.SupportError, match=r"nodes 2,.*lies above"):
        fem.solve(model)


def test_bounds_hold_on_a_periodic_field():
    model = fem.Model(fem.box((8,)), T=1)
    model.add(conduction, k=1.0)
    model.add(weight, size=8.0)
    model.fix("T", on=[4])
    model.periodic("T")
    model.bound("T", lower=-0.25)
    assert np.allclose(fem.solve(model)["T"][[0, 2, 3, 8]], [-0.25, -0.25, -0.1875, -0.25])


@fem.density
def cracking(grad_u, d, grad_d):
    return (1 - d) ** 2 * grad_u @ grad_u / 2 + (d**2 + 0.5 * grad_d @ grad_d) / 2


def damaged_bar(pulled):
    model = fem.Model(fem.box((10,)), u=1, d=1)
    model.add(cracking)
    model.fix("u", on="xmin")
    model.fix("u", on="xmax", to=lambda X, t: np.interp(t, range(len(pulled)), pulled))
    model.bound("d", lower="old", upper=1)
    return model


@pytest.mark.parametrize("stagger", [None, ["u", "d"], ["d", "u"], [["u", "d"]]])
def test_damage_never_heals(stagger):
    states, model = [], damaged_bar([0, 0.4, 0.1, 0.5])
    fem.solve(model, steps=3, to=3, stagger=stagger, each_step=states.append)
    for state, strain, largest in zip(states, [0.4, 0.1, 0.5], [0.4, 0.4, 0.5], strict=True):
        d = largest**2 / (1 + largest**2)
        assert np.allclose(state["d"], d, atol=1e-8)
        assert np.isclose(state.reaction("u", on="xmax"), (1 - d) ** 2 * strain)
    assert (states[1]["d"] == states[0]["d"]).all()


def test_stagger_finds_the_coupled_answer_and_commits_once():
    @fem.density(history={"steps": 0.0}, update=lambda old_steps: {"steps": old_steps + 1})
    def counter(d, steps, X):
        return 0.1 * steps * X[0] * d**2

    model = damaged_bar([0, 0.5])
    model.add(counter, name="counter")
    together, in_turn = (fem.solve(model, steps=2, stagger=x) for x in (None, ["u", "d"]))
    assert len(in_turn.residuals) > 6 and np.allclose(in_turn.vector, together.vector, atol=1e-7)
    assert (in_turn.at_quadrature("steps", term="counter") == 2).all()


@pytest.mark.parametrize("stagger", [["u"], ["u", "d", "u"], "ud", ["u", "damage"], [[], "u", "d"]])
def test_stagger_names_each_field_once(stagger):
    with pytest.raises(ValueError, match="each of the fields u, d once"):
        fem.solve(damaged_bar([0, 1]), stagger=stagger)
