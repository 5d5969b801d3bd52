"""``trace``: runs a function on traced values, again with more care each time it fails."""

import weakref
from collections.abc import Callable
from types import CodeType
from typing import Any

import numpy as np

import fado.arrays  # noqa: F401 (gives NumPy's functions their meaning on Values)
from fado.core import Value, is_traced, plain
from fado.core.errors import UnsupportedError
from fado.core.standins import adapt, rewriting
from fado.graph import Graph, Node
from fado.trace.errors import Abort, Untraceable
from fado.trace.handlers import guarded_spans
from fado.trace.tracer import MAX_NODES, Explored, Site, Tracer
from fado.trace.trees import flatten

_branching: weakref.WeakSet[Any] = weakref.WeakSet()  # code that is known to need rewriting


def trace(g: Graph, f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """``f``'s result as nodes, from arguments that hold nodes or object arrays of them.

    Numbers in the result become constants; tuples, lists and dicts are kept. Where ``f`` raises,
    the result is NaN, unless it always does. Raises ``Untraceable`` if there is no bounded graph.
    """
    result = trace_within(MAX_NODES, g, f, args, kwargs)
    return result.rebuild(x[()] for x in result.spoilt())


def trace_within(
    max_nodes: int, g: Graph, f: Callable[..., Any], args: Any, kwargs: Any, pure: bool = False
) -> Explored:
    """``trace`` with a limit on the graph. With ``pure``, ``f`` may not assign to its arguments."""
    code = getattr(f, "__code__", None)
    rewritten, avoided, reason = code in _branching, set[Site](), ""
    while True:
        tracer = Tracer(g, rewritten, avoided, max_nodes)
        try:
            return _attempt(tracer, f, args, kwargs, pure)
        except (Abort, Exception) as error:
            if tracer.met_branch and not rewritten:
                rewritten = True
                if code is not None:
                    _branching.add(code)
                continue
            reason = reason or _explain(error)
            if tracer.avoid_more():
                continue
            if isinstance(error, Abort | UnsupportedError | RecursionError):
                name = getattr(f, "__name__", "the function")
                kind = error.kind if isinstance(error, Abort) else Untraceable
                raise kind(f"{name} cannot be compiled: {reason}") from None
            raise
        finally:
            tracer.expire()


def _holds_nodes(x: Any) -> bool:
    if isinstance(x, np.ndarray) and x.dtype == object:
        return any(isinstance(item, Node) for item in x.flat) or not x.size
    return isinstance(x, Node)


def _attempt(tracer: Tracer, f: Callable[..., Any], args: Any, kwargs: Any, pure: bool) -> Explored:
    leaves, _, rebuild = flatten((args, kwargs), _holds_nodes)

    def rewrite(code: CodeType) -> CodeType:
        tracer.guarded |= guarded_spans(code)
        if not tracer.rewritten:
            return code
        from fado.trace import source  # most functions have no need of it

        return source.rewrite(code)

    def run() -> Any:
        args, kwargs = rebuild(map(tracer.wrap, leaves))
        given = pure and _state(args, kwargs)
        result = adapt(f)(*args, **kwargs)
        if tracer.met_branch and not tracer.rewritten:
            raise Abort("a bare `except` has caught the request to rewrite its branches")
        if tracer.caught:
            raise Abort(f"a handler hides that a plain number is needed at {tracer.caught}")
        if pure and _state(args, kwargs) != given:
            tracer.suspects = []
            raise Abort("it assigns to one of its arguments")
        return result

    with rewriting(rewrite), np.errstate(all="ignore"):
        return tracer.explore(run)


def _state(*arguments: Any) -> Any:
    values, form, _ = flatten(arguments, lambda x: type(x) is Value)
    return form, [plain(x).primal.tolist() if is_traced(x) else None for x in values]


def _explain(error: BaseException) -> str:
    if isinstance(error, Abort | UnsupportedError):
        return str(error)
    import traceback

    frames = traceback.extract_tb(error.__traceback__)
    own = __file__.removesuffix("attempts.py")[: -len("trace/")]
    place = next((x for x in reversed(frames) if not x.filename.startswith(own)), frames[-1])
    return f"{error}, at {place.filename}, line {place.lineno} (`{place.line}`)"
