"""Finds a function's source, and compiles it again with its control flow rewritten."""

import __future__

import ast
import linecache
import sys
import types
import warnings
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from fado.trace.rewriting import RUNTIME, Rewriter, own_nodes

_MARK = "<the lambda>"


def rewrite(code: types.CodeType) -> types.CodeType:
    """The code with rewritten control flow, or as it is if its own source cannot be found."""
    return _rewrite(code, code.co_filename)  # code objects compare equal across files


@lru_cache(maxsize=1024)
def _rewrite(code: types.CodeType, file: str) -> types.CodeType:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python has given them once already
        try:
            return _recompile(code) or code
        except (SyntaxError, RecursionError):  # a file edited since, or blocks nested too deeply
            return code


def _recompile(code: types.CodeType) -> types.CodeType | None:
    lines, first = linecache.getlines(code.co_filename), code.co_firstlineno
    if not lines and sys.argv[:1] == ["-c"]:
        lines = sys.orig_argv[-len(sys.argv)].splitlines(keepends=True)
    spans, imported = _outline("".join(lines))
    start, stop = next((span for span in spans if span[0] <= first <= span[1]), (1, 0))
    tree = ast.parse("\n" * (start - 1) + "".join(lines[start - 1 : stop]))

    def compiled(extra: str = "") -> list[types.CodeType]:
        module = ast.Module(tree.body + ast.parse(extra).body, [])
        flags = code.co_flags & __future__.annotations.compiler_flag
        return list(_nested(compile(module, code.co_filename, "exec", flags, dont_inherit=True)))

    # The file may have changed since the function was made. Imports affect the bytecode.
    if code not in compiled(imported) and code not in compiled():
        return None
    candidates = [node for node in ast.walk(tree) if _defines(node, code)]
    if not candidates:
        return None
    node: Any = candidates[-1]  # the innermost
    Rewriter(code.co_filename).visit(node)
    if isinstance(node, ast.Lambda):
        marked = ast.List([ast.Constant(_MARK), node.body], ast.Load())
        node.body = ast.copy_location(ast.Subscript(marked, ast.Constant(1), ast.Load()), node)
    ast.fix_missing_locations(tree)
    for new in compiled():
        named = (new.co_name, new.co_firstlineno) == (code.co_name, first)
        if named and (_MARK in new.co_consts) == isinstance(node, ast.Lambda):
            return _link(new) if new.co_freevars == code.co_freevars else None
    return None


@lru_cache(maxsize=16)
def _outline(text: str) -> tuple[list[tuple[int, int]], str]:
    """The lines that each top-level statement spans, and an import of each imported name."""
    tree = ast.parse(text)
    spans = [(_first_line(x), x.end_lineno or 0) for x in tree.body]
    names = [x.asname or x.name for x in own_nodes(tree) if isinstance(x, ast.alias)]
    return spans, "\n".join(f"import {name}" for name in names if name != "*")


def _first_line(node: Any) -> int:
    return min(x.lineno for x in [node, *getattr(node, "decorator_list", ())])


def _defines(node: ast.AST, code: types.CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        return (node.name, _first_line(node)) == (code.co_name, code.co_firstlineno)
    if not isinstance(node, ast.Lambda) or code.co_name != "<lambda>":
        return False
    body = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    places: list[Any] = [p for p in code.co_positions() if p[3]]
    inside = (start <= (line, left) and (last, right) <= end for line, last, left, right in places)
    return node.lineno == code.co_firstlineno and bool(places) and all(inside)


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield constant
            yield from _nested(constant)


def _link(code: types.CodeType) -> types.CodeType:
    def linked(x: Any) -> Any:
        if isinstance(x, types.CodeType):
            return _link(x)
        return RUNTIME.get(x, x) if isinstance(x, str) else x

    return code.replace(co_consts=tuple(map(linked, code.co_consts)))
