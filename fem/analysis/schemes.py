"""Implicit formulas in time, in plain arithmetic on vectors of all unknowns.

Each step balances the forces at its end. A scheme says what the rates and the inertia are there,
from the step `d` of the unknowns and from its `Memory` of earlier steps.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

Memory = Mapping[str, Any]

_STEEPEST_GROWTH = 2.0  # of the step; BDF2 is unstable if steps keep growing by 1 + √2


class Rule(NamedTuple):
    """The rates are `velocity + rate * d`, and the momenta change at `force + gain * momentum`."""

    velocity: Any = 0.0
    rate: float = 0.0
    force: Any = 0.0
    gain: float = 0.0


class Scheme(Protocol):
    def rule(self, memory: Memory, h: float) -> Rule: ...
    def remember(self, memory: Memory, h: float, d: Any, momentum: Any) -> Memory: ...


class Euler:
    """Backward Euler: first order, and never overshoots."""

    def rule(self, memory: Memory, h: float) -> Rule:
        return Rule(0.0, 1 / h, -memory.get("momentum", 0.0) / h, 1 / h)

    def remember(self, memory: Memory, h: float, d: Any, momentum: Any) -> Memory:
        return {"velocity": d / h, "momentum": momentum}


class BDF2:
    """Backward differences of second order, on uneven steps, for models without mass.

    It starts with two steps of backward Euler, as the first may hold a jump.
    """

    def rule(self, memory: Memory, h: float) -> Rule:
        if "d" not in memory or (ratio := h / float(memory["h"])) > _STEEPEST_GROWTH * (1 + 1e-9):
            return Rule(0.0, 1 / h)
        return Rule(-(ratio**2) / (1 + ratio) / h * memory["d"], (1 + 2 * ratio) / (1 + ratio) / h)

    def remember(self, memory: Memory, h: float, d: Any, momentum: Any) -> Memory:
        return {"h": h, "d": d} if memory else {"h": h}


class GeneralisedAlpha:
    """Chung and Hulbert's method, as Arnold and Brüls arrange it, applied to the momenta.

    `acceleration` and `thrust` are their auxiliary acceleration and its counterpart for the
    momenta, whose true rate is `force`.
    """

    def __init__(self, spectral_radius: float) -> None:
        self._m = (2 * spectral_radius - 1) / (spectral_radius + 1)
        self._f = spectral_radius / (spectral_radius + 1)
        self._gamma = 0.5 + self._f - self._m
        self._beta = (self._gamma + 0.5) ** 2 / 4

    def rule(self, memory: Memory, h: float) -> Rule:
        m, f, ratio = self._m, self._f, self._gamma / self._beta
        velocity = (1 - ratio) * memory["velocity"] + h * (1 - ratio / 2) * memory["acceleration"]
        force = (1 - m) * self._thrust(memory, h, 0.0) + m * memory["thrust"] - f * memory["force"]
        return Rule(velocity, ratio / h, force / (1 - f), (1 - m) / (1 - f) / (h * self._gamma))

    def _thrust(self, memory: Memory, h: float, momentum: Any) -> Any:
        change = (momentum - memory["momentum"]) / h
        return (change - (1 - self._gamma) * memory["thrust"]) / self._gamma

    def remember(self, memory: Memory, h: float, d: Any, momentum: Any) -> Memory:
        rule, beta = self.rule(memory, h), self._beta
        curve = (d - h * memory["velocity"]) / h**2
        return {
            "velocity": rule.velocity + rule.rate * d,
            "acceleration": (curve - (0.5 - beta) * memory["acceleration"]) / beta,
            "momentum": momentum,
            "thrust": self._thrust(memory, h, momentum),
            "force": rule.force + rule.gain * momentum,
        }


def at_start(
    before: Memory, last: Memory, count: int, h: float, has_mass: Any
) -> tuple[Memory, Any]:
    """`GeneralisedAlpha`'s first memory, from the last two of `count` tiny steps of `Euler`, and
    the step back from there to the start. Both are exact under a constant acceleration.

    Unlike a solve with the mass matrix, this also serves unknowns without mass, multipliers, and
    supports whose position or speed jumps: two steps absorb a jump.
    """
    acceleration = has_mass * (last["velocity"] - before["velocity"]) / h
    force = (last["momentum"] - before["momentum"]) / h
    memory = {
        "velocity": last["velocity"] - count * h * acceleration,
        "acceleration": acceleration,
        "momentum": last["momentum"] - count * h * force,
        "thrust": force,
        "force": force,
    }
    return memory, count * h * ((count - 1) / 2 * h * acceleration - last["velocity"])
