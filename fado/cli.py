"""The `fado` command."""

import argparse
import json
import math
import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fado.formulas import AD, FormulaError, costs
from fado.formulas.language import FUNCTIONS
from fado.formulas.parsing import constant, parse
from fado.formulas.program import number
from fado.formulas.traces import table
from fado.leibnitz import Taylor, derive

Options = argparse.Namespace

_TAKE_FORMULAS = ("--expr", "--x")  # whose values may begin with a minus sign
_PAIRS: dict[str, Any] = {"action": "extend", "nargs": "+", "default": [], "metavar": "NAME=VALUE"}
_LANGUAGE = (
    "Formulas have + - * / ^, brackets, pi, e, and the functions "
    f"{', '.join(sorted(FUNCTIONS))}. The exit code is 1 for an error or a failed check, and 2 for "
    "wrong usage."
)


class Answer(NamedTuple):
    facts: dict[str, Any]  # for --json
    text: str
    passed: bool = True


def _assignments(items: list[str]) -> dict[str, float]:
    values = {}
    for item in items:
        name, equals, text = (part.strip() for part in item.partition("="))
        if not equals:
            raise FormulaError(f"expected NAME=VALUE, not {item!r}")
        if name in values:
            raise FormulaError(f"{name} is given twice")
        values[name] = constant(text)
    return values


def _point(options: Options) -> dict[str, float]:
    point = _assignments([f"x={options.x}"] * (options.x is not None) + options.at)
    if not point:
        raise FormulaError("give the point, with --x VALUE or --at NAME=VALUE ...")
    return point


def _along_one(options: Options) -> tuple[dict[str, Any], Callable[[Any], Any], Any]:
    """The facts that `derivative` and `taylor` share, and the formula in the chosen variable."""
    point = _point(options)
    name = options.wrt or ("x" if "x" in point or len(point) > 1 else next(iter(point)))
    if name not in point:
        raise FormulaError(f"{name} has no value; choose one of {list(point)} with --wrt")
    if len(options.expr) > 1:
        raise FormulaError(f"{options.command} takes one --expr; jacobian takes several")
    program, x = parse(options.expr, list(point)), np.array([*point.values()])
    (value,) = program.results(program.checked(x))
    facts = {"expr": options.expr[0], "at": point, "wrt": name, "order": options.order}
    f = lambda t: program([t if key == name else held for key, held in point.items()])[0]
    finite = lambda compute: program.finite(x, compute, options.order, [list(point).index(name)])
    return facts | {"value": float(value)}, f, finite


def _derivative(options: Options) -> Answer:
    facts, f, finite = _along_one(options)
    name, n = facts["wrt"], options.order
    slope = float(finite(lambda: derive(n, f, facts["at"][name]))) + 0.0
    label = f"df/d{name}" if n == 1 else f"d^{n}f/d{name}^{n}"
    text = f"f = {number(facts['value'])}\n{label} = {number(slope)}"
    return Answer(facts | {"derivative": slope}, text)


def _taylor(options: Options) -> Answer:
    facts, f, finite = _along_one(options)
    name, centre = facts["wrt"], facts["at"][facts["wrt"]]
    coefficients = (finite(lambda: Taylor(f, centre, options.order).coefficients) + 0.0).tolist()
    offset = f"({name} {'-' if centre > 0 else '+'} {number(abs(centre))})" if centre else name
    rows = [(str(k), number(c)) for k, c in enumerate(coefficients)]
    text = table([("k", f"coefficient of {offset}^k"), *rows])
    return Answer(facts | {"coefficients": coefficients}, text)


def _given(ad: AD) -> dict[str, Any]:
    return {"expr": ad.func_list, "at": ad.var_dict, "mode": ad.mode}


def _jacobian(options: Options) -> Answer:
    ad = AD(_point(options), options.expr, options.mode)
    names = list(ad.var_dict)
    facts = _given(ad) | {"values": ad.func_evals, "jacobian": ad.Dpf.tolist()}
    rows = [(f, y, *slopes) for f, y, slopes in zip(ad.func_list, ad.func_evals, ad.Dpf)]
    text = table([(f"{ad.mode} mode", "value", *[f"d/d{name}" for name in names]), *rows])
    if options.hessian:
        matrices = ad.hessian()
        facts["hessian"] = matrices.tolist()
        for formula, matrix in zip(ad.func_list, matrices):
            rows = [(name, *row) for name, row in zip(names, matrix)]
            text += "\n\n" + table([(f"Hessian of {formula}", *names), *rows])
    return Answer(facts, text)


def _trace(options: Options) -> Answer:
    ad = AD(_point(options), options.expr, options.mode)
    trace = ad.trace(seed=_assignments(options.seed) if options.seed else None)
    facts = _given(ad) | {"columns": trace.columns, "rows": [row._asdict() for row in trace.rows]}
    if options.dot:
        return Answer(facts | {"dot": trace.dot()}, trace.dot())
    return Answer(facts, str(trace))


def _costs(options: Options) -> Answer:
    found = costs(options.n_inputs, options.n_outputs)
    passes = lambda n: f"{n:,} pass{'es' * (n > 1)}"
    verdict = f"{found.mode} mode needs fewer"
    if found.forward == found.reverse:
        verdict = "a tie; forward mode needs no tape"
    text = (
        f"forward mode: {passes(found.forward)}, one for each input\n"
        f"reverse mode: {passes(found.reverse)}, one for each output\n{verdict}"
    )
    given = {"n_inputs": options.n_inputs, "n_outputs": options.n_outputs}
    return Answer(given | found._asdict(), text)


def _verify(options: Options) -> Answer:
    from fado.formulas.verification import SUITE, verify  # which loads the compiler

    if not options.expr and (options.at or options.x is not None):
        raise FormulaError("a point needs a formula: give --expr")
    checks, rows = [], []
    for point, formulas in [(_point(options), options.expr)] if options.expr else SUITE:
        for i, check in enumerate(verify(point, formulas)):
            error = check.error if math.isfinite(check.error) else None
            outcome = {"error": error, "passed": check.passed}
            checks.append({"expr": formulas, "at": point} | check._asdict() | outcome)
            verdict, title = "ok" if check.passed else "FAILED", "" if i else "; ".join(formulas)
            rows.append((verdict, check.method, f"{check.error:.1e}", title))
    count = sum(bool(check["passed"]) for check in checks)
    text = table([("", "method", "off forward mode by", "formulas"), *rows])
    text += f"\n{count} of {len(checks)} checks passed"
    return Answer({"checks": checks, "passed": count == len(checks)}, text, count == len(checks))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fado", description="Exact derivatives of formulas.", epilog=_LANGUAGE
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(run: Callable[[Options], Answer], summary: str, example: str) -> Any:
        name = run.__name__.lstrip("_")
        sub = commands.add_parser(
            name,
            help=summary,
            description=f"Prints {summary}. Example: fado {name} {example}",
            epilog=None if run is _costs else _LANGUAGE,
        )
        sub.set_defaults(run=run)
        add = sub.add_argument
        if run is not _costs:
            several = "" if run in (_derivative, _taylor) else "; repeat it for several"
            needed = run is not _verify
            add("--expr", action="append", required=needed, help=f"a formula{several}")
            add("--x", metavar="VALUE", help="the value of x, such as 0.8 or pi/4")
            add("--at", **_PAIRS, help="the values of any variables")
        if run in (_derivative, _taylor):
            order = 1 if run is _derivative else 5
            add("--order", type=int, default=order, metavar="N", help=f"{order} by default")
            add("--wrt", metavar="NAME", help="the variable: by default x, or the only one")
        if run in (_jacobian, _trace):
            modes = ("forward", "f", "reverse", "r")
            add("--mode", choices=modes, help="by default, the one with fewer passes")
        add("--json", action="store_true", help="print JSON")
        return add

    command(_derivative, "a formula's value and derivative", '--expr "sin(x)*exp(x)" --x 0.8')
    command(_taylor, "a formula's Taylor coefficients", '--expr "tan(x)" --x 0 --order 7')
    add = command(_jacobian, "the Jacobian of formulas", '--expr "x*y" --expr "x^2" --at x=1 y=2')
    add("--hessian", action="store_true", help="print second derivatives too")
    add = command(_trace, "each step with its derivatives", '--expr "sin(x*y)" --at x=1 y=2')
    add("--seed", **_PAIRS, help="one pass only: weights of variables, or in reverse of f1, f2...")
    add("--dot", action="store_true", help="print a graph for Graphviz")
    add = command(_costs, "the passes that each mode needs", "--n-inputs 1000 --n-outputs 1")
    add("--n-inputs", type=int, required=True, metavar="N", help="the function's inputs")
    add("--n-outputs", type=int, required=True, metavar="M", help="the function's outputs")
    command(
        _verify,
        "a comparison of forward, reverse, series, compiled and finite-difference derivatives, "
        "of your formulas or a built-in set",
        '--expr "x^x" --x 2',
    )
    return parser


def _joined(arguments: list[str]) -> list[str]:
    """With `--expr -x^2` as one word, or argparse would take the formula for an option."""
    joined: list[str] = []
    for word in arguments:
        if joined and joined[-1] in _TAKE_FORMULAS and not word.startswith("--"):
            word = f"{joined.pop()}={word}"
        joined.append(word)
    return joined


def main(arguments: list[str] | None = None) -> int:
    options = _parser().parse_args(_joined(sys.argv[1:] if arguments is None else arguments))
    try:
        answer = options.run(options)
    except ValueError as error:
        print(f"fado: {error}", file=sys.stderr)
        if options.json:
            print(json.dumps({"error": str(error)}))
        return 1
    text = json.dumps(answer.facts, allow_nan=False) if options.json else answer.text
    encoding = sys.stdout.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except BrokenPipeError:  # as under `| head`; Python would flush again as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0 if answer.passed else 1
