"""A term's functions, and what each of their argument names asks for."""

import difflib
import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from fem.errors import TermError

Kind = Literal["energy", "residual", "kinetic", "output"]

ORDERS = {"grad": 1, "hess": 2}
VARIANTS = ("dot", "old", "test")
BUILT_INS = ("X", "t", "dt", "load_factor", "normal", "xi", "nodal_X")


class Request(NamedTuple):
    """`grad_old_u` is the first derivative of the variant "old" of the name "u"."""

    name: str
    variant: str = ""
    order: int = 0


def parse(argument: str, names: Collection[str]) -> Request | None:
    """Split an argument into its prefixes, in either order, and one of `names`."""
    variant, order = "", 0
    while argument not in names:
        prefix, _, argument = argument.partition("_")
        if prefix in ORDERS and not order:
            order = ORDERS[prefix]
        elif prefix in VARIANTS and not variant:
            variant = prefix
        else:
            return None
    return Request(argument, variant, order)


class Arguments(NamedTuple):
    required: list[str]
    optional: list[str]
    takes_rest: bool

    @property
    def names(self) -> list[str]:
        return self.required + self.optional


def arguments_of(function: Callable[..., Any]) -> Arguments:
    every = inspect.signature(function).parameters.values()
    for p in every:
        if p.kind in (p.POSITIONAL_ONLY, p.VAR_POSITIONAL):
            raise TermError(f"{describe(function)} takes {p} by position; a term's go by name")
    named = [p for p in every if p.kind != p.VAR_KEYWORD]
    required = [p.name for p in named if p.default is p.empty]
    optional = [p.name for p in named if p.default is not p.empty]
    return Arguments(required, optional, len(named) < len(every))


def name_of(function: Any) -> str:
    return getattr(getattr(function, "func", function), "__name__", type(function).__name__)


def describe(function: Any) -> str:
    """A function's name and place, for a message."""
    code = getattr(inspect.unwrap(getattr(function, "func", function)), "__code__", None)
    is_generated = hasattr(function, "__signature__") and not hasattr(function, "__wrapped__")
    place = (
        f" ({code.co_filename}, line {code.co_firstlineno})" if code and not is_generated else ""
    )
    return f"{name_of(function)!r}{place}"


@dataclass(frozen=True, eq=False)
class Definition:
    """What the decorators record."""

    function: Callable[..., Any]
    kind: Kind = "energy"
    per_element: bool = False
    history: Mapping[str, np.ndarray] = field(default_factory=dict)
    update: Callable[..., Any] | None = None
    internal: Mapping[str, np.ndarray] = field(default_factory=dict)
    nodes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    check: Callable[..., Any] | None = None
    convention: Callable[[Collection[str]], str] | None = None
    outputs: Mapping[str, Callable[..., Any]] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return f"the {'output' if self.kind == 'output' else 'term'} {describe(self.function)}"

    @property
    def defaults(self) -> dict[str, Any]:
        every = [p for f in self.functions for p in inspect.signature(f).parameters.values()]
        return {p.name: p.default for p in every if p.default is not p.empty}

    @property
    def functions(self) -> list[Callable[..., Any]]:
        return [self.function] + ([self.update] if self.update else [])


def _suggestion(argument: str, offer: list[str], parameters: Collection[str]) -> str:
    for name in offer:
        if name.lower() == argument.lower():
            return f"{'You gave' if name in parameters else 'Did you mean'} {name!r}?"
    close = difflib.get_close_matches(argument, offer, 1, cutoff=0.75)
    hint = f"Did you mean {close[0]!r}? " if close else ""
    if argument in ("F", "strain"):
        hint = "Make it from grad_u, or mark the function with @fem.library.material. "
    return hint + (
        f"If it is a parameter, give it a value, as {argument}=...; if it is a field, declare it"
        " in fem.Model"
    )


class Requests:
    """The meaning of every argument of a term's functions, checked against what is on offer."""

    def __init__(
        self,
        definition: Definition,
        fields: Collection[str],
        parameters: Collection[str],
        nodal: Collection[str],
        built_ins: Collection[str],
    ) -> None:
        self._definition, self._fields, self._nodal = definition, fields, nodal
        self._parameters, self._built_ins = parameters, built_ins
        self._own = [*definition.history, *definition.internal]
        self._check_names()
        self.of_function = self._resolve(definition.function)
        self.of_update = self._resolve(definition.update) if definition.update else {}
        self.every = self.of_function | self.of_update
        asked = {request.name for request in self.every.values()}
        if unused := [name for name in parameters if name not in asked]:
            raise TermError(
                f"{definition.label} does not use the parameter {unused[0]!r}; remove it, or"
                f" check its spelling against the arguments: {', '.join(self.every)}"
            )

    def _check_names(self) -> None:
        reserved = [*self._fields, *BUILT_INS]
        for what, names in [
            ("parameter", self._parameters),
            ("default", self._definition.defaults),
            ("variable", self._own),
        ]:
            for name in names:
                if name in BUILT_INS or parse(name, self._fields):
                    owner = "built-in" if name in BUILT_INS else "field"
                    raise TermError(
                        f"{self._definition.label} has a {what} named {name!r}, like a {owner};"
                        f" rename it (taken: {', '.join(reserved)})"
                    )

    def _resolve(self, function: Callable[..., Any]) -> dict[str, Request]:
        arguments, requests = arguments_of(function), {}
        is_update = function is self._definition.update
        for argument in arguments.names:
            request = parse(argument, [*self._fields, *self._own, *self._parameters])
            if request is not None and (
                argument in arguments.required or not self._refusal(request)
            ):
                requests[argument] = request
            elif argument in self._built_ins:
                requests[argument] = Request(argument)
            elif argument in arguments.required:
                raise self._unknown(argument, function)
        for argument, request in requests.items():
            if why := self._refusal(request, is_update):
                raise TermError(f"{describe(function)} asks for {argument!r}, but {why}")
        if arguments.takes_rest:
            history = self._definition.history
            rest = {name: Request(name) for name in [*self._parameters, *self._definition.internal]}
            rest |= {f"old_{name}": Request(name, "old") for name in history}
            rest |= {} if is_update else {name: Request(name) for name in history}
            requests = rest | requests
        return requests

    def _refusal(self, request: Request, is_update: bool = False) -> str | None:
        definition, (name, variant, order) = self._definition, request
        if variant == "test" and (definition.kind != "residual" or is_update):
            return "only a term marked @fem.residual has test functions"
        if order and definition.per_element:
            return "an element gets nodal values; use @fem.density, or fem.shape for the gradient"
        if name in self._fields:
            return None
        if name in definition.history and is_update and not variant:
            return f"an update makes the new history; ask for 'old_{name}'"
        if order and name not in self._nodal:
            return "only fields and per-node parameters have gradients"
        allowed = "old" if name in definition.history else "test" * (name in definition.internal)
        return None if variant in ("", allowed) else f"{name!r} is not a field"

    def _unknown(self, argument: str, function: Callable[..., Any]) -> TermError:
        prefixes = [""] if self._definition.per_element else ["", "grad_", "hess_"]
        prefixes += ["dot_", "old_"] + ["test_"] * (self._definition.kind == "residual")
        offer = [prefix + name for name in self._fields for prefix in prefixes]
        offer += [*self._built_ins, *self._own, *self._parameters]
        offer += [f"old_{name}" for name in self._definition.history]
        if argument in BUILT_INS:
            where = "on a boundary" if argument == "normal" else "on cells"
            remedy = f"Only a density {where} has it"
        else:
            remedy = _suggestion(argument, offer, self._parameters)
        return TermError(
            f"the argument {argument!r} of {describe(function)} matches nothing."
            f" On offer: {', '.join(offer)}. {remedy}"
        )
