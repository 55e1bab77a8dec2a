"""From an image file to square RGB pixels. Training, evaluation and prediction all come through here."""

import io
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import TypeVar

import numpy as np
from pi_heif import register_heif_opener
from PIL import Image, ImageOps

T = TypeVar("T")
MAX_PIXELS = 120_000_000
register_heif_opener()
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS decides
# Not all that Pillow opens: for some formats it would run another program.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "JPEG2000", "AVIF", "HEIF", "TGA")
SUFFIXES = tuple(suffix for suffix, name in Image.registered_extensions().items() if name in _FORMATS)


class Unreadable(Exception):
    """Says why."""


def is_image(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def read_file(path: str) -> bytes:
    try:
        if not Path(path).is_file():
            raise Unreadable("there is no such file")
        return Path(path).read_bytes()
    except OSError as error:
        raise Unreadable(error.strerror) from None


def open_image(content: bytes) -> Image.Image:
    """Reads the header alone."""
    too_large = Unreadable(f"it has more than {MAX_PIXELS // 10**6} million pixels")
    try:
        image = Image.open(io.BytesIO(content), formats=_FORMATS)
    except Image.DecompressionBombError:
        raise too_large from None
    except Exception:  # each of Pillow's plugins has its own
        raise Unreadable("it is not an image of a known format") from None
    if image.width * image.height > MAX_PIXELS:
        raise too_large
    return image


def as_rgb(image: Image.Image) -> Image.Image:
    # convert() would clip deep images to white, and show whatever colour lies under transparency.
    if image.mode.startswith("I") or image.mode == "F":
        values, white = np.asarray(image), 1 if image.mode == "F" else 65535
        if not 0 <= values.min() <= values.max() <= white:
            raise ValueError(f"its values lie outside 0 to {white}")
        image = Image.fromarray(np.round(values * np.float32(255 / white)).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def square(image: Image.Image, side: int) -> Image.Image:
    """Scales the shorter side and keeps the centre, to the pixel as torchvision and timm do."""
    spans = []
    for length in image.size:
        scaled = int(side * length / min(image.size))
        start = round((scaled - side) / 2)
        spans.append((start * length / scaled, (start + side) * length / scaled))
    (left, right), (top, bottom) = spans
    return image.resize((side, side), Image.Resampling.BILINEAR, (left, top, right, bottom))


def decode(content: bytes, side: int) -> np.ndarray:
    image = open_image(content)
    try:
        image.draft(None, (2 * side, 2 * side))  # a large JPEG decodes several times faster at a fraction of its size
        ImageOps.exif_transpose(image, in_place=True)
        return np.asarray(square(as_rgb(image), side))
    except Exception as error:
        raise Unreadable(f"it cannot be decoded: {error}") from None


def each(work: Callable[[int], T], positions: Sequence[int]) -> Iterator[T | Unreadable]:
    """Works on all cores, in order, and holds only a few results at a time."""
    threads, batch = min(32, os.cpu_count() or 1), 8

    def attempt(position: int) -> T | Unreadable:
        try:
            return work(position)
        except Unreadable as error:
            return Unreadable(*error.args)  # without the traceback, which holds the file

    def attempt_batch(start: int) -> list[T | Unreadable]:
        return [attempt(position) for position in positions[start : start + batch]]

    starts = range(0, len(positions), batch)
    with ThreadPoolExecutor(threads) as pool:
        for first in range(0, len(starts), 4 * threads):
            yield from chain.from_iterable(pool.map(attempt_batch, starts[first : first + 4 * threads]))
