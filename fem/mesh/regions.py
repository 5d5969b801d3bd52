"""What a selection is made of: named groups, selectors, and the regions that they yield."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from fem.basis import cell

Blocks = dict[str, np.ndarray]  # cell type: connectivity


@dataclass(frozen=True, eq=False)
class Region:
    """Cells of one dimension. `numbers` is None unless they are the mesh's own cells."""

    dim: int
    cells: Blocks
    numbers: dict[str, np.ndarray] | None = None

    @cached_property
    def nodes(self) -> np.ndarray:
        return nodes_in(self.cells.values())

    def __len__(self) -> int:
        return sum(map(len, self.cells.values()))


@dataclass(frozen=True, eq=False)
class Group:
    """A named set. Files may give one name to nodes, cells and faces at once.

    `nodes` are node indices, `cells` are numbers of the mesh's own cells, and `lower` holds cells
    of lower dimension (faces, shells, edges, beams, vertices) as {type: connectivity}.
    """

    nodes: Any = None
    cells: Any = None
    lower: Blocks = field(default_factory=dict)

    def __repr__(self) -> str:
        counts = {"cells": self.cells, **self.lower, "nodes": self.nodes}
        held = [f"{len(rows):,} {name}" for name, rows in counts.items() if rows is not None]
        return f"<{', '.join(held) or 'empty'}>"


class Fixed(dict):
    """A dict that refuses changes."""

    def _refuse(self, *args: Any, **options: Any) -> NoReturn:
        raise TypeError("a mesh cannot be changed; make a new one, as mesh.with_sets(...) does")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple:
        return type(self), (dict(self),)


class Sets(Fixed):
    """Groups by name. Case, and the instance in "instance.set", matter only to tell sets apart."""

    def matches(self, name: str) -> list[str]:
        if super().__contains__(name):
            return [name]
        name = name.casefold()
        whole = [known for known in self if known.casefold() == name]
        return whole or [
            known for known in self if known.casefold().partition(".")[2] == name != ""
        ]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and len(self.matches(name)) == 1

    def __missing__(self, name: str) -> Group:
        if name not in self:
            raise KeyError(name)
        return self[self.matches(name)[0]]


@dataclass(frozen=True)
class Selector:
    """A choice of cells, faces or edges, by a predicate or from a named set."""

    kind: str
    where: Any

    def __repr__(self) -> str:
        return f"{self.kind}({'' if self.where is None else describe(self.where)})"


def faces(where: Callable[[np.ndarray], Any] | str | int | None = None) -> Selector:
    """The boundary faces (in 2-D, edges) whose nodes all pass a predicate, or a set's faces.

    With no argument, the whole boundary.
    """
    return Selector("faces", where)


def edges(where: Callable[[np.ndarray], Any] | str | int | None = None) -> Selector:
    """The edges on the boundary whose nodes all pass a predicate, or a set's edges."""
    return Selector("edges", where)


def cells(where: Callable[[np.ndarray], Any] | str | int) -> Selector:
    """The cells of a set whose name also stands for faces or nodes."""
    return Selector("cells", where)


def describe(on: Any) -> str:
    """A selection, as error messages name it."""
    code = getattr(on, "__code__", None)
    if code is not None:
        return f"the predicate at {code.co_filename}:{code.co_firstlineno}"
    return "the array given" if isinstance(on, np.ndarray | list) else repr(on)


def nodes_in(arrays: Iterable[np.ndarray]) -> np.ndarray:
    """The sorted distinct entries of arrays of indices."""
    arrays = [a for a in arrays if a.size]
    size = max((int(a.max()) + 1 for a in arrays), default=0)
    if 0 < sum(a.size for a in arrays) < size // 64:
        return np.unique(np.concatenate([a.ravel() for a in arrays])).astype(np.intp)
    used = np.zeros(size, bool)
    for indices in arrays:
        used[indices] = True
    return np.flatnonzero(used)


def of_dim(blocks: Mapping[str, np.ndarray], dim: int) -> Blocks:
    return {name: rows for name, rows in blocks.items() if cell(name).dim == dim}


def join(pieces: Iterable[tuple[str, np.ndarray]]) -> Blocks:
    """Put arrays with the same key end to end, leaving out empty ones."""
    lists: dict[str, list[np.ndarray]] = {}
    for name, rows in pieces:
        if len(rows):
            lists.setdefault(name, []).append(rows)
    return {name: np.concatenate(p) if len(p) > 1 else p[0] for name, p in lists.items()}


def starts(blocks: Mapping[str, np.ndarray]) -> dict[str, int]:
    """The number of each block's first cell."""
    return dict(zip(blocks, np.cumsum([0, *map(len, blocks.values())]).tolist()))
