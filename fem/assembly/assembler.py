"""Running one block over its elements, compiled or by the uncompiled duals."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fado.codegen import run_parallel
from fado.trace import Captured, Untraceable
from fem.assembly.block import Block
from fem.assembly.frame import Frame
from fem.assembly.sparsity import Sparsity
from fem.assembly.unknowns import Unknowns
from fem.errors import NotFiniteError, TermError
from fem.kernel import Form, element_kernel
from fem.terms.local import INTERNAL, key
from fem.terms.lowering import Lowering
from fem.terms.uncompiled import Element
from fem.tracking import NotDifferentiableError

_FEW_ELEMENTS = 2_000
_T = TypeVar("_T")


class Destination(NamedTuple):
    unknowns: Unknowns
    forces: np.ndarray
    sparsity: Sparsity | None = None
    """Given for the kernel that can add to a matrix, even while `matrix` is None."""
    matrix: np.ndarray | None = None
    """The matrix's data."""


def lower(block: Block, make: Callable[[Lowering], _T]) -> tuple[Block, Lowering, _T]:
    """Trace a block. Integer parameters are kernel inputs like any other, unless the term cannot
    be traced so: then they are counts or indices, and constants of the returned block."""
    quick = len(block.topology) < _FEW_ELEMENTS
    try:
        lowering = Lowering(block.local, quick)
        return block, lowering, make(lowering)
    except (TypeError, IndexError, Untraceable) as error:
        has_integers = any(p.whole is not None for p in block.local.parameters.values())
        if not has_integers or isinstance(error, TermError):
            raise
    block = block.with_integers()
    lowering = Lowering(block.local, quick)
    return block, lowering, make(lowering)


def run(
    block: Block, form: Form, offset_type: str | None, arrays: Mapping[str, Any], *rest: Any
) -> None:
    """Call a form's kernel on every element. `rest` are the arguments after the sources."""
    kernel, topology = element_kernel(form, offset_type), block.topology
    order, phases = topology.schedule
    arguments = (topology.scheduled_rows, order, *(arrays[s.key] for s in form.sources), *rest)
    for phase in phases:
        run_parallel([kernel.bind(start, stop, *arguments) for start, stop in phase])


def warn_uncompiled(block: Block, why: Untraceable) -> None:
    if isinstance(why, Captured):
        raise NotDifferentiableError(
            f"{block.local.definition.label} uses a value that is being differentiated, which is"
            " not one of its numeric parameters; pass it as one, as in model.add(term, E=E)"
        ) from None
    message = f"{block.local.definition.label} runs uncompiled, and so very slowly: {why}"
    warnings.warn(message, RuntimeWarning, stacklevel=2)


class Assembler:
    """Adds one block to a residual and a matrix."""

    def __init__(self, block: Block, compiled: bool) -> None:
        self.block = block
        self.lowering: Lowering | None = None
        self.form: Form | None = None
        self._initial_history: Mapping[str, np.ndarray] | None = None
        if compiled:
            try:
                self.block, self.lowering, self.form = lower(block, Lowering.form)
            except Untraceable as why:
                warn_uncompiled(block, why)
        if self.form is None:
            self.block = block.with_integers()

    def retrace(self) -> None:
        """Follow any change to the term's functions, or to what they refer to."""
        if self.lowering:
            self.form = self.lowering.form()

    @property
    def is_linear(self) -> bool:
        return bool(self.lowering and self.lowering.traced and self.lowering.traced.is_linear)

    @property
    def is_symmetric(self) -> bool:
        """Whether the tangent is symmetric by construction."""
        return bool(self.lowering and self.lowering.traced and self.lowering.traced.is_symmetric)

    def old_history(self, frame: Frame) -> Mapping[str, np.ndarray]:
        if self.block.key in frame.history:
            return frame.history[self.block.key]
        if self._initial_history is None:
            self._initial_history = self.block.initial_history()
        return self._initial_history

    def arrays(self, frame: Frame) -> dict[str, np.ndarray]:
        old = self.old_history(frame).items()
        return self.block.arrays(frame, {x if x == INTERNAL else key(x, "old"): h for x, h in old})

    def add(self, frame: Frame, to: Destination) -> tuple[float, dict[str, np.ndarray]]:
        """The block's energy and its new history."""
        arrays, local = self.arrays(frame), self.block.local
        old = self.old_history(frame)
        names = [*local.definition.history] + [INTERNAL] * bool(local.internal_size)
        history = {name: np.empty(old[name].shape) for name in names}
        energies = np.empty(len(self.block.topology))
        if self.form is None:
            self._add_uncompiled(arrays, history, energies, to)
        else:
            self._add_compiled(self.form, arrays, history, energies, to)
        with np.errstate(all="ignore"):
            energy = float(energies.sum())
        if not np.isfinite(energy):
            raise self._not_finite(energies)
        return energy * local.has_energy, history

    def _add_compiled(
        self, form: Form, arrays: dict, history: dict, energies: np.ndarray, to: Destination
    ) -> None:
        topology = self.block.topology
        rest = [*history.values(), energies, to.forces]
        rest += [to.unknowns.first_rows[name] for name in topology.unknown]
        if to.sparsity:
            data = np.empty(0) if to.matrix is None else to.matrix
            rest += [to.matrix is not None, data, to.sparsity.indptr, to.sparsity.offsets[topology]]
        offset_type = to.sparsity.offset_type if to.sparsity else None
        run(self.block, form, offset_type, arrays, *rest)

    def _add_uncompiled(
        self, arrays: dict, history: dict, energies: np.ndarray, to: Destination
    ) -> None:
        block, topology = self.block, self.block.topology
        for position, element in enumerate(topology.schedule.order):
            one = Element(block.local, block.element_data(arrays, element))
            result = one.derive(stiffness=to.matrix is not None)
            parts = [to.unknowns.rows(x, topology.sites[x][element]) for x in topology.unknown]
            rows = np.concatenate([part.ravel() for part in parts])
            np.add.at(to.forces, rows, result.force)
            if to.sparsity and to.matrix is not None and result.stiffness is not None:
                np.add.at(to.matrix, to.sparsity.places(rows[:, None], rows), result.stiffness)
            for name, value in result.history.items():
                history[name][element] = value
            energies[position] = result.energy

    def _not_finite(self, energies: np.ndarray) -> NotFiniteError:
        block = self.block
        failed = np.flatnonzero(~np.isfinite(energies))
        elements = block.topology.schedule.order[failed]
        if not len(failed):
            return NotFiniteError(f"the energy of {block.local.definition.label} overflows")
        if np.isnan(energies[failed[elements.argmin()]]):
            what, hint = (
                "is NaN or infinite",
                "an inverted cell, a log or root of a negative number",
            )
        else:
            what = "has forces or a stiffness that are not finite"
            hint = "a root or a norm of zero"
            hint += ", internal unknowns that find no balance" * bool(block.local.internal_size)
        others = f" and {len(failed) - 1:,} more" if len(failed) > 1 else ""
        return NotFiniteError(
            f"{block.local.definition.label} {what} in {block.describe(elements.min())}{others}."
            f" Look for {hint} or a division by zero; state.debug(term, element) runs it on that"
            " element's numbers"
        )
