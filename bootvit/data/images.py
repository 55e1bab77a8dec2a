"""Labelled images, ready to be read a batch at a time."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from bootvit.data.decoding import Unreadable, decode, each
from bootvit.errors import InputError

SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class Stream:
    """Decodes on demand, and is indexed like the array that it stands for."""

    read: Callable[[int], bytes]
    names: Sequence[str]
    side: int

    def __getitem__(self, positions: np.ndarray) -> np.ndarray:
        batch = np.empty((len(positions), self.side, self.side, 3), np.uint8)
        for row, pixels in enumerate(each(lambda at: decode(self.read(at), self.side), positions.tolist())):
            if isinstance(pixels, Unreadable):
                raise InputError(f"{self.names[positions[row]]}: {pixels}. It was readable at the start; restore it.")
            batch[row] = pixels
        return batch


@dataclass(frozen=True, eq=False)
class ImageSet:
    pixels: np.ndarray | Stream  # uint8, count × side × side × 3
    side: int
    labels: np.ndarray  # positions in `classes`
    digests: np.ndarray  # equal where the pixels are
    splits: dict[str, np.ndarray]  # positions of the images in each split that the source has
    classes: list[str]
    names: Sequence[str]  # what a message calls each image
    fingerprint: str  # of the content, wherever it lies
    notes: list[str]  # what was left out


def digest(pixels: np.ndarray) -> int:
    return int.from_bytes(hashlib.sha256(pixels.tobytes()).digest()[:8], "little", signed=True)


def examples(names: Iterable[object], most: int = 3) -> str:
    listed = [str(name) for name in names]
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")
