import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fado.codegen import cache, elf, kernel, kernels, lanes, run_parallel, thread_count


def count_up(k):
    a, start, stop = k.array(np.int64), k.integer(), k.integer()
    with k.loop(start, stop) as i:
        a[i] += i


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """Fetches a kernel as a new process would, and says whether it had to be built."""
    monkeypatch.setenv("FADO_CACHE", str(tmp_path))

    def fetch(key="count"):
        built, a = [], np.zeros(3, np.int64)
        monkeypatch.setattr(kernels, "_loaded", {})
        kernel(key, lambda k: built.append(count_up(k)))(a, 0, 3)
        assert a.tolist() == [0, 1, 2]
        return bool(built)

    return fetch


def test_code_is_built_once_per_key(builds):
    assert [builds(), builds(), builds("other")] == [True, False, True]


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:99] + b[100:]])
def test_a_corrupt_entry_is_rebuilt(builds, tmp_path, damage):
    builds()
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [builds(), builds()] == [True, False]


def test_a_folder_that_cannot_be_written_only_costs_time(builds, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("FADO_CACHE", str(tmp_path / "file" / "cache"))
    assert [builds(), builds()] == [True, True]


def test_trimming_keeps_recent_entries_and_other_files(builds, tmp_path, monkeypatch):
    builds("old")
    os.utime(next(tmp_path.iterdir()), (0, 0))
    builds("new")
    (tmp_path / "notes.txt").write_text("mine")
    monkeypatch.setattr(cache, "MAX_BYTES", 5000)
    cache.trim()
    assert [builds("new"), builds("old")] == [False, True]
    assert (tmp_path / "notes.txt").exists()


SCRIPT = """
import os, sys, numpy as np
from fado.codegen import kernel, run_parallel
def build(k):
    a = k.array(np.int64)
    a[0] += 1
def work():
    a = np.zeros((2, 1), np.int64)
    run_parallel([kernel("one", build).bind(row) for row in a])
    assert a.tolist() == [[1], [1]]
work()
if hasattr(os, "fork"):
    if os.fork() == 0:
        work()
        os._exit(0)
    assert os.wait()[1] == 0
print("llvmlite.binding" in sys.modules)
"""


def test_processes_share_a_cache_and_can_fork(tmp_path):
    def run(_):
        command, environment = [sys.executable, "-c", SCRIPT], {"FADO_CACHE": str(tmp_path)}
        return subprocess.check_output(command, env=os.environ | environment, timeout=60)

    with ThreadPoolExecutor() as pool:
        list(pool.map(run, range(2)))
    assert run(None).strip() == str(not elf.SUPPORTED).encode()


@pytest.mark.parametrize("jobs", [1, 2, 5, 3])
def test_every_job_runs_once_even_from_several_threads(jobs):
    def work(_):
        a = np.zeros(100 * jobs, np.int64)
        calls = [kernel("count", count_up).bind(a, 100 * j, 100 * j + 100) for j in range(jobs)]
        for _ in range(200):
            run_parallel(calls)
        return a

    with ThreadPoolExecutor(2) as pool:
        for a in pool.map(work, range(2)):
            assert np.array_equal(a, 200 * np.arange(100 * jobs))


def test_the_environment_chooses_threads_and_lanes(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3,1")
    monkeypatch.setenv("FADO_CPU", "baseline")
    assert (thread_count(), lanes()) == (3, 2)
