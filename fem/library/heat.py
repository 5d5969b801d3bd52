"""Heat flow in the temperature field `T`."""

from typing import Any

import numpy as np

import fem
from fem.library.checks import FINITE, FRACTION, NOT_NEGATIVE, POSITIVE, flat, require, requires

STEFAN_BOLTZMANN = 5.670374419e-8  # W / (m² K⁴)


def _check_conductivity(k: Any) -> None:
    is_tensor = np.ndim(k) >= 2 and np.shape(k)[-1] == np.shape(k)[-2]
    if is_tensor and not np.allclose(k, k.mT, rtol=1e-9, atol=1e-12 * np.abs(k).max()):
        raise ValueError("a tensor k must be symmetric")
    require("k", np.linalg.eigvalsh(k) if is_tensor else k, POSITIVE)


@fem.density(
    convention=flat,
    check=_check_conductivity,
    outputs={"heat_flux": lambda grad_T, k: -_times(k, grad_T)},
)
def conduction(grad_T: Any, k: Any) -> Any:
    """W = ∇T · k ∇T / 2, where k is a number, a value for each axis, or a tensor."""
    return grad_T @ _times(k, grad_T) / 2


def _times(k: Any, gradient: Any) -> Any:
    return k @ gradient if np.ndim(k) == 2 else k * gradient


@fem.density(convention=flat, check=requires(rho=POSITIVE, c=POSITIVE))
def capacity(dot_T: Any, rho: Any, c: Any) -> Any:
    """The dissipation potential ρ c (dT/dt)² / 2."""
    return rho * c * dot_T**2 / 2


@fem.density(convention=flat, check=requires(power=FINITE))
def heat_source(T: Any, load_factor: Any, power: Any) -> Any:
    """W = -power · T: heat put in, per volume on cells and per area on faces."""
    return -load_factor * power * T


@fem.density(convention=flat, check=requires(h=NOT_NEGATIVE, ambient=FINITE))
def convection(T: Any, h: Any, ambient: Any) -> Any:
    """W = h (T - ambient)² / 2, on a boundary."""
    return h * (T - ambient) ** 2 / 2


def _check_ambient(given: dict[str, Any]) -> None:
    require("ambient - absolute_zero", given["ambient"] - given["absolute_zero"], NOT_NEGATIVE)


@fem.density(convention=flat, check=requires(_check_ambient, emissivity=FRACTION, sigma=POSITIVE))
def radiation(
    T: Any, emissivity: Any, ambient: Any, absolute_zero: Any = 0.0, sigma: Any = STEFAN_BOLTZMANN
) -> Any:
    """W = ε σ (|θ|⁵ / 5 - θa⁴ θ) in absolute temperatures θ, so that ε σ (θ⁴ - θa⁴) flows out.

    For degrees Celsius give absolute_zero=-273.15. `sigma` is in SI units unless given.
    """
    absolute, outside = T - absolute_zero, ambient - absolute_zero
    return emissivity * sigma * (np.abs(absolute) ** 5 / 5 - outside**4 * absolute)
