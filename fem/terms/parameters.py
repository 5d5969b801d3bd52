"""The values that are given to a term by name: one for all, per cell or per node."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from fado.core import holds_values
from fem.errors import TermError
from fem.tracking import NotDifferentiableError, alive, split

_MOST_INTEGERS = 10_000


@dataclass(frozen=True, eq=False)
class Parameter:
    """Numbers are kernel inputs. Anything else is `static`, and reaches the term as it is."""

    layout: Literal["uniform", "cell", "node", "static"]
    value: Any
    whole: Any = None
    """The value, if it was given as integers, which a term may need as counts or indices."""
    tracked: Any = None
    """The `fado` value of which `value` holds the numbers, if it was given as one."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one cell's or node's value."""
        return self.value.shape if self.layout == "uniform" else self.value.shape[1:]

    def take(self, rows: np.ndarray) -> "Parameter":
        """Some of the rows."""
        tracked = alive(self.tracked)
        chosen = None if tracked is None else tracked[rows]
        return Parameter(self.layout, self.value[rows], tracked=chosen)


def per_cell(values: Any) -> Parameter:
    """A parameter with one row for each cell of the mesh, or of the connectivity in `on=`."""
    values, tracked = split(values)
    return Parameter("cell", _rows(values, "per_cell"), tracked=tracked)


def per_node(values: Any) -> Parameter:
    """A parameter with one row for each node of the mesh. It arrives like a field."""
    values, tracked = split(values)
    return Parameter("node", _rows(values, "per_node"), tracked=tracked)


def parameter(name: str, value: Any, keep_derivatives: bool = False) -> Parameter:
    """A `fado` value is refused, unless the caller will pass on its `tracked`."""
    given = _parameter(name, value)
    if not keep_derivatives and alive(given.tracked) is not None:
        raise NotDifferentiableError(
            f"derivatives in {name!r} are not covered here; they are for the parameters that are"
            " passed to model.add or to an output"
        )
    return given


def _parameter(name: str, value: Any) -> Parameter:
    if isinstance(value, Parameter):
        _refuse_nan(value.value, f"the parameter {name!r}")
        return value
    if not _is_numeric(value):
        return Parameter("static", value)
    whole = _integers(value)
    value, tracked = split(value)
    return Parameter("uniform", numbers(value, f"the parameter {name!r}"), whole, tracked)


def numbers(values: Any, what: str) -> np.ndarray:
    """A private, read-only float64 copy, which holds no NaN. A derivative is refused."""
    if holds_values(values):
        values, tracked = split(values)
        if tracked is not None:
            raise NotDifferentiableError(f"derivatives in {what} are not covered")
    return _refuse_nan(_floats(values, what), what)


def _refuse_nan(array: np.ndarray, what: str) -> np.ndarray:
    if np.isnan(array).any():
        place = f" at index {np.argwhere(np.isnan(array))[0].tolist()}" if array.ndim else ""
        raise TermError(f"{what} is NaN{place}")
    return array


def _floats(values: Any, what: str) -> np.ndarray:
    try:
        array = np.array(values, order="C")
    except ValueError as error:
        raise TermError(f"{what} is ragged: its rows must have one shape") from error
    if array.dtype.kind not in "biuf":
        raise TermError(f"{what} must be real numbers, not {array.dtype}")
    array = array.astype(float, copy=False)
    array.flags.writeable = False
    return array


def _rows(values: Any, what: str) -> np.ndarray:
    array = _floats(values, f"the array given to {what}")
    if array.ndim == 0:
        raise TermError(f"{what} takes an array of rows; pass a single value without it")
    return array


def with_integers(parameters: Mapping[str, Parameter]) -> dict[str, Parameter]:
    """The same, with those that were given as integers reaching the term as integers."""
    return {
        x: p if p.whole is None else Parameter("static", p.whole) for x, p in parameters.items()
    }


def _integers(value: Any) -> Any:
    if holds_values(value) or (array := np.array(value, object)).size > _MOST_INTEGERS:
        return None
    if not all(isinstance(x, int | np.integer) for x in array.flat):
        return None
    return array.astype(int) if array.ndim else int(value)


def _is_numeric(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(map(_is_numeric, value))
    if isinstance(value, bool | np.bool_):
        return False
    return isinstance(value, int | float | complex | np.number) or hasattr(value, "__array__")
