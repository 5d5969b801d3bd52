"""How a file is refused."""

import importlib
from pathlib import Path
from typing import Any

EXPORT_AGAIN = "the file is cut short or damaged, so export or copy it again"


class MeshFileError(ValueError):
    """A file cannot be read right. The message gives the place, the cause and the remedy."""


def refusal(path: Path | str, cause: str, line: int | None = None) -> MeshFileError:
    return MeshFileError(f"{path}{f', line {line}' if line else ''}: {cause}")


def quoted(text: str | bytes) -> str:
    """A piece of a file, short enough for a message."""
    if isinstance(text, bytes):
        text = text[:200].decode(errors="replace")
    return repr(text if len(text) <= 60 else text[:57] + "...")


def require(package: str, extra: str, purpose: str) -> Any:
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs the package {package}: pip install 'fado-fem[{extra}]'", name=package
        ) from error


def check_claim(path: Path, what: str, size: int, compressed: bool = True) -> None:
    """Refuse an array of `size` bytes that the file could not hold, before making room for it."""
    held = path.stat().st_size
    if size > (1100 * held if compressed else held):  # zlib does not exceed 1,032 to 1
        raise refusal(path, f"{what} claims {size:,} bytes in a file of {held:,}; {EXPORT_AGAIN}")
