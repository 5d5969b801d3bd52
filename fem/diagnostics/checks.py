"""`fem.check`: the tests that a new element should pass before it is trusted."""

import inspect
from dataclasses import replace
from typing import Any

import numpy as np

from fem.assembly.system import terms_unchanged
from fem.basis import cell as cell_type
from fem.diagnostics.patch import patch_error, polynomials
from fem.diagnostics.report import Report
from fem.diagnostics.specimen import Specimen, Values
from fem.errors import NotFiniteError, TermError
from fem.fields import Field
from fem.mesh import Mesh
from fem.rotations import Rotation
from fem.terms import Term
from fem.terms.definition import parse
from fem.terms.dense import cell_with

_CYCLE_STEPS = 20  # in each quarter of the load cycle
_RANK_TOLERANCE = 1e-10


@terms_unchanged()
def check(
    term: Term, /, X: Any = None, *, cell: str | None = None, strain: float = 0.05, **given: Any
) -> Report:
    """Test one element with the nodes `X`, or a slightly distorted `cell`.

    The other keywords are the fields, as for `fem.Model`, and what `model.add` takes. An integer
    is a field if it is named `u` or the term takes a derivative of it; otherwise write
    `fem.Field(n)`. `strain` is the size of the deformations that are tried.
    """
    if not isinstance(term, Term):
        raise TermError(f"{term!r} is not a term; mark it with @fem.density or @fem.element")
    specimen, cell = _specimen(term, X, cell, given)
    random = np.random.default_rng(0)
    pattern = strain * specimen.scales * _pattern(specimen, random)
    deformed = specimen.moved(specimen.rest, pattern)
    rank, rigid, spurious = _zero_modes(specimen)
    objectivity, small_strain = _objectivity(specimen, deformed, random)
    K = _scaled(specimen, specimen.assemble(deformed)[1])
    fields = ", ".join(specimen.fields)
    return Report(
        f"{getattr(term, '__name__', 'the term')} in {fields}, on {cell or 'its nodes'}",
        specimen.size,
        rank,
        rigid,
        len(spurious),
        spurious,
        _rigid_body_error(specimen),
        objectivity,
        small_strain,
        _ratio(K - K.T, K),
        _tangent_error(specimen, deformed, strain, random),
        patch_error(specimen, cell, strain, _arguments(term)),
        *(_load_cycle(specimen, pattern) if term.definition.history else (None, None, None)),
    )


def _arguments(term: Term) -> list[str]:
    return [name for f in term.definition.functions for name in inspect.signature(f).parameters]


def _specimen(term: Term, X: Any, cell: str | None, given: dict) -> tuple[Specimen, str | None]:
    differentiated = {parse(x, set(given) - {x}) for x in _arguments(term)}
    named = {"u"} | {request.name for request in differentiated if request}
    counts = [name for name, value in given.items() if type(value) is int and name != "quadrature"]
    fields = {name: value for name, value in given.items() if isinstance(value, Field)}
    chosen = [name for name in counts if name in named] or ([] if fields else counts[:1])
    fields = {x: fields.get(x) or Field(given[x]) for x in given if x in fields or x in chosen}
    if not fields:
        raise TermError("check needs the fields, as fem.Model takes them: for example u=3")
    parameters = {name: value for name, value in given.items() if name not in fields}
    turns = any(isinstance(field, Rotation) for field in fields.values())

    if X is None:
        if cell is None and term.definition.per_element:
            raise TermError("check needs the element's nodes, as X=..., or a cell=")
        widest = max(field.components for field in fields.values())
        kind = cell_type(cell or ("quad" if widest == 2 else "hexahedron"))
        # A beam or a shell lies in the space that it moves in.
        space = max(kind.dim, fields["u"].components) if turns and "u" in fields else kind.dim
        X = kind.nodes @ np.eye(kind.dim, space)
        X = X + 2 + np.random.default_rng(0).uniform(-0.04, 0.04, X.shape)
    X = np.array(X, dtype=float).reshape(len(X), -1)
    shape = cell_type(cell) if cell else cell_with(term.definition, X)
    if turns and term.definition.per_element and not cell and shape and shape.name == "tetra":
        shape = cell_type("quad")  # a warped shell
    nodes = np.arange(len(X))[None]
    try:
        mesh, on = Mesh(X, {shape.name if shape else "": nodes}), None
    except ValueError:
        if not term.definition.per_element:
            raise
        mesh, on, shape = Mesh(X, {"vertex": nodes.T}), nodes, None  # a cohesive zone has no size
    vectors = [x for x, f in fields.items() if type(f) is Field and f.components == X.shape[1]]
    displacement = "u" if "u" in vectors else None
    if displacement is None and X.shape[1] > 1 and term.definition.kind == "energy":
        displacement = next(iter(vectors), None)
    specimen = Specimen(term, mesh, on, fields, parameters, displacement)
    if displacement and specimen.rows[displacement].shape[1] != X.shape[1]:
        specimen = replace(specimen, displacement=None)
    return specimen, shape.name if shape else None


def _pattern(specimen: Specimen, random: np.random.Generator) -> np.ndarray:
    """A deformation of about unit strain: a random stretch and shear, with some noise."""
    pattern = random.uniform(-1, 1, specimen.size)
    if name := specimen.displacement:
        X, space = specimen.model.positions(name), specimen.space
        gaps = np.linalg.norm(X[:, None] - X, axis=2)
        closest = gaps[gaps > 0].min(initial=specimen.length) / specimen.length
        gradient = random.uniform(-0.5, 0.5, (space, space)) + np.diag([1, 0.6, 0.3][:space])
        is_own = specimen.vector({name: 1.0}) > 0
        pattern[is_own] *= 0.2 * closest
        pattern += specimen.vector({name: (X - X.mean(axis=0)) @ gradient / specimen.length})
    return pattern


def _ratio(error: np.ndarray, size: np.ndarray) -> float:
    return float(np.abs(error).max(initial=0) / max(np.abs(size).max(initial=0), 1e-300))


def _scaled(specimen: Specimen, K: np.ndarray) -> np.ndarray:
    return K * np.outer(specimen.scales, specimen.scales)


def _zero_modes(specimen: Specimen) -> tuple[int, int, np.ndarray]:
    """The rank at rest, the number of rigid modes, and the other zero-energy modes."""
    from scipy.linalg import null_space, orth

    K = _scaled(specimen, specimen.assemble(specimen.rest)[1])
    weights = np.ones(specimen.size)
    for _ in range(8):  # one factor for each field, so that their units do not matter
        balanced = np.abs(K * np.outer(weights, weights))
        for rows in specimen.rows.values():
            weights[rows[rows >= 0]] /= np.sqrt(balanced[rows[rows >= 0]].max(initial=0)) or 1
    zero = null_space(K * np.outer(weights, weights), _RANK_TOLERANCE)
    units = weights * specimen.scales
    motions = np.vstack([specimen.rigid_motions(), _unstrained(specimen)])
    motions = motions[np.linalg.norm(motions / specimen.scales, axis=1) > 1e-9] / units
    allowed = orth((motions / np.linalg.norm(motions, axis=1)[:, None]).T, 1e-8)
    _, cosines, directions = np.linalg.svd(allowed.T @ zero)
    rigid = int((cosines > 1 - 1e-6).sum())
    return specimen.size - zero.shape[1], rigid, directions[rigid:] @ zero.T * units


def _unstrained(specimen: Specimen) -> np.ndarray:
    """Constants in the other fields, and linear functions if the term takes second derivatives."""
    arguments, rows = _arguments(specimen.term), []
    for name in specimen.fields:
        if name != specimen.displacement and name not in specimen.rotations:
            rows += polynomials(specimen, name, int(f"hess_{name}" in arguments))[0]
    return np.reshape(rows, (-1, specimen.size))


def _is_tied_to_space(specimen: Specimen) -> bool:
    """A density in both the position and the displacement, such as an axisymmetric one."""
    arguments = _arguments(specimen.term)
    is_density = not specimen.term.definition.per_element
    return is_density and "X" in arguments and specimen.displacement in arguments


def _rigid_body_error(specimen: Specimen) -> float | None:
    if specimen.displacement is None or _is_tied_to_space(specimen):
        return None
    forces, K = specimen.assemble(specimen.rest)
    motions = specimen.rigid_motions()
    if _ratio(forces * specimen.scales, _scaled(specimen, K)) > 1e-12:
        motions = motions[: specimen.space]  # forces at rest rightly turn with the element
    return _ratio(motions @ K.T * specimen.scales, _scaled(specimen, K))


def _objectivity(
    specimen: Specimen, deformed: Values, random: np.random.Generator
) -> tuple[float | None, bool]:
    """How much a finite turn changes the element, and whether a linearised turn does not."""
    name = specimen.displacement
    if name is None or specimen.space == 1 or _is_tied_to_space(specimen):
        return None, False
    spin = random.uniform(0.4, 0.9, 3 if specimen.space == 3 else 1)
    Q, X = specimen.turn(spin), specimen.model.positions(name)
    turned = deformed | {name: (X + deformed[name]) @ Q.T - X}
    turned |= {x: Q @ deformed[x] for x in specimen.finite_rotations}
    forces = specimen.assemble(deformed)[0]
    expected = forces.copy()
    for rows in (specimen.rows[x] for x in [name, *specimen.rotations]):
        if rows.shape[1] == len(Q):
            expected[rows[rows[:, 0] >= 0]] = forces[rows[rows[:, 0] >= 0]] @ Q.T

    def change(values: Values, wanted: np.ndarray) -> float:
        try:
            found = specimen.assemble(values)[0]
        except NotFiniteError:
            return np.inf
        return _ratio((found - wanted) * specimen.scales, forces * specimen.scales)

    linearised = specimen.moved(deformed, spin @ specimen.rigid_motions()[specimen.space :])
    return change(turned, expected), change(linearised, forces) < 1e-8


def _tangent_error(
    specimen: Specimen, deformed: Values, strain: float, random: np.random.Generator
) -> float:
    """The worst of a few directions, each at the step that suits central differences best."""
    K, scales, worst = specimen.assemble(deformed)[1], specimen.scales, 0.0
    for direction in random.standard_normal((3, specimen.size)) * scales * strain:
        errors = []
        for h in (1e-3, 1e-4, 1e-5, 1e-6):
            ahead, behind = (specimen.moved(deformed, s * direction) for s in (h, -h))
            slope = (specimen.assemble(ahead)[0] - specimen.assemble(behind)[0]) / (2 * h)
            errors.append(_ratio((slope - K @ direction) * scales, _scaled(specimen, K) * strain))
        worst = max(worst, min(errors))
    return worst


def _load_cycle(specimen: Specimen, pattern: np.ndarray) -> tuple[float, float, bool]:
    """Out along the pattern, as far the other way, and back, in one unit of time."""
    model, count = specimen.model, 4 * _CYCLE_STEPS
    levels = np.interp(np.arange(count + 1) / _CYCLE_STEPS, [0, 1, 3, 4], [0, 1, -1, 0])
    state, forces, energies = None, [], []
    for level in levels:
        state = specimen.state(specimen.moved(specimen.rest, level * pattern), state, 1 / count)
        forces.append(model.assemble(state)[0] @ pattern)
        energies.append(state.energy)
    works = np.diff(levels) * (np.array(forces[1:]) + forces[:-1]) / 2
    dissipated = works - np.diff(energies)
    # A step's work is known no better than the forces at its two ends agree, and they also
    # agree where the force turns within the step.
    doubt = np.abs(np.diff(levels) * np.diff(forces)) / 2
    doubt += 0.05 * doubt.max() + 1e-9 * np.abs(works).max()
    return float(works.sum()), float(dissipated.sum()), bool((dissipated >= -doubt).all())
