"""Tests that hold at a point but not around it, settled before a derivative is taken.

``maximum`` and ``abs`` break their ties from one side of the point, so that kinks which cancel do,
and ``x == 0`` fails where ``x`` moves, so that a shortcut for one point hides no derivative.
"""

from collections.abc import Callable, Sequence

from fado.graph.nodes import TIES, Node
from fado.graph.operation import Tangent
from fado.graph.walk import ordered, substitute


def settle_ties(
    ys: list[Node], seeds: dict[Node, Tangent], push: Callable[..., Sequence[Tangent]]
) -> list[Node]:
    """``ys``, with each tie decided by the slope along one mixture of the seeds' directions."""
    if not ys or not ys[0].graph.has_ties:
        return ys
    g, weights = ys[0].graph, dict[object, float]()
    mixture = {
        x: {
            0: g.node(
                sum(t * weights.setdefault(d, (2 + len(weights)) ** -0.37) for d, t in ts.items())
            )
        }
        for x, ts in seeds.items()
    }
    ties = [node for node in ordered(ys, stop=seeds) if node.op in TIES]
    # A tie of slopes is settled in its turn, by the next derivative.
    slopes = push([tie.args[0] - tie.args[1] for tie in ties], mixture)
    settled: dict[Node, Node] = {}
    for tie, slope in zip(ties, slopes):
        if slope:
            settled[tie] = tie & (g.apply(tie.op, slope[0], g.zero) | ~g.equal(*tie.args))
    return substitute(ys, settled) if settled else ys
