import numpy as np
from support.bodies import quarter_disc
from verification.harness import Row, problem

import fem
from fem import library


@problem("Contact", "Hertz: a cylinder on a rigid plane", "Closed form")
def hertz():
    """Plane strain, R = 10, E = 210000, ν = 0.3, and a force of 500 for each unit of length. A
    quarter disc of 48 × 48 graded quadrilaterals, which only the contact holds up. The half-width
    lies between the last node that touches and the next, and is allowed one cell."""
    mesh = quarter_disc(48, 10, 6)
    model = fem.Model(mesh, u=2)
    model.add(library.solid(library.elastic, plane="strain"), E=210_000.0, nu=0.3)
    model.add(library.dead_pressure, on="ymax", value=25.0)
    model.fix("u", on="xmin", components="x")
    model.contact("u", on="rim", against=lambda x: x[1])
    rim = mesh.select_nodes("ymin")
    x, pressure = mesh.points[rim, 0], fem.solve(model).contact().pressure[rim]
    last, following = x[pressure > 0].max(), x[pressure == 0].min()
    assert (pressure > 0).sum() > 10
    yield Row("peak pressure", 1916.5, pressure.max(), 0.03)
    yield Row("half-width", 0.16609, (last + following) / 2, round((following - last) / 0.16609, 2))
    yield Row("pressure at x = 0.1", 1530.2, np.interp(0.1, x, pressure), 0.03)
