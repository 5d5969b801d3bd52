"""Reading a state: fields and functions, at points, by cell, at nodes and in files."""

import meshio
import numpy as np
import pytest
from support.solids import bar, block, conduction, hooke, stress

import fem


def quadratic(X):
    return X[0] ** 2 + X[0] * X[1]


@pytest.fixture(params=["triangle6", "quad8", "quad9"])
def state(request):
    model = fem.Model(fem.box((3, 2), size=(3, 2), cell=request.param), T=1)
    model.add(conduction, k=2)
    return model.state(T=quadratic)


def test_values_and_derivatives_at_any_point(state):
    points = np.random.default_rng(0).random((7, 2)) * [3, 2]
    x, y = points.T
    np.testing.assert_allclose(state.at("T", points), x * x + x * y)
    np.testing.assert_allclose(
        state.at(lambda grad_T, k: k * grad_T, points).T, [4 * x + 2 * y, 2 * x]
    )
    np.testing.assert_allclose(state.at("hess_T", points[0]), [[2, 1], [1, 0]], atol=1e-12)
    with pytest.raises(ValueError, match="outside the mesh"):
        state.at("T", [4, 1])


def test_integrals_means_and_recovery(state):
    assert state.integrate("T") == pytest.approx(18 + 9)
    assert state.integrate(lambda T, X: T * X[1], on="xmax") == pytest.approx(18 + 8)
    assert state.integrate(conduction) == pytest.approx(state.energy)
    assert state.integrate(lambda T, a: a * T, a=2) == pytest.approx(54)
    assert state.per_cell("T").mean() == pytest.approx(27 / 6)
    x, y = state.mesh.points.T
    np.testing.assert_allclose(state.at_nodes("grad_T").T, [2 * x + y, x], atol=1e-12)
    x, y = state.at_quadrature("X").T
    np.testing.assert_allclose(state.at_quadrature("T").T, x * x + x * y)


def two_materials():
    model = fem.Model(fem.box((4,), size=4), T=1)
    model.add(conduction, on=lambda X: X[0] >= 1, k=fem.per_cell([0, 2, 3, 4]), name="right")
    model.add(conduction, on=lambda X: X[0] <= 1, k=1, name="left")
    return model


def flux(grad_T, k):
    return k * grad_T[0]


def test_parameters_come_from_the_term_that_acts_on_each_cell():
    state = two_materials().state(T=np.arange(5))
    assert state.per_cell(flux) == pytest.approx([1, 2, 3, 4])
    assert state.at(flux, [0.5, 3.5]) == pytest.approx([1, 4])
    assert state.at_quadrature(flux).ravel() == pytest.approx([1, 2, 3, 4])
    assert state.integrate(flux, on=lambda X: X[0] <= 2) == pytest.approx(3)
    assert state.integrate(flux, k=1) == pytest.approx(4)
    np.testing.assert_array_equal(state.per_cell(flux, term="left"), [1, np.nan, np.nan, np.nan])
    assert state.per_cell(lambda grad_T, k=9.0: k * grad_T[0]) == pytest.approx([1, 2, 3, 4])


def test_two_terms_that_disagree_must_be_told_apart():
    model = two_materials()
    model.add(conduction, k=7, name="all")
    state = model.state(T=np.arange(5))
    with pytest.raises(fem.TermError, match="'k' from 'right' or from 'all'.*term="):
        state.per_cell(flux)
    assert state.per_cell(flux, term="all") == pytest.approx(7)


def test_outputs_of_elements():
    model = block()
    model.add(bar, on=[[0, 9], [0, 1]], EA=fem.per_cell([10, 20]))
    state = model.state(u=lambda X: [0.1 * X[0], 0, 0.2 * X[2]])

    def force(X, u, EA):
        return EA * (np.linalg.norm(X[1] + u[1] - X[0] - u[0]) / np.linalg.norm(X[1] - X[0]) - 1)

    assert state.per_cell(force) == pytest.approx([1, 4])
    assert state.integrate(bar) == pytest.approx(0.025 + 0.2)


def test_a_state_is_immutable_and_round_trips():
    model = block()
    u = np.random.default_rng(0).random((27, 3))
    state = model.state(u=u)
    kept, u[:] = u.copy(), 0
    state.vector[:] = 0
    assert np.array_equal(model.state(state.vector)["u"], kept)
    with pytest.raises(ValueError, match="read-only"):
        state["u"][0] = 1
    with pytest.raises(AttributeError):
        state.t = 2


def test_write_and_plot(tmp_path):
    model = fem.Model(fem.box((2, 2, 1), cell="tetra10"), u=3)
    model.add(hooke, mu=1, lam=0)
    state = model.state(u=lambda X: [X[0], 0, 0])
    state.write(tmp_path / "block.vtu", stress=stress, mean=state.per_cell(stress))
    found = meshio.read(tmp_path / "block.vtu")
    np.testing.assert_allclose(found.point_data["u"], state["u"])
    for data in found.point_data["stress"], found.cell_data["mean"][0]:
        np.testing.assert_allclose(data, np.tile([2] + [0] * 8, (len(data), 1)), atol=1e-12)
    state.plot(stress, path=tmp_path / "block.png")
    assert (tmp_path / "block.png").read_bytes().startswith(b"\x89PNG")


def test_debug_runs_a_term_on_plain_numbers():
    seen = []

    @fem.density
    def noisy(grad_T, k):
        seen.append((grad_T, k))
        return k * grad_T @ grad_T

    model = fem.Model(fem.box((3,), size=3), T=1)
    model.add(noisy, k=fem.per_cell([1, 2, 3]))
    assert model.state(T=[0, 0, 5, 5]).debug(noisy, element=1) == pytest.approx([50])
    assert type(seen[-1][0]) is np.ndarray and isinstance(seen[-1][1], float)
