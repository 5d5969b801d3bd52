"""SciPy's BLAS, for generated code and without threads of its own."""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from fado.codegen import Array, Builder, Register

_ROUTINES = ("dgemm", "dtrsm", "dtrsv")
_users: set[int] = set()
_usual_threads: list[int] = []


@cache
def addresses() -> np.ndarray:
    """The table of routines that a kernel's `Blas` takes."""
    from scipy.linalg import cython_blas

    capsule, text = ctypes.py_object, ctypes.c_char_p
    name_of = ctypes.PYFUNCTYPE(text, capsule)(("PyCapsule_GetName", ctypes.pythonapi))
    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, capsule, text)
    pointer_of = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))
    capsules = [cython_blas.__pyx_capi__[name] for name in _ROUTINES]
    return np.array([pointer_of(each, name_of(each)) for each in capsules], np.int64)


class Blas:
    """A kernel argument through which it calls Fortran routines."""

    def __init__(self, k: Builder):
        self._k, self._table = k, k.array(np.int64)

    def __call__(self, name: str, options: str, *arguments: Any) -> None:
        letters = self._k.table(np.frombuffer(options.encode(), np.uint8))
        pointers = [letters.offset(i) for i in range(len(options))]
        pointers += [x if isinstance(x, Array) else self._cell(x) for x in arguments]
        self._k.call(self._table[_ROUTINES.index(name)], *pointers)

    def _cell(self, x: Register | float) -> Array:
        real = x.is_float if isinstance(x, Register) else isinstance(x, float)
        cell = self._k.local(1, np.float64 if real else np.int32)
        cell[0] = x
        return cell


@cache
def _libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (it must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def single_threaded() -> Iterator[None]:
    """BLAS's threads cost more than they give on small blocks, and spin on after each call."""
    user, libraries = threading.get_ident(), _libraries()
    if not _users:
        _usual_threads[:] = [library.num_threads for library in libraries]
    _users.add(user)
    try:
        for library in libraries:
            library.set_num_threads(1)
        yield
    finally:
        _users.discard(user)
        if not _users:
            for library, count in zip(libraries, _usual_threads):
                library.set_num_threads(count)
