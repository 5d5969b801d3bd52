"""Von Mises plasticity with isotropic hardening, at small and at finite strain."""

from typing import Any

import numpy as np

import fado
from fem.library.checks import NOT_NEGATIVE, POISSON, POSITIVE, requires
from fem.library.elasticity import hooke
from fem.library.hyperelasticity import hencky
from fem.library.solids import material

_CHECK = requires(
    E=POSITIVE,
    nu=POISSON,
    yield_stress=POSITIVE,
    hardening=NOT_NEGATIVE,
    saturation=NOT_NEGATIVE,
    rate=NOT_NEGATIVE,
)


def _radial_return(strain: Any, so_far: Any, E: Any, nu: Any, *law: Any) -> tuple[Any, Any]:
    """The step's plastic strain, as a tensor and as a scalar, from the trial elastic strain."""
    yield_stress, hardening, saturation, rate = law

    def flow_stress(e: Any) -> Any:
        return yield_stress + hardening * e - saturation * np.expm1(-rate * e)

    shear = E / (2 * (1 + nu))
    trial = 2 * shear * (strain - np.trace(strain) / 3 * np.eye(3))
    mises = np.sqrt(1.5 * np.sum(trial * trial))
    # With the margin, a step from the yield surface starts elastic, whatever rounding says.
    if mises <= flow_stress(so_far) * (1 + 1e-10):
        return np.zeros((3, 3)), 0.0
    flow = fado.root(lambda e: mises - 3 * shear * e - flow_stress(so_far + e), 0.0)
    return 1.5 * flow / mises * trial, flow


def _flow(
    strain: Any,
    old_plastic: Any,
    old_plastic_strain: Any,
    E: Any,
    nu: Any,
    yield_stress: Any,
    hardening: Any = 0.0,
    saturation: Any = 0.0,
    rate: Any = 0.0,
) -> dict[str, Any]:
    law = yield_stress, hardening, saturation, rate
    step, size = _radial_return(strain - old_plastic, old_plastic_strain, E, nu, *law)
    return {"plastic": old_plastic + step, "plastic_strain": old_plastic_strain + size}


@material(history={"plastic": np.zeros((3, 3)), "plastic_strain": 0.0}, update=_flow, check=_CHECK)
def j2(strain: Any, plastic: Any, E: Any, nu: Any) -> Any:
    """Hooke's law in strain - plastic, with the von Mises stress at most

    yield_stress + hardening · e + saturation · (1 - exp(-rate · e)),

    where e is the equivalent `plastic_strain`.
    """
    return hooke(strain - plastic, E, nu)


def _finite_flow(
    F: Any,
    old_inverse_plastic: Any,
    old_plastic_strain: Any,
    E: Any,
    nu: Any,
    yield_stress: Any,
    hardening: Any = 0.0,
    saturation: Any = 0.0,
    rate: Any = 0.0,
) -> dict[str, Any]:
    trial, law = F @ old_inverse_plastic, (yield_stress, hardening, saturation, rate)
    step, size = _radial_return(fado.logm(trial.T @ trial) / 2, old_plastic_strain, E, nu, *law)
    return {
        "inverse_plastic": old_inverse_plastic @ fado.expm(-step),
        "plastic_strain": old_plastic_strain + size,
    }


@material(
    history={"inverse_plastic": np.eye(3), "plastic_strain": 0.0}, update=_finite_flow, check=_CHECK
)
def finite_j2(F: Any, inverse_plastic: Any, E: Any, nu: Any) -> Any:
    """Hencky's energy in Fe = F Fp⁻¹, with `j2`'s limit on the Kirchhoff stress, and an
    exponential return map."""
    return hencky(F @ inverse_plastic, E, nu)
