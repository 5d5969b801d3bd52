"""`Function`: the part of a graph between some sources and some targets."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fado.core.value import operand
from fado.function.nodes import Node, Plan, current
from fado.function.sweeps import Shape, Tape, identity, push_tangents
from fado.function.variables import Variable
from fado.transforms.trees import result

Variables = Variable | Iterable[Variable]


def _listed(given: Any, role: str) -> tuple[Variable, ...]:
    items = given if isinstance(given, Iterable) and type(given) is not Variable else [given]
    variables = tuple(items)
    for x in variables:
        if type(x) is not Variable:
            raise TypeError(f"{role} must be variables made by var, not {type(x).__name__}")
    return variables


class Function:
    """`Function(targets)`, or `Function(sources, targets)`. Each is a variable or a list of them.

    Literals are sources whether listed or not. A listed source counts as a literal even if it
    holds an expression, and is ignored if no target depends on it.
    """

    def __init__(
        self, *both: Variables, sources: Variables = (), targets: Variables | None = None
    ) -> None:
        given = both if targets is None else (*both, targets)
        if len(given) not in (1, 2):
            raise TypeError("expected Function(targets) or Function(sources=..., targets=...)")
        self._sources = _listed(given[0] if len(given) == 2 else sources, "sources")
        self._targets = _listed(given[-1], "targets")
        self._single = type(given[-1]) is Variable
        if not self._targets:
            raise ValueError("a Function needs at least one target")
        self._plan: Plan | None = None
        self._reached: list[Node] = []  # so that a variable that drops out keeps no old derivative

    @property
    def sources(self) -> tuple[Variable, ...]:
        """The sources that were listed."""
        return self._sources

    @property
    def targets(self) -> tuple[Variable, ...]:
        return self._targets

    @property
    def compiled(self) -> bool:
        """Whether the order of evaluation is known for the expressions as they are now."""
        return self._plan is not None and self._plan.is_current()

    def compile(self) -> None:
        """Find the order of evaluation. Every other method does so itself when it must."""
        self._plan = Plan(self._targets, set(self._sources))

    def _planned(self) -> Plan:
        if not self.compiled:
            self.compile()
        assert self._plan is not None
        return self._plan

    def evaluate(self) -> None:
        """Bring the targets, and all variables on the way, up to date with the sources."""
        self._planned().evaluate()

    def __call__(self, *values: Any) -> Any:
        """The targets' values for values of the listed sources, leaving every variable as it is.

        This is an ordinary function, so `fado.grad`, `fado.hessian` and `fado.Taylor` take it.
        """
        if len(values) != len(self._sources):
            raise TypeError(
                f"this Function lists {len(self._sources)} sources, but got {len(values)} values"
            )
        # Keeping a new plan would be a side effect, which `jit` refuses.
        plan = self._planned() if self.compiled else Plan(self._targets, set(self._sources))
        given: dict[Node, Any] = dict(zip(self._sources, map(operand, values)))
        inputs = [given.get(x, held) for x, held in zip(plan.sources, plan.start(given))]
        results = plan.replay(inputs, lambda node, out: out)
        outputs = tuple(result(results[y]) for y in self._targets)
        return outputs[0] if self._single else outputs

    def push_tangent_at(self, source: Variable) -> None:
        """Forward mode: `d(v)` becomes dv/dsource, of shape `v.shape + source.shape`."""
        sources: list[Node] = [*self._planned().sources, *self._sources]
        if not any(x is source for x in sources):
            raise ValueError(
                "push_tangent_at needs a source of this Function; to start from a variable that "
                "holds an expression, list it in sources="
            )
        _seed_only(source, sources)
        self._push({source: source._seed}, source.shape)

    def push_tangent(self) -> None:
        """Forward mode from the seeds of `set_derivative`; a source without one is constant.

        A seed has its source's shape, and perhaps further axes, which every `d(v)` then ends in.
        """
        sources = [*self._planned().sources, *self._sources]
        self._push(*_seeds(sources, "source", leading=False))

    def pull_gradient_at(self, target: Variable) -> None:
        """Reverse mode: `d(v)` becomes dtarget/dv, of shape `target.shape + v.shape`."""
        plan = self._planned()
        if not any(x is target for x in (*self._targets, *plan.steps)):
            raise ValueError("pull_gradient_at needs a variable that this Function computes")
        tape = Tape(plan)
        _seed_only(target, self._targets)
        self._pull(tape, {target: target._seed}, target.shape)

    def pull_gradient(self) -> None:
        """Reverse mode from the seeds of `set_derivative`; a target without one has no weight.

        A seed has its target's shape, perhaps after further axes, which every `d(v)` begins with.
        """
        tape = Tape(self._planned())
        self._pull(tape, *_seeds(self._targets, "target", leading=True))

    def _push(self, seeds: dict[Node, Any], extra: Shape) -> None:
        tangents = push_tangents(self._planned(), seeds, extra)
        for x in self._sources:
            if x not in tangents:
                tangents[x] = seeds[x] if x in seeds else np.zeros(x.shape + extra)[()]
        self._store(dict.fromkeys(self._reached) | tangents, seeds)

    def _pull(self, tape: Tape, seeds: dict[Node, Any], extra: Shape) -> None:
        cotangents = tape.pull(seeds, extra)
        for x in (*self._sources, *self._reached):
            if x not in cotangents:
                cotangents[x] = np.zeros(extra + np.shape(x._value))[()]
        self._store(cotangents, seeds)

    def _store(self, derivatives: dict[Node, Any], seeds: dict[Node, Any]) -> None:
        for node, derivative in derivatives.items():
            node._derivative, node._seed = derivative, seeds.get(node)
        assert self._plan is not None
        self._reached = [x for x in (*self._plan.sources, *self._plan.steps) if x._holds]


def _seed_only(chosen: Variable, others: Iterable[Node]) -> None:
    seed = identity(np.shape(current(chosen)))
    for x in others:
        x._seed = None
    chosen._seed = seed


def _seeds(variables: Iterable[Node], role: str, leading: bool) -> tuple[dict[Node, Any], Shape]:
    """The seeds, and the axes that they have beyond their variables' own."""
    seeds = {x: x._seed for x in variables if x._seed is not None}
    if not seeds:
        raise ValueError(f"no {role} has a seed; give one with set_derivative")
    extras = set()
    for x, seed in seeds.items():
        shape = np.shape(current(x))
        more = max(seed.ndim - len(shape), 0)
        extra = seed.shape[:more] if leading else seed.shape[len(shape) :]
        if seed.shape != (extra + shape if leading else shape + extra):
            raise ValueError(
                f"a {role} of shape {shape} has a seed of shape {seed.shape}, which must "
                f"{'end' if leading else 'begin'} with the {role}'s"
            )
        extras.add(extra)
    if len(extras) > 1:
        raise ValueError(f"the {role}s' seeds disagree in their further axes: {sorted(extras)}")
    return seeds, extras.pop()
