"""Formulas as text: published results, mpmath, traces, and bad input."""

import math
import re

import mpmath as mp
import numpy as np
import pytest

import fado
from fado import AD, FormulaError, ForwardAD, ReverseAD
from fado.formulas.language import FUNCTIONS

approx = pytest.approx

PUBLISHED = [
    (
        {"x": 1, "y": 2},
        ["x**2 + y**2", "exp(x + y)", "tan(x + y) * sqrt(y)"],
        [5, 20.085536923187668, -0.20159125448504428],
        [[2, 4], [20.08553692, 20.08553692], [1.4429497, 1.39255189]],
        "forward",
    ),
    (
        {"x": 1, "y": 2, "z": 3},
        "tan(x) + exp(y) + sqrt(z)",
        [10.67851463115443],
        [[3.42551882, 7.3890561, 0.28867513]],
        "reverse",
    ),
    ({"x": 1}, "sin(x) + cos(x)", [1.3817732906760363], [[-0.30116868]], "forward"),
    (
        {"x": 1},
        ["sin(x)", "cos(x)", "exp(sqrt(tan(x)))"],
        [0.8414709848078965, 0.5403023058681398, 3.4832348880897035],
        [[0.54030231], [-0.84147098], [4.78055107]],
        "forward",
    ),
]


@pytest.mark.parametrize(("point", "formulas", "values", "slopes", "default"), PUBLISHED)
def test_published_results_in_every_mode(point, formulas, values, slopes, default, capsys):
    made = [AD(point, formulas, mode) for mode in (None, "f", "forward", "r", "reverse")]
    made += [ForwardAD(point, formulas), ReverseAD(var_dict=point, func_list=formulas)]
    modes = [default, "forward", "forward", "reverse", "reverse", "forward", "reverse"]
    for ad, mode in zip(made, modes):
        assert ad.mode == mode and ad.var_dict == point
        assert ad.func_list == ([formulas] if isinstance(formulas, str) else formulas)
        assert ad.func_evals == approx(values, rel=1e-15)
        assert ad.Dpf == approx(np.array(slopes), abs=5e-9)
        assert type(ad.res) is (ForwardAD if mode == "forward" else ReverseAD)
        ad()
        report = capsys.readouterr().out
        for part in mode.capitalize(), point, ad.func_list, ad.func_evals, np.array(slopes):
            assert str(part) in report


REFERENCES = {
    "abs": abs,
    "log2": lambda x: mp.log(x, 2),
    "logistic": lambda x: 1 / (1 + mp.exp(-x)),
    "pow": mp.power,
    "min": min,
    "max": max,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_against_mpmath(name):
    reference = REFERENCES.get(name) or getattr(mp, name.replace("arc", "a"))
    x = 1.3 if name.endswith("cosh") else 0.6
    binary = name.endswith("tan2") or name in ("hypot", "pow", "min", "max")
    f = (lambda t: reference(t, 2 * t * t)) if binary else reference
    formula = f"{name}(x, 2*x*x)" if binary else f"{name}(x)"
    with mp.workdps(40):
        expected = [float(c) for c in mp.taylor(f, x, 4)]
    for mode in "fr":
        ad = AD({"x": x}, formula, mode)
        assert [*ad.func_evals, ad.Dpf.item()] == approx(expected[:2], rel=1e-13)
    assert ad.taylor(4)[0] == approx(expected, rel=1e-11, abs=1e-14)


@pytest.mark.parametrize(
    ("formula", "value", "slope"),
    [
        ("2*x^2 + 1", 19, 12),
        ("-x^2", -9, -6),
        ("2^x^2", 512, 512 * 6 * math.log(2)),
        ("x^-1", 1 / 3, -1 / 9),
        ("log(x^2, 3)", 2, 2 / (3 * math.log(3))),
        ("log(9, base=x)", 2, -2 / (3 * math.log(3))),
        ("logistic(x, 4, 2, 3)", 2, 2),
        ("logistic(x, x0=3)", 0.5, 0.25),
        ("logistic(-1000*x) + logistic(1000*x)", 1, 0),
        ("  +x *\n pi\t- e ", 3 * math.pi - math.e, math.pi),
        ("1e-1*x + .5 - 2.E+0", -1.2, 0.1),
        ("7", 7, 0),
        ("x", 3, 1),
    ],
)
def test_the_language(formula, value, slope):
    for mode in "fr":
        ad = AD({"x": 3}, formula, mode)
        assert [*ad.func_evals, ad.Dpf.item()] == approx([value, slope])


def test_names_are_whole_words_and_hide_constants():
    ad = AD({"e": 2, "x1": 3, "x10": 5, "gamma": 7, "µ": 1}, "e*x1 + x10*gamma*µ + 1e1")
    assert ad.func_evals == [51] and ad.Dpf.tolist() == [[3, 2, 7, 5, 35]]


def test_higher_orders():
    ad = AD({"x": 2, "y": 3}, ["x^3*y", "x*y^2"])
    assert ad.hessian().tolist() == [[[36, 12], [12, 0]], [[0, 6], [6, 4]]]
    assert AD(ad.var_dict, "x^3*y").hessian().tolist() == [[[36, 12], [12, 0]]]
    assert ad.derivative(3)[0].tolist() == [[[18, 12], [12, 0]], [[12, 0], [0, 0]]]
    assert ad.derivative(0).tolist() == ad.func_evals and ad.derivative(1) == approx(ad.Dpf)
    assert ad.taylor(3, "x").tolist() == [[24, 36, 18, 3], [18, 9, 0, 0]]
    assert ad.taylor(2, [1, -1]).tolist() == [[24, 28, 6], [18, -3, -4]]
    assert AD({"x": 0.5}, "exp(2*x)").derivative(30).item() == approx(2**30 * math.e)


def test_formulas_move_to_other_points_and_compile():
    ad = AD({"x": 2, "y": 3}, "x^3*y")
    assert ad.at(y=1).Dpf.tolist() == [[12, 8]] and ad.Dpf.tolist() == [[36, 8]]
    many = fado.jit(fado.jacobian(ad.function), batch=True)(np.array([[2.0, 3], [1, 1]]))
    assert many.tolist() == [[[36, 8]], [[3, 1]]]


def test_the_trace_of_the_textbook_example():
    x, y = 0.3, 0.7
    ad = AD({"x": x, "y": y}, "exp(sin(3*x) + cos(4*y))")
    forward, reverse = ad.trace("forward"), ad.trace()
    assert [(row.name, row.operation) for row in forward.rows] == [
        ("v_1", "x"),
        ("v0", "y"),
        ("v1", "3 * v_1"),
        ("v2", "4 * v0"),
        ("v3", "sin(v1)"),
        ("v4", "cos(v2)"),
        ("v5", "v3 + v4"),
        ("v6", "exp(v5)"),
    ]
    s, c = math.sin(3 * x), math.cos(4 * y)
    ds, dc, f = math.cos(3 * x), -math.sin(4 * y), math.exp(s + c)
    assert [row.value for row in reverse.rows] == approx([x, y, 3 * x, 4 * y, s, c, s + c, f])
    tangents = [1, 0, 3, 0, 3 * ds, 0, 3 * ds, 3 * ds * f]
    assert [row.derivatives[0] for row in forward.rows] == approx(tangents)
    assert [row.derivatives[0] for row in ad.trace("f", {"x": 1}).rows] == approx(tangents)
    adjoints = [3 * ds * f, 4 * dc * f, ds * f, dc * f, f, f, f, 1]
    assert [row.derivatives[0] for row in reverse.rows] == approx(adjoints)
    assert len(str(reverse).splitlines()) == 9 and "df1/dv" in str(reverse)
    edges = re.findall(r"(\w+) -> (\w+);", ad.dot())
    assert len(edges) == 7 and ("v4", "v5") in edges and ad.dot().startswith("digraph")


def test_a_trace_shares_steps_and_shows_every_result():
    ad = AD({"x": 2, "unused": 1}, ["x*x", "x*x + 1", "x", "5"])
    rows = ad.trace("reverse").rows
    assert [row.outputs for row in rows] == [("f3",), (), ("f1",), ("f2",), ("f4",)]
    assert [row.derivatives for row in rows[:3]] == [(4, 4, 1, 0), (0, 0, 0, 0), (1, 1, 0, 0)]
    assert ad.trace("r", [1, 10, 100, 0]).rows[0].derivatives == (144,)


def test_a_long_sum_needs_no_recursion():
    n = 3000
    ad = AD({"x": 1, "y": 2}, " ".join(f"{'+-'[k % 2]} {k}e-0*x*-y" for k in range(n)))
    assert ad.func_evals == [n] and ad.Dpf.tolist() == [[n, n / 2]]


BAD = [
    ("x + z", "unknown name 'z'"),
    ("sine(x)", "did you mean sin"),
    ("x(2)", r"x\*\("),
    ("sin", "needs brackets"),
    ("sin(x, 2)", "too many"),
    ("log()", "missing"),
    ("log(x, base=2, base=3)", "twice"),
    ("", "nothing"),
    ("x^2 + * 3", "syntax error, at character 7"),
    ("x +", "syntax error"),
    ("(x + 1", "never closed"),
    ("2x", "missing, at character 2"),
    ("(x + 1)(x)", "missing"),
    ("0,5*x", "decimals take a point"),
    ("x # + 1", "'#' is not allowed"),
    ("x // 2", "only numbers"),
    ("x = 2", "syntax error"),
    ("x + 1j", "missing"),
    ("x + ...", "not allowed"),
    ("True + x", "keyword"),
    ("x.real", "not allowed"),
    ("x[0]", "not allowed"),
    ("open('f')", "not allowed"),
    ("exit()", "unknown function"),
    ("sin(*x)", "only numbers"),
    ("sin(**x)", "only numbers"),
    ("(lambda: x)()", "keyword"),
    ("x\0", "not allowed"),
    ("9**9**9", "range of floats"),
    ("x / 9^9^9^9", "range of floats"),
    ("1e999*x", "range of floats"),
    ("9" * 400, "range of floats"),
    ("9" * 5000, "digits"),
    ("exp(1000*x)", "range of floats"),
    ("log(-x)", r"log\(-1\) is outside"),
    ("log(x - 1)", r"log\(0\) is infinite"),
    ("log(2, x)", "infinite"),
    ("log(2, x - 1)", "outside"),
    ("1/(1/(x - 1))", "1 / 0 is infinite"),
    ("(-x)^0.5", r"\(-1\) \^ 0.5 is outside"),
    ("asin(2*x)", "outside"),
    ("sqrt(x - 1)", r"sqrt\(0\) has no finite derivative"),
    ("0*acos(x)", r"acos\(1\) has no finite derivative"),
    ("(-2)^x", "no finite derivative"),
    ("(" * 5000 + "x" + ")" * 5000, "nested"),
    ("sin(" * 101 + "x" + ")" * 101, "nested"),
    ("-" * 50_000 + "x", "nested"),
    ("x^" * 20_000 + "x", "nested"),
    ("x*" * 20_000 + "x", "nested"),
    ("x+" * 600_000 + "x", "characters"),
]


@pytest.mark.parametrize(("formula", "words"), BAD, ids=[repr(text[:20]) for text, _ in BAD])
def test_a_bad_formula_is_explained(formula, words):
    for mode in "fr":
        with pytest.raises(FormulaError, match=words) as caught:
            AD({"x": 1}, formula, mode)
        assert len(str(caught.value)) < 500


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        (([1], "x"), TypeError, "dict"),
        (({"x": 1}, 3), TypeError, "text"),
        (({"x": 1}, [np.sin]), TypeError, "text"),
        (({"x": "1"}, "x"), TypeError, "real number"),
        (({"x": math.nan}, "x"), FormulaError, "finite"),
        (({"x": 10**400}, "x"), FormulaError, "finite"),
        (({"lambda": 1}, "1"), FormulaError, "keyword"),
        (({"a b": 1}, "1"), FormulaError, "cannot name"),
        (({}, "1"), ValueError, "at least one"),
        (({"x": 1}, []), ValueError, "at least one"),
        (({"x": 1}, "x", "sideways"), ValueError, "mode"),
    ],
)
def test_bad_arguments_are_explained(arguments, error, words):
    with pytest.raises(error, match=words):
        AD(*arguments)


def test_a_higher_derivative_that_does_not_exist():
    ad = AD({"x": 0}, "x^1.5")
    assert ad.Dpf.item() == 0
    with pytest.raises(FormulaError, match="order 2"):
        ad.hessian()
