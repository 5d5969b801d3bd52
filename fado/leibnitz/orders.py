"""`derive` and `derivatives`: series in a scalar variable, nested duals in an array."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from fado.core import linear
from fado.core.primitive import unwrap
from fado.core.value import Value, operand
from fado.modes.dual import Dual
from fado.modes.series import Series
from fado.transforms import trees
from fado.transforms.gradients import traced_jacobian
from fado.transforms.products import push, quietly

Function = Callable[..., Any]

MAX_ORDER = 1500  # beyond it, no scaling keeps both the low and the high orders within float64
_MAX_ENTRIES = 2**28


def _is_order(x: Any) -> bool:
    return isinstance(x, int | np.integer) and not isinstance(x, bool)


def _order(n: Any) -> int:
    if not _is_order(n) or not 0 <= n <= MAX_ORDER:
        raise ValueError(f"an order must be an integer from 0 to {MAX_ORDER}, not {n!r}")
    return int(n)


def _point(x: Any) -> Any:
    return trees.result(unwrap(operand(x)))


@functools.lru_cache(maxsize=64)
def _scaling(n: int) -> tuple[float, np.ndarray]:
    """A step h that keeps coefficients about as large as derivatives, and each k! / h**k."""
    step = 1 if n <= 20 else int(math.exp(math.lgamma(n + 1) / n))
    return step, np.array([float(Fraction(math.factorial(k), step**k)) for k in range(n + 1)])


def _in_scalar(f: Function, x: Any, n: int, divided: bool) -> Any:
    """Each result of `f`, with orders 0 to n along a new leading axis; over k! if `divided`."""
    if n == 0:
        leaves, rebuild = trees.flatten(f(x))
        return rebuild([linear.stack([unwrap(y)]) for y in leaves])
    step, factors = (1, None) if divided else _scaling(n)
    tag = Series(n)
    seed = np.zeros(n)
    seed[0] = step
    values, parts, rebuild = push(f, tag, Value(tag, x, seed))
    tables = [linear.join([y.reshape(1, *y.shape), part]) for y, part in zip(values, parts)]
    if factors is not None:
        tables = [table * factors.reshape(-1, *[1] * (table.ndim - 1)) for table in tables]
    return rebuild(tables)


def _first(f: Function, x: Any) -> tuple[list[Any], list[Any], trees.Rebuild]:
    tag = Dual(x.size if x.shape else None)
    seed = np.eye(x.size).reshape(x.size, *x.shape) if x.shape else np.float64(1.0)
    values, parts, rebuild = push(f, tag, Value(tag, x, seed))
    if x.shape:
        parts = [part.reshape(x.shape + y.shape) for y, part in zip(values, parts)]
    return values, parts, rebuild


def _each_order(f: Function, x: Any, n: int) -> tuple[Any, ...]:
    """The derivatives of orders 0 to n, each nested like the result of `f`."""
    if x.size == 1:
        leaves, rebuild = trees.flatten(
            _in_scalar(lambda t: f(t.reshape(x.shape)), x.reshape(())[()], n, False)
        )
        return tuple(
            rebuild([trees.result(y[k].reshape(x.shape * k + y.shape[1:])) for y in leaves])
            for k in range(n + 1)
        )
    if (x.size + 1) ** n > _MAX_ENTRIES:
        raise ValueError(
            f"order {n} in {x.size} variables is too large; expand along one direction v, "
            "with lambda t: f(x + t * v)"
        )
    if n == 0:
        return (f(x),)
    values, parts, rebuild = _first(lambda x: _each_order(f, x, n - 1), x)
    return *rebuild([*map(trees.result, values)]), rebuild([*map(trees.result, parts)])[-1]


@quietly
def _derivative(n: int, f: Function, x: Any) -> Any:
    x = _point(x)
    if n == 1 and not x.shape and (traced := traced_jacobian(f, x)):
        return traced[1]
    if n != 1:
        return _each_order(f, x, n)[n]
    _, parts, rebuild = _first(f, x)
    return rebuild([*map(trees.result, parts)])


def derive(*args: Any) -> Any:
    """`derive(f, x)` and `derive(n, f, x)`: the first or the n-th derivative of `f` at `x`.

    `derive(f)` and `derive(n, f)` are the same as functions of `x`; they pass further arguments
    on to `f`. The shape is `x.shape * n + f(x).shape`.
    """
    n, *rest = args if args and not callable(args[0]) else (1, *args)
    if len(rest) not in (1, 2) or not callable(rest[0]):
        raise TypeError("expected derive(f), derive(n, f), derive(f, x) or derive(n, f, x)")
    n, f = _order(n), rest[0]
    if len(rest) == 2:
        return _derivative(n, f, rest[1])

    def derivative(x: Any, *others: Any, **keywords: Any) -> Any:
        return _derivative(n, (lambda x: f(x, *others, **keywords)) if others or keywords else f, x)

    return derivative


def split_arguments(args: Sequence[Any], named: dict[str, Any]) -> tuple[list[Any], list[int]]:
    """Points and orders. Trailing integers are orders, as long as each has a point."""
    count = len(args)
    while not named and count > (len(args) + 1) // 2 and _is_order(args[count - 1]):
        count -= 1
    if named and len(args) == 3 and set(named) == {"ny"}:
        count = 2
    orders = [*args[count:], *[1] * (2 * count - len(args))]
    for name, n in named.items():
        position = {"n": 0, "nx": 0, "ny": 1, "nz": 2}.get(name, count)
        if position >= count:
            raise TypeError(f"{name}= is not the order of one of the {count} variables")
        orders[position] = n
    if not count:
        raise TypeError("give the point at which to differentiate")
    return [_point(x) for x in args[:count]], [_order(n) for n in orders]


@quietly
def table(f: Function, points: list[Any], orders: list[int], divided: bool) -> Any:
    """All mixed partials, over their factorials if `divided`."""

    def nested(level: int, fixed: tuple[Any, ...]) -> Any:
        if level == len(points):
            return f(*fixed)
        inner = lambda x: nested(level + 1, (*fixed, x))
        if scalars:
            return _in_scalar(inner, points[level], orders[level], divided)
        return _each_order(inner, points[level], orders[level])

    scalars = not any(x.shape for x in points)
    try:
        result = nested(0, ())
    except TypeError as error:
        if "required positional argument" in str(error):
            error.add_note(
                f"fado: f was given {len(points)} variable(s), since trailing integers are orders "
                f"(here {orders}). Write the points as floats: derivatives(f, 1.0, 2.0)."
            )
        raise
    if scalars:
        return result
    entries = np.empty([n + 1 for n in orders], object)
    for index in np.ndindex(entries.shape):
        entry = functools.reduce(operator.getitem, index, result)
        entries[index] = entry / float(math.prod(map(math.factorial, index))) if divided else entry
    return list(entries) if len(points) == 1 else entries


def derivatives(f: Function, *args: Any, **orders: int) -> Any:
    """`derivatives(f, x, nx=1)`, `derivatives(f, x, y, nx=1, ny=1)`, and so on for more variables.

    `z[i, j]` is the derivative of order i in x and j in y, from order 0 up. With a variable that
    is an array the entries differ in shape, so they come in a list or an object array.
    """
    return table(f, *split_arguments(args, orders), divided=False)
