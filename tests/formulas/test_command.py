"""The `fado` command."""

import json
import math
import subprocess
import sys

import numpy as np
import pytest

from fado.cli import main
from fado.formulas.language import FUNCTIONS
from fado.formulas.verification import SUITE
from fado.rules import ELEMENTWISE

approx = pytest.approx


@pytest.fixture
def ask(capsys):
    """Runs a command as text and as JSON, and returns both."""

    def run(line, code=0):
        assert main(line.split()) == code
        text = capsys.readouterr()
        assert main([*line.split(), "--json"]) == code
        return text.out + text.err, json.loads(capsys.readouterr().out)

    return run


def test_derivative(ask):
    text, facts = ask("derivative --expr sin(x)*exp(x) --x 0.8")
    assert facts["value"] == approx(math.sin(0.8) * math.exp(0.8))
    assert facts["derivative"] == approx((math.sin(0.8) + math.cos(0.8)) * math.exp(0.8))
    assert repr(facts["derivative"]) in text
    fourth = ask("derivative --expr sin(x)*exp(x) --x 0.8 --order 4")[1]
    assert fourth["derivative"] == approx(-4 * facts["value"])
    assert ask("derivative --expr exp(x) --x 0 --order 200")[1]["derivative"] == approx(1)


def test_minus_signs_parameters_and_other_names(ask):
    assert ask("derivative --expr -x^n --x -2e0 --at n=3")[1]["derivative"] == -12
    assert ask("derivative --expr sin(t) --at t=pi/3")[1]["derivative"] == approx(0.5)
    assert ask("derivative --expr a*b^2 --at a=2 b=3 --wrt b")[1]["derivative"] == 12
    assert ask("derivative --expr 5 --x 1 --order 2")[1]["derivative"] == 0


def test_taylor(ask):
    text, facts = ask("taylor --expr tan(x) --x 0 --order 7")
    assert facts["coefficients"] == approx([0, 1, 0, 1 / 3, 0, 2 / 15, 0, 17 / 315])
    assert len(text.splitlines()) == 9


@pytest.mark.parametrize("mode", ["f", "reverse"])
def test_jacobian_and_trace(ask, mode):
    given = f"--expr x*y --expr x^2 --at x=1 y=2 --mode {mode}"
    facts = ask(f"jacobian {given} --hessian")[1]
    assert facts["values"] == [2, 1] and facts["jacobian"] == [[2, 1], [2, 0]]
    assert facts["hessian"] == [[[0, 1], [1, 0]], [[2, 0], [0, 0]]]
    text, facts = ask(f"trace {given}")
    assert facts["rows"][2]["derivatives"] == ([2, 1] if mode == "f" else [1, 0])
    assert "v_1 * v0" in text and ask(f"trace {given} --dot")[0].startswith("digraph")


def test_a_seeded_trace(ask):
    facts = ask("trace --expr x*y --at x=1 y=2 --mode f --seed x=1 y=10")[1]
    assert facts["rows"][-1]["derivatives"] == [12]


def test_costs(ask):
    text, facts = ask("costs --n-inputs 1000000 --n-outputs 1")
    assert (facts["forward"], facts["reverse"], facts["mode"]) == (1_000_000, 1, "reverse")
    assert "1,000,000 passes" in text


def test_verify_covers_the_language_and_passes(capsys):
    text = " ".join(formula for _, formulas in SUITE for formula in formulas)
    assert [name for name in FUNCTIONS if name.replace("arc", "a") + "(" not in text] == []
    assert main(["verify", "--json"]) == 0
    checks = json.loads(capsys.readouterr().out)["checks"]
    assert {check["method"] for check in checks} == {"reverse", "series", "compiled", "differences"}


@pytest.mark.parametrize(
    "case",
    [
        "log(x) --x 1e-9",
        "sin(x) --x 1e5",
        "exp(x) --x 1e-12",
        "exp(x) --x 300",
        "cos(x) --x 0",
        "x^3 --x 0",
        "sin(x)^2+cos(x)^2 --x 0.7",
        "1e9+x^2 --x 1",
        "sin(1000*x) --x 1",
        "asin(x) --x 0.9999",
        "tanh(x) --x 30",
    ],
)
def test_verify_raises_no_false_alarm(case):
    assert main(f"verify --expr {case}".split()) == 0


def test_verify_fails_at_a_kink_and_for_a_wrong_rule(ask, monkeypatch):
    assert "FAILED  differences" in ask("verify --expr abs(x) --x 0", code=1)[0]
    monkeypatch.setattr(ELEMENTWISE["sin"], "partials", [lambda out, x: 1.0001 * np.cos(x)])
    monkeypatch.setattr("fado.formulas.verification.jit", lambda f: f)  # keep it out of the cache
    assert not ask("verify --expr sin(x) --x 0.3", code=1)[1]["passed"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("derivative --expr log(x) --x -1", "domain"),
        ("derivative --expr x*y --x 1", "unknown name 'y'"),
        ("derivative --expr x", "--x VALUE"),
        ("derivative --expr x --x nan", "unknown name"),
        ("derivative --expr x --x 0,8", "decimals"),
        ("derivative --expr x --x 1 --order -1", "order"),
        ("derivative --expr x --x 1 --order 1000000000", "order"),
        ("derivative --expr 1/x --x 1 --order 400", "order 400"),
        ("derivative --expr a*b --at a=1 b=2", "--wrt"),
        ("taylor --expr sqrt(x) --x 0", "no finite"),
        ("jacobian --expr x --at x", "NAME=VALUE"),
        ("jacobian --expr x --x 1 --at x=2", "twice"),
        ("trace --expr x --x 1 --seed y=1", "none of"),
        ("costs --n-inputs 0 --n-outputs 1", "at least one"),
        ("verify --x 1", "--expr"),
    ],
)
def test_errors_exit_with_one_line(ask, line, words):
    text, facts = ask(line, code=1)
    assert words in facts["error"] and text == f"fado: {facts['error']}\n"


@pytest.mark.parametrize("command", ["derivative", "taylor", "jacobian", "trace", "costs"])
def test_help_and_wrong_usage(command, capsys):
    for arguments, code in ([command, "--help"], 0), ([command], 2):
        with pytest.raises(SystemExit) as stop:
            main(arguments)
        assert stop.value.code == code
    assert f"fado {command} --" in " ".join(capsys.readouterr().out.split())


def test_as_a_module():
    command = [sys.executable, "-m", "fado", "derivative", "--expr", "1/x", "--x"]
    assert "-0.25" in subprocess.run([*command, "2"], capture_output=True, text=True).stdout
    assert subprocess.run([*command, "0"], capture_output=True).returncode == 1
