"""A model's values at one moment, and everything that can be read from them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

import fado
from fem.assembly.frame import Evaluation, Frame, History
from fem.assembly.system import System
from fem.constraints.contact import ContactResult
from fem.mesh.checks import frozen
from fem.mesh.moving import as_given
from fem.model import archive, export, readings
from fem.model.conditions import Load
from fem.model.setup import Applied, Setup
from fem.outputs import Output, debug, field_at_nodes
from fem.sensitivity.terms import Terms, Tracked
from fem.sensitivity.track import Track, external, stored, tags_of, tracked_inputs
from fem.tracking import NotDifferentiableError, alive, anchored

Quantity = str | Callable[..., Any]


class Step(NamedTuple):
    """A converged step: its `t`, and the norm of the residual before each iteration and after."""

    t: float
    residuals: tuple[float, ...]


def input_tags(setup: Setup) -> set[Any]:
    """The derivatives that are being taken in a model's parameters, points, supports and loads."""
    conditions: list[Any] = [
        *setup.supports.values(),
        *setup.loads.values(),
        *setup.relations.values(),
    ]
    return tags_of(tracked_inputs(setup.system) + [c.tracked[0] for c in conditions])


def refuse_on_contacts(setup: Setup, chosen: Any, what: str) -> None:
    """Raise if some of the chosen unknowns lie on a contact, whose forces carry no derivative."""
    for contact in setup.contacts.values():
        if chosen[setup.system.unknowns.rows(contact.field, contact.touched)].any():
            raise NotDifferentiableError(
                f"{what} reaches nodes of {contact.label}, where derivatives are not covered;"
                " leave those nodes out of one of them"
            )


@dataclass(frozen=True, eq=False, repr=False)
class State:
    """An immutable state. Get one from `fem.solve` or `model.state`.

    An *output* is a function with a term's signature, or the name of one argument, such as
    "grad_u" or a history variable. Parameters that it asks for and is not given come from the
    terms that act there; `term=` (a term or an entry's name) chooses among those.
    """

    setup: Setup
    frame: Frame
    applied: Applied
    solved: Evaluation | None = None
    log: Sequence[Step] = ()
    log_length: int = 0
    """The states of one analysis share its log."""
    force_scales: Mapping[str, float] = field(default_factory=dict)
    """The largest forces so far in each field, against which residuals are judged."""
    untouched: bool = False
    """Whether no step has been taken, so that the history is the initial one."""
    resume: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The step control with which an analysis goes on from here."""
    track: Track | None = None
    """The derivatives of its values, where inputs are `fado` values."""

    def __repr__(self) -> str:
        unknowns = self.setup.system.unknowns
        return (
            f"<State of {', '.join(unknowns.fields)} at t = {self.t:g}, {unknowns.size:,} unknowns>"
        )

    def __getitem__(self, name: str) -> Any:
        """A field, or its rate "dot_u", with a row for each mesh node unless it is global."""
        name, is_rate = name.removeprefix("dot_"), name.startswith("dot_")
        self._check_field(name)
        structure, frame = self.setup.system.structure, self.frame
        kind, tracked = structure.unknowns.fields[name], self._tracked
        if is_rate:
            kind, rates = kind.increments, frame.rates.get(name, np.zeros_like(frame.values[name]))
            values = anchored(tracked.rates.get(name), rates)
        else:
            values = anchored(tracked.values.get(name), kind.lift(frame.values[name]))
        nodal = field_at_nodes(structure, name, kind, values)
        return frozen(nodal) if isinstance(nodal, np.ndarray) else nodal

    @property
    def mesh(self) -> Any:
        return as_given(self.setup.system.structure.mesh)

    @property
    def t(self) -> float:
        return self.frame.t

    @property
    def vector(self) -> Any:
        """The unknowns, as `model.state(vector)` takes them."""
        unknowns, values = self.setup.system.unknowns, dict(self.frame.values)
        for name, given in self._tracked.values.items():
            if (lifted := alive(given)) is not None:
                values[name] = anchored(stored(unknowns, name, lifted), values[name])
        return unknowns.vector(values)

    @property
    def energy(self) -> Any:
        """The sum of the energy terms. Rate terms, residuals and `model.load` are no part of it."""
        track = self.tracking
        return anchored(track and track.energy, self.evaluation.energy)

    @property
    def steps(self) -> list[Step]:
        """The converged steps of the analysis that led here."""
        return list(self.log[: self.log_length])

    @property
    def residuals(self) -> np.ndarray:
        """The residual norms of the last step's Newton iteration."""
        return np.array(self.log[self.log_length - 1].residuals if self.log_length else ())

    def reaction(self, field: str, on: Any = None) -> Any:
        """The summed force that the supports exert at the selected nodes, or at all."""
        self._check_field(field)
        weights = self.setup.reaction_weights(field, on)
        if self.tracking:
            refuse_on_contacts(self.setup, weights.any(axis=0), "a reaction")
        total = weights @ self._residual()
        return total if len(total) > 1 else anchored(total[0], float(fado.value_of(total[0])))

    def mean_stress(self, field: str | None = None) -> Any:
        """The mean stress (first Piola-Kirchhoff) of a cell with `model.periodic`, or mean flux."""
        if self.tracking and self.setup.contacts:
            raise NotDifferentiableError("with contact, the mean stress has no derivative")
        return readings.stress_weights(self.setup, field)[0] @ self._residual()

    def multiplier(self, name: str | None = None) -> Any:
        """The multipliers of a `model.constrain`: its forces are minus these times its slopes."""
        values = {**self.frame.values, **self._tracked.values}
        return readings.multipliers(self.setup, values, self._residual(), name)

    def contact(self, name: str | None = None) -> ContactResult:
        """The total `.force` of a contact, and its `.pressure` and `.gap` at each mesh node."""
        if self.tracking:
            raise NotDifferentiableError(
                "state.contact has no derivative; state.reaction gives the force that balances it"
            )
        return readings.contact_result(self.setup, self.frame, self.evaluation, name)

    def _residual(self) -> Any:
        residual = self.evaluation.forces - self.setup.external(self.loads_in(self.setup))
        if track := self.tracking:
            moving = track.forces - external(self.setup.system.unknowns, track.loads)
            return anchored(moving, residual)
        return residual

    def at(self, output: Quantity, point: Any, /, **options: Any) -> Any:
        """A field or an output at a point of the reference mesh, or at rows of points."""
        return self._output(output, **options).at(point)

    def integrate(self, output: Quantity, /, on: Any = None, **options: Any) -> Any:
        """The integral of an output, exact to degree 2p + 2 unless `quadrature=` says otherwise."""
        return self._output(output, on=on, **options).integral()

    def at_quadrature(self, output: Quantity, /, on: Any = None, **options: Any) -> np.ndarray:
        """An output at the quadrature points, (elements, points, ...)."""
        return self._output(output, on=on, **options).at_quadrature()

    def per_cell(self, output: Quantity, /, on: Any = None, **options: Any) -> np.ndarray:
        """An output's mean in each cell of the mesh (NaN where it has none), or in each element."""
        return self._output(output, on=on, **options).per_cell()

    def at_nodes(self, output: Quantity, /, on: Any = None, **options: Any) -> np.ndarray:
        """An output extrapolated from each cell's quadrature points, and averaged at the nodes."""
        return self._output(output, on=on, **options).at_nodes()

    def debug(self, term: Any, element: int = 0) -> list[Any]:
        """Call a term on one element's plain numbers, so that `print` and `breakpoint()` work.

        Returns its value at each quadrature point. `element` is numbered as in error messages.
        """
        return debug(self.setup.system, self.frame, term, element)

    def write(self, path: Any, /, **outputs: Any) -> None:
        """Write every field to a VTU file, with further outputs, or arrays by node or by cell."""
        export.write(self, path, outputs)

    def save(self, path: Any) -> None:
        """Write all that `fem.load` needs to go on from here. An older file stays until then."""
        archive.save(self, path)

    def to_meshio(self, /, **outputs: Any) -> Any:
        """What `write` writes, as a `meshio.Mesh`."""
        return export.convert(self, "to_meshio", outputs)

    def to_pyvista(self, /, **outputs: Any) -> Any:
        """What `write` writes, as a PyVista grid."""
        return export.convert(self, "to_pyvista", outputs)

    def plot(self, output: Any = None, /, path: Any = None, **options: Any) -> Any:
        """Draw the deformed shape, coloured by a field, an output or an array; return the figure.

        `path` saves it. `deform` names the displacement field, or is None for the reference shape.
        Other options, such as `scale`, `view`, `title` and `ax`, go to `fem.plot.draw`.
        """
        return export.plot(self, output, path, **options)

    @cached_property
    def evaluation(self) -> Evaluation:
        if self.solved is not None:
            return self.solved
        self.setup.system.retrace()
        return self.setup.system.evaluate(self.frame)

    def history(self) -> History:
        """The history as this state's step left it."""
        remembers = any(assembler.block.has_memory for assembler in self.setup.system.static)
        remembers |= bool(self.setup.contacts)
        return self.evaluation.history if remembers and not self.untouched else {}

    def next_frame(self, system: System) -> Frame:
        """The frame in which a step of `system` begins from here."""
        values = self.frame.values
        frame = Frame(
            values, values, self.t, history=self.history(), held_load=self.frame.held_load
        )
        return system.adopt(frame, self.setup.system)

    def loads_in(self, setup: Setup) -> Mapping[str, tuple[Load, np.ndarray]]:
        """`setup`'s loads in this state, where constants may be part of the way up a ramp."""
        if self.solved is not None and dict(setup.loads) == dict(self.setup.loads):
            return self.applied.loads
        return setup.loads_at(self.t)

    @property
    def tracking(self) -> Track | None:
        """The derivatives that are being taken through this state, if there are any."""
        track = self.track or self._track_of_inputs
        return track if track and track.tags else None

    @cached_property
    def _track_of_inputs(self) -> Track | None:
        """For a state whose values are constants, since a user gave them."""
        system, loads = self.setup.system, self.setup.loads
        if not (tags := input_tags(self.setup)):
            return None
        if self.solved is not None:
            raise NotDifferentiableError(
                "the model has inputs that are being differentiated, and the analysis that made"
                " this state gives no derivatives; fem.solve and fem.evolve do"
            )
        terms = Terms(system, self.frame, lambda: self.evaluation.history)
        return Track(tags, terms, Tracked, {x: (a, a.tracked_at(self.t)) for x, a in loads.items()})

    @property
    def _tracked(self) -> Tracked:
        return track.frame if (track := self.tracking) else Tracked()

    def _output(self, output: Quantity, **options: Any) -> Output:
        return Output(self.setup.system, self.frame, self.history, self.tracking, output, **options)

    def _check_field(self, name: str) -> None:
        if name not in self.frame.values:
            raise KeyError(
                f"the state has no field {name!r}, only {', '.join(self.frame.values)}; history"
                " and other outputs come from state.per_cell(...) and its kin"
            )
