"""Materials at finite strain. J = det F, C = FᵀF, and a bar marks the part that keeps volume."""

from typing import Any

import numpy as np

from fem.library.checks import FINITE, NOT_NEGATIVE, POISSON, POSITIVE, require, requires
from fem.library.elasticity import hooke
from fem.library.solids import material


def _isochoric(F: Any) -> Any:
    return np.linalg.det(F) ** (-2 / 3) * (F.T @ F)


def _volumetric(F: Any, kappa: Any) -> Any:
    return kappa / 2 * (np.linalg.det(F) - 1) ** 2


@material(check=requires(E=POSITIVE, nu=POISSON))
def st_venant_kirchhoff(F: Any, E: Any, nu: Any) -> Any:
    """W = G e:e + λ (tr e)² / 2, in Green's strain e = (C - I) / 2."""
    return hooke((F.T @ F - np.eye(3)) / 2, E, nu)


def _bulk_modulus(given: dict[str, Any]) -> None:
    require("the bulk modulus lam + 2 mu / 3", given["lam"] + 2 * given["mu"] / 3, POSITIVE)


@material(check=requires(_bulk_modulus, mu=POSITIVE, lam=FINITE))
def neo_hooke(F: Any, mu: Any, lam: Any) -> Any:
    """W = μ (tr C - 3) / 2 - μ ln J + λ (ln J)² / 2."""
    lnJ = np.log(np.linalg.det(F))
    return mu / 2 * (np.sum(F * F) - 3) - mu * lnJ + lam / 2 * lnJ**2


@material(
    check=requires(lambda p: require("c10 + c01", p["c10"] + p["c01"], POSITIVE), kappa=POSITIVE)
)
def mooney_rivlin(F: Any, c10: Any, c01: Any, kappa: Any) -> Any:
    """W = c10 (Ī₁ - 3) + c01 (Ī₂ - 3) + κ (J - 1)² / 2."""
    C = _isochoric(F)
    second = (np.trace(C) ** 2 - np.sum(C * C)) / 2
    return c10 * (np.trace(C) - 3) + c01 * (second - 3) + _volumetric(F, kappa)


@material(check=requires(c10=POSITIVE, c20=FINITE, c30=FINITE, kappa=POSITIVE))
def yeoh(F: Any, c10: Any, c20: Any, c30: Any, kappa: Any) -> Any:
    """W = c10 x + c20 x² + c30 x³ + κ (J - 1)² / 2, where x = Ī₁ - 3."""
    x = np.trace(_isochoric(F)) - 3
    return x * (c10 + x * (c20 + x * c30)) + _volumetric(F, kappa)


def _check_ogden(given: dict[str, Any]) -> None:
    mu, alpha = np.atleast_1d(given["mu"], given["alpha"])
    if mu.shape[-1] != alpha.shape[-1]:
        raise ValueError("mu and alpha need one entry for each term of the sum")
    require("alpha", alpha, ("other than zero", lambda x: x != 0))
    require("the shear modulus, the sum of mu alpha / 2,", np.sum(mu * alpha, -1) / 2, POSITIVE)


@material(check=requires(_check_ogden, kappa=POSITIVE))
def ogden(F: Any, mu: Any, alpha: Any, kappa: Any) -> Any:
    """W = Σ μp / αp (λ̄₁^αp + λ̄₂^αp + λ̄₃^αp - 3) + κ (J - 1)² / 2, in the principal stretches."""
    squares = np.linalg.eigvalsh(_isochoric(F))
    pairs = zip(np.atleast_1d(mu), np.atleast_1d(alpha))
    return sum(m / a * (np.sum(squares ** (a / 2)) - 3) for m, a in pairs) + _volumetric(F, kappa)


@material(check=requires(E=POSITIVE, nu=POISSON))
def hencky(F: Any, E: Any, nu: Any) -> Any:
    """W = G e:e + λ (tr e)² / 2, in the logarithmic strain e = ln(C) / 2."""
    shear, bulk = E / (2 * (1 + nu)), E / (3 * (1 - 2 * nu))
    deviator = np.log(np.linalg.eigvalsh(_isochoric(F))) / 2
    return shear * np.sum(deviator**2) + bulk / 2 * np.log(np.linalg.det(F)) ** 2


def _check_fibres(given: dict[str, Any]) -> None:
    if np.shape(given["fibres"])[-1:] != (3,):
        raise ValueError("fibres is a direction in 3-D, or a row for each family of fibres")
    require("the length of each of fibres", np.linalg.norm(given["fibres"], axis=-1), POSITIVE)


@material(
    check=requires(
        _check_fibres,
        mu=POSITIVE,
        k1=NOT_NEGATIVE,
        k2=POSITIVE,
        kappa=POSITIVE,
        dispersion=("between 0 and 1/3", lambda x: (x >= 0) & (x <= 1 / 3)),
    )
)
def holzapfel(
    F: Any, mu: Any, k1: Any, k2: Any, fibres: Any, kappa: Any, dispersion: Any = 0.0
) -> Any:
    """W = μ (Ī₁ - 3) / 2 + Σ k1 (exp(k2 e²) - 1) / 2 k2 + κ (J - 1)² / 2.

    The sum is over the directions a in `fibres` that are stretched: those for which
    e = d (Ī₁ - 3) + (1 - 3 d)(a·C̄a - 1) is positive, d being the `dispersion`.
    """
    C = _isochoric(F)
    energy = mu / 2 * (np.trace(C) - 3) + _volumetric(F, kappa)
    for a in np.atleast_2d(fibres):
        e = dispersion * (np.trace(C) - 3) + (1 - 3 * dispersion) * (a @ C @ a / (a @ a) - 1)
        if e > 1e-14:  # so that rounding does not stiffen an unstrained fibre
            energy += k1 / (2 * k2) * np.expm1(k2 * e**2)
    return energy


def _relax(F: Any, old_viscous: Any, dt: Any, tau: Any) -> dict[str, Any]:
    viscous = old_viscous + dt / tau * _isochoric(F)
    return {"viscous": viscous * np.linalg.det(viscous) ** (-1 / 3)}


@material(
    history={"viscous": np.eye(3)},
    update=_relax,
    check=requires(mu=NOT_NEGATIVE, kappa=NOT_NEGATIVE, mu_viscous=POSITIVE, tau=POSITIVE),
)
def viscoelastic(F: Any, viscous: Any, mu: Any, mu_viscous: Any, kappa: Any) -> Any:
    """W = μ (Ī₁ - 3) / 2 + μv (C̄ : Cv⁻¹ - 3) / 2 + κ (J - 1)² / 2, with a Maxwell branch that
    relaxes in the time `tau`: dCv/dt = dev(C̄ Cv⁻¹) Cv / τ.

    A step is backward Euler, scaled so that det Cv = 1. For more branches, add it again with
    mu = kappa = 0.
    """
    C = _isochoric(F)
    branch = mu_viscous / 2 * (np.sum(C * np.linalg.inv(viscous)) - 3)
    return mu / 2 * (np.trace(C) - 3) + branch + _volumetric(F, kappa)
