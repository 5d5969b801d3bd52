import numpy as np
from support.structures import clamp, frame, polyline, states_at
from verification.harness import Row, problem

import fem
from fem.library import Section, beam_mass, point_mass, truss

FRAMES = "Beams, frames and trusses"
MACNEAL = "MacNeal and Harder (1985)"


def cantilever(points, **parameters):
    model = frame(points, **parameters)
    clamp(model, "start")
    return model


def slender(count):
    """Nearly inextensible, and rigid in shear, with L = EI = 1."""
    points = np.linspace([0, 0], [1, 0], count + 1)
    return frame(points, E=1.0, nu=0.3, section=Section(A=1e6, Iz=1))


@problem("Element tests", "Straight cantilever, beams", f"{MACNEAL}; the twist is Saint-Venant's")
def straight_cantilever_of_beams():
    """Six elements."""
    points, section = np.linspace([0, 0, 0], [6, 0, 0], 7), Section.rectangle(0.2, 0.1)
    model = cantilever(points, linear=True, E=1e7, nu=0.3, section=section)
    for name, field, axis, published in [
        ("force x", "u", 0, 3.0e-5),
        ("force y", "u", 1, 0.1081),
        ("force z", "u", 2, 0.4321),
        ("torque", "R", 0, 0.03411),
    ]:
        model.load(field, on="end", value=np.eye(3)[axis], name="tip")
        yield Row(name, published, fem.solve(model)[field][-1, axis], 0.005)


@problem("Element tests", "Curved cantilever, beams", f"{MACNEAL}, via P. Krysl's example")
def curved_cantilever_of_beams():
    """Six straight elements."""
    angles = np.linspace(0, np.pi / 2, 7)
    points = 4.22 * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    model = cantilever(points, linear=True, E=1e7, nu=0.25, section=Section.rectangle(0.2, 0.1))
    for name, axis, published in ("radial", 1, 0.08734), ("out of plane", 2, 0.5022):
        model.load("u", on="end", value=np.eye(3)[axis], name="tip")
        yield Row(name, published, fem.solve(model)["u"][-1, axis], 0.03)


@problem("Dynamics", "Vibrating cantilever", "closed form")
def vibrating_cantilever():
    """Twenty beams. Frequencies are in units of √(EI/ρAL⁴)."""
    model = slender(20)
    model.add(beam_mass, rho=1e-6, section=Section(A=1e6, Iz=1))
    clamp(model, "start")
    omegas = 2 * np.pi * fem.modes(model, 3).frequencies
    for n, (beta, omega) in enumerate(zip([1.875104, 4.694091, 7.854757], omegas)):
        yield Row(f"ω of mode {n + 1}", beta**2, omega, 0.001)


@problem("Dynamics", "Pendulum", "closed form")
def pendulum():
    """A point mass on a stiff truss, released from the horizontal, in steps of 0.01 s."""
    model = fem.Model(polyline([[0, 0], [1, 0]]), u=2)
    model.add(truss, E=1e6, A=1.0)
    model.add(point_mass, on=[[1]], mass=1.0)
    model.fix("u", on="start")
    model.load("u", on="end", value=[0, -9.81])
    times = np.linspace(0, 3.1, 311)
    x = 1 + np.array([state["u"][1, 0] for state in fem.evolve(model, times)])
    (before,) = np.nonzero((x[:-1] > 0) & (x[1:] <= 0))
    first, second = times[before] + 0.01 * x[before] / (x[before] - x[before + 1])
    yield Row("period", 2.36784, second - first, 0.002)


@problem(FRAMES, "Elastica", "Mattiasson (1981) and closed form")
def elastica():
    """Sixteen beams under a transverse tip force, α = PL²/EI."""
    model = slender(16)
    clamp(model, "start")
    model.load("u", on="end", value=[0, 10])
    table = [
        (1, 0.05643, 0.30172, 0.46135),
        (2, 0.16064, 0.49346, 0.78175),
        (3, 0.25442, 0.60325, 0.98602),
        (5, 0.38763, 0.71379, 1.21537),
        (10, 0.55500, 0.81061, 1.43029),
    ]
    for (alpha, *published), state in zip(table, states_at(model, [r[0] / 10 for r in table])):
        (u, w), R = state["u"][-1], state["R"][-1]
        for name, *pair in zip("uwθ", published, (-u, w, np.arctan2(R[1, 0], R[0, 0]))):
            yield Row(f"{name} at α = {alpha}", *pair, 0.002)


@problem(FRAMES, "45° bend", "Bathe and Bolourchi (1979), via the Abaqus Benchmarks Guide")
def bend():
    """Eight straight beams, with a tip force across their plane."""
    angles = np.linspace(0, np.pi / 4, 9)
    points = 100 * np.column_stack([1 - np.cos(angles), np.sin(angles), 0 * angles])
    model = cantilever(points, E=1e7, nu=0.0, section=Section.rectangle(1, 1)._replace(J=0.141))
    model.load("u", on="end", value=[0, 0, 600])
    table = {
        300: (-7.173, -12.17, 40.47),
        450: (-10.92, -18.74, 48.70),
        600: (-13.73, -23.81, 53.6),
    }
    for (P, published), state in zip(table.items(), states_at(model, [0.5, 0.75, 1])):
        for axis, *pair in zip("xyz", published, state["u"][-1]):
            yield Row(f"u{axis} at P = {P}", *pair, 0.015)


@problem(FRAMES, "Lee's frame", "NAFEMS NL7, via public test suites; shooting", slow=True)
def lee_frame():
    """Twenty beams to a member, followed through both snaps. λ = PL²/EI."""
    column, girder = np.linspace([0, 0], [0, 120], 21), np.linspace([0, 120], [120, 120], 21)
    model = frame(np.vstack([column, girder[1:]]), E=720.0, nu=0.3, section=Section(A=6, Iz=2))
    model.fix("u", on=[0, 40])
    model.load("u", on=[24], value=[0, -0.1])
    path = fem.follow(model, lambda state: state.t > 33)
    (last,) = path.where(lambda state: state.t - 31.887)
    peak, trough = path.limits
    yield Row("λ at the first limit", 18.552, peak.t, 0.01)
    yield Row("v/L there", 0.407, -peak["u"][24, 1] / 120, 0.01)
    yield Row("λ at the load minimum (shooting)", -9.414, trough.t, 0.01)
    yield Row("v/L there (shooting)", 0.4852, -trough["u"][24, 1] / 120, 0.01)
    yield Row("v/L at λ = 31.887", 0.784, -last["u"][24, 1] / 120, 0.01)


@problem(FRAMES, "Von Mises truss", "closed form")
def von_mises_truss():
    """The first limit point, in two measures of strain."""
    for measure, load, w in (
        ("engineering", 4.799252e-5, 0.052861),
        ("green", 4.793266e-5, 0.052831),
    ):
        model = fem.Model(polyline([[-2.5, 0], [0, 0.125], [2.5, 0]]), u=2)
        model.add(truss, E=1.0, A=1.0, measure=measure)
        model.fix("u", on=[0, 2])
        model.load("u", on=[1], value=[0, -1])
        limit = fem.follow(model, lambda state: state["u"][1, 1] < -0.1).limits[0]
        yield Row(f"{measure}: P/EA", load, limit.t, 1e-5)
        yield Row(f"{measure}: w", w, -limit["u"][1, 1], 1e-4)


def star_dome(measure):
    ring, pins = np.radians(60 * np.arange(6)), np.radians(30 + 60 * np.arange(6))
    points = [[0, 0, 8.216]]
    points += [[25 * np.cos(a), 25 * np.sin(a), 6.216] for a in ring]
    points += [[50 * np.cos(a), 50 * np.sin(a), 0] for a in pins]
    bars = [[1 + k, n] for k in range(6) for n in (0, 1 + (k + 1) % 6, 7 + k, 7 + (k - 1) % 6)]
    model = fem.Model(fem.Mesh(points, {"line": bars}), u=3)
    model.add(truss, E=1.0, A=1.0, measure=measure)
    model.fix("u", on=np.arange(7, 13))
    model.load("u", on=[0], value=[0, 0, -1])
    return fem.follow(model, lambda state: state["u"][0, 2] < -4.1)


@problem(FRAMES, "24-bar star dome", "Hangai and Kawamata, via GeoDomeLab; computed", slow=True)
def star_dome_snap():
    """A force on the crown, followed until the crown is inverted."""
    path = star_dome("engineering")
    for name, state, load, w in zip(
        ("maximum", "minimum"), path.limits, (3.15655e-4, -2.76e-4), (0.76844, 3.0278), strict=True
    ):
        yield Row(f"P/EA at the {name}", load, state.t, 0.001)
        yield Row("w there", w, -state["u"][0, 2], 0.001)
    unloaded = [w for state in path.where(lambda state: state.t) if (w := -state["u"][0, 2]) > 1]
    for published, w in zip((1.8838, 4), unloaded, strict=True):
        yield Row("w at no load", published, w, 0.001)
    yield Row("maximum in Green strain", 3.1558e-4, star_dome("green").limits[0].t, 0.001)


@problem("Buckling", "Euler columns", "closed form")
def euler_columns():
    """Twenty beams. The figures are PL²/EI."""
    for ends, exact in {
        ("clamped", "free"): 2.46740,
        ("pinned", "pinned"): 9.86960,
        ("clamped", "pinned"): 20.19073,
        ("clamped", "clamped"): 39.47842,
    }.items():
        model = slender(20)
        model.fix("u", on="start")
        model.load("u", on="end", value=[-1, 0])
        if ends[1] != "free":
            model.fix("u", on="end", components="y")
        for on, end in zip(("start", "end"), ends):
            if end == "clamped":
                model.fix("R", on=on)
        yield Row("–".join(ends), exact, fem.buckling(model, 1).factors[0], 0.001)


@problem("Buckling", "A column past buckling", "closed form", slow=True)
def buckled_column():
    """The perfect clamped–free column, on the branch that leaves its bifurcation."""
    model = slender(20)
    clamp(model, "start")
    model.load("u", on="end", value=[-(np.pi**2) / 4, 0])
    path = fem.follow(model, lambda state: state["R"][-1, 0, 0] < -0.55, switch=True)
    for angle, load, sway in (60, 1.15172, 0.59321), (90, 1.39320, 0.76276), (120, 1.8848, 0.80317):
        cosine = np.cos(np.radians(angle))
        (state,) = path.where(lambda state, cosine=cosine: state["R"][-1, 0, 0] - cosine)
        yield Row(f"P/Pcr at {angle}°", load, state.t, 0.005)
        yield Row(f"sway/L at {angle}°", sway, abs(state["u"][-1, 1]), 0.005)
