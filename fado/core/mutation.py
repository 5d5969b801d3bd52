"""Indexing and item assignment, with NumPy's aliasing, on top of primitives that never mutate.

A view remembers its base and the step that made it. Assignment computes new contents, writes
them back through the bases, and recomputes every view that is still alive.
"""

import operator
import sys
import weakref
from typing import Any

import numpy as np

from fado.core import linear
from fado.core.errors import unsupported_error
from fado.core.linear import ALL, Index
from fado.core.primitive import CONSTANT, Linear, bind, unwrap
from fado.core.value import HANDLERS, Value, handles, operand, snapshot

_LASTING_LINKS = ("base", "views", "watchers")


def view(x: Any, step: Linear, **params: Any) -> Any:
    """`step(x)`, sharing later assignments with `x`."""
    out = bind(step, (x,), params)
    if type(out) is Value and out.shape and x.shape:
        out.links = {"base": (x, step, params)}
        if x.links is None:
            x.links = {}
        x.links.setdefault("views", {})[id(out)] = weakref.ref(out)
    return out


def reshaped(x: Any, shape: tuple[int, ...]) -> Any:
    """A view where NumPy would give one, and otherwise a copy."""
    storage = x
    while type(storage) is Value:
        storage = storage.primal
    strided = isinstance(storage, np.ndarray) and not storage.flags.c_contiguous
    if strided and not np.may_share_memory(storage, storage.reshape(shape)):
        return linear.reshape(x, shape=shape)
    return view(x, linear.reshape, shape=shape)


def overwrite(x: Value, contents: Any) -> None:
    """Give `x` new contents of the same shape, which nothing else will change."""
    while x.links and "base" in x.links:
        x, step, params = x.links["base"]
        if step is linear.broadcast:
            raise ValueError("assignment destination is read-only")
        if step is linear.getitem:
            contents = linear.assign(x, contents, **params)
        else:
            contents = step.transpose(contents, 0, [x.shape], **params)
    pending, watched = [(x, contents)], []
    while pending:
        x, contents = pending.pop()
        if type(contents) is not Value:
            contents = Value(CONSTANT, contents)
        x.tag, x.primal, x.part = contents.tag, contents.primal, contents.part
        x.still = contents.still
        if x.links:
            x.links = {key: link for key, link in x.links.items() if key in _LASTING_LINKS}
            watched += [(watcher, x) for watcher in x.links.get("watchers", ())]
            views = x.links.get("views", {})
            for key, reference in list(views.items()):
                if (child := reference()) is None:
                    del views[key]
                else:
                    _, step, params = child.links["base"]
                    pending.append((child, step(x, **params)))
    for watcher, x in watched:
        watcher(x)


def _is_basic(item: Any) -> bool:
    return type(item) is int or type(item) is slice or item is None


def _normalise(index: Any, shape: tuple[int, ...]) -> tuple[Index, bool]:
    """The index in the form that primitives take, and whether it addresses the flattened array."""
    items = index if type(index) is tuple else (index,)
    if all(map(_is_basic, items)):
        return items, False
    items = tuple(_index_item(item) for item in items)
    arrays = [item for item in items if type(item) is np.ndarray]
    advanced = [i for i, item in enumerate(items) if type(item) in (int, np.ndarray)]
    scattered = arrays and advanced[-1] - advanced[0] >= len(advanced)
    if scattered or any(a.dtype == bool and a.ndim == 0 for a in arrays):
        return (np.asarray(np.arange(np.prod(shape, dtype=int)).reshape(shape)[items]),), True
    used = sum(
        item.ndim if type(item) is np.ndarray and item.dtype == bool else 1
        for item in items
        if item is not None and item is not ...
    )
    if used > len(shape) or sum(item is ... for item in items) > 1:
        raise IndexError(f"too many indices for an array of shape {shape}")
    expanded: list[Any] = []
    for item in items:
        expanded += [ALL] * (len(shape) - used) if item is ... else [item]
    return tuple(expanded), False


def _index_item(item: Any) -> Any:
    if _is_basic(item) or item is ...:
        return item
    if type(item) is Value:
        if not item.tag.symbolic:
            raise unsupported_error("an index that depends on differentiated values")
        item = item.tag.indices(item)
    array = np.array(item)  # a copy, because a tape may keep it
    if array.dtype == bool:
        return array
    if array.size and array.dtype.kind not in "iu":
        raise IndexError("an index must be an integer, a slice, or an integer or boolean array")
    return array.astype(np.intp, copy=False) if array.ndim else operator.index(array)


@handles("getitem")
def getitem(x: Value, index: Any) -> Any:
    if type(index) is int or type(index) is slice:
        return view(x, linear.getitem, index=(index,))
    index, flat = _normalise(index, x.shape)
    if flat:
        x = linear.reshape(x, shape=(x.size,))
    if linear.has_arrays(index):
        return linear.getitem(x, index=index)
    return view(x, linear.getitem, index=index)


@handles("setitem")
def setitem(x: Value, index: Any, new: Any) -> None:
    new = unwrap(operand(new))
    if type(index) is Value and index.shape and new.ndim <= x.ndim - index.ndim:  # a traced mask
        mask = linear.reshape(index, shape=index.shape + (1,) * (x.ndim - index.ndim))
        return overwrite(x, HANDLERS[np.where](mask, new, x))
    index, flat = _normalise(index, x.shape)
    if x.ndim == 0:
        raise TypeError("a scalar does not support item assignment")
    shape = (x.size,) if flat else x.shape
    target = np.ndarray(shape, bool, b"\0", strides=(0,) * len(shape))[index].shape
    new = _fit(new, target)
    if linear.has_arrays(index):
        # Of several assignments to one entry, only the last has any effect.
        places = np.arange(x.size).reshape(shape)[index].ravel()
        places, last = np.unique(places[::-1], return_index=True)
        new = linear.reshape(new, shape=(new.size,))
        new = linear.getitem(new, index=(new.size - 1 - last,))
        contents = linear.assign(linear.reshape(x, shape=(x.size,)), new, index=(places,))
        overwrite(x, linear.reshape(contents, shape=x.shape))
    elif target == shape and all(item == ALL for item in index):
        overwrite(x, snapshot(new))
    elif not (_is_unshared(x) and x.tag.assign_in_place(x, index, new)):
        overwrite(x, linear.assign(x, new, index=index))


def _is_unshared(x: Value) -> bool:
    """Whether no view, snapshot or tape can see the numbers in `x`, as NumPy's `resize` asks."""
    return (
        type(x.primal) is np.ndarray
        and x.primal.base is None
        and sys.getrefcount(x.primal) == 2
        and all(key == "views" for key in x.links or ())
    )


def _fit(new: Any, shape: tuple[int, ...]) -> Any:
    if new.shape == shape:
        return new
    extra = max(new.ndim - len(shape), 0)
    fits = all(n in (1, m) for n, m in zip(new.shape[::-1], shape[::-1] + (1,) * extra))
    if not fits:
        raise ValueError(f"could not broadcast input array from shape {new.shape} into {shape}")
    return linear.broadcast_to(linear.reshape(new, shape=new.shape[extra:]), shape)
