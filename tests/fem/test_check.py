"""`fem.check` passes sound elements and catches planted faults."""

from pathlib import Path

import numpy as np
import pytest
from support.solids import bar, conduction, hooke, neo_hooke

import fem

RUBBER = {"mu": 1, "lam": 5}
LINE = [[0, 0, 0], [1, 2, 2]]
QUAD = [[0, 0], [2, 0.1], [2.2, 1], [0, 1.2]]


@pytest.fixture(scope="module")
def shown(run_page):
    folder = Path(__file__).parents[2] / "docs" / "how-to"
    return lambda page, name: run_page(folder / f"{page}.md")[name]


def test_a_bar():
    report = fem.check(bar, X=LINE, u=3, EA=40)
    assert (report.rank, report.rigid_modes, report.spurious_modes) == (1, 5, 0)
    assert report.ok and report.objective and report.symmetric and report.patch is None
    assert "bar in u, on line: passes" in str(report)


@pytest.mark.parametrize("cell, dim", [("hexahedron", 3), ("triangle6", 2)])
@pytest.mark.parametrize("size, modulus", [(1, 1), (1e-6, 1e11)])
def test_a_solid_in_any_units(cell, dim, size, modulus):
    X = size * fem.basis.cell(cell).nodes
    report = fem.check(neo_hooke, X=X, u=dim, mu=modulus, lam=5 * modulus)
    assert report.ok and report.patch and report.objective and not report.small_strain
    assert report.rigid_modes == 3 * (dim - 1)


def test_coupled_fields_in_very_different_units():
    @fem.density
    def piezoelectric(grad_u, grad_V):
        return hooke(grad_u, 1e11, 1e11) + 10 * grad_u[0, 0] * grad_V[0] - 1e-8 * grad_V @ grad_V

    assert fem.check(piezoelectric, u=2, V=1).ok


def test_small_strain_theory_is_told_from_a_fault():
    linear = fem.check(hooke, u=2, **RUBBER)
    assert linear.ok and linear.small_strain and linear.objective is False

    @fem.density
    def mixed_up(grad_u):
        return neo_hooke(grad_u, 1, 1) + np.trace(grad_u) ** 2

    assert fem.check(mixed_up, u=2).failures == ["objective"]
    assert "rigid_body" in fem.check(fem.density(lambda grad_u: np.sum(grad_u**2)), u=2).failures


def test_a_one_point_brick_has_twelve_hourglass_modes():
    X = fem.basis.cell("hexahedron").nodes
    report = fem.check(neo_hooke, X=X, u=3, quadrature=1, **RUBBER)
    assert report.spurious_modes == 12 and not report and "FAIL" in str(report)
    x, y, z = X.T
    hourglass = np.kron([x * y, y * z, z * x, x * y * z], np.eye(3))
    assert np.linalg.matrix_rank(np.vstack([hourglass, report.modes]), tol=1e-8) == 12


def test_a_wrong_shape_function_fails_the_patch_test(shown):
    def bilinear(xi, slip=0.0):
        x, y = xi
        bump = slip * (1 - x * x) * (1 - y)
        return (
            np.array(
                [
                    (1 - x) * (1 - y) + bump,
                    (1 + x) * (1 - y) - bump,
                    (1 + x) * (1 + y),
                    (1 - x) * (1 + y),
                ]
            )
            / 4
        )

    assert fem.check(conduction, X=QUAD, T=fem.Field(1, shape=bilinear), k=1).ok
    wrong = fem.Field(1, shape=lambda xi: bilinear(xi, 0.1))
    assert fem.check(conduction, X=QUAD, T=wrong, k=1).failures == ["patch"]

    hermite, bending = (shown("interpolations", name) for name in ("hermite", "bending"))
    assert fem.check(bending, X=[0, 2], w=fem.Field(1, shape=hermite), EI=1, q=1).ok
    unscaled = fem.Field(1, shape=lambda xi, X: hermite(xi, X) * [1, 1 / (X[1, 0] - X[0, 0])])
    assert fem.check(bending, X=[0, 2], w=unscaled, EI=1, q=1).patch is False


def test_incompatible_modes_need_the_central_jacobian(shown):
    @fem.density(internal={"modes": np.zeros((2, 2))})
    def wilson(grad_u, modes, xi, nodal_X):
        return hooke(
            grad_u + (modes * xi) @ np.linalg.inv(nodal_X.T @ fem.shape("quad", xi)[1]), 1, 1
        )

    assert fem.check(wilson, X=QUAD, u=2).failures == ["patch"]
    report = fem.check(shown("internal-unknowns", "enhanced_quad"), X=QUAD, u=2, **RUBBER)
    assert report.ok and report.patch


@pytest.mark.parametrize("sign", [1, -1])
def test_work_and_dissipation_round_a_cycle(sign):
    def slip(grad_u, old_plastic):
        elastic = np.clip(grad_u[0] - old_plastic, -0.005, 0.005)
        return {
            "plastic": old_plastic
            + sign * (grad_u[0] - old_plastic - elastic) / (1 + 99 * (sign < 0))
        }

    term = fem.density(history={"plastic": 0}, update=slip)(
        lambda grad_u, plastic: (grad_u[0] - plastic) ** 2
    )
    report = fem.check(term, X=[0, 1], u=1)
    assert report.tangent and report.dissipative == (sign > 0)
    if sign > 0:
        assert report.work - report.dissipation == pytest.approx(0.005**2)


def test_a_wrong_custom_rule_fails_the_tangent():
    import fado

    @fem.residual
    def frozen(T, grad_T, grad_test_T):
        return (1 + fado.value_of(T)) * grad_T @ grad_test_T

    assert fem.check(frozen, cell="quad", T=1).failures == ["tangent"]


def test_the_manuals_elements_pass(shown):
    section = {"EA": 1e4, "GA": 4e3, "GJ": 1, "EI": 2}
    law = (450, 715, 16.93, 129.24)
    reports = [
        fem.check(shown("rotations", "beam"), X=LINE, u=3, R=fem.Rotation(), **section),
        fem.check(shown("history", "j2"), cell="tetra", u=3, mu=8e4, lam=1e5, law=law),
        fem.check(shown("fields", "incompressible"), cell="tetra10", u=3, p=fem.Field(1, 1), mu=1),
        fem.check(shown("internal-unknowns", "mean_dilatation"), u=3, mu=1, kappa=1e3),
    ]
    assert all(reports), reports
    assert reports[1].dissipation > 0
