"""First derivatives through `fem.solve`, against closed forms and differences of plain solves."""

import numpy as np
import pytest
from support.slopes import check_slopes
from support.solids import neo_hooke, traction

import fado
import fem

TIGHT = {"rtol": 1e-13}


@fem.element
def spring(u, k):
    return k * (u[1] - u[0]) ** 2 / 2


def stress(grad_u, mu, lam):
    return mu * (grad_u + grad_u.T) + lam * np.trace(grad_u) * np.eye(2)


def strip(mesh=None, mu=1.0, lam=2.0, cell="triangle"):
    model = fem.Model(mesh or fem.box((3, 2), size=(2, 1), cell=cell), u=2)
    model.add(neo_hooke, mu=mu, lam=lam, name="rubber")
    model.fix("u", on="xmin")
    model.load("u", on="xmax", value=[0.05, 0.02], name="load")
    return model


def springs(k, force=1.0):
    model = fem.Model(fem.box(3), u=1)
    model.add(spring, k=k, name="springs")
    model.fix("u", on="xmin")
    model.load("u", on="xmax", value=force)
    return model


def readings(state):
    return np.array([state["u"][-1, 1], state.energy, state.reaction("u", on=[0])[0]])


def test_springs_in_series_have_the_closed_form():
    def tip(x):
        return fem.solve(springs(fem.per_cell(x[:3]), x[3]))["u"][-1]

    k = np.array([1.0, 2.0, 4.0])
    assert fado.grad(tip)([*k, 3.0]) == pytest.approx([*(-3 / k**2), sum(1 / k)], rel=1e-12)


def test_a_gradient_takes_one_adjoint_solve_however_many_steps():
    solves = []

    def solver(K, b):
        solves.append(b)
        return np.linalg.solve(K.toarray(), b)

    def tip(mu):
        return fem.solve(strip(mu=fem.per_cell(mu)), steps=3, solver=solver)["u"][-1, 1]

    tip(np.ones(12))
    plain = len(solves)
    fado.grad(tip)(np.ones(12))
    assert len(solves) == 2 * plain + 1


def test_parameters_of_each_layout():
    def f(x):
        model = strip(mu=fem.per_cell(x[:12]), lam=fem.per_node(x[12:24]))
        model.add(traction, on="ymax", force=0.02 * x[24:])
        return readings(fem.solve(model, **TIGHT))

    check_slopes(f, np.linspace(1, 2, 26))


def test_loads_and_supports_as_constants_and_functions():
    def f(x):
        model = strip()
        model.load("u", on="xmax", value=[x[0], 0.01], name="load")
        model.load("u", on="ymax", value=lambda X, t: [0, x[1] * X[0] * t])
        model.fix("u", on=[3], to=x[2], components="y")
        model.fix("u", on=[6], to=lambda X, t: t * x[3] * X[0], components="x")
        states = []
        fem.solve(model, steps=2, each_step=states.append, **TIGHT)
        return np.concatenate([readings(state) for state in states])

    check_slopes(f, [0.03, 0.01, 0.02, 0.05], 1e-5, forward=True)


@pytest.mark.slow
@pytest.mark.parametrize("cell", ["triangle", "quad9"])
def test_mesh_points(cell):
    mesh = fem.box((3, 2), size=(2, 1), cell=cell)

    def f(points):
        model = strip(mesh.with_points(points))
        model.add(traction, on="ymax", force=[0.0, 0.01])
        model.load("u", on="ymin", value=lambda X, t: [0.01 * t * X[0] ** 2, 0])
        state = fem.solve(model, **TIGHT)
        inside = [state.at("u", [1.1, 0.4])[0], state.at(stress, [1.1, 0.4])[0, 1]]
        shape = [state.mesh.measure(), state.mesh.measure("ymax"), state.mesh.points[-1, 0]]
        return np.concatenate([readings(state), inside, shape])

    check_slopes(f, mesh.points, 1e-5, forward=True)


def test_the_size_of_a_box():
    def tip(length):
        model = fem.Model(fem.box(4, size=length), u=1)
        model.add(fem.density(lambda grad_u, u: grad_u @ grad_u / 2 - u))
        model.fix("u", on="xmin")
        return fem.solve(model).at("u", length)

    assert fado.derivatives(tip, 3.0, 3) == pytest.approx([4.5, 3, 1, 0], abs=1e-10)


@pytest.mark.slow
def test_outputs_of_every_kind():
    def f(x):
        state = fem.solve(
            strip(mu=x[0], lam=fem.per_cell(x[1] + np.arange(6)), cell="quad"), **TIGHT
        )
        return np.array(
            [
                state.integrate(stress)[0, 1],
                state.integrate(lambda u, c: c * u[0], on="ymax", c=x[2]),
                state.at_quadrature(stress)[4, 1, 0, 0],
                state.per_cell(stress, on=lambda X: X[0] > 0.5)[3, 1, 1],
                state.at_nodes(stress)[4, 0, 0],
                state.at("u", [[x[2], 0.3], [0.2, 0.9]])[0, 1],
                state.at(lambda hess_u: hess_u[0, 0, 1], [x[2], 0.3]),
                state.vector[-1],
            ]
        )

    check_slopes(f, [1.0, 2.0, 1.1], forward=True)


def test_an_output_of_a_plain_state_in_its_own_parameter():
    state = fem.solve(springs(2.0))
    assert fado.grad(lambda c: state.integrate(lambda u, c: c**2 * u, c=c))(3.0) == pytest.approx(
        4.5
    )


@pytest.mark.slow
def test_an_unsymmetric_mixed_problem():
    @fem.residual
    def flow(v, grad_v, p, test_v, grad_test_v, test_p, nu):
        stress = nu * grad_v - p * np.eye(2)
        return (grad_v @ v) @ test_v + np.sum(stress * grad_test_v) - np.trace(grad_v) * test_p

    def f(x):
        model = fem.Model(fem.box((3, 3), cell="quad9"), v=2, p=fem.Field(1, degree=1))
        model.add(flow, nu=x[0])
        model.fix("v", on="boundary", to=lambda X, t: [x[1] * (X[1] == 1 and 0 < X[0] < 1), 0])
        model.fix("p", on=[0])
        state = fem.solve(model, **TIGHT)
        return np.array([state["v"][24, 0], state["p"][23]])

    check_slopes(f, [0.05, 1.0], 1e-5, forward=True)


@pytest.mark.slow
def test_internal_unknowns():
    @fem.density(internal={"p": 0.0})
    def mean_dilatation(grad_u, p, mu, kappa):
        F = np.eye(2) + grad_u
        J = np.linalg.det(F)
        return mu / 2 * (np.sum(F * F) / J - 2) + p * (J - 1) - p**2 / (2 * kappa)

    def f(x):
        model = strip(cell="quad")
        model.add(mean_dilatation, mu=x[0], kappa=x[1], name="rubber")
        state = fem.solve(model, **TIGHT)
        return np.array([*readings(state), state.per_cell("p")[1]])

    check_slopes(f, [1.0, 5.0], forward=True)


@pytest.mark.slow
def test_finite_rotations(run_page, request):
    beam = run_page(request.config.rootpath / "docs/how-to/rotations.md")["beam"]

    def f(x):
        points = np.linspace([0, 0, 0], [3, 0, 0], 5)
        mesh = fem.Mesh(points, {"line": np.column_stack([np.arange(4), np.arange(1, 5)])})
        model = fem.Model(mesh, u=3, R=fem.Rotation())
        model.add(beam, EA=100.0, GA=50.0, GJ=x[0], EI=x[1])
        model.fix("u", on=[0])
        model.fix("R", on=[0], to=[0.3, x[2], 0.5])
        model.load("R", on=[4], value=[0.1, 0.0, x[3]])
        model.load("u", on=[4], value=[0.0, 0.1, 0.1])
        state = fem.solve(model, steps=4, **TIGHT)
        return np.array(
            [*state["u"][-1], state["R"][-1, 0, 1], state.reaction("R")[0], state.vector[-1]]
        )

    check_slopes(f, [1.0, 2.0, 0.4, 0.3], forward=True)


def test_second_derivatives_in_any_nesting():
    def tip(k):
        return fem.solve(springs(fem.per_cell(k)))["u"][-1] ** 2

    exact, k = (lambda k: np.sum(1 / k) ** 2), np.array([1.0, 2.0, 4.0])
    expected = fado.hessian(exact)(k)
    assert fado.hessian(tip)(k) == pytest.approx(expected, rel=1e-10)
    assert fado.jacobian(fado.grad(tip), mode="reverse")(k) == pytest.approx(expected, rel=1e-10)

    def curvature(f):
        return fado.grad(lambda k: fado.derivatives(lambda s: f(k + s), 0.0, 4)[4])(k)

    assert curvature(tip) == pytest.approx(curvature(exact), rel=1e-10)


def test_a_model_and_a_state_outlive_their_derivative():
    kept = []

    def tip(k):
        kept.append(springs(k))
        kept.append(fem.solve(kept[-1], start=kept[1] if len(kept) > 1 else None))
        return kept[-1]["u"][-1]

    assert fado.grad(tip)(2.0) == pytest.approx(-0.75)
    assert fado.grad(tip)(1.0) == pytest.approx(-3.0)
    model, state = kept[:2]
    assert type(state["u"]) is np.ndarray and state.energy == pytest.approx(0.75)
    assert fem.solve(model)["u"][-1] == pytest.approx(1.5)


def test_a_state_can_be_written_inside_a_derivative(tmp_path):
    def tip(k):
        state = fem.solve(springs(k))
        state.write(tmp_path / "springs.vtu", twice=2 * state["u"], slope="grad_u")
        return state["u"][-1]

    assert fado.grad(tip)(2.0) == pytest.approx(-0.75)
    assert (tmp_path / "springs.vtu").exists()
