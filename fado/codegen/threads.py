"""A pool of threads that take kernel calls within a microsecond.

Each worker watches its slot from machine code for a short while after a job, and then sleeps. The
caller runs any job that no worker has started, so a busy machine only costs parallelism.
"""

import os
import threading
from collections.abc import Sequence

import numpy as np

from fado.codegen.builder import Builder
from fado.codegen.host import processor
from fado.codegen.kernels import Call, kernel
from fado.codegen.registers import BOOL, INT, Array, Register

_IDLE, _POSTED, _RUNNING = 0, 1, 2
_SLOT = 16  # words: the state, the function, its arguments, and padding to a cache line
_PATIENCE = 10_000  # looks at the slot before sleeping: a few hundred microseconds
_STACK_BYTES = 16 << 20


def _state(k: Builder, slot: Array) -> Register:
    return k.code.emit(f"load atomic i64, ptr {slot.pointer} acquire, align 8", INT, 1)


def _announce(k: Builder, slot: Array, state: int) -> None:
    k.code.lines.append(f"store atomic i64 {state}, ptr {slot.pointer} release, align 8")


def _pause(k: Builder) -> None:
    if processor().startswith("x86"):
        k.code.globals["pause"] = "declare void @llvm.x86.sse2.pause()"
        k.code.lines.append("call void @llvm.x86.sse2.pause()")


def _run_if_posted(k: Builder, slot: Array) -> None:
    swap = f"cmpxchg ptr {slot.pointer}, i64 {_POSTED}, i64 {_RUNNING} acq_rel acquire"
    with k.when(k.code.emit(f"extractvalue {{i64, i1}} {k.code.assign(swap)}, 1", BOOL, 1)):
        k.call(slot[1], slot[2])
        _announce(k, slot, _IDLE)


def _shared(k: Builder) -> Array:
    """An argument that other threads write to, which an ordinary array promises not to be."""
    return Array(k.code, k.code.assign(f"inttoptr {k.integer().typed} to ptr"), np.int64)


def _serve(k: Builder) -> None:
    slot, looks = _shared(k), k.variable(0)
    with k.repeat_while(lambda: looks.value < _PATIENCE):
        with k.when(_state(k, slot) == _POSTED):
            _run_if_posted(k, slot)
            looks.value = 0
        _pause(k)
        looks.value += 1


def _dispatch(k: Builder) -> None:
    slots, jobs, count = _shared(k), k.array(np.int64), k.integer()
    with k.loop(1, count) as i:
        slot = slots.offset(i * _SLOT)
        slot.store(1, jobs.load(2 * i, 2))
        _announce(k, slot, _POSTED)
    k.call(jobs[0], jobs[1])
    with k.loop(1, count) as i:
        _run_if_posted(k, slots.offset(i * _SLOT))
    with k.loop(1, count) as i:
        slot = slots.offset(i * _SLOT)
        with k.repeat_while(lambda: _state(k, slot) != _IDLE):
            _pause(k)


class _Pool:
    """Workers for up to ``size`` jobs. The first job is the caller's."""

    def __init__(self, size: int) -> None:
        self.size, self.closed = size, False
        self._slots = np.zeros((size, _SLOT), np.int64)
        jobs = np.zeros(2 * size, np.int64)
        self._jobs = jobs.data.cast("B")
        dispatch = kernel("threads dispatch", _dispatch, optimise=1)
        self._dispatch = [dispatch.bind(self._slots.ctypes.data, jobs, n) for n in range(size + 1)]
        self._gates = [threading.Lock() for _ in range(size - 1)]
        serve = kernel("threads serve", _serve, optimise=1)
        previous = threading.stack_size(_STACK_BYTES)
        try:
            for gate, slot in zip(self._gates, self._slots[1:]):
                arguments = (gate, serve.bind(slot.ctypes.data))
                threading.Thread(target=self._work, args=arguments, daemon=True).start()
        finally:
            threading.stack_size(previous)

    def _work(self, gate: threading.Lock, serve: Call) -> None:
        while gate.acquire() and not self.closed:
            serve()

    def wake(self, count: int) -> None:
        for gate in self._gates[: count - 1]:
            if gate.locked():
                gate.release()

    def run(self, calls: Sequence[Call]) -> None:
        self._jobs[: 16 * len(calls)] = b"".join([call.job for call in calls])
        self.wake(len(calls))
        self._dispatch[len(calls)]()


_pool: _Pool | None = None
_in_use = threading.Lock()


def run_parallel(calls: Sequence[Call]) -> None:
    """Run bound calls side by side, and return when all are done. None may wait for another."""
    global _pool
    if len(calls) < 2 or _in_use.locked():
        for call in calls:
            call()
        return
    with _in_use:
        if _pool is None or _pool.size < len(calls):
            old, _pool = _pool, _Pool(len(calls))
            if old is not None:
                old.closed = True
                old.wake(old.size)
        _pool.run(calls)


def _forget_threads() -> None:
    global _pool, _in_use
    _pool, _in_use = None, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
