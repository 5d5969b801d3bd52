"""`AD`, `ForwardAD` and `ReverseAD`: formulas, with their values and derivatives at a point."""

import contextlib
import copy
import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from fado.formulas.language import FormulaError
from fado.formulas.parsing import parse
from fado.formulas.passes import costs
from fado.formulas.traces import Trace
from fado.leibnitz import Taylor, derive
from fado.transforms.gradients import hessian, jacobian

_MODES = {"forward": "forward", "f": "forward", "reverse": "reverse", "r": "reverse"}


def _mode(mode: Any) -> str:
    if not isinstance(mode, str) or mode.lower() not in _MODES:
        raise ValueError(f'mode must be "forward", "f", "reverse", "r" or None, not {mode!r}')
    return _MODES[mode.lower()]


def _finite(name: str, value: Any) -> float:
    if type(value) is np.ndarray and not value.shape:
        value = value[()]
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a real number, not {type(value).__name__}")
    with contextlib.suppress(OverflowError):
        if math.isfinite(value):
            return float(value)
    raise FormulaError(f"{name} must be finite, and within the range of floats")


class AD:
    """The values, `func_evals`, and the Jacobian, `Dpf`, of one formula or a list of them.

    `var_dict` gives each variable's value, in the order of the Jacobian's columns. Without a
    `mode`, it is forward unless the variables outnumber the formulas. Calling it prints a report.
    """

    def __init__(
        self, var_dict: Mapping[str, Any], func_list: str | Iterable[str], mode: str | None = None
    ) -> None:
        if not isinstance(var_dict, Mapping):
            raise TypeError(f"var_dict must be a dict of values, not {type(var_dict).__name__}")
        if not isinstance(func_list, Iterable):
            raise TypeError(f"func_list must be text or a list, not {type(func_list).__name__}")
        self.func_list = [func_list] if isinstance(func_list, str) else list(func_list)
        if not var_dict or not self.func_list:
            raise ValueError("give at least one variable and one formula")
        self._by_counts = mode is None
        self.mode = costs(len(var_dict), len(self.func_list)).mode if mode is None else _mode(mode)
        self.function = parse(self.func_list, list(var_dict))
        self._move(var_dict)

    def _move(self, var_dict: Mapping[str, Any]) -> None:
        self.var_dict = dict(var_dict)
        x = self._x = np.array([_finite(*item) for item in self.var_dict.items()])
        program = self.function
        self.func_evals = [float(y) for y in program.results(program.checked(x))]
        # Kept apart, the results let each reverse sweep skip the other formulas' steps.
        rows = lambda: np.array(jacobian(program.run, self.mode)(x))
        self.Dpf = program.finite(x, rows) + 0.0  # never -0.0

    def at(self, /, **values: float) -> Self:
        """The same formulas with other values of some variables, without parsing them again."""
        if unknown := values.keys() - set(self.function.names):
            raise FormulaError(f"{min(unknown)!r} is none of the variables {self.function.names}")
        moved = copy.copy(self)
        moved._move(dict(zip(self.function.names, self._x.tolist())) | values)
        return moved

    @property
    def res(self) -> "AD":
        """The same as a `ForwardAD` or a `ReverseAD`."""
        chosen = copy.copy(self)
        chosen.__class__ = ForwardAD if self.mode == "forward" else ReverseAD
        return chosen

    def derivative(self, order: int = 1) -> np.ndarray:
        """All partials of this order: an axis for the formulas, then `order` for the variables.

        Beyond order 63, which is NumPy's limit, use `taylor`.
        """
        program, x = self.function, self._x
        if order == 2 and len(self.func_list) < len(x):
            return program.finite(x, lambda: hessian(program)(x), order) + 0.0
        if isinstance(order, int) and order > 63:
            raise ValueError("an array cannot have that many axes; use taylor(order)")
        return np.moveaxis(program.finite(x, lambda: derive(order, program, x), order), -1, 0) + 0.0

    def hessian(self) -> np.ndarray:
        """The second derivatives: one matrix for each formula."""
        return self.derivative(2)

    def taylor(self, order: int, direction: Any = None) -> np.ndarray:
        """Each formula's coefficients of t^0 to t^order, at the point plus t times `direction`.

        That is a list of numbers, a dict of those that are not zero, or a variable's name.
        """
        program, x = self.function, self._x
        if direction is None and len(x) > 1:
            raise ValueError(f"give a direction, or the name of one of {program.names}")
        step = self._weights([1.0] if direction is None else direction, program.names)
        along = lambda t: program([xi + t * v if v else xi for xi, v in zip(x, step)])
        expand = lambda: Taylor(along, 0.0, order).coefficients
        return program.finite(x, expand, order, np.flatnonzero(step)).T + 0.0

    @staticmethod
    def _weights(given: Any, names: list[str]) -> np.ndarray:
        given = {given: 1.0} if isinstance(given, str) else given
        if isinstance(given, Mapping):
            if unknown := [name for name in given if name not in names]:
                raise FormulaError(f"{unknown[0]!r} is none of {names}")
            given = [given.get(name, 0.0) for name in names]
        if np.shape(given) != (len(names),):
            raise ValueError(f"expected a number for each of {names}, not {given!r}")
        return np.array([_finite(f"the weight of {name}", x) for name, x in zip(names, given)])

    def trace(self, mode: str | None = None, seed: Any = None) -> Trace:
        """Each step's value, with its tangents or its adjoints. It prints as a table.

        A `seed` gives one pass alone: along a direction, or from weights on f1, f2, ...
        """
        mode = self.mode if mode is None else _mode(mode)
        outputs = [f"f{i + 1}" for i in range(len(self.func_list))]
        if seed is not None:
            seed = self._weights(seed, self.function.names if mode == "forward" else outputs)
        return Trace(self.function, self._x, mode, seed)

    def dot(self, mode: str | None = None, seed: Any = None) -> str:
        """The trace as a graph, in Graphviz's language."""
        return self.trace(mode, seed).dot()

    def __str__(self) -> str:
        title = f"{self.mode.capitalize()} AD"
        if self._by_counts:
            relation = "outnumber" if self.mode == "reverse" else "do not outnumber"
            title += f" ({self.mode} mode, since the variables {relation} the functions)"
        return (
            f"{title}\nVariables: {self.var_dict}\nFunctions: {self.func_list}\n"
            f"Values: {self.func_evals}\nDerivatives:\n{self.Dpf}"
        )

    def __repr__(self) -> str:
        mode = f", mode={self.mode!r}" if type(self) is AD else ""
        return f"{type(self).__name__}({self.var_dict}, {self.func_list}{mode})"

    def __call__(self) -> None:
        print(self)


class ForwardAD(AD):
    """`AD` in forward mode."""

    def __init__(self, var_dict: Mapping[str, Any], func_list: str | Iterable[str]) -> None:
        super().__init__(var_dict, func_list, "forward")


class ReverseAD(AD):
    """`AD` in reverse mode."""

    def __init__(self, var_dict: Mapping[str, Any], func_list: str | Iterable[str]) -> None:
        super().__init__(var_dict, func_list, "reverse")
