"""Time compilation and warm assembly for every entry of fem.library, as a Markdown table.

    python benchmarks/library.py [--elements 27000] [shell beam ...]

Each case runs in a process of its own, with an empty cache. "Compile" is the first assembly less
the second model's first, which finds the machine code in memory. Use an idle machine.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from typing import Any, NamedTuple

import numpy as np

import fem
from fem import library as lib

MOST_COMPILE_SECONDS = 10
MOST_MICROSECONDS = {"shell, quad": 10}
DIMENSIONS = {"line": 1, "triangle": 2, "quad": 2, "hexahedron": 3}


class Case(NamedTuple):
    term: fem.Term
    cell: str
    fields: dict[str, Any]
    parameters: dict[str, Any]
    space: int = 3
    single_nodes: bool = False


def solid(term, cell="hexahedron", **parameters):
    return Case(term, cell, {"u": 3}, parameters)


def heat(term, cell="hexahedron", **parameters):
    return Case(term, cell, {"T": 1}, parameters)


def structure(term, cell="line", space=3, **parameters):
    return Case(term, cell, {"u": space, "R": fem.Rotation()}, parameters, space)


def linear(case):
    return case._replace(fields={"u": 3, "R": fem.Rotation(small=True)})


def plane(material, kind, formulation="plain", **parameters):
    return Case(lib.solid(material, formulation, kind), "quad", {"u": 2}, parameters, 2)


def mixed(formulation):
    fields = {"u": 3, "p": fem.Field(1, degree=0)}
    return Case(lib.solid(lib.neo_hooke, formulation), "hexahedron", fields, RUBBER)


STEEL, RUBBER = {"E": 200.0, "nu": 0.3}, {"mu": 1.0, "lam": 5.0}
PLASTIC = STEEL | {"yield_stress": 3.0, "hardening": 20.0}
SECTION = lib.Section.rectangle(0.1, 0.2)
CASES = {
    "neo_hooke": solid(lib.neo_hooke, **RUBBER),
    "elastic": solid(lib.elastic, **STEEL),
    "orthotropic": solid(lib.orthotropic, E=[3.0, 2, 1], nu=[0.2, 0.2, 0.2], G=[1.0, 1, 1]),
    "st_venant_kirchhoff": solid(lib.st_venant_kirchhoff, **STEEL),
    "mooney_rivlin": solid(lib.mooney_rivlin, c10=1.0, c01=0.2, kappa=50.0),
    "yeoh": solid(lib.yeoh, c10=1.0, c20=-0.1, c30=0.02, kappa=50.0),
    "ogden": solid(lib.ogden, mu=[0.62, 0.0012, -0.01], alpha=[1.3, 5, -2], kappa=50.0),
    "hencky": solid(lib.hencky, **STEEL),
    "holzapfel": solid(lib.holzapfel, mu=1.0, k1=2.0, k2=1.0, fibres=np.eye(3)[:2], kappa=50.0),
    "viscoelastic": solid(lib.viscoelastic, mu=1.0, mu_viscous=2.0, tau=1.0, kappa=50.0),
    "j2": solid(lib.j2, **PLASTIC),
    "finite_j2": solid(lib.finite_j2, **PLASTIC),
    "neo_hooke, mean dilatation": solid(lib.solid(lib.neo_hooke, "mean dilatation"), **RUBBER),
    "neo_hooke, enhanced": solid(lib.solid(lib.neo_hooke, "enhanced"), **RUBBER),
    "neo_hooke, mixed": mixed("mixed"),
    "neo_hooke, incompressible": mixed("incompressible"),
    "finite_j2, enhanced": solid(lib.solid(lib.finite_j2, "enhanced"), **PLASTIC),
    "neo_hooke, plane stress": plane(lib.neo_hooke, "stress", **RUBBER),
    "finite_j2, axisymmetric": plane(lib.finite_j2, "axisymmetric", "mean dilatation", **PLASTIC),
    "inertia": solid(lib.inertia, rho=1.0),
    "gravity": solid(lib.gravity, rho=1.0, g=[0, 0, -1.0]),
    "traction": solid(lib.traction, "quad", force=[0, 0, 1.0]),
    "dead_pressure": solid(lib.dead_pressure, "quad", value=1.0),
    "pressure": solid(lib.pressure, "quad", value=1.0),
    "conduction": heat(lib.conduction, k=1.0),
    "capacity": heat(lib.capacity, rho=1.0, c=1.0),
    "heat_source": heat(lib.heat_source, power=1.0),
    "convection": heat(lib.convection, "quad", h=1.0, ambient=1.0),
    "radiation": heat(lib.radiation, "quad", emissivity=0.8, ambient=300.0),
    "shell, quad": structure(lib.shell, "quad", thickness=0.1, **STEEL),
    "shell, triangle": structure(lib.shell, "triangle", thickness=0.1, **STEEL),
    "shell, linear quad": linear(structure(lib.shell, "quad", thickness=0.1, **STEEL)),
    "shell_mass": structure(lib.shell_mass, "quad", thickness=0.1, rho=1.0),
    "beam": structure(lib.beam, section=SECTION, **STEEL),
    "beam, linear": linear(structure(lib.beam, section=SECTION, **STEEL)),
    "beam, 2-D": structure(lib.beam, space=2, section=SECTION, **STEEL),
    "beam_mass": structure(lib.beam_mass, section=SECTION, rho=1.0),
    "lumped_beam_mass": structure(lib.lumped_beam_mass, section=SECTION, rho=1.0),
    "truss": solid(lib.truss, "line", E=1.0, A=1.0),
    "cable": solid(lib.cable, "line", E=1.0, A=1.0),
    "bar_mass": solid(lib.bar_mass, "line", rho=1.0, A=1.0),
    "spring": solid(lib.spring, "line", k=1.0),
    "bushing": solid(lib.bushing, "line", k=[1.0, 2, 3]),
    "foundation": solid(lib.foundation, "quad", k=1.0),
    "torsion_spring": structure(lib.torsion_spring, k=[1.0, 2, 3]),
    "link": structure(lib.link, k=1.0),
    "point_mass": solid(lib.point_mass, "line", mass=1.0)._replace(single_nodes=True),
    "rotary_mass": structure(lib.rotary_mass, inertia=np.eye(3))._replace(single_nodes=True),
}


def first_assembly(case, elements):
    """Seconds from a mesh to a matrix, then the number of elements and a way to assemble again."""
    dim = DIMENSIONS[case.cell]
    side = round((elements / (2 if case.cell == "triangle" else 1)) ** (1 / dim))
    mesh = fem.box((side,) * dim, size=side, cell=case.cell, origin=1)
    mesh = mesh.with_points(mesh.points @ np.eye(dim, case.space))
    on = np.arange(len(mesh.points))[:, None] if case.single_nodes else None
    random = np.random.default_rng(0)

    start = time.perf_counter()
    model = fem.Model(mesh, **case.fields)
    model.add(case.term, on=on, **case.parameters)
    rest = model.state()
    state = model.state(random.uniform(-0.03, 0.03, len(rest.vector)), after=rest, t=1.0)
    if case.term.definition.kind == "kinetic":
        out = (model.mass(state),)
        again = lambda: (model.mass(state),)
    else:
        out = model.assemble(state)
        again = lambda: model.assemble(state, out=out)
    seconds = time.perf_counter() - start
    checksum = sum(np.linalg.norm(getattr(x, "data", x)) for x in out)
    return seconds, len(mesh.cells[case.cell]), again, checksum


def measure(case, elements):
    cold = first_assembly(case, elements)[0]
    cached, count, again, checksum = first_assembly(case, elements)
    times = []
    for _ in range(7):
        start = time.perf_counter()
        again()
        times.append(time.perf_counter() - start)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    return cold - cached, 1e6 * min(times) / count, megabytes, checksum


def in_own_process(name, elements):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, __file__, "--one", name, "--elements", str(elements)]
        environment["FADO_CACHE"] = cache
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        print(done.stderr[-500:], file=sys.stderr)
        return [np.nan] * 4
    return json.loads(done.stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("entries", nargs="*", help="only the cases of these entries")
    parser.add_argument("--elements", type=int, default=27000)
    parser.add_argument("--one", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.one:
        return print(json.dumps(measure(CASES[given.one], given.elements)))

    terms = {name for name in lib.__all__ if isinstance(getattr(lib, name), fem.Term)}
    terms.remove("rigid_link")  # a constraint, which `link` runs
    problems = [f"{name} has no case" for name in terms - {x.split(",")[0] for x in CASES}]
    print("| Entry | Cell | Compile, s | µs per element | Against neo_hooke | Peak MB | Checksum |")
    print("|---|---|--:|--:|--:|--:|--:|")
    yardstick = None
    for name, case in CASES.items():
        if yardstick and given.entries and name.split(",")[0] not in given.entries:
            continue
        compiling, each, megabytes, checksum = in_own_process(name, given.elements)
        yardstick = yardstick or each
        figures = f"{compiling:.2f} | {each:.2f} | {each / yardstick:.2f} | {megabytes}"
        print(f"| {name} | {case.cell} | {figures} | {checksum:.8g} |", flush=True)
        if np.isnan(checksum):
            problems.append(f"{name} failed")
        if compiling > MOST_COMPILE_SECONDS or each > MOST_MICROSECONDS.get(name, np.inf):
            problems.append(f"{name} is too slow")
    return "; ".join(problems) or None


if __name__ == "__main__":
    sys.exit(main())
