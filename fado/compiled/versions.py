"""A function compiled for one form of its arguments and one state of everything else it reads."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from fado.compiled import programs
from fado.compiled.guards import Guard
from fado.core import Value, unwrap
from fado.core.errors import ConversionError
from fado.core.standins import adapt
from fado.graph import CONDITIONS, Graph
from fado.trace import Untraceable, memory
from fado.trace.attempts import trace_within
from fado.trace.trees import flatten

MAX_NODES = 400_000
MAX_INPUTS = 5000
MISS: Any = object()

Rebuild = Callable[[Any], Any]

# Generated for each version, because a loop over its tests would take longer than most kernels.
_QUICK = """
def quick(args):
    try:
        {arguments}, = args
        if not ({tests}):
            return MISS
    except (LookupError, AttributeError, ValueError):
        return MISS
    {allocations}
    if program({passed}):
        return MISS
    return {result}
"""


def is_variable(x: Any) -> bool:
    """Floats are inputs of the machine code. All else, integers too, is fixed in it."""
    if type(x) is np.ndarray:
        return x.dtype.kind == "f"
    return isinstance(x, float | np.floating | Value)


def run_uncompiled(f: Callable[..., Any], leaves: list[Any], rebuild: Rebuild, batch: bool) -> Any:
    def run(values: Any) -> Any:
        args, kwargs = rebuild(values)
        if any(type(x) is Value for x in leaves):
            return adapt(f)(*args, **kwargs)
        try:
            return f(*args, **kwargs)
        except ConversionError:  # a derivative inside needs the stand-ins that tracing supplies
            results, _, arrange = flatten(adapt(f)(*args, **kwargs))
            return arrange(map(unwrap, results))

    if not batch:
        return run(leaves)
    count = next(len(x) for x in leaves if np.ndim(x))
    rows = [flatten(run([x[i] if np.ndim(x) else x for x in leaves])) for i in range(count)]
    return rows[0][2](map(np.stack, zip(*(row[0] for row in rows))))


class Version:
    """``obstacle`` says why it is not compiled. ``quick`` takes plain positional calls."""

    def __init__(self, f: Callable[..., Any], leaves: list[Any], rebuild: Rebuild, batch: bool):
        self.f, self.batch = f, batch
        self.guard: Guard | None = None
        self.program: Any = None
        self.quick: Callable[[Any], Any] | None = None
        self.obstacle = ""
        name = getattr(f, "__name__", "the function")
        try:
            self.guard = Guard([f, *flatten(rebuild(None for _ in leaves), _is_fixed)[0]])
            self._compile(self.guard, leaves, rebuild)
        except (Untraceable, NotImplementedError) as error:
            why = str(error).partition("cannot be compiled: ")[2] or str(error)
            self.obstacle = why and f"{name} runs uncompiled: {why}"
        except Exception as error:
            run_uncompiled(f, leaves, rebuild, batch)  # a fault of the function's own shows here
            self.obstacle = f"{name} runs uncompiled: {str(error) or repr(error)}"

    def is_current(self) -> bool:
        if self.guard is None:
            return bool(self.obstacle)
        return bool(self.obstacle) or self.guard.holds()

    def _compile(self, guard: Guard, leaves: list[Any], rebuild: Rebuild) -> None:
        g, shapes = Graph(), [np.shape(x)[self.batch :] for x in leaves]
        if sum(np.prod(shape) for shape in shapes) > MAX_INPUTS:
            raise Untraceable(
                f"its arguments hold more than {MAX_INPUTS} numbers, which NumPy handles well as "
                "they are. To map a function over a long axis, use batch=True"
            )
        inputs = [g.inputs(shape) for shape in shapes]
        args, kwargs = rebuild(inputs)
        before = {id(x): (x, held) for x in guard.mutable() if (held := memory.read(x)) is not None}
        try:
            result = trace_within(MAX_NODES, g, self.f, args, kwargs, pure=True)
            if not guard.holds():
                raise Untraceable("it changes something outside itself")
        finally:
            memory.restore(before)
        outputs, nest = result.arrays, result.rebuild(0.0 for _ in result.arrays)
        if any(not isinstance(x, float | str | None) for x in flatten(nest, _is_fixed)[0]):
            raise Untraceable("its result holds objects other than numbers and arrays")
        self.arrange = flatten(nest)[2]
        self.kinds = [bool if _is_boolean(y) else float for y in outputs]
        if self.batch:
            mapped = [np.ndim(x) > 0 for x in leaves]
            self.program = programs.Batch(inputs, mapped, outputs, result.failed)
            return
        self.blanks = [np.reshape([n.value or 0.0 for n in y.flat], y.shape) for y in outputs]
        self.program = programs.single(inputs, outputs, result.failed)
        if bool not in self.kinds and leaves:
            self.quick = self._write_quick(guard, shapes, isinstance(nest, float))

    def _write_quick(self, guard: Guard, shapes: list[Any], bare: bool) -> Any:
        xs, ys = [f"x{i}" for i in range(len(shapes))], [f"y{i}" for i in range(len(self.blanks))]
        tests = [
            f"type({x}) is ndarray and {x}.shape == {shape} and {x}.dtype is FLOAT "
            f"and {x}.flags.carray"
            if shape
            else f"isinstance({x}, float)"
            for x, shape in zip(xs, shapes)
        ]
        results = [y if blank.ndim else f"{y}[()]" for y, blank in zip(ys, self.blanks)]
        fresh = [f"{y} = {guard.name(blank)}.copy()" for y, blank in zip(ys, self.blanks)]
        source = _QUICK.format(
            arguments=", ".join(xs),
            tests=" and ".join(tests + guard.tests),
            allocations="; ".join(fresh),
            passed=", ".join(xs + ys),
            result=results[0] if bare else f"arrange([{', '.join(results)}])",
        )
        guard.namespace |= {"MISS": MISS, "ndarray": np.ndarray, "FLOAT": np.dtype(float)}
        guard.namespace |= {"program": self.program, "arrange": self.arrange}
        exec(source, guard.namespace)
        return guard.namespace["quick"]

    def run(self, leaves: list[Any], rebuild: Rebuild) -> Any:
        if self.program is None:
            return run_uncompiled(self.f, leaves, rebuild, self.batch)
        arguments = [np.require(x, float, ["C", "A"]) if np.ndim(x) else float(x) for x in leaves]
        if self.batch:
            results = self.program(*arguments)
            if self.guard and self.guard.catches:
                self._redo_failed_rows(results, arguments, rebuild)
        else:
            results = [blank.copy() for blank in self.blanks]
            status = self.program(*arguments, *results)
            if status and not any(np.isnan(x).any() for x in arguments):
                # Machine code cannot raise. Python can say what went wrong, or finish a long loop.
                return run_uncompiled(self.f, leaves, rebuild, self.batch)
            if status & programs.FAILED:
                results = [np.full_like(y, np.nan) for y in results]
        return self.arrange(y.astype(kind, copy=False)[()] for y, kind in zip(results, self.kinds))

    def _redo_failed_rows(self, results: list[Any], arguments: list[Any], rebuild: Rebuild) -> None:
        """In Python, where a handler can run. A row that raises even there stays NaN."""
        spoilt = [np.isnan(y).any(axis=tuple(range(1, y.ndim))) for y in results]
        for i in np.flatnonzero(np.any(spoilt, axis=0)):
            row = [x[i].copy() if np.ndim(x) else x for x in arguments]
            with suppress(Exception), np.errstate(all="ignore"):
                redone = flatten(run_uncompiled(self.f, row, rebuild, False))[0]
                for y, value in zip(results, redone):
                    y[i] = value


def _is_fixed(x: Any) -> bool:
    return not isinstance(x, tuple | list | dict)


def _is_boolean(y: np.ndarray) -> bool:
    conditions = [node.op in CONDITIONS for node in y.flat if node.value not in (0, 1)]
    return bool(conditions) and all(conditions)
