"""Solids: a material, written once in 3-D, joined to a formulation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import fado
import fem
from fem.library.checks import POSITIVE, flat, require, revolved
from fem.library.formulations import Formulation
from fem.library.signatures import arguments, call_with, picked, required, showing

_DEFORMATIONS = ("F", "strain")


@dataclass(frozen=True)
class Law:
    energy: Callable[..., Any]
    history: Mapping[str, Any] = field(default_factory=dict)
    update: Callable[..., Any] | None = None
    check: Callable[..., Any] | None = None


class Material(fem.Term):
    """A law that `solid` can use in any formulation. Added by itself, it is the plain 3-D solid."""

    def __init__(self, law: Law) -> None:
        if next(iter(arguments(law.energy)), None) not in _DEFORMATIONS:
            raise fem.TermError(f"the first argument of {law.energy.__name__!r} is F or strain")
        super().__init__(_solid(law, "plain", None).definition)
        self.law = law

    def __call__(self, /, *args: Any, **values: Any) -> Any:
        return self.law.energy(*args, **values)


def material(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Mark a stored energy whose first argument is the 3x3 `F`, or the small `strain`.

    Its other arguments, and `history=`, `update=` and `check=`, are as for `fem.density`; the
    update has the same first argument.
    """

    def decorate(energy: Callable[..., Any]) -> Material:
        return Material(Law(energy, **options))

    return decorate if function is None else decorate(function)


def solid(of: Material, formulation: str = "plain", plane: str | None = None) -> fem.Term:
    """The term for a material in the displacement `u`.

    `formulation` is "plain", "mean dilatation", "enhanced", or, with a pressure field `p`, "mixed"
    or "incompressible". In 2-D, `plane` is "strain" or "stress", which take a `thickness`, or
    "axisymmetric" about the y axis. The term offers the outputs "cauchy_stress" and "von_mises".
    """
    if not isinstance(of, Material):
        raise fem.TermError(f"{of!r} is not a material; mark it with @fem.library.material")
    return _solid(of.law, formulation, plane)


def _solid(law: Law, name: str, plane: str | None) -> fem.Term:
    stored, evolve = law.energy, law.update
    form = Formulation(name, plane, small_strain="strain" in arguments(stored))
    energy_names, update_names = (arguments(f, _DEFORMATIONS) for f in (stored, evolve))
    pointwise = form.pointwise

    def deformation(H: Any) -> Any:
        return (H + H.T) / 2 if form.small_strain else np.eye(3) + H

    def density(H: Any, values: dict[str, Any]) -> Any:
        seen, work = form.split(H, values)
        return stored(deformation(seen), **picked(values, energy_names)) + work

    def per_volume(values: dict[str, Any]) -> Any:
        return density(form.gradient(values), values)

    def new_history(values: dict[str, Any]) -> dict[str, Any]:
        if evolve is None:
            return {}
        seen = deformation(form.split(form.gradient(values), values)[0])
        old = {name: values[f"old_{name}"] for name in law.history}
        return old | evolve(seen, **picked(values, update_names))

    def update(**values: Any) -> dict[str, Any]:
        if pointwise is None:
            return new_history(values)

        def slope(x: Any) -> Any:
            held = values | new_history(values | {pointwise: x})
            return fado.grad(lambda y: per_volume(held | {pointwise: y}))(x)

        found = {pointwise: fado.root(slope, values[f"old_{pointwise}"])}
        return new_history(values | found) | found

    def energy(**values: Any) -> Any:
        return form.measure(values) * per_volume(values)

    def cauchy_stress(**values: Any) -> Any:
        H = form.gradient(values)
        stress, F = fado.grad(density)(H, values), np.eye(3) + H
        return stress if form.small_strain else stress @ F.T / np.linalg.det(F)

    def von_mises(**values: Any) -> Any:
        stress = cauchy_stress(**values)
        deviator = stress - np.trace(stress) / 3 * np.eye(3)
        return np.sqrt(1.5 * np.sum(deviator * deviator))

    def check(cell: str, X: np.ndarray, **parameters: Any) -> None:
        form.check(cell, X.shape[-1])
        require("thickness", parameters.get("thickness", 1.0), POSITIVE)
        if plane == "axisymmetric" and X[..., 0].min() < -1e-9 * np.abs(X).max():
            raise ValueError("x is the radius of an axisymmetric solid, and cannot be negative")
        if law.check:
            call_with(law.check, parameters)

    history = dict(law.history) | ({pointwise: 0.0} if pointwise else {})
    seen = required(form.names) | energy_names | required([pointwise] if pointwise else [])
    before = required([*form.names, *(f"old_{name}" for name in history)]) | update_names
    before |= arguments(stored, [*_DEFORMATIONS, *history]) if pointwise else {}
    thickness = {"thickness": 1.0} if plane in ("strain", "stress") else {}
    return fem.density(
        showing(energy, seen | thickness, stored),
        history=history,
        update=showing(update, before, evolve or stored) if history else None,
        internal=form.internal,
        check=check,
        convention=revolved if plane == "axisymmetric" else flat,
        outputs={f.__name__: showing(f, seen) for f in (cauchy_stress, von_mises)},
    )
