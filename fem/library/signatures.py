"""Terms ask for things by argument name, so one that wraps another must show the right names."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterable
from typing import Any

Arguments = dict[str, Any]
"""Names, each with its default or `REQUIRED`."""

REQUIRED = inspect.Parameter.empty


def arguments(function: Callable[..., Any] | None, without: Collection[str] = ()) -> Arguments:
    every = inspect.signature(function).parameters.values() if function else ()
    return {p.name: p.default for p in every if p.name not in without}


def required(names: Iterable[str]) -> Arguments:
    return dict.fromkeys(names, REQUIRED)


def showing(function: Callable[..., Any], names: Arguments, like: Any = None) -> Callable[..., Any]:
    """`function(**values)`, seen as taking `names`. Messages call it `like`."""
    keyword = inspect.Parameter.KEYWORD_ONLY
    shown = [inspect.Parameter(name, keyword, default=value) for name, value in names.items()]
    if like is not None:
        functools.update_wrapper(function, like, updated=())
    vars(function).update(__signature__=inspect.Signature(shown))
    return function


def picked(values: Arguments, names: Arguments) -> Arguments:
    return {name: values[name] for name in names if name in values}


def call_with(function: Callable[..., Any], values: Arguments) -> Any:
    """Pass a function those of the values that it can take."""
    every = inspect.signature(function).parameters.values()
    takes_all = any(p.kind == p.VAR_KEYWORD for p in every)
    return function(**(values if takes_all else picked(values, arguments(function))))
