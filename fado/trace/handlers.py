"""Finds the ``try`` statements that would catch an error that depends on having real numbers."""

import dis
import functools
import itertools
import sys
import types

Span = tuple[str, int, int]  # a file, and the first and last line

_UNRELATED = frozenset(
    {"KeyError", "IndexError", "LookupError", "AttributeError", "NameError"}
    | {"ImportError", "ModuleNotFoundError", "StopIteration", "KeyboardInterrupt"}
)


def guarded_spans(code: types.CodeType) -> frozenset[Span]:
    """The bodies of those statements, in this code and the functions defined inside it."""
    return frozenset((code.co_filename, *lines) for lines in _guarded_lines(code))


@functools.lru_cache(maxsize=1024)
def _guarded_lines(code: types.CodeType) -> list[tuple[int, int]]:
    inner = (x for x in code.co_consts if isinstance(x, types.CodeType))
    spans = [lines for x in inner for lines in _guarded_lines(x)]
    if not code.co_exceptiontable:
        return spans
    bytecode, covered = dis.Bytecode(code), dict[int, list[int]]()
    steps = list(bytecode)
    for entry in bytecode.exception_entries:  # type: ignore[attr-defined]
        places = (x.positions for x in steps if entry.start <= x.offset < entry.end)
        covered.setdefault(entry.target, []).extend(x.lineno for x in places if x and x.lineno)
    for target, lines in covered.items():
        if lines and _catches_arithmetic([x for x in steps if x.offset >= target], code):
            spans.append((min(lines), max(lines)))
    return spans


def _catches_arithmetic(handler: list[dis.Instruction], code: types.CodeType) -> bool:
    if handler[0].opname != "PUSH_EXC_INFO":
        return False
    if handler[1].opname == "WITH_EXCEPT_START":
        return "suppress" in code.co_names
    if handler[1].opname == "POP_TOP":  # a bare `except`
        return True
    names = list(itertools.takewhile(lambda x: x.opname.startswith(("LOAD", "BUILD")), handler[1:]))
    match, jump = handler[len(names) + 1], handler[min(len(names) + 2, len(handler) - 1)]
    if match.opname != "CHECK_EXC_MATCH":  # a `finally`
        return False
    if not {x.argval for x in names if x.opname.startswith("LOAD")} <= _UNRELATED:
        return True
    following = [x for x in handler if "JUMP" not in jump.opname or x.offset >= jump.argval]
    return following == handler or _catches_arithmetic([handler[0], *following], code)


def is_running(spans: set[Span]) -> bool:
    """Whether a frame on the call stack is inside one of the spans."""
    frame: types.FrameType | None = sys._getframe(1)
    while frame is not None:
        file, line = frame.f_code.co_filename, frame.f_lineno or 0
        if any(file == name and first <= line <= last for name, first, last in spans):
            return True
        frame = frame.f_back
    return False
