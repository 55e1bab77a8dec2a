"""What every data source has, whatever its examples are."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

SPLITS = ("train", "val", "test")


@dataclass(frozen=True, eq=False, kw_only=True)
class Source:
    noun: ClassVar[str] = "example"

    labels: np.ndarray  # positions in `classes`; splits and fractions are drawn within each
    classes: list[str]
    digests: np.ndarray  # equal where the examples are
    splits: dict[str, np.ndarray]  # positions of the examples in each split that the source has
    names: Sequence[str]  # what a message calls each example
    fingerprint: str  # of the content, wherever it lies
    notes: list[str]  # what was left out, and what else a user should know
    groups: np.ndarray | None = None  # equal where distinct examples must stay on one side of a drawn split

    def is_streamed(self) -> bool:
        """Whether another thread decodes its examples ahead of the step."""
        return False

    def held_bytes(self) -> int:
        return 0

    def identities(self, positions: np.ndarray) -> np.ndarray:
        """Digests by which those examples are recognised in another source: a row for each kind of digest."""
        return self.digests[None, positions]

    def among(self, positions: np.ndarray, identities: np.ndarray) -> np.ndarray:
        """Marks those of the positions whose examples have one of these identities."""
        return np.logical_or.reduce(np.isin(self.identities(positions), identities))


def some_of(names: Iterable[object], most: int = 3) -> str:
    listed = [str(name) for name in names]
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")
