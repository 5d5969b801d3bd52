"""How many threads to use, and a way to share NumPy work, which releases the GIL, among them."""

import contextvars
import functools
import os
from collections.abc import Callable
from typing import Any


def thread_count() -> int:
    """``OMP_NUM_THREADS`` if it is set, or else the cores that this process may use."""
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if asked.isdecimal() and int(asked) > 0:
        return int(asked)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@functools.cache
def _helpers(process: int) -> Any:
    """Keyed by the process, since threads do not survive a fork."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(thread_name_prefix="fado")


def share(work: Callable[[], None], most: int) -> None:
    """Run `work` on up to `most` threads, this one included. Any one run can finish the job."""
    started = []
    try:
        for _ in range(min(most, thread_count()) - 1):
            started.append(_helpers(os.getpid()).submit(contextvars.copy_context().run, work))
    except RuntimeError:  # no new threads while the interpreter shuts down
        pass
    work()
    for future in started:
        if not future.cancel():
            future.result()
