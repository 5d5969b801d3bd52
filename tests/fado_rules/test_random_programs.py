"""Seeded random programs with branches, loops and assignment, in every mode against mpmath."""

import importlib.util
import random
import types

import mpmath
import numpy as np
import pytest
from support.modes import check_compiled, check_nested, exact_derivatives

import fado

pytestmark = pytest.mark.filterwarnings("error::fado.NotCompiledWarning")

MPMATH = types.SimpleNamespace(
    array=lambda items: np.array(items, object),
    **{name: getattr(mpmath, name) for name in ("sin", "exp", "log", "sqrt", "tanh")},
)
# Each keeps numbers of about 1 near that size, and has no singular point.
EXPRESSIONS = [
    "({e} + {e}) / 2",
    "({e} - 0.7 * {e})",
    "np.tanh({e} * {e})",
    "{e} / (1.5 + np.sin({e}))",
    "np.exp(-(({e}) ** 2))",
    "np.log(1.2 + ({e}) ** 2)",
    "(1.1 + np.sin({e})) ** np.sin({e})",
    "max({e}, {e} + 0.1)",
    "({e} if {c} else {e})",
    "np.sin(v @ v)",
]
CONDITIONS = [
    "{e} > 0.31",
    "{e} < {e} - 0.123",
    "not ({e} > 0.53)",
    "({c} and {c})",
    "({c} or {c})",
]
PLACES = ["a", "b", "v[0]", "v[1]", "w[0]"]


class Writer(random.Random):
    def fill(self, template, depth):
        while "{e}" in template:
            template = template.replace("{e}", self.expression(depth - 1), 1)
        while "{c}" in template:
            template = template.replace("{c}", self.condition(depth - 1), 1)
        return template

    def expression(self, depth):
        if depth <= 0 or self.random() < 0.2:
            return self.choice([*PLACES, "t"])
        return self.fill(self.choice(EXPRESSIONS), depth)

    def condition(self, depth):
        return self.fill(self.choice(CONDITIONS[: 5 if depth > 1 else 3]), min(depth, 2))

    def block(self, depth, looping=False):
        return [f"    {line}" for _ in range(2) for line in self.statement(depth, looping)]

    def statement(self, depth, looping):
        kind, test = self.randrange(8 if depth else 3), self.condition(2)
        if kind < 2:
            assignment = self.choice(["{} = {}", "{} += 0.3 * np.sin({})"])
            return [assignment.format(self.choice(PLACES), self.expression(2))]
        if kind == 2:
            jump = self.choice(
                [f"return {self.expression(1)}", *["break", "continue"] * 2 * looping]
            )
            return [f"if {test}:", f"    v *= np.tanh({self.expression(1)})", f"    {jump}"]
        if kind < 5:
            sides = self.block(depth - 1, looping), self.block(depth - 1, looping)
            return [f"if {test}:", *sides[0], "else:", *sides[1]]
        if kind == 5:
            guarded = self.choice(PLACES)
            return [f"if {guarded} > 0.2:", f"    b = np.sqrt({guarded} - 0.1)"]
        body = self.block(depth - 1, True)
        if kind == 6:
            return ["for _ in range(6):", *body, "else:", f"    a = {self.expression(1)}"]
        clock = f"s{depth}"
        step = f"    {clock} += 0.6 + np.tanh(a) ** 2"
        return [f"{clock} = np.sin(b)", f"while {clock} < 2.05:", step, *body]

    def program(self):
        start = ["a, b = 0.9 * t, np.sin(3 * t)", "v = np.array([t * t, 0.4 - t])", "w = v[1:]"]
        lines = [f"    {line}" for line in start] + self.block(2) + self.block(1)
        return "\n".join(["def f(t, np):", *lines, "    return a * b + v[0] - v[1]", ""])


SEEDS = [pytest.param(seed, marks=[] if 2 <= seed <= 3 else pytest.mark.slow) for seed in range(16)]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_program(seed, tmp_path):
    path = tmp_path / "program.py"
    path.write_text(Writer(seed).program())
    spec = importlib.util.spec_from_file_location("program", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    program = module.f

    points = np.random.default_rng(seed).uniform(-1.5, 1.5, 16)
    exact = [exact_derivatives(lambda t: program(t, MPMATH), t, 2) for t in points]
    # Some programs iterate chaotically at some points, where no float64 computation is accurate.
    points, exact = zip(*((t, d) for t, d in zip(points, exact) if abs(d[2]) < 1e5))
    f = lambda t: program(t, np)
    slope = fado.grad(f)
    got = fado.jit(lambda t: (f(t), slope(t), fado.derive(slope)(t)), batch=True)(list(points))
    np.testing.assert_allclose(np.transpose(got), exact, 1e-8, 1e-10)
    check_nested(fado.adapt(f), points[0], exact[0])
    check_compiled(f, float(points[0]), exact[0][:2])
