"""Formulas as one flat list of steps, which runs on numbers and on any mode's values."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fado.core.errors import UndefinedDerivativeError
from fado.core.value import operand
from fado.formulas.language import FormulaError
from fado.leibnitz import derivatives


class Step(NamedTuple):
    function: Callable[..., Any]
    args: tuple[Any, ...]  # an int is the place of a variable or a step; a float is a constant
    form: str  # how it is written, with {} for each argument
    formula: str

    def written(self, names: Sequence[Any]) -> str:
        """The step, with `names[place]` for its arguments."""
        args = (names[x] if type(x) is int else x for x in self.args)
        texts = [x if isinstance(x, str) else number(x) for x in args]
        if "(" not in self.form:
            texts = [f"({text})" if text.startswith("-") else text for text in texts]
        return self.form.format(*texts)

    def value(self, values: Sequence[Any]) -> np.float64:
        """The result on plain numbers, which must be finite. NumPy's warnings must be off."""
        args = [values[x] if type(x) is int else x for x in self.args]
        out = np.float64(self.function(*args))
        if not math.isfinite(out):
            why = "is outside the function's domain"
            if math.isinf(out):
                why = "is infinite, or beyond the range of floats"
            raise FormulaError(f"{self.written(values)} {why}, in {quoted(self.formula)}")
        return out


def number(x: float) -> str:
    return repr(float(x)).removesuffix(".0")


def quoted(text: str) -> str:
    return repr(text if len(text) <= 70 else f"{text[:40]} ... {text[-20:]}")


class Program:
    """Places count the variables, then the steps. `outputs` are like a step's arguments."""

    def __init__(self, names: list[str], steps: list[Step], outputs: list[Any]) -> None:
        self.names, self.steps, self.outputs = names, steps, outputs
        last_use = {i: k for k, step in enumerate(steps) for i in step.args if type(i) is int}
        last_use |= {i: -1 for i in outputs if type(i) is int}
        self._spent = [
            [i for i in step.args if type(i) is int and last_use[i] == k]
            for k, step in enumerate(steps)
        ]

    def run(self, x: Any) -> tuple[Any, ...]:
        """The formulas' values, one by one. The plain numbers of a list stay constants."""
        values: list[Any] = [*map(operand, x)]
        if len(values) != len(self.names) or any(value.shape for value in values):
            raise ValueError(f"expected one number for each of {self.names}")
        for (function, args, _, _), spent in zip(self.steps, self._spent):
            values.append(function(*[values[i] if type(i) is int else i for i in args]))
            for place in spent:  # each may carry thousands of tangents
                values[place] = None
        return tuple(self.results(values))

    def results(self, values: Sequence[Any]) -> list[Any]:
        return [values[i] if type(i) is int else i for i in self.outputs]

    def __call__(self, x: Any) -> Any:
        return np.stack(self.run(x))

    def checked(self, x: np.ndarray) -> list[Any]:
        """The number at each place, or an error at the first step that has no finite one."""
        values = list(x)
        with np.errstate(all="ignore"):
            for step in self.steps:
                values.append(step.value(values))
        return values

    def finite(
        self, x: np.ndarray, derivative: Callable[[], Any], order: int = 1, varying: Any = None
    ) -> Any:
        """The result of `derivative`, or an error that names the step that spoils it.

        `varying` has the places of the variables that it is taken in, if not all.
        """
        try:
            with np.errstate(all="ignore"):
                result = derivative()
            if np.isfinite(result).all():
                return result
        except UndefinedDerivativeError:
            pass
        values, moving = self.checked(x), set(range(len(x)) if varying is None else varying)
        what = "derivative" if order == 1 else f"derivative of order {order}"
        for place, step in enumerate(self.steps, len(x)):
            if places := [i for i in step.args if type(i) is int and i in moving]:
                moving.add(place)
                if _is_singular(step, values, places, order):
                    raise FormulaError(
                        f"{step.written(values)} has no finite {what}, in {quoted(step.formula)}"
                    )
        raise FormulaError(f"the {what} is beyond the range of floats at this point")


def _is_singular(step: Step, values: list[Any], places: list[int], order: int) -> bool:
    def along(t: Any) -> Any:
        moved = {place: values[place] + t / (k + 1) for k, place in enumerate(places)}
        return step.function(*[moved.get(i, values[i]) if type(i) is int else i for i in step.args])

    try:
        return not np.isfinite(derivatives(along, 0.0, order)).all()
    except UndefinedDerivativeError:
        return True
