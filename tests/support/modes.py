"""One recursive checker: a scalar function's derivatives, by every nesting of every mode."""

import mpmath
import numpy as np

import fado

MODES = {
    "forward": lambda f: lambda t: fado.jvp(f, t, 1.0)[1],
    "reverse": lambda f: lambda t: fado.vjp(f, t, 1.0)[1],
    "series": lambda f: lambda t: fado.Taylor(f, t, 2).coefficients[1],
}


def exact_derivatives(f, t, order=3):
    with mpmath.workdps(30):
        return [float(d) for d in mpmath.diffs(f, mpmath.mpf(t), order)]


def check_nested(f, t, exact, how=()):
    """``exact`` holds the value of ``f`` at ``t``, then its derivatives."""
    np.testing.assert_allclose(f(np.float64(t)), exact[0], 1e-9, 1e-11, err_msg=f"by {how}")
    for name, mode in MODES.items() if exact[1:] else ():
        check_nested(mode(f), t, exact[1:], (*how, name))


def check_compiled(f, t, exact):
    """By sweeps of the graph and by traced series, on scalars and on SIMD lanes."""

    def orders(t):
        functions = [f]
        for _ in exact[1:]:
            functions.append(fado.grad(functions[-1]))
        return [g(t) for g in functions], fado.derivatives(f, t, len(exact) - 1)

    for got in fado.jit(orders)(t), fado.jit(orders, batch=True)([t]):
        for derivatives in got:
            np.testing.assert_allclose(np.ravel(derivatives), exact, 1e-9, 1e-11)


def check(f, reference, t):
    exact = exact_derivatives(reference, t)
    np.testing.assert_allclose(fado.derivatives(f, t, 3), exact, 1e-9, 1e-11)
    check_nested(f, t, exact)
    check_compiled(f, t, exact)
