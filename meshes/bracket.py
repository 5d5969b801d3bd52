"""Make bracket.msh, a bolted lug bracket in millimetres: python meshes/bracket.py (needs gmsh).

The back plate stands on the plane x = 0 with four bolt holes (the set `bolts`). An arm with a
lightening hole reaches along x to an eye for a pin (the set `pin`), whose axis lies along y.
"""

from pathlib import Path

import gmsh

PLATE = 8, 64, 80  # thickness, width, height
ARM, EYE_WIDTH = 10, 20  # thicknesses along y
PIN_X, PIN_Z, PIN_RADIUS, EYE_RADIUS = 90, 14, 7, 15
BOLTS = [(y, z) for y in (-22, 22) for z in (-28, 28)]
BOLT_RADIUS = 4.5

gmsh.initialize()
gmsh.option.setNumber("General.Terminal", 0)
occ = gmsh.model.occ


def within(dim, low, high):
    bounds = [x - 0.01 for x in low] + [x + 0.01 for x in high]
    occ.synchronize()
    return [tag for _, tag in gmsh.model.getEntitiesInBoundingBox(*bounds, dim)]


def bore(x, z, radius, width):
    return 3, occ.addCylinder(x, -width / 2, z, 0, width, 0, radius)


thickness, width, height = PLATE
outline = occ.addRectangle(-height / 2, -width / 2, 0, height, width, roundedRadius=9)
occ.rotate([(2, outline)], 0, 0, 0, 0, 1, 0, 1.5707963267948966)
plate = occ.extrude([(2, outline)], thickness, 0, 0)[1]

profile = [(thickness, -33), (PIN_X, PIN_Z - 11), (PIN_X, PIN_Z + 11), (thickness, 33)]
corners = [occ.addPoint(x, -ARM / 2, z) for x, z in profile]
loop = occ.addCurveLoop([occ.addLine(corners[i - 1], corners[i]) for i in range(4)])
arm = occ.extrude([(2, occ.addPlaneSurface([loop]))], 0, ARM, 0)[1]

body, _ = occ.fuse([plate], [arm, bore(PIN_X, PIN_Z, EYE_RADIUS, EYE_WIDTH)])
roots = [
    tag for y in (-ARM / 2, ARM / 2) for tag in within(1, (thickness, y, -33), (thickness, y, 33))
]
body = occ.fillet([body[0][1]], roots, [5])
holes = [(3, occ.addCylinder(-1, y, z, thickness + 2, 0, 0, BOLT_RADIUS)) for y, z in BOLTS]
holes += [bore(PIN_X, PIN_Z, PIN_RADIUS, 40), bore(33, 4, 13, 40), bore(60, 9.5, 7, 40)]
body, _ = occ.cut(body, holes)

r = BOLT_RADIUS
bolts = [tag for y, z in BOLTS for tag in within(2, (0, y - r, z - r), (thickness, y + r, z + r))]
r = PIN_RADIUS
pin = within(2, (PIN_X - r, -EYE_WIDTH, PIN_Z - r), (PIN_X + r, EYE_WIDTH, PIN_Z + r))
gmsh.model.addPhysicalGroup(2, bolts, name="bolts")
gmsh.model.addPhysicalGroup(2, pin, name="pin")
gmsh.model.addPhysicalGroup(3, [tag for _, tag in body], name="bracket")

for option, value in {
    "MeshSizeMax": 5.2,
    "MeshSizeFromCurvature": 10,
    "ElementOrder": 2,
    "OptimizeNetgen": 1,
    "HighOrderOptimize": 1,
}.items():
    gmsh.option.setNumber(f"Mesh.{option}", value)
gmsh.model.mesh.generate(3)
gmsh.write(str(Path(__file__).with_suffix(".msh")))
gmsh.finalize()
