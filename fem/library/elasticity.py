"""Linear elastic materials."""

from typing import Any

import numpy as np

from fem.library.checks import FINITE, POISSON, POSITIVE, requires
from fem.library.solids import material


def hooke(strain: Any, E: Any, nu: Any) -> Any:
    shear, lam = E / (2 * (1 + nu)), E * nu / ((1 + nu) * (1 - 2 * nu))
    return shear * np.sum(strain * strain) + lam / 2 * np.trace(strain) ** 2


@material(check=requires(E=POSITIVE, nu=POISSON, expansion=FINITE, heating=FINITE))
def elastic(strain: Any, E: Any, nu: Any, expansion: Any = 0.0, heating: Any = 0.0) -> Any:
    """W = G e:e + λ (tr e)² / 2, where e = strain - expansion · heating · I."""
    return hooke(strain - expansion * heating * np.eye(3), E, nu)


def _check_orthotropic(given: dict[str, Any]) -> None:
    if any(np.shape(given[name])[-1:] != (3,) for name in ("E", "nu", "G")):
        raise ValueError("E is (E1, E2, E3), nu is (nu12, nu13, nu23), and G is (G12, G13, G23)")
    E, nu, axes = given["E"], given["nu"], np.asarray(given["axes"])
    a, b, c = np.moveaxis(nu * np.sqrt(E[..., [1, 2, 2]] / E[..., [0, 0, 1]]), -1, 0)
    if np.any(np.abs(a) >= 1) or np.any(1 - a * a - b * b - c * c - 2 * a * b * c <= 0):
        raise ValueError("with these E and nu, some strain would have a negative energy")
    if axes.shape[-2:] != (3, 3) or not np.allclose(axes @ axes.mT, np.eye(3), atol=1e-6):
        raise ValueError("axes must hold three orthogonal unit vectors, as rows")


@material(check=requires(_check_orthotropic, E=POSITIVE, G=POSITIVE, nu=FINITE))
def orthotropic(
    strain: Any,
    E: Any,
    nu: Any,
    G: Any,
    axes: Any = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)),
    expansion: Any = 0.0,
    heating: Any = 0.0,
) -> Any:
    """W = n·S⁻¹n / 2 + 2 Σ Gij eij², in the material's `axes` (rows).

    n holds the normal strains less expansion · heating, Sii = 1/Ei, and Sij = -νij/Ei. `nu` and `G`
    go by the pairs 12, 13, 23.
    """
    e = np.array(axes) @ strain @ np.array(axes).T
    normal, shear = np.diag(e) - expansion * heating, e[[0, 0, 1], [1, 2, 2]]
    a, b, c = -nu / E[[0, 0, 1]]
    compliance = np.array([[1 / E[0], a, b], [a, 1 / E[1], c], [b, c, 1 / E[2]]])
    return normal @ np.linalg.inv(compliance) @ normal / 2 + 2 * G @ shear**2
