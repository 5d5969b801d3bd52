"""The numbers by which a file knows its nodes and elements."""

from functools import cached_property
from typing import Any

import numpy as np


class Numbering:
    """Finds positions from labels, in memory that does not depend on how large the labels are."""

    def __init__(self, labels: np.ndarray):
        self.labels = labels
        self._dense = 0 < labels.min(initial=1) <= labels.max(initial=0) < 8 * len(labels) + 1000
        if self._dense:
            self._positions = np.full(labels.max() + 2, -1, np.int32)  # -1 at both ends
            self._positions[labels] = np.arange(len(labels))
        else:
            order = np.argsort(labels, kind="stable")
            self._sorted = np.append(labels[order], np.iinfo(np.int64).max)
            self._positions = np.append(order, -1).astype(np.int32)

    def find(self, wanted: np.ndarray) -> np.ndarray:
        """The position of each label, or -1."""
        if self._dense:
            return self._positions.take(wanted, mode="clip")
        place = np.searchsorted(self._sorted, wanted)
        return self._positions[np.where(self._sorted[place] == wanted, place, -1)]

    def repeated(self) -> np.ndarray:
        """The positions of labels that also occur elsewhere."""
        return np.flatnonzero(self.find(self.labels) != np.arange(len(self.labels)))


class Labels:
    """`labels[i]` is the file's label of node or cell `i`, and `labels.index(label)` goes back.

    A label is a number. Where several instances number their own nodes, it is "instance.number".
    `numbers` holds the numbers alone, with -1 for what the file did not have.
    """

    def __init__(self, numbers: Any, owners: Any = None, instances: tuple[str, ...] = ("",)):
        self.numbers = np.array(numbers, dtype=np.int64)
        self.numbers.flags.writeable = False
        self.instances = instances
        self._owners = np.zeros(len(self.numbers), np.int8) if owners is None else owners

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: Any) -> Any:
        if np.ndim(self.numbers[index]):
            return [self[i] for i in np.arange(len(self))[index]]
        number, instance = int(self.numbers[index]), self.instances[self._owners[index]]
        if number < 0:
            return None
        return f"{instance}.{number}" if instance and len(self.instances) > 1 else number

    def __repr__(self) -> str:
        return f"<{len(self):,} labels, starting {self[:3]}>"

    def index(self, label: Any) -> Any:
        """The index that has this label; a list or array of labels gives an array."""
        if np.ndim(label):
            return np.array([self.index(one) for one in label], dtype=np.intp)
        instance, _, number = str(label).rpartition(".")
        key = instance.casefold() if instance or len(self.instances) > 1 else self._names[0]
        if key in self._names and number.isdecimal() and len(number) < 19:
            members, numbering = self._numberings[self._names.index(key)]
            if (found := numbering.find(np.array(int(number)))) >= 0:
                return int(members[found])
        raise ValueError(f"nothing has the label {label!r}; labels look like {self[:3]}")

    def take(self, indices: np.ndarray) -> "Labels":
        """The labels of these indices; an index past the end gets none."""
        numbers = np.append(self.numbers, -1).take(indices, mode="clip")
        return Labels(numbers, self._owners.take(indices, mode="clip"), self.instances)

    @cached_property
    def _names(self) -> list[str]:
        return [name.casefold() for name in self.instances]

    @cached_property
    def _numberings(self) -> list[tuple[np.ndarray, Numbering]]:
        members = [np.flatnonzero(self._owners == i) for i in range(len(self.instances))]
        return [(some, Numbering(self.numbers[some])) for some in members]
