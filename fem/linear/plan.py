"""Which method to use, how long to persist with it, and what to turn to then."""

import warnings
from collections.abc import Callable

from fem.linear import costs, direct
from fem.linear.errors import SingularMatrixError
from fem.linear.goal import Goal
from fem.linear.layout import Layout
from fem.linear.method import Method
from fem.linear.system import EPSILON, System

NAMES = ("auto", "direct", "multigrid", "jacobi", "superlu", "pardiso")
_FALLBACK = {
    "multigrid": "direct",
    "jacobi": "direct",
    "direct": "perturbed",
    "perturbed": "superlu",
}
_TYPICAL_CYCLES = 30  # what set-up and a solve with multigrid usually come to
_MOST_ITERATIONS = {"multigrid": 2000, "jacobi": 50_000}
_REFINEMENTS = 30
_MOST_FOR_SUPERLU = 1e10  # flops; it is slow, and deaf to Ctrl-C
_PERTURBED_FLOOR = 1e-8


class Plan:
    """The choices for one pattern. Its methods live on, so they keep their symbolic work."""

    def __init__(self, choice: str | Callable, layout: Layout):
        self._choice, self._layout = choice, layout
        self._methods: dict[str, Method] = {}
        self._stage = ""
        self._stalls = 0
        self._spent = 0  # iterations on the present matrix

    def restart(self) -> None:
        """A new matrix gets a fresh chance, unless iteration keeps stalling."""
        if self._stage == "multigrid":
            self._stalls = 0
        self._stage, self._spent = "", 0

    def method(self, system: System) -> Method:
        if not self._stage:
            self._stage = self._first_stage(system)
        elif self._stage == "multigrid" and self._choice == "auto":
            fits = 32 * system.pattern.forecast.entries < costs.memory()
            if fits and self._spent > self._break_even(system):  # many loads on one matrix
                self._stage = "direct"
        return self.named(self._stage, system)

    def budget(self, system: System) -> float:
        """The iterations that the present method may take for one solve."""
        most = _MOST_ITERATIONS.get(self._stage, _REFINEMENTS)
        if self._stage == "multigrid" and self._choice == "auto" and self._fits(system):
            return min(most, max(2 * _TYPICAL_CYCLES, self._break_even(system)))
        return most

    def spend(self, iterations: int, method: Method) -> None:
        self._spent += 0 if method.exact else iterations

    def give_up(self, system: System, goal: Goal) -> None:
        """Moves on to a more careful method, or raises if there is none."""
        endless = self._stage == "perturbed" and system.pattern.forecast.flops > _MOST_FOR_SUPERLU
        if self._stage not in _FALLBACK or endless:
            name = self.named(self._stage, system).name
            raise SingularMatrixError(
                f"the {name} solver left a residual {goal.excess:.1e} times too large: "
                "the matrix may be singular"
            )
        if self._stage in _MOST_ITERATIONS:
            self._stalls += 1
            del self._methods[self._stage]
            if self._stage == self._choice and self._stalls == 1:
                message = f'the "{self._stage}" solver did not converge, so a direct one takes over'
                warnings.warn(message, RuntimeWarning, stacklevel=2)
        self._stage = _FALLBACK[self._stage]

    def _first_stage(self, system: System) -> str:
        if callable(self._choice):
            return "custom"
        if self._stalls > 1 or (self._stalls and self._choice == "auto" and self._is_close(system)):
            return "direct"
        if self._choice != "auto":
            return self._choice
        if len(system.pattern.free) <= direct.SMALL or len(system.multipliers):
            return "direct"
        if not self._fits(system):
            return "multigrid"
        # Bending makes beams and shells hard for multigrid, and they are thin enough to factorise.
        bends = self._layout.dim < system.pattern.points.shape[1] or self._layout.dim == 1
        needed = _TYPICAL_CYCLES * (20 if bends else 1)
        quick = system.pattern.forecast.seconds < costs.NEGLIGIBLE
        return "direct" if quick or self._break_even(system) < needed else "multigrid"

    def _is_close(self, system: System) -> bool:
        return self._break_even(system) < 10 * _TYPICAL_CYCLES

    def _break_even(self, system: System) -> float:
        """The cost of ordering and factorising, in iterations of multigrid."""
        pattern, sides = system.pattern, 1 if system.symmetric else 2
        seconds = sides * pattern.forecast.seconds + costs.ordering(len(pattern.points))
        return seconds / costs.cycle(len(system.values))

    def _fits(self, system: System) -> bool:
        return (12 if system.symmetric else 24) * system.pattern.forecast.entries < costs.memory()

    def named(self, stage: str, system: System) -> Method:
        if stage not in self._methods:
            self._methods[stage] = self._create(stage, system)
        return self._methods[stage]

    def prefer_direct(self) -> None:
        """Factors are needed anyway, so solves may as well use them."""
        if self._choice == "auto" and self._stage in ("", "multigrid"):
            self._stage = "direct"

    def _create(self, stage: str, system: System) -> Method:
        if stage == "direct":
            return direct.factors_for(system)
        if stage in ("supernodal", "perturbed"):
            from fem.linear.supernodal import Supernodal

            return Supernodal(system, _PERTURBED_FLOOR if stage == "perturbed" else EPSILON)
        if stage in _MOST_ITERATIONS:
            from fem.linear.multigrid import Jacobi, Multigrid

            return Jacobi() if stage == "jacobi" else Multigrid(self._layout)
        from fem.linear.external import Custom, Pardiso, SuperLU

        if callable(self._choice):
            return Custom(self._choice)
        return SuperLU() if stage == "superlu" else Pardiso()
