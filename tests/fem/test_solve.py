"""Load steps, ramps, cut-backs, and convergence in any units."""

import os
import pty
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from scipy.optimize import brentq
from support.solids import (
    assert_quadratic,
    bar,
    block,
    conduction,
    hooke,
    lame,
    neo_hooke,
    traction,
)

import fem


def stretched(length=1.0, modulus=1.0, to=0.5):
    model = fem.Model(fem.box((2, 2, 2), size=length), u=3)
    model.add(neo_hooke, mu=modulus, lam=5 * modulus)
    for axis in "xyz":
        model.fix("u", on=f"{axis}min", components=axis)
    model.fix("u", on="xmax", components=0, to=to * length, name="end")
    return model


@pytest.mark.parametrize("length, modulus", [(1, 1), (1e-6, 1e11), (1e3, 1e-9)])
def test_uniaxial_stress_in_any_units(length, modulus):
    lateral = brentq(lambda s: s * s - 1 + 5 * np.log(1.5 * s * s), 0.1, 1)
    state = fem.solve(stretched(length, modulus), steps=2)
    assert state.at("u", [length] * 3) / length == pytest.approx([0.5, lateral - 1, lateral - 1])
    force = state.reaction("u", on="xmax")[0] / (modulus * length**2)
    assert force == pytest.approx(1.5 - lateral**2 / 1.5)
    assert [len(s.residuals) for s in state.steps] == [
        len(s.residuals) for s in fem.solve(stretched(), 2).steps
    ]
    assert_quadratic(state.residuals)


@pytest.mark.parametrize("strain", [0, 1e-12, 1e-8])
def test_strains_near_rounding_converge(strain):
    state = fem.solve(stretched(to=strain))
    assert state.at("u", [1, 1, 1])[1] == pytest.approx(-5 / 12 * strain, rel=1e-3, abs=1e-15)


def test_a_prescribed_rigid_turn_leaves_no_strain():
    def turn(X, t):
        c, s = np.cos(2 * t), np.sin(2 * t)
        return [c * X[0] - s * X[1] - X[0], s * X[0] + c * X[1] - X[1], 0]

    model = fem.Model(fem.box((2, 2, 2)), u=3)
    model.add(neo_hooke, mu=1, lam=5)
    model.fix("u", on="xmin", to=turn)
    state = fem.solve(model)
    np.testing.assert_allclose(state["u"], [turn(X, 1) for X in model.mesh.points], atol=1e-9)


def test_a_field_with_small_forces_converges_beside_one_with_large():
    model = fem.Model(fem.box((4,)), u=1, T=1)
    model.add(fem.density(lambda grad_u, u: 1e12 * (grad_u @ grad_u / 2 - u)))
    model.add(fem.density(lambda T: 1e-12 * (np.exp(T) - 5 * T)))
    model.fix("u", on="xmin")
    assert fem.solve(model)["T"] == pytest.approx(np.log(5), rel=1e-8)


def test_a_penalty_does_not_hide_the_rest_of_the_residual():
    model = fem.Model(fem.box((8,)), T=1)
    model.add(fem.density(lambda grad_T, T: grad_T @ grad_T / 2 + np.exp(4 * T)))
    model.fix("T", on="xmax", to=1, name="end")
    exact = fem.solve(model)["T"]
    model.remove("end")
    model.add(fem.density(lambda T: 1e14 * (T - 1) ** 2), on="xmax")
    assert fem.solve(model)["T"] == pytest.approx(exact, abs=1e-7)


def spring_with(**load):
    model = fem.Model(fem.box((1,)), T=1)
    model.add(conduction, k=2)
    model.fix("T", on="xmin", name="base")
    model.load("T", on="xmax", name="tip", **load)
    return model


def tips(model, **options):
    seen = []
    state = fem.solve(model, each_step=lambda s: seen.append((s.t, s["T"][1])), **options)
    return state, np.array(seen).T


def test_constants_ramp_from_the_start_state_and_t_never_resets():
    model = spring_with(value=4)
    first, seen = tips(model, steps=2)
    np.testing.assert_allclose(seen, [[0.5, 1], [1, 2]])
    model.load("T", on="xmax", value=-4, name="tip")
    model.fix("T", on="xmin", to=10, name="base")
    second, seen = tips(model, steps=2, start=first, to=3)
    np.testing.assert_allclose(seen, [[2, 3], [5, 8]])
    model.remove("tip")
    np.testing.assert_allclose(tips(model, steps=2, start=second, to=3)[1], [[3, 3], [9, 10]])
    assert first.reaction("T", on="xmin") == pytest.approx(-4)


def test_functions_of_t_are_used_as_written():
    model = spring_with(value=lambda X, t: 8 * t * t + 2)
    np.testing.assert_allclose(tips(model, steps=2, to=2)[1], [[1, 2], [5, 17]])


def test_loads_follow_the_order_of_their_nodes_and_add_up():
    model = fem.Model(fem.box((3,)), T=1)
    model.add(conduction, k=1)
    model.load("T", on=[3, 1, 3], value=[1, 10, 100])
    model.load("T", on="xmin", value=fem.per_node([5, 6, 7, 8]))
    assert model.assemble()[0] == pytest.approx([-5, -10, 0, -101])


def test_steps_cut_back_by_themselves():
    state = fem.solve(stretched(to=-0.9), max_iterations=4)
    assert len(state.steps) > 1 and state.t == 1
    lateral = brentq(lambda s: s * s - 1 + 5 * np.log(0.1 * s * s), 1, 9)
    assert state.at("u", [1, 1, 1])[1] == pytest.approx(lateral - 1)


def test_line_search_rescues_what_smaller_steps_cannot():
    model = fem.Model(fem.box((2,)), T=1)
    model.add(fem.density(lambda T: np.sqrt(1 + (T - 3) ** 2)))
    assert fem.solve(model)["T"] == pytest.approx(3)


def test_a_load_past_the_limit_gives_the_last_good_state():
    model = fem.Model(fem.box((50,), cell="line3"), u=1)
    model.add(fem.density(lambda grad_u, u, t: grad_u @ grad_u / 2 - 5 * t * np.exp(u)))
    model.fix("u", on="boundary")
    with pytest.raises(fem.ConvergenceError, match="past t = 0.70") as caught:
        fem.solve(model, steps=5)
    state = caught.value.state
    assert 5 * state.t == pytest.approx(3.513830719, rel=1e-3)  # the fold of Bratu's problem
    assert np.abs(model.free.T @ model.assemble(state)[0]).max() < 1e-7


def test_a_slender_truss_is_not_taken_for_a_mechanism():
    n = 300
    mesh = fem.box((n, 1), size=(n, 1), cell="triangle")
    edges = np.unique(
        np.sort(mesh.cells["triangle"][:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2)), axis=0
    )
    model = fem.Model(mesh, u=2)
    model.add(bar, on=edges, EA=1)
    model.fix("u", on="xmin")
    model.load("u", on="xmax", value=[0, 1e-9])
    assert fem.solve(model)["u"][-1, 1] == pytest.approx(2e-9 * n**3 / 1.5, rel=1e-3)


@pytest.mark.parametrize(
    "solver", ["direct", "multigrid", lambda K, b: np.linalg.solve(K.toarray(), b)]
)
def test_every_solver_gives_the_same_answer(solver):
    model = block(4)
    model.add(traction, on="xmax", force=[0, 0.1, 0])
    np.testing.assert_allclose(
        fem.solve(model, solver=solver)["u"], fem.solve(model)["u"], atol=1e-8
    )


def test_a_linear_model_takes_one_solve():
    model = fem.Model(fem.box((20, 10, 10), size=(2, 1, 1)), u=3)
    model.add(hooke, **lame(1, 0.3))
    model.add(traction, on="xmax", force=[0, 1, 0])
    model.fix("u", on="xmin")
    assert len(fem.solve(model).residuals) == 2


LONG_SOLVE = """
import fem
from support.solids import block
model = block(8)
model.fix("u", on="xmax", to=[0.1, 0, 0])
fem.solve(model, steps=10**6)
"""


def test_a_terminal_shows_progress_and_ctrl_c_stops_the_solve():
    screen, terminal = pty.openpty()
    settings = {"PYTHONPATH": os.pathsep.join(sys.path), "TQDM_NCOLS": "80", "TQDM_NROWS": "24"}
    with subprocess.Popen(
        [sys.executable, "-c", LONG_SOLVE],
        stderr=terminal,
        env=os.environ | settings,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        os.close(terminal)
        try:
            shown, deadline = b"", time.monotonic() + 60
            while b"iterations" not in shown and time.monotonic() < deadline:
                shown += os.read(screen, 1000)
            assert b"solve" in shown and b"%|" in shown
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=20) == -signal.SIGINT
        finally:
            process.kill()
            os.close(screen)


def test_solving_prints_nothing_elsewhere(capfd):
    fem.solve(stretched())
    assert capfd.readouterr() == ("", "")
