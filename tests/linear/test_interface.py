from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve
from support.matrices import diffusion, error, plain_layout, solid

from fem.linear import SingularMatrixError, TiledMatrix, create_solver, dot, norm
from fem.mesh import box

CHOICES = ["auto", "direct", "multigrid", "jacobi", "superlu", spsolve]


@pytest.fixture(scope="module")
def block():
    return solid(box((8, 8, 8)))


@pytest.fixture(scope="module")
def windy():
    return diffusion(box((14, 14, 14)), wind=20.0)


@pytest.mark.parametrize("choice", CHOICES)
def test_every_choice_solves_and_leaves_its_inputs_alone(block, choice):
    values, b = block.K.data.copy(), np.where(block.fixed, np.nan, block.b)
    x = block.solver(choice).solve(b)
    assert block.residual(x) <= 1e-10
    assert error(x, block.reference()) < 1e-9
    assert not x[block.fixed].any()
    assert np.array_equal(block.K.data, values)
    assert np.isnan(b[block.fixed]).all()


@pytest.mark.parametrize("choice", CHOICES)
def test_unsymmetric_matrix_and_its_transpose(windy, choice):
    solver = windy.solver(choice)
    for transpose in "NTN":
        x = solver.solve(windy.b, transpose=transpose == "T")
        assert error(x, windy.reference(transpose)) < 1e-8


def test_pardiso(block, windy):
    pytest.importorskip("pypardiso")
    assert error(block.solver("pardiso").solve(block.b), block.reference()) < 1e-10
    assert (
        error(windy.solver("pardiso").solve(windy.b, transpose=True), windy.reference("T")) < 1e-10
    )


def test_several_columns_one_of_them_zero(block):
    x = block.solver().solve(np.outer(block.b, [1, 0, -1e200]))
    assert error(x[:, 0], block.reference()) < 1e-10
    assert not x[:, 1].any()
    assert error(x[:, 2] / -1e200, x[:, 0]) < 1e-10


def test_everything_fixed(block):
    solver = replace(block, fixed=np.ones_like(block.fixed)).solver()
    assert not solver.solve(block.b).any()
    assert solver.negative_eigenvalues() == 0


@pytest.mark.parametrize("count", [2, 17])
def test_products_with_either_form_of_matrix(count):
    problem = solid(box((count,) * 3))
    tiles, x = problem.K.tobsr((3, 3)), np.cos(np.arange(len(problem.b)))
    tiles.sort_indices()
    tiled = TiledMatrix(tiles.indptr, tiles.indices, problem.K.data, 3)
    assert (tiled.tocsr() != problem.K).nnz == 0
    for solver in (problem.solver(), replace(problem, K=tiled).solver()):
        assert error(solver.multiply(x), problem.K @ x) < 1e-14
        assert error(solver.multiply(x, absolute=True), abs(problem.K) @ x) < 1e-14
        assert problem.residual(solver.solve(problem.b)) <= 1e-10


@pytest.mark.parametrize("choice", ["direct", "multigrid"])
def test_a_pattern_that_is_not_made_of_tiles(block, choice):
    K = block.K.copy()
    K.data[abs(K.data) < 1e-15] = 0
    K.eliminate_zeros()
    assert block.residual(replace(block, K=K).solver(choice).solve(block.b)) <= 1e-10


def test_supports_and_pattern_may_change(block):
    solver, fixed = block.solver(), block.fixed.copy()
    solver.solve(block.b)
    spring = sparse.coo_array(
        ([1.0, -1, -1, 1], ([30, 30, 2000, 2000], [30, 2000] * 2)), block.K.shape
    )
    fixed[-3:] = True
    for changed in (replace(block, fixed=fixed), replace(block, K=block.K + spring)):
        solver.update(changed.K, changed.fixed, True)
        assert error(solver.solve(block.b), changed.reference()) < 1e-10


def test_an_inexact_function_is_refined_and_a_wrong_one_refused(block):
    small = solid(box((3, 3, 3)))
    rough = small.solver(lambda K, b: spsolve(K, b).astype(np.float32))
    assert small.residual(rough.solve(small.b)) <= 1e-10
    with pytest.raises(SingularMatrixError, match="custom solver left a residual"):
        block.solver(lambda K, b: 0 * b).solve(block.b)
    with pytest.raises(TypeError, match="not a tuple"):
        block.solver(lambda K, b: (b, 0)).solve(block.b)


@pytest.mark.parametrize("choice", ["direct", "multigrid", "superlu"])
@pytest.mark.parametrize("place", [-1, -2])
def test_numbers_that_are_not_finite(block, choice, place):
    values = block.K.data.copy()
    values[place] = np.nan
    with pytest.raises(SingularMatrixError, match="not finite"):
        block.with_values(values).solver(choice).solve(block.b)
    with pytest.raises(SingularMatrixError, match="not finite"):
        block.solver(choice).solve(block.b + np.inf)


def test_bad_input(block):
    with pytest.raises(ValueError, match=r"unknown solver 'mumps'.*multigrid"):
        create_solver("mumps", block.layout)
    with pytest.raises(RuntimeError, match="update"):
        create_solver(None, block.layout).solve(block.b)
    with pytest.raises(ValueError, match=r"not fit 5 unknowns"):
        replace(block, layout=plain_layout(np.zeros((5, 1)))).solver()
    with pytest.raises(ValueError, match="does not fit"):
        block.solver().solve(block.b[1:])
    K = block.K.copy()
    K.indices[5] = -1
    with pytest.raises(ValueError, match="out of range"):
        replace(block, K=K).solver()


def test_dot_and_norm():
    assert dot(np.array([1.0, 2.0]), np.array([3.0, -4.0])) == -5
    assert norm(np.array([3.0, -4.0])) == 5
