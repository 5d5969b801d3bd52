"""Typed values of generated code. Their operators write LLVM instructions, as text."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

BOOL, INT, SINGLE, DOUBLE = "i1", "i64", "float", "double"
_RANK = {BOOL: 0, INT: 1, SINGLE: 2, DOUBLE: 3}
_BYTES = {SINGLE: 4, DOUBLE: 8, "i64": 8, "i32": 4, "i16": 2, "i8": 1}
_SUFFIX = {SINGLE: "f32", DOUBLE: "f64"}


def stored_type(dtype: Any) -> str:
    """LLVM's name for an array's element type."""
    dtype = np.dtype(dtype)
    if dtype.kind in "iub":
        return f"i{8 * dtype.itemsize}"
    if dtype.kind == "f" and dtype.itemsize in (4, 8):
        return SINGLE if dtype.itemsize == 4 else DOUBLE
    raise TypeError(f"generated code has no type {dtype}")


def spell(kind: str, width: int) -> str:
    """A scalar or vector type."""
    return kind if width == 1 else f"<{width} x {kind}>"


def literal(number: Any, kind: str, width: int = 1) -> str:
    """A constant, repeated in every lane."""
    if kind in _SUFFIX:
        exact = float(np.float32(number)) if kind == SINGLE else float(number)
        text = "0x" + struct.pack(">d", exact).hex()
    else:
        text = str(int(number))
    return text if width == 1 else f"splat ({kind} {text})"


class Code:
    """The text of one function under construction."""

    def __init__(self) -> None:
        self.entry: list[str] = []
        self.lines: list[str] = []
        self.globals: dict[str, str] = {}
        self.count = 0

    def name(self) -> str:
        self.count += 1
        return f"%r{self.count}"

    def assign(self, instruction: str) -> str:
        name = self.name()
        self.lines.append(f"{name} = {instruction}")
        return name

    def emit(self, instruction: str, kind: str, width: int) -> Register:
        return Register(self, self.assign(instruction), kind, width)

    def intrinsic(self, name: str, *operands: Register, scalar: bool = False) -> Register:
        """Call ``llvm.<name>``, overloaded on the last operand's type."""
        last = operands[-1]
        suffix = ("" if last.width == 1 else f"v{last.width}") + _SUFFIX.get(last.kind, last.kind)
        width = 1 if scalar else last.width
        symbol, result = f"@llvm.{name}.{suffix}", spell(last.kind, width)
        self.globals[symbol] = f"declare {result} {symbol}({', '.join(x.type for x in operands)})"
        arguments = ", ".join(x.typed for x in operands)
        return self.emit(f"call {result} {symbol}({arguments})", last.kind, width)

    def coerce(self, x: Any, kind: str, width: int) -> Register:
        """``x``, a register or a Python number, as the given type."""
        if not isinstance(x, Register):
            if kind not in _SUFFIX and x != int(x):
                raise TypeError(f"{x} is not an integer")
            return Register(self, literal(x, kind, width), kind, width)
        x = x.converted(kind)
        if x.width == width:
            return x
        if x.width != 1:
            raise TypeError(f"a vector of {x.width} lanes was used where {width} are needed")
        vector = spell(kind, width)
        first = self.assign(f"insertelement {vector} poison, {x.typed}, i32 0")
        spread = f"shufflevector {vector} {first}, {vector} poison, <{width} x i32> zeroinitializer"
        return self.emit(spread, kind, width)

    def unify(self, *operands: Any, at_least: str = BOOL, width: int = 1) -> list[Register]:
        """The operands in one common type. Python floats take the precision of the others."""
        kinds = [x.kind for x in operands if isinstance(x, Register)]
        if not any(kind in _SUFFIX for kind in kinds):
            kinds += [_kind_of(x) for x in operands if not isinstance(x, Register)]
            kinds.append(at_least)
        kind = max(kinds, key=_RANK.__getitem__)
        width = max([width, *(x.width for x in operands if isinstance(x, Register))])
        return [self.coerce(x, kind, width) for x in operands]

    def pack(self, items: Sequence[Any]) -> Register:
        scalars = self.unify(*items)
        if len(scalars) == 1:
            return scalars[0]
        kind, vector = scalars[0].kind, "poison"
        for lane, x in enumerate(scalars):
            into = f"{spell(kind, len(scalars))} {vector}"
            vector = self.assign(f"insertelement {into}, {x.typed}, i32 {lane}")
        return Register(self, vector, kind, len(scalars))


def _kind_of(number: Any) -> str:
    if isinstance(number, bool | np.bool_):
        return BOOL
    if isinstance(number, int | np.integer):
        return INT
    if isinstance(number, float | np.floating):
        return DOUBLE
    raise TypeError(f"generated code cannot use a {type(number).__name__} as a number")


def _operator(
    on_floats: str | None, on_integers: str | None, at_least: str = INT, *, swap: bool = False
) -> Callable[[Register, Any], Register]:
    def apply(self: Register, other: Any) -> Register:
        a, b = self.code.unify(*((other, self) if swap else (self, other)), at_least=at_least)
        opcode = on_floats if a.is_float else on_integers
        if opcode is None:
            raise TypeError(f"{on_integers} needs integers")
        kind = BOOL if "cmp" in opcode else a.kind
        return self.code.emit(f"{opcode} {a.typed}, {b.text}", kind, a.width)

    return apply


def _both_ways(*spec: Any) -> tuple[Callable[[Any, Any], Register], Callable[[Any, Any], Register]]:
    return _operator(*spec), _operator(*spec, swap=True)


class Register:
    """A scalar or vector: boolean, 64-bit integer, float32 or float64.

    ``//`` and ``%`` round towards zero, so they match Python's for non-negative operands.
    """

    __slots__ = ("code", "kind", "text", "width")
    __array_ufunc__ = None

    def __init__(self, code: Code, text: str, kind: str, width: int) -> None:
        self.code, self.text, self.kind, self.width = code, text, kind, width

    __add__, __radd__ = _both_ways("fadd contract", "add")
    __sub__, __rsub__ = _both_ways("fsub contract", "sub")
    __mul__, __rmul__ = _both_ways("fmul contract", "mul")
    __truediv__, __rtruediv__ = _both_ways("fdiv", None, DOUBLE)
    __floordiv__, __rfloordiv__ = _both_ways(None, "sdiv")
    __mod__, __rmod__ = _both_ways(None, "srem")
    __lshift__, __rlshift__ = _both_ways(None, "shl")
    __rshift__, __rrshift__ = _both_ways(None, "ashr")
    __and__, __rand__ = _both_ways(None, "and", BOOL)
    __or__, __ror__ = _both_ways(None, "or", BOOL)
    __xor__, __rxor__ = _both_ways(None, "xor", BOOL)
    __lt__ = _operator("fcmp olt", "icmp slt")
    __le__ = _operator("fcmp ole", "icmp sle")
    __gt__ = _operator("fcmp ogt", "icmp sgt")
    __ge__ = _operator("fcmp oge", "icmp sge")
    __eq__: Any = _operator("fcmp oeq", "icmp eq")
    __ne__: Any = _operator("fcmp une", "icmp ne")
    __hash__ = object.__hash__

    def __neg__(self) -> Register:
        if self.is_float:
            return self.code.emit(f"fneg contract {self.typed}", self.kind, self.width)
        return 0 - self

    def __invert__(self) -> Register:
        return self ^ (True if self.kind == BOOL else -1)

    def __bool__(self) -> bool:
        raise TypeError("a register has no value yet: use k.when(...) or k.select(...)")

    @property
    def is_float(self) -> bool:
        return self.kind in _SUFFIX

    @property
    def type(self) -> str:
        return spell(self.kind, self.width)

    @property
    def typed(self) -> str:
        return f"{self.type} {self.text}"

    def cast(self, opcode: str, kind: str) -> Register:
        return self.code.emit(
            f"{opcode} {self.typed} to {spell(kind, self.width)}", kind, self.width
        )

    def converted(self, kind: str) -> Register:
        if kind == self.kind:
            return self
        if kind == BOOL:
            return self != 0
        if self.kind == BOOL:
            return self.cast("zext" if kind == INT else "uitofp", kind)
        if self.kind == INT:
            return self.cast("sitofp", kind)
        return self.cast({INT: "fptosi", SINGLE: "fptrunc", DOUBLE: "fpext"}[kind], kind)

    def astype(self, dtype: Any) -> Register:
        """The same number as another type. Every integer type is 64 bits wide in a register."""
        kind = BOOL if np.dtype(dtype) == np.bool_ else stored_type(dtype)
        return self.converted(kind if kind in _RANK else INT)

    def view(self, dtype: Any) -> Register:
        """The same 64 bits as ``np.int64`` or ``np.float64``."""
        return self.cast("bitcast", stored_type(dtype))

    def lane(self, j: Any) -> Register:
        if self.width == 1:
            return self
        index = self.code.coerce(j, INT, 1)
        return self.code.emit(f"extractelement {self.typed}, {index.typed}", self.kind, 1)

    def shuffled(self, other: Register, indices: Sequence[int]) -> Register:
        if len(indices) == 1 or self.width == 1:
            picked = [(self, other)[i // self.width].lane(i % self.width) for i in indices]
            return self.code.pack(picked)
        mask = f"<{len(indices)} x i32> <{', '.join(f'i32 {i}' for i in indices)}>"
        shuffle = f"shufflevector {self.typed}, {other.typed}, {mask}"
        return self.code.emit(shuffle, self.kind, len(indices))

    def sum(self) -> Register:
        """The sum of the lanes, in a fixed order."""
        if self.width == 1:
            return self
        half = self.width // 2
        low, high = (self.shuffled(self, range(i, i + half)) for i in (0, half))
        total = (low + high).sum()
        return total + self.lane(self.width - 1) if self.width % 2 else total

    def any(self) -> Register:
        """Whether some lane of a condition holds."""
        return (
            self.code.intrinsic("vector.reduce.or", self, scalar=True) if self.width > 1 else self
        )

    def all(self) -> Register:
        return ~(~self).any()


class Variable:
    """A register that can be assigned again, in loops and branches."""

    def __init__(self, code: Code, initial: Any) -> None:
        (first,) = code.unify(initial)
        self._code, self._kind, self._width, self._slot = code, first.kind, first.width, code.name()
        code.entry.append(f"{self._slot} = alloca {first.type}")
        self.value = first

    @property
    def value(self) -> Register:
        load = f"load {spell(self._kind, self._width)}, ptr {self._slot}"
        return self._code.emit(load, self._kind, self._width)

    @value.setter
    def value(self, x: Any) -> None:
        if self._kind not in _SUFFIX and isinstance(x, Register) and x.is_float:
            raise TypeError("an integer variable cannot hold a float: start it from 0.0")
        x = self._code.coerce(x, self._kind, self._width)
        self._code.lines.append(f"store {x.typed}, ptr {self._slot}")


class Array:
    """Memory of one element type. A vector of indices gathers or scatters. Nothing is checked."""

    def __init__(self, code: Code, pointer: str, dtype: Any, root: Array | None = None) -> None:
        self.code, self.pointer, self.dtype = code, pointer, np.dtype(dtype)
        self.stored = stored_type(dtype)
        self.root, self.written = root or self, False

    def _address(self, index: Any) -> str:
        if isinstance(index, Register) and index.is_float:
            raise TypeError("an index must be an integer")
        index = self.code.coerce(index, INT, 1)
        return self.code.assign(f"getelementptr {self.stored}, ptr {self.pointer}, {index.typed}")

    def offset(self, index: Any) -> Array:
        """The array that begins at ``index``."""
        return Array(self.code, self._address(index), self.dtype, self.root)

    def load(self, index: Any, width: int = 1) -> Register:
        """``width`` consecutive elements, at any alignment."""
        source = f"ptr {self._address(index)}, align {_BYTES[self.stored]}"
        x = self.code.emit(f"load {spell(self.stored, width)}, {source}", self.stored, width)
        if self.stored in _RANK:
            return x
        return x.cast("sext" if self.dtype.kind == "i" else "zext", INT)

    def store(self, index: Any, x: Any) -> None:
        """Write a scalar, or a vector to consecutive elements, converting to the array's type."""
        self.root.written = True
        width = x.width if isinstance(x, Register) else 1
        x = self.code.coerce(x, self.stored if self.stored in _RANK else INT, width)
        if x.kind != self.stored:
            x = x.cast("trunc", self.stored)
        target = f"ptr {self._address(index)}, align {_BYTES[self.stored]}"
        self.code.lines.append(f"store {x.typed}, {target}")

    def prefetch(self, index: Any, write: bool = False) -> None:
        self.code.globals["prefetch"] = "declare void @llvm.prefetch.p0(ptr, i32, i32, i32)"
        arguments = f"ptr {self._address(index)}, i32 {int(write)}, i32 3, i32 1"
        self.code.lines.append(f"call void @llvm.prefetch.p0({arguments})")

    def __getitem__(self, index: Any) -> Register:
        if isinstance(index, Register) and index.width > 1:
            return self.code.pack([self.load(index.lane(j)) for j in range(index.width)])
        return self.load(index)

    def __setitem__(self, index: Any, x: Any) -> None:
        if isinstance(index, Register) and index.width > 1:
            for j in range(index.width):
                self.store(index.lane(j), x.lane(j) if isinstance(x, Register) else x)
        else:
            self.store(index, x)
