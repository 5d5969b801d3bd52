"""Trusses and cables, in any dimension."""

from typing import Any

import numpy as np

import fado
import fem
from fem.library.structure_checks import check_bar, expect_fields


def _force(X: Any, u: Any, E: Any, A: Any, tension: Any, measure: str) -> Any:
    expect_fields(X, u)
    span, change = X[1] - X[0], np.reshape(u[1] - u[0], -1)
    small = span @ change / (span @ span)
    green = small + change @ change / (2 * span @ span)
    strains = {
        "engineering": lambda: 2 * green / (1 + np.sqrt(1 + 2 * green)),  # no cancellation
        "green": lambda: green,
        "log": lambda: np.log1p(2 * green) / 2,
        "small": lambda: small,
    }
    return tension + E * A * strains[measure]()


def _truss_force(X: Any, u: Any, E: Any, A: Any, tension: Any, measure: str) -> Any:
    nodal = fado.grad(lambda u: truss(X, u, E, A, tension, measure))(u)
    span = X[1] - X[0] if measure == "small" else X[1] - X[0] + (u[1] - u[0])
    return np.sum(nodal[1] * span) / np.linalg.norm(span)


def _cable_force(X: Any, u: Any, E: Any, A: Any, tension: Any) -> Any:
    return max(_force(X, u, E, A, tension, "engineering"), 0.0)


@fem.element(check=check_bar, outputs={"axial_force": _truss_force})
def truss(X: Any, u: Any, E: Any, A: Any, tension: Any = 0.0, measure: str = "engineering") -> Any:
    """A pin-ended bar: W = L N² / 2EA, where N = `tension` + EA e.

    The strain e at the length l is, by `measure`: "engineering", l/L - 1; "green",
    (l²/L² - 1)/2; "log", ln(l/L); or "small", the linear part of any of those.
    """
    return np.linalg.norm(X[1] - X[0]) * _force(X, u, E, A, tension, measure) ** 2 / (2 * E * A)


@fem.element(check=check_bar, outputs={"axial_force": _cable_force})
def cable(X: Any, u: Any, E: Any, A: Any, tension: Any = 0.0) -> Any:
    """A `truss` that goes slack: W = L max(N, 0)² / 2EA, where N = `tension` + EA (l/L - 1)."""
    if _force(X, u, E, A, tension, "engineering") < 0:
        return 0.0
    return truss(X, u, E, A, tension)


@fem.kinetic(element=True, check=check_bar)
def bar_mass(X: Any, dot_u: Any, rho: Any, A: Any) -> Any:
    """T = ∫ rho A v² / 2 along a truss or a cable."""
    mass = rho * A * np.linalg.norm(X[1] - X[0])
    return mass / 6 * np.sum(dot_u[0] ** 2 + dot_u[0] * dot_u[1] + dot_u[1] ** 2)
