"""Time fado beside other differentiation tools in one run, and print Markdown tables.

    python benchmarks/derivatives.py [--peers PYTHON] [--runs 3] [--only jit] [D1 D7 ...]

PYTHON is an interpreter with `pip install --only-binary :all: heyoka jax autograd algopy`. The
workloads, the peers' code and the stopwatch are `peers/ad_peers.py` in the `shared` folder beside
the repository. Every first call starts from an empty cache, and includes loading LLVM.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).resolve().parents[2] / "shared" / "peers"))
import ad_peers as peers

KEYS = ("warm_s", "first_s", "peak_mb", "checksum", "err")
COMPARISONS = {
    "fado": {
        **dict.fromkeys(["D1", "D4-1e3", "D4-1e6", "D5", "D7", "D8"], ("autograd",)),
        **dict.fromkeys(["D2-50", "D2-200"], ("algopy",)),
        "D3": ("hand",),
    },
    "jit": {
        **dict.fromkeys(["D1", "D3", "D5", "D6-1", "D6-1e5", "D7"], ("heyoka", "jax")),
        "D2-50": ("heyoka",),
    },
}


def with_fado(kind, n, x, compiled):
    import fado

    f, valley = partial(peers.f, np), partial(peers.rosen, np.sum)
    function = {
        "D1": fado.derive(f),
        "D2": lambda t: fado.Taylor(f, t, n).coefficients,
        "D3": lambda p: fado.derivatives(partial(peers.g, np), p[0], p[1], 6, 6),
        "D4": fado.grad(valley),
        "D5": fado.hessian(valley),
        "D6": fado.hessian(partial(peers.psi, np)),
        "D7": fado.derive(f) if compiled else lambda t: fado.jvp(f, t, np.ones_like(t))[1],
        "D8": lambda data: fado.grad(partial(peers.loss, np))(*data),
    }[kind]
    if compiled:
        function = fado.jit(function, batch=kind == "D7" or (kind == "D6" and n > 1))
    return lambda: function(x)


def measure_here(tool, workload):
    import resource

    for name in COMPARISONS:
        peers.PEERS[name] = (["numpy", "fado"], partial(with_fado, compiled=name == "jit"), None)
    result = peers.measure(tool, workload)
    print(json.dumps(result | {"peak_mb": resource.getrusage(0).ru_maxrss / 1024}))


def measure(python, tool, workload):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    with tempfile.TemporaryDirectory() as cache:
        command = [python, __file__, "--measure", tool, workload]
        return json.loads(subprocess.check_output(command, env=environment | {"FADO_CACHE": cache}))


def duration(seconds):
    scale, unit = next(((s, u) for s, u in [(1, "s"), (1e-3, "ms")] if seconds >= s), (1e-6, "us"))
    return f"{seconds / scale:.3g} {unit}"


def rows(ours, workload, given):
    tools = {ours: sys.executable} | dict.fromkeys(COMPARISONS[ours][workload], given.peers)
    runs = [
        {t: measure(python, t, workload) for t, python in tools.items()} for _ in range(given.runs)
    ]
    own, *others = (
        {key: statistics.median(run[tool][key] for run in runs) for key in KEYS} for tool in tools
    )
    for tool, peer in zip(list(tools)[1:], others):
        times = [
            f"{duration(own[key])} / {duration(peer[key])} (**{peer[key] / own[key]:.1f}x**)"
            for key in ("warm_s", "first_s")
        ]
        memory = f"{own['peak_mb']:.0f} / {peer['peak_mb']:.0f}"
        yield [workload, tool, *times, memory, f"{own['checksum']:.10g}", f"{own['err']:.0e}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*")
    parser.add_argument("--peers", default=sys.executable, metavar="PYTHON")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", choices=COMPARISONS)
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.measure:
        return measure_here(given.measure, *given.workloads)
    for ours in [given.only] if given.only else COMPARISONS:
        print(
            f"\n| {ours} | peer | warm, ours / peer's | first call | peak MB | checksum | error |"
        )
        print("|---" * 7 + "|")
        for workload in COMPARISONS[ours]:
            if workload in given.workloads or not given.workloads:
                for row in rows(ours, workload, given):
                    print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
