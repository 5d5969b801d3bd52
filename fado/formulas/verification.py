"""A formula's derivatives in every way that fado has, against each other and finite differences."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fado.compiled import NotCompiledWarning, jit
from fado.formulas.ad import AD
from fado.formulas.language import FormulaError
from fado.formulas.program import Program
from fado.formulas.traces import Trace
from fado.transforms.gradients import jacobian

# Between them, these use every function and operator of the language.
SUITE: list[tuple[dict[str, float], list[str]]] = [
    ({"x": 0.8}, ["sin(x)*exp(x)", "x^x", "logistic(x, 2, 3, 0.5)", "log(x, 3)"]),
    ({"x": 0.3, "y": -1.2}, ["exp(sin(3*x) + cos(4*y))", "tan(x + y)*sqrt(abs(y))", "-x/y"]),
    ({"x": 0.4, "y": 1.7}, ["asin(x)*acos(x/y)", "atan(y) - atan2(x, y)", "log(x, y)"]),
    ({"x": 0.4, "y": 1.7}, ["sinh(x)*cosh(y)", "tanh(x*y)", "asinh(x) + acosh(y)*atanh(x)"]),
    ({"x": 0.6, "y": 2.5}, ["erf(x)*erfc(y) + gamma(y)", "cbrt(y)*expm1(x) + log1p(x*y)"]),
    ({"x": 1.5, "y": 0.5, "z": 3.0}, ["max(x, y)*min(y, z) + hypot(x, z) + pow(z, y)"]),
    ({"x": 1.5, "y": 0.5, "z": 3.0}, ["log2(x)*log10(z)*ln(y)", "(1 - x)^2 + 100*(y - x^2)^2"]),
]

EXACT, APPROXIMATE = 1e-10, 1e-6  # relative tolerances
_EPSILON = np.finfo(float).eps


class Check(NamedTuple):
    """How far one method's Jacobian is from forward mode's, in its worst row."""

    method: str
    error: float
    tolerance: float

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance


def verify(var_dict: dict[str, float], func_list: list[str]) -> Iterator[Check]:
    ad = AD(var_dict, func_list, "forward")
    program, x = ad.function, np.array([*var_dict.values()], float)

    def check(method: str, other: Any, tolerance: float, noise: Any) -> Check:
        scale = np.abs(ad.Dpf).max(1, keepdims=True) + noise / tolerance
        error = np.abs(other - ad.Dpf) / np.maximum(scale, np.finfo(float).tiny)
        return Check(
            method, float(np.nan_to_num(error, nan=np.inf, posinf=np.inf).max()), tolerance
        )

    # Where terms cancel, the methods may differ by the rounding of those terms.
    values, slopes = _magnitudes(program, x)
    rounding = 16 * _EPSILON * slopes
    yield check("reverse", AD(var_dict, func_list, "reverse").Dpf, EXACT, rounding)
    series = np.array([ad.taylor(1, name)[:, 1] for name in var_dict]).T
    yield check("series", series, EXACT, rounding)
    with warnings.catch_warnings():
        warnings.simplefilter("error", NotCompiledWarning)
        try:
            yield check("compiled", jit(jacobian(program))(x), EXACT, rounding)
        except NotCompiledWarning as warning:
            raise FormulaError(f"the formulas cannot be compiled: {warning}") from None
    estimates, noise = zip(*[_differences(program, x, i, values) for i in range(len(x))])
    yield check("differences", np.array(estimates).T, APPROXIMATE, np.array(noise).T)


def _magnitudes(program: Program, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each formula, the size of the terms whose rounding reaches it, and its derivatives."""
    backward, forward = (Trace(program, x, mode).rows for mode in ("reverse", "forward"))
    adjoints, tangents = (np.abs([row.derivatives for row in rows]) for rows in (backward, forward))
    return adjoints.T @ np.abs([row.value for row in backward]), adjoints.T @ tangents


def _differences(
    f: Callable[[Any], Any], x: np.ndarray, i: int, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Central differences of fourth order, and their rounding, at the step that settles best."""
    scales = sorted({abs(x[i]) or 1.0, 1.0})
    steps = np.concatenate([scale * 0.5 ** np.arange(3.0, 36) for scale in scales])
    direction = np.eye(1, len(x), i)[0]
    with np.errstate(all="ignore"):
        central = [(f(x + h * direction) - f(x - h * direction)) / (2 * h) for h in steps]
        estimates = (4 * np.array(central[1:]) - central[:-1]) / 3
        noise = 8 * _EPSILON * sizes / steps[1:, None]
        changes = np.abs(np.diff(estimates, axis=0))
        doubts = np.maximum(changes[1:], changes[:-1]) + noise[1:-1]
        doubts[doubts > 1e-3 * np.abs(estimates[1:-1]) + 4 * noise[1:-1]] *= 1e30
    best = np.nan_to_num(doubts, nan=np.inf).argmin(0) + 1, np.arange(len(sizes))
    return estimates[best], noise[best]
