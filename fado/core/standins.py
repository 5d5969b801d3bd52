"""Run a copy of a function in which `np` and `math` accept Values everywhere.

NumPy does not dispatch `np.zeros`, `np.array` or `math.sin`. The copy looks its globals up in the
original's at each use and translates what it finds, so nothing is patched and nothing goes stale.
"""

import builtins
import contextlib
import contextvars
import dis
import enum
import functools
import math
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fado.core.callers import is_users
from fado.core.primitive import assignable, unwrap
from fado.core.value import HANDLERS, Value, holds_values, operand, plain, snapshot

Rewrite = Callable[[types.CodeType], types.CodeType]

_rewrite: contextvars.ContextVar[Rewrite | None] = contextvars.ContextVar("rewrite", default=None)
_inside = contextvars.ContextVar("inside", default=False)


@contextlib.contextmanager
def rewriting(rewrite: Rewrite) -> Iterator[None]:
    """Pass the code of every adapted function that is called in this block through `rewrite`."""
    token = _rewrite.set(rewrite)
    try:
        yield
    finally:
        _rewrite.reset(token)


def adapt(f: Any) -> Any:
    """`f`, with `np.zeros` and item assignment, `np.array([[a, b], ...])` and `math.sin` working
    on differentiated values, in it and in the functions and methods that it calls."""
    if isinstance(f, types.FunctionType) and _is_plain(f) and not _is_transform(f):
        return f if hasattr(f, "_fado_original") else _adapted_function(f)
    return translate(f)


def _adapted_function(f: types.FunctionType) -> Any:
    @functools.wraps(f)
    def adapted(*args: Any, **kwargs: Any) -> Any:
        code, rewrite = f.__code__, _rewrite.get()
        names = _Globals(f.__globals__)
        rebound = _rebound_names(code)
        cells = tuple(
            cell if name in rebound else _translated_cell(cell)
            for name, cell in zip(code.co_freevars, f.__closure__ or ())
        )
        defaults = tuple(map(translate, f.__defaults__ or ()))
        copy = types.FunctionType(rewrite(code) if rewrite else code, names, None, defaults, cells)
        copy.__kwdefaults__ = {k: translate(x) for k, x in (f.__kwdefaults__ or {}).items()}
        outermost = not _inside.get()
        token = _inside.set(True)
        try:
            result = copy(*map(translate, args), **{k: translate(x) for k, x in kwargs.items()})
            return _ordinary(result) if outermost else result
        finally:
            _inside.reset(token)
            for name in rebound & names.keys():  # `global` statements
                f.__globals__[name] = names.pop(name)

    adapted._fado_original = f  # type: ignore[attr-defined]
    return adapted


def _ordinary(result: Any) -> Any:
    """The result as code that is not adapted expects it: with plain arrays and objects."""
    if type(result) in (tuple, list):
        return type(result)(map(_ordinary, result))
    if type(result) is dict:
        return {key: _ordinary(item) for key, item in result.items()}
    return snapshot(result) if unwrap(result) is not result else unproxied(result)


@functools.lru_cache(maxsize=1024)
def _rebound_names(code: types.CodeType) -> frozenset[str]:
    stores = ("STORE_GLOBAL", "STORE_DEREF")
    own = {op.argval for op in dis.get_instructions(code) if op.opname in stores}
    inner = [_rebound_names(c) for c in code.co_consts if isinstance(c, types.CodeType)]
    return frozenset(own.union(*inner))


def _translated_cell(cell: types.CellType) -> types.CellType:
    try:
        contents = cell.cell_contents
    except ValueError:
        return cell
    if isinstance(contents, type):  # super() needs the class itself
        return cell
    translated = translate(contents)
    return cell if translated is contents else types.CellType(translated)


class _Globals(dict[str, Any]):
    def __init__(self, original: dict[str, Any]) -> None:
        kept: dict[str, Any] = {
            k: original[k] for k in ("__name__", "__package__", "__spec__") if k in original
        }
        super().__init__(kept, __builtins__=vars(builtins) | {"__import__": _import})
        self.original = original

    def __missing__(self, name: str) -> Any:
        return translate(self.original[name])


def globals_of(f: types.FunctionType) -> dict[str, Any]:
    """The module's own names, even for a function that was defined inside an adapted one."""
    return getattr(f.__globals__, "original", f.__globals__)


def _import(*args: Any, **kwargs: Any) -> Any:
    return translate(builtins.__import__(*args, **kwargs))


def translate(x: Any) -> Any:
    """What adapted code sees in place of `x`."""
    kind = type(x)
    if kind in (Value, float, int, np.ndarray, _Proxy):
        return x
    if kind is types.ModuleType:
        top = x.__name__.partition(".")[0]
        return _Proxy(x) if top in ("numpy", "math") or is_users(x.__name__) else x
    if kind is types.MethodType and type(x.__func__) is types.FunctionType:
        function = translate(x.__func__)
        return x if function is x.__func__ else types.MethodType(function, translate(x.__self__))
    if kind is functools.partial:
        return functools.partial(translate(x.func), *x.args, **x.keywords)
    if kind in (list, tuple) and x and all(type(item) is types.FunctionType for item in x):
        return kind(map(translate, x))
    if kind is dict and x and all(type(item) is types.FunctionType for item in x.values()):
        return {key: translate(item) for key, item in x.items()}
    if isinstance(x, type):
        special = issubclass(x, BaseException | enum.Enum | tuple)
        return _Proxy(x) if is_users(x.__module__) and not special else x
    module = getattr(x, "__module__", None) if callable(x) else None
    if module == "math":
        return _math_function(x)
    if isinstance(module, str) and module.startswith("numpy") and kind is not np.ufunc:
        return _numpy_function(x) if hasattr(x, "__name__") else x
    if kind is types.FunctionType and _is_transform(x):  # such as grad(f): f is what to adapt
        cells = tuple(c if c.cell_contents is x else _translated_cell(c) for c in x.__closure__)
        return types.FunctionType(x.__code__, x.__globals__, x.__name__, x.__defaults__, cells)
    if kind is types.FunctionType:
        return adapt(x) if is_users(x.__globals__.get("__name__")) and _is_plain(x) else x
    if isinstance(x, BaseException | enum.Enum | tuple | dict | list | np.ndarray | str | float):
        return x
    return _Proxy(x) if is_users(kind.__module__) else x


def _is_transform(f: types.FunctionType) -> bool:
    module = f.__globals__.get("__name__", "")
    return bool(f.__closure__) and module.startswith(("fado.transforms", "fado.leibnitz"))


def _is_plain(f: types.FunctionType) -> bool:
    return type(f.__globals__) is not _Globals


def unproxied(x: Any) -> Any:
    return object.__getattribute__(x, "target") if type(x) is _Proxy else x


class _Proxy:
    """A module, or a user's class or object, whose attributes are translated as they are read."""

    def __init__(self, target: Any) -> None:
        object.__setattr__(self, "target", target)

    def __getattribute__(self, name: str) -> Any:
        target = unproxied(self)
        if name == "__class__":
            return type(target)
        member = getattr(type(target), name, None)
        if type(member) is property and member.fget:
            return translate(member.fget)(self)
        return translate(getattr(target, name))

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(unproxied(self), name, value)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        target = unproxied(self)
        if not isinstance(target, type):
            return translate(target.__call__)(*args, **kwargs)
        cls: Any = target
        if type(cls) is not type or cls.__new__ is not object.__new__:
            return translate(cls(*args, **kwargs))
        instance: Any = object.__new__(cls)
        translate(instance.__init__)(*args, **kwargs)
        return _Proxy(instance)


def _forwarded(name: str) -> Callable[..., Any]:
    def method(self: _Proxy, *args: Any) -> Any:
        target = unproxied(self)
        special = getattr(type(target), name, None)
        if special is None and name == "__bool__":
            return bool(target)
        if special is None:
            raise TypeError(f"{type(target).__name__!r} object has no {name}")
        if type(special) is types.FunctionType:
            return translate(special)(self, *args)
        return special(target, *map(unproxied, args))

    return method


for _name in [
    "getitem",
    "setitem",
    "len",
    "iter",
    "next",
    "contains",
    "bool",
    "hash",
    "eq",
    "repr",
    "str",
    "float",
    "index",
    "enter",
    "exit",
    "neg",
    "add",
    "radd",
    "sub",
    "rsub",
    "mul",
    "rmul",
    "truediv",
    "rtruediv",
    "matmul",
    "rmatmul",
    "pow",
    "instancecheck",
    "subclasscheck",
]:
    setattr(_Proxy, f"__{_name}__", _forwarded(f"__{_name}__"))


def _numpy_function(function: Any) -> Any:
    """NumPy's own, but it finds Values in lists and its float arrays can be assigned Values."""

    if function is np.isscalar:  # it must be called from the user's own frame
        return function

    def stand_in(*args: Any, **kwargs: Any) -> Any:
        if function in HANDLERS and any(map(holds_values, (*args, *kwargs.values()))):
            kwargs.pop("like", None)
            return HANDLERS["keywords"](function, HANDLERS[function], args, kwargs)
        if function in (np.zeros, np.ones, np.empty) and kwargs.get("dtype") is object:
            del kwargs["dtype"]
        result = function(*args, **kwargs)
        shared = type(result) is np.ndarray and any(
            type(x) is np.ndarray and np.may_share_memory(x, result) for x in args
        )
        return result if shared else assignable(result)

    return stand_in


_MATH_NAMES = {"pow": "power", "fabs": "absolute", "fsum": "sum", "atan2": "arctan2"} | {
    f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
}
_MATH_SPECIAL = {"erf": "erf", "erfc": "erfc", "gamma": "gamma", "lgamma": "gammaln"}
_MATH_COMPOSITES: dict[str, Callable[..., Any]] = {
    "log": lambda x, base=None: np.log(x) if base is None else np.log(x) / np.log(base),
    "hypot": lambda *x: np.linalg.norm(operand(x)),
    "dist": lambda p, q: np.linalg.norm(operand(p) - operand(q)),
    "isclose": lambda a, b, rel_tol=1e-9, abs_tol=0.0: (
        abs(a - b) <= np.maximum(rel_tol * np.maximum(abs(a), abs(b)), abs_tol)
    ),
    "prod": math.prod,
}


def _math_function(function: Any) -> Any:
    name = function.__name__

    def stand_in(*args: Any, **kwargs: Any) -> Any:
        args = tuple(list(x) if isinstance(x, Iterator) else x for x in args)
        if not holds_values(args):
            return function(*args, **kwargs)
        if all(isinstance(plain(x), float | int) for x in args):
            function(*map(plain, args), **kwargs)  # raises outside its domain, for `except` to see
        if name in _MATH_COMPOSITES:
            return _MATH_COMPOSITES[name](*args, **kwargs)
        if name in _MATH_SPECIAL:
            import scipy.special

            return getattr(scipy.special, _MATH_SPECIAL[name])(*args)
        return getattr(np, _MATH_NAMES.get(name, name), function)(*map(operand, args))

    return stand_in
