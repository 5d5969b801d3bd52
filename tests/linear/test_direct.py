import numpy as np
import pytest
from scipy import sparse
from support.matrices import (
    Problem,
    cantilever,
    diffusion,
    error,
    incompressible,
    plain_layout,
    shell,
    solid,
)

from fem.linear import costs, direct, ordering
from fem.mesh import box


@pytest.fixture
def panels(monkeypatch):
    """Small problems get the solver of large ones."""
    monkeypatch.setattr(direct, "SMALL", 0)
    monkeypatch.setattr(direct, "_NARROW", -1)
    monkeypatch.setattr(direct, "_BAND_FLOPS", 0)


def random_problem(seed, symmetric):
    """Any graph, connected or not, with a diagonal of either sign."""
    rng = np.random.default_rng(seed)
    size = int(rng.integers(40, 700))
    A = sparse.random_array((size, size), density=rng.uniform(0.2, 8) / size, rng=rng)
    A = A + A.T if symmetric else A + 0.3 * A.T * (seed % 2)
    A = A + sparse.diags_array((1 + A.sum(axis=0) + A.sum(axis=1)) * rng.choice([1, 1, -1], size))
    layout = plain_layout(rng.random((size, 2)))
    return Problem(sparse.csr_array(A), rng.random(size) < 0.1, layout, rng.random(size), symmetric)


@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize("seed", range(8))
def test_panels_on_random_graphs(panels, seed, symmetric):
    problem = random_problem(seed, symmetric)
    solver = problem.solver("direct")
    assert error(solver.solve(problem.b), problem.reference()) < 1e-13
    assert error(solver.solve(problem.b, transpose=True), problem.reference("T")) < 1e-13
    assert solver.negative_eigenvalues() == (problem.free_part().diagonal() < 0).sum()
    assert (solver.method, solver.iterations, solver.factorisations) == ("supernodal", 0, 1)


@pytest.mark.parametrize("threads", ["1", "3"])
def test_panels_that_are_shared_between_threads(monkeypatch, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    for problem in (solid(box((14, 14, 14))), diffusion(box((9, 9, 9), cell="hexahedron27"), 5.0)):
        solver = problem.solver("direct")
        assert problem.residual(solver.solve(problem.b)) < 1e-11
        assert (solver.method, solver.iterations) == ("supernodal", 0)


@pytest.mark.parametrize("setting", [("find_spec", lambda name: None), ("_LARGEST_PIECE", 200)])
def test_the_other_orderings_keep_the_factors_sparse(monkeypatch, setting):
    problem = solid(box((10, 10, 10)))
    entries = []
    for _ in range(2):
        solver = problem.solver("direct")
        assert problem.residual(solver.solve(problem.b)) < 1e-11
        entries.append(solver._current.entries)
        monkeypatch.setattr(ordering, *setting)
    assert entries[1] < 1.5 * entries[0]


@pytest.mark.parametrize("compliance", [0, 1e-12, 1e-5])
@pytest.mark.parametrize("counts", [(10, 10), (3, 3, 3)])
def test_saddle_points_need_no_exchanges(panels, counts, compliance):
    problem = incompressible(counts, compliance)
    solver = problem.solver()
    assert error(solver.solve(problem.b), problem.reference()) < 1e-9
    assert solver.negative_eigenvalues() == (problem.layout.fields == 0).sum()
    assert (solver.method, solver.factorisations) == ("supernodal", 1)


def test_supports_by_multipliers_alone(panels):
    body = solid(box((6, 6, 6)))
    held = np.flatnonzero(body.fixed)
    B = sparse.eye_array(len(body.b), format="csr")[held]
    K = sparse.block_array([[body.K, B.T], [B, None]], format="csr")
    points = body.layout.points[np.append(np.arange(len(body.b)), held) // 3]
    layout = plain_layout(points, fields=1 * (np.arange(len(points)) >= len(body.b)))
    problem = Problem(K, np.zeros(len(points), bool), layout, np.append(body.b, 0 * held))
    solver = problem.solver()
    assert error(solver.solve(problem.b)[: len(body.b)], body.reference()) < 1e-9
    assert solver.negative_eigenvalues() == len(held)


def test_a_matrix_with_no_diagonal_at_all(panels):
    A = diffusion(box((20, 20), cell="quad"), reaction=1.0)
    K = sparse.block_array([[None, A.K], [A.K, None]], format="csr")
    layout = plain_layout(np.tile(A.layout.points, (2, 1)))
    problem = Problem(K, np.tile(A.fixed, 2), layout, np.append(A.b, -A.b))
    solver = problem.solver()
    assert error(solver.solve(problem.b), problem.reference()) < 1e-9
    assert solver.negative_eigenvalues() == (~A.fixed).sum()


@pytest.mark.parametrize("count", [3, 5, 7])
def test_inertia_and_solves_on_either_side_of_an_eigenvalue(count):
    problem = solid(box((count, count, count + 1), size=(1, 1.2, 1.5)))
    eigenvalues = np.linalg.eigvalsh(problem.free_part().toarray())
    on_diagonal = problem.K.indices == np.repeat(range(len(problem.b)), np.diff(problem.K.indptr))
    solver = problem.solver()
    for index, offset in [(0, -1e-9), (0, 1e-9), (5, -1e-9), (40, 1e-9)]:
        shifted = problem.with_values(
            problem.K.data - eigenvalues[index] * (1 + offset) * on_diagonal
        )
        solver.update(shifted.K, shifted.fixed, True)
        assert solver.negative_eigenvalues() == index + (offset > 0)
        assert error(solver.solve(problem.b), shifted.reference()) < 1e-3


@pytest.mark.parametrize("length", [1e-6, 1.0, 1e3])
def test_a_beam_of_a_thousand_elements_is_not_singular(length):
    beam = cantilever(1000, length)
    assert beam.solver().solve(beam.b)[-2] == pytest.approx(length**3 / 3, rel=1e-3)


def test_a_thin_shell_bends_like_a_plate_strip():
    plate = shell(40, thickness=1e-3)
    solver = plate.solver()
    tip = solver.solve(plate.b)[2::6].max()
    assert tip == pytest.approx(1 / (8 * 1e-9 / 12), rel=1e-3)
    assert solver.iterations == 0


def test_factors_serve_the_next_similar_matrix_but_not_a_different_one():
    problem = solid(box((14, 14, 14)))
    solver, rng = problem.solver("direct"), np.random.default_rng(0)
    solver.solve(problem.b)
    for spread, factorisations in [(1e-4, 1), (1.0, 2)]:
        factors = np.exp(spread * rng.random(len(problem.b)))
        changed = problem.rescaled(factors, factors)
        solver.update(changed.K, changed.fixed, True)
        assert changed.residual(solver.solve(changed.b, 1e-6)) <= 1e-6
        assert solver.factorisations == factorisations


def test_factors_too_large_for_the_machine_are_refused(monkeypatch, panels):
    monkeypatch.setattr(costs, "memory", lambda: 1000)
    problem = incompressible((5, 5))
    with pytest.raises(MemoryError, match="coarser mesh"):
        problem.solver().solve(problem.b)
