"""Scalar functions that generated code borrows from the C library and from ``scipy.special``."""

import ctypes
from collections.abc import Sequence

from fado.codegen.function import Function
from fado.codegen.registers import DOUBLE, Register

_SCIPY = "scipy.special."
_C_NAMES = {
    "power": "pow",
    "arctan2": "atan2",
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{
        name: name
        for name in (
            *("sin", "cos", "tan", "sinh", "cosh", "tanh", "exp", "exp2", "expm1", "erf", "erfc"),
            *("log", "log2", "log10", "log1p", "cbrt", "hypot", "fmod", "nextafter"),
        )
    },
}


def call_by_lane(k: Function, name: str, args: Sequence[Register]) -> Register:
    """The function of that name in NumPy or ``scipy.special``, called on each lane."""
    symbol, extra = _C_NAMES.get(name), []
    if symbol is None:
        symbol, extra = f"{_SCIPY}{name}.{len(args)}", ["i32 0"]  # Cython's `skip_dispatch`
        address_of(symbol)  # fails now if there is none
        k.imports.add(symbol)
    types = ", ".join([DOUBLE] * len(args) + ["i32"] * len(extra))
    k.code.globals[symbol] = f"declare double @{symbol}({types}) nounwind memory(none)"

    def one(operands: Sequence[Register]) -> Register:
        passed = ", ".join([x.typed for x in operands] + extra)
        return k.code.emit(f"call double @{symbol}({passed})", DOUBLE, 1)

    return k.pack([one([x.lane(j) for x in args]) for j in range(args[0].width)])


def address_of(symbol: str) -> int:
    """Where a function of Python's, or one of SciPy's on float64, is in this process."""
    if not symbol.startswith(_SCIPY):
        return ctypes.cast(ctypes.pythonapi[symbol], ctypes.c_void_p).value or 0
    from scipy.special import cython_special

    name, count = symbol.removeprefix(_SCIPY).split(".")
    signature = f"double ({'double, ' * int(count)}int __pyx_skip_dispatch)".encode()
    pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    for exported, capsule in cython_special.__pyx_capi__.items():
        # A function of several types is exported once for each, as `__pyx_fuse_1name`.
        if exported.removeprefix("__pyx_fuse_").lstrip("0123456789_") == name:
            try:
                return pointer_in(capsule, signature)
            except ValueError:
                continue
    raise NotImplementedError(f"{name} cannot be compiled")
