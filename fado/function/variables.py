"""`var` and `d`. Operators and NumPy functions on variables are recorded as they are evaluated."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fado.core.callers import sparse_product_asks, user_asks
from fado.core.errors import ConversionError, user_line
from fado.core.primitive import unwrap
from fado.core.standins import adapt
from fado.core.value import Value, is_sparse, operand, snapshot
from fado.function import nodes
from fado.function.nodes import Node, Plan, clock, current
from fado.function.sweeps import Tape
from fado.modes.base import defined
from fado.transforms.trees import result

_SHAPE_QUERIES = frozenset({np.shape, np.ndim, np.size})
_MUTATORS = frozenset({np.copyto, np.put, np.place, np.putmask, np.fill_diagonal})
_SELECTING = (np.nonzero, np.flatnonzero, np.argwhere, np.unique, np.trim_zeros)
_IN_PLACE_METHODS = frozenset({"sort", "partition", "put", "resize"})
_ATOMS = (int, float, np.generic, str, type(None))


def _record(function: Callable[..., Any], *args: Any, selects: bool = False) -> Any:
    """Make the call. `args` are variables, and constants that nothing else can change.

    With `selects`, their values may decide the result's shape.
    """
    values, stamp, ragged = [], clock.changed, False
    for x in args:
        if type(x) is Variable:
            if x._replaced:
                raise _alias_error(x)
            ragged = ragged or x._ragged
            values.append(x._value)
            x._used = True
            if not x._holds and x._current != stamp:
                stamp = -1
        else:
            values.append(x)
    node = Variable(value := function(*values), (function, args), stamp)
    node._ragged = (ragged or selects) and getattr(value, "shape", None) != ()
    if not isinstance(value, tuple | list):
        return node
    items = [_record(operator.getitem, node, i) for i in range(len(value))]
    return value._make(items) if hasattr(value, "_make") else type(value)(items)


def record_call(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """`_record`, for any arguments, with variables anywhere inside lists, tuples and dicts."""
    found: list[Variable] = []

    def outline(x: Any) -> Callable[[Any], Any]:
        if type(x) is np.ndarray and x.dtype == object:
            x = _operand(x)
        if type(x) is Variable:
            found.append(x)
            return operator.itemgetter(len(found) - 1)
        if type(x) is dict:
            entries = {key: outline(item) for key, item in x.items()}
            return lambda values: {key: fill(values) for key, fill in entries.items()}
        if type(x) in (list, tuple):
            items, kind = [outline(item) for item in x], type(x)
            return lambda values: kind([fill(values) for fill in items])
        constant = _constant(x)
        return lambda values: constant

    positional, named = outline(tuple(args)), outline(dict(kwargs))
    variables, found[:] = tuple(found), []  # `outline` is in a cycle, so it is freed late
    call = lambda *values: function(*positional(values), **named(values))
    masked = function is not np.where and any(_is_mask(x._value) for x in variables)
    selects = masked or function in _SELECTING or (function is np.where and len(args) == 1)
    return _record(call, *variables, selects=selects)


def _is_mask(x: Any) -> bool:
    return type(x) is np.ndarray and x.dtype == bool


def _constant(x: Any) -> Any:
    x = unwrap(x)
    if type(x) is Value:
        raise TypeError(
            f"a graph variable met a value that is being differentiated or traced, at "
            f"{user_line()}. Use its value x(), or differentiate a Function by calling it."
        )
    return snapshot(x)


def _holds_variables(x: Any) -> bool:
    if type(x) is np.ndarray and x.dtype == object:
        x = x.tolist()
    return type(x) is Variable or (type(x) in (list, tuple) and any(map(_holds_variables, x)))


def _operand(x: Any) -> Any:
    """An operator's argument, as one variable or one constant."""
    if type(x) is Variable or isinstance(x, _ATOMS):
        return x
    if type(x) is np.ndarray and x.dtype == object:
        x = x.tolist()
    if is_sparse(x):
        return x.copy()
    if _holds_variables(x):
        return _record(_stacked, *map(_operand, x)) if type(x) is not Variable else x
    return _constant(x if type(x) in (np.ndarray, Value) else operand(x))


def _stacked(*items: Any) -> Any:
    return np.stack([*map(operand, items)])


def _floats(x: Any) -> Any:
    x = operand(x)
    return x[()] if type(x) is np.ndarray and not x.shape else x


def _binary(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, other: _record(function, self, _operand(other))


def _pair(function: Callable[..., Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _binary(function), lambda self, other: _record(function, _operand(other), self)


def _triple(function: Callable[..., Any]) -> tuple[Callable[..., Any], ...]:
    def in_place(self: Variable, other: Any) -> Any:
        other = _operand(other)
        if self._expression is None and type(other) is not Variable:
            raise TypeError(
                f"an augmented assignment to a literal is ambiguous, at {user_line()}. Write "
                "x.set(x() - step) to change its value, or x = x - step for a new expression."
            )
        updated, changed = _record(function, self, other), [self] if self.ndim else []
        for x in changed:  # a view takes its base with it
            x._replaced = user_line()
            bases = x._expression[1] if x._expression and not x._holds else ()
            arrays = (y for y in bases if type(y) is Variable and y.ndim)
            changed += [y for y in arrays if np.may_share_memory(x._value, y._value)]
        return updated

    return *_pair(function), in_place


def _unary(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self: _record(function, self)


def _equality(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Variable, other: Any) -> Any:
        if not isinstance(other, Variable | int | float | np.generic | np.ndarray | list | tuple):
            return NotImplemented
        return _record(function, self, _operand(other))

    return method


def _conversion_error(what: str) -> ConversionError:
    return ConversionError(
        f"{what} would cut a variable off from its graph, at {user_line()}. Use np.sin and its "
        "kin in place of math.sin, and a = a + x in place of a += x; x() is the plain value."
    )


def _alias_error(x: Variable) -> TypeError:
    return TypeError(
        f"this array is used at {user_line()}, after another name for it was updated at "
        f"{x._replaced}. A graph cannot change it in place as NumPy would: write z = z + ..., "
        "and use z for the sum."
    )


def _mutation_error() -> TypeError:
    return TypeError(
        f"a variable cannot be changed in place, at {user_line()}. Use x.set(...), np.where or "
        "np.stack, or do it inside a function that is given to var(function, x)."
    )


class Variable(Node):
    """A scalar or an array in a graph: made by `var`, or by NumPy from other variables."""

    __slots__ = ("__weakref__",)
    __array_priority__ = 200.0

    def __call__(self) -> Any:
        """The value."""
        if self._replaced and not self._holds:
            raise _alias_error(self)
        return result(current(self))

    def set(self, value: Any) -> None:
        """Hold a new value, or a new expression, which is evaluated at once."""
        value, self._replaced = _operand(value), None
        if type(value) is not Variable:
            self._ragged = False
            return nodes.assign(self, _floats(value), None)
        if value is self or (
            self._used and any(x is self for x in nodes.ordered([value], lambda x: x is self))
        ):
            raise ValueError(
                f"this expression depends on the variable that is set to it, which makes a "
                f"cycle, at {user_line()}. To update a value, read it: x.set(x() + 1)."
            )
        if value._replaced:
            raise _alias_error(value)
        value._used, self._ragged = True, value._ragged
        nodes.assign(self, _floats(current(value)), (_floats, (value,)))

    def set_derivative(self, derivative: Any) -> None:
        """Seed a source for `Function.push_tangent`, or a target for `Function.pull_gradient`."""
        self._derivative = self._seed = _floats(_constant(derivative))

    def backward(self, gradient: Any = None) -> None:
        """Evaluate this scalar, and add its gradient to the `grad` of all that it depends on.

        An array needs `gradient`, the weights of its entries.
        """
        tape = Tape(Plan([self]))
        if gradient is None and self.size != 1:
            raise ValueError(
                f"backward needs a scalar, not shape {self.shape}; sum it, or give the weights of "
                "its entries: y.backward(weights)"
            )
        seed = _floats(np.ones(self.shape) if gradient is None else _constant(gradient))
        if seed.shape != self.shape:
            raise ValueError(f"the gradient has shape {seed.shape}, where {self.shape} is needed")
        gradients = tape.pull({self: seed}, ())
        for node, term in gradients.items():
            if node._grad is not None and node._grad[0].shape != term.shape:
                raise ValueError(
                    f"a variable of shape {term.shape} still has a grad of shape "
                    f"{node._grad[0].shape}; reset it with zero_grad()"
                )
        with np.errstate(invalid="ignore"):
            for node, term in gradients.items():
                node._grad = (term, False) if node._grad is None else (node._grad[0] + term, True)

    @property
    def grad(self) -> Any:
        """The sum of the gradients from each `backward` since it was last reset."""
        total, is_own = self._grad or (np.zeros(self.shape)[()], True)
        self._grad = (total if is_own else result(total)), True
        return defined(self._grad[0])

    @grad.setter
    def grad(self, value: Any) -> None:
        if value is None or (np.ndim(value) == 0 and value == 0):
            self._grad = None
        else:
            self._grad = np.broadcast_to(_floats(_constant(value)), self.shape)[()], False

    def zero_grad(self) -> None:
        self._grad = None

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self._measured())

    def _measured(self) -> Any:
        """The value, for its shape. Counting a mask's entries in Python is a test of the data."""
        counted = self._ragged and user_asks(sys._getframe(2))
        return nodes.decided(self) if counted else self._value

    ndim = property(lambda self: np.ndim(self._value))
    size = property(lambda self: np.size(self._measured()))
    dtype = property(lambda self: np.result_type(self._value))
    T, mT = property(_unary(np.transpose)), property(_unary(np.matrix_transpose))

    __add__, __radd__, __iadd__ = _triple(operator.add)
    __sub__, __rsub__, __isub__ = _triple(operator.sub)
    __mul__, __rmul__, __imul__ = _triple(operator.mul)
    __truediv__, __rtruediv__, __itruediv__ = _triple(operator.truediv)
    __floordiv__, __rfloordiv__ = _pair(operator.floordiv)
    __mod__, __rmod__ = _pair(operator.mod)
    __pow__, __rpow__, __ipow__ = _triple(operator.pow)
    __matmul__, __rmatmul__ = _pair(operator.matmul)
    __and__, __rand__ = _pair(operator.and_)
    __or__, __ror__ = _pair(operator.or_)
    __xor__, __rxor__ = _pair(operator.xor)
    __lt__, __le__ = _binary(operator.lt), _binary(operator.le)
    __gt__, __ge__ = _binary(operator.gt), _binary(operator.ge)
    __eq__, __ne__ = _equality(operator.eq), _equality(operator.ne)
    __neg__, __pos__ = _unary(operator.neg), _unary(operator.pos)
    __abs__, __invert__ = _unary(operator.abs), _unary(operator.invert)
    __hash__ = object.__hash__

    def __getitem__(self, index: Any) -> Any:
        if type(index) is int:
            return _record(operator.getitem, self, index)
        return record_call(operator.getitem, (self, index), {})

    def __setitem__(self, index: Any, value: Any) -> None:
        raise _mutation_error()

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a scalar")
        return len(nodes.decided(self) if self._ragged else self._value)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> bool:
        return bool(nodes.decided(self))

    def __index__(self) -> int:
        operator.index(self._value)
        return int(nodes.decided(self))

    def __int__(self) -> int:
        if self.dtype.kind == "f":
            raise ConversionError(
                f"int() would cut a variable off from its graph, at {user_line()}. Write int(x()) "
                "for its present value, or np.trunc(x) for an expression."
            )
        return int(nodes.decided(self))

    def __float__(self) -> float:
        raise _conversion_error("Conversion to float")

    def __format__(self, spec: str) -> str:
        return format(current(self), spec) if spec else repr(self)

    def __repr__(self) -> str:
        return f"var({current(self)})"

    def __getattr__(self, name: str) -> Any:
        """Array methods, and the `x.sin()` by which NumPy maps a ufunc over an object array."""
        function = None if name.startswith("_") else getattr(np, name, None)
        if isinstance(function, np.ufunc):
            return functools.partial(function, self)
        if name in _IN_PLACE_METHODS:
            raise _mutation_error()
        if not (function and callable(getattr(np.ndarray, name, None))) and name != "flatten":
            raise AttributeError(f"a fado variable has no attribute {name!r}; x() is its value")
        method = lambda x, /, *args, **kwargs: getattr(x, name)(*args, **kwargs)
        return lambda *args, **kwargs: record_call(method, (self, *args), kwargs)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if dtype is not None and dtype != np.dtype(object):
            raise _conversion_error("Conversion to a plain array")
        if sparse_product_asks(sys._getframe(1)):
            return np.array(None)
        entries = np.empty(self.shape, object)
        for index in np.ndindex(self.shape):
            entries[index] = self[index] if index else self
        return entries

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if "out" in options or method == "at":
            raise _conversion_error("Updating an array in place")
        if options or method != "__call__":
            return record_call(getattr(ufunc, method), inputs, options)
        return _record(ufunc, *map(_operand, inputs))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in _MUTATORS or kwargs.get("out") is not None:
            raise _conversion_error("Updating an array in place")
        if function in _SHAPE_QUERIES:
            value = self._value if function is np.ndim else self._measured()
            return function(value, *args[1:], **kwargs)
        return record_call(function, args, kwargs)

    __fado_call__ = staticmethod(record_call)  # for functions with rules of their own


def var(value: Any = 0.0, /, *args: Any, **kwargs: Any) -> Any:
    """A variable that holds a value, or an expression, which is evaluated at once.

    `var(function, *args)` holds a whole call, which is made again at each evaluation. The function
    may branch, loop, assign to arrays and use `fado.root`.
    """
    if callable(value) and type(value) is not Variable:
        value = record_call(functools.partial(_on_copies, adapt(value)), args, kwargs)
        if isinstance(value, tuple | list):
            return tuple(map(var, value))
    elif args or kwargs:
        raise TypeError("var takes one value, or a function and its arguments")
    variable = Variable(None, None, -1)
    variable.set(value)
    return variable


def _on_copies(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    out = function(*_copied(args), **_copied(kwargs))
    if _holds_variables(out):
        raise TypeError("the function given to var uses a variable; pass that as an argument")
    settled = lambda y: snapshot(unwrap(_floats(y)))
    return tuple(map(settled, out)) if isinstance(out, tuple) else settled(out)


def _copied(x: Any) -> Any:
    """`x` as an argument that a function may assign to."""
    if type(x) is dict:
        return {key: _copied(item) for key, item in x.items()}
    return type(x)(map(_copied, x)) if type(x) in (list, tuple) else snapshot(x)


def d(variable: Variable) -> Any:
    """The derivative that the latest push or pull left at a variable, or its seed."""
    if type(variable) is not Variable:
        raise TypeError(f"d takes a variable made by var, not {type(variable).__name__}")
    if variable._derivative is None:
        raise ValueError(
            "this variable has no derivative yet; call push_tangent_at or pull_gradient_at on a "
            "Function that contains it (backward leaves its result in x.grad)"
        )
    return result(defined(variable._derivative, variable._value))
