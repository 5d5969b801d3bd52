"""Large arrays: reused memory, and work in blocks that stay in the cache.

The allocator hands large arrays back to the system when they are freed, and faulting their pages
in again costs more than the arithmetic done on them.
"""

import math
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fado.core.threads import share

LARGE = 2**15  # entries
_BLOCK = 2**15
_PER_THREAD = 2**16
_KEPT = 2**24  # entries that a thread keeps for reuse: 128 MB


class _Pool(threading.local):
    def __init__(self) -> None:
        self.slots: list[tuple[np.ndarray, Any]] = []  # the latest used come last
        self.entries = 0


_pool = _Pool()


def empty(shape: tuple[int, ...]) -> np.ndarray:
    size, slots = math.prod(shape), _pool.slots
    if size < LARGE:
        return np.empty(shape)
    for i in range(len(slots) - 1, -1, -1):
        if slots[i][0].size == size and slots[i][1]() is None:
            storage = slots.pop(i)[0]
            break
    else:
        storage = np.empty(size)
        _pool.entries += size
    # Views of `lent` refer to it, not to `storage`, so it dies only with the last of them.
    lent = np.frombuffer(storage.data)
    slots.append((storage, weakref.ref(lent)))
    while _pool.entries > _KEPT:
        _pool.entries -= slots.pop(0)[0].size
    return lent.reshape(shape)


def copy(x: np.ndarray) -> np.ndarray:
    """A copy with the same layout."""
    if x.size < LARGE or x.dtype != np.float64 or not x.flags.c_contiguous:
        return x.copy("K")
    result = empty(x.shape)
    result[...] = x
    return result


def blockwise(
    function: Callable[..., None], args: Sequence[Any], shape: tuple[int, ...], count: int
) -> list[np.ndarray]:
    """`count` arrays that the elementwise `function(results, args)` fills, block by block."""
    results = [empty(shape) for _ in range(count)]
    split = [np.ndim(x) == len(shape) and len(x) > 1 for x in args]
    rows = max(_BLOCK // math.prod(shape[1:]), 1)
    starts = iter(range(0, shape[0], rows))  # shared: each thread takes the next block

    def work() -> None:
        for start in starts:
            block = slice(start, start + rows)
            pieces = [x[block] if cut else x for x, cut in zip(args, split)]
            function([result[block] for result in results], pieces)

    share(work, math.prod(shape) // _PER_THREAD)
    return results
