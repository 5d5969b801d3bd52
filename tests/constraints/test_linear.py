import numpy as np
import pytest
from scipy import linalg, sparse
from support.bodies import apart, block
from support.solids import conduction, hooke, lame, neo_hooke, pull

import fem
from fem.constraints.elimination import eliminate

STEEL = lame(200.0, 0.3)


def plate(counts=(4, 2), **fields):
    model = fem.Model(fem.box(counts, size=(2, 1)), u=2, **fields)
    model.add(hooke, **STEEL)
    return model


@pytest.mark.parametrize("seed", range(20))
def test_elimination_solves_random_redundant_equations(seed):
    rng = np.random.default_rng(seed)
    C = rng.standard_normal((12, 30)) * (rng.random((12, 30)) < 0.12)
    C = np.vstack([C, rng.standard_normal((3, 12)) @ C])
    fixed, u = rng.random(30) < 0.2, rng.standard_normal(30)
    found = eliminate(sparse.csr_array(C), np.full(15, -1), fixed)
    assert len(found.dependent) == np.linalg.matrix_rank(C[:, ~fixed])
    assert not fixed[found.dependent].any() and not found.weights[:, found.dependent].nnz
    other = found.completed(np.where(fixed, u, rng.standard_normal(30)))
    other[found.dependent] += found.sources @ (C @ u)
    assert np.allclose(C @ other, C @ u)


@pytest.mark.parametrize("shape", ["chain", "star"])
def test_long_chains_and_stars_leave_one_unknown(shape):
    count = 20_000
    others = np.arange(count) if shape == "chain" else np.zeros(count, int)
    C = sparse.eye_array(count, count + 1, k=1) - sparse.eye_array(count + 1).tocsr()[others]
    found = eliminate(C.tocsr(), np.full(count, -1), np.zeros(count + 1, bool))
    assert len(found.dependent) == count and np.allclose(found.weights.data, 1)


def test_equations_match_a_dense_solve_with_multipliers():
    model = plate()
    model.fix("u", on="xmin")
    model.load("u", on=[14], value=[1.0, -2.0])
    rows = [[14, 9], [9, 4], [7, 0]]
    model.constrain(lambda u, t, gap: u[0, 0] - 2 * u[1, 1] - t * gap, on=rows, gap=0.01)
    state = fem.solve(model, steps=2)

    r, K = model.assemble()
    dofs, C = model.dofs("u"), np.zeros((3, len(r)))
    for row, (a, b) in zip(C, rows):
        row[dofs[a, 0]], row[dofs[b, 1]] = 1, -2
    C = np.vstack([C, np.eye(len(r))[dofs[model.mesh.select_nodes("xmin")].ravel()]])
    whole = np.block([[K.toarray(), C.T], [C, np.zeros((9, 9))]])
    u, multipliers = np.split(np.linalg.solve(whole, np.r_[-r, [0.01] * 3, [0] * 6]), [len(r)])
    assert np.allclose(state.vector, u, atol=1e-12)
    assert np.allclose(state.multiplier(), multipliers[:3])
    assert np.allclose(state.reaction("u"), -multipliers[3:].reshape(3, 2).sum(axis=0))
    Z = model.free.toarray()
    assert np.allclose(C @ Z, 0) and Z.shape[1] == np.linalg.matrix_rank(Z) == len(r) - 9
    assert linalg.eigvalsh(Z.T @ K @ Z).min() > 0


def test_a_node_of_no_cell_can_lead_a_face():
    box = fem.box((4, 2), size=(2, 1))
    mesh = fem.Mesh(np.vstack([box.points, [3, 0.5]]), box.cells)
    model = fem.Model(mesh, u=2)
    model.add(hooke, **lame(200.0, 0.0))
    model.fix("u", on=lambda X: X[0] == 0)
    model.constrain(lambda u: u[1] - u[0], on=[[15, n] for n in box.select_nodes("xmax")])
    model.fix("u", on=[15], to=[0.02, 0])
    assert np.allclose(fem.solve(model).reaction("u", on=[15]), [2, 0])


def test_rotated_supports_give_the_rotated_answer():
    def solved(angle):
        R = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        model = fem.Model(fem.transform(fem.box((4, 2), size=(2, 1)), lambda X: R @ X), u=2)
        model.add(neo_hooke, **STEEL)
        frame = {"along": R.T} if angle else {}
        model.fix("u", on="xmin", **frame)
        model.fix("u", on="ymin", components=1, **frame)
        model.fix("u", on="xmax", to=0.3, components=0, **frame)
        reactions = []
        state = fem.solve(model, 2, each_step=lambda s: reactions.append(s.reaction("u", "xmax")))
        return state["u"] @ R, np.array(reactions) @ R

    for plain, turned in zip(solved(0), solved(0.7)):
        assert np.allclose(plain, turned, atol=1e-7)


def test_normal_supports_hold_corners_both_ways():
    mesh = fem.transform(fem.box((3, 3)), lambda X: [X[0] + 0.3 * X[1], X[1]])
    model = fem.Model(mesh, u=2)
    model.add(hooke, **STEEL)
    model.fix("u", on="boundary", to=0.01, along="normal")
    u = fem.solve(model)["u"]
    slanted = np.array([1, -0.3]) / np.hypot(1, 0.3)
    assert np.allclose(u[mesh.select_nodes("xmax")] @ slanted, 0.01)
    assert np.allclose(u[mesh.select_nodes("ymin"), 1], -0.01)


def test_radial_supports_leave_a_ring_free_to_turn():
    ring = fem.transform(
        fem.box((1, 6)), lambda X: (1 + X[0]) * np.array([np.cos(X[1]), np.sin(X[1])])
    )
    model = fem.Model(ring, u=2)
    model.add(hooke, **STEEL)
    model.fix("u", on="xmin", along=lambda X: X)
    with pytest.raises(fem.SupportError, match="rotation about z"):
        fem.solve(model)


def test_conflicts_name_their_nodes():
    model = plate()
    model.fix("u", on="xmin")
    model.fix("u", on=[1], to=0.1, along=[1, 1], name="slope")
    with pytest.raises(fem.SupportError, match="conflict with the supports at the nodes 1;"):
        fem.solve(model)
    model.remove("slope")
    model.constrain(lambda u: u[0, 0] - u[1, 0], on=[[3, 4], [4, 9]])
    model.constrain(lambda u, d: u[0, 0] - u[1, 0] - d, on=[[3, 9]], d=0.1, name="loop")
    with pytest.raises(fem.SupportError, match=r"each other at the nodes 3, 4(,| and) 9"):
        fem.solve(model)
    model.constrain(lambda u, d: u[0, 0] - u[1, 0] - d, on=[[3, 9]], d=0.0, name="loop")
    assert model.free.shape[1] == 30 - 6 - 2 and not fem.solve(model).energy


CELLS = [("quad", "triangle"), ("quad9", "triangle6"), ("hexahedron", "tetra")]
SLOW_CELLS = [("hexahedron20", "tetra10"), ("tetra10", "hexahedron27"), ("wedge", "hexahedron")]
PAIRS = CELLS + [pytest.param(*pair, marks=pytest.mark.slow) for pair in SLOW_CELLS]


@pytest.mark.parametrize("swap", [False, True])
@pytest.mark.parametrize(("lower", "upper"), PAIRS)
def test_a_tie_passes_the_patch_test(lower, upper, swap):
    dim = 2 if lower.startswith("quad") else 3
    top = "xyz"[dim - 1]
    a = block((4, 3, 1)[-dim:], cell=lower)
    b = block((3, 5, 1)[-dim:], corner=np.eye(dim)[-1], cell=upper)
    mesh = apart(a=a, b=b)
    H = np.random.default_rng(0).standard_normal((dim, dim)) / 100
    model = fem.Model(mesh, u=dim)
    model.add(hooke, **STEEL)
    model.tie("u", *[f"a.{top}max", f"b.{top}min"][:: -1 if swap else 1])
    outside = lambda X: abs(X / (1 + np.eye(dim)[-1]) - 0.5).max() > 0.5 - 1e-9
    model.fix("u", on=outside, to=lambda X, t: H @ X)
    state = fem.solve(model)
    assert np.allclose(state["u"], mesh.points @ H.T, rtol=0, atol=1e-10)


def test_a_tie_joins_bodies_and_passes_reactions():
    mesh = apart(a=block((3, 2)), b=block((3, 2), corner=[0, 1]))
    model = fem.Model(mesh, u=2)
    model.add(hooke, **STEEL)
    model.add(pull, on="b.ymax", size=3.0)
    model.fix("u", on="a.ymin")
    model.tie("u", on="b.ymin", to="a.ymax", name="glue")
    assert np.allclose(fem.solve(model).reaction("u"), [0, -3])
    model.tie("u", on="b.ymin", to="a.ymax", components="y", name="glue")
    with pytest.raises(fem.SupportError, match=r"no resistance, most of all u\[0\]"):
        fem.solve(model)


def test_nodes_can_be_embedded_in_cells():
    mesh = apart(host=block((3, 3)), guest=block((2, 1), size=0.3, corner=0.21))
    model = fem.Model(mesh, T=1)
    model.add(conduction, k=1.0)
    model.fix("T", on="host.xmin")
    model.fix("T", on="host.xmax", to=1)
    model.tie("T", on="guest", to="host")
    state, guest = fem.solve(model), mesh.select_nodes("guest")
    host = fem.Model(block((3, 3)), T=1)
    host.add(conduction, k=1.0)
    assert np.allclose(state["T"][guest], host.state(T=state["T"][:16]).at("T", mesh.points[guest]))
    assert state.reaction("T", on="host.xmax") > 1.05


def test_a_field_of_another_degree_is_tied_too():
    mesh = apart(a=block((3, 1)), b=block((2, 1), corner=[0, 1]))
    for degree, order in ((3, 1), (1, 2)):
        model = fem.Model(mesh.with_order(order), T=fem.Field(1, degree=degree))
        model.add(conduction, k=1.0)
        model.tie("T", on="a.ymax", to="b.ymin")
        model.fix("T", on="a.ymin")
        model.fix("T", on="b.ymax", to=2)
        assert np.allclose(fem.solve(model).at_quadrature("grad_T"), [0, 1])


@pytest.mark.parametrize(
    ("enter", "message"),
    [
        (lambda m: m.fix("u", on="xmin", along=[0, 0]), "zero or infinite"),
        (lambda m: m.fix("u", on="xmin", along=[1, 0, 0]), "vector of 2 numbers"),
        (lambda m: m.fix("u", on="xmin", along="up"), "real numbers"),
        (lambda m: m.fix("u", on=[3], along="normal"), "needs faces"),
        (lambda m: m.fix("u", on="xmin", to=[1, 2], along=[1, 1]), "2 value"),
        (lambda m: m.tie("u", on="xmin", to="xmax"), "do not lie against each other"),
        (lambda m: m.tie("u", on="xmin", to="xmin"), "same nodes"),
        (lambda m: m.tie("u", on=[0], to=[1]), "do not coincide"),
        (lambda m: m.tie("u", on=[0], to="xmax"), "meet nothing"),
        (lambda m: m.periodic("u", strain=0.1), r"shape \(2, 2\)"),
        (lambda m: m.periodic("u", strain="u"), r"Global\(4\)"),
        (lambda m: m.periodic("u", sides=["xmin", "xmax"]), "pairs"),
        (lambda m: m.constrain(lambda X: X[0, 0], on=[[1]]), "takes no field"),
        (lambda m: m.constrain(lambda u, size: u[0] - size, on=[[1]]), "'size'.*matches nothing"),
        (lambda m: m.bound("u", lower="new"), '"old"'),
        (lambda m: m.contact("u", on="xmin", against=[1, 2]), "faces of solid cells"),
        (lambda m: m.contact("u", on="xmin", against="boundary"), "shares faces"),
    ],
)
def test_bad_entries_are_refused(enter, message):
    with pytest.raises(ValueError, match=message):
        enter(plate())
