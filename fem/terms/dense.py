"""`term.derive`: one element from bare arrays, without a mesh or a model."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fem.basis import CELL_NAMES, CellType
from fem.basis import cell as cell_type
from fem.errors import NotFiniteError, TermError
from fem.fields import Field, as_field
from fem.rotations import Rotation, are_rotations
from fem.terms.definition import BUILT_INS, Definition, arguments_of, parse
from fem.terms.local import (
    INTERNAL,
    Local,
    check_parameters,
    is_curved_solid,
    key,
    load_rule,
    requests_of,
)
from fem.terms.parameters import Parameter, numbers, parameter, with_integers
from fem.terms.uncompiled import Element


def derive(
    definition: Definition,
    /,
    *,
    X: Any = None,
    fields: Iterable[str] | Mapping[str, Any] | None = None,
    cell: str | None = None,
    quadrature: int | None = None,
    t: float = 0.0,
    dt: float = 1.0,
    **values: Any,
) -> tuple[float, np.ndarray, np.ndarray]:
    if X is None:
        X = _positions_not_needed(definition, values)
    X = numbers(X, "X").reshape(len(X), -1)
    shape = cell_type(cell) if cell else cell_with(definition, X)
    if shape is not None and len(shape.nodes) != len(X):
        raise TermError(f"a {shape.name} has {len(shape.nodes)} nodes, but X has {len(X)} rows")
    chosen = _field_names(definition, values, len(X)) if fields is None else fields
    kinds = {name: _kind(name, chosen, values).placed(shape, X) for name in chosen}
    own = [*kinds, *definition.history]
    parameters = {x: parameter(x, value) for x, value in values.items() if not parse(x, own)}
    parameters = with_integers(parameters)
    requests = requests_of(definition, kinds, parameters, shape, X.shape[1])
    is_guess = definition.per_element and not cell  # a warped quad looks like a tetrahedron
    check_parameters(definition, parameters, None if is_guess else shape, lambda: X[None])

    data: dict[str, Any] = {"X": X, "nodal_X": X, "t": t, "dt": dt, "load rule": load_rule(None)}
    data["step rate"] = 1.0 if definition.kind == "kinetic" else 1 / dt
    columns = {}
    for name, kind in kinds.items():
        if any(request.name == name for request in requests.every.values()):
            count = _node_count(definition, name, kind, shape, len(X))
            now, old = (kind.stored(values.get(x, 0), count, x) for x in (name, f"old_{name}"))
            rate = values.get(f"dot_{name}", kind.difference(now, old) / dt)
            data[name], data[key(name, "old")] = kind.lift(now), kind.lift(old)
            data[key(name, "dot")] = kind.increments.stored(rate, count, f"dot_{name}")
            columns[name] = range(count)
    placed = (shape, X.shape[1], len(X), columns, quadrature)
    curved = is_curved_solid(X, shape, np.arange(len(X))[None])
    local = Local(definition, requests, kinds, parameters, *placed, curved=curved)
    for name, given in parameters.items():
        data[name] = given.value.reshape(len(X), -1) if given.layout == "node" else given.value
    for name, initial in definition.history.items():
        old = values.get(f"old_{name}", initial)
        data[key(name, "old")] = np.broadcast_to(old, (local.points, *initial.shape))
    data[INTERNAL] = local.initial_internal

    energy, force, stiffness, _ = Element(local, data | local.rule_data).derive()
    if not np.isfinite(energy):
        what = "an energy that is" if np.isnan(energy) else "derivatives that are"
        raise NotFiniteError(f"{definition.label} has {what} not finite at these values")
    assert stiffness is not None
    return energy, force, stiffness


def _argument_names(definition: Definition) -> list[str]:
    return [name for f in definition.functions for name in arguments_of(f).names]


def _positions_not_needed(definition: Definition, values: Mapping[str, Any]) -> np.ndarray:
    arrays = [x for x in values.values() if not isinstance(x, Parameter) and np.ndim(x)]
    if not definition.per_element or "X" in _argument_names(definition) or not arrays:
        raise TermError(f"{definition.label} needs the nodes' positions, as X=...")
    return np.zeros((len(arrays[0]), 3))


def cell_with(definition: Definition, X: np.ndarray) -> CellType | None:
    """The cell of the highest dimension that these nodes can make: four in a plane are a quad."""
    nodes, space = X.shape
    spread = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)
    dim = max(np.count_nonzero(spread > 1e-9 * spread[0]), min(nodes - 1, 1))
    fitting = [c for c in map(cell_type, CELL_NAMES) if len(c.nodes) == nodes and c.dim <= dim]
    if not fitting and not definition.per_element:
        raise TermError(f"no cell in {space}-D has {nodes} nodes; X is (nodes, {space})")
    return max(fitting, key=lambda c: c.dim, default=None)


def _field_names(definition: Definition, values: Mapping[str, Any], nodes: int) -> list[str]:
    """The values that are plainly fields, in the order given."""
    plain = {x: np.asarray(v) for x, v in values.items() if parameter(x, v).layout == "uniform"}
    arguments = [x for x in _argument_names(definition) if x not in BUILT_INS]
    requests = [parse(x, [name for name in plain if name != x]) for x in arguments]
    certain = {request.name for request in requests if request} | set(definition.nodes)
    turning = {name for name, value in plain.items() if are_rotations(value)}
    possible = [
        name
        for name, value in plain.items()
        if value.shape[:1] == (nodes,)
        and name not in certain | turning
        and not parse(name, [x for x in [*plain, *definition.history] if x != name])
    ]
    if len(possible) > (0 if certain - turning - set(definition.nodes) else 1):
        example = [name for name in plain if name in certain | turning or name == possible[0]]
        raise TermError(
            f"{' and '.join(map(repr, possible))} could be fields or parameters, having a row for"
            f" each node; name the fields, as in fields={example}"
        )
    names = [name for name in plain if name in certain | turning or name in possible]
    if not names:
        raise TermError(f"{definition.label} needs a field's values, with a row for each node")
    return names


def _kind(name: str, chosen: Any, values: Mapping[str, Any]) -> Field:
    if isinstance(chosen, Mapping):
        return as_field(name, chosen[name])
    if name not in values:
        raise TermError(f"the field {name!r} needs its nodal values, as {name}=...")
    nodal = numbers(values[name], name)
    return Rotation() if are_rotations(nodal) else Field(int(np.prod(nodal.shape[1:])))


def _node_count(
    definition: Definition, name: str, kind: Field, shape: CellType | None, nodes: int
) -> int:
    if name in definition.nodes:
        return len(definition.nodes[name])
    if kind.is_global:
        return 1
    return nodes if shape is None else len(kind.basis(shape).nodes)
