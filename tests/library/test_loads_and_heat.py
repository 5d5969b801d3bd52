"""Loads and heat terms against closed forms."""

import numpy as np
import pytest
from scipy.optimize import brentq

import fem
from fem import library as lib


def test_a_column_under_its_own_weight():
    model = fem.Model(fem.box((1, 1, 2), size=(1, 1, 4), cell="hexahedron20"), u=3)
    model.add(lib.elastic, E=100, nu=0)
    model.add(lib.gravity, rho=2, g=[0, 0, -10])
    model.add(lib.inertia, rho=2)
    model.fix("u", on="zmin")
    state = fem.solve(model)
    assert state.at("u", [0, 0, 4])[2] == pytest.approx(-20 * 16 / 200)
    assert state.reaction("u") == pytest.approx([0, 0, 80])
    assert model.mass().sum() == pytest.approx(3 * 8)


@pytest.mark.parametrize("term", [lib.pressure, lib.dead_pressure])
def test_lames_cylinder_in_axisymmetry(term):
    model = fem.Model(
        fem.transform(fem.box((24, 1), cell="quad8"), lambda X: X + np.array([1, 0])), u=2
    )
    model.add(lib.solid(lib.elastic, plane="axisymmetric"), E=1e9, nu=0.3)
    model.add(lib.axisymmetric(term), on="xmin", value=3)
    model.fix("u", on="ymin", components="y")
    state = fem.solve(model)
    assert state.at("u", [1, 0.5])[0] * 1e9 == pytest.approx(0.7 + 1.3 * 4, rel=1e-5)
    assert np.diag(state.at("cauchy_stress", [1.5, 0.5])) == pytest.approx(
        [-7 / 9, 0, 25 / 9], abs=5e-3
    )


def test_a_wall_that_radiates():
    model = fem.Model(fem.box((4,), size=0.1), T=1)
    model.add(lib.conduction, k=55.6)
    model.add(lib.radiation, on="xmax", emissivity=0.98, ambient=26.85, absolute_zero=-273.15)
    model.fix("T", on="xmin", to=726.85)
    outer = brentq(lambda T: 556 * (1000 - T) - 0.98 * 5.670374419e-8 * (T**4 - 300**4), 300, 1000)
    state = fem.solve(model)
    assert state["T"][-1] + 273.15 == pytest.approx(outer)
    assert state.per_cell("heat_flux") == pytest.approx(556 * (1000 - outer))


def test_a_heated_wire_in_axisymmetry():
    model = fem.Model(fem.box((2, 1), size=(2, 1), cell="quad9"), T=1)
    model.add(lib.axisymmetric(lib.conduction), k=[[3, 0], [0, 7]])
    model.add(lib.axisymmetric(lib.heat_source), power=6)
    model.add(lib.axisymmetric(lib.convection), on="xmax", h=4, ambient=20)
    assert fem.solve(model).at("T", [0, 0]) == pytest.approx(20 + 6 * 2 / 8 + 6 * 4 / 12)


@pytest.mark.parametrize(
    "term, parameters",
    [
        (lib.conduction, {"k": 2}),
        (lib.capacity, {"rho": 2, "c": 3}),
        (lib.convection, {"h": 2, "ambient": 3}),
        (lib.radiation, {"emissivity": 1, "ambient": 2, "absolute_zero": -1}),
    ],
)
def test_heat_terms_pass_the_check(term, parameters):
    assert fem.check(term, cell="quad", T=1, **parameters).ok


def test_loads_must_agree_with_their_solid():
    def strip(plane, **thickness):
        model = fem.Model(fem.box((1, 1)), u=2)
        model.add(lib.solid(lib.elastic, plane=plane), E=1, nu=0, **thickness)
        model.add(lib.dead_pressure, on="xmax", value=1, name="load")
        model.fix("u", on="xmin")
        return model

    with pytest.raises(
        fem.TermError, match="'elastic'.*is revolved.*'dead_pressure'.*not revolved"
    ):
        fem.solve(strip("axisymmetric"))
    with pytest.raises(fem.TermError, match="given a thickness=.*no thickness="):
        fem.solve(model := strip("stress", thickness=0.01))
    model.add(lib.dead_pressure, on="xmax", value=1, thickness=0.01, name="load")
    assert fem.solve(model).per_cell("cauchy_stress")[0, 0, 0] == pytest.approx(-1)
    with pytest.raises(fem.TermError, match="acts on a boundary"):
        model.add(lib.traction, force=[1, 0])
    with pytest.raises(fem.TermError, match="no output 'stress'.*cauchy_stress"):
        model.state().at_nodes("stress")
