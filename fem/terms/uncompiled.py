"""One element's energy, forces and stiffness by `fado`'s duals, without compiling anything."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

import fado
from fem.terms.local import INTERNAL, Local, key
from fem.terms.point import Point


class ElementResult(NamedTuple):
    """Unknowns are ordered by field, then node, then component."""

    energy: float
    force: np.ndarray
    stiffness: np.ndarray | None
    history: dict[str, np.ndarray]


class Element:
    """`data` holds the element's share of each read: (nodes, width) for nodal and tabulated ones,
    a row for each point for those that vary by point, and else the value."""

    def __init__(self, local: Local, data: Mapping[str, Any], plain: bool = False) -> None:
        """With `plain`, only `values` works, and it calls the user's functions themselves."""
        self._local, self._data, self._plain = local, dict(data), plain
        for name, read in local.reads.items():
            if name.startswith("test "):
                shape = (len(read.columns), read.shape[-1]) if read.columns else read.shape
                self._data[name] = np.zeros(shape)
        self.size = sum(len(u.columns) * u.field.unknowns for u in local.unknown_uses.values())

    def _run(self, function: Callable[..., Any], /, *args: Any, **arguments: Any) -> Any:
        # Copies, since a term may change its arguments in place.
        for name, value in arguments.items():
            if isinstance(value, np.ndarray | fado.Value):
                arguments[name] = value.copy()
        return (function if self._plain else fado.adapt(function))(*args, **arguments)

    def _point(self, data: Mapping[str, Any], q: int) -> Point:
        raw = {}
        for name, read in self._local.reads.items():
            value = data[name]
            if read.table is not None:
                value = read.table[q].T @ value
            elif read.layout in ("point", "rule"):
                value = value[q]
            raw[name] = np.reshape(value, read.shape)[()]
        return Point(self._local, raw, self._run)

    def _moved(self, data: Mapping[str, Any], variant: str, step: Any) -> dict[str, Any]:
        """`data` with a step in one variant of the unknowns: the outer, then any internal ones."""
        moved, start = dict(data), 0
        for name, use in self._local.unknown_uses.items():
            shape = (len(use.columns), use.field.unknowns)
            if variant in use.variants:
                part = np.reshape(step[start : start + shape[0] * shape[1]], shape)
                moved[key(name, variant)] = use.kind(variant).perturb(
                    data[key(name, variant)], part
                )
            start += shape[0] * shape[1]
        if len(step) > start:
            moved[key(INTERNAL, variant)] = data[key(INTERNAL, variant)] + step[start:]
        return moved

    def _histories(self, data: Mapping[str, Any]) -> list[dict[str, Any]]:
        if self._local.definition.update is None:
            return [{}] * self._local.points
        points = (self._point(data, q) for q in range(self._local.points))
        return [point.new_history(point.variables()) for point in points]

    def values(self) -> list[tuple[Any, Any]]:
        """The weight and the function's result at each point."""
        return self._values(self._data, self._histories(self._data))

    def _values(self, data: Mapping[str, Any], histories: list[dict]) -> list[tuple[Any, Any]]:
        points = [self._point(data, q) for q in range(self._local.points)]
        return [(p.weight, p.value(p.variables(), h)) for p, h in zip(points, histories)]

    def _forces(self, data: Mapping[str, Any]) -> Any:
        histories = self._histories(data)  # held fixed in the gradient, which is taken later

        def total(step: Any) -> Any:
            moved = self._moved(data, self._local.varied, step)
            return sum(weight * value for weight, value in self._values(moved, histories))

        return fado.grad(total)(np.zeros(self.size + self._local.internal_size))

    def _balanced(self, data: Mapping[str, Any]) -> Mapping[str, Any]:
        """`data` with the internal unknowns at which their own forces vanish."""
        if not self._local.internal_size:
            return data

        def inner_forces(internal: Any) -> Any:
            return self._forces({**data, INTERNAL: internal})[self.size :]

        return {**data, INTERNAL: fado.root(inner_forces, data[INTERNAL])}

    def derive(self, stiffness: bool = True) -> ElementResult:
        """As from a kernel, the energy is NaN if it is not finite, and infinite if only its
        derivatives are not."""
        with np.errstate(all="ignore"):
            try:
                result = self._derive(stiffness)
            except fado.RootError:
                return ElementResult(np.inf, np.zeros(self.size), None, {})
            except fado.UndefinedDerivativeError:
                energy = sum(value for _, value in self.values())
                return ElementResult(np.inf + 0 * energy, np.zeros(self.size), None, {})
            parts = [result.force, 0 if result.stiffness is None else result.stiffness]
            flag = 0 if all(np.isfinite(part).all() for part in parts) else np.inf
            return result._replace(energy=result.energy + 0 * result.energy + flag)

    def _derive(self, stiffness: bool) -> ElementResult:
        local, data = self._local, self._balanced(self._data)

        def forces(step: Any) -> Any:
            moved = self._moved(data, "dot", data["step rate"] * step)
            if local.definition.kind != "kinetic":
                moved = self._moved(moved, "", step)
            return self._forces(self._balanced(moved))[: self.size]

        histories = self._histories(data)
        energy = sum(weight * value for weight, value in self._values(data, histories))
        history = {x: np.array([h[x] for h in histories], float) for x in local.definition.history}
        if local.internal_size:
            history[INTERNAL] = data[INTERNAL]
        matrix = fado.jacobian(forces, mode="forward")(np.zeros(self.size)) if stiffness else None
        return ElementResult(float(energy), self._forces(data)[: self.size], matrix, history)
