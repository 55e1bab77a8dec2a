"""Labelled images, ready to be read a batch at a time."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from bootvit.data.base import Source
from bootvit.data.pixels.decoding import Decoding, Unreadable
from bootvit.data.pixels.files import Content, decode, each
from bootvit.errors import InputError


@dataclass(frozen=True)
class Stream:
    """Decodes on demand, and is indexed like the array that it stands for."""

    read: Callable[[int], Content]
    names: Sequence[str]
    side: int
    decoding: Decoding

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.names), self.side, self.side, 3

    def _decode(self, position: int) -> np.ndarray:
        return decode(self.read(position), self.side, self.decoding)

    def __getitem__(self, positions: np.ndarray) -> np.ndarray:
        batch = np.empty((len(positions), self.side, self.side, 3), np.uint8)
        for row, pixels in enumerate(each(self._decode, positions.tolist(), self.names)):
            if isinstance(pixels, Unreadable):
                changed = Unreadable(pixels.args[0], "It was readable at the start; restore it")
                raise InputError(changed.about(self.names[positions[row]]))
            batch[row] = pixels
        return batch


@dataclass(frozen=True, eq=False, kw_only=True)
class ImageSet(Source):
    noun: ClassVar[str] = "image"

    pixels: np.ndarray | Stream  # uint8, count × side × side × 3
    side: int
    decoding: Decoding = field(default_factory=Decoding)
    file_digests: np.ndarray | None = None  # unlike those of the pixels, the same at any side

    def identities(self, positions: np.ndarray) -> np.ndarray:
        kinds = [self.digests] if self.file_digests is None else [self.digests, self.file_digests]
        return np.stack([digests[positions] for digests in kinds])

    def is_streamed(self) -> bool:
        return isinstance(self.pixels, Stream)

    def held_bytes(self) -> int:
        return 0 if isinstance(self.pixels, Stream) else self.pixels.nbytes


def digest(pixels: np.ndarray) -> int:
    return int.from_bytes(hashlib.sha256(pixels.tobytes()).digest()[:8], "little", signed=True)
