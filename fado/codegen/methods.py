"""Machine code as a built-in Python function, for calls too short to afford ctypes."""

import ctypes
from collections.abc import Callable
from typing import Any

from fado.codegen.builder import Builder
from fado.codegen.kernels import fetch, load

_FASTCALL = 0x80


class _MethodBuilder(Builder):
    boxed_floats = True

    def entry(self, arguments: list[str], call: str) -> list[str]:
        self.imports.add("PyLong_FromLongLong")
        return [
            "declare ptr @PyLong_FromLongLong(i64)",
            "define ptr @entry(ptr %self, ptr %block, i64 %count) #0 {",
            *arguments,
            f"%result = {call}",
            "%object = call ptr @PyLong_FromLongLong(i64 %result)\nret ptr %object\n}",
        ]


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def unchecked_function(
    key: str, build: Callable[[Builder], None], optimise: int | None = None
) -> Callable[..., int]:
    """Like ``kernel``, for arrays and floats. It holds the GIL, and the caller checks arguments."""
    address, memory = load(*fetch(f"method {key}", build, optimise, _MethodBuilder))
    definition = _MethodDefinition(b"kernel", address, _FASTCALL, None)
    prototype = ctypes.PYFUNCTYPE(
        ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
    )
    create: Any = prototype(("PyCFunction_NewEx", ctypes.pythonapi))
    return create(ctypes.addressof(definition), (definition, memory), None)
