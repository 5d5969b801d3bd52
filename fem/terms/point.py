"""One quadrature point of one element: from the arrays read there to a call of the term."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import fado
from fem.errors import TermError
from fem.fields import Field
from fem.terms.definition import Request, describe
from fem.terms.geometry import Geometry, Run
from fem.terms.local import INTERNAL, Local, key

Variables = dict[str, list[Any]]
"""For each read of a field, its value and spatial derivatives, which are linear in the read. Where
the field is not interpolated linearly, or not at all, the read itself."""


class Point:
    """`raw` holds the point's share of each read, as numbers, `fado` values or graph nodes."""

    def __init__(self, local: Local, raw: Mapping[str, Any], run: Run) -> None:
        self._local, self._raw, self._run = local, raw, run
        self.weight: Any = 1.0
        if not local.definition.per_element:
            assert local.cell is not None
            self.geometry = Geometry(self._jet("X", ""), local.cell.dim, run)
            self.weight = raw["rule weight"][0] * self.geometry.measure

    def is_interpolated(self, name: str) -> bool:
        return not self._local.definition.per_element and self._local.uses[name].field.additive

    def variables(self) -> Variables:
        found = {}
        for name, use in self._local.uses.items():
            for variant in use.variants:
                if self.is_interpolated(name):
                    order = 0 if name == "X" else use.order
                    parts = self.geometry.derivatives(self._jet(name, variant), order)
                else:
                    parts = [self._raw[key(name, variant)]]
                found[key(name, variant)] = parts
        return found

    def _jet(self, name: str, variant: str) -> Any:
        values, use = self._raw[key(name, variant)], self._local.uses[name]
        if self._local.is_tabulated(name):
            return values
        if use.field.shape is None:
            return self._raw[key(name, "jets")].T @ values
        xi, X = self._raw["rule xi"], self._raw["nodal_X"]
        jets = self._run(_user_jets, use.field, xi, X, use.order, len(use.columns))
        return jets @ np.reshape(values, (-1, use.field.components))

    def _argument(self, request: Request, variables: Variables) -> Any:
        local, (name, variant, _) = self._local, request
        if name in local.uses:
            return self._field(request, variables[key(name, variant)])
        if name in local.parameters and local.parameters[name].layout == "static":
            return local.parameters[name].value
        if name in local.definition.internal:
            start = 0
            for other, initial in local.definition.internal.items():
                if other == name:
                    break
                start += initial.size
            values = self._raw[key(INTERNAL, variant)][start : start + initial.size]
            return np.reshape(values, initial.shape)[()]
        if name == "load_factor":
            return self._raw["load rule"][0] * self._raw["t"] + self._raw["load rule"][1]
        if name == "normal" and name not in self._raw:
            return self.geometry.normal
        return self._raw["rule xi" if name == "xi" else key(name, variant)]

    def _field(self, request: Request, parts: list[Any]) -> Any:
        local, (name, variant, order) = self._local, request
        kind, space = local.uses[name].kind(variant), (local.space,)
        if local.definition.per_element:
            nodes = () if kind.is_global else (len(parts[0]),)
            values = np.reshape(parts[0], nodes + kind.site_shape)[()]
            return self._run(kind.present, values) if kind.is_transformed else values
        if self.is_interpolated(name):
            parts = [np.reshape(x, kind.value_shape + space * n)[()] for n, x in enumerate(parts)]
            if not kind.is_transformed:
                return parts[order]
            return self._run(_derivative, kind.present, parts[: order + 1])
        nodal = np.reshape(parts[0], (-1, *kind.site_shape))
        shapes = self.geometry.derivatives(self._raw[key(name, "jets")].T, order)
        return self._run(_interpolated, kind, nodal, shapes)

    def _arguments(self, requests: Mapping[str, Request], variables: Variables) -> dict[str, Any]:
        return {name: self._argument(request, variables) for name, request in requests.items()}

    def _call(self, function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
        try:
            return self._run(function, **arguments)
        except (ValueError, IndexError, TypeError) as error:
            shapes = [f"{x} {v.shape}" for x, v in arguments.items() if getattr(v, "shape", ())]
            error.add_note(f"In {describe(function)}, whose arrays are: {', '.join(shapes)}.")
            raise

    def new_history(self, variables: Variables) -> dict[str, Any]:
        """What the update makes of the old history. Names that it leaves out keep their values."""
        definition = self._local.definition
        if definition.update is None:
            return {}
        arguments = self._arguments(self._local.requests.of_update, variables)
        new, what = self._call(definition.update, arguments), describe(definition.update)
        if not isinstance(new, Mapping) or not set(new) <= set(definition.history):
            found = f"has {', '.join(map(repr, new))}" if isinstance(new, Mapping) else "is not one"
            raise TermError(
                f"the update {what} must return a dict of the history variables"
                f" ({', '.join(map(repr, definition.history))}), but its result {found}"
            )
        for name, value in new.items():
            if np.shape(value) != definition.history[name].shape:
                raise TermError(
                    f"the update {what} gives {name!r} the shape {np.shape(value)}, but its"
                    f" initial value has the shape {definition.history[name].shape}"
                )
        return {name: new.get(name, self._raw[key(name, "old")]) for name in definition.history}

    def value(self, variables: Variables, history: Mapping[str, Any]) -> Any:
        """The term's result, unweighted, given the new history."""
        definition, requests = self._local.definition, self._local.requests.of_function
        given = {x: history[r.name] for x, r in requests.items() if r in map(Request, history)}
        rest = {x: request for x, request in requests.items() if x not in given}
        result = self._call(definition.function, given | self._arguments(rest, variables))
        if result is None or isinstance(result, str | Mapping):
            raise TermError(f"{definition.label} returned {result!r}, and not numbers")
        if definition.kind != "output" and (isinstance(result, tuple | list) or np.shape(result)):
            found = (
                f"an array of shape {np.shape(result)}" if hasattr(result, "shape") else "several"
            )
            raise TermError(
                f"{definition.label} must return one scalar, but returned {found}; reduce it with"
                " np.sum, @ or an index, and mark a parameter that varies with fem.per_cell or"
                " fem.per_node"
            )
        return result


def _derivative(function: Callable[[Any], Any], parts: list[Any]) -> Any:
    """The highest spatial derivative of `function(x)` that x's value and derivatives determine."""

    def nearby(offset: Any) -> Any:
        x = parts[0] + parts[1] @ offset
        return function(x + parts[2] @ offset @ offset / 2 if len(parts) == 3 else x)

    if len(parts) == 1:
        return function(parts[0])
    return _nth_jacobian(nearby, len(parts) - 1)(np.zeros(np.shape(parts[1])[-1]))


def _nth_jacobian(function: Callable[[Any], Any], order: int) -> Callable[[Any], Any]:
    for _ in range(order):
        function = fado.jacobian(function, mode="forward")
    return function


def _interpolated(kind: Field, nodal: Any, shapes: list[Any]) -> Any:
    return _derivative(lambda weights: kind.interpolate(nodal, weights), shapes)


def _user_jets(field: Field, xi: Any, X: Any, order: int, nodes: int) -> Any:
    """The user's shape functions and their reference derivatives, (jet, coefficients)."""
    count = nodes * math.prod(field.coefficients)

    def shapes(at: Any) -> Any:
        values = np.asarray(field.shape_functions(at, X))
        if values.shape != (nodes, *field.coefficients):
            raise TermError(
                f"the shape functions {describe(field.shape)} have the shape {values.shape}, but"
                f" here the field has {nodes} nodes: return ({nodes},) or ({nodes}, m)"
            )
        return np.reshape(values, count)

    parts = [np.reshape(_nth_jacobian(shapes, n)(xi), (count, -1)) for n in range(order + 1)]
    return np.concatenate(parts, axis=1).T
