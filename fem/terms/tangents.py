"""Forces and tangents of a traced term, as graphs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fado.graph import Node, gradient, inputs_of, jacobian, size, substitute
from fem.errors import TermError
from fem.kernel import Derivatives
from fem.terms.local import INTERNAL, Local, key
from fem.terms.point import Variables

_LARGEST_CHECKED_FOR_LINEARITY = 2_000


def flat(values: Any) -> list[Any]:
    """The entries of an array, a scalar, or a list of those."""
    parts = values if isinstance(values, list) else [values]
    return [x for part in parts for x in np.asarray(part, object).flat]


@dataclass(frozen=True, eq=False)
class Traced:
    """A term's energy and new history, in the `variables` and the `held` new history.

    Each variable is an input that stands for one of `expressions`, in the `raw` reads.
    """

    local: Local
    raw: dict[str, Any]
    expressions: Variables
    variables: Variables
    held: dict[str, Any]
    history: dict[str, list[Node]]
    energy: Node
    weight: Node

    @cached_property
    def _meanings(self) -> dict[Node, Any]:
        return {
            x: meaning
            for name, parts in self.variables.items()
            if parts is not self.expressions[name]
            for x, meaning in zip(flat(parts), flat(self.expressions[name]))
        }

    def in_reads(self, nodes: list[Node]) -> list[Node]:
        return substitute(nodes, self._meanings) if self._meanings else nodes

    @cached_property
    def updates(self) -> dict[Node, Any]:
        return dict(zip(flat(list(self.held.values())), flat(list(self.history.values()))))

    @cached_property
    def zero_tests(self) -> dict[Node, Any]:
        return dict.fromkeys(self._seeds("test")[0], 0.0)

    @property
    def roots(self) -> list[Node]:
        nodes = [self.energy, self.weight, *self.updates.values(), *self._meanings.values()]
        return [self.energy.graph.node(x) for x in nodes]

    @property
    def inputs(self) -> list[Node]:
        tests = flat([inputs for name, inputs in self.raw.items() if name.startswith("test ")])
        return [*self._meanings, *self.updates, *tests]

    def recipe(self, loops: bool) -> str:
        local = self.local
        uses = [(use.variants, use.order, use.field.additive) for use in local.uses.values()]
        return repr((local.definition.kind, local.varied, uses, loops))

    def _coordinates(self, name: str, variant: str) -> list[Node]:
        """The inputs that a field is differentiated in. Nodal ones go component by component."""
        parts = self.variables[key(name, variant)]
        return flat(parts[0].T if parts is self.expressions[key(name, variant)] else parts)

    @cached_property
    def _spans(self) -> dict[str, range]:
        """Where each field's coordinates stand among all, with the internal unknowns last."""
        spans, start = {}, 0
        for name, use in self.local.unknown_uses.items():
            count = len(self._coordinates(name, use.variants[0]))
            count = count if use.field.additive else len(use.columns) * use.field.unknowns
            spans[name], start = range(start, start + count), start + count
        return spans | {INTERNAL: range(start, start + self.local.internal_size)}

    def _seeds(self, variant: str) -> tuple[list[Node], np.ndarray]:
        """One variant's inputs, and how each moves with each coordinate."""
        inputs, blocks = [], []
        for name, span in self._spans.items():
            use = self.local.uses.get(name)
            if use is None:
                own = flat(self.raw.get(key(INTERNAL, variant), []))
            else:
                own = self._coordinates(name, variant) if variant in use.variants else []
            block = np.zeros((len(own), self._spans[INTERNAL].stop), object)
            if use is not None and own and not use.kind(variant).additive:
                values = self.raw[key(name, variant)]
                steps = self.energy.graph.inputs(len(span))
                moved = use.field.perturb(values, steps.reshape(-1, len(values)).T)
                block[:, span] = jacobian(flat(moved.T), steps)
            elif own:
                block[:, span] = np.eye(len(own))
            inputs += own
            blocks.append(block)
        return inputs, np.concatenate(blocks)

    @cached_property
    def _flux(self) -> list[Node]:
        """The forces on the coordinates: differentiated with the history held, then released."""
        inputs, seeds = self._seeds(self.local.varied)
        slopes = np.array([gradient(self.energy, inputs)], object)
        flux = [self.energy.graph.node(x) for x in _product(slopes, seeds)[0]]
        return substitute(flux, self.updates) if self.updates else flux

    @cached_property
    def _columns(self) -> tuple[list[Node], np.ndarray]:
        """The inputs that move with the unknowns, and how."""
        rates, rate_seeds = self._seeds("dot")
        rate_seeds = rate_seeds * self.raw["step rate"]
        if self.local.definition.kind == "kinetic":
            return rates, rate_seeds
        values, seeds = self._seeds("")
        return values + rates, np.concatenate([seeds, rate_seeds])

    def check(self) -> None:
        """A residual must be linear in its test functions, or part of it would be lost."""
        if self.zero_tests:
            (constant,) = substitute([self.energy], self.zero_tests)
            if constant.value != 0 or not inputs_of(self._flux).isdisjoint(self.zero_tests):
                raise TermError(
                    f"{self.local.definition.label} must be linear in the test functions: each"
                    " part of its sum needs exactly one factor such as test_u or grad_test_u"
                )

    @cached_property
    def is_linear(self) -> bool:
        """Whether the tangent is known to be the same in every state and at every time."""
        return self._tangent_is_free_of(self.raw["dt"], self.raw["step rate"])

    @cached_property
    def is_linear_at_fixed_step(self) -> bool:
        """The same, as long as the length of the step does not change."""
        return self._tangent_is_free_of()

    def _tangent_is_free_of(self, *further: Node) -> bool:
        if self.updates or size([self.energy]) > _LARGEST_CHECKED_FOR_LINEARITY:
            return False
        inputs, seeds = self._columns
        change = jacobian(self._flux, inputs, seeds=_product(seeds, self._direction[:, None]))
        old = self._seeds("old")[0]
        changing = [*inputs, *old, self.raw["t"], *further]
        return inputs_of(change.flat).isdisjoint(changing)

    @cached_property
    def _direction(self) -> np.ndarray:
        return self.energy.graph.inputs(len(self._flux))

    @cached_property
    def is_hessian(self) -> bool:
        """Whether the tangent is a second derivative, up to the skew terms of rotations."""
        local = self.local
        if self.updates or local.varied == "test":
            return False
        moving = {v for use in local.unknown_uses.values() for v in use.variants} - {"old"}
        return local.definition.kind == "kinetic" or len(moving) == 1

    @property
    def is_symmetric(self) -> bool:
        turning = any(not use.field.additive for use in self.local.unknown_uses.values())
        return self.is_hessian and not (turning and self.local.varied == "")

    def derivatives(self, loops: bool, with_tangent: bool) -> Derivatives:
        flux, (inputs, seeds), pull = self._flux, self._columns, self._pull_back()
        weighted = pull * self.weight
        forces = _product(np.array([flux], object), weighted)[0]
        if not with_tangent:
            return Derivatives(self._finished(forces), None)
        if loops:
            column = jacobian(flux, inputs, seeds=_product(seeds, self._direction[:, None]))
            forces, column = self._finished(forces), self._finished(column)
            return Derivatives(forces, column, self.is_symmetric, list(self._direction))
        tangent = jacobian(flux, inputs, lower=self.is_symmetric, seeds=seeds)
        if self.is_hessian:
            tangent = np.where(self._mirrored(), tangent.T, tangent)
        tangent = _product(_product(tangent, pull).T, weighted).T
        if self.is_symmetric:
            tangent = np.where(np.tri(len(tangent), dtype=bool), tangent.T, tangent)
        finished = self._finished(np.concatenate([forces[None], tangent]))
        return Derivatives(finished[0], finished[1:], self.is_symmetric)

    def _mirrored(self) -> np.ndarray:
        """The entries of a Hessian that equal their mirror image below the diagonal."""
        owners = np.arange(len(self._flux))
        for name, use in self.local.unknown_uses.items():
            if not use.kind(self.local.varied).additive:
                span = self._spans[name]
                owners[span] = span.start + np.arange(len(span)) % len(use.columns)
        return ~np.tri(len(owners), dtype=bool) & (owners[:, None] != owners)

    def _pull_back(self) -> np.ndarray:
        """The derivative of the coordinates in the kernel's slots, in which they are linear."""
        blocks = []
        for name, span in self._spans.items():
            read = key(name, self.local.uses[name].variants[0]) if name != INTERNAL else None
            if read is None or self.variables[read] is self.expressions[read]:
                blocks.append(np.eye(len(span)))
            else:
                meanings = [self.energy.graph.node(x) for x in flat(self.expressions[read])]
                blocks.append(jacobian(meanings, flat(self.raw[read].T)))
        matrix = np.zeros((len(self._flux), sum(block.shape[1] for block in blocks)), object)
        start = 0
        for span, block in zip(self._spans.values(), blocks):
            matrix[span, start : start + block.shape[1]] = block
            start += block.shape[1]
        return matrix

    def _finished(self, entries: np.ndarray) -> np.ndarray:
        nodes = self.in_reads([self.energy.graph.node(x) for x in entries.flat])
        return np.array(nodes, object).reshape(entries.shape)


def _product(dense: np.ndarray, sparse: np.ndarray) -> np.ndarray:
    """A matrix product that skips the zeros on its right."""
    result = np.zeros((len(dense), sparse.shape[1]), object)
    for (i, j), factor in np.ndenumerate(sparse):
        if getattr(factor, "value", factor) != 0:
            result[:, j] += dense[:, i] * factor
    return result
