"""The decorators that make a function a term."""

import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from fem.errors import TermError
from fem.terms.definition import Definition, Kind, describe
from fem.terms.dense import derive
from fem.terms.parameters import numbers


class Term:
    """A function that a model can add up. It stays callable with plain arrays."""

    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        functools.update_wrapper(self, definition.function, updated=())

    def __call__(self, /, *args: Any, **arguments: Any) -> Any:
        return self.definition.function(*args, **arguments)

    def __repr__(self) -> str:
        per = "element" if self.definition.per_element else "density"
        return f"<{self.definition.kind} {per} {describe(self.definition.function)}>"

    def __reduce__(self) -> str:
        return self.definition.function.__qualname__  # pickled by name, like a function

    def derive(self, /, **values: Any) -> tuple[float, np.ndarray, np.ndarray]:
        """The energy, forces and dense stiffness of one element, by uncompiled duals.

        Give `X` and each field by node, and the parameters. Unknowns are ordered by field, node
        and component. Optional: `fields` (names, or {name: fem.Field}) where an array could be
        a field or a parameter; `cell` and `quadrature` for a density; `t`, `dt`, `old_u`, `dot_u`
        and old history.
        """
        return derive(self.definition, **values)


def _term(
    kind: Kind,
    per_element: bool,
    function: Callable[..., Any] | None,
    history: Mapping[str, Any] | None = None,
    update: Callable[..., Any] | None = None,
    internal: Mapping[str, Any] | None = None,
    nodes: Mapping[str, Any] | None = None,
    check: Callable[..., Any] | None = None,
    outputs: Mapping[str, Callable[..., Any]] | None = None,
    convention: Callable[[Collection[str]], str] | None = None,
) -> Any:
    def decorate(function: Callable[..., Any]) -> Term:
        if not callable(function):
            raise TermError(f"a term is made from a function, not from {function!r}")
        if isinstance(function, Term):
            function = function.definition.function
        if bool(history) != (update is not None):
            raise TermError(
                f"the term {describe(function)} needs history= (names and initial values) and"
                " update= (the function from old to new history) together"
            )
        if nodes and not per_element:
            raise TermError(f"nodes= is for elements, and {describe(function)} is a density")
        places = {name: tuple(np.ravel(picked).tolist()) for name, picked in (nodes or {}).items()}
        own = _initial(history), update, _initial(internal)
        return Term(
            Definition(
                function, kind, per_element, *own, places, check, convention, dict(outputs or {})
            )
        )

    return decorate if function is None else decorate(function)


def _initial(values: Mapping[str, Any] | None) -> dict[str, np.ndarray]:
    return {x: numbers(value, f"the initial {x!r}") for x, value in (values or {}).items()}


def density(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Mark the energy at one point, which is integrated over cells, faces or edges.

    `history={name: initial}` and `update=f` give it variables that remember the past: `f` takes
    `old_<name>` and returns {name: new}. `internal={name: initial}` gives each element unknowns
    of its own, which are condensed. `check=f` is called with the parameters that it names when
    the term is added, and raises a `ValueError` for bad ones. `outputs={name: f}` lets a state
    give `f` by that name wherever the term acts. `convention=f` describes, from the names of the
    parameters, something on which terms in the same field must agree.
    """
    return _term("energy", False, function, **options)


def element(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Mark the energy of one element, as a function of the values at its nodes.

    Options are as for `density`, and `nodes={field: indices}` puts a field on some nodes only.
    """
    return _term("energy", True, function, **options)


def residual(
    function: Callable[..., Any] | None = None, /, *, element: bool = False, **options: Any
) -> Any:
    """Mark a virtual work, linear in `test_u` and `grad_test_u`, for physics without a potential.

    It is a density unless `element` is true. Other options are as for `density`.
    """
    return _term("residual", element, function, **options)


def kinetic(
    function: Callable[..., Any] | None = None, /, *, element: bool = False, **options: Any
) -> Any:
    """Mark a kinetic energy in `dot_u`, from which the mass comes."""
    return _term("kinetic", element, function, **options)
