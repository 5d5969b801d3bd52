"""Each mistake gets an error that names its cause and its place."""

import numpy as np
import pytest
from support.solids import bar, block, conduction, hooke, neo_hooke, traction

import fem

RUBBER = {"mu": 1, "lam": 1}


@pytest.fixture
def model():
    return fem.Model(fem.box((2, 2, 2)), u=3)


@pytest.mark.parametrize(
    "function, parameters, message",
    [
        (
            lambda gradu: 0,
            {},
            r"'gradu'.*test_bad_input.py, line \d+.*On offer: u, grad_u.*mean 'grad_u'",
        ),
        (lambda u, k: k, {}, "give it a value, as k="),
        (lambda u: u @ u, {"k": 1}, "does not use the parameter 'k'"),
        (lambda u, t: t * u @ u, {"t": 0.1}, "parameter named 't', like a built-in"),
        (lambda u, t=0.1: t * u @ u, {}, "default named 't', like a built-in"),
        (lambda u: u @ u, {"u": 1}, "parameter named 'u', like a field"),
        (lambda u, normal: u @ normal, {}, "Only a density on a boundary"),
        (lambda u, test_u: u @ test_u, {}, "@fem.residual"),
        (lambda u, k, grad_k: u @ grad_k, {"k": 1}, "only fields and per-node"),
        (lambda X: X[0], {}, "takes no field"),
        (lambda grad_u: grad_u**2, {}, r"one scalar.*\(3, 3\)"),
        (lambda u: (u[0], u[1]), {}, "one scalar"),
        (lambda u: None, {}, "returned None"),
        (lambda u, k: k * u[0], {"k": fem.per_cell(np.ones(7))}, "7 rows.*8 cells"),
        (lambda u, k: k * u[0], {"k": fem.per_node(np.ones(8))}, "8 rows.*27 nodes"),
        (lambda u, k: k * u[0], {"k": np.nan}, "'k' is NaN"),
        (lambda u, k: k * u[0], {"k": 1j}, "real numbers"),
        (lambda u, k: k * u[0], {"k": np.ones(8)}, "one scalar.*per_cell"),
        (lambda u: u @ u, {"quadrature": -1}, "polynomial degree"),
    ],
)
def test_terms_are_checked_when_added(model, function, parameters, message):
    with pytest.raises(fem.TermError, match=message):
        model.add(fem.density(function), **parameters)
    assert "nothing yet" in repr(model)


def test_a_term_can_refuse_its_parameters(model):
    def positive(k):
        if np.any(k <= 0):
            raise ValueError("k must be positive")

    term = fem.density(check=positive)(lambda u, c, k=1: k * c * u @ u)
    model.add(term, c=-1)
    with pytest.raises(fem.TermError, match=r"line \d+.*k must be positive"):
        model.add(term, c=1, k=fem.per_cell(np.arange(8)))


def test_a_plain_function_is_not_a_term(model):
    with pytest.raises(fem.TermError, match="@fem.density or @fem.element"):
        model.add(lambda u: u @ u)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda m: m.add(hooke, on="left", **RUBBER), "'left'.*xmin.*xmax"),
        (lambda m: m.fix("u", on="left"), "'left'.*xmin"),
        (lambda m: m.fix("u", on=lambda X: X[0] > 2), "selects no node"),
        (lambda m: m.add(hooke, on=lambda X: X[0] == 1, **RUBBER), "selects nothing.*faces"),
        (lambda m: m.add(bar, on=[[0, 27]], EA=1), "27"),
        (lambda m: m.add(bar, on=[[0, -1]], EA=1), "-1"),
        (lambda m: m.add(bar, on=[0, 1], EA=1), "a row of nodes for each element"),
        (lambda m: m.add(hooke, on=[[0, 1]], **RUBBER), "for @fem.element"),
        (lambda m: m.add(bar, on=[[0, 1]], EA=fem.per_cell([1, 2])), "2 rows.*1 elements"),
        (lambda m: m.load("u", on=[99], value=[1, 0, 0]), "99"),
        (lambda m: m.load("u", on=[3, 1, 1], value=[1, 0, 0]), "twice"),
        (lambda m: m.load("u", on=[0.5, 1, 1], value=[1, 0, 0]), "allclose"),
        (lambda m: m.fix("u", on=lambda X: X[:, 0] == 0), "one position X"),
        (lambda m: m.add(fem.density(lambda grad_u: np.eye(2) @ grad_u)), r"grad_u \(3, 3\)"),
        (lambda m: m.add(fem.density(lambda u, x: u @ x)), "mean 'X'"),
        (lambda m: m.load("u", on="xmax", value=1), "3 are needed"),
        (lambda m: m.fix("u", on="xmax", to=[1, 2]), "2 value.*3 are needed"),
        (lambda m: m.fix("u", on="xmax", components=[3]), "component.* 3"),
        (lambda m: m.fix("u", on="xmax", to=lambda X: X), r"must take \(X, t\)"),
        (lambda m: m.fix("v", on="xmax"), "no field 'v', only u"),
        (lambda m: m.remove("nothing"), "no entry 'nothing'"),
        (lambda m: m.state(u=np.zeros((5, 3))), r"\(5, 3\).*27 nodes"),
        (lambda m: m.state(np.zeros(4)), "vector"),
        (lambda m: fem.solve(m), "no terms"),
        (lambda m: fem.solve(m, steps=0), "steps="),
        (lambda m: fem.Model(m.mesh, t=1), "cannot be named 't'"),
        (lambda m: fem.Model(m.mesh, u=2.5), "number of components"),
    ],
)
def test_selections_and_values_are_checked(model, call, message):
    with pytest.raises((ValueError, TypeError, KeyError, IndexError), match=message):
        call(model)


def test_a_tangled_cell_is_named():
    with pytest.raises(ValueError, match=r"cell.* 1"):
        points = [(0, 0), (1, 0), (1, 1), (0, 1), (2, 0), (2, 1)]
        fem.Mesh(points, {"quad": [[0, 1, 2, 3], [1, 4, 2, 5]]})


@pytest.mark.parametrize("compiled", [True, False])
def test_a_nan_names_the_term_and_the_element(compiled):
    model = fem.Model(fem.box((6,)), T=1)
    term = fem.density(lambda T, k: np.log(k) * T**2)
    model.add(term, k=fem.per_cell([2, 2, 2, 2, -1, 2]), compiled=compiled)
    for call in (model.assemble, lambda: fem.solve(model)):
        with pytest.raises(
            fem.NotFiniteError, match=r"<lambda>.*line \d+.*NaN.*element 4 \(nodes \[4, 5\]"
        ):
            call()


def test_an_undefined_derivative_is_not_a_zero():
    model = fem.Model(fem.box((2, 2)), T=1)
    model.add(fem.density(lambda grad_T: np.sqrt(grad_T @ grad_T)))
    with pytest.raises(fem.NotFiniteError, match="forces or a stiffness"):
        model.assemble()


@pytest.mark.parametrize(
    "on, components, message",
    [
        (
            None,
            None,
            "along x, translation of u along y, .*along z, .*about x, .*about y, .*about z",
        ),
        ("xmin", [0, 1], r"resists translation of u along z\."),
        (lambda X: X[0] + X[1] == 2, None, r"resists rotation about z\."),
        (lambda X: X[0] == X[1] == X[2], None, r"direction \[0.577, 0.577, 0.577\]"),
    ],
)
@pytest.mark.parametrize("solver", [None, "jacobi"])
def test_the_free_rigid_motion_is_named(model, on, components, message, solver):
    model.add(neo_hooke, **RUBBER)
    for side, sign in ("xmin", -1), ("xmax", 1):
        model.add(traction, on=side, force=[sign * 0.1, 0, 0])
    if on:
        model.fix("u", on=on, components=components)
    with pytest.raises(fem.SupportError, match=message):
        fem.solve(model, solver=solver)


def test_a_loose_body_and_a_floating_potential_are_named():
    model = fem.Model(fem.Mesh([[0], [1], [2], [3]], {"line": [[0, 1], [2, 3]]}), T=1)
    model.add(conduction, k=1)
    model.fix("T", on=[0])
    with pytest.raises(fem.SupportError, match=r"body with T at node 2.*constant added to T"):
        fem.solve(model)


def test_a_mechanism_is_located():
    model = fem.Model(fem.box((2,), size=2), u=1, v=2)
    model.add(fem.element(lambda v: (v[1, 0] - v[0, 0]) ** 2))
    model.fix("v", on="boundary")
    with pytest.raises(fem.SupportError, match=r"singular.*v\[1\] at node 1"):
        fem.solve(model)


def test_conflicting_supports_name_the_nodes():
    model = block()
    model.fix("u", on="ymin", to=[0, 1, 0])
    with pytest.raises(fem.SupportError, match=r"'xmin'.*'ymin'.*nodes 0, 1, 2"):
        fem.solve(model)


def test_a_load_on_a_node_without_unknowns_is_not_lost():
    model = fem.Model(fem.box((2,)), T=1)
    model.add(conduction, on=lambda X: X[0] < 0.6, k=1)
    model.load("T", on=[1, 2], value=1)
    with pytest.raises(ValueError, match="lost at the nodes 2"):
        model.assemble()


def test_a_state_of_another_mesh_is_refused():
    with pytest.raises(ValueError, match="another mesh"):
        block(3).assemble(block(2).state())


def test_derive_asks_when_an_array_could_be_a_field_or_a_parameter():
    term = fem.element(lambda u, weights: weights @ u[:, 0] ** 2)
    values = {"u": np.ones((2, 3)), "weights": [1, 2]}
    with pytest.raises(fem.TermError, match=r"fields=\['u'\]"):
        term.derive(**values)
    assert term.derive(**values, fields=["u"])[2].shape == (6, 6)
