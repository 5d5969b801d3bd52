"""One function of generated code: its arguments, memory, loops and branches."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from fado.codegen.registers import BOOL, DOUBLE, INT, Array, Code, Register, Variable, stored_type

_STACK_BYTES = 1 << 19  # scratch beyond this comes from the heap: some threads have 1 MB of stack
_DATA_OFFSET = object.__basicsize__  # where an array has its data pointer, and a float its value


class Function:
    """Writes a function statement by statement. Arguments are declared in order."""

    boxed_floats = False  # whether floats arrive as Python objects, as arrays do

    def __init__(self) -> None:
        self.code = Code()
        self.arguments: list[Array | Register] = []
        self.result: Any = 0  # an integer for the call to return
        self.imports: set[str] = set()
        self._stack_bytes = 0
        self._heap: list[str] = []
        self._last_branch = (-1, "")

    def array(self, dtype: Any) -> Array:
        """The next argument: a contiguous array that overlaps no other that is written to."""
        array = Array(self.code, self.code.name(), dtype)
        self.arguments.append(array)
        return array

    def integer(self) -> Register:
        """The next argument: an integer."""
        return self._scalar(INT)

    def real(self) -> Register:
        """The next argument: a float64."""
        return self._scalar(DOUBLE)

    def _scalar(self, kind: str) -> Register:
        scalar = Register(self.code, self.code.name(), kind, 1)
        self.arguments.append(scalar)
        return scalar

    def variable(self, initial: Any) -> Variable:
        """A mutable register of the initial value's type."""
        return Variable(self.code, initial)

    def local(self, size: int, dtype: Any = np.float64) -> Array:
        """Aligned scratch memory, not initialised."""
        code, size = self.code, max(int(size), 1) * np.dtype(dtype).itemsize
        name = code.name()
        if self._stack_bytes + size <= _STACK_BYTES:
            self._stack_bytes += size
            code.entry.append(f"{name} = alloca [{size} x i8], align 64")
        else:
            code.globals["heap"] = "declare noalias ptr @malloc(i64)\ndeclare void @free(ptr)"
            code.entry += [
                f"{name}.block = call ptr @malloc(i64 {size + 64})",
                f"{name}.address = ptrtoint ptr {name}.block to i64",
                f"{name}.excess = and i64 {name}.address, 63",
                f"{name}.padding = sub i64 64, {name}.excess",
                f"{name} = getelementptr i8, ptr {name}.block, i64 {name}.padding",
            ]
            self._heap.append(f"{name}.block")
        return Array(code, name, dtype)

    def table(self, data: Any) -> Array:
        """Constant data, flattened in C order."""
        data = np.ascontiguousarray(data)
        name = "@table" + self.code.name()[1:]
        escaped = "\\" + data.tobytes().hex("\\") if data.size else ""
        constant = f'private unnamed_addr constant [{data.nbytes} x i8] c"{escaped}"'
        self.code.globals[name] = f"{name} = {constant}, align 64"
        return Array(self.code, name, data.dtype)

    def _label(self) -> str:
        return "b" + self.code.name()[2:]

    def _branch(self, condition: Any, yes: str, no: str) -> None:
        test = self.code.coerce(condition, BOOL, 1)
        self.code.lines += [f"br {test.typed}, label %{yes}, label %{no}", f"{yes}:"]

    @contextmanager
    def repeat_while(self, condition: Callable[[], Any]) -> Iterator[None]:
        """Run the block for as long as ``condition()``, which is emitted before each pass."""
        head, body, end = self._label(), self._label(), self._label()
        self.code.lines += [f"br label %{head}", f"{head}:"]
        self._branch(condition(), body, end)
        yield
        self.code.lines += [f"br label %{head}", f"{end}:"]

    @contextmanager
    def loop(self, start: Any, stop: Any, step: Any = 1) -> Iterator[Register]:
        """Like ``range``. A step that is not a constant must be positive."""
        counter = self.variable(self.code.coerce(start, INT, 1))
        down = not isinstance(step, Register) and step < 0
        with self.repeat_while(lambda: counter.value > stop if down else counter.value < stop):
            index = counter.value
            yield index
            increment = f"add nsw {index.typed}, {self.code.coerce(step, INT, 1).text}"
            counter.value = self.code.emit(increment, INT, 1)

    @contextmanager
    def when(self, condition: Any) -> Iterator[None]:
        """Run the block if a scalar condition holds."""
        yes, no, end = self._label(), self._label(), self._label()
        self._branch(condition, yes, no)
        yield
        self.code.lines += [f"br label %{end}", f"{no}:", f"br label %{end}", f"{end}:"]
        self._last_branch = (len(self.code.lines), end)

    @contextmanager
    def otherwise(self) -> Iterator[None]:
        """The other side of the ``when`` block that has just ended."""
        position, end = self._last_branch
        if position != len(self.code.lines):
            raise RuntimeError("otherwise() must directly follow a when() block")
        del self.code.lines[-2:]
        yield
        self.code.lines += [f"br label %{end}", f"{end}:"]

    def select(self, condition: Any, x: Any, y: Any) -> Register:
        width = condition.width if isinstance(condition, Register) else 1
        x, y = self.code.unify(x, y, width=width)
        test = self.code.coerce(condition, BOOL, width)
        return self.code.emit(f"select {test.typed}, {x.typed}, {y.typed}", x.kind, x.width)

    def minimum(self, x: Any, y: Any) -> Register:
        """``x if x < y else y``."""
        x, y = self.code.unify(x, y)
        return self.select(x < y, x, y)

    def maximum(self, x: Any, y: Any) -> Register:
        """``x if x > y else y``."""
        x, y = self.code.unify(x, y)
        return self.select(x > y, x, y)

    def abs(self, x: Register) -> Register:
        return self.intrinsic("fabs", x) if x.is_float else self.maximum(x, -x)

    def sqrt(self, x: Any) -> Register:
        return self.intrinsic("sqrt", x)

    def intrinsic(self, name: str, *operands: Any) -> Register:
        """One of LLVM's functions of floats, such as ``floor``, ``copysign`` or ``fma``."""
        return self.code.intrinsic(name, *self.code.unify(*operands, at_least=DOUBLE))

    def splat(self, x: Any, width: int) -> Register:
        return self.code.unify(x, width=width)[0]

    def pack(self, items: Sequence[Any]) -> Register:
        return self.code.pack(items)

    def shuffle(self, v: Register, w: Register, indices: Sequence[int]) -> Register:
        """Lanes picked from ``v`` followed by ``w``."""
        v, w = self.code.unify(v, w)
        return v.shuffled(w, indices)

    def call(self, address: Register, *arguments: Any, returns: Any = None) -> Any:
        """Call the C function at ``address``. Arrays go as pointers, integers as 64 bits."""
        passed = []
        for x in arguments:
            if isinstance(x, Array):
                passed.append(f"ptr {x.pointer}")
            else:
                passed.append(self.code.unify(x)[0].typed)
        target = self.code.assign(f"inttoptr {address.typed} to ptr")
        if returns is None:
            return self.code.lines.append(f"call void {target}({', '.join(passed)})")
        kind = stored_type(returns)
        return self.code.emit(f"call {kind} {target}({', '.join(passed)})", kind, 1)

    def signature(self) -> str:
        """A word for each argument (``!`` marks an array that is written to), then the imports."""
        words = [
            x.dtype.name + "!" * x.written if isinstance(x, Array) else x.kind
            for x in self.arguments
        ]
        return " ".join([*words, ";", *sorted(self.imports)])

    def module(self) -> str:
        """The LLVM module. Its function ``entry`` takes a block of 8 bytes per argument.

        An array goes as its ``id``, which Python finds far sooner than the address of its data.
        """
        parameters, loads, passed = [], [], []
        for slot, x in enumerate(self.arguments):
            kind = "ptr" if isinstance(x, Array) else x.kind
            parameters.append(f"ptr noalias {x.pointer}" if isinstance(x, Array) else x.typed)
            loads.append(f"%p{slot} = getelementptr i64, ptr %block, i64 {slot}")
            source = f"%p{slot}"
            if isinstance(x, Array) or self.boxed_floats:
                loads.append(f"%o{slot} = load ptr, ptr {source}")
                source = f"%d{slot}"
                loads.append(f"{source} = getelementptr i8, ptr %o{slot}, i64 {_DATA_OFFSET}")
            loads.append(f"%a{slot} = load {kind}, ptr {source}")
            passed.append(f"{kind} %a{slot}")
        result = self.code.coerce(self.result, INT, 1)
        return "\n".join(
            [
                *self.code.globals.values(),
                f"define internal i64 @body({', '.join(parameters)}) noinline #0 {{",
                *self.code.entry,
                *self.code.lines,
                *(f"call void @free(ptr {block})" for block in self._heap),
                f"ret {result.typed}\n}}",
                *self.entry(loads, f"call i64 @body({', '.join(passed)})"),
            ]
        )

    def entry(self, arguments: list[str], call: str) -> list[str]:
        header = "define i64 @entry(ptr %block) #0 {"
        return [header, *arguments, f"%result = {call}", "ret i64 %result\n}"]
