import numpy as np
import pytest
from support.bodies import apart, block
from support.solids import conduction, hooke, lame, neo_hooke, stress

import fem

SOFT, STIFF = lame(1.0, 0.35), lame(30.0, 0.2)


def laminate(dim, cell, **fields):
    """A quarter stiff and the rest soft, in layers across x."""
    mesh = fem.box((4, 2, 2)[:dim], size=(2, 1, 3)[:dim], cell=cell)
    model = fem.Model(mesh, u=dim, **fields)
    model.add(hooke, on=lambda X: X[0] <= 0.5, **STIFF)
    model.add(hooke, on=lambda X: X[0] >= 0.5, **SOFT)
    model.fix("u", on=[0])
    return model


def laminate_stress(H):
    """Each layer adds a vector to the gradient's first column, so that the tractions agree."""
    units, n = np.eye(len(H)), np.eye(len(H))[0]
    layers = lambda a: (stress(H + 3 * np.outer(a, n), **STIFF), stress(H - np.outer(a, n), **SOFT))
    jump = lambda a: np.subtract(*layers(a)) @ n
    a = np.linalg.solve(np.transpose([jump(e) - jump(0 * n) for e in units]), -jump(0 * n))
    return np.average(layers(a), axis=0, weights=[1, 3])


@pytest.mark.parametrize(("dim", "cell"), [(2, "quad"), (2, "triangle6"), (3, "hexahedron")])
def test_a_laminate_has_its_exact_stiffness(dim, cell):
    model, H = laminate(dim, cell), np.random.default_rng(1).standard_normal((dim, dim))
    model.periodic("u", strain=H)
    stresses = []
    fem.solve(model, steps=2, each_step=lambda state: stresses.append(state.mean_stress()))
    assert np.allclose(stresses, [laminate_stress(H / 2), laminate_stress(H)], atol=1e-10)
    C = fem.homogenise(model)
    for k, m in np.ndindex(dim, dim):
        assert np.allclose(
            C[:, :, k, m], laminate_stress(np.outer(*np.eye(dim)[[k, m]])), atol=1e-10
        )
    moduli = [m["lam"] + 2 * m["mu"] for m in (STIFF, SOFT)]
    assert np.isclose(C[0, 0, 0, 0], 1 / (0.25 / moduli[0] + 0.75 / moduli[1]), rtol=1e-10)


def test_a_global_strain_puts_the_stress_in_control():
    model = laminate(2, "quad", H=fem.Global(4))
    model.periodic("u", strain="H")
    model.fix("H", to=[0.01, 0], components=[3, 1])
    state = fem.solve(model)
    assert np.allclose(state.mean_stress(), laminate_stress(state["H"].reshape(2, 2)))
    assert np.allclose(state.mean_stress().ravel()[:3], 0) and state["H"][0] < 0
    assert np.isclose(state.reaction("H")[3], 2 * state.mean_stress()[1, 1])


def test_the_mean_stress_and_tangent_hold_at_finite_strain():
    mesh = fem.box((4, 4))
    model = fem.Model(mesh, u=2)
    model.add(neo_hooke, mu=fem.per_cell(np.random.default_rng(0).uniform(1, 5, 16)), lam=4.0)
    model.fix("u", on=[6])

    def solved(H):
        model.periodic("u", strain=lambda t: t * H, name="cell")
        return fem.solve(model, steps=2, rtol=1e-11)

    def piola(grad_u, mu, lam):
        F = np.eye(2) + grad_u
        return mu * F + (lam * np.log(np.linalg.det(F)) - mu) * np.linalg.inv(F).T

    H, change = np.array([[0.3, 0.4], [0, -0.1]]), 1e-5 * np.array([[1, 2], [-1, 3]])
    slope = (solved(H + change).mean_stress() - solved(H - change).mean_stress()) / 2
    state = solved(H)
    assert np.allclose(state.mean_stress(), state.integrate(piola, quadrature=2))
    assert np.allclose(np.tensordot(fem.homogenise(model, at=state), change), slope, atol=1e-11)


@pytest.mark.parametrize("dim", [2, 3])
def test_sides_need_not_match(dim):
    box = fem.box((4,) * dim)
    inner = (box.points > 0) & (box.points < 1)
    rng = np.random.default_rng(2)
    mesh = box.with_points(box.points + inner * rng.uniform(-0.04, 0.04, inner.shape))
    model, H = fem.Model(mesh, u=dim), rng.standard_normal((dim, dim))
    model.add(hooke, quadrature=3, **SOFT)
    model.periodic("u", strain=H)
    model.fix("u", on=[0])
    state = fem.solve(model)
    assert np.allclose(state["u"], mesh.points @ H.T, atol=1e-8)
    assert np.allclose(state.mean_stress(), stress(H, **SOFT), atol=1e-8)


def test_a_skewed_cell_with_a_tie_conducts_like_its_layers():
    mesh = apart(a=block((3, 1), size=(1, 0.5)), b=block((2, 1), size=(1, 0.5), corner=[0, 0.5]))
    mesh = fem.transform(mesh, lambda X: [X[0] + 0.4 * X[1], X[1]])
    model = fem.Model(mesh, T=1)
    model.add(conduction, on="a", k=1.0)
    model.add(conduction, on="b", k=3.0)
    model.periodic("T", sides=[("a.xmin", "a.xmax"), ("b.xmin", "b.xmax"), ("a.ymin", "b.ymax")])
    model.tie("T", on="a.ymax", to="b.ymin")
    model.fix("T", on=[0])
    assert np.allclose(fem.homogenise(model), np.diag([2, 1.5]))


def test_a_cell_still_needs_a_support():
    model = fem.Model(fem.box((2, 2)), u=2)
    model.add(hooke, **SOFT)
    model.periodic("u")
    with pytest.raises(fem.SupportError, match=r"along x, translation of u along y\. Hold"):
        fem.solve(model)


def test_fixing_every_corner_changes_no_result():
    model, H = laminate(2, "quad"), np.array([[0.1, 0.2], [0.3, -0.1]])
    model.periodic("u", strain=H)
    stiffness = fem.homogenise(model)
    model.fix("u", on=lambda X: X[0] % 2 + X[1] % 1 == 0, to=lambda X, t: H @ X)
    assert np.allclose(fem.solve(model).mean_stress(), laminate_stress(H))
    assert np.allclose(fem.homogenise(model), stiffness)


def test_a_mesh_that_does_not_repeat_is_refused():
    box = fem.box((3, 3))
    skewed, tapered = (lambda X: [X[0] + 0.4 * X[1], X[1]]), (lambda X: [X[0], X[1] * (1 + X[0])])
    with pytest.raises(ValueError, match="no flat sides across x"):
        fem.Model(fem.transform(box, skewed), u=2).periodic("u")
    with pytest.raises(ValueError, match="only 50% of one side"):
        fem.Model(fem.transform(box, tapered), u=2).periodic("u", sides="x")


def test_a_thickness_changes_no_mean_stress():
    model = fem.Model(fem.box((2, 2)), u=2)
    model.add(
        fem.density(lambda grad_u, thickness: thickness * hooke(grad_u, **SOFT)), thickness=0.1
    )
    model.periodic("u", strain=np.eye(2))
    model.fix("u", on=[0])
    assert np.allclose(fem.solve(model).mean_stress(), stress(np.eye(2), **SOFT))
    assert np.isclose(fem.homogenise(model)[0, 1, 0, 1], SOFT["mu"])
