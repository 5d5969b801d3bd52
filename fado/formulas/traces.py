"""A view of the computation: each step with its value and its derivative, as a table or in DOT."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fado.formulas.program import Program, number
from fado.function import Function, d, var
from fado.function.variables import record_call


class Row(NamedTuple):
    name: str
    operation: str
    value: float
    derivatives: tuple[float, ...]  # one for each of the trace's columns
    arguments: tuple[str, ...]
    outputs: tuple[str, ...]  # the formulas whose result it is: f1, f2, ...


def table(rows: Sequence[Sequence[Any]]) -> str:
    """Columns of text and numbers."""
    cells = [[x if isinstance(x, str) else f"{x + 0.0:.10g}" for x in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


class Trace:
    """`rows` holds the variables, then the steps; `columns` names each row's derivatives.

    These are tangents in forward mode, and adjoints in reverse mode. `str` gives the table.
    """

    def __init__(self, program: Program, x: np.ndarray, mode: str, seed: Any = None) -> None:
        self.mode = mode
        count = len(program.names)
        outputs = [f"f{i + 1}" for i in range(len(program.outputs))]
        if mode == "forward":
            self.columns = [f"dv/d{name}" for name in program.names] if seed is None else ["dv/dt"]
        else:
            self.columns = [f"d{name}/dv" for name in outputs] if seed is None else ["d(w.f)/dv"]
        values = program.checked(x)
        derivatives = program.finite(x, lambda: _derivatives(program, x, mode, seed))

        # Steps are numbered by their distance from the variables, as the textbooks do.
        depths = [0] * count
        for step in program.steps:
            depths.append(1 + max(depths[i] for i in step.args if type(i) is int))
        order = sorted(range(len(depths)), key=depths.__getitem__)
        names = [""] * len(order)
        for k, place in enumerate(order, 1 - count):
            names[place] = f"v{k}".replace("-", "_")
        results: dict[Any, list[str]] = {}
        for name, place in zip(outputs, program.outputs):
            results.setdefault(place if type(place) is int else name, []).append(name)

        def row(place: int) -> Row:
            step = program.steps[place - count] if place >= count else None
            return Row(
                names[place],
                step.written(names) if step else program.names[place],
                float(values[place]),
                tuple(derivatives[place].tolist()),
                tuple(names[i] for i in step.args if type(i) is int) if step else (),
                tuple(results.get(place, ())),
            )

        self.rows = [row(place) for place in order]
        for i, (name, value) in enumerate(zip(outputs, program.outputs)):
            if name in results:  # a formula without variables
                own = np.eye(1, len(outputs), i)[0] if seed is None else seed[i : i + 1]
                slopes = np.zeros(len(self.columns)) if mode == "forward" else own
                self.rows.append(
                    Row(name, number(value), float(value), (*slopes.tolist(),), (), (name,))
                )

    def __repr__(self) -> str:
        rows = [
            (row.name, row.operation, row.value, *row.derivatives, " ".join(row.outputs))
            for row in self.rows
        ]
        return table([("v", "operation", "value", *self.columns, "result"), *rows])

    def dot(self) -> str:
        """The graph in Graphviz's language. Arrows point the way in which derivatives flow."""
        lines = ["digraph trace {", "  rankdir=LR;", "  node [shape=box, style=rounded];"]
        if self.mode == "reverse":
            lines.append("  edge [dir=back];")
        for row in self.rows:  # names are identifiers and numbers, so none needs escaping
            facts = zip(("value", *self.columns), (row.value, *row.derivatives))
            title = " = ".join(dict.fromkeys((*row.outputs, row.name, row.operation)))
            label = "\\n".join([title, *[f"{name}: {x + 0.0:.6g}" for name, x in facts]])
            border = ", peripheries=2" if row.outputs else ""
            lines.append(f'  {row.name} [label="{label}"{border}];')
            lines += [f"  {argument} -> {row.name};" for argument in row.arguments]
        return "\n".join([*lines, "}"])


def _derivatives(program: Program, x: np.ndarray, mode: str, seed: Any) -> np.ndarray:
    """A row for each place, read from the same steps as a graph."""
    nodes = [var(value) for value in x]
    for function, args, _, _ in program.steps:
        nodes.append(record_call(function, [nodes[i] if type(i) is int else i for i in args], {}))
    sources, targets = nodes[: len(x)], [var(y) for y in program.results(nodes)]
    seeded = sources if mode == "forward" else targets
    for variable, its_seed in zip(seeded, np.eye(len(seeded)) if seed is None else seed[:, None]):
        variable.set_derivative(its_seed)
    graph = Function(sources, targets)
    if mode == "forward":
        graph.push_tangent()
    else:
        graph.pull_gradient()
    return np.array([d(node) for node in nodes])
