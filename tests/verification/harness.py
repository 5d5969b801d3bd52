"""Reference problems, written once for the tests and for docs/verification.md.

A problem is a function under `@problem`, in a file `problems_*.py` here, that yields `Row`s.
"""

import importlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

TOPICS = (
    "Element tests",
    "Linear solids",
    "Heat conduction",
    "Dynamics",
    "Linear shells",
    "Nonlinear shells",
    "Beams, frames and trusses",
    "Buckling",
    "Hyperelasticity",
    "Plasticity",
    "Contact",
    "Continuation and optimisation",
    "Other programs",
)


@dataclass(frozen=True)
class Row:
    """One figure. The error and its tolerance are relative to `scale`, or else to `published`."""

    quantity: str
    published: float
    ours: float
    tolerance: float
    scale: float | None = None

    @property
    def error(self):
        return (self.ours - self.published) / (self.scale or self.published)

    @property
    def passes(self):
        return bool(abs(self.error) <= self.tolerance)


@dataclass(frozen=True)
class Problem:
    topic: str
    title: str
    source: str
    slow: bool
    run: Callable[[], Iterable[Row]]


def problem(topic, title, source, slow=False):
    """Mark a function that yields rows. Its docstring, which describes the model, is printed."""
    assert topic in TOPICS, f"choose a topic from {TOPICS}"
    return lambda run: Problem(topic, title, source, slow, run)


def every_problem():
    """All problems, by topic and then in the order written."""
    files = sorted(Path(__file__).parent.glob("problems_*.py"))
    modules = [importlib.import_module(f"verification.{file.stem}") for file in files]
    found = [x for module in modules for x in vars(module).values() if isinstance(x, Problem)]
    return sorted(dict.fromkeys(found), key=lambda p: TOPICS.index(p.topic))
