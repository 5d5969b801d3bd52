"""Evaluating an output at quadrature points or anywhere, and reducing the values."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fado.trace import Untraceable
from fem.assembly import assembler, binding
from fem.assembly.block import Block
from fem.assembly.frame import Frame, History
from fem.assembly.system import System
from fem.errors import TermError
from fem.mesh.checks import listing
from fem.mesh.locate import Locator
from fem.outputs.pieces import Piece, find_pieces, function_for, named_pieces
from fem.outputs.recovery import average_at_nodes, extrapolation
from fem.sensitivity.places import moving_rule
from fem.sensitivity.terms import Tracked, at_points, old_history, reading, tracked_reads
from fem.sensitivity.track import Track
from fem.terms import Term
from fem.terms.definition import BUILT_INS, Definition, arguments_of, parse
from fem.terms.local import key
from fem.terms.lowering import Lowering
from fem.terms.uncompiled import Element
from fem.tracking import NotDifferentiableError, alive, either, living, split


class Samples(NamedTuple):
    block: Block
    values: np.ndarray
    """(elements, points, width)."""
    weights: np.ndarray
    shape: tuple[int, ...]


class Output:
    def __init__(
        self,
        system: System,
        frame: Frame,
        new_history: Callable[[], History],
        track: Track | None,
        output: Any,
        /,
        *,
        on: Any = None,
        term: Any = None,
        quadrature: int | None = None,
        **parameters: Any,
    ) -> None:
        self._system, self._frame, self._new_history = system, frame, new_history
        self._mesh, self._degree, self._track = system.structure.mesh, quadrature, track
        named = []
        if isinstance(output, str):
            named, output = named_pieces(system, output, on, term, parameters), function_for(output)
            _check_name(system, output.__name__)
        if not callable(output):
            raise TermError(f"an output is a function or an argument's name, not {output!r}")
        self._definition = Definition(output, "output")
        if isinstance(output, Term):
            given = output.definition
            self._definition = Definition(
                given.function, "output", given.per_element, nodes=given.nodes
            )
            is_added = any(a.block.local.definition is given for a in system.assemblers)
            term = output if term is None and is_added and not parameters else term
        self._pieces = named or find_pieces(system, self._definition, on, term, parameters)

    def _uses_history(self, piece: Piece) -> bool:
        """Such an output exists only at its term's own quadrature points."""
        if piece.host is None:
            return False
        host, arguments = piece.host.block.local.definition, arguments_of(piece.definition.function)
        asked = any(parse(name, host.history) for name in arguments.names)
        return asked or (arguments.takes_rest and bool(host.history))

    def _bind(self, piece: Piece, extra: int | None, xi: np.ndarray | None) -> Block:
        definition, degree, structure = piece.definition, self._degree, self._system.structure
        if piece.host:
            local = piece.host.block.local
            host = local.definition
            definition = replace(
                definition, per_element=host.per_element, internal=host.internal, nodes=host.nodes
            )
            if self._uses_history(piece):
                definition, extra = replace(definition, history=host.history), None
                if not host.per_element and degree not in (None, local.quadrature_degree):
                    raise TermError("history exists only at its term's points; omit quadrature=")
                degree = None if host.per_element else local.quadrature_degree
        if xi is not None and definition.per_element:
            raise TermError(f"{definition.label} has one value for each element; use per_cell")
        placed = (piece.part, piece.parameters, degree, structure.topologies, xi)
        block = binding.bind("output", structure.spaces, definition, *placed)
        if extra is not None and degree is None and not definition.per_element:
            degree = 2 * block.local.polynomial_degree + extra
            block = replace(block, local=replace(block.local, degree=degree))
        return block

    def _sample(
        self, piece: Piece, extra: int | None = None, xi: Any = None, points: Any = None
    ) -> Samples:
        """`xi` places one point in each element, which lies at `points`."""
        block, history, moving = self._bind(piece, extra, xi), {}, {}
        if piece.host and block.has_memory:
            old = piece.host.old_history(self._frame)
            new = self._new_history().get(piece.host.block.key, old)
            history = _history_reads(old, new, piece.rows)
            if self._track:
                old = old_history(piece.host.block, self._frame, self._track.frame)
                has_stepped = piece.host.block.key in self._new_history()
                new = self._track.history.get(piece.host.block.key, {}) if has_stepped else old
                moving = _history_reads(old, living(new), piece.rows)
        moving |= {} if xi is None else moving_rule(block, points)
        moving = tracked_reads(block, self._track.frame if self._track else Tracked(), moving)
        size = (len(block.topology), block.local.points)
        try:
            block, _, (form, shape) = assembler.lower(block, Lowering.output_form)
        except Untraceable as why:
            if moving:
                raise NotDifferentiableError(
                    f"derivatives need compiled outputs, and {self._definition.label} cannot be"
                    f" compiled: {why}"
                ) from None
            assembler.warn_uncompiled(block, why)
            arrays = block.arrays(self._frame, history)
            data = (block.element_data(arrays, n) for n in range(size[0]))
            pairs = [pair for own in data for pair in Element(block.local, own, True).values()]
            weights, values = (np.array(column, float) for column in zip(*pairs))
            return Samples(
                block, values.reshape(*size, -1), weights.reshape(size), values.shape[1:]
            )
        arrays = block.arrays(self._frame, history)
        if moving:
            program = reading(block, form, arrays, at_points(block, form.stores))
            values, weights = program(arrays | moving)
            return Samples(block, values, weights[..., 0], shape)
        values, weights = np.empty((*size, len(form.stores["value"]))), np.empty(size)
        assembler.run(block, form, None, arrays, values, weights)
        return Samples(block, values, weights, shape)

    def _samples(self, extra: int | None = None) -> list[Samples]:
        samples = [self._sample(piece, extra) for piece in self._pieces]
        if len({s.shape for s in samples}) > 1:
            raise TermError(
                f"{self._definition.label} changes shape between types of cell; use on="
            )
        return samples

    def integral(self) -> Any:
        samples = self._samples(extra=2)
        total = sum(np.tensordot(s.weights, s.values, 2) for s in samples)
        return np.reshape(total, samples[0].shape)[()]

    def _by_element(self, samples: list[Samples], parts: list[np.ndarray], whole: bool) -> Any:
        """Rows in the order of the mesh's cells, and with `whole` for all of them."""
        values = np.concatenate(parts)
        if all(s.block.on_mesh_cells for s in samples):
            numbers = np.concatenate([s.block.numbers for s in samples])
            count = sum(map(len, self._mesh.cells.values())) if whole else len(numbers)
            placed = np.full_like(values, np.nan, shape=(count, *values.shape[1:]))
            placed[numbers if whole else np.searchsorted(np.sort(numbers), numbers)] = values
            values = placed
        return values.reshape(values.shape[:-1] + samples[0].shape)

    def at_quadrature(self) -> np.ndarray:
        samples = self._samples()
        if len({s.values.shape[1] for s in samples}) > 1:
            raise TermError("the cells have different numbers of points; select one type with on=")
        return self._by_element(samples, [s.values for s in samples], whole=False)

    def per_cell(self) -> np.ndarray:
        samples = self._samples()
        means = [
            np.einsum("eq,eqi->ei", s.weights / s.weights.sum(1)[:, None], s.values)
            for s in samples
        ]
        return self._by_element(samples, means, whole=True)

    def at_nodes(self) -> np.ndarray:
        samples, parts = self._samples(), []
        for block, values, _, _ in samples:
            local, cells = block.local, block.topology.cells
            if local.cell is None or local.definition.per_element:
                parts.append((cells, np.repeat(values, cells.shape[1], axis=1)))
            else:
                parts.append((cells, _extrapolation(block, local.cell.nodes) @ values))
        return average_at_nodes(self._mesh, parts, np.nan).reshape(-1, *samples[0].shape)

    def at(self, point: Any) -> Any:
        point, tracked = split(point)
        space, given = self._mesh.points.shape[1], np.asarray(point, dtype=float)
        is_one = given.shape in ((space,), ()) and given.size == space
        points = given.reshape(-1, 1) if space == 1 and given.ndim < 2 else np.atleast_2d(given)
        if points.ndim != 2 or points.shape[1] != space or not np.isfinite(points).all():
            raise ValueError(f"a point in this mesh is {space} finite coordinates, not {point!r}")
        found, rows_found, parts = np.zeros(len(points), bool), [], []
        moving = np.reshape(either(tracked, points), points.shape)
        for piece in self._pieces:
            waiting = np.flatnonzero(~found)
            rows, xi = self._locate(piece, points[waiting])
            if not (inside := rows >= 0).any():
                continue
            chosen, xi, placed = piece.take(rows[inside]), xi[inside], waiting[inside]
            if self._uses_history(piece):
                if tracked is not None or alive(self._mesh.tracked_points) is not None:
                    raise NotDifferentiableError(
                        "history at a point has no derivative in the point or the mesh; use"
                        " state.at_nodes or state.per_cell"
                    )
                block, values, _, shape = self._sample(chosen)
                values = _extrapolation(block, xi)[:, None] @ values
            else:
                _, values, _, shape = self._sample(chosen, xi=xi, points=moving[placed])
            found[placed] = True
            rows_found.append(placed)
            parts.append(values.reshape(-1, *shape))
        if not parts or not found.all():
            self._mesh.locate(points[~found])  # says so if they are outside the mesh
            outside = listing(points[~found].tolist(), 3)
            raise ValueError(f"{self._definition.label} has no value at {outside}")
        result = np.concatenate(parts)[np.argsort(np.concatenate(rows_found))]
        return result[0] if is_one else result

    def _locate(self, piece: Piece, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mesh, (cell, cells, _, _) = self._mesh, piece.part
        if cell is None:
            raise TermError(
                f"{self._definition.label} has one value for each element; use per_cell"
            )
        if len(self._pieces) == len(mesh.cells) == 1 and cells is mesh.cells.get(cell.name):
            return mesh.locate(points)  # which keeps its search structure
        if not len(points):
            return np.zeros(0, int), points
        return Locator(mesh.points, {cell.name: cells}).search(points)


def _history_reads(old: Mapping[str, Any], new: Mapping[str, Any], rows: Any) -> dict[str, Any]:
    return {key(x, "old"): h[rows] for x, h in old.items()} | {x: h[rows] for x, h in new.items()}


def _check_name(system: System, name: str) -> None:
    offer = [*system.unknowns.fields]
    for local in (entry.block.local for entry in system.assemblers):
        own = local.definition
        offer += [*own.outputs, *own.history, *own.internal, *own.defaults, *local.parameters]
    if name not in BUILT_INS and not parse(name, offer):
        raise TermError(f"there is no output {name!r}; on offer: {', '.join(dict.fromkeys(offer))}")


def _extrapolation(block: Block, to: np.ndarray) -> np.ndarray:
    local = block.local
    assert local.cell is not None
    return extrapolation(local.cell, local.polynomial_degree, local.rule[0], to)
