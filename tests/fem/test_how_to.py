"""The elements that the manual shows, against closed forms and published results."""

from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import brentq
from support.solids import (
    assert_quadratic,
    assert_same_system,
    distorted,
    hooke,
    lame,
    mapped,
    neo_hooke,
    pull,
    random_state,
    traction,
)

import fem

STEEL = lame(206900, 0.29)


@pytest.fixture(scope="module")
def shown(run_page):
    folder = Path(__file__).parents[2] / "docs" / "how-to"
    return lambda page, name: run_page(folder / f"{page}.md")[name]


def cube(term, cell="hexahedron", fields=None, **parameters):
    """One unit cube on three planes of symmetry."""
    model = fem.Model(fem.box((1, 1, 1), cell=cell), u=3, **(fields or {}))
    model.add(term, **parameters)
    for axis in "xyz":
        model.fix("u", on=f"{axis}min", components=axis)
    return model


def bent(term, load, cell="hexahedron", fields=None, **parameters):
    model = fem.Model(fem.box((4, 2, 2), size=(2, 1, 1), cell=cell), u=3, **(fields or {}))
    model.add(term, **parameters)
    model.fix("u", on="xmin")
    model.add(traction, on="xmax", force=[0, 0, load])
    return fem.solve(model, steps=2, rtol=1e-11, solver="direct")


def test_textbook_routine_equals_the_density(shown):
    mesh = distorted(fem.box((3, 2), cell="quad"))
    textbook, density = fem.Model(mesh, u=2), fem.Model(mesh, u=2)
    textbook.add(shown("ordinary-python", "quadrilateral"), E=200, nu=0.3)
    density.add(hooke, **lame(200, 0.3, plane_stress=True))
    assert_same_system(textbook, density, random_state(density))


def test_each_cable_takes_its_own_branch(shown):
    model = fem.Model(fem.box((9,), size=9), u=1)
    model.add(fem.element(lambda X, u: shown("ordinary-python", "cable")(X, u[:, None], 2)))
    strains = np.array([1, -1, -1, 2, -2, 3, 1, -3, 1]) / 10
    r, K = model.assemble(model.state(u=np.r_[0, strains.cumsum()]))
    np.testing.assert_allclose(-r.cumsum()[:-1], 2 * strains.clip(0), atol=1e-14)
    np.testing.assert_allclose(K.diagonal(1), -2.0 * (strains > 0))


@pytest.mark.parametrize("compiled", [True, False])
def test_ogden_has_hookes_tangent_when_undeformed(shown, compiled):
    treloar = shown("principal-stretches", "treloar")
    mu = np.dot(treloar["mu"], treloar["alpha"]) / 2
    ogden = cube(shown("principal-stretches", "ogden"), kappa=3, compiled=compiled, **treloar)
    linear = cube(hooke, mu=mu, lam=3 - 2 * mu / 3)
    np.testing.assert_allclose(
        ogden.assemble()[1].toarray(), linear.assemble()[1].toarray(), atol=1e-12
    )


@pytest.mark.parametrize(
    "held, expected",
    [(None, (0.59107, 1.18461)), (0, (0.67237, 1.25130)), (1, (0.80573, 1.86097))],
    ids=["uniaxial", "pure shear", "equibiaxial"],
)
def test_ogdens_fit_of_treloars_rubber(shown, held, expected):
    model = cube(
        shown("principal-stretches", "ogden"), kappa=1e5, **shown("principal-stretches", "treloar")
    )
    model.fix("u", on="xmax", to=lambda X, t: t, components="x")
    if held is not None:
        model.fix("u", on="ymax", to=lambda X, t: held * t, components="y")
    state = None
    for stretch, stress in zip((2, 4), expected):
        state = fem.solve(model, steps=10, start=state, to=stretch - 1)
        assert state.reaction("u", on="xmax")[0] == pytest.approx(stress, rel=1e-3)


def test_ogden_converges_quadratically(shown):
    treloar = shown("principal-stretches", "treloar")
    assert_quadratic(
        bent(shown("principal-stretches", "ogden"), 0.03, kappa=1, **treloar).residuals
    )


@pytest.mark.parametrize("law", [(450, 450, 0, 0), (450, 450, 0, 5000), (450, 715, 16.93, 129.24)])
def test_j2_through_loading_unloading_and_reverse_yielding(shown, law):
    def strain(t):
        return np.interp(t, [0, 1, 2, 3], [0, 0.02, -0.015, 0.004])

    def flow_stress(a):
        return law[0] + (law[1] - law[0]) * (1 - np.exp(-law[2] * a)) + law[3] * a

    model = cube(shown("history", "j2"), law=law, **STEEL)
    model.fix("u", on="xmax", to=lambda X, t: strain(t), components="x")
    states, plastic, alpha, E = [], 0, 0, 206900
    fem.solve(model, steps=36, to=3, each_step=states.append)
    for state in states:
        trial = E * (strain(state.t) - plastic)
        if abs(trial) > flow_stress(alpha):
            flow = brentq(
                lambda g, s, a: abs(s) - E * g - flow_stress(a + g), 0, 1, (trial, alpha), 1e-15
            )
            plastic, alpha = plastic + np.sign(trial) * flow, alpha + flow
        assert state.reaction("u", on="xmax")[0] == pytest.approx(
            E * (strain(state.t) - plastic), abs=1e-4
        )
    assert len(states) == 36
    assert state.at_quadrature("alpha") == pytest.approx(alpha, rel=1e-7)


def test_j2_converges_quadratically(shown):
    state = bent(shown("history", "j2"), 130, law=(450, 715, 16.93, 2000), **STEEL)
    assert 0.1 < np.mean(state.at_quadrature("alpha") > 0) < 0.9
    assert_quadratic(state.residuals)


def test_limit_pressure_of_a_thick_cylinder(shown):
    def ring(r, s, z):
        return (1 + 0.3 * r) * np.cos(s * np.pi / 2), (1 + 0.3 * r) * np.sin(s * np.pi / 2), z / 10

    model = fem.Model(mapped(fem.box((4, 8, 1), cell="hexahedron20"), ring), u=3)
    model.add(shown("history", "j2"), law=(250, 250, 0, 0), quadrature=3, **lame(70000, 0.3))
    model.fix("u", on="ymin", components="y")
    model.fix("u", on="ymax", components="x")
    model.fix("u", on=lambda X: True, components="z")
    model.fix("u", on="xmin", to=lambda X, t: t * X[:2], components="xy")

    def pressure(state):
        return -state.reaction("u", on="ymin")[1] / 0.1  # the hoop force balances p a

    elastic = fem.solve(model, to=0.002)
    assert 0.002 / pressure(elastic) == pytest.approx(5.62526e-5, rel=0.01)
    assert pressure(fem.solve(model, steps=10, start=elastic, to=0.03)) == pytest.approx(
        75.738, rel=0.01
    )


@pytest.mark.parametrize(
    "axis, depth, expected", [(0, 0.2, 3.0e-5), (1, 0.2, 0.1081), (1, 0.1, 0.4321)]
)
def test_macneal_harder_cantilever_of_enhanced_quadrilaterals(shown, axis, depth, expected):
    model = fem.Model(fem.box((6, 1), size=(6, depth), cell="quad"), u=2)
    model.add(shown("internal-unknowns", "enhanced_quad"), **lame(1e7 * 0.02 / depth, 0.3, True))
    model.load("u", on="xmax", value=np.eye(2)[axis] / 2)
    model.fix("u", on="xmin")
    state = fem.solve(model)
    assert state["u"][-1, axis] == pytest.approx(expected, rel=0.03)
    assert len(state.residuals) <= 3 and state.residuals[1] < 1e-7 * state.residuals[0]


def test_enhanced_quadrilateral_passes_the_patch_test(shown):
    mesh, field = distorted(fem.box((3, 3), cell="quad"), 0.08), np.array([[1, 2], [3, -1]]) / 100
    model = fem.Model(mesh, u=2)
    model.add(shown("internal-unknowns", "enhanced_quad"), mu=1, lam=100)
    model.fix("u", on="boundary", to=lambda X, t: field @ X)
    state = fem.solve(model)
    np.testing.assert_allclose(state["u"], mesh.points @ field.T, atol=1e-13)
    assert abs(state.per_cell("modes")).max() < 1e-13


def test_enhanced_strains_converge_quadratically_at_finite_strain():
    @fem.density(internal={"modes": np.zeros((3, 3))})
    def enhanced(grad_u, modes, xi, mu, lam):
        return neo_hooke(grad_u + modes * xi, mu, lam)

    assert_quadratic(bent(enhanced, 0.06, mu=1, lam=5).residuals)


def test_taylor_hood_converges_quadratically(shown):
    fields = {"p": fem.Field(1, degree=1)}
    state = bent(shown("fields", "incompressible"), 0.06, "tetra10", fields, mu=1)
    assert_quadratic(state.residuals)
    assert state.integrate(
        lambda grad_u: np.linalg.det(np.eye(3) + grad_u), quadrature=4
    ) == pytest.approx(2)


def test_hermite_beam_has_the_textbook_stiffness_and_converges_quadratically(shown):
    field, bending = (
        fem.Field(1, shape=shown("interpolations", "hermite")),
        shown("interpolations", "bending"),
    )
    L, X = 2.0, [[1.0], [3.0]]
    pattern = np.array([[12, 6, -12, 6], [6, 4, -6, 2], [-12, -6, 12, -6], [6, 2, -6, 4]])
    expected = 5 / L**3 * pattern * np.outer([1, L, 1, L], [1, L, 1, L])
    model = fem.Model(fem.Mesh(X, {"line": [[0, 1]]}), w=field)
    model.add(bending, EI=5, q=0)
    np.testing.assert_allclose(model.assemble()[1].toarray(), expected, atol=1e-12)
    derived = bending.derive(X=X, w=np.zeros((2, 2)), fields={"w": field}, EI=5, q=0)
    np.testing.assert_allclose(derived[2], expected, atol=1e-12)

    model = fem.Model(fem.box((6,)), w=field)
    model.add(bending, EI=1, q=100)
    model.add(fem.density(lambda grad_w: 5 * grad_w[0] ** 4))
    model.fix("w", on="boundary")
    assert_quadratic(fem.solve(model, rtol=1e-11).residuals)


def test_cohesive_zone_softens_and_unloads_along_its_secant(shown):
    model, state = shown("interpolations", "model"), shown("interpolations", "state")
    gap = brentq(lambda g: g + 0.5 * g * np.exp(-g * g / 2e-4) - 0.03, 0.02, 0.03, xtol=1e-15)
    assert state.reaction("u", on=[4, 5])[1] == pytest.approx(100 * (0.03 - gap))
    assert_quadratic(fem.solve(model, to=1, rtol=1e-11).residuals)
    model.fix("u", on=[4, 5], to=[0, 0.01], name="grip")
    closed = fem.solve(model, start=state)
    assert closed.reaction("u", on=[4, 5])[1] == pytest.approx(100 * (0.03 - gap) / 3)


def test_fields_at_different_nodes(shown):
    model = fem.Model(fem.box((1, 1), cell="quad"), u=2, V=1)
    model.add(shown("interpolations", "transducer"), on=[[3, 1]], coupling=2, capacity=5)
    assert model.dofs("V").ravel().tolist() == [-1, 2, -1, -1]
    assert model.assemble()[1].toarray().tolist() == [[0, 0, 0], [0, 0, 2], [0, 2, -5]]


def test_kovasznay_flow(shown):
    k = 20 - np.sqrt(400 + 4 * np.pi**2)

    def exact(X, t=1):
        decay, angle = np.exp(k * X[0]), 2 * np.pi * X[1]
        return np.array([1 - decay * np.cos(angle), k / (2 * np.pi) * decay * np.sin(angle)])

    model = fem.Model(fem.box((12, 12), cell="quad9"), v=2, p=fem.Field(1, degree=1))
    model.add(shown("residuals", "navier_stokes"), nu=1 / 40)
    model.fix("v", on="boundary", to=exact)
    model.fix("p", on=[0])
    state = fem.solve(model, rtol=1e-11, solver="direct")
    assert state.integrate(lambda v, X: np.sum((v - exact(X)) ** 2)) ** 0.5 < 1e-3
    assert state.at("p", [0.8, 0.3]) == pytest.approx((1 - np.exp(1.6 * k)) / 2, abs=2e-3)
    assert_quadratic(state.residuals)


def test_pressure_follows_the_surface(shown):
    model = cube(neo_hooke, mu=1, lam=2)
    for axis in "xyz":
        model.add(shown("residuals", "pressure"), on=f"{axis}max", p=3)
    stretch = brentq(lambda s: (s * s - 1 + 6 * np.log(s)) / s**3 + 3, 0.1, 1)
    state = fem.solve(model, rtol=1e-11)
    assert state.at("u", [1, 1, 1]) == pytest.approx(stretch - 1)
    assert_quadratic(state.residuals)

    dead = cube(neo_hooke, mu=1, lam=2)
    for axis in "xyz":
        dead.add(pull, on=f"{axis}max", size=-3 * stretch**2)
    assert fem.solve(dead).energy != state.energy
    np.testing.assert_allclose(fem.solve(dead)["u"], state["u"], atol=1e-9)
