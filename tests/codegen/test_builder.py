import ctypes

import numpy as np
import pytest

from fado.codegen import Builder, Kernel, llvm


def compiled(build, optimise=2):
    builder = Builder()
    build(builder)
    return Kernel(builder.signature(), llvm.compile_module(builder.module(), optimise))


@pytest.mark.parametrize("optimise", [0, 1, 2])
def test_loops_branches_and_indirect_loads(optimise):
    def build(k):
        out, a, index = k.array(np.float64), k.array(np.float32), k.array(np.int32)
        n, scale = k.integer(), k.real()
        total = k.variable(0.0)
        with k.loop(n - 1, -1, -1) as i:
            with k.when((i % 2 == 0) & ~(i == 4)):
                total.value += a[index[i]] * scale + 1
            with k.otherwise():
                total.value -= i / 2
            out[i] = total.value

    a, index, out = np.arange(7, dtype=np.float32), np.arange(7, dtype=np.int32)[::-1], np.zeros(7)
    compiled(build, optimise)(out, a, index.copy(), 7, 3.0)
    terms = [3 * (6 - i) + 1 if i in (0, 2, 6) else -i / 2 for i in range(7)]
    assert out.tolist() == np.cumsum(terms[::-1])[::-1].tolist()


@pytest.mark.parametrize("width", [1, 2, 3, 4, 8])
def test_vectors(width):
    def build(k):
        out, a, index = k.array(np.float64), k.array(np.float64), k.array(np.uint8)
        v = a.load(1, width)
        out.store(0, k.select(v > 2, k.sqrt(v), -v) * a[2])
        out.store(8, k.shuffle(v, k.splat(7.0, width), [width, width - 1]))
        out[10] = v.sum()
        out[11] = k.select((v > 2).any(), 1.0, 0.0) + 2 * (v > 2).all()
        out.offset(12).store(0, a[index.load(0, width)] + k.table([0.5, 1.5])[1])
        a.prefetch(0)

    a, out, index = np.arange(256.0), np.zeros(20), np.arange(255, 247, -1).astype(np.uint8)
    compiled(build)(out, a, index)
    v = a[1 : 1 + width]
    assert out[:width].tolist() == (2 * np.where(v > 2, np.sqrt(v), -v)).tolist()
    assert out[8:12].tolist() == [7, width, v.sum(), width > 2]
    assert out[12 : 12 + width].tolist() == (index[:width] + 1.5).tolist()


@pytest.mark.parametrize("size", [100, 2_000_000])
def test_scratch_of_any_size(size):
    def build(k):
        out, n, scratch = k.array(np.int64), k.integer(), k.local(size, np.int32)
        with k.loop(0, n) as i:
            scratch[i] = -i
        out[0] = scratch[out[0]]

    out = np.array([size - 1])
    compiled(build)(out, size)
    assert out[0] == 1 - size


def test_calls_through_a_pointer():
    double = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(lambda x: 2 * x)

    def build(k):
        out, address = k.array(np.float64), k.integer()
        out[0] = k.call(address, k.intrinsic("sin", out[0]), returns=np.float64)

    out = np.array([0.5])
    compiled(build)(out, ctypes.cast(double, ctypes.c_void_p).value)
    assert out[0] == pytest.approx(2 * np.sin(0.5), rel=1e-15)


def test_llvm_can_link_what_the_quick_loader_does(monkeypatch):
    def build(k):
        out = k.array(np.float64)
        out[0] = k.intrinsic("cos", out[0]) * 3.25

    monkeypatch.setattr("fado.codegen.elf.SUPPORTED", False)
    llvm._shared_machine.cache_clear()
    out = np.zeros(1)
    compiled(build)(out)
    llvm._shared_machine.cache_clear()
    assert out[0] == 3.25


def test_arguments_are_checked():
    def build(k):
        out, a = k.array(np.float64), k.array(np.float64)
        out[0] = a[0]

    copy, frozen = compiled(build), np.ones(4)
    frozen.flags.writeable = False
    out = np.zeros(4)
    copy(out, frozen)
    assert out[0] == 1
    with pytest.raises(ValueError, match="read-only"):
        copy(frozen, out)
    with pytest.raises(ValueError, match="contiguous"):
        copy(out[::2], frozen)
    with pytest.raises(TypeError, match="float64, not int"):
        copy(out, np.arange(4))
    with pytest.raises(TypeError, match="2 arguments"):
        copy(out)
