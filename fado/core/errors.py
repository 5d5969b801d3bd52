"""The errors that fado raises, and the user's line that they point to."""

import os
import sys
from types import FrameType

import numpy as np

_OWN_FOLDERS = (
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
    os.path.dirname(np.__file__) + os.sep,
)


class ConversionError(TypeError):
    """A value was about to become a plain number, and so lose its derivative."""


class UnsupportedError(TypeError, NotImplementedError):
    """A function, or an option of one, has no derivative rule."""


class UndefinedDerivativeError(ArithmeticError):
    """The chain rule gives no number for a derivative that was asked for."""


class EscapedValueError(RuntimeError):
    """A value was used after the derivative that made it had finished."""


class RootError(ArithmeticError):
    """`root` did not converge."""


def user_line() -> str:
    """The innermost line on the call stack that is neither fado's nor NumPy's."""
    import linecache

    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code.co_filename.startswith(_OWN_FOLDERS):
        frame = frame.f_back
    if frame is None:
        return "an unknown line"
    file, line = frame.f_code.co_filename, frame.f_lineno
    text = linecache.getline(file, line).strip()
    return f"{file}, line {line}" + (f" (`{text}`)" if text else "")


def conversion_error(what: str) -> ConversionError:
    return ConversionError(
        f"{what} would drop a derivative, at {user_line()}. Use np.sin and its kin in place of "
        "math.sin and float(); make an array that is assigned to with np.zeros(shape, like=x) or "
        "np.zeros_like(x), and a literal one with np.array([...], like=x). Decorating the function "
        "with @fado.adapt does all that for you."
    )


def unsupported_error(what: str) -> UnsupportedError:
    return UnsupportedError(
        f"fado cannot differentiate {what}, at {user_line()}. Write it with supported functions, "
        "or give it a rule with @fado.differentiable."
    )
