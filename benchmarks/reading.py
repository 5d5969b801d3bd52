"""Read large mesh files with fem and with meshio: python benchmarks/reading.py [--n 55]

A cube of 6 n^3 tetrahedra (a million at n = 55) is saved in each format, with its nodes in random
order. Each reader runs in a process of its own, and its time leaves out the imports. Ours includes
checking every cell's Jacobian and building the sets, which meshio does not do.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

FORMATS = {
    "4.1-ascii.msh": {"file_format": "gmsh", "binary": False},
    "4.1-binary.msh": {"file_format": "gmsh", "binary": True},
    "2.2-ascii.msh": {"file_format": "gmsh22", "binary": False},
    "2.2-binary.msh": {"file_format": "gmsh22", "binary": True},
    "deck.inp": {"file_format": "abaqus"},
}


def write(n: int, path: Path) -> None:
    import meshio

    from fem.mesh import box

    mesh = box((n, n, n), cell="tetra")
    order = np.random.default_rng(0).permutation(len(mesh.points))
    cells = order.argsort()[mesh.cells["tetra"]]
    tags = {f"gmsh:{kind}": [np.ones(len(cells), int)] for kind in ("physical", "geometrical")}
    meshio.Mesh(mesh.points[order], {"tetra": cells}, cell_data=tags).write(
        path, **FORMATS[path.name]
    )


def time_reader(reader: str, path: Path, repeat: int) -> dict[str, float]:
    if reader == "fem":
        from fem.io import read
    else:
        import meshio

        read = meshio.gmsh.read if path.suffix == ".msh" else meshio.abaqus.read
    times = []
    for _ in range(repeat):
        mesh = None
        start = time.process_time()
        mesh = read(path)
        times.append(time.process_time() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    cells = mesh.cells["tetra"] if reader == "fem" else mesh.cells[0].data
    return {"seconds": min(times), "mb": peak, "checksum": (mesh.points[cells, 0] ** 2).sum()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--n", type=int, default=55)
    parser.add_argument("--repeat", type=int, default=2)
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        job, path = options.child[0], Path(options.child[1])
        done = write(options.n, path) if job == "write" else time_reader(job, path, options.repeat)
        print(json.dumps(done))
        return

    def child(job: str, path: Path) -> dict[str, float]:
        command = [sys.executable, __file__, *sys.argv[1:], "--child", job, str(path)]
        return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)

    print(f"{6 * options.n**3:,} tetrahedra; CPU seconds and peak memory")
    print(f"{'':16}{'fem':>16}{'meshio':>16}{'speed-up':>10}{'checksum':>14}")
    for name in options.formats:
        with tempfile.TemporaryDirectory() as folder:
            _, ours, theirs = (child(job, Path(folder, name)) for job in ("write", "fem", "meshio"))
        if not np.isclose(ours["checksum"], theirs["checksum"], rtol=1e-12):
            raise SystemExit(f"{name}: the readers disagree: {ours}, {theirs}")
        both = "".join(f"{r['seconds']:7.2f} s{r['mb']:4.0f} MB" for r in (ours, theirs))
        ratio = theirs["seconds"] / ours["seconds"]
        print(f"{name:16}{both}{ratio:9.1f}x{ours['checksum']:14.3f}", flush=True)


if __name__ == "__main__":
    main()
