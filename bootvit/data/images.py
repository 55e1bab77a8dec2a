"""Labelled images, ready to be read a batch at a time."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bootvit.data.base import Source
from bootvit.data.decoding import Unreadable, decode, each
from bootvit.errors import InputError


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


@dataclass(frozen=True, eq=False, kw_only=True)
class ImageSet(Source):
    noun: ClassVar[str] = "image"

    pixels: np.ndarray | Stream  # uint8, count × side × side × 3
    side: int

    def held_bytes(self) -> int:
        return 0 if isinstance(self.pixels, Stream) else self.pixels.nbytes


def digest(pixels: np.ndarray) -> int:
    return int.from_bytes(hashlib.sha256(pixels.tobytes()).digest()[:8], "little", signed=True)
