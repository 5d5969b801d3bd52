"""Rules for scipy.special, which is imported only when one of its functions meets a Value."""

import math
from typing import Any

import numpy as np
from scipy import special

from fado.core.primitive import Elementwise
from fado.core.value import HANDLERS
from fado.rules.elementwise import both, equal, less, rule, where

_GAUSS = 2 / math.sqrt(math.pi)

rule(special.erf, lambda out, x: _GAUSS * np.exp(-x * x), regular=True)
rule(special.erfc, lambda out, x: -_GAUSS * np.exp(-x * x), regular=True)
rule(special.erfinv, lambda out, x: np.exp(out * out) / _GAUSS)
rule(special.gamma, lambda out, x: out * polygamma(0.0, x))
rule(special.gammaln, lambda out, x: polygamma(0.0, x))


def _polygamma(order: Any, x: Any) -> Any:
    if isinstance(x, float | np.ndarray):
        return special.polygamma(order, x)[()]
    # A graph's node, for which SciPy exports nothing: shift the argument, then Euler and Maclaurin.
    n, z, factorial = int(order), x + 24.0, math.factorial
    total = (factorial(n - 1) / z**n if n else -np.log(z)) + factorial(n) / 2 / z ** (n + 1)
    for k, bernoulli in list(enumerate(special.bernoulli(16)))[2::2]:
        total += bernoulli * (factorial(k + n - 1) / factorial(k)) / z ** (k + n)
    total += factorial(n) * sum((x + k) ** (-n - 1) for k in range(24))
    return (-1) ** (n + 1) * total * np.where(x > -10.0, 1.0, np.nan)


polygamma: Elementwise = rule(
    "polygamma", None, lambda out, n, x: polygamma(n + 1.0, x), impl=_polygamma
)

jv: Elementwise = rule(special.jv, None, lambda out, v, x: (jv(v - 1.0, x) - jv(v + 1.0, x)) / 2)
yv: Elementwise = rule(special.yv, None, lambda out, v, x: (yv(v - 1.0, x) - yv(v + 1.0, x)) / 2)
iv: Elementwise = rule(special.iv, None, lambda out, v, x: (iv(v - 1.0, x) + iv(v + 1.0, x)) / 2)
kv: Elementwise = rule(special.kv, None, lambda out, v, x: -(kv(v - 1.0, x) + kv(v + 1.0, x)) / 2)


def _expit(x: Any) -> Any:
    negative = less(x, 0.0)
    decay = np.exp(where(negative, x, -x))
    return where(negative, decay, 1.0) / (1.0 + decay)


def _exprel(x: Any) -> Any:
    small = both(less(x, 2.0), less(-2.0, x))
    series = np.polyval([1 / math.factorial(k) for k in range(40, 0, -1)], x)
    return where(small, series, np.expm1(x) / where(small, 1.0, x))


def _xlogy(x: Any, y: Any) -> Any:
    return x * np.log(where(both(x == 0.0, equal(y, 0.0)), 1.0, y))


HANDLERS.update(
    {
        special.psi: lambda x: polygamma(0.0, x),
        special.expit: _expit,
        special.exprel: _exprel,
        special.xlogy: _xlogy,
        special.logit: lambda p: np.log(p) - np.log1p(-p),
        special.log_expit: lambda x: -np.logaddexp(0.0, -x),
        special.ndtr: lambda x: special.erfc(-x / math.sqrt(2)) / 2,
        special.j0: lambda x: jv(0.0, x),
        special.j1: lambda x: jv(1.0, x),
        special.y0: lambda x: yv(0.0, x),
        special.y1: lambda x: yv(1.0, x),
        special.i0: lambda x: iv(0.0, x),
        special.i1: lambda x: iv(1.0, x),
        special.k0: lambda x: kv(0.0, x),
        special.k1: lambda x: kv(1.0, x),
        special.yn: yv,
        special.kn: kv,
        np.i0: lambda x: iv(0.0, x),
    }
)
