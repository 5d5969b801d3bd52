import numpy as np
import pytest
from support.bodies import apart, block, quarter_disc
from support.solids import hooke, lame, neo_hooke, pull, stress, traction

import fem


def floor(x):
    return x[-1]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def dimension(cell):
    return 2 if cell.startswith(("quad", "triangle")) else 3


def deformed(state):
    return state.mesh.points + state["u"]


@pytest.mark.parametrize(
    "cell",
    ["quad", "triangle6", "hexahedron", slow("hexahedron20"), slow("tetra10"), slow("wedge")],
)
def test_a_block_with_no_support_lands_and_carries_a_uniform_pressure(cell):
    dim = dimension(cell)
    up = np.eye(dim)[-1]
    mesh = block((2, 3, 2)[-dim:], corner=2.5 * up, cell=cell)
    model = fem.Model(mesh, u=dim)
    model.add(hooke, **lame(100.0, 0.0))
    model.add(pull, on="xyz"[dim - 1] + "max", size=-2.0)
    model.contact("u", on="boundary" if cell == "quad" else "xyz"[dim - 1] + "min", against=floor)
    state = fem.solve(model)
    assert np.allclose(deformed(state)[:, -1], 0.98 * (mesh.points[:, -1] - 2.5), atol=1e-9)
    assert np.allclose(state.contact().force, 2 * up)
    inner = (mesh.points[:, -1] == 2.5) & ((mesh.points[:, 0] % 1 > 0) | (cell != "quad"))
    assert np.allclose(state.contact().pressure[inner], 2)


@pytest.mark.parametrize(("length", "modulus"), [(1, 1), (1e-6, 1e11), (1e4, 1e-5)])
@pytest.mark.parametrize("strain", [1e-2, 1e-8])
def test_no_units_or_load_leave_a_penetration(length, modulus, strain):
    model = fem.Model(block((8, 3), size=length * np.array([2, 1])), u=2)
    model.add(hooke, **lame(modulus, 0.3))
    model.fix("u", on="ymin")
    depth = strain * length
    punch = lambda x, t: length - t * depth + 3 * depth * (x[0] / length - 1) ** 2 - x[1]
    model.contact("u", on="ymax", against=punch)
    state = fem.solve(model)
    found = state.contact()
    assert np.nanmin(found.gap) > -1e-6 * depth and found.pressure.min() == 0
    assert (found.pressure > 0).sum() == 3 and np.abs(
        found.gap[found.pressure > 0]
    ).max() < 1e-6 * depth
    assert np.allclose(found.force + state.reaction("u"), 0, atol=1e-6 * modulus * depth)


def test_contact_lets_go_and_survives_a_change_of_model():
    model = fem.Model(block((2, 2), corner=[0, 0.1]), u=2)
    model.add(hooke, **lame(10.0, 0.0))
    model.fix("u", on="ymax", to=[0, -0.2], name="press")
    model.contact("u", on="ymin", against=floor, name="floor")
    forces, record = [], lambda state: forces.append(state.contact("floor").force[1])
    pressed = fem.solve(model, steps=4, each_step=record)
    model.fix("u", on="ymax", to=[0, 0.1], name="press")
    lifted = fem.solve(model, steps=6, start=pressed, each_step=record)
    assert np.allclose(forces, [0, 0, 0.5, 1, 0.5, 0, 0, 0, 0, 0]) and abs(lifted.energy) < 1e-15
    model.fix("u", on="ymax", to=[0, -0.2], name="press")
    model.remove("floor")
    assert np.allclose(fem.solve(model, start=pressed)["u"], [0, -0.2])


def test_a_groove_gives_the_forces_of_statics():
    model = fem.Model(block((2, 2), corner=[-0.3, 1]), u=2)
    model.add(hooke, **lame(1e6, 0.3))
    model.add(traction, force=[0, -1.0])
    model.fix("u", on="ymax", components="x", to=-0.2)
    for name, side in (("left", 1), ("right", -1)):
        model.contact("u", "boundary", lambda x, side=side: 3 * side * x[0] + 4 * x[1], name=name)
    state = fem.solve(model)
    assert np.allclose(state.contact("left").force, [0.375, 0.5])
    assert np.allclose(state.contact("right").force, [-0.375, 0.5])


def test_a_load_that_nothing_stops_is_named():
    model = fem.Model(block((2, 2)), u=2)
    model.add(hooke, **lame(100.0, 0.3))
    model.contact("u", on="ymin", against=floor)
    for force, motion in (([0, 1.0], "along y"), ([0.1, -1.0], "along x")):
        model.add(traction, force=force, name="load")
        with pytest.raises(fem.SupportError, match=f"no contact or bound stops.*{motion}"):
            fem.solve(model)


PAIRS = [
    ("quad", "triangle"),
    ("hexahedron", "hexahedron"),
    slow("quad9", "triangle6"),
    slow("hexahedron", "tetra"),
    slow("hexahedron20", "tetra10"),
]


@pytest.mark.parametrize("swap", [False, True])
@pytest.mark.parametrize(("lower", "upper"), PAIRS)
def test_two_bodies_pass_the_patch_test(lower, upper, swap):
    dim = dimension(lower)
    top, up = "xyz"[dim - 1], np.eye(dim)[-1]
    a, b = block((4, 3, 1)[-dim:], cell=lower), block((3, 5, 1)[-dim:], corner=1.3 * up, cell=upper)
    model = fem.Model(apart(a=a, b=b), u=dim)
    model.add(hooke, **lame(100.0, 0.3))
    model.add(pull, on=f"b.{top}max", size=-2.0)
    model.fix("u", on=f"a.{top}min", components=top)
    for axis in "xyz"[: dim - 1]:
        model.fix("u", on=f"a.{axis}min", components=axis)
        model.fix("u", on=f"b.{axis}min", components=axis)
    sides = [f"a.{top}max", f"b.{top}min"][:: -1 if swap else 1]
    model.contact("u", *sides)
    state = fem.solve(model)
    assert np.allclose(state.per_cell(stress), -2 * np.outer(up, up), atol=1e-7)
    nodes = model.mesh.select_nodes(sides[0])
    area = np.prod(deformed(state)[nodes, :-1].max(axis=0))
    assert np.allclose(state.contact().pressure[nodes], 2 / area)
    assert np.nanmax(abs(state.contact().gap)) < 1e-9


@pytest.mark.parametrize("dim", [2, slow(3)])
def test_a_slider_crosses_many_cells_with_no_drag(dim):
    top, up, along = "xyz"[dim - 1], np.eye(dim)[-1], np.eye(dim)[0]
    base = block((13, 4, 1)[:: 4 - dim], size=(6, 2, 1)[:: 4 - dim])
    slider = block((3, 2, 2)[:dim], corner=(0.2, 0.4, 1)[:: 4 - dim])
    model = fem.Model(apart(base=base, slider=slider), u=dim)
    model.add(neo_hooke, mu=1.0, lam=0.0)
    model.fix("u", on="base")
    model.fix("u", on=f"slider.{top}max", to=lambda X, t: 4.5 * t * along - 0.2 * up)
    model.contact("u", on=f"slider.{top}min", against=f"base.{top}max")
    forces = []
    fem.solve(model, steps=3, each_step=lambda state: forces.append(state.reaction("u", "base")))
    assert np.allclose(forces, (1 / 0.8 - 0.8) * up)


def test_whole_boundaries_of_thin_bodies_meet_on_their_near_sides():
    a, b = (block((n, 1), size=(4, 0.1), corner=[0, y]) for n, y in ((4, 0), (5, 0.1)))
    mesh = apart(a=a.with_sets(skin=fem.faces()), b=b.with_sets(skin=fem.faces()))
    model = fem.Model(mesh, u=2)
    model.add(hooke, **lame(100.0, 0.0))
    model.fix("u", on="a.ymin")
    model.fix("u", on="b.ymax", to=[0, -0.002])
    model.contact("u", on="b.skin", against="a.skin")
    assert np.allclose(fem.solve(model).contact().force, [0, 4], atol=1e-6)


def test_an_interference_of_several_cells_is_resolved():
    mesh = apart(a=block((7, 30)), b=block((9, 30), corner=[0, 0.85]))
    model = fem.Model(mesh, u=2)
    model.add(hooke, **lame(2.0, 0.0))
    model.fix("u", on="a.ymin")
    model.fix("u", on="b.ymax")
    model.contact("u", on="b.ymin", against="a.ymax")
    assert np.allclose(fem.solve(model).reaction("u", on="a.ymin"), [0, 0.15])


@pytest.mark.slow
def test_two_cylinders_follow_hertz():
    E, nu, force = 210_000.0, 0.3, 500.0
    upper = quarter_disc(48, 10, 6)
    lower = fem.transform(quarter_disc(40, 10, 6), lambda X: X * [1, -1])
    model = fem.Model(apart(upper=upper, lower=lower), u=2)
    model.add(hooke, **lame(E, nu))
    model.add(pull, on="upper.ymax", size=-force / 20)
    model.fix("u", on=lambda X: X[0] == 0, components="x")
    model.fix("u", on="lower.ymax", components="y")
    model.contact("u", on="upper.rim", against="lower.rim")
    pressure = fem.solve(model).contact().pressure
    width = np.sqrt(4 * force * 5 / (np.pi * E / (2 * (1 - nu**2))))
    assert np.isclose(pressure.max(), 2 * force / (np.pi * width), rtol=0.02)
    assert np.isclose(model.mesh.points[pressure > 0, 0].max(), width, rtol=0.1)


def test_contact_that_can_do_nothing_is_refused():
    model = fem.Model(block((2, 2)), u=2)
    model.add(hooke, **lame(1.0, 0.3))
    for mistake in (lambda x: x[1] < 0, lambda x: x - 1):
        with pytest.raises(TypeError, match="one signed distance"):
            model.contact("u", on="ymin", against=mistake)
    model.fix("u", on="xmin", to=[0, -0.1])
    model.contact("u", on="ymin", against=floor)
    with pytest.raises(fem.SupportError, match="cannot push out the nodes 0:"):
        fem.solve(model)


@pytest.mark.slow
def test_a_stack_lands_body_on_body():
    a, b = block((3, 3), size=(2, 1)), block((4, 2), corner=[0.5, 1.2])
    model = fem.Model(apart(a=a, b=b, c=block((3, 2), size=0.5, corner=[0.75, 2.6])), u=2)
    model.add(hooke, **lame(1e3, 0.3))
    model.add(traction, force=[0, -1.0])
    for name, below in (("a", lambda x: x[1] + 0.1), ("b", "a.ymax"), ("c", "b.ymax")):
        model.contact("u", on=f"{name}.ymin", against=below, name=name)
    state = fem.solve(model)
    assert np.allclose([state.contact(x).force for x in "abc"], [[0, 3.25], [0, 1.25], [0, 0.25]])


@pytest.mark.slow
def test_ironing_ends_in_one_state_whatever_the_steps():
    quarter = quarter_disc(6, 1, 0.01)
    die = fem.merge(quarter, fem.transform(quarter, lambda X: X * [-1, 1]))
    die = die.with_sets(top=fem.faces(lambda X: X[1] > 0.999), skin=fem.faces())
    die = die.with_points(die.points + np.array([1.5, 1.05]))
    model = fem.Model(apart(die=die, slab=block((20, 6), size=(5, 1))), u=2)
    model.add(neo_hooke, on="die", mu=10.0, lam=15.0)
    model.add(neo_hooke, on="slab", mu=1.0, lam=1.5)
    model.fix("u", on="slab.ymin")
    model.fix("u", on="die.top", to=lambda X, t: [2 * max(t - 1, 0), -0.3 * min(t, 1)])
    model.contact("u", on="slab.ymax", against="die.skin")
    coarse, fine = (fem.solve(model, steps=steps, to=2) for steps in (8, 14))
    assert np.allclose(coarse.contact().force, fine.contact().force, rtol=0, atol=1e-7)
    drag, weight = fine.reaction("u", on="slab.ymin")
    assert np.allclose(fine.contact().force, [-drag, -weight]) and abs(drag) < 0.02 * weight


@pytest.mark.slow
def test_a_surface_of_two_types_of_face_passes_the_patch_test():
    def mixed(count, z):
        left = block((count, count, 1), corner=[0, 0, z])
        return fem.merge(left, block((count, count, 1), corner=[1, 0, z], cell="wedge"))

    level = lambda z: fem.faces(lambda X: X[2] == z)
    a, b = mixed(2, 0).with_sets(face=level(1)), mixed(3, 1).with_sets(face=level(1))
    for join in (fem.Model.contact, fem.Model.tie):
        model = fem.Model(apart(a=a, b=b), u=3)
        model.add(hooke, **lame(1.0, 0.0))
        model.fix("u", on=level(0))
        model.fix("u", on=level(2), to=[0, 0, -0.02])
        join(model, "u", "a.face", "b.face")
        assert np.allclose(fem.solve(model)["u"], model.mesh.points * [0, 0, -0.01], atol=1e-9)


@pytest.mark.parametrize("against", [lambda x: abs(x[1] - 0.05) - 0.05, "plate.skin"])
def test_one_long_step_does_not_jump_through_a_plate(against):
    plate = block((3, 1), size=(3, 0.1), corner=[-1, 0]).with_sets(skin=fem.faces())
    model = fem.Model(apart(plate=plate, bar=block((2, 8), size=(1, 4), corner=[0, 0.5])), u=2)
    model.add(hooke, **lame(1.0, 0.0))
    model.fix("u", on="plate")
    model.fix("u", on="bar.ymax", to=[0, -1.2])
    model.contact("u", on="bar.ymin", against=against)
    assert np.allclose(fem.solve(model).contact().force, [0, 0.8 / 4])


@pytest.mark.parametrize("cell", ["quad", slow("quad9")])
@pytest.mark.parametrize("rigid", [True, False])
@pytest.mark.parametrize("plane", ["stress", slow("axisymmetric")])
def test_pressure_allows_for_thickness_and_rings(plane, rigid, cell):
    mesh = apart(a=block((3, 1), cell=cell), b=block((3, 1), corner=[0, -1], cell=cell))
    model, thickness = fem.Model(mesh, u=2), {"thickness": 0.1} if plane == "stress" else {}
    model.add(fem.library.solid(fem.library.elastic, plane=plane), E=100.0, nu=0.0, **thickness)
    model.fix("u", on="b")
    model.fix("u", on="a.ymax", to=[0, -1e-3])
    model.contact("u", on="a.ymin", against=floor if rigid else "b.ymax")
    pressure = fem.solve(model).contact().pressure
    assert np.allclose(pressure[mesh.select_nodes("a.ymin")], 0.1, rtol=1e-4)
