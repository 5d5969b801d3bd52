"""History, rates and internal unknowns: what is held fixed, what is committed, and when."""

import math

import numpy as np
import pytest
from support.solids import assert_same_system, distorted, neo_hooke, random_state

import fado
import fem


def slip(grad_u, old_plastic, E, limit):
    trial = E * (grad_u[0] - old_plastic)
    return {"plastic": grad_u[0] - min(max(trial, -limit), limit) / E}


@fem.density(history={"plastic": 0.0}, update=slip)
def perfect(grad_u, plastic, E):
    return E * (grad_u[0] - plastic) ** 2 / 2


def rod(**options):
    model = fem.Model(fem.box((1,)), u=1)
    model.add(perfect, name="rod", **{"E": 10, "limit": 1} | options)
    model.add(fem.density(lambda grad_u: grad_u[0] ** 2 / 2), name="parallel")
    model.fix("u", on="xmin")
    return model


def test_forces_hold_the_history_fixed_and_the_tangent_does_not():
    energy, force, K = perfect.derive(X=[0, 1], u=[0, 0.5], E=10, limit=1)
    assert (energy, *force) == pytest.approx([0.05, -1, 1]) and not K.any()
    assert perfect.derive(X=[0, 1], u=[0, 0.5], old_plastic=0.45, E=10, limit=1)[2][0, 0] == 10


def test_a_state_reproduces_its_step_and_is_not_changed_by_later_ones():
    model = rod()
    model.fix("u", on="xmax", to=lambda X, t: np.sin(t) / 2)
    loaded = fem.solve(model, to=np.pi / 2)
    for _ in range(2):
        assert fem.solve(model, start=loaded, to=np.pi).per_cell("plastic") == pytest.approx(0.1)
    r, K = model.assemble(loaded)
    assert (r[1], K[1, 1]) == pytest.approx([1.5, 1])
    assert loaded.per_cell(lambda plastic, old_plastic: [plastic, old_plastic])[0] == pytest.approx(
        [0.4, 0]
    )


def test_failed_steps_and_exceptions_leave_no_trace():
    model = rod()
    model.add(fem.density(lambda u, dt: 1e-30 * u * np.log(0.3 - dt)))  # NaN in a long step
    model.fix("u", on="xmax", to=lambda X, t: 0.05 + 9 * (t == 1.0 and not seen) + 0 * t)
    seen = []
    state = fem.solve(model, each_step=seen.append)
    assert len(seen) == 4 and state.per_cell("plastic") == pytest.approx(0, abs=1e-15)

    def interrupt(state):
        raise KeyboardInterrupt

    model.load("u", on="xmax", value=5)
    with pytest.raises(KeyboardInterrupt):
        fem.solve(model, start=state, to=2, each_step=interrupt)
    assert state.per_cell("plastic") == pytest.approx(0, abs=1e-15)


def test_history_follows_its_name_and_is_never_dropped_silently():
    model = rod()
    model.fix("u", on="xmax", to=0.5)
    loaded = fem.solve(model)
    model.add(perfect, E=10, limit=100, name="rod")
    assert fem.solve(model, start=loaded).per_cell("plastic") == pytest.approx(0.4)
    model.add(perfect, E=10, limit=100, name="rod", quadrature=5)
    with pytest.raises(ValueError, match="history would be lost"):
        fem.solve(model, start=loaded)


def test_initial_history_by_cell_and_stepping_by_hand():
    model = rod(plastic=fem.per_cell([0.05]))
    assert model.assemble()[0][1] == pytest.approx(-0.5)
    first = model.state(u=[0, 0.5], after=model.state(), t=1)
    second = model.state(u=[0, 0.45], after=first, t=3)
    assert model.assemble(second)[0][1] == pytest.approx(0.5 + 0.45)
    assert second.at("dot_u", 1) == pytest.approx(-0.025)


def test_a_rate_term_is_a_dissipation_potential():
    damper = fem.density(lambda u, dot_u, eta: eta * (1 + u**2) * dot_u**2 / 2)
    models = [fem.Model(fem.box((1,)), u=1) for _ in range(2)]
    for model, compiled in zip(models, (True, False)):
        model.add(damper, eta=3, compiled=compiled)
    state = models[0].state(u=2, after=models[0].state(u=1), dt=0.5)
    assert_same_system(*models, state)
    r, K = models[0].assemble(state)
    assert (r.sum(), K.sum(), state.energy) == pytest.approx([3 * 5 * 2, 3 * (4 * 2 + 5 * 2), 0])


def by_loop(grad_u, old_viscous):
    """A backward Euler step of viscous' = sinh(stress), by Newton's method in a plain loop."""
    viscous = old_viscous
    while abs(mismatch := viscous - old_viscous - math.sinh(grad_u[0, 1] - viscous)) > 1e-14:
        viscous = viscous - mismatch / (1 + math.cosh(grad_u[0, 1] - viscous))
    return {"viscous": viscous}


def by_root(grad_u, old_viscous):
    return {
        "viscous": fado.root(lambda v: v - old_viscous - np.sinh(grad_u[0, 1] - v), old_viscous)
    }


def viscous(grad_u, viscous):
    return (grad_u[0, 1] - viscous) ** 2 * (1 + grad_u[0, 0]) + np.sum(grad_u**2)


def test_a_plain_loop_and_a_root_give_the_same_unsymmetric_tangent():
    mesh, models = distorted(fem.box((3, 2), cell="quad")), []
    for update, compiled in [(by_root, False), (by_root, True), (by_loop, True)]:
        models.append(fem.Model(mesh, u=2))
        models[-1].add(
            fem.density(history={"viscous": 0}, update=update)(viscous), compiled=compiled
        )
    state = random_state(models[0], 0.2)
    for model in models[1:]:
        assert_same_system(model, models[0], state, rtol=1e-9)
    K = models[1].assemble(state)[1]
    assert abs(K - K.T).max() > 0.01


def test_an_update_is_checked():
    for update, message in [
        (lambda grad_u: grad_u[0], "must return a dict"),
        (lambda grad_u: {"plastik": 0}, "'plastik'"),
        (lambda grad_u: {"plastic": grad_u}, r"shape \(1,\)"),
        (lambda plastic: {"plastic": plastic}, "ask for 'old_plastic'"),
    ]:
        term = fem.density(history={"plastic": 0}, update=update)(lambda u, plastic: u * plastic)
        with pytest.raises(fem.TermError, match=message):
            fem.Model(fem.box((1,)), u=1).add(term)


def three_field(grad_u, p, theta):
    F = np.eye(2) + grad_u
    J = np.linalg.det(F)
    return np.sum(F * F) / J / 2 + p * (J - theta) + 20 * np.log(theta) ** 2


def test_condensed_unknowns_equal_a_discontinuous_field():
    mesh, constant = distorted(fem.box((3, 3), cell="quad")), fem.Field(1, degree=0)
    condensed, mixed = fem.Model(mesh, u=2), fem.Model(mesh, u=2, p=constant, theta=constant)
    condensed.add(fem.density(internal={"p": 0, "theta": 1})(three_field))
    mixed.add(fem.density(three_field))
    for model in condensed, mixed:
        model.fix("u", on="xmin")
        model.fix("u", on="xmax", to=[0.3, 0.2])
    one, other = fem.solve(condensed), fem.solve(mixed, start=mixed.state(theta=1))
    np.testing.assert_allclose(one["u"], other["u"], atol=1e-8)
    np.testing.assert_allclose(one.per_cell("p"), other.per_cell("p"), atol=1e-7)


@fem.density(internal={"bubble": np.zeros(2)})
def with_bubble(grad_u, bubble, xi):
    slope = -2 * xi * (1 - xi[::-1] ** 2)
    return neo_hooke(grad_u + np.outer(bubble, slope), 1, 4)


@fem.residual(internal={"a": 0.0})
def with_test_function(u, grad_u, a, test_u, test_a):
    return (a * grad_u @ u + u) @ test_u + (a + a**3 - u[0] * u[1]) * test_a


@pytest.mark.parametrize("term", [with_bubble, with_test_function])
def test_condensation_matches_the_uncompiled_duals(term):
    models = [
        fem.Model(distorted(fem.box((5, 1), size=(5, 1), cell="quad")), u=2) for _ in range(2)
    ]
    for model, compiled in zip(models, (True, False)):
        model.add(term, compiled=compiled)
    assert_same_system(*models, random_state(models[0], 0.1), rtol=1e-8)


def test_internal_unknowns_without_a_balance_are_an_error():
    model = fem.Model(fem.box((1,)), u=1)
    model.add(fem.density(internal={"a": 0})(lambda u, a: a * (u - 1)))
    with pytest.raises(fem.NotFiniteError, match="internal unknowns"):
        model.assemble()
