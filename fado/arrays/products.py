"""Matrix and tensor products, all as pairwise contractions."""

import functools
import math
import string
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from fado.core import linear
from fado.core.mutation import view
from fado.core.value import HANDLERS, handles, operand

_LETTERS = string.ascii_letters
_BROADCAST = "".join(map(chr, range(0x100, 0x140)))  # labels for the axes under an ellipsis
_MATMUL = {
    (1, 1): ("j", "j", ""),
    (1, 2): ("j", "jk", "k"),
    (2, 1): ("ij", "j", "i"),
    (2, 2): ("ij", "jk", "ik"),
}


@handles(np.matmul, np.linalg.matmul)
def matmul(a: Any, b: Any) -> Any:
    a, b = operand(a), operand(b)
    ranks = len(a.shape), len(b.shape)
    if 0 in ranks or a.shape[-1] != b.shape[-min(ranks[1], 2)]:
        raise ValueError(f"matmul: shapes {a.shape} and {b.shape} do not match")
    if ranks in _MATMUL:
        return linear.contract(a, b, labels=_MATMUL[ranks])
    left, right, out = _MATMUL[min(ranks[0], 2), min(ranks[1], 2)]
    return einsum(f"...{left},...{right}->...{out}", a, b)


@handles(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = operand(a), operand(b)
    first, second = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    first, second = normalize_axis_tuple(first, a.ndim), normalize_axis_tuple(second, b.ndim)
    if [a.shape[i] for i in first] != [b.shape[j] for j in second]:
        raise ValueError(f"shapes {a.shape} and {b.shape} do not match on the summed axes")
    left, right = _LETTERS[: a.ndim], list(_LETTERS[a.ndim : a.ndim + b.ndim])
    for i, j in zip(first, second):
        right[j] = left[i]
    out = "".join(c for c in [*left, *right] if (c in left) != (c in right))
    return linear.contract(a, b, labels=(left, "".join(right), out))


@handles(np.dot)
def dot(a: Any, b: Any) -> Any:
    a, b = operand(a), operand(b)
    if not (a.ndim and b.ndim):
        return a * b
    return matmul(a, b) if b.ndim <= 2 else tensordot(a, b, (-1, -2))


@functools.lru_cache(maxsize=1024)
def _parse(subscripts: str, ranks: tuple[int, ...]) -> tuple[list[str], str]:
    inputs, arrow, out = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(ranks):
        raise ValueError(f"einsum: {subscripts!r} does not name {len(ranks)} operands")
    hidden = [rank - len(term) + 3 if "..." in term else 0 for term, rank in zip(terms, ranks)]
    dots = _BROADCAST[: max(hidden)]
    terms = [term.replace("...", dots[len(dots) - n :]) for term, n in zip(terms, hidden)]
    if not arrow:
        out = "..." + "".join(sorted(c for c in inputs if c in _LETTERS and inputs.count(c) == 1))
    out = out.replace("...", dots)
    known = set("".join(terms))
    if tuple(map(len, terms)) != ranks or len(set(out) & known) != len(out) or set(dots) - set(out):
        raise ValueError(f"einsum: {subscripts!r} does not fit operands with {ranks} axes")
    return terms, out


def _reduced(x: Any, term: str, needed: str) -> tuple[Any, str]:
    """Take the diagonal over repeated labels, and sum over those that nothing else needs."""
    if len(set(term)) < len(term):
        unique = "".join(dict.fromkeys(term))
        grids = np.ix_(*[np.arange(x.shape[term.index(c)]) for c in unique])
        index = tuple(grids[unique.index(c)] for c in term)
        x, term = view(x, linear.getitem, index=index), unique
    if axes := tuple(i for i, c in enumerate(term) if c not in needed):
        x, term = linear.total(x, axes=axes), "".join(c for c in term if c in needed)
    return x, term


@handles(np.einsum)
def einsum(subscripts: Any, *operands: Any, optimize: Any = None) -> Any:
    if not isinstance(subscripts, str):  # operands and lists of axis numbers, interleaved
        items = (subscripts, *operands)
        spell = lambda axes: "".join("..." if i is ... else sorted(_LETTERS)[i] for i in axes)
        subscripts = ",".join(map(spell, items[1::2]))
        subscripts += "->" + spell(items[-1]) if len(items) % 2 else ""
        operands = items[:-1:2]
    arrays = [operand(x) for x in operands]
    terms, out = _parse(subscripts, tuple(x.ndim for x in arrays))
    sizes: dict[str, int] = {}
    for term, x in zip(terms, arrays):
        for c, n in zip(term, x.shape):
            if sizes.setdefault(c, n) == 1:
                sizes[c] = n
            elif n not in (1, sizes[c]):
                raise ValueError(f"einsum: an axis is {sizes[c]} long here and {n} long there")
    pending = [
        (linear.broadcast_to(x, tuple(map(sizes.__getitem__, t))), t) for x, t in zip(arrays, terms)
    ]

    def step(i: int, j: int) -> tuple[float, int, int, str]:
        rest = out + "".join(t for k, (_, t) in enumerate(pending) if k not in (i, j))
        kept = "".join(c for c in dict.fromkeys(pending[i][1] + pending[j][1]) if c in rest)
        return math.prod(sizes[c] for c in kept), i, j, kept

    while len(pending) > 1:  # the pair with the smallest result first
        _, i, j, kept = min(step(i, j) for j in range(len(pending)) for i in range(j))
        kept = out if len(pending) == 2 else kept
        (b, right), (a, left) = pending.pop(j), pending.pop(i)
        a, left = _reduced(a, left, right + kept)
        b, right = _reduced(b, right, left + kept)
        pending.append((linear.contract(a, b, labels=(left, right, kept)), kept))
    x, term = _reduced(*pending[0], out)
    if term == out and len(arrays) > 1:
        return x
    return np.transpose(x, [term.index(c) for c in out])


_NEXT, _LAST = np.array([1, 2, 0]), np.array([2, 0, 1])


@handles(np.cross, np.linalg.cross)
def cross(a: Any, b: Any, *, axis: int = -1) -> Any:
    a, b = operand(a), operand(b)
    if axis != -1:
        out = cross(np.moveaxis(a, axis, -1), np.moveaxis(b, axis, -1))
        return np.moveaxis(out, -1, axis) if out.ndim == max(a.ndim, b.ndim) else out
    if a.shape[-1:] == b.shape[-1:] == (2,):
        return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    if not a.shape[-1:] == b.shape[-1:] == (3,):
        raise ValueError(f"cross: shapes {a.shape} and {b.shape} do not both end in 3, or in 2")
    return a[..., _NEXT] * b[..., _LAST] - a[..., _LAST] * b[..., _NEXT]


@handles(np.trace)
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    a = operand(a)
    if (axis1, axis2) != (0, 1):
        a = np.moveaxis(a, (axis1, axis2), (0, 1))
    rows = np.arange(max(-offset, 0), min(a.shape[0], a.shape[1] - offset))
    return linear.total(linear.getitem(a, index=(rows, rows + offset)), axes=(0,))


@handles(np.kron)
def kron(a: Any, b: Any) -> Any:
    a, b = operand(a), operand(b)
    rank = max(a.ndim, b.ndim)
    left, right = ((1,) * (rank - x.ndim) + x.shape for x in (a, b))
    a = a.reshape([n for size in left for n in (size, 1)])
    b = b.reshape([n for size in right for n in (1, size)])
    return (a * b).reshape([m * n for m, n in zip(left, right)])


@handles(np.outer, np.linalg.outer)
def outer(a: Any, b: Any) -> Any:
    return operand(a).reshape(-1, 1) * operand(b).reshape(1, -1)


HANDLERS.update(
    {
        np.inner: lambda a, b: tensordot(a, b, (-1, -1) if np.ndim(a) and np.ndim(b) else 0),
        np.vdot: lambda a, b: matmul(operand(a).ravel(), operand(b).ravel()),
        np.vecdot: lambda a, b: einsum("...i,...i->...", a, b),
        np.linalg.vecdot: lambda a, b: einsum("...i,...i->...", a, b),
        np.linalg.trace: lambda x, offset=0: trace(x, offset, -2, -1),
        np.linalg.multi_dot: lambda arrays: functools.reduce(dot, arrays),
    }
)
