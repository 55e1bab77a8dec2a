"""Opens and decodes image files on all cores, within a bound on memory."""

import io
import os
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import batched, chain
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

from bootvit.data.pixels.decoding import FORMATS, MAX_PIXELS, Decoding, Unreadable, open_image, picture, square
from bootvit.errors import InputError

Content = str | bytes  # a file's path, or what it holds
SUFFIXES = tuple(suffix for suffix, name in Image.registered_extensions().items() if name in FORMATS)
MAX_BYTES = 4 * 2**30
_DECODER_BYTES = 8  # for each pixel, about the most that a decoder asks for
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS decides
# Blocks this large go back to the system when they are freed. glibc keeps smaller ones, for each thread apart.
Image.core.set_block_size(256 * 2**20)


class _Budget:
    """A semaphore of which a thread takes any amount."""

    def __init__(self, total: int) -> None:
        self.free, self.changed = total, threading.Condition()

    @contextmanager
    def taken(self, amount: int) -> Iterator[None]:
        with self.changed:
            self.changed.wait_for(lambda: self.free >= amount)
            self.free -= amount
        try:
            yield
        finally:
            with self.changed:
                self.free += amount
                self.changed.notify_all()


_pixels_in_memory = _Budget(MAX_PIXELS)


def is_image(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def _file(content: Content) -> BinaryIO:
    if isinstance(content, bytes):
        return io.BytesIO(content)
    try:
        if not (path := Path(content)).is_file():
            raise Unreadable("there is no such file")
        if path.stat().st_size > MAX_BYTES:
            raise Unreadable(f"it is larger than {MAX_BYTES >> 30} GiB")
        return path.open("rb")
    except OSError as error:
        raise Unreadable(str(error.strerror)) from None


def _memory_is_short(pixels: int) -> bool:
    """Decoders written in C report a failed allocation as a broken file."""
    try:
        np.empty(_DECODER_BYTES * pixels, np.uint8)
    except MemoryError:
        return True
    return False


def _header(file: BinaryIO) -> Image.Image:
    """WebP's decoder asks for its memory as soon as the file is opened."""
    try:
        return open_image(file)
    except Unreadable as error:
        if type(error.__cause__) is OSError and _memory_is_short(MAX_PIXELS):
            raise MemoryError from None
        raise


@contextmanager
def opened(content: Content, side: int) -> Iterator[tuple[Image.Image, BinaryIO]]:
    """An image that has yet to be loaded, and its file, once there is room to decode it for that side."""
    with _file(content) as file:
        image = _header(file)
        pixels = image.width * image.height
        if image.format in ("JPEG", "MPO") and not image.info.get("progressive"):
            pixels = min(pixels, max(pixels // 64, 16 * side**2))  # it decodes at down to an eighth of its side
        with _pixels_in_memory.taken(pixels):
            try:
                yield image, file
            except Unreadable, MemoryError:
                raise
            except Exception as error:
                if _memory_is_short(pixels):
                    raise MemoryError from None
                raise Unreadable(f"it cannot be decoded: {error}") from None
            finally:
                image.close()


def decode(content: Content, side: int, decoding: Decoding) -> np.ndarray:
    with opened(content, side) as (image, file):
        return np.asarray(square(picture(image, file, side, decoding), side, decoding.whole))


def each[T](work: Callable[[int], T], positions: Sequence[int], names: Sequence[str]) -> Iterator[T | Unreadable]:
    """Works on all cores, in order, and holds only a few results at a time."""
    threads = min(32, os.process_cpu_count() or 1)

    def attempt(position: int) -> T | Unreadable:
        try:
            return work(position)
        except Unreadable as error:
            return Unreadable(*error.args)  # without the traceback, which holds the image
        except MemoryError:
            raise InputError(
                f"Memory ran out while decoding {names[position]}, which is no fault of the file. "
                "Free some memory, or make smaller copies of the largest images."
            ) from None

    def attempt_batch(batch: Sequence[int]) -> list[T | Unreadable]:
        return [attempt(position) for position in batch]

    with ThreadPoolExecutor(threads) as pool:
        batches = batched(positions, 8, strict=False)
        yield from chain.from_iterable(pool.map(attempt_batch, batches, buffersize=4 * threads))
