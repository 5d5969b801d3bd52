"""The variables and mutable objects that running code can reach, saved and restored."""

import array
import copy
import functools
import types
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from fado.core import Interpreter, Value
from fado.core.callers import is_users
from fado.core.mutation import overwrite
from fado.core.standins import globals_of, unproxied
from fado.graph import Graph, Node
from fado.trace import aliases

Contents = dict[Any, Any]
Memory = dict[int, tuple[Any, Contents]]  # each mutable object, by its id

UNBOUND: Any = object()
_OPAQUE = (type, types.ModuleType, Interpreter, Graph, Node)
_HIDDEN = (Iterator, deque, bytearray, array.array)
_ATOMS = frozenset({int, float, bool, str, type(None), np.float64})


def read(x: Any) -> Contents | None:
    """What a mutable object holds now."""
    if type(x) is Value:
        return {0: copy.copy(x)}
    if type(x) is types.CellType:
        try:
            return {0: x.cell_contents}
        except ValueError:
            return {0: UNBOUND}
    if isinstance(x, list):
        return dict(enumerate(x))
    if isinstance(x, dict):
        return dict(x)
    if isinstance(x, np.ndarray):
        return dict(enumerate(x.flat)) if x.dtype == object else {0: x.tobytes()}
    if isinstance(x, set):
        return dict.fromkeys(x)
    if isinstance(x, _HIDDEN):
        return {}
    if isinstance(x, _OPAQUE) or not (names := getattr(x, "__slots__", None)):
        return None
    return {name: getattr(x, name) for name in names if name[:2] != "__" and hasattr(x, name)}


def write(x: Any, contents: Contents) -> None:
    if type(x) is Value:
        with aliases.muted():
            overwrite(x, copy.copy(contents[0]))
    elif type(x) is types.CellType:
        x.cell_contents = contents[0]
        if contents[0] is UNBOUND:
            del x.cell_contents
    elif isinstance(x, list):
        x[:] = contents.values()
    elif isinstance(x, dict | set):
        x.clear()
        x.update(contents)
    elif not isinstance(x, np.ndarray):
        for name, item in contents.items():
            setattr(x, name, item)
    elif x.dtype != object:
        x[...] = np.frombuffer(contents[0], x.dtype).reshape(x.shape)
    else:
        for index, item in zip(np.ndindex(x.shape), contents.values()):
            x[index] = item


def same(holder: Any, a: Any, b: Any) -> bool:
    """Whether one place in ``holder`` has the same thing at two times."""
    if type(holder) is Value:
        return a.primal is b.primal and a.part is b.part
    return unproxied(a) is unproxied(b) or (
        type(a) is type(b) and type(a) in (bytes, *_ATOMS) and a == b
    )


def unchanged(holder: Any, a: Contents, b: Contents) -> bool:
    return a.keys() == b.keys() and all(same(holder, a[key], b[key]) for key in a)


def save(roots: Iterable[Any]) -> Memory:
    """Everything mutable that can be reached from the roots. A view is saved as its base."""
    memory: Memory = {}
    seen, pending = set(), list(roots)
    for x in map(unproxied, pending):
        if type(x) in _ATOMS or id(x) in seen or isinstance(x, _OPAQUE):
            continue
        seen.add(id(x))
        if type(x) is Value and x.links:
            pending += aliases.sources(x)
            if "base" in x.links:
                pending.append(x.links["base"][0])
                continue
        contents = read(x)
        if contents is not None:
            memory[id(x)] = (x, contents)
        if type(x) is Value or (isinstance(x, np.ndarray) and x.dtype != object):
            continue
        pending += x if isinstance(x, tuple) else (contents or {}).values()
        if isinstance(x, types.FunctionType):
            pending += reachable_from(x)
        elif isinstance(x, types.MethodType):
            pending += [x.__self__, x.__func__]
        elif isinstance(x, types.BuiltinMethodType | types.MethodWrapperType):
            pending.append(x.__self__)
        elif isinstance(x, functools.partial):
            pending += [x.func, x.args, x.keywords]
        elif type(attributes := getattr(x, "__dict__", None)) is dict:
            pending.append(attributes)
    return memory


def reachable_from(function: types.FunctionType) -> list[Any]:
    """The function's closure, and the global data that it names."""
    names = globals_of(function)
    named = map(names.get, function.__code__.co_names if is_users(names.get("__name__")) else ())
    return [*(function.__closure__ or ()), *(x for x in named if not callable(x))]


def holders(memory: Memory) -> list[Any]:
    return [x for x, _ in memory.values()]


def can_restore(memory: Memory) -> bool:
    """False if there is an iterator or the like, whose state cannot be put back."""
    return not any(isinstance(x, _HIDDEN) for x, contents in memory.values() if not contents)


def restore(memory: Memory) -> None:
    for x, contents in memory.values():
        if not unchanged(x, read(x) or {}, contents):
            write(x, contents)
