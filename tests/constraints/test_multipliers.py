import numpy as np
import pytest
from support.solids import conduction, hooke, lame, neo_hooke

import fem


def rod(X, u):
    return np.linalg.norm(X[1] + u[1] - X[0] - u[0]) - np.linalg.norm(X[1] - X[0])


@fem.element
def spring(u, k):
    return k * np.sum(u**2) / 2


@pytest.mark.parametrize("unit", [1, 1e-6, 1e6])
def test_rods_keep_their_length_and_report_their_force(unit):
    mesh = fem.Mesh(unit * np.array([[0.0, 0], [2, 0], [0, 3]]), {"line": [[0, 1], [0, 2]]})
    model = fem.Model(mesh, u=2)
    model.add(spring, on=[[1], [2]], k=1 / unit)
    model.constrain(rod, name="rods")
    model.fix("u", on=[0])
    model.load("u", on=[1, 2], value=[1, 4])
    state = fem.solve(model, steps=2)
    # Each end goes to the point of its circle that is nearest to where the spring would take it.
    aims, lengths = np.array([[3, 4], [1, 7]]), np.array([2, 3])
    reaches = np.linalg.norm(aims, axis=1)
    assert np.allclose((mesh.points + state["u"])[1:] / unit, aims * (lengths / reaches)[:, None])
    assert np.allclose(state.multiplier("rods"), reaches - lengths)
    assert np.allclose(state.reaction("u"), -(1 - lengths / reaches) @ aims)

    model.remove("rods")
    model.add(spring, on=[[0]], k=1.0)
    released = fem.solve(model, start=state)
    assert np.allclose(released["u"][1:] / unit, [1, 4])
    model.constrain(rod, name="again")
    assert np.allclose(fem.solve(model, start=released).multiplier(), reaches - lengths)


def test_an_integral_can_be_held():
    model = fem.Model(fem.box((3, 3)), u=2)
    model.add(neo_hooke, mu=1.0, lam=0.0)
    model.constrain(fem.density(lambda grad_u: np.linalg.det(np.eye(2) + grad_u) - 1))
    model.fix("u", on="xmin", components=0)
    model.fix("u", on="ymin", components=1)
    model.fix("u", on="xmax", to=1, components=0)
    state = fem.solve(model, steps=2)
    assert np.allclose(state.at("u", [1, 1]), [1, -0.5]) and np.isclose(state.multiplier(), 0.75)


def test_a_mean_value_stands_in_for_a_support():
    model = fem.Model(fem.box((6, 2)), T=1)
    model.add(conduction, k=1.0)
    model.add(fem.density(lambda T, normal: -T * normal[0]), on="boundary")
    model.constrain(fem.density(lambda T, mean: T - mean), mean=2.0)
    assert np.allclose(fem.solve(model)["T"], model.mesh.points[:, 0] + 1.5)


def test_a_rigid_joint_turns_a_face_through_a_large_angle():
    @fem.element(nodes={"R": [0]})
    def rigid(X, u, R):
        return u[1] - u[0] - (R[0] - np.eye(3)) @ (X[1] - X[0])

    box = fem.box((4, 1, 1), size=(4, 1, 1))
    mesh, end = (
        fem.Mesh(np.vstack([box.points, [4, 0.5, 0.5]]), box.cells),
        box.select_nodes("xmax"),
    )
    model = fem.Model(mesh, u=3, R=fem.Rotation())
    model.add(neo_hooke, mu=1.0, lam=1.0)
    model.constrain(rigid, on=[[20, node] for node in end])
    model.fix("u", on=box.select_nodes("xmin"))
    model.fix("u", on=[20])
    model.fix("R", on=[20], to=[np.pi / 2, 0, 0])
    state = fem.solve(model, steps=3)
    y, z = (mesh.points[end, 1:] - 0.5).T
    assert np.allclose((mesh.points + state["u"])[end, 1:] - 0.5, np.column_stack([-z, y]))
    assert state.reaction("R")[0] > 0


def test_a_changed_linear_constraint_is_not_used_stale():
    ratio = [1.0]
    model = fem.Model(fem.box((2, 1)), u=2)
    model.add(hooke, **lame(1.0, 0.3))
    model.fix("u", on="xmin")
    model.constrain(lambda u: u[0] - ratio[0] * u[1], on=[[1, 2]])
    ratio[0] = 2.0
    with pytest.raises(fem.TermError, match="has changed"):
        fem.solve(model)


def test_a_repeated_constraint_is_named():
    model = fem.Model(fem.Mesh([[0, 0], [1, 0], [2, 0]], {"line": [[0, 1], [1, 2]]}), u=2)
    model.add(spring, on=[[0], [1], [2]], k=1.0)
    model.fix("u", on=[1, 2])
    model.constrain(rod, name="rods")
    with pytest.raises(fem.SupportError, match="'rods' has no effect of its own in element 1"):
        fem.solve(model)


@pytest.mark.parametrize("load", [[0, -30.0], [5.0, -12.0], [5e6, -12e6]])
def test_a_pendulum_hangs_along_its_load(load):
    model = fem.Model(fem.Mesh([[0, 0], [0, -2]], {"line": [[0, 1]]}), u=2)
    model.constrain(rod)
    model.fix("u", on=[0])
    model.load("u", on=[1], value=load)
    state, size = fem.solve(model), np.linalg.norm(load)
    assert np.allclose(state["u"][1] - [0, 2], 2 * np.array(load) / size)
    assert np.isclose(state.multiplier(), size)
