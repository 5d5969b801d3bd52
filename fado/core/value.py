"""`Value`, the array that carries derivatives, and its side of NumPy's dispatch protocols."""

from __future__ import annotations

import importlib
import math
import numbers
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from fado.core import bulk
from fado.core.callers import sparse_product_asks, user_asks
from fado.core.errors import unsupported_error

if TYPE_CHECKING:
    from fado.core.primitive import Interpreter

# What a NumPy function, a ufunc or a named array method does when it meets a Value.
HANDLERS: dict[Any, Callable[..., Any]] = {}
# Modules with more handlers, too slow to import until an unknown function turns up.
LAZY_HANDLERS: list[str] = []

FLOAT = np.dtype(np.float64)


def handles(*functions: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register the decorated function as the meaning of `functions` on Values."""

    def register(handler: Callable[..., Any]) -> Callable[..., Any]:
        HANDLERS.update(dict.fromkeys(functions, handler))
        return handler

    return register


def _operator(ufunc: np.ufunc) -> Callable[..., Any]:
    def method(self: Value, other: Any) -> Any:
        return HANDLERS[ufunc](self, other if type(other) is Value else operand(other))

    return method


def _reflected(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda self, other: HANDLERS[ufunc](operand(other), self)


def _in_place(ufunc: np.ufunc) -> Callable[..., Any]:
    def method(self: Value, other: Any) -> Any:
        result = HANDLERS[ufunc](self, operand(other))
        if not self.shape:  # scalars are immutable, as NumPy's are
            return result
        self[...] = result
        return self

    return method


def _operators(ufunc: np.ufunc) -> tuple[Callable[..., Any], ...]:
    return _operator(ufunc), _reflected(ufunc), _in_place(ufunc)


def _product(kind: Callable[..., Any], on_left: bool) -> Callable[..., Any]:
    dense = kind(np.matmul)
    return lambda self, other: (
        HANDLERS["sparse"](other, self, on_left) if is_sparse(other) else dense(self, other)
    )


def is_sparse(x: Any) -> bool:
    return hasattr(type(x), "tocsr")


def _equality(ufunc: np.ufunc) -> Callable[..., Any]:
    def method(self: Value, other: Any) -> Any:
        if not isinstance(other, Value | np.ndarray | np.generic | numbers.Real | list | tuple):
            return NotImplemented
        return HANDLERS[ufunc](self, operand(other))

    return method


def _method(key: Any) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: HANDLERS[key](self, *args, **kwargs)


class Value:
    """A float64 scalar or array that belongs to an interpreter, its `tag`.

    `primal` is the same quantity one level down: numbers, or a Value with an older tag. `part` is
    whatever else the interpreter keeps. Neither is ever changed in place; item assignment rebinds
    them, so code that keeps a Value which the user can still reach keeps a `snapshot` of it.
    """

    __slots__ = ("__weakref__", "links", "part", "primal", "shape", "still", "tag")

    def __init__(self, tag: Interpreter, primal: Any, part: Any = None, still: Any = None) -> None:
        self.tag: Any = tag
        self.primal = primal
        self.part = part
        self.still = still  # a mask of the entries known to be locally constant, or None
        self.shape: tuple[int, ...] = primal.shape
        self.links: dict[str, Any] | None = None  # rare ties to other Values, such as views

    dtype = FLOAT
    __array_priority__ = 100.0

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """To `isinstance` in the user's code it is what it stands for, so the same branch runs."""
        if user_asks(sys._getframe(1)):
            return np.ndarray if self.shape else np.float64
        return Value

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    T = property(_method(np.transpose))
    mT = property(_method(np.matrix_transpose))
    flat = property(_method("flat"))
    real = property(_method(np.real))
    imag = property(_method(np.imag))

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __matmul__, __rmatmul__ = _product(_operator, False), _product(_reflected, True)
    __imatmul__ = _in_place(np.matmul)
    __and__, __rand__, __iand__ = _operators(np.logical_and)
    __or__, __ror__, __ior__ = _operators(np.logical_or)
    __xor__, __rxor__, __ixor__ = _operators(np.logical_xor)
    __divmod__, __rdivmod__ = _operator(np.divmod), _reflected(np.divmod)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __eq__, __ne__ = _equality(np.equal), _equality(np.not_equal)
    __neg__, __pos__ = _method(np.negative), _method(np.positive)
    __abs__, __invert__ = _method(np.absolute), _method(np.logical_not)
    __floor__, __ceil__, __trunc__ = _method(np.floor), _method(np.ceil), _method(np.trunc)
    __round__ = _method(np.round)
    __getitem__, __setitem__ = _method("getitem"), _method("setitem")
    __hash__ = None  # type: ignore[assignment]

    def __getattr__(self, name: str) -> Any:
        """Array methods, and the `x.sin()` by which NumPy maps a ufunc over an object array."""
        handler = HANDLERS.get(f"ndarray.{name}")
        function = getattr(np, name, None) if not name.startswith("_") else None
        if handler is None and (isinstance(function, np.ufunc) or hasattr(np.ndarray, name)):
            handler = function if callable(function) else None
        if handler is None:
            raise AttributeError(f"a fado Value has no attribute {name!r}")
        return lambda *args, **kwargs: handler(self, *args, **kwargs)

    def __copy__(self) -> Value:
        return Value(self.tag, self.primal, self.part, self.still)

    def __deepcopy__(self, memo: Any) -> Value:
        return self.__copy__()

    def __reduce__(self) -> Any:
        return np.array, (self.tag.numbers(self, "Pickling"),)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a scalar")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.tag.truth(self))

    def __float__(self) -> float:
        return float(self.tag.numbers(self, "Conversion to float"))

    def __int__(self) -> int:
        return int(self.tag.integer(self))

    def __index__(self) -> int:
        """Traced branches turn the integers that they choose between into Values."""
        if self.shape or not self.tag.symbolic:
            raise TypeError("a differentiated value or an array cannot be used as an integer")
        return int(self)

    def __format__(self, spec: str) -> str:
        return format(self.primal, spec) if spec and not self.tag.symbolic else repr(self)

    def __repr__(self) -> str:
        return str(self.tag.describe(self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if self.tag.constant or (dtype is not None and dtype != np.dtype(object)):
            return np.array(self.tag.numbers(self, "Conversion to a plain array"), dtype)
        if sparse_product_asks(sys._getframe(1)):
            return np.array(None)
        self.tag.boxed = True
        entries = np.empty(self.shape, object)
        for index in np.ndindex(self.shape):
            entries[index] = self[index]
        return entries

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if options or method != "__call__":
            return HANDLERS["ufunc"](ufunc, method, inputs, options)
        handler = HANDLERS.get(ufunc) or find_handler(ufunc)
        if handler is None:
            return on_constants(ufunc, inputs, {})
        if len(inputs) == 1:
            return handler(self)
        return handler(*[x if type(x) is Value else operand(x) for x in inputs])

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        handler = HANDLERS.get(function) or find_handler(function)
        if handler is None:
            return on_constants(function, args, kwargs)
        if kwargs:
            return HANDLERS["keywords"](function, handler, args, kwargs)
        return handler(*args)


def find_handler(function: Any) -> Callable[..., Any] | None:
    for module in LAZY_HANDLERS:
        if function not in HANDLERS:
            importlib.import_module(module)
    return HANDLERS.get(function)


def on_constants(function: Any, args: Any, kwargs: Any) -> Any:
    """Run a function that has no handler, provided that no derivative is at stake."""

    def numbers_of(x: Any) -> Any:
        if type(x) in (list, tuple):
            return type(x)(numbers_of(item) for item in x)
        if type(x) is not Value:
            return x
        if not x.tag.constant:
            module = getattr(function, "__module__", None)
            raise unsupported_error(f"{module}.{function.__name__}".removeprefix("None."))
        view = x.primal.view()
        view.flags.writeable = False
        return view

    return function(*numbers_of(args), **{key: numbers_of(x) for key, x in kwargs.items()})


def operand(x: Any) -> Any:
    """`x` as a Value, a float64 array or a float64 scalar: the arguments that primitives take."""
    kind = type(x)
    if kind is Value or kind is np.float64:
        return x
    if kind is float or kind is int:
        return np.float64(x)
    if kind is np.ndarray and x.dtype is FLOAT:
        return x
    if (kind is list or kind is tuple) and holds_values(x):
        return HANDLERS[np.stack](x)
    if isinstance(x, numbers.Real):
        return np.float64(float(x))
    array = np.asarray(x)
    if array.dtype.kind in "biuf" and not isinstance(x, np.ma.MaskedArray):
        return array.astype(FLOAT)[()]
    if array.dtype.kind == "O" and all(isinstance(e, Value | numbers.Real) for e in array.flat):
        return HANDLERS[np.reshape](operand(array.ravel().tolist()), array.shape)
    if array.dtype.kind == "c":
        raise unsupported_error("complex numbers")
    if is_sparse(x):
        raise unsupported_error("a sparse matrix in anything but A @ x or x @ A")
    hint = "; x() is the value of a var" if hasattr(x, "__fado_call__") else ""
    raise TypeError(f"expected real numbers or an array of them, not {type(x).__name__}{hint}")


def holds_values(x: Any) -> bool:
    """Whether `x` is a Value, or a nest of lists, tuples and object arrays with one in it."""
    if isinstance(x, list | tuple):
        return any(map(holds_values, x))
    if isinstance(x, np.ndarray):
        return x.dtype == object and any(map(holds_values, x.flat))
    return type(x) is Value


def plain(x: Any) -> Any:
    """`x` without its derivatives: numbers, or a traced Value. Not to be changed in place."""
    while type(x) is Value and not x.tag.symbolic:
        x = x.primal
    return x


def is_traced(x: Any) -> bool:
    """Whether the numbers in `x` are unknown, so that nothing may branch on them."""
    return type(plain(x)) is Value


def snapshot(x: Any) -> Any:
    """`x` as it is now, whatever is assigned to it later."""
    if type(x) is Value:
        return x.primal.copy() if x.tag.constant else x.__copy__()
    return bulk.copy(x) if isinstance(x, np.ndarray) else x
