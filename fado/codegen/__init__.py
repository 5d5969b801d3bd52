"""Machine code from loops and graphs. This is the only package that knows LLVM."""

from fado.codegen.builder import Builder
from fado.codegen.host import lanes
from fado.codegen.kernels import Call, Kernel, kernel
from fado.codegen.methods import unchecked_function
from fado.codegen.registers import Array, Register, Variable
from fado.codegen.threads import run_parallel
from fado.core.threads import thread_count

__all__ = [
    "Array",
    "Builder",
    "Call",
    "Kernel",
    "Register",
    "Variable",
    "kernel",
    "lanes",
    "run_parallel",
    "thread_count",
    "unchecked_function",
]
