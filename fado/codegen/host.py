"""What this machine offers, found without loading LLVM."""

import os
from functools import cache

from numpy._core._multiarray_umath import __cpu_features__

# Code is generated for a named level, never for the exact chip, so a cache folder can be shared.
_X86_LEVELS = {"baseline": "x86-64", "avx2": "x86-64-v3", "avx512": "x86-64-v4"}
_LANES = {"x86-64-v3": 4, "x86-64-v4": 8}


@cache
def _levels_available() -> list[str]:
    has = __cpu_features__.get
    levels = ["baseline"]
    if has("AVX2") and has("FMA3"):
        levels.append("avx2")
        if has("AVX512_SKX"):
            levels.append("avx512")
    return levels


def processor() -> str:
    """LLVM's name for the instruction set in use. ``FADO_CPU`` can ask for an older one."""
    if not __cpu_features__.get("SSE2"):
        return "generic"
    available = _levels_available()
    wanted = os.environ.get("FADO_CPU") or available[-1]
    if wanted not in available:
        raise ValueError(f"FADO_CPU is {wanted!r}, but this machine offers: {', '.join(available)}")
    return _X86_LEVELS[wanted]


def lanes() -> int:
    """How many float64 numbers one vector instruction handles."""
    return _LANES.get(processor(), 2)


def has_fma() -> bool:
    """Whether a fused multiply-add is one instruction."""
    return processor() != "x86-64"
