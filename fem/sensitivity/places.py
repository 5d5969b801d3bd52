"""Where a point lies in its cell, when the point or the mesh is a `fado` value."""

from typing import Any

import numpy as np

import fado
from fem.assembly.block import Block
from fem.basis import Basis
from fem.terms.local import key
from fem.tracking import alive, anchored, either


def moving_rule(block: Block, points: Any) -> dict[str, Any]:
    """The reads that follow the reference coordinates, in a block with a point in each element."""
    local, mesh = block.local, block.mesh
    if alive(points) is None and alive(mesh.tracked_points) is None:
        return {}
    assert local.cell is not None
    basis, found = local.cell.basis, local.rule[0]
    nodes = either(mesh.tracked_points, mesh.points)[block.topology.cells]
    tangents = np.einsum(
        "ead,eai->edi", basis.tabulate(found)[1], mesh.points[block.topology.cells]
    )
    inverses = np.linalg.pinv(tangents)

    def miss(xi: Any) -> Any:
        shapes = _jets(basis, xi, 0)[..., 0]
        return np.einsum("eid,ei->ed", inverses, np.einsum("ea,eai->ei", shapes, nodes) - points)

    xi = fado.root(miss, found, solve=lambda _, xi: xi, linear_solve=lambda b, _: b)
    reads = {"rule xi": xi}
    for name, use in local.uses.items():
        jets = _jets(use.field.basis(local.cell), xi, use.order)
        reads[key(name, "jets")] = anchored(jets, local.rule_data[key(name, "jets")])
    return reads


def _jets(basis: Basis, xi: Any, order: int) -> Any:
    """`shape_jets` for a `fado` value."""

    def evaluate(at: Any) -> Any:
        return basis.evaluate([at[:, axis] for axis in range(at.shape[1])])

    size = (len(xi), len(basis.nodes))
    values, slopes = evaluate(xi)
    parts = [np.reshape(values, (*size, 1)), np.broadcast_to(slopes, (*size, xi.shape[1]))]
    for direction in np.eye(xi.shape[1]) if order == 2 else ():
        moved, step = fado.stir(0.0)
        parts.append(fado.tg(evaluate(xi + moved * direction)[1] + 0 * moved, step) + 0 * parts[1])
    return np.concatenate(parts if order else parts[:1], axis=2)
