"""Compiled kernels against the uncompiled duals, and both against closed forms."""

import os
import subprocess
import sys

import numpy as np
import pytest
from support.solids import (
    assert_same_system,
    bar,
    block,
    conduction,
    distorted,
    hooke,
    neo_hooke,
    random_state,
)

import fem
from fem.basis import cell

CELLS = [
    *["line", "line3", "triangle", "triangle6", "quad", "quad8", "quad9", "tetra", "tetra10"],
    *["hexahedron", "hexahedron20", "hexahedron27", "wedge", "pyramid"],
]


def textbook_neo_hooke(name, X, u, mu, lam, degree):
    """Energy, forces and stiffness from the stress and moduli that are worked out on paper."""
    dim = X.shape[1]
    energy, force, K = 0, np.zeros(u.shape), np.zeros(u.shape * 2)
    for xi, w in zip(*fem.quadrature(name, degree)):
        dN = fem.shape(name, xi)[1]
        B, dV = dN @ np.linalg.inv(X.T @ dN), w * np.linalg.det(X.T @ dN)
        F = np.eye(dim) + u.T @ B
        G, lnJ = np.linalg.inv(F).T, np.log(np.linalg.det(F))
        A = mu * np.einsum("ik,jl->ijkl", np.eye(dim), np.eye(dim))
        A += lam * np.einsum("ij,kl->ijkl", G, G) + (mu - lam * lnJ) * np.einsum(
            "il,kj->ijkl", G, G
        )
        energy += (mu / 2 * (np.sum(F * F) - dim) - mu * lnJ + lam / 2 * lnJ**2) * dV
        force += B @ (mu * F + (lam * lnJ - mu) * G).T * dV
        K += np.einsum("aj,ijkl,bl->aibk", B, A, B) * dV
    return energy, force.ravel(), K.reshape(u.size, u.size)


@pytest.mark.parametrize("name", CELLS)
def test_kernel_and_duals_match_the_textbook(name):
    kind = cell(name)
    mesh = distorted(fem.box((5, 1, 1)[: kind.dim], size=(5, 1, 1)[: kind.dim], cell=name))
    model = fem.Model(mesh, u=kind.dim)
    term = (
        neo_hooke
        if kind.dim > 1
        else fem.density(lambda grad_u, mu, lam: neo_hooke(grad_u[None], mu, lam))
    )
    model.add(term, mu=1.3, lam=4)
    state = random_state(model, 0.01)
    u = state["u"].reshape(len(mesh.points), -1)
    degree = 2 * (kind.order - (kind.shape in ("line", "triangle", "tetra")))
    degree += name == "tetra10"  # which is curved here
    energy, r, K = 0, np.zeros(u.size), np.zeros((u.size, u.size))
    for nodes in mesh.cells[name]:
        expected = textbook_neo_hooke(name, mesh.points[nodes], u[nodes], 1.3, 4, degree)
        rows = model.dofs("u")[nodes].ravel()
        energy, r[rows] = energy + expected[0], r[rows] + expected[1]
        K[np.ix_(rows, rows)] += expected[2]

    assembled = model.assemble(state)
    assert state.energy == pytest.approx(energy, rel=1e-11)
    np.testing.assert_allclose(assembled[0], r, atol=1e-13)
    np.testing.assert_allclose(assembled[1].toarray(), K, atol=1e-12)
    derived = term.derive(X=mesh.points[nodes], u=u[nodes], mu=1.3, lam=4, cell=name)
    for found, wanted in zip(derived, expected):
        np.testing.assert_allclose(found, wanted, atol=1e-12)


def test_bar_has_its_material_and_geometric_stiffness():
    X, u = np.array([[0, 0, 0], [1, 2, 2]]), np.array([[0.1, 0, 0.2], [0.3, 0.5, 0]])
    x = X[1] + u[1] - X[0] - u[0]
    length = np.linalg.norm(x)
    n, force = x / length, 40 * (length - 3) / 3
    k = 40 / 3 * np.outer(n, n) + force / length * (np.eye(3) - np.outer(n, n))
    expected = force * (length - 3) / 2, force * np.r_[-n, n], np.block([[k, -k], [-k, k]])

    model = fem.Model(fem.Mesh(X, {"line": [[0, 1]]}), u=3)
    model.add(bar, EA=40)
    state = model.state(u=u)
    r, K = model.assemble(state)
    for found in bar.derive(X=X, u=u, EA=40), (state.energy, r, K.toarray()):
        for value, wanted in zip(found, expected):
            np.testing.assert_allclose(value, wanted, atol=1e-13)
    assert bar(X, u, 40) == pytest.approx(expected[0])


def test_every_kind_of_input_reaches_compiled_and_uncompiled_terms_alike():
    @fem.density
    def coupled(u, grad_u, T, grad_T, X, t, k, shift, grad_shift, axis):
        return (
            k * (grad_T @ axis) ** 2 * np.exp(u @ X)
            + t * (T - shift) ** 2 * np.trace(grad_u)
            + u @ grad_shift
        )

    @fem.density
    def skin(u, grad_T, normal, k):
        return k * (u @ normal) ** 2 * (1 + grad_T @ grad_T)

    mesh, rng = distorted(fem.box((3, 2), cell="quad")), np.random.default_rng(0)
    k, shift = fem.per_cell(rng.random(6)), fem.per_node(rng.random(12))
    models = [fem.Model(mesh, u=2, T=1) for _ in range(2)]
    for model, compiled in zip(models, (True, False)):
        model.add(coupled, k=k, shift=shift, axis=[1, 2], compiled=compiled)
        model.add(skin, on="boundary", k=k, compiled=compiled)
        model.add(bar, on=[[0, 11], [3, 7]], EA=fem.per_cell([1, 2]), compiled=compiled)
    assert_same_system(*models, random_state(models[0], t=0.7))


def test_densities_on_faces_and_edges_measure_them():
    one = fem.density(lambda T: T)
    model = fem.Model(fem.box((2, 2, 2), size=(1, 2, 3), cell="tetra10"), T=1)
    for on, expected in [("xmax", 6), ("boundary", 22), (fem.edges(lambda X: X[0] + X[1] == 0), 3)]:
        model.add(one, on=on, name="one")
        assert model.state(T=1).energy == pytest.approx(expected)
        assert model.assemble()[0].sum() == pytest.approx(expected)


@pytest.mark.parametrize("name", ["line", "triangle6", "quad", "tetra", "hexahedron20", "wedge"])
def test_normals_point_outward(name):
    mesh = distorted(fem.box((2,) * cell(name).dim, cell=name))
    state = fem.Model(mesh, T=1).state()
    flux = state.integrate(lambda X, normal: X @ normal, on="boundary")
    assert flux == pytest.approx(mesh.dim * mesh.measure(), rel=1e-12)


@pytest.mark.parametrize("name", [name for name in CELLS if cell(name).dim > 1])
def test_default_quadrature_leaves_only_rigid_modes(name):
    X = cell(name).nodes
    K = hooke.derive(X=X, u=np.zeros(X.shape), mu=1, lam=1, cell=name)[2]
    assert len(K) - np.linalg.matrix_rank(K) == {2: 3, 3: 6}[X.shape[1]]


def test_results_are_independent_unless_out_is_given():
    model = block()
    first, second = random_state(model), random_state(model, seed=2)
    r, K = model.assemble(first)
    kept = r.copy(), K.copy()
    r2, K2 = model.assemble(second)
    expected = r2.copy(), K2.copy()
    K2.indices[:] = 0
    assert np.array_equal(r, kept[0]) and (K != kept[1]).nnz == 0
    again = model.assemble(second, out=(r, K))
    assert again[0] is r and again[1] is K
    assert np.array_equal(r, expected[0]) and (K != expected[1]).nnz == 0
    for wrong in [(r[:-1], K), (r, K.tocsc()), (r, K2[:, ::-1]), (r.astype("f4"), K), (r, K[:5])]:
        with pytest.raises(ValueError, match="out="):
            model.assemble(first, out=wrong)


def test_unknowns_exist_only_where_a_term_uses_them():
    model = fem.Model(fem.box((4,), size=4), T=1)
    model.add(conduction, on=lambda X: X[0] > 1.5, k=1)
    assert model.dofs("T").ravel().tolist() == [-1, -1, 0, 1, 2]
    model.fix("T", on="xmax", to=2)
    assert model.free.toarray().tolist() == [[1, 0], [0, 1], [0, 0]]
    assert fem.solve(model)["T"] == pytest.approx([0, 0, 2, 2, 2])
    assert np.array_equal(block().dofs("u"), np.arange(81).reshape(27, 3))


STIFFNESS = 1.0


def test_an_edited_global_never_meets_stale_code(monkeypatch):
    model = fem.Model(fem.box((1,)), T=1)
    model.add(fem.density(lambda grad_T: STIFFNESS * grad_T @ grad_T / 2))
    assert model.assemble()[1][0, 0] == pytest.approx(1)
    monkeypatch.setitem(globals(), "STIFFNESS", 5.0)
    assert model.assemble()[1][0, 0] == pytest.approx(5)


def test_changing_a_parameter_compiles_nothing(monkeypatch):
    model = block()
    K = model.assemble()[1]
    monkeypatch.setattr("fado.codegen.cache.read", lambda name: pytest.fail("looked for new code"))
    model.add(neo_hooke, mu=2, lam=10, name="rubber")
    np.testing.assert_allclose(model.assemble()[1].toarray(), 2 * K.toarray(), atol=1e-14)


@pytest.mark.parametrize("compiled", [True, False])
def test_parameters_are_copied_and_may_be_counts_or_options(compiled):
    @fem.density
    def series(T, count, scales, picks, kind):
        return sum(scales[picks][n] * T**n for n in range(count)) if kind == "sum" else 0 * T

    model, scales = fem.Model(fem.box((1,)), T=1), np.array([3.0, 2, 1])
    model.add(series, count=3, scales=scales, picks=[2, 1, 0], kind="sum", compiled=compiled)
    scales[:] = 0
    assert model.state(T=2).energy == pytest.approx(17)


def test_mass_of_a_bar():
    model = fem.Model(fem.box((1,), size=2), u=1)
    model.add(fem.kinetic(lambda dot_u, rho: rho * dot_u**2 / 2), rho=3)
    np.testing.assert_allclose(model.mass().toarray(), [[2, 1], [1, 2]])
    assert not model.assemble()[1].count_nonzero()


SCRIPT = """
import hashlib, numpy as np, fem
from support.solids import distorted, neo_hooke, random_state
mesh = distorted(fem.box((8, 7, 6), cell="tetra"))
order = np.random.default_rng(0).permutation(len(mesh.cells["tetra"]))
model = fem.Model(fem.Mesh(mesh.points, {"tetra": mesh.cells["tetra"][order]}), u=3)
model.add(neo_hooke, mu=1, lam=2)
state = random_state(model, 0.005)
results = [model.assemble(state) for _ in range(5)]
assert len({hashlib.md5(r.tobytes() + K.data.tobytes()).digest() for r, K in results}) == 1
r, K = results[0]
print(state.energy, r @ state.vector, state.vector @ K @ state.vector)
"""


def test_threads_and_vector_widths_agree_and_repeat_to_the_bit():
    found = []
    for threads, cpu in [("1", "baseline"), ("2", ""), ("5", "")]:
        settings = {
            "OMP_NUM_THREADS": threads,
            "FADO_CPU": cpu,
            "PYTHONPATH": os.pathsep.join(sys.path),
        }
        output = subprocess.check_output([sys.executable, "-c", SCRIPT], env=os.environ | settings)
        found.append([float(word) for word in output.split()])
    np.testing.assert_allclose(found[1:], [found[0]] * 2, rtol=1e-12)
