import numpy as np
import pytest

import fem
from fem import library


@pytest.mark.slow
def test_enhanced_modes_settle_in_elements_that_partly_yield():
    model = fem.Model(fem.box((20, 20, 20), size=20), u=3)
    material = {"E": 200.0, "nu": 0.3, "yield_stress": 1.0, "hardening": 20.0}
    model.add(library.solid(library.j2, "enhanced"), **material)
    rest = model.state()
    u = np.random.default_rng(0).uniform(-0.01, 0.01, len(rest.vector))
    forces = model.assemble(model.state(u, after=rest))[0]
    assert forces @ u > 0
    assert forces.reshape(-1, 3).sum(axis=0) == pytest.approx(0, abs=1e-8)
