"""Compiled kernels: found in a cache or built, and called with checked arguments."""

import ctypes
import operator
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from fado.codegen import cache, elf
from fado.codegen.builder import Builder
from fado.codegen.host import processor
from fado.codegen.libraries import address_of

_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p)
_MAX_LOADED = 1024
_loaded: dict[tuple[str, int | None, str], "Kernel"] = {}


class Kernel:
    """Machine code for one function. Calls release the GIL."""

    def __init__(self, signature: str, code: bytes) -> None:
        self.address, self._memory = load(signature, code)
        words = signature.partition(";")[0].split()
        self.entry = _ENTRY(self.address)
        self._layout = struct.Struct("".join("d" if word == "double" else "q" for word in words))
        self._checks = [_check(word, position) for position, word in enumerate(words)]

    def pack(self, arguments: tuple[Any, ...]) -> bytes:
        """The block that the machine code reads its arguments from."""
        if len(arguments) != len(self._checks):
            raise TypeError(f"the kernel takes {len(self._checks)} arguments, not {len(arguments)}")
        return self._layout.pack(*map(operator.call, self._checks, arguments))

    def __call__(self, *arguments: Any) -> int:
        return self.entry(self.pack(arguments))

    def bind(self, *arguments: Any) -> "Call":
        """A call that is checked once and can be made many times."""
        return Call(self, arguments)


class Call:
    """A kernel with its arguments, which it keeps alive."""

    def __init__(self, kernel: Kernel, arguments: tuple[Any, ...]) -> None:
        self.kernel, self.arguments, self._block = kernel, arguments, kernel.pack(arguments)
        self.job = struct.pack("q", kernel.address) + bytes(ctypes.c_char_p(self._block))

    def __call__(self) -> int:
        return self.kernel.entry(self._block)


def _check(word: str, position: int) -> Callable[[Any], Any]:
    if word == "double":
        return float
    if word == "i64":
        return operator.index
    dtype, written = np.dtype(word.rstrip("!")), word.endswith("!")

    def address(array: Any) -> int:
        if not isinstance(array, np.ndarray) or array.dtype != dtype:
            found = getattr(array, "dtype", type(array).__name__)
            raise TypeError(f"kernel argument {position} must be an array of {dtype}, not {found}")
        flags = array.flags
        if not (flags.c_contiguous and flags.aligned):
            raise ValueError(f"kernel argument {position} must be contiguous and aligned")
        if written and not flags.writeable:
            raise ValueError(f"kernel argument {position} is read-only")
        return id(array)

    return address


def kernel(key: str, build: Callable[[Builder], None], optimise: int | None = 2) -> Kernel:
    """The kernel that ``build`` writes. It is only called if ``key`` is in neither cache.

    The key and the source of ``build``'s package must determine the code between them.
    ``optimise`` runs from 0 (quickest to compile) to 3. None chooses by the length of the code.
    """
    identity = (key, optimise, processor())
    found = _loaded.get(identity)
    if found is None:
        if len(_loaded) >= _MAX_LOADED:
            _loaded.clear()
        found = _loaded[identity] = Kernel(*fetch(key, build, optimise, Builder))
    return found


def fetch(
    key: str, build: Callable[[Builder], None], optimise: int | None, kind: type[Builder]
) -> tuple[str, bytes]:
    """A signature and object code, from the disk or else newly compiled."""
    module = getattr(build, "func", build).__module__  # through functools.partial
    name = cache.entry_name(f"{optimise} {key}", module.partition(".")[0])
    content = cache.read(name)
    if content is None:
        from fado.codegen import llvm

        builder = kind()
        build(builder)
        code = llvm.compile_module(builder.module(), optimise)
        content = builder.signature().encode() + b"\n" + code
        cache.write(name, content)
    signature, _, code = content.partition(b"\n")
    return signature.decode(), code


def load(signature: str, code: bytes) -> tuple[int, object]:
    """The address of the code's entry, and the object that keeps it valid."""
    imports = {symbol: address_of(symbol) for symbol in signature.partition(";")[2].split()}
    loaded = elf.load(code, imports) if elf.SUPPORTED else None
    if loaded is None:
        from fado.codegen import llvm

        loaded = llvm.load(code, imports)
    return loaded
