"""Follow Lee's frame as it snaps through and back. Writes results/snapping_frame.png."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import fem
from fem import library
from fem.plot import curve

member = fem.box((20,), size=120)
mesh = fem.merge(
    column=fem.transform(member, lambda X: [0, X[0]]),
    girder=fem.transform(member, lambda X: [X[0], 120]),
)
(loaded,) = mesh.select_nodes(lambda X: np.allclose(X, [24, 120]))

model = fem.Model(mesh, u=2, R=fem.Rotation())
model.add(library.beam, E=720.0, nu=0.3, section=library.Section(A=6, Iz=2))
model.fix("u", on="column.xmin")
model.fix("u", on="girder.xmax")
model.load("u", on=[loaded], value=[0, -1])
path = fem.follow(model, until=lambda state: state.t > 2.5)


def point(state):
    return -state["u"][loaded, 1], state.t


for limit in path.limits:
    print("limit point: deflection {:.2f} at the force {:.4f}".format(*point(limit)))

figure = Figure(figsize=(10, 4), layout="constrained")
shapes, graph = figure.subplots(1, 2)
limits = [point(limit) for limit in path.limits]
curve(*np.transpose([point(s) for s in path]), "deflection", "force", marks=limits, ax=graph)
path.limits[1].plot("bending_moment", label="bending moment", title="at the least force", ax=shapes)
Path("results").mkdir(exist_ok=True)
figure.savefig("results/snapping_frame.png", dpi=100)
