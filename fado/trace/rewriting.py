"""Rewrites a function's control flow as calls to ``flow`` and ``loops``."""

import ast
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from fado.trace import flow
from fado.trace.loops import Loop, counting
from fado.trace.tables import look_up

# The runtime is reached through constants, so the function needs no new global names.
RUNTIME = {
    "<flow>": flow,
    "<Loop>": Loop,
    "<counting>": counting,
    "<look_up>": look_up,
    "<index>": np.s_,
}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_SCOPES = (*_FUNCTIONS, ast.ClassDef, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_BUILTINS = {"min", "max", "any", "all", "bool", "int"}
_COMPARISONS = {
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Eq: "eq",
    ast.NotEq: "ne",
}
_JUMPS = (ast.Return, ast.Break, ast.Continue)


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """What is inside a node and in the same scope."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, _SCOPES):
            yield from own_nodes(child)


def _can_defer(*expressions: ast.expr) -> bool:
    """Whether the expressions mean the same inside a lambda."""
    return not any(
        isinstance(node, ast.NamedExpr | ast.Yield | ast.YieldFrom | ast.Await)
        or (isinstance(node, ast.Name) and node.id in ("super", "locals", "vars", "eval"))
        for expression in expressions
        for node in ast.walk(expression)
    )


def _counts(node: ast.AST) -> bool:
    """Whether it is a ``for`` over ``count``, or over a ``range`` whose end may be traced."""
    if not isinstance(node, ast.For) or not isinstance(call := node.iter, ast.Call):
        return False
    name = getattr(call.func, "id", None) or getattr(call.func, "attr", None)
    fixed = all(isinstance(x, ast.Constant) for x in call.args)
    return not call.keywords and (name == "count" or (name == "range" and not fixed))


def _can_rewrite(function: ast.FunctionDef) -> bool:
    nodes = list(own_nodes(function))
    cleanups = (x for x in nodes if isinstance(x, ast.Try) and x.finalbody)
    if any(isinstance(x, _JUMPS) for cleanup in cleanups for x in own_nodes(cleanup)):
        return False
    return not any(isinstance(x, ast.Yield | ast.YieldFrom | ast.Global) for x in nodes)


class _Filler(ast.NodeTransformer):
    """Puts pieces of the user's code in the capitalised names of a template."""

    def __init__(self, pieces: dict[str, Any]) -> None:
        self.pieces = pieces

    def visit_Name(self, node: ast.Name) -> Any:
        return self.pieces.get(node.id, node)

    def visit_Expr(self, node: ast.Expr) -> Any:
        if isinstance(node.value, ast.Name) and node.value.id in self.pieces:
            return self.pieces[node.value.id] or ast.copy_location(ast.Pass(), node)
        return self.generic_visit(node)


class Rewriter(ast.NodeTransformer):
    def __init__(self, file: str) -> None:
        self.file = file
        self.framed = False
        self.numbers = itertools.count()
        self.loops: list[str] = []

    def _site(self, node: Any) -> tuple[str, int, int]:
        return self.file, node.lineno, node.col_offset

    def _fill(self, at: Any, template: str, **pieces: Any) -> Any:
        # The list hides from the compiler that what it takes for a string will be replaced.
        template = template.replace("FLOW", "['<flow>'][0]").replace("LOOP", "['<Loop>'][0]")
        tree = ast.parse(template)
        for node in ast.walk(tree):
            if hasattr(node, "lineno"):
                ast.copy_location(node, at)
                node.end_lineno, node.end_col_offset = at.lineno, at.col_offset  # type: ignore
        site = ast.copy_location(ast.Constant(self._site(at)), at)  # type: ignore[arg-type]
        return _Filler(pieces | {"SITE": site}).visit(tree).body

    def _expression(self, at: Any, template: str, **pieces: Any) -> ast.expr:
        return self._fill(at, template, **pieces)[0].value

    def _block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        block = ast.Module(statements, [])
        self.generic_visit(block)
        return block.body

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        own = list(own_nodes(ast.Module(node.body, [])))
        branches = any(isinstance(x, ast.If | ast.While | ast.Assert) or _counts(x) for x in own)
        outer = self.framed, self.loops
        self.framed, self.loops = branches and _can_rewrite(node), []
        names = {x.id for x in own if isinstance(x, ast.Name)}
        names |= {x.name for x in own if isinstance(x, ast.FunctionDef)}
        names |= {x.arg for x in own_nodes(node.args) if isinstance(x, ast.arg)}
        node.body = self._block(node.body)
        if self.framed:
            variables = ast.List([ast.Name(x, ast.Load()) for x in sorted(names)], ast.Load())
            template = "with FLOW.Frame(lambda: NAMES, SITE) as _frame_:\n BODY\n"
            template += " raise _frame_.fall_through()\nreturn _frame_.result"
            node.body = self._fill(node, template, NAMES=variables, BODY=node.body)
        self.framed, self.loops = outer
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> Any:
        node.body = [self.visit(x) if isinstance(x, ast.FunctionDef) else x for x in node.body]
        return node

    def visit_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> Any:
        return node

    def visit_If(self, node: ast.If) -> Any:
        self.generic_visit(node)
        return self._branch(node, node.test, node.body, node.orelse) if self.framed else node

    def _branch(self, at: Any, test: ast.expr, first: Any, second: Any) -> list[ast.stmt]:
        name = f"_if_{next(self.numbers)}_"
        template = f"{name} = FLOW.Branch(_frame_.save, TEST, SITE)\n"
        template += f"with {name}:\n if {name}.first:\n  FIRST\n"
        template += f"with {name}:\n if {name}.second:\n  SECOND\n"
        return self._fill(at, template, TEST=test, FIRST=first, SECOND=second)

    def visit_Assert(self, node: ast.Assert) -> Any:
        self.generic_visit(node)
        if not self.framed:
            return node
        test, node.test = node.test, ast.copy_location(ast.Constant(False), node)
        return self._branch(node, test, [], [node])

    def visit_For(self, node: ast.For) -> Any:
        jumps = any(isinstance(x, _JUMPS) for x in own_nodes(node))
        if not self.framed or not (jumps or _counts(node)):
            return self.generic_visit(node)
        counts, items = _counts(node), self.visit(node.iter)
        if not counts:
            return self._loop(node, node.target, items, None)
        items.func, items.args = (
            self._expression(node, "['<counting>'][0]"),
            [items.func, *items.args],
        )
        return self._loop(node, node.target, items, "within")

    def visit_While(self, node: ast.While) -> Any:
        if not self.framed:
            return self.generic_visit(node)
        target = ast.copy_location(ast.Name("_pass_", ast.Store()), node)
        items = ast.copy_location(ast.Constant(None), node)
        return self._loop(node, target, items, self.visit(node.test))

    def _loop(self, node: Any, target: ast.expr, items: ast.expr, test: Any) -> Any:
        name = f"_loop_{next(self.numbers)}_"
        self.loops.append(name)
        body = self._block(node.body)
        self.loops.pop()
        if test == "within":
            test = self._expression(items, f"{name}.within()")
        if test is not None:
            body = (
                self._branch(test, test, [], self._fill(node, f"raise {name}.end.jump(True)"))
                + body
            )
        template = (
            f"{name} = LOOP(_frame_, SITE, ITEMS)\nfor TARGET in {name}:\n with {name}:\n  BODY"
        )
        statements = self._fill(node, template, TARGET=target, ITEMS=items, BODY=body)
        if node.orelse:
            completed = self._expression(node, f"{name}.completed")
            statements += self._branch(node.orelse[0], completed, self._block(node.orelse), [])
        return statements

    def visit_Return(self, node: ast.Return) -> Any:
        self.generic_visit(node)
        if not self.framed:
            return node
        value = node.value or ast.copy_location(ast.Constant(None), node)
        return self._fill(node, "raise _frame_.end.jump(VALUE)", VALUE=value)

    def visit_Break(self, node: ast.Break) -> Any:
        return self._fill(node, f"raise {self.loops[-1]}.end.jump(False)") if self.framed else node

    def visit_Continue(self, node: ast.Continue) -> Any:
        return self._fill(node, f"raise {self.loops[-1]}.next.jump()") if self.framed else node

    def visit_Raise(self, node: ast.Raise) -> Any:
        self.generic_visit(node)
        if isinstance(call := node.exc, ast.Call) and _can_defer(call):
            node.exc = self._expression(node, "FLOW.exception(A, lambda: B)", A=call.func, B=call)
        return node

    def visit_Try(self, node: ast.Try) -> Any:
        self.generic_visit(node)
        for handler in node.handlers:  # a bare `except` would catch the jumps
            handler.type = handler.type or self._expression(handler, "Exception")
        if node.handlers:
            node.body = self._fill(node, "with FLOW.handling():\n BODY", BODY=node.body)
        return node

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        self.generic_visit(node)
        if not _can_defer(node.body, node.orelse):
            return node
        template = "FLOW.choose(TEST, lambda: YES, lambda: NO, SITE)"
        return self._expression(node, template, TEST=node.test, YES=node.body, NO=node.orelse)

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        self.generic_visit(node)
        if not _can_defer(*node.values[1:]):
            return node
        template = (
            f"FLOW.{'both' if isinstance(node.op, ast.And) else 'either'}(A, lambda: B, SITE)"
        )
        result = node.values[-1]
        for value in reversed(node.values[:-1]):
            result = self._expression(node, template, A=value, B=result)
        return result

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        self.generic_visit(node)
        if not isinstance(node.op, ast.Not):
            return node
        return self._expression(node, "FLOW.negate(A)", A=node.operand)

    def visit_Compare(self, node: ast.Compare) -> Any:
        self.generic_visit(node)
        names = [_COMPARISONS.get(type(op)) for op in node.ops]
        if len(names) == 1 or None in names or not _can_defer(*node.comparators):
            return node
        links = ", ".join(f"({name!r}, lambda: A{i})" for i, name in enumerate(names))
        operands = {f"A{i}": x for i, x in enumerate(node.comparators)}
        return self._expression(node, f"FLOW.compare(A, [{links}], SITE)", A=node.left, **operands)

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        self.generic_visit(node)
        items = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        if not isinstance(node.ctx, ast.Load) or all(
            isinstance(x, ast.Constant | ast.Slice) for x in items
        ):
            return node
        template = "['<look_up>'][0](A, ['<index>'][0][B], SITE)"
        return self._expression(node, template, A=node.value, B=node.slice)

    def visit_Call(self, node: ast.Call) -> Any:
        self.generic_visit(node)
        if isinstance(node.func, ast.Name) and node.func.id in _BUILTINS:
            node.func = self._expression(node, "FLOW.builtin(A, SITE)", A=node.func)
        return node
