"""Ready-made materials, elements and loads, written with the public interface alone."""

from fem.library.bars import bar_mass, cable, truss
from fem.library.beams import beam, beam_mass, lumped_beam_mass
from fem.library.elasticity import elastic, orthotropic
from fem.library.heat import capacity, conduction, convection, heat_source, radiation
from fem.library.hyperelasticity import (
    hencky,
    holzapfel,
    mooney_rivlin,
    neo_hooke,
    ogden,
    st_venant_kirchhoff,
    viscoelastic,
    yeoh,
)
from fem.library.loads import axisymmetric, dead_pressure, gravity, inertia, pressure, traction
from fem.library.plasticity import finite_j2, j2
from fem.library.sections import Section
from fem.library.shells import shell, shell_mass
from fem.library.solids import material, solid
from fem.library.springs import (
    bushing,
    foundation,
    link,
    point_mass,
    rigid_link,
    rotary_mass,
    spring,
    torsion_spring,
)

__all__ = [
    "Section",
    "axisymmetric",
    "bar_mass",
    "beam",
    "beam_mass",
    "bushing",
    "cable",
    "capacity",
    "conduction",
    "convection",
    "dead_pressure",
    "elastic",
    "finite_j2",
    "foundation",
    "gravity",
    "heat_source",
    "hencky",
    "holzapfel",
    "inertia",
    "j2",
    "link",
    "lumped_beam_mass",
    "material",
    "mooney_rivlin",
    "neo_hooke",
    "ogden",
    "orthotropic",
    "point_mass",
    "pressure",
    "radiation",
    "rigid_link",
    "rotary_mass",
    "shell",
    "shell_mass",
    "solid",
    "spring",
    "st_venant_kirchhoff",
    "torsion_spring",
    "traction",
    "truss",
    "viscoelastic",
    "yeoh",
]
