"""Fields of other degrees and extents, mixed meshes, and cells of lower dimension."""

import numpy as np
import pytest
from support.solids import assert_same_system, conduction, distorted, hooke, mapped, random_state

import fem


def shuffled_corners(mesh):
    """Tetrahedra in every orientation, so that neighbours see their faces differently."""
    rows = np.random.default_rng(0).permuted(mesh.cells["tetra"], axis=1)
    return fem.Mesh(mesh.points, {"tetra": rows})


def test_high_degrees_are_continuous_whatever_the_orientation():
    model = fem.Model(shuffled_corners(fem.box((2, 2, 2), cell="tetra")), T=fem.Field(1, degree=4))
    model.add(conduction, k=1)

    def harmonic(X, t=1):
        return X[0] ** 4 - 6 * X[0] ** 2 * X[1] ** 2 + X[1] ** 4 + X[0] * X[1] * X[2]

    model.fix("T", on="boundary", to=harmonic)
    state = fem.solve(model)
    assert len(model.dofs("T")) == 9**3
    assert state.at("T", [0.3, 0.6, 0.2]) == pytest.approx(harmonic([0.3, 0.6, 0.2]))
    np.testing.assert_allclose(state["T"], harmonic(model.mesh.points.T), atol=1e-10)


def test_a_lower_degree_is_interpolated_to_the_meshs_nodes():
    model = fem.Model(fem.box((2, 2), cell="quad9"), p=fem.Field(1, degree=1))
    model.add(fem.density(lambda p, X: (p - X[0] * X[1]) ** 2))
    assert (model.dofs("p") >= 0).sum() == 9
    np.testing.assert_allclose(fem.solve(model)["p"], model.mesh.points.prod(axis=1), atol=1e-12)


def test_a_discontinuous_field_jumps():
    model = fem.Model(
        fem.box((2, 1), size=(2, 1), cell="triangle"), p=fem.Field(1, 1, continuous=False)
    )
    model.add(fem.density(lambda p, X: (p - X[1] - (5 if X[0] > 1 else 0)) ** 2))
    state = fem.solve(model)
    assert len(state.vector) == 12
    assert state.at("p", [[0.99, 0.5], [1.01, 0.5]]) == pytest.approx([0.5, 5.5])
    with pytest.raises(fem.TermError, match="discontinuous"):
        model.add(fem.density(lambda p: p), on="xmax")


def test_a_multiplier_on_one_face_and_a_field_on_half_the_mesh():
    model = fem.Model(fem.box((4, 2), size=(2, 1), cell="quad"), T=1, flux=1, c=1)
    model.add(conduction, k=3)
    model.add(fem.density(lambda T, flux: flux * (4 - T)), on="xmax")
    model.add(fem.residual(lambda c, T, test_c: (c - T) * test_c), on=lambda X: X[0] <= 1)
    model.fix("T", on="xmin")
    state, x = fem.solve(model), model.mesh.points[:, 0]
    assert len(state.vector) == 15 + 3 + 9
    np.testing.assert_allclose(state["flux"], 6 * (x == 2), atol=1e-10)
    np.testing.assert_allclose(state["c"], 2 * x * (x <= 1), atol=1e-10)
    assert state.integrate("c") == pytest.approx(1)
    assert state.at("c", [1, 0.3]) == pytest.approx(2)
    with pytest.raises(ValueError, match="no value at"):
        state.at("c", [1.2, 0.3])


def test_bricks_wedges_pyramids_and_tetrahedra_pass_one_patch_test():
    cube = [(x, y, z) for z in (0, 1) for x, y in [(0, 0), (1, 0), (1, 1), (0, 1)]]
    points = [*cube, (2, 0, 0), (2, 0, 1), (0.4, 0.5, 1.8), (0.5, -1, 1.2)]
    cells = {
        "hexahedron": [range(8)],
        "wedge": [[1, 8, 2, 5, 9, 6]],
        "pyramid": [[4, 5, 6, 7, 10]],
        "tetra": [[4, 5, 10, 11]],
    }
    field = np.arange(9).reshape(3, 3) / 100
    model = fem.Model(fem.Mesh(points, cells).with_order(2), u=3)
    model.add(hooke, mu=1, lam=2)
    model.fix("u", on="boundary", to=lambda X, t: field @ X)
    state = fem.solve(model)
    assert model.free.shape[1] > 0
    np.testing.assert_allclose(state["u"], model.mesh.points @ field.T, atol=1e-12)
    np.testing.assert_allclose(state.per_cell("grad_u"), [field] * 4, atol=1e-12)


def test_conduction_on_a_cylinder_in_space():
    def rolled(s, z):
        return 2 * np.cos(s), 2 * np.sin(s), z

    model = fem.Model(mapped(fem.box((16, 2), size=(3, 1), cell="quad9"), rolled), T=1)
    model.add(conduction, k=1)
    model.fix("T", on="xmin")
    model.fix("T", on="xmax", to=6)
    state = fem.solve(model)
    assert state.reaction("T", on="xmax") == pytest.approx(1, rel=1e-5)
    assert state.at("grad_T", [2, 0, 0.5]) == pytest.approx([0, 1, 0], abs=5e-3)


def test_second_derivatives_allow_for_curved_cells():
    mesh = distorted(fem.box((2, 2), cell="quad"), 0.1)
    model = fem.Model(mesh, w=fem.Field(1, degree=2))
    model.add(fem.density(lambda hess_w: np.sum(hess_w * hess_w)))
    state = model.state(w=lambda X: X[0] ** 2 + 3 * X[0] * X[1])
    assert state.energy == pytest.approx(22 * mesh.measure())


def test_mixed_and_global_unknowns_match_the_uncompiled_duals():
    @fem.density
    def coupled(grad_u, p, hess_w, w, m):
        return np.sum(grad_u**2) * (1 + p**2) + m @ grad_u[0] * np.trace(hess_w) + w * p * m[1] ** 2

    def bernstein(xi):
        x, y = xi
        z = 1 - x - y
        return [z * z, x * x, y * y, 2 * z * x, 2 * x * y, 2 * y * z]

    fields = {
        "p": fem.Field(1, degree=0),
        "w": fem.Field(1, 2, shape=bernstein),
        "m": fem.Global(2),
    }
    mesh = distorted(fem.box((2, 1), cell="triangle"))
    models = [fem.Model(mesh, u=2, **fields) for _ in range(2)]
    for model, compiled in zip(models, (True, False)):
        model.add(coupled, compiled=compiled)
    assert_same_system(*models, random_state(models[0], 1))


def test_a_large_element_loops_over_directions():
    @fem.element
    def cluster(X, u):
        gaps = (X + u)[:, None] - (X + u)
        return np.sum(np.exp(-np.sum(gaps * gaps, axis=2))) ** 2

    models = [fem.Model(fem.box((3, 3, 1)), u=3) for _ in range(2)]
    for model, compiled in zip(models, (True, False)):
        model.add(cluster, on=[range(20), range(12, 32)], compiled=compiled)
    assert_same_system(*models, random_state(models[0]))


def test_a_residual_must_be_linear_in_its_test_functions():
    model = fem.Model(fem.box((1,)), T=1)
    for function in (lambda T, test_T: T * test_T + T, lambda T, test_T: T * test_T**2):
        with pytest.raises(fem.TermError, match="linear in the test functions"):
            model.add(fem.residual(function))


SLOPE = 1.0


def test_edited_shape_functions_never_meet_stale_code(monkeypatch):
    field = fem.Field(1, shape=lambda xi: [(1 - SLOPE * xi[0]) / 2, (1 + SLOPE * xi[0]) / 2])
    model = fem.Model(fem.box((1,)), T=field)
    model.add(conduction, k=1)
    model.fix("T", on=["xmin", "xmax"])
    assert model.assemble()[1][0, 0] == pytest.approx(1) and not model.free.shape[1]
    monkeypatch.setitem(globals(), "SLOPE", 2.0)
    assert model.assemble()[1][0, 0] == pytest.approx(4)
