"""A model's terms at one moment, and their sum."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace

import numpy as np

from fem.assembly.assembler import Assembler, Destination
from fem.assembly.frame import Evaluation, Frame, History
from fem.assembly.structure import Structure
from fem.errors import TermError

_unchanged = ContextVar("terms unchanged", default=False)


@contextmanager
def terms_unchanged() -> Iterator[None]:
    """For a loop of many small assemblies that runs no other code of the user's, and so can skip
    tracing the terms again."""
    token = _unchanged.set(True)
    try:
        yield
    finally:
        _unchanged.reset(token)


class System:
    def __init__(self, structure: Structure, assemblers: Sequence[Assembler]) -> None:
        self.structure, self.unknowns, self.assemblers = structure, structure.unknowns, assemblers
        self.kinetic = [a for a in assemblers if a.block.local.definition.kind == "kinetic"]
        self.static = [a for a in assemblers if a not in self.kinetic]
        _check_conventions(assemblers)

    def retrace(self) -> None:
        for assembler in () if _unchanged.get() else self.assemblers:
            assembler.retrace()

    def evaluate(
        self,
        frame: Frame,
        matrix: np.ndarray | None = None,
        *,
        terms: Sequence[Assembler] | None = None,
        forces: np.ndarray | None = None,
        matrix_kernel: bool = False,
    ) -> Evaluation:
        """Sum `terms`, by default all but the kinetic ones, overwriting `forces` and the data of
        a `matrix`.

        `matrix_kernel` uses the code that can assemble a matrix, to save compiling other code.
        """
        sparsity = self.structure.sparsity if matrix is not None or matrix_kernel else None
        if sparsity and matrix is not None:
            sparsity.clear(matrix)
        if forces is None:
            forces = np.empty(self.unknowns.size)
        forces[:] = 0
        energy, history = 0.0, {}
        for assembler in self.static if terms is None else terms:
            part, new = assembler.add(frame, Destination(self.unknowns, forces, sparsity, matrix))
            energy += part
            if new:
                history[assembler.block.key] = new
        return Evaluation(energy, forces, history)

    def adopt(self, frame: Frame, source: "System") -> Frame:
        """A frame of another system on the same mesh, as one of this."""
        if source is self:
            return frame
        self._check_compatible(source)
        values, old, rates = map(self.unknowns.padded, (frame.values, frame.old, frame.rates))
        history = self._carried(frame.history, source)
        return replace(frame, values=values, old=old, rates=rates, history=history)

    def _check_compatible(self, source: "System") -> None:
        if source.structure.spaces is self.structure.spaces:
            return
        ours, theirs = self.unknowns, source.unknowns
        if ours.fields != theirs.fields or not all(
            X.shape == theirs.positions[name].shape for name, X in ours.positions.items()
        ):
            raise ValueError(
                "the state belongs to a model with other fields or another mesh; carry its values"
                " over with model.state(u=...)"
            )

    def _carried(self, history: History, source: "System") -> History:
        earlier = {assembler.block.key: assembler.block for assembler in source.assemblers}
        kept = {}
        for block in (assembler.block for assembler in self.assemblers):
            if block.key in history and block.can_continue(earlier[block.key]):
                kept[block.key] = history[block.key]
            elif (
                block.key in history
                and block.has_memory
                and earlier[block.key].local.definition.history
            ):
                raise ValueError(
                    f"the entry {block.name!r} now has other cells, points or history variables"
                    " than in the state, so its history would be lost; to start it afresh, add it"
                    " under a new name"
                )
        return kept


def _check_conventions(assemblers: Sequence[Assembler]) -> None:
    first: dict[str, tuple[str, str]] = {}
    for local in (assembler.block.local for assembler in assemblers):
        definition = local.definition
        if definition.convention is None:
            continue
        own = definition.convention(local.parameters)
        for name in local.unknown_uses:
            label, other = first.setdefault(name, (definition.label, own))
            if other != own:
                raise TermError(
                    f"{label} is {other}, but {definition.label} is {own}; make them agree"
                )
