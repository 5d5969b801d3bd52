from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from support.matrices import Problem, cantilever, diffusion, incompressible, plain_layout, solid

from fem.linear import SingularMatrixError
from fem.mesh import Mesh, box


def released(problem, component):
    components = np.arange(len(problem.b)) % problem.layout.block
    return replace(problem, fixed=problem.fixed & (components != component))


def null_vector(problem, choice=None, load=1):
    with pytest.raises(SingularMatrixError) as caught:
        problem.solver(choice).solve(load * problem.b)
    return caught.value.vector


@pytest.mark.parametrize("choice", ["direct", "multigrid", "superlu"])
@pytest.mark.parametrize(("cell", "count"), [("hexahedron", 2), ("hexahedron", 9), ("tetra10", 4)])
@pytest.mark.parametrize("size", [1e-6, 1e3])
def test_a_missing_support_is_found_even_if_nothing_pushes_that_way(choice, cell, count, size):
    problem = released(solid(box((count,) * 3, size=size, cell=cell)), component=1)
    motion = null_vector(problem, choice).reshape(-1, 3)
    np.testing.assert_allclose(motion / motion[0, 1] - [0, 1, 0], 0, atol=1e-6)


def test_it_is_found_without_any_load_and_again_on_a_second_try():
    problem = released(solid(box((3, 3, 3))), component=0)
    solver = problem.solver()
    for load in (0, 1):
        with pytest.raises(SingularMatrixError):
            solver.solve(load * problem.b)


@pytest.mark.parametrize("choice", ["direct", "multigrid"])
def test_a_hinge(choice):
    mesh = box((12, 12, 12))
    cells = mesh.cells["hexahedron"]
    x, _, z = mesh.points[cells].mean(axis=1).T
    used, cells = np.unique(cells[(x < 0.5) == (z < 0.5)], return_inverse=True)
    points = mesh.points[used]
    motion = null_vector(solid(Mesh(points, {"hexahedron": cells.reshape(-1, 8)})), choice)
    turn = (
        np.cross([0, 1, 0], points - 0.5) * (points[:, :1] >= 0.5) * (points[:, 2:] >= 0.5)
    ).ravel()
    assert abs(motion @ turn) == pytest.approx(np.linalg.norm(turn))


def test_kept_factors_do_not_hide_a_matrix_that_becomes_singular():
    loose = released(solid(box((14, 14, 14))), component=2)
    on_diagonal = loose.K.indices == np.repeat(range(len(loose.b)), np.diff(loose.K.indptr))
    for choice in ("direct", "multigrid"):
        solver = loose.with_values(loose.K.data + 1e-6 * on_diagonal).solver(choice)
        solver.solve(loose.b)
        solver.update(loose.K, loose.fixed, True)
        with pytest.raises(SingularMatrixError):
            solver.solve(loose.b)


def test_an_unsymmetric_matrix():
    problem = released(diffusion(box((12, 12, 12)), wind=3.0), component=0)
    assert np.ptp(null_vector(problem)) < 1e-9


def test_a_pinned_beam():
    motion = null_vector(released(cantilever(300), component=1))
    np.testing.assert_allclose(motion[::2] / motion[1], np.linspace(0, 1, 301), atol=1e-5)


def test_the_pressure_in_a_sealed_box():
    problem = incompressible((8, 8))
    fields, on_wall = problem.layout.fields, abs(problem.layout.points - 0.5).max(axis=1) > 0.499
    motion = null_vector(replace(problem, fixed=on_wall & (fields == 1)))
    np.testing.assert_allclose(motion / motion[0], fields == 0, atol=1e-9)


@pytest.mark.parametrize("angle", [0, np.pi / 2, np.pi, 0.3])
@pytest.mark.parametrize("choice", ["auto", "superlu"])
def test_a_node_between_two_bars_in_line(angle, choice):
    axis = np.array([np.cos(angle), np.sin(angle)])
    K, layout = sparse.csr_array(2 * np.outer(axis, axis)), plain_layout(np.zeros((1, 2)), 2)
    motion = null_vector(Problem(K, np.zeros(2, bool), layout, np.ones(2)), choice)
    assert abs(motion @ axis) < 1e-12


def test_an_unknown_that_nothing_holds_in_a_large_model():
    problem = solid(box((16, 16, 16)))
    factors = 1.0 * (np.arange(len(problem.b)) != 7000)
    assert abs(null_vector(problem.rescaled(factors, factors))[7000]) == pytest.approx(1)


def test_a_matrix_of_zeros():
    problem = solid(box((2, 2, 2)))
    assert np.linalg.norm(null_vector(problem.with_values(0 * problem.K.data))) == pytest.approx(1)


def test_inertia_can_be_asked_of_a_singular_matrix():
    assert released(solid(box((3, 3, 3))), component=0).solver().negative_eigenvalues() <= 3
