"""Hyperelasticity and plasticity."""

import numpy as np
from support.solids import cook, mapped
from verification.harness import Row, problem

import fem
from fem import library as lib

SIMO = {"E": 206900, "nu": 0.29, "yield_stress": 450}
SIMO |= {"hardening": 129.24, "saturation": 265, "rate": 16.93}


def sheared_cook(mesh, term, traction, steps, fields=None, **parameters):
    model = fem.Model(mesh, u=mesh.dim, **(fields or {}))
    model.add(term, **parameters)
    model.add(lib.traction, on="xmax", force=traction * np.eye(mesh.dim)[1])
    model.fix("u", on="xmin")
    if mesh.dim == 3:
        model.fix("u", on="zmin", components="z")
    return fem.solve(model, steps=steps)


@lib.material
def split_neo_hooke(F, mu, kappa):
    J = np.linalg.det(F)
    return mu / 2 * (J ** (-2 / 3) * np.sum(F * F) - 3) + kappa / 4 * (J**2 - 1 - 2 * np.log(J))


@problem("Hyperelasticity", "Compressible Cook's membrane", "Pelteret and McBride, deal.II gallery")
def compressible_cook():
    """Plane strain, on the published meshes. The figure is u_y at (48, 52)."""
    term, moduli = lib.solid(split_neo_hooke, plane="strain"), {"mu": 0.4225, "kappa": 1.0985 / 1.2}
    for cell, series in {
        "quad": [8.638, 12.07, 13.86, 14.49, 14.67, 14.72],
        "quad9": [14.30, 14.65, 14.71, 14.73, 14.74, 14.74],
    }.items():
        for n, published in zip([2, 4, 8, 16, 32, 64], series):
            state = sheared_cook(cook(n, cell), term, 1 / 16, 1, **moduli)
            yield Row(f"{n} × {n} {cell}", published, state.at("u", [48, 52])[1], 1e-3)


@lib.material
def coupled_neo_hooke(F, mu, lam):
    J = np.linalg.det(F)
    return mu / 2 * (np.sum(F * F) - 3) + lam / 4 * (J**2 - 1) - (lam / 2 + mu) * np.log(J)


def nearly_incompressible_rows(mesh, series, tolerance):
    term = lib.solid(coupled_neo_hooke, "mixed", "strain" if mesh.dim == 2 else None)
    for lam, published in zip([432.099, 750, 9260, 92600, 926000], series):
        state = sheared_cook(mesh, term, 20, 2, {"p": fem.Field(1, degree=1)}, mu=185.185, lam=lam)
        yield Row(f"λ = {lam:g}", published, state.at("u", [48, 60, 0][: mesh.dim])[1], tolerance)


@problem(
    "Hyperelasticity", "Nearly incompressible Cook's membrane", "Schröder et al. (2021), via DuMux"
)
def nearly_incompressible_cook():
    """Plane strain; 32 × 32 quad9 with a linear pressure. The figure is u_y at (48, 60)."""
    yield from nearly_incompressible_rows(
        cook(32, "quad9"), [10.5953, 10.11, 9.17, 9.07, 9.06], 5e-3
    )


@problem("Hyperelasticity", "The same in 3-D", "Schröder et al. (2021), via DuMux", slow=True)
def nearly_incompressible_cook_in_3d():
    """Half the thickness, by symmetry; 16 × 16 × 1 hexahedron27 with a linear pressure."""
    mesh = mapped(cook(16, "hexahedron27", layers=1), lambda x, y, z: (x, y, z / 2))
    yield from nearly_incompressible_rows(mesh, [11.381, 11.156, 10.783, 10.746, 10.741], 0.01)


@problem("Hyperelasticity", "Treloar's rubber", "Ogden's fit (1972), in closed form")
def treloars_rubber():
    """One incompressible brick. The figure is the nominal stress in MPa."""
    fit = {"mu": [0.617819, 0.0011768, -0.00980665], "alpha": [1.3, 5, -2], "kappa": 1}
    for test, across, series in [
        ("uniaxial", None, (0.59107, 1.18461)),
        ("pure shear", 0, (0.67237, 1.25130)),
        ("equibiaxial", 1, (0.80573, 1.86097)),
    ]:
        model, state = fem.Model(fem.box((1, 1, 1)), u=3, p=fem.Field(1, degree=0)), None
        model.add(lib.solid(lib.ogden, "incompressible"), **fit)
        for axis in "xyz":
            model.fix("u", on=f"{axis}min", components=axis)
        model.fix("u", on="xmax", to=lambda X, t: t, components="x")
        if across is not None:
            model.fix("u", on="ymax", to=lambda X, t, c=across: c * t, components="y")
        for stretch, published in zip((2, 4), series):
            state = fem.solve(model, steps=8, start=state, to=stretch - 1)
            yield Row(f"{test}, λ = {stretch}", published, state.reaction("u", on="xmax")[0], 1e-3)


@problem("Plasticity", "Thick cylinder", "Closed forms")
def thick_cylinder():
    """16 axisymmetric mean-dilatation quads in plane strain, under displacement control."""
    model = fem.Model(mapped(fem.box((16, 1)), lambda r, z: (1 + 0.3 * r, z)), u=2)
    term = lib.solid(lib.j2, "mean dilatation", "axisymmetric")
    model.add(term, E=70000, nu=0.3, yield_stress=250)
    model.fix("u", on="boundary", components="y")
    model.fix("u", on="xmin", to=lambda X, t: t, components="x")
    elastic = fem.solve(model, to=0.002)
    plastic = fem.solve(model, steps=10, start=elastic, to=0.03)
    low, limit = (s.reaction("u", on="xmin")[0] / (2 * np.pi) for s in (elastic, plastic))
    yield Row("u(a) / p, elastic", 5.62526e-5, 0.002 / low, 0.01)
    yield Row("limit pressure", 75.738, limit, 0.01)


@problem(
    "Plasticity",
    "Elastoplastic Cook's membrane",
    "Simo and Armero (1992), via solids4foam",
    slow=True,
)
def elastoplastic_cook():
    """32 × 32 quads at finite strain, in 30 steps. The figure is u_y at (48, 60)."""
    for formulation in ("enhanced", "mean dilatation"):
        term = lib.solid(lib.finite_j2, formulation, "strain")
        state = sheared_cook(cook(32, "quad"), term, 312.5, 30, **SIMO)
        yield Row(formulation, 6.97, state.at("u", [48, 60])[1], 0.03)


@problem(
    "Plasticity",
    "Necking of a bar",
    "Simo (1988) at 7 mm; else an independent computation",
    slow=True,
)
def necking():
    """10 × 40 axisymmetric quad8 with 2 × 2 points, in 140 steps."""

    def bar(r, s):
        z = s * (0.25 + 0.75 * s * s)
        return r * 6.413 * (0.982 + 0.018 * z), 26.667 * z

    model, states = fem.Model(mapped(fem.box((10, 40), cell="quad8"), bar), u=2), []
    model.add(lib.solid(lib.finite_j2, plane="axisymmetric"), quadrature=3, **SIMO)
    model.fix("u", on="xmin", components="x")
    model.fix("u", on="ymin", components="y")
    model.fix("u", on="ymax", to=lambda X, t: t, components="y")
    fem.solve(model, steps=140, to=7, each_step=states.append)
    pulls, neck = [state.t for state in states], model.mesh.select_nodes("ymin").max()
    forces = [state.reaction("u", on="ymax")[1] / 1e3 for state in states]
    necks = [state["u"][neck, 0] for state in states]
    yield Row("peak force, kN", 77.2, max(forces), 0.01)
    for d, force in enumerate([69.75, 75.68, 77.11, 71.03, 59.26], 1):
        yield Row(f"force at {d} mm, kN", force, np.interp(d, pulls, forces), 0.02)
    for d, motion in enumerate([-0.124, -0.253, -0.476, -1.035, -1.82], 1):
        yield Row(f"neck u_r at {d} mm", motion, np.interp(d, pulls, necks), 0.05)
    yield Row("neck u_r at 7 mm", -3.74, necks[-1], 0.1)
