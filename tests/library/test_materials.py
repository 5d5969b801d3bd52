"""Each material against closed forms, in each formulation, and through `fem.check`."""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.spatial.transform import Rotation
from support.solids import distorted

import fem
from fem import library as lib

STEEL = {
    "E": 200.0,
    "nu": 0.3,
    "yield_stress": 1.0,
    "hardening": 5.0,
    "saturation": 0.5,
    "rate": 20,
}
MATERIALS = {
    "elastic": {"E": 3, "nu": 0.3},
    "orthotropic": {"E": [10, 2, 3], "nu": [0.3, 0.25, 0.2], "G": [1, 2, 0.5]},
    "st_venant_kirchhoff": {"E": 3, "nu": 0.3},
    "neo_hooke": {"mu": 1, "lam": 4},
    "mooney_rivlin": {"c10": 0.4, "c01": 0.1, "kappa": 5},
    "yeoh": {"c10": 0.5, "c20": -0.01, "c30": 0.002, "kappa": 5},
    "ogden": {"mu": [0.63, 0.0012, -0.01], "alpha": [1.3, 5, -2], "kappa": 5},
    "hencky": {"E": 3, "nu": 0.3},
    "holzapfel": {"mu": 1, "k1": 3, "k2": 2, "fibres": [[1, 1, 0], [1, -1, 0]], "kappa": 5},
    "viscoelastic": {"mu": 1, "mu_viscous": 2, "tau": 0.2, "kappa": 5},
    "j2": STEEL,
    "finite_j2": STEEL,
}
VARIANTS = [
    *[("plain", plane) for plane in ("strain", "stress", "axisymmetric")],
    *[(name, None) for name in ("mean dilatation", "enhanced", "mixed", "incompressible")],
    *[("mean dilatation", "axisymmetric"), ("enhanced", "stress"), ("mixed", "strain")],
]


def fields(formulation, plane):
    pressure = {"p": fem.Field(1, degree=0)} if formulation in ("mixed", "incompressible") else {}
    return {"u": 2 if plane else 3, **pressure}


def stretched(name, stretch, formulation="plain", plane=None, held=False, steps=1, **changes):
    """A unit block, stretched along y and otherwise free, or `held` at z = 0 and 1."""
    model = fem.Model(fem.box((1,) * (2 if plane else 3)), **fields(formulation, plane))
    model.add(lib.solid(getattr(lib, name), formulation, plane), **MATERIALS[name] | changes)
    for axis in "xy" if plane else "xyz":
        model.fix("u", on=f"{axis}min", components=axis)
    if held:
        model.fix("u", on="zmax", components="z")
    model.fix("u", on="ymax", to=stretch - 1, components="y")
    return fem.solve(model, steps=steps)


def pull(state):
    return state.reaction("u", on="ymax")[1]


@pytest.mark.parametrize("name", MATERIALS)
def test_material_passes_the_check(name):
    report = fem.check(getattr(lib, name), cell="tetra", u=3, **MATERIALS[name])
    assert report.ok and report.patch, report
    assert report.small_strain == (name in ("elastic", "orthotropic", "j2"))


@pytest.mark.parametrize("formulation, plane", VARIANTS)
@pytest.mark.parametrize(
    "name", [x if x == "elastic" else pytest.param(x, marks=pytest.mark.slow) for x in MATERIALS]
)
def test_every_formulation_serves_every_material(name, formulation, plane):
    term = lib.solid(getattr(lib, name), formulation, plane)
    report = fem.check(term, **fields(formulation, plane), **MATERIALS[name])
    assert report.ok, report
    if formulation == "incompressible":
        return
    if plane == "axisymmetric" and name in ("orthotropic", "holzapfel"):
        return  # a bar of these does not stay round
    state = stretched(name, 1.05, formulation, plane)
    reference = stretched(name, 1.05, held=plane == "strain")
    assert pull(state) / (np.pi if plane == "axisymmetric" else 1) == pytest.approx(pull(reference))
    stress, expected = (s.per_cell("cauchy_stress") for s in (state, reference))
    np.testing.assert_allclose(stress, expected, atol=1e-6 * abs(expected).max())


@pytest.mark.parametrize(
    "name, nominal",
    [
        ("neo_hooke", lambda s: s - s**-2),
        ("mooney_rivlin", lambda s: 2 * (s - s**-2) * (0.4 + 0.1 / s)),
        ("yeoh", lambda s: 2 * (s - s**-2) * np.polyval([0.006, -0.02, 0.5], s * s + 2 / s - 3)),
        ("hencky", lambda s: 3 * 3 / 2.6 * np.log(s) / s),
    ],
)
def test_incompressible_uniaxial_stress(name, nominal):
    state = stretched(name, 1.8, "incompressible", steps=2)
    assert pull(state) == pytest.approx(nominal(1.8))
    assert state.per_cell("von_mises") == pytest.approx(1.8 * nominal(1.8))


def test_compressible_uniaxial_stress():
    assert pull(stretched("st_venant_kirchhoff", 1.3)) == pytest.approx(3 * 1.3 * (1.3**2 - 1) / 2)
    assert pull(stretched("hencky", 1.3)) == pytest.approx(3 * np.log(1.3) / 1.3)
    assert pull(stretched("elastic", 1.3, "plain", "stress", thickness=0.1)) == pytest.approx(0.09)


@pytest.mark.parametrize("stretch", [0.8, 1.3])
def test_fibres_carry_tension_only(stretch):
    e = max(stretch**2 - 1, 0)
    expected = stretch - stretch**-2 + 2 * 3 * stretch * e * np.exp(2 * e * e)
    state = stretched("holzapfel", stretch, "incompressible", fibres=[0, 2, 0])
    assert pull(state) == pytest.approx(expected)


def test_orthotropic_constants_mean_what_they_say():
    state = stretched("orthotropic", 1.1)
    assert pull(state) == pytest.approx(0.2)
    assert state["u"][-1] == pytest.approx([-0.1 * 0.3 * 2 / 10, 0.1, -0.1 * 0.2])
    axes = Rotation.from_rotvec([0, 0, 0.5]).as_matrix().T
    shear = 0.1 * np.outer(axes[0], axes[2])
    energy = lib.orthotropic(
        (shear + shear.T) / 2, *map(np.array, MATERIALS["orthotropic"].values()), axes
    )
    assert energy == pytest.approx(2 * 0.1**2 / 2)


def test_thermal_strain():
    state = stretched("elastic", 1, expansion=0.01, heating=fem.per_node(np.full(8, 5)))
    assert pull(state) == pytest.approx(-3 * 0.05)
    assert state["u"][-1, 0] == pytest.approx(0.05 * 1.3)


def test_stress_relaxes_in_the_time_tau():
    model = fem.Model(fem.box((1, 1)), u=2)
    model.add(lib.solid(lib.viscoelastic, plane="strain"), **MATERIALS["viscoelastic"])
    model.fix("u", on="boundary", to=lambda X, t: [1e-4 * X[1], 0])
    stress = fem.solve(model, steps=10, to=0.2).per_cell("cauchy_stress")[0, 0, 1]
    assert stress == pytest.approx(1e-4 * (1 + 2 / 1.1**10), rel=1e-6)


@pytest.mark.parametrize("name, strain", [("j2", 0.4), ("finite_j2", np.log(1.4))])
def test_hardening_curve(name, strain):
    def flow_stress(e):
        return 1 + 5 * e + 0.5 * (1 - np.exp(-20 * e))

    plastic = brentq(lambda e: e + flow_stress(e) / 200 - strain, 0, 1)
    state = stretched(name, 1.4, steps=4)
    assert state.at_nodes("plastic_strain") == pytest.approx(plastic)
    assert pull(state) * (1.4 if name == "finite_j2" else 1) == pytest.approx(flow_stress(plastic))


def test_one_call_gives_the_stress_of_several_materials():
    model = fem.Model(distorted(fem.box((2, 1, 1))), u=3)
    model.add(lib.elastic, on=lambda X: X[0] < 0.6, E=1, nu=0)
    model.add(lib.j2, on=lambda X: X[0] > 0.4, E=5, nu=0, yield_stress=0.2)
    state = model.state(u=lambda X: [0.1 * X[0], 0, 0])
    assert state.per_cell("von_mises") == pytest.approx([0.1, 0.2])
    assert state.at("von_mises", [0.8, 0.5, 0.5]) == pytest.approx(0.2)
    assert np.isnan(state.per_cell("von_mises", on=lambda X: X[0] < 0.6)[1])


def test_a_users_material_serves_every_formulation():
    @lib.material
    def rubber(F, mu):
        return mu / 2 * (np.sum(F * F) - 3) - mu * np.log(np.linalg.det(F))

    assert rubber(np.eye(3), 2) == 0
    assert fem.check(lib.solid(rubber, "enhanced", "strain"), u=2, mu=1.0).ok


@pytest.mark.parametrize(
    "term, parameters, message",
    [
        (lib.elastic, {"E": 1, "nu": 0.5}, "'elastic'.*nu must be between -1 and 0.5"),
        (
            lib.elastic,
            {"E": fem.per_cell([1, -1]), "nu": 0},
            r"E must be positive.*-1 at index \[1\]",
        ),
        (lib.elastic, {"E": "steel", "nu": 0}, "E must be a number"),
        (lib.elastic, {"E": 1}, "'nu'.*matches nothing"),
        (lib.neo_hooke, {"mu": 1, "lam": -1}, "bulk modulus"),
        (lib.ogden, {"mu": [1, 1], "alpha": [2], "kappa": 1}, "one entry for each"),
        (lib.orthotropic, {"E": [1, 9, 1], "nu": [0.4] * 3, "G": [1] * 3}, "negative energy"),
        (lib.j2, STEEL | {"yield_stress": 0}, "yield_stress must be positive"),
        (lib.solid(lib.elastic, plane="strain"), {"E": 1, "nu": 0}, "leave out plane="),
        (lib.solid(lib.elastic, "enhanced"), {"E": 1, "nu": 0, "on": "xmin"}, "quad cells in 3-D"),
        (lib.traction, {"force": 1, "on": "xmax"}, "vector of 3 components"),
    ],
)
def test_bad_parameters_are_refused(term, parameters, message):
    with pytest.raises(fem.TermError, match=message):
        fem.Model(fem.box((2, 1, 1)), u=3).add(term, **parameters)


def test_a_flat_model_must_say_which_plane_it_means():
    with pytest.raises(fem.TermError, match="plane='strain', 'stress' or 'axisymmetric'"):
        fem.Model(fem.box((1, 1)), u=2).add(lib.elastic, E=1, nu=0)
