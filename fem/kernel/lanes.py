"""Scratch memory and loops for code that holds one element in each SIMD lane."""

from collections.abc import Iterable, Iterator
from copy import copy
from functools import reduce
from typing import Any

from fado.codegen import Builder, Register


class Lanes:
    """A local array whose entries are vectors, with one lane for each element of a batch."""

    def __init__(self, k: Builder, size: int, width: int) -> None:
        self._k, self._memory, self.size, self.width = k, k.local(size * width), size, width

    def __getitem__(self, index: Any) -> Register:
        return self._memory.load(index * self.width, self.width)

    def __setitem__(self, index: Any, value: Any) -> None:
        self._memory.store(index * self.width, self._k.splat(value, self.width))

    def offset(self, index: Any) -> "Lanes":
        rest = copy(self)
        rest._memory = self._memory.offset(index * self.width)
        return rest


def each(k: Builder, count: int, unrolled: bool = False) -> Iterator[Any]:
    """Indices up to `count`: as Python integers, or once, as the counter of a generated loop."""
    if unrolled or count == 1:
        yield from range(count)
    else:
        with k.loop(0, count) as index:
            yield index


def total(terms: Iterable[Any]) -> Register:
    """A sum that does not begin by adding zero, which the compiler may not remove."""
    return reduce(lambda a, b: a + b, terms)
