"""Where an output is evaluated, and from which terms it takes the names that it is not given."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fem.assembly import binding
from fem.assembly.assembler import Assembler
from fem.assembly.binding import Part
from fem.assembly.system import System
from fem.errors import TermError
from fem.mesh.topology import match_rows
from fem.terms.definition import BUILT_INS, Definition, arguments_of, parse
from fem.terms.parameters import Parameter, parameter
from fem.tracking import alive


@dataclass(frozen=True, eq=False)
class Piece:
    """Elements of one type on which an output has one meaning."""

    definition: Definition
    part: Part
    parameters: dict[str, Parameter]
    host: Assembler | None = None
    rows: np.ndarray | None = None
    """The elements' places among the host's."""

    def take(self, chosen: np.ndarray) -> "Piece":
        part = self.part._replace(cells=self.part.cells[chosen], numbers=self.part.numbers[chosen])
        rows = None if self.rows is None else self.rows[chosen]
        return Piece(self.definition, part, _taken(self.parameters, chosen), self.host, rows)


def _taken(parameters: dict[str, Parameter], rows: np.ndarray) -> dict[str, Parameter]:
    return {
        name: given.take(rows) if given.layout == "cell" else given
        for name, given in parameters.items()
    }


def entries_of(system: System, term: Any) -> list[Assembler]:
    """The blocks of a term, or of the entry with that name."""
    wanted = getattr(term, "definition", None)
    found = [
        a for a in system.assemblers if a.block.name == term or a.block.local.definition is wanted
    ]
    if not found:
        names = ", ".join(dict.fromkeys(repr(a.block.name) for a in system.assemblers))
        raise ValueError(f"the state's model has no term {term!r}; its terms are {names}")
    return found


def find_pieces(
    system: System, definition: Definition, on: Any, term: Any, given: dict[str, Any]
) -> list[Piece]:
    mesh, arguments = system.structure.mesh, arguments_of(definition.function)
    known = [*system.unknowns.fields, *given]
    missing = [x for x in arguments.names if x not in BUILT_INS and not parse(x, known)]
    required = [x for x in missing if x in arguments.required]
    hosts = entries_of(system, term) if term is not None else _hosts(system, required or missing)
    if not hosts:
        pieces = _with_given(system, definition, binding.select(mesh, definition, on), given)
        return _where_defined(system, definition, pieces, on is None)

    if on is None:
        if term is None and any(host.block.on_mesh_cells for host in hosts):
            hosts = [host for host in hosts if host.block.on_mesh_cells]
        pairs = [(host, np.arange(len(host.block.topology))) for host in hosts]
    else:
        wanted = binding.select(mesh, hosts[0].block.local.definition, on)
        pairs = [(host, _rows_among(host, part)) for part in wanted for host in hosts]
        pairs = [(host, rows) for host, rows in pairs if len(rows)]
    pieces = []
    for host, rows in pairs:
        block = host.block
        part = Part(block.topology.cell, block.topology.cells, block.numbers, block.on_mesh_cells)
        offered = _offered(host)
        asked = {request.name for x in missing if (request := parse(x, offered))}
        borrowed = {
            x: p
            for x, p in offered.items()
            if x not in given
            and (x in asked or (arguments.takes_rest and x in block.local.parameters))
        }
        piece = Piece(definition, part, borrowed, host, np.arange(len(part.cells)))
        piece = piece if len(rows) == len(part.cells) else piece.take(rows)
        if (piece := _without_repeats(piece, pieces, definition, required)).part.cells.size:
            pieces.append(piece)
    if on is not None and sum(len(p.part.cells) for p in pieces) < sum(
        len(p.cells) for p in wanted
    ):
        if term is None and not pieces and not required:
            return _with_given(system, definition, wanted, given)
        what = f"has {', '.join(map(repr, required))}" if required else "is the one named"
        raise TermError(
            f"no term that {what} acts on all of the selection; pass the parameters to"
            f" {definition.label}, or select less"
        )
    own = _with_given(system, definition, [piece.part for piece in pieces], given)
    return [replace(p, parameters=p.parameters | o.parameters) for p, o in zip(pieces, own)]


def named_pieces(system: System, name: str, on: Any, term: Any, given: dict) -> list[Piece]:
    """For an output that terms offer by name, each in its own way; none if no term does."""
    hosts = system.assemblers if term is None else entries_of(system, term)
    hosts = [host for host in hosts if name in host.block.local.definition.outputs]
    pieces: list[Piece] = []
    for entry, own in {host.block.name: host.block.local.definition for host in hosts}.items():
        output = Definition(own.outputs[name], "output")
        for piece in find_pieces(system, output, None, entry, given):
            if on is not None and piece.host:
                wanted = binding.select(system.structure.mesh, own, on)
                piece = piece.take(np.concatenate([_rows_among(piece.host, x) for x in wanted]))
            _without_repeats(piece, pieces, output, [name])
            pieces += [piece] if len(piece.part.cells) else []
    if hosts and not pieces:
        raise TermError(f"no term that offers {name!r} acts on the selection")
    return pieces


def _with_given(
    system: System, definition: Definition, parts: list[Part], given: dict[str, Any]
) -> list[Piece]:
    by_part = binding.parameters_by_part(system.structure.mesh, parts, given)
    return [Piece(definition, part, parameters) for part, parameters in zip(parts, by_part)]


def _offered(host: Assembler) -> dict[str, Parameter]:
    """A term's parameters, its defaults among them."""
    local = host.block.local
    defaults = {name: parameter(name, value) for name, value in local.definition.defaults.items()}
    return defaults | dict(local.parameters)


def _hosts(system: System, names: Collection[str]) -> list[Assembler]:
    def has_all(host: Assembler) -> bool:
        definition = host.block.local.definition
        offer = [*_offered(host), *definition.history, *definition.internal]
        return all(parse(name, offer) for name in names)

    return list(filter(has_all, system.assemblers)) if names else []


def _rows_among(host: Assembler, part: Part) -> np.ndarray:
    """The host's elements that are in a part."""
    block = host.block
    if part.on_mesh_cells and block.on_mesh_cells:
        return np.flatnonzero(np.isin(block.numbers, part.numbers))
    if part.cells.shape[1] != block.topology.cells.shape[1] or part.on_mesh_cells:
        return np.zeros(0, int)
    return np.flatnonzero(match_rows(block.topology.cells, part.cells)[0] >= 0)


def _without_repeats(
    piece: Piece, earlier: list[Piece], definition: Definition, required: list[str]
) -> Piece:
    """Two terms on one cell may both lend to an output only if they agree."""
    for other in earlier:
        if not (piece.part.on_mesh_cells and other.part.on_mesh_cells):
            continue
        repeated = np.isin(piece.part.numbers, other.part.numbers)
        if not repeated.any():
            continue
        agree = all(parse(name, piece.parameters) for name in required) and all(
            _same(given, other.parameters.get(name)) for name, given in piece.parameters.items()
        )
        if not agree:
            assert piece.host is not None and other.host is not None
            names = ", ".join(map(repr, required or piece.parameters))
            raise TermError(
                f"{definition.label} could take {names}"
                f" from {other.host.block.name!r} or from {piece.host.block.name!r}, which share"
                " cells; choose with term=, or pass the values"
            )
        piece = piece.take(np.flatnonzero(~repeated))
    return piece


def _same(a: Parameter, b: Parameter | None) -> bool:
    comparable = b is not None and a.layout == b.layout != "cell"
    if not comparable or b is None or not np.array_equal(a.value, b.value):
        return False
    first, second = alive(a.tracked), alive(b.tracked)
    return first is second or getattr(first, "part", 0) is getattr(second, "part", 1)


def _where_defined(
    system: System, definition: Definition, pieces: list[Piece], may_narrow: bool
) -> list[Piece]:
    """Keep to the cells on which the fields that the output asks for have unknowns."""
    unknowns = system.unknowns
    asked = (parse(x, unknowns.active) for x in arguments_of(definition.function).names)
    partial = {r.name for r in asked if r and (unknowns.first_rows[r.name] < 0).any()}
    kept: list[Piece] = []
    for piece in pieces:
        defined = np.ones(len(piece.part.cells), bool)
        for name in partial:
            sites = system.structure.spaces[name].sites(*piece.part[:2], add=False)
            defined &= ((sites >= 0) & (unknowns.first_rows[name][sites] >= 0)).all(axis=1)
        if not defined.all() and not may_narrow:
            kept = []
            break
        if defined.any():
            kept.append(piece if defined.all() else piece.take(np.flatnonzero(defined)))
    if not kept:
        raise TermError(
            f"{definition.label} needs {', '.join(map(repr, sorted(partial)))} on cells where no"
            " term uses it; choose others with on= or term="
        )
    return kept


def function_for(name: str) -> Callable[..., Any]:
    """The output that returns its one argument."""

    def output(**arguments: Any) -> Any:
        return arguments[name]

    argument = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY)
    vars(output).update(__signature__=inspect.Signature([argument]))
    output.__name__ = name
    return output
