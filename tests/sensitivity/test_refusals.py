"""A derivative that is not covered is an error, and never zero."""

import numpy as np
import pytest

import fado
import fem


@fem.density
def rod(grad_u, E):
    return E * grad_u @ grad_u / 2


def pulled(term=rod, mesh=None, **parameters):
    model = fem.Model(mesh or fem.box(2), u=1)
    model.add(term, **parameters)
    model.fix("u", on="xmin")
    model.load("u", on="xmax", value=1.0)
    return model


def tip(model, **options):
    return fem.solve(model, **options)["u"][-1]


def with_entry(model, method, *args, **options):
    getattr(model, method)("u", *args, **options)
    return model


def changing_term(E):
    factor = [1.0]
    model = pulled(fem.density(lambda grad_u, E: factor[0] * E * np.cosh(grad_u[0])), E=E)
    states = []
    fem.solve(model, steps=2, each_step=states.append)
    factor[0] = 2.0
    fem.solve(model)
    return states[0]["u"][-1]


CASES = {
    "a closure": (lambda E: tip(pulled(fem.density(lambda grad_u: rod(grad_u, E)))), "pass it as"),
    "a default": (
        lambda E: tip(pulled(fem.density(lambda grad_u, E=E: rod(grad_u, E)))),
        "pass it as",
    ),
    "inside an object": (
        lambda E: tip(pulled(fem.density(lambda grad_u, law: rod(grad_u, **law)), law={"E": E})),
        "pass it as",
    ),
    "an output's closure": (
        lambda E: fem.solve(pulled(E=1.0)).integrate(lambda u: E * u),
        "pass it as",
    ),
    "an uncompiled term": (lambda E: tip(pulled(E=E, compiled=False)), "uncompiled"),
    "assemble": (lambda E: pulled(E=E).assemble()[1].sum(), "model.assemble"),
    "derive": (lambda E: rod.derive(X=[[0.0], [1.0]], u=[0, 1.0], E=E)[0], "'E'"),
    "a limit": (lambda x: tip(with_entry(pulled(E=1.0), "bound", upper=x / 4)), "bound"),
    "a periodic mesh": (
        lambda x: tip(with_entry(pulled(mesh=fem.box(2, size=x), E=1.0), "periodic", 1.0)),
        "mesh's points",
    ),
    "a change of order": (lambda x: fem.box(2, size=x).with_order(2).measure(), "with_points"),
    "a path": (lambda E: fem.follow(pulled(E=E), lambda s: s.t > 1)[-1].t, "fem.follow"),
    "a path's start": (
        lambda E: fem.follow(pulled(E=1.0), lambda s: s.t > 2, start=fem.solve(pulled(E=E)))[-1].t,
        "fem.follow",
    ),
    "a term that has changed": (changing_term, "has changed"),
    "an infinite slope": (
        lambda E: fem.solve(pulled(E=E)).integrate(lambda E: np.sqrt(E - 2)),
        "not finite",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_it_raises(name):
    f, message = CASES[name]
    with pytest.raises(fem.NotDifferentiableError, match=message):
        fado.grad(f)(2.0)


def test_the_end_of_a_solve_is_no_input():
    with pytest.raises(fado.ConversionError):
        fado.grad(lambda t: tip(pulled(E=1.0), to=t))(2.0)


def test_an_infinite_slope_that_reaches_no_result_does_no_harm():
    def f(E):
        return fem.solve(pulled(E=fem.per_cell(E))).per_cell(lambda E: np.sqrt(E - 2))[1]

    assert fado.grad(f)([2.0, 3.0]) == pytest.approx([0, 0.5])
