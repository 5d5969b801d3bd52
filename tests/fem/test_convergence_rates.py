"""Every cell type and degree converges to a manufactured solution at its theoretical rate."""

import numpy as np
import pytest
from support.solids import conduction, mapped

import fem
from fem.basis import CELL_NAMES, cell


def exact(X):
    return np.sin(np.sum(X) + X[0])


@fem.density
def source(T, X):
    return -(len(X) + 3) * exact(X) * T


def squared_errors(T, grad_T, X):
    slope = np.cos(np.sum(X) + X[0]) * (1 + np.eye(len(X))[0])
    return np.array([(T - exact(X)) ** 2, (grad_T - slope) @ (grad_T - slope)])


def errors(name, n, field):
    mesh = fem.box((n,) * cell(name).dim, cell=name)
    mesh = mapped(mesh, lambda *x: [a + 0.05 * np.sin(2 * b) for a, b in zip(x, x[1:] + x[:1])])
    model = fem.Model(mesh, T=field)
    model.add(conduction, k=1)
    model.add(source)
    model.fix("T", on="boundary", to=lambda X, t: exact(X))
    return np.sqrt(fem.solve(model, rtol=1e-12).integrate(squared_errors))


def check_rates(name, field, degree, n):
    rates = np.log2(errors(name, n, field) / errors(name, 2 * n, field))
    assert rates == pytest.approx([degree + 1, degree], abs=0.15)


@pytest.mark.parametrize("name", [name for name in CELL_NAMES if name != "vertex"])
def test_cell_type(name):
    check_rates(name, 1, cell(name).order, 4 if cell(name).dim == 3 else 8)


@pytest.mark.parametrize(
    "name, degree",
    [
        *[("line", 5), ("triangle", 2), ("triangle", 4), ("triangle6", 1), ("quad8", 3)],
        *[("tetra", 3), ("hexahedron", 3), ("wedge", 3), ("pyramid", 3)],
    ],
)
def test_degree_other_than_the_meshs(name, degree):
    check_rates(name, fem.Field(1, degree=degree), degree, 3 if cell(name).dim == 3 else 6)
