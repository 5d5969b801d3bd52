"""Everything outside its arguments that a function can read, and a quick test that none changed."""

import dis
import functools
import operator
import sys
import types
from collections.abc import Iterable
from typing import Any

import numpy as np

from fado.core import Interpreter, Primitive, Value
from fado.core.standins import globals_of, unproxied
from fado.trace import Untraceable
from fado.trace.handlers import guarded_spans

_LIBRARIES = frozenset({"numpy", "scipy", "fado", "fem"}) | sys.stdlib_module_names
# What these return is not determined by their arguments.
_CHANGING_MODULES = frozenset(
    {"random", "_random", "secrets", "uuid", "time", "datetime", "os", "posix", "nt", "sys"}
    | {"io", "_io", "pathlib", "numpy.random"}
)
_CHANGING_NAMES = frozenset({"open", "input", "eval", "exec", "globals", "__import__"})
_CHANGING_IN_NUMPY = frozenset({"random", "load", "loadtxt", "genfromtxt", "fromfile", "memmap"})
_PROBES = frozenset({"getattr", "hasattr", "vars", "__dict__", "AttributeError", "Exception"})
_BY_NAME = frozenset({"getattr", "hasattr", "vars", "__dict__", "attrgetter", "methodcaller"})
_CONSTANT = (
    *(int, float, complex, str, bytes, range, slice, types.NoneType, types.EllipsisType),
    *(np.generic, np.dtype, np.ufunc, types.CodeType, Primitive, Interpreter),
    *(types.MemberDescriptorType, types.GetSetDescriptorType, types.WrapperDescriptorType),
    *(types.MethodDescriptorType, operator.itemgetter, operator.attrgetter),
)
_PARTS: dict[Any, tuple[str, ...]] = {
    types.MethodType: ("__self__", "__func__"),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    type(functools.cache(abs)): ("__wrapped__",),
}
_TRANSPARENT = (object, tuple, list, dict, types.SimpleNamespace)
_WRITTEN_IN_C = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE
_MISSING = object()


def _is_library(module: Any) -> bool:
    """By name, unless the user's own file hides a module of the standard library."""
    package = str(module).partition(".")[0]
    if package not in sys.stdlib_module_names:
        return package in _LIBRARIES
    file = getattr(sys.modules.get(package), "__file__", None)
    return file is None or file.startswith((sys.base_prefix, sys.base_exec_prefix))


def _refuse_if_changing(module: Any, name: Any = "") -> None:
    parts = str(module).split(".")
    if {parts[0], ".".join(parts[:2])} & _CHANGING_MODULES or (
        parts[0] == "numpy" and name in _CHANGING_IN_NUMPY
    ):
        raise Untraceable(f"it uses {module}, whose results change from call to call")


class Guard:
    """``tests`` are Python expressions, over ``namespace``, that hold while nothing has changed.

    Raises ``Untraceable`` if the roots can reach something that cannot be watched.
    """

    def __init__(self, roots: Iterable[Any]) -> None:
        self.tests: list[str] = []
        self.namespace: dict[str, Any] = {"__name__": __name__, "is_": operator.is_}
        self.objects = list(roots)
        self._named: dict[int, str] = {}
        self._names: set[str] = set()  # every name and string in the code met so far
        self._strings: set[str] = set()  # those in its data
        self.catches = False  # whether it may handle an arithmetic error
        # Modules and classes with the names watched in each, or None for a library's module.
        self._scopes: list[tuple[Any, set[str] | None]] = []
        self._cells: list[types.CellType] = []
        seen, position = set(), 0
        while position < len(self.objects):
            for x in map(unproxied, self.objects[position:]):
                position += 1
                if type(x) is str:
                    self._strings.add(x)
                if id(x) not in seen and not isinstance(x, _CONSTANT):
                    seen.add(id(x))
                    self._visit(x)
            self._watch_scopes()
        for scope, watched in self._scopes:
            # A new attribute can hide a base class's, or be found by code that looks for it.
            if watched is not None and (isinstance(scope, type) or self._names & _PROBES):
                absent = self.name(frozenset(self._names - vars(scope).keys()))
                self.tests.append(f"{self.name(vars(scope))}.keys().isdisjoint({absent})")
            if watched is not None and self._names & _BY_NAME:
                self.tests.append(f"len({self.name(vars(scope))}) == {len(vars(scope))}")
        self.tests = list(dict.fromkeys(self.tests))
        self._all = eval(f"lambda: {' and '.join(self.tests) or True}", self.namespace)

    def name(self, x: Any) -> str:
        name = self._named.setdefault(id(x), f"g{len(self._named)}")
        self.namespace[name] = x
        return name

    def holds(self) -> bool:
        try:
            return self._all()
        except (LookupError, AttributeError, ValueError):
            return False

    def mutable(self) -> list[Any]:
        """The watched objects that running the function could change."""
        kinds = (list, dict, set, np.ndarray, types.CellType, Value)
        return [x for x in [*self.objects, *self._cells] if isinstance(x, kinds)]

    def _watch(self, expression: str, value: Any) -> None:
        self.tests.append(f"{expression} is {self.name(value)}")
        self.objects.append(value)

    def _watch_items(self, expression: str, items: Iterable[Any]) -> None:
        items = tuple(items)
        self.tests.append(f"len({expression}) == {len(items)}")
        if items:
            self.tests.append(f"all(map(is_, {expression}, {self.name(items)}))")
        self.objects += items

    def _watch_key(self, mapping: Any, key: str) -> None:
        if key in mapping:
            self._watch(f"{self.name(mapping)}[{key!r}]", mapping[key])
        else:
            self.tests.append(f"{self.name(key)} not in {self.name(mapping)}")

    def _watch_scopes(self) -> None:
        by_name = bool(self._names & _BY_NAME)  # then any attribute may be read
        for scope, watched in self._scopes:
            if watched is None:
                for attribute in self._names:
                    _refuse_if_changing(scope.__name__, attribute)
                continue
            for key, item in list(vars(scope).items()):
                special = isinstance(scope, type) and key.startswith("__") and callable(item)
                public = not key.startswith("_") and not isinstance(item, types.ModuleType)
                found = by_name and (public or key in self._strings)
                if key not in watched and (special or found or key in self._names):
                    watched.add(key)
                    self._watch_key(vars(scope), key)

    def _visit(self, x: Any) -> None:
        if isinstance(x, types.FunctionType):
            self._visit_function(x)
        elif isinstance(x, types.ModuleType):
            self._scopes.append((x, None if _is_library(x.__name__) else set()))
        elif isinstance(x, type):
            _refuse_if_changing(x.__module__)
            self._scopes += [(c, set()) for c in x.__mro__ if not _is_library(c.__module__)]
        elif type(x) in _PARTS:
            self.objects += [getattr(x, part) for part in _PARTS[type(x)]]
        elif isinstance(x, types.BuiltinFunctionType | types.MethodWrapperType | type(np.sum)):
            _refuse_if_changing(getattr(x, "__module__", None), x.__name__)
            if not isinstance(owner := getattr(x, "__self__", None), types.ModuleType):
                self.objects.append(owner)
        elif isinstance(x, np.ndarray):
            self.tests.append(f"{self.name(x)}.shape == {x.shape}")
            self.tests.append(f"{self.name(x)}.tobytes() == {self.name(x.tobytes())}")
            self.objects += x.ravel().tolist() if x.dtype == object else []
        elif type(x) is Value:
            if not x.tag.constant:
                raise Untraceable("")  # it is itself being differentiated or traced
            self._watch(f"{self.name(x)}.primal", x.primal)
        elif isinstance(x, set | frozenset):
            self._watch_items(self.name(x), x)
        else:
            self._visit_object(x)

    def _visit_object(self, x: Any) -> None:
        kind, name = type(x), self.name(x)
        if isinstance(x, tuple):
            self.objects += x
        elif isinstance(x, list | dict):
            self._watch_items(name, x)
            if isinstance(x, dict):
                self._watch_items(f"{name}.values()", x.values())
        elif any(c.__flags__ & _WRITTEN_IN_C and c not in _TRANSPARENT for c in kind.__mro__):
            raise Untraceable(f"it uses a {kind.__name__}, whose changes cannot be seen")
        self.objects.append(kind)
        if hasattr(x, "__dict__"):
            self._watch(f"{name}.__dict__", vars(x))
        for slot in (d for c in kind.__mro__ for d in vars(c).values()):
            if isinstance(slot, types.MemberDescriptorType) and not slot.__name__.startswith("__"):
                read = f"getattr({name}, {self.name(slot.__name__)}, {self.name(_MISSING)})"
                self._watch(read, getattr(x, slot.__name__, _MISSING))

    def _visit_function(self, f: types.FunctionType) -> None:
        if "uncompiled" in vars(f):
            self.objects.append(vars(f)["uncompiled"])
            return
        names = globals_of(f)
        module, name = names.get("__name__"), self.name(f)
        library = _is_library(module)
        for cell in f.__closure__ or ():
            try:
                contents = cell.cell_contents
            except ValueError:
                raise Untraceable("it uses a variable that has no value yet") from None
            self._watch(f"{self.name(cell)}.cell_contents", contents)
            self._cells.append(cell)
        if library:
            _refuse_if_changing(module, f.__name__)
            return
        self._watch(f"{name}.__code__", f.__code__)
        self.catches |= bool(guarded_spans(f.__code__))
        for attribute in "__defaults__", "__kwdefaults__":
            if getattr(f, attribute) is not None:
                self._watch(f"{name}.{attribute}", getattr(f, attribute))
        self.objects += [vars(f)] if vars(f) else []
        codes, globals_read = [f.__code__], dict[str, None]()
        for code in codes:
            codes += [x for x in code.co_consts if isinstance(x, types.CodeType)]
            self._names.update(code.co_names, (x for x in code.co_consts if isinstance(x, str)))
            for instruction in dis.get_instructions(code):
                opname, argument = instruction.opname, instruction.argval
                if opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                    globals_read[argument] = None
                elif opname == "IMPORT_NAME":
                    self.objects += [sys.modules.get(x) for x in (argument, argument.split(".")[0])]
                elif opname == "STORE_GLOBAL":
                    raise Untraceable(f"it assigns to the global variable {argument}")
        for key in globals_read:
            if key in _CHANGING_NAMES and key not in names:
                raise Untraceable(f"it calls {key}, whose results change from call to call")
            self._watch_key(names, key)
