"""Time fem beside DOLFINx in one run, on the same cores, and print Markdown tables.

    python benchmarks/compare.py --dolfinx PREFIX [--scale 0.6] [A1 E2 ...]

PREFIX is an environment made with
`micromamba create -p PREFIX -c conda-forge fenics-dolfinx mpich meshio`. The peer's script is
`peers/dolfinx_peer.py` in the `shared` folder beside the repository. Use an idle machine.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from workloads import ANALYSES, ASSEMBLIES

HERE = Path(__file__).resolve().parent
PEER = HERE.parents[1] / "shared" / "peers" / "dolfinx_peer.py"
KRYLOV = ["--matrix", "baij", "--solver", "jacobi"]
FASTEST = {
    "E1": KRYLOV,
    "E2": KRYLOV,
    "S1": KRYLOV,
    "E3": ["--form", "tangent", "--solver", "mumps"],
}
CHECKSUMS = ("energy", "ur", "uKu", "frobenius", "compliance")


def run(command, **variables):
    """The command's JSON line, with the seconds that the whole process took."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    start = time.perf_counter()
    done = subprocess.run(command, env=environment | variables, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr[-2000:]}")
    line = next(line for line in done.stdout.splitlines() if line.startswith("{"))
    return json.loads(line) | {"process_s": seconds}


def measure(name, given):
    """Each side's runs, taken in turns. The first of each starts from an empty cache."""
    default = ASSEMBLIES[name][2] if name in ASSEMBLIES else ANALYSES[name]
    size = ["--n", str(max(round(default * given.scale), 1)), "--repeat", "9"]
    peer_name, tools = "A1" if name[0] == "M" else name, Path(given.dolfinx) / "bin"
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as own_cache, tempfile.TemporaryDirectory() as peer_cache:
        own = [sys.executable, HERE / "workloads.py", name, *size]
        peer = [tools / "mpiexec", "-n", str(given.cores), tools / "python", PEER, peer_name, *size]
        peer += [*FASTEST.get(name, ["--matrix", "native"]), "--cache", peer_cache]
        for _ in range(given.runs):
            ours.append(run(own, FADO_CACHE=own_cache, OMP_NUM_THREADS=str(given.cores)))
            theirs.append(run(peer, PATH=f"{tools}{os.pathsep}{os.environ['PATH']}"))
    return ours, theirs


def side_by_side(ours, theirs, key, unit=1.0):
    own, peer = (statistics.median(result[key] for result in side) for side in (ours, theirs))
    return f"{own * unit:.3g} / {peer * unit:.3g} (**{peer / own:.1f}x**)"


def row(name, ours, theirs):
    if name in ASSEMBLIES:
        cells = [side_by_side(ours, theirs, "warm_s", 1e3)]
        cells.append(side_by_side(ours[:1], theirs[:1], "first_s"))
    else:
        cells = [side_by_side(ours[1:], theirs[1:], "process_s")]
        cells.append(side_by_side(ours[:1], theirs[:1], "process_s"))
    cells.append(" / ".join(str(max(r["rss_mb"] for r in side)) for side in (ours, theirs)))
    shared = [key for key in CHECKSUMS if key in ours[0] and name[0] != "M"]
    gap = max((abs(ours[0][key] / theirs[0][key] - 1) for key in shared), default=None)
    checksum = ours[0].get("energy") or ours[0]["compliance"]
    cells += [f"{checksum:.10g}", "" if gap is None else f"{gap:.0e}"]
    return f"| {name} | {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", default=[*ASSEMBLIES, *ANALYSES])
    parser.add_argument("--dolfinx", required=True, metavar="PREFIX")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the boxes a side")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--runs", type=int, default=3, choices=range(2, 20), metavar="N")
    given = parser.parse_args()
    print("Each cell is fem / DOLFINx.")
    for family, headings in [
        (ASSEMBLIES, "warm, ms | set-up and first assembly, empty cache, s"),
        (ANALYSES, "whole process, s | with an empty cache, s"),
    ]:
        if names := [name for name in given.workloads if name in family]:
            print(f"\n| | {headings} | peak MB | checksum | differs by |\n{'|---' * 6}|")
        for name in names:
            print(row(name, *measure(name, given)), flush=True)


if __name__ == "__main__":
    main()
