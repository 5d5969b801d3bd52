"""Gradients, Jacobians and Hessians, with the result's axes first, as SciPy expects them."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fado.core import linear
from fado.core.primitive import unwrap
from fado.core.value import Value
from fado.modes.dual import Dual
from fado.rules.elementwise import ONE
from fado.transforms import trees
from fado.transforms.products import Recording, jvp, push, quietly

Function = Callable[..., Any]
Argnums = int | Sequence[int]

_MODES = {"forward": "forward", "f": "forward", "reverse": "reverse", "r": "reverse", None: None}
_FEW_INPUTS = 64  # up to here, all directions at once cost about as much as one sweep
_SEED_ENTRIES = 2**22  # the most that one forward pass is seeded with


def _chosen(f: Function, argnums: Argnums, args: Any, kwargs: Any) -> tuple[Function, Any]:
    """`f` as a function of the chosen arguments alone, and their values."""
    if argnums == 0 and len(args) == 1 and not kwargs:
        return f, args[0]
    single = isinstance(argnums, int | np.integer)
    positions: Any = [argnums] if single else argnums
    if not all(-len(args) <= i < len(args) for i in positions):
        raise TypeError(f"argnums={argnums}, but there are {len(args)} positional arguments")
    if len({i % len(args) for i in positions}) < len(positions):
        raise ValueError(f"argnums={argnums} names an argument twice")

    def partial(x: Any) -> Any:
        full = list(args)
        for i, value in zip(positions, [x] if single else x):
            full[i] = value
        return f(*full, **kwargs)

    return partial, args[positions[0]] if single else tuple(args[i] for i in positions)


def traced_jacobian(f: Function, x: Any) -> tuple[Any, Any] | None:
    """The value and the Jacobian, where a tracer can find them by itself."""
    if type(x) is np.ndarray and x.dtype != object:
        return None
    leaves, rebuild_input = trees.flatten(x)
    tags = {leaf.tag for leaf in leaves if type(leaf) is Value and not leaf.tag.constant}
    if len(tags) != 1 or not (tag := tags.pop()).symbolic:
        return None
    nests = []

    def flat(variables: list[Any]) -> list[Any]:
        outputs, rebuild = trees.flatten(f(rebuild_input(variables)))
        nests.append(rebuild)
        return [*map(unwrap, outputs)]

    found = tag.derivatives(flat, leaves)
    if found is None:
        return None
    values, blocks = [y for y, _ in found], [rebuild_input(row) for _, row in found]
    return nests[0](values), nests[0](blocks)


@quietly
def _value_and_grad(f: Function, x: Any) -> tuple[Any, Any]:
    if (traced := traced_jacobian(f, x)) and type(traced[0]) is Value and not traced[0].shape:
        return traced
    recording = Recording(f, x)
    shapes = [y.shape for y in recording.outputs]
    if shapes != [()]:
        raise ValueError(
            f"grad needs a function with one scalar result, not shapes {shapes}; "
            "use jacobian, or sum the result"
        )
    gradient = [*map(trees.result, recording.pull([ONE]))]
    return recording.value(), recording.rebuild_input(gradient)


def _check(name: str, f: Any, argnums: Any) -> None:
    positions = argnums if isinstance(argnums, Sequence) else [argnums]
    if not callable(f) or not all(isinstance(i, int | np.integer) for i in positions):
        raise TypeError(
            f"{name} takes a function, and positions of arguments as argnums, and returns a "
            f"function. For the result at a point, write {name}(f)(x)."
        )


def value_and_grad(f: Function, argnums: Argnums = 0) -> Function:
    """A function that returns the scalar `f` and its gradient, from one evaluation."""
    _check("value_and_grad", f, argnums)
    return lambda *args, **kwargs: _value_and_grad(*_chosen(f, argnums, args, kwargs))


def grad(f: Function, argnums: Argnums = 0) -> Function:
    """The gradient of the scalar `f`, shaped like the argument or arguments `argnums`."""
    _check("grad", f, argnums)
    return lambda *args, **kwargs: _value_and_grad(*_chosen(f, argnums, args, kwargs))[1]


def _by_columns(f: Function, x: Any) -> Any:
    leaves, rebuild_input = trees.inputs(x)
    ends = list(itertools.accumulate((leaf.size for leaf in leaves), initial=0))
    total = ends[-1]
    width = max(_SEED_ENTRIES // max(total, 1), 1)
    passes = []
    for start in range(0, max(total, 1), width):
        seed = np.eye(min(width, total - start), total, start)
        tag = Dual(len(seed))
        duals = [
            Value(tag, leaf, seed[:, a:b].reshape(len(seed), *leaf.shape))
            for leaf, a, b in zip(leaves, ends, ends[1:])
        ]
        values, parts, rebuild_output = push(f, tag, rebuild_input(duals))
        passes.append(parts)
    blocks = []
    for y, pieces in zip(values, zip(*passes)):
        columns = pieces[0] if len(pieces) == 1 else linear.join(list(pieces))
        columns = linear.transpose(columns, axes=(*range(1, y.ndim + 1), 0))
        row = [
            trees.result(columns[..., a:b].reshape(y.shape + leaf.shape))
            for leaf, a, b in zip(leaves, ends, ends[1:])
        ]
        blocks.append(rebuild_input(row))
    return rebuild_output(blocks)


def _by_rows(recording: Recording) -> Any:
    blocks = []
    for i, y in enumerate(recording.outputs):
        seeds: list[Any] = [None] * len(recording.outputs)
        rows = []
        for entry in range(y.size):
            seeds[i] = np.eye(1, y.size, entry).reshape(y.shape)[()]
            rows.append(recording.pull(seeds))
        stacked = [
            linear.stack([row[j] for row in rows]) if rows else np.zeros(0)
            for j in range(len(recording.inputs))
        ]
        shaped = [block.reshape(y.shape + x.shape) for block, x in zip(stacked, recording.inputs)]
        blocks.append(recording.rebuild_input([*map(trees.result, shaped)]))
    return recording.rebuild_output(blocks)


@quietly
def _jacobian(f: Function, x: Any, mode: str | None) -> Any:
    if traced := traced_jacobian(f, x):
        return traced[1]
    inputs = sum(math.prod(leaf.shape) for leaf in trees.flatten(x)[0])
    if mode == "reverse" or (mode is None and inputs > _FEW_INPUTS):
        recording = Recording(f, x)
        if mode or sum(y.size for y in recording.outputs) < inputs:
            return _by_rows(recording)
    return _by_columns(f, x)


def jacobian(f: Function, mode: str | None = None, argnums: Argnums = 0) -> Function:
    """The Jacobian of `f`, of shape `f(x).shape + x.shape`.

    `mode` is "forward" or "reverse". By default it is reverse where the inputs are many and
    outnumber the results.
    """
    _check("jacobian", f, argnums if isinstance(mode, str | None) else None)
    if mode not in _MODES:
        raise ValueError(f'mode must be "forward", "reverse" or None, not {mode!r}')
    return lambda *args, **kwargs: _jacobian(*_chosen(f, argnums, args, kwargs), _MODES[mode])


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """The second derivatives of `f`, of shape `f(x).shape + x.shape + x.shape`."""
    _check("hessian", f, argnums)
    return jacobian(jacobian(f, "reverse", argnums), "forward", argnums)


def hvp(f: Function, x: Any = None, v: Any = None) -> Any:
    """The Hessian of the scalar `f` at `x`, times `v`, without forming it.

    `hvp(f)` is the function `(x, v, *args)` that `scipy.optimize.minimize` takes as `hessp`.
    """
    if x is None:
        return lambda x, v, *args: hvp(lambda y: f(y, *args), x, v)
    return jvp(grad(f), x, v)[1]
