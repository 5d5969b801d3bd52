import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from support.matrices import Problem, diffusion, error, incompressible, plain_layout, solid

from fem.mesh import Mesh, box


def inclusions(X):
    return np.where(np.sin(11 * X).prod(axis=1) > 0.25, 1e6, 1.0)


def shuffled(mesh):
    order = np.random.default_rng(0).permutation(len(mesh.points))
    return Mesh(mesh.points[order], {name: np.argsort(order)[c] for name, c in mesh.cells.items()})


def with_penalty(problem):
    K = problem.K + sparse.diags_array(1e20 * problem.fixed)
    return replace(
        problem, K=K, fixed=np.zeros_like(problem.fixed), b=problem.b + 1e20 * problem.fixed
    )


def with_hub(problem):
    """Ties every unknown to the last one by a soft spring."""
    size = len(problem.b)
    stretch = sparse.hstack([sparse.eye_array(size - 1), -np.ones((size - 1, 1))], "csr")
    return replace(problem, K=sparse.csr_array(problem.K + stretch.T @ stretch / size))


def many_components(count):
    scalar = diffusion(box((9, 9, 9)))
    K = sparse.kron(scalar.K, np.eye(count) + 0.1, "csr")
    layout = plain_layout(scalar.layout.points, count)
    return Problem(K, scalar.fixed.repeat(count), layout, np.kron(scalar.b, np.arange(count)))


PROBLEMS = {
    "hub": lambda: with_hub(diffusion(box((150, 150), cell="quad"))),
    "five components": lambda: many_components(5),
    "bricks": lambda: solid(box((16, 16, 16))),
    "shuffled tetrahedra": lambda: solid(shuffled(box((14, 14, 14), cell="tetra"))),
    "quadratic": lambda: solid(box((8, 8, 8), cell="tetra10")),
    "serendipity": lambda: solid(box((6, 6, 6), cell="hexahedron20")),
    "plane": lambda: solid(box((70, 70), cell="quad")),
    "scalar": lambda: diffusion(box((20, 20, 20), cell="tetra")),
    "advection": lambda: diffusion(box((20, 20, 20)), wind=20.0),
    "contrast": lambda: solid(box((16, 16, 16)), young=inclusions),
    "slender": lambda: solid(box((200, 4, 4), size=(50, 1, 1))),
}


@pytest.fixture(scope="module")
def bricks():
    return PROBLEMS["bricks"]()


@pytest.mark.parametrize("name", PROBLEMS)
def test_few_iterations(name):
    problem = PROBLEMS[name]()
    solver = problem.solver("multigrid")
    assert problem.residual(solver.solve(problem.b, 1e-6)) <= 1e-6
    assert solver.method == "multigrid"
    assert solver.iterations <= 25


@pytest.mark.parametrize(("length", "modulus"), [(1e-6, 2e11), (1e3, 1e-60), (1.0, -1e60)])
def test_units_and_sign_change_nothing(length, modulus):
    unit, other = (
        solid(box((10, 10, 10))),
        solid(box((10, 10, 10), size=length), young=lambda X: modulus),
    )
    solvers = unit.solver("multigrid"), other.solver("multigrid")
    assert error(solvers[1].solve(other.b) * modulus / length**2, solvers[0].solve(unit.b)) < 1e-9
    assert abs(solvers[0].iterations - solvers[1].iterations) <= 1


def test_a_penalty_does_not_hide_the_error_elsewhere():
    problem = diffusion(box((16, 16, 16)))
    x = with_penalty(problem).solver("multigrid").solve(with_penalty(problem).b)
    assert error(x, 1 + problem.reference()) < 1e-8


@pytest.mark.filterwarnings("ignore:.*did not converge")
@pytest.mark.parametrize("choice", ["direct", "multigrid"])
@pytest.mark.parametrize(
    ("row_unit", "column_unit"), [(1, 1), (1e-12, 1e-12), (1e15, 1e-3), (1, 1e12)]
)
def test_each_field_is_solved_on_its_own_scale(choice, row_unit, column_unit):
    mesh = box((8, 8, 8))
    body, heat = solid(mesh), diffusion(mesh)
    expansion = sparse.kron(heat.K, np.ones((3, 1)))
    K = sparse.block_array([[body.K, expansion], [1e-2 * expansion.T, heat.K]], format="csr")
    points = np.vstack([np.repeat(mesh.points, 3, axis=0), mesh.points])
    hot = np.arange(len(points)) >= len(body.b)
    modes = sparse.block_diag([body.layout.near_null_space(), np.ones((len(heat.b), 1))]).toarray()
    layout = plain_layout(points, 1, 1 * hot, modes)
    problem = Problem(
        K, np.append(body.fixed, heat.fixed), layout, np.append(body.b, heat.b), False
    )
    columns = np.where(hot, column_unit, 1.0)
    scaled = problem.rescaled(np.where(hot, row_unit, 1.0), columns)
    solver, expected = scaled.solver(choice), problem.reference()
    x = columns * solver.solve(scaled.b)
    assert max(error(x[hot], expected[hot]), error(x[~hot], expected[~hot])) < 1e-7


def test_the_default_iterates_on_a_large_solid_and_keeps_its_levels(bricks):
    solver = bricks.solver()
    for step in range(4):
        changed = bricks.with_values(bricks.K.data * (1 + step / 10))
        solver.update(changed.K, changed.fixed, True)
        assert changed.residual(solver.solve(bricks.b, 1e-5)) <= 1e-5
    assert (solver.method, solver.factorisations) == ("multigrid", 1)
    changed = PROBLEMS["contrast"]()
    solver.update(changed.K, changed.fixed, True)
    assert changed.residual(solver.solve(bricks.b, 1e-5)) <= 1e-5
    assert solver.factorisations == 2


def test_the_default_factorises_for_many_loads(bricks):
    solver = bricks.solver()
    x = solver.solve(np.outer(bricks.b, np.arange(1, 13)))
    assert solver.method == "supernodal"
    assert error(x[:, 11], 12 * x[:, 0]) < 1e-9


def test_factors_made_for_the_inertia_serve_the_next_matrix(bricks):
    solver = bricks.solver()
    assert solver.negative_eigenvalues() == 0
    x = solver.solve(bricks.b)
    solver.update(2 * bricks.K, bricks.fixed, True)
    assert error(2 * solver.solve(bricks.b), x) < 1e-9
    assert (solver.method, solver.factorisations) == ("supernodal", 1)


def indefinite():
    problem = PROBLEMS["bricks"]()
    return replace(problem, K=problem.K - 0.01 * sparse.eye_array(len(problem.b)))


@pytest.mark.parametrize("make", [lambda: solid(box((16, 16, 16)), nu=0.49999), indefinite])
def test_the_default_falls_back(make):
    problem = make()
    solver = problem.solver()
    assert problem.residual(solver.solve(problem.b, 1e-7)) <= 1e-7
    assert solver.method == "supernodal"
    assert solver.iterations < 150


def test_a_named_method_warns_when_it_falls_back():
    problem = incompressible((8, 8))
    with pytest.warns(RuntimeWarning, match="did not converge"):
        x = problem.solver("multigrid").solve(problem.b)
    assert error(x, problem.reference()) < 1e-9


@pytest.mark.parametrize("threads", ["1", "2", "5"])
def test_the_same_bits_every_time(monkeypatch, bricks, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    first, *others = (bricks.solver("multigrid").solve(bricks.b) for _ in range(3))
    assert bricks.residual(first) <= 1e-10
    assert all(np.array_equal(first, x) for x in others)


def run(code, **environment):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **environment}
    header = "from support.matrices import *; import sys, zlib\n"
    command = [sys.executable, "-c", header + code]
    return subprocess.run(
        command, env=environment, check=True, capture_output=True, text=True
    ).stdout


def test_a_small_model_compiles_nothing(tmp_path):
    run("p = solid(box((4, 4, 4))); p.solver().solve(p.b)", FADO_CACHE=str(tmp_path))
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("choice", ["direct", "multigrid"])
def test_the_same_bits_in_every_process_and_the_same_answer_on_older_processors(choice):
    code = (
        f"p = solid(box((8, 8, 8), cell='tetra10')); x = p.solver('{choice}').solve(p.b)\n"
        "assert p.residual(x) <= 1e-10; print(zlib.crc32(x))"
    )
    assert run(code) == run(code)
    assert run(code, FADO_CPU="baseline")
