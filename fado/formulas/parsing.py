"""Text to steps. Python's parser builds the tree; nothing is ever compiled or run as code."""

import ast
import difflib
import functools
import inspect
import itertools
import keyword
import re
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from types import EllipsisType
from typing import Any

import numpy as np

from fado.formulas.language import CONSTANTS, FUNCTIONS, OPERATORS, FormulaError
from fado.formulas.program import Program, Step, quoted

MAX_LENGTH = 1_000_000  # characters in a formula
MAX_BRACKETS = 100
MAX_DEPTH = 1000  # of a term's tree

_TOKEN = re.compile(
    r"(?P<atom>(?:\d[\d_]*\.?[\d_]*|\.\d[\d_]*)(?:[eE][+-]?\d+)?|\w+)|(?P<sign>[+-])|\*\*|\S"
)
_SYMBOLS = frozenset({"(", ")", "*", "**", "/", "^", ",", "="})
_TERMS_AT_ONCE = 100
_signature = functools.cache(inspect.signature)


def parse(formulas: Sequence[str], names: Sequence[str]) -> Program:
    """A program of the variables `names`. A subexpression that repeats is one step."""
    parser = _Parser(names)
    with np.errstate(all="ignore"):
        outputs = [parser.read(text) for text in formulas]
    return Program(list(names), parser.steps, outputs)


def constant(text: str) -> float:
    """The value of a formula without variables, such as "pi/4"."""
    return float(parse([text], []).outputs[0])


def _identifier(name: Any) -> str:
    if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
        raise FormulaError(
            f"{name!r} cannot name a variable: use letters, digits and _, and no Python keyword"
        )
    return unicodedata.normalize("NFKC", name)  # as Python's parser does


class _Parser:
    def __init__(self, names: Sequence[str]) -> None:
        self.places = {_identifier(name): place for place, name in enumerate(names)}
        if len(self.places) < len(names):
            raise FormulaError(f"two of the variables {list(names)} have the same name")
        self.steps: list[Step] = []
        self.known: dict[Any, int] = {}
        self.text = ""

    def error(self, what: str, column: int | None = None) -> FormulaError:
        place = "in" if column is None else f"at character {column + 1} of"
        return FormulaError(f"{what}, {place} {quoted(self.text)}")

    def read(self, text: str) -> Any:
        if not isinstance(text, str):
            raise TypeError(f"a formula must be text, not {type(text).__name__}")
        self.text = text
        if len(text) > MAX_LENGTH:
            raise self.error(f"a formula may have {MAX_LENGTH:,} characters, not {len(text):,}")
        total = None
        for start, end in self.pieces():
            total = self.walk(self.tree(start, end), total)
        return total

    def pieces(self) -> Iterator[tuple[int, int]]:
        """Check the tokens, and cut a long sum into runs of terms, since its tree would be deep."""
        if not self.text.strip():
            raise self.error("there is nothing to evaluate")
        cuts: list[int] = []
        depth, previous = 0, None
        for token in _TOKEN.finditer(self.text):
            symbol, after_value = token[0], previous and (previous["atom"] or previous[0] == ")")
            if not token.lastgroup and symbol not in _SYMBOLS:
                raise self.error(f"{symbol!r} is not allowed", token.start())
            if keyword.iskeyword(symbol):
                raise self.error(f"the Python keyword {symbol!r} is not allowed", token.start())
            if after_value and token["atom"]:
                raise self.error("syntax error: an operator such as * is missing", token.start())
            depth += (symbol == "(") - (symbol == ")")
            if depth > MAX_BRACKETS:
                raise self.error(f"brackets are nested more than {MAX_BRACKETS} deep")
            if token["sign"] and after_value and not depth:
                cuts.append(token.start())
            previous = token
        ends = [0, *cuts[_TERMS_AT_ONCE::_TERMS_AT_ONCE], len(self.text)]
        return itertools.pairwise(ends)

    def tree(self, start: int, end: int) -> ast.expr:
        """A later piece begins with a sign, so `...` stands before it for the sum so far."""
        piece = re.sub(r"\s", " ", self.text[start:end])
        body = piece.lstrip()
        prefix = "..." if start else ""
        try:
            return ast.parse(prefix + body.replace("^", "**"), mode="eval").body
        except SyntaxError as error:
            # Columns count the text that was parsed, in which each ^ is two characters.
            offset = error.offset - 1 - len(prefix) if error.offset else 2 * len(body)
            column = len(body.replace("^", "^\0")[: max(offset, 0)].replace("\0", ""))
            reason = error.msg.partition(";")[0].partition(". ")[0]
            what = "syntax error" + ("" if reason == "invalid syntax" else f": {reason}")
            raise self.error(what, end - len(body) + column) from None
        except (RecursionError, MemoryError):
            raise self.too_deep() from None

    def too_deep(self) -> FormulaError:
        return self.error(f"operations are nested more than {MAX_DEPTH} deep")

    def walk(self, tree: ast.expr, total: Any) -> Any:
        order, pending = [], [(tree, 0)]
        while pending:
            node, depth = pending.pop()
            if depth > MAX_DEPTH + _TERMS_AT_ONCE:
                raise self.too_deep()
            operands = self.operands(node)
            order.append((node, len(operands)))
            pending += [(x, depth + 1) for x in operands]
        stack: list[Any] = []
        for node, count in reversed(order):
            args = [stack.pop() for _ in range(count)][::-1]
            stack.append(self.meaning(node, args, total))
        return stack[0]

    def operands(self, node: ast.expr) -> list[ast.expr]:
        match node:
            case ast.BinOp() if type(node.op) in OPERATORS:
                return [node.left, node.right]
            case (
                ast.Name()
                | ast.Constant(value=int() | float())
                | ast.Constant(value=EllipsisType())
            ):
                return []
            case ast.UnaryOp():
                return [node.operand]
            case ast.Call(func=ast.Name()) if all(named.arg for named in node.keywords):
                return [*node.args, *[named.value for named in node.keywords]]
            case ast.Call() if not isinstance(node.func, ast.Name):
                raise self.error("syntax error: an operator such as * is missing before a bracket")
            case ast.Tuple():
                raise self.error(
                    "a comma may only separate a function's arguments; decimals take a point"
                )
        raise self.error("only numbers, names, calls and + - * / ^ are allowed")

    def meaning(self, node: ast.expr, args: list[Any], total: Any) -> Any:
        match node:
            case ast.Name(id=name):
                return self.places[name] if name in self.places else self.named(name)
            case ast.UnaryOp(op=ast.UAdd()):
                return args[0]
            case ast.BinOp() | ast.UnaryOp():
                return self.step(*OPERATORS[type(node.op)], args)
            case ast.Call(func=ast.Name(id=name)):
                return self.call(name, [str(named.arg) for named in node.keywords], args)
            case ast.Constant(value=int() | float() as value):
                if not value <= sys.float_info.max:
                    raise self.error("a number is beyond the range of floats")
                return np.float64(value)
        return total

    def named(self, name: str) -> np.float64:
        if name in CONSTANTS:
            return np.float64(CONSTANTS[name])
        if name in FUNCTIONS:
            raise self.error(f"{name} is a function, and needs brackets: {name}(...)")
        names = list(self.places)
        listed = ", ".join(names[:10] + ["..."] * (len(names) > 10)) or "none"
        raise self.error(f"unknown name {quoted(name)} (the variables with values are: {listed})")

    def call(self, name: str, keywords: list[str], args: list[Any]) -> Any:
        if name not in FUNCTIONS:
            close = difflib.get_close_matches(name[:40].lower(), FUNCTIONS, 1)
            hint = (
                f"did you mean {close[0]}?" if close else "known: " + ", ".join(sorted(FUNCTIONS))
            )
            hint = f"for a product, write {name}*(...)" if name in self.places else hint
            raise self.error(f"unknown function {quoted(name)} ({hint})")
        signature, count = _signature(FUNCTIONS[name]), len(args) - len(keywords)
        try:
            if len(set(keywords)) < len(keywords):
                raise TypeError("an argument is named twice")
            bound = signature.bind(*args[:count], **dict(zip(keywords, args[count:])))
        except TypeError as error:
            raise self.error(f"{name}({', '.join(signature.parameters)}): {error}") from None
        if keywords:
            bound.apply_defaults()
            args = [x if type(x) is int else np.float64(x) for x in bound.args if x is not None]
        return self.step(FUNCTIONS[name], f"{name}({', '.join(['{}'] * len(args))})", args)

    def step(self, function: Any, form: str, args: list[Any]) -> Any:
        step = Step(function, tuple(args), form, self.text)
        if int not in map(type, args):
            return step.value(())
        key = form, *[x if type(x) is int else x.hex() for x in args]
        if key not in self.known:
            self.known[key] = len(self.places) + len(self.steps)
            self.steps.append(step)
        return self.known[key]
