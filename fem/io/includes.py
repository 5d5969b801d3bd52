"""Files that include other files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fem.io.errors import quoted, refusal
from fem.io.numbers import read_text

DEEPEST = 50
MOST_FILES = 10_000
MOST_REPEATED = 200_000_000  # bytes read from files that were included before


class Includes:
    """The chain of files being read."""

    def __init__(self, main: Path):
        self._chain = [main]
        self._seen: set[Path] = set()
        self._count = self._repeated = 0

    def text(self) -> str:
        text = read_text(self._chain[-1])
        if "\0" in text[:200]:
            raise refusal(self._chain[-1], "this is not plain text; save it as UTF-8")
        return text

    @contextmanager
    def enter(self, name: str, line: int) -> Iterator[Path]:
        """Find an included file beside the file that names it, or else beside the main file."""
        here = self._chain[-1]
        places = [file.parent / name.replace("\\", "/") for file in (here, self._chain[0])]
        path = next((place for place in places if place.is_file()), None)
        if path is None:
            cause = f"the included file {quoted(name)} is not in {here.parent}"
            raise refusal(here, f"{cause}; put it there, or correct the name", line)
        if any(map(path.samefile, self._chain)):
            loop = " -> ".join(file.name for file in [*self._chain, path])
            raise refusal(here, f"the includes form a loop, {loop}; remove this one", line)
        self._count += 1
        self._repeated += path.stat().st_size if path.resolve() in self._seen else 0
        self._seen.add(path.resolve())
        if len(self._chain) > DEEPEST or self._count > MOST_FILES or self._repeated > MOST_REPEATED:
            limits = f"{DEEPEST} deep, {MOST_FILES:,} files or {MOST_REPEATED:,} repeated bytes"
            raise refusal(here, f"the includes go beyond {limits}; join the files", line)
        self._chain.append(path)
        yield path
        self._chain.pop()
