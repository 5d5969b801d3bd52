import numpy as np
import pytest
from scipy import optimize
from support.solids import bar

import fem
from fem import library


@pytest.mark.parametrize(
    ("EA", "dim"), [(1e3, 2), (1e9, 2), pytest.param(1e5, 3, marks=pytest.mark.slow)]
)
def test_a_straight_cable_sags_with_no_prestress(EA, dim):
    count, along, down = 20, np.eye(dim)[0], -np.eye(dim)[-1]
    mesh = fem.Mesh(np.outer(range(count + 1), along), {"line": [[n, n + 1] for n in range(count)]})
    model = fem.Model(mesh, u=dim)
    model.add(library.cable, E=EA, A=1.0)
    model.fix("u", on=[0, count])
    model.load("u", on=range(1, count), value=down)
    shears = np.arange(count) - (count - 1) / 2
    span = lambda H: np.sum(H / np.hypot(H, shears) + H / EA) - count
    pull = optimize.brentq(span, 1, 1e6, rtol=1e-14)
    assert np.isclose(fem.solve(model).reaction("u", on=[count])[0], pull, rtol=1e-6)


@pytest.mark.parametrize("load", [1e-9, 1.0, 1e9])
def test_a_p_laplacian_starts_from_zero(load):
    model = fem.Model(fem.box((40,)), T=1)
    model.add(fem.density(lambda grad_T: (grad_T @ grad_T) ** 2 / 4))
    model.add(fem.density(lambda T, f: -f * T), f=load)
    model.fix("T", on="xmin")
    assert np.isclose(fem.solve(model)["T"][-1], 0.75 * np.cbrt(load), rtol=2e-3)


@pytest.mark.parametrize("force", [[1e-3, 0], [0, 1e-3], [0, 0]])
def test_a_linkage_is_still_a_mechanism(force):
    mesh = fem.Mesh([[0, 0], [0, 1], [1, 1], [1, 0]], {"line": [[0, 1], [1, 2], [2, 3]]})
    model = fem.Model(mesh, u=2)
    model.add(bar, EA=1.0)
    model.fix("u", on=[0, 3])
    model.load("u", on=[1], value=force)
    if force[1]:  # hanging from its supports, it is held by the load's own tension
        assert np.isclose(fem.solve(model)["u"][1, 1], 1e-3, rtol=1e-2)
        return
    with pytest.raises(fem.SupportError, match="no resistance"):
        fem.solve(model)


def test_radiation_alone_cools_a_body_from_absolute_zero():
    model = fem.Model(fem.box((4, 4)), T=1)
    model.add(fem.density(lambda grad_T, T: 50 * grad_T @ grad_T / 2 - 1000 * T))
    with pytest.raises(fem.SupportError, match="constant added to T"):
        fem.solve(model)
    model.add(fem.density(lambda T: 5.67e-8 * T**5 / 5), on="xmax")
    assert np.isclose(fem.solve(model).at("T", [1, 0.5]), (1000 / 5.67e-8) ** 0.25)
