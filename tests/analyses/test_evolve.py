import numpy as np
import pytest
from support.structures import polyline

import fem
from fem import library
from fem.analysis.lumping import lumped_mass
from fem.basis import cell


@fem.element
def spring(u, k):
    return k * (u[1] - u[0]) ** 2 / 2


@fem.element
def dashpot(dot_u, c):
    return c * (dot_u[1] - dot_u[0]) ** 2 / 2


@fem.kinetic(element=True)
def particle(dot_u, m):
    return m * np.sum(dot_u**2) / 2


def oscillator(k=4.0, c=0.0, m=1.0, base=0):
    model = fem.Model(polyline([[0], [1]]), u=1)
    model.add(spring, k=k)
    if c:
        model.add(dashpot, c=c)
    if m:
        model.add(particle, on=[[0], [1]], m=m)
    model.fix("u", on="start", to=base)
    return model


def order(error):
    return np.log2(error(0.02) / error(0.01))


@pytest.mark.parametrize(
    "method, c, expected", [("implicit", 0.4, 2), ("euler", 0.4, 1), ("explicit", 0, 2)]
)
def test_a_suddenly_loaded_oscillator_converges_at_the_methods_order(method, c, expected):
    model = oscillator(c=c)
    model.load("u", on="end", value=4.0)
    w = np.sqrt(4 - c**2 / 4)
    exact = 1 + np.exp(-c) * (-0.5 * np.cos(2 * w) + (3 - c / 4) / w * np.sin(2 * w))
    start = model.state(u=[0, 0.5], dot_u=[0, 3.0])

    def error(dt):
        return abs(fem.evolve(model, [2], start, method=method, dt=dt)[0]["u"][1] - exact)

    assert order(error) == pytest.approx(expected, abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["implicit", "explicit"])
def test_a_shaken_support_and_its_reaction(method):
    model = oscillator(base=lambda X, t: np.sin(t))
    (state,) = fem.evolve(model, [3], method=method, dt=0.01)
    u, v = (4 * np.sin(3) - 2 * np.sin(6)) / 3, (4 * np.cos(3) - 4 * np.cos(6)) / 3
    assert [state["u"][1], state["dot_u"][1]] == pytest.approx([u, v], abs=5e-4)
    assert state.reaction("u") == pytest.approx(4 * (np.sin(3) - u) - np.sin(3), abs=5e-3)


@pytest.mark.parametrize("method", ["implicit", "explicit"])
def test_free_fall_is_exact_and_starts_as_given(method):
    model = fem.Model(fem.box((2, 1, 1)), u=3)
    model.add(library.solid(library.elastic), E=1e3, nu=0.3)
    model.add(library.inertia, rho=2.0)
    model.add(fem.density(lambda u: 2 * 9.81 * u[2]))
    states = fem.evolve(model, [0, 0.1, 0.5], model.state(dot_u=[1, 0, 2]), method=method)
    assert [state.t for state in states] == [0, 0.1, 0.5] and not states[0]["u"].any()
    assert states[2]["u"] - [0.5, 0, 1 - 9.81 / 8] == pytest.approx(0, abs=1e-8)


@pytest.mark.slow
def test_the_spectral_radius_sets_the_numerical_damping():
    model = oscillator(k=1e6)
    start = model.state(u=[0, 1.0])

    def energy(**options):
        state = fem.evolve(model, [60], start, dt=1, **options)[0]
        return state.energy + state["dot_u"][1] ** 2 / 2

    assert energy(spectral_radius=0.5) < 1e-12 * start.energy
    model = oscillator()
    start = model.state(u=[0, 1.0])
    assert energy(spectral_radius=1) == pytest.approx(start.energy, rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("method, expected", [("implicit", 2), ("euler", 1)])
def test_creep_on_uneven_steps(method, expected):
    model = oscillator(k=2.0, c=1.0, m=0)
    model.load("u", on="end", value=2.0)

    def error(dt):
        times = np.linspace(0, 1, round(2 / dt) + 1) ** 1.5
        return abs(fem.evolve(model, times, method=method)[-1]["u"][1] - (1 - np.exp(-2)))

    assert order(error) == pytest.approx(expected, abs=0.15)


def test_linear_heat_flow_factorises_once_for_each_formula():
    model = fem.Model(fem.box((20,)), T=1)
    model.add(library.conduction, k=1.0)
    model.add(fem.residual(lambda dot_T, test_T: dot_T * test_T))
    model.fix("T", on="boundary")
    matrices = set()

    def solver(K, b):
        matrices.add(K.data.tobytes())
        return np.linalg.solve(K.toarray(), b)

    start = model.state(T=lambda X: np.sin(np.pi * X[0]))
    (last,) = fem.evolve(model, np.linspace(0, 0.1, 51), start, solver=solver, keep=False)
    assert last["T"].max() == pytest.approx(np.exp(-0.1 * np.pi**2), rel=3e-3)
    assert len(matrices) == 2


@pytest.mark.slow
def test_a_field_of_first_order_beside_one_with_mass():
    model = fem.Model(polyline([[0], [1]]), u=1, T=1)
    model.add(fem.element(lambda u, T: np.sum(u**2 + T**2) / 2))
    model.add(fem.element(lambda dot_T: np.sum(dot_T**2) / 2))
    model.add(particle, m=1.0)
    start = model.state(u=1.0, T=1.0)

    def error(dt):
        return abs(fem.evolve(model, [1], start, dt=dt)[0]["T"][0] - np.exp(-1))

    assert order(error) == pytest.approx(2, abs=0.1)


def slip(u, old_slip, k, limit):
    force = k * (u[1] - u[0] - old_slip)
    return {"slip": old_slip + (force - np.clip(force, -limit, limit)) / k}


@fem.element(history={"slip": 0.0}, update=slip)
def slider(u, slip, k):
    return k * (u[1] - u[0] - slip) ** 2 / 2


@pytest.mark.slow
@pytest.mark.parametrize("method", ["implicit", "explicit"])
def test_an_impact_leaves_the_plastic_slip_that_its_energy_pays_for(method):
    model = oscillator(k=0.0)
    model.add(slider, k=100.0, limit=2.0)
    (state,) = fem.evolve(model, [1], model.state(dot_u=[0, 1.0]), method=method, dt=0.004)
    assert state.per_cell("slip") == pytest.approx([(0.5 - 0.02) / 2], rel=2e-3)


def test_without_rates_it_is_quasi_static_and_constants_hold():
    model = oscillator(k=1.0, m=0)
    model.add(slider, k=9.0, limit=0.9)
    model.load("u", on="end", value=0.5)
    model.load("u", on="end", value=lambda X, t: 2 * min(t, 2 - t))
    states = fem.evolve(model, [0, 1, 2])
    assert [state["u"][1] for state in states] == pytest.approx([0.05, 1.6, 1.4])


def test_a_static_load_is_held_and_can_be_released():
    model = oscillator()
    model.add(fem.element(lambda u, load_factor: -4 * load_factor * u[1]), name="pull")
    bent = fem.solve(model, to=0.5)
    assert fem.evolve(model, [3], bent, dt=0.5)[0]["u"][1] == pytest.approx(0.5)
    model.remove("pull")
    (state,) = fem.evolve(model, [1.5], bent, dt=0.01)
    assert state["u"][1] == pytest.approx(0.5 * np.cos(2), abs=1e-4)
    with pytest.raises(ValueError, match="t never resets"):
        fem.evolve(model, [0, 1], bent)


@pytest.mark.parametrize("method", ["implicit", "explicit"])
def test_a_state_of_a_path_stays_at_rest(method):
    model = oscillator(base=0.5)
    model.load("u", on="end", value=4.0)
    state = last = fem.follow(model, lambda state: state.t > 0.2)[-1]
    for _ in range(2):
        (state,) = fem.evolve(model, [state.t + 1], state, method=method, dt=0.5)
        assert state["u"] == pytest.approx(last.t * np.array([0.5, 1.5]))
    with pytest.raises(ValueError, match="acts in full in the start"):
        fem.follow(model, lambda state: True, start=fem.solve(model, to=3))


def test_loads_act_after_a_start_that_was_solved_at_zero():
    model = oscillator(m=0)
    model.add(fem.element(lambda u, load_factor: -4 * load_factor * u[1]))
    assert fem.evolve(model, [5], fem.solve(model, to=0))[0]["u"][1] == pytest.approx(1)


@pytest.mark.slow
def test_a_failing_step_is_cut_back_and_a_hopeless_one_reported():
    model = oscillator(k=0.0, m=0)
    model.add(fem.element(lambda u: np.sqrt(1 + u[1] ** 2)))
    model.load("u", on="end", value=lambda X, t: t)
    with pytest.raises(fem.ConvergenceError, match="smallest step") as caught:
        fem.evolve(model, [0.6, 2])
    assert [state["u"][1] for state in caught.value.path] == pytest.approx([0.75])
    assert 0.99 < caught.value.state.t < 1


@pytest.mark.slow
def test_a_mass_that_depends_on_the_motion():
    """A free particle in polar coordinates moves in a straight line."""

    @fem.kinetic(element=True)
    def polar(u, dot_u):
        return (dot_u[0, 0] ** 2 + (1 + u[0, 0]) ** 2 * dot_u[0, 1] ** 2) / 2

    model = fem.Model(polyline([[0], [1]]), u=2)
    model.add(polar, on=[[0]])
    start = model.state(dot_u=[0, 1])

    def error(dt):
        (state,) = fem.evolve(model, [1], start, dt=dt)
        return np.linalg.norm(state["u"][0] - [np.sqrt(2) - 1, np.pi / 4])

    assert order(error) == pytest.approx(2, abs=0.1)
    with pytest.raises(fem.TermError, match="cannot be lumped"):
        fem.evolve(model, [1], start, method="explicit")


@pytest.mark.slow
def test_a_gyroscopic_term_bends_a_path_into_a_circle():
    @fem.kinetic(element=True)
    def charged(u, dot_u):
        return np.sum(dot_u**2) / 2 + u[0, 0] * dot_u[0, 1]

    model = fem.Model(polyline([[0], [1]]), u=2)
    model.add(charged, on=[[0]])
    (state,) = fem.evolve(model, [1], model.state(dot_u=[0, 1]), dt=0.02)
    assert state["u"][0] == pytest.approx([1 - np.cos(1), np.sin(1)], abs=1e-4)


@pytest.mark.slow
def test_a_tumbling_body_obeys_eulers_equations():
    from scipy.integrate import solve_ivp

    J, spin = np.array([1.0, 2, 3]), np.array([1.0, 2, 0.5])
    model = fem.Model(polyline([[0, 0, 0], [1, 0, 0]]), R=fem.Rotation())
    tumbling = fem.kinetic(lambda R, dot_R: J @ (dot_R[0] @ R[0]) ** 2 / 2, element=True)
    model.add(tumbling, on=[[0]])
    (state,) = fem.evolve(model, [2], model.state(dot_R=spin), dt=0.02)
    exact = solve_ivp(lambda t, w: np.cross(J * w, w) / J, (0, 2), spin, rtol=1e-10).y[:, -1]
    assert state["dot_R"][0] @ state["R"][0] == pytest.approx(exact, abs=3e-3)


@pytest.mark.slow
def test_a_bar_presses_steadily_on_a_wall_and_rebounds():
    model = fem.Model(fem.box((40,)), u=1)
    model.add(spring, k=40.0)
    model.add(library.inertia, rho=1.0)
    model.bound("u", on="xmax", upper=0.005)
    *pressed, free = fem.evolve(model, [1.4, 1.42, 1.44, 3], model.state(dot_u=0.01), dt=0.02)
    assert [state.reaction("u") for state in pressed] == pytest.approx([-0.01] * 3, rel=0.05)
    assert free.integrate("dot_u") == pytest.approx(-0.01, rel=0.03)


@pytest.mark.parametrize("gap", [0.5, 1.5, 2.5, 3.5, 300, 1024])
def test_an_impact_never_adds_energy(gap):
    model = oscillator(k=0.0)
    model.bound("u", on="end", upper=gap / 1024)
    (state,) = fem.evolve(model, [4], model.state(dot_u=[0, 1.0]), dt=1)
    assert -1 <= state["dot_u"][1] <= 1e-9


CELLS = "line line3 triangle quad quad8 quad9 tetra tetra10 hexahedron hexahedron20 hexahedron27"
CELLS += " wedge wedge15 wedge18 pyramid pyramid13"


@pytest.mark.parametrize(
    "name", ["triangle6", *(pytest.param(x, marks=pytest.mark.slow) for x in CELLS.split())]
)
def test_lumped_masses_are_positive_and_add_up(name):
    model = fem.Model(fem.box((2,) * cell(name).dim, size=2, cell=name), u=1)
    model.add(library.inertia, rho=3.0)
    masses = lumped_mass(model.setup().system, model.state().frame)
    assert masses.min() > 0.01 * masses.mean()
    assert masses.sum() == pytest.approx(3 * model.mesh.measure())


def chain(term, **parameters):
    model = fem.Model(fem.box((60,), size=60), u=1)
    model.add(term, **parameters)
    model.add(particle, m=0.5)
    return model


@pytest.mark.slow
def test_explicit_steps_shorten_as_the_model_stiffens():
    model = chain(fem.element(lambda u: (u[1] - u[0]) ** 2 / 2 + (u[1] - u[0]) ** 4))
    model.fix("u", on="xmin")
    model.fix("u", on="xmax", to=lambda X, t: 120 * (1 - np.cos(np.pi * t / 600)) / 2)
    (state,) = fem.evolve(model, [600], method="explicit")
    assert np.diff(state["u"]) == pytest.approx(2, abs=0.05)


@pytest.mark.slow
def test_explicit_steps_survive_a_stiff_wall():
    model = chain(spring, k=1.0)
    model.add(fem.element(lambda u: 1e3 * np.maximum(u[0] - 0.37, 0) ** 2), on=[[60]])
    (state,) = fem.evolve(model, [200], model.state(dot_u=0.1), method="explicit")
    assert state["dot_u"].mean() == pytest.approx(-0.1, rel=0.1)
    assert abs(state["dot_u"]).max() < 0.25


def test_explicit_steps_allow_for_heavy_damping():
    model = oscillator(c=50.0)
    (state,) = fem.evolve(model, [10], model.state(u=[0, 1.0]), method="explicit")
    assert state["u"][1] == pytest.approx(np.exp(-0.8), rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["implicit", "explicit"])
def test_a_wave_goes_round_a_periodic_chain(method):
    model = chain(spring, k=1.0)
    model.periodic("u", sides="x")
    phase = np.pi / 30 * model.mesh.points[:, 0]
    start = model.state(u=np.sin(phase), dot_u=-np.pi / 30 * np.cos(phase))
    (state,) = fem.evolve(model, [15], start, method=method, dt=0.5)
    assert state["u"] == pytest.approx(-np.cos(phase), abs=3e-3)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"times": 3}, "list of finite numbers"),
        ({"times": [1, 1]}, "must increase"),
        ({"times": [1], "method": "rk4"}, "one of"),
        ({"times": [1], "dt": -1}, "positive"),
        ({"times": [1], "spectral_radius": 2}, "from 0 to 1"),
        ({"times": [1], "method": "explicit"}, "need a mass"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        fem.evolve(oscillator(m=0), **arguments)
