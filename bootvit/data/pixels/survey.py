"""A first look at every image, from which a source's decoding is chosen."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor

from bootvit.data.base import some_of
from bootvit.data.pixels.decoding import FULL_RANGE, Decoding, Unreadable, deep_kind, deep_values, frames, stack_frames
from bootvit.data.pixels.files import Content, opened

# Grey comes first because black and white shapes both show on it.
BACKGROUNDS = ("grey", "white", "black", "magenta")
_VISIBLE_STEP = 16  # in levels: a colour that is closer to the background is lost in it
_HOT_PIXELS = 10_000  # one pixel in so many may be hot or dead, and sets no scale


class Survey(NamedTuple):
    digest: bytes  # of the file and not of its pixels, which differ between JPEG decoders
    size: tuple[int, int]
    is_stack: bool
    is_animation: bool
    deep: str | None  # its key in FULL_RANGE
    levels: tuple[float, float] | None  # a deep image's darkest and lightest values
    hidden: tuple[float, ...] | None  # if it has transparency, the share of its shapes that each background hides


def _levels(values: np.ndarray) -> tuple[float, float]:
    spared = values.size // _HOT_PIXELS
    darkest, lightest = np.partition(values, [spared, -1 - spared], axis=None)[[spared, -1 - spared]].tolist()
    if not np.isfinite([darkest, lightest]).all():
        raise Unreadable("some of its values are not finite")
    return darkest, lightest


def _hidden(image: Image.Image) -> tuple[float, ...] | None:
    image = image if image.mode == "RGBA" else image.convert("RGBA")
    if image.getchannel("A").getextrema() == (255, 255):
        return None
    sample = np.asarray(image.resize((min(image.width, 256), min(image.height, 256)), Image.Resampling.NEAREST))
    shapes = sample[sample[..., 3] > 0][:, :3].astype(np.int16)
    lost = [(np.abs(shapes - ImageColor.getrgb(name)) < _VISIBLE_STEP).all(1) for name in BACKGROUNDS]
    return tuple(np.count_nonzero(pixels) / max(1, len(shapes)) for pixels in lost)


def is_animation(image: Image.Image) -> bool:
    """The further frames of a phone's JPEG or HEIC file are previews and depth maps."""
    return image.format in ("GIF", "PNG", "WEBP", "AVIF") and getattr(image, "is_animated", False)


def survey(content: Content, stack: str) -> Survey:
    """Only deep and transparent images are decoded."""
    with opened(content, 1) as (image, file):
        size, deep, is_stack = image.size, deep_kind(image), len(stack_frames(image)) > 1
        animated = is_animation(image)
        levels, hidden = [], None
        for frame in frames(image, stack):
            if deep_kind(frame):
                levels.append(_levels(deep_values(frame, file)))
            if frame.has_transparency_data:
                hidden = hidden or _hidden(frame)
        extremes = (min(low for low, _ in levels), max(high for _, high in levels)) if levels else None
        file.seek(0)
        digest = hashlib.file_digest(file, "sha256").digest()  # type: ignore[call-overload]
    return Survey(digest, size, is_stack, animated, deep, extremes, hidden)


def choose_background(training: Sequence[Survey]) -> str:
    """The first that leaves most of every image's shapes visible, or else the one that comes closest."""
    worst = np.max([found.hidden for found in training if found.hidden] or [(0.0,)], axis=0)
    return BACKGROUNDS[int(np.argmin(worst.clip(min=0.5)))]


def choose_levels(training: Sequence[Survey], kind: str) -> tuple[float, float] | None:
    """The values of black and white in that kind of deep image. None stands for its full range."""
    levels = np.array([found.levels for found in training if found.deep == kind])
    if not len(levels):
        return None
    # One file with a saturated patch should not cost all the others their grey levels.
    black = float(np.quantile(levels[:, 0], 0.01, method="lower"))
    white = float(np.quantile(levels[:, 1], 0.99, method="higher"))
    full = 1 if kind == "floats" else 2 ** max(1, int(white).bit_length()) - 1
    # Signed data, and a narrow band such as a thermal camera's, would use little of 0 to `full`.
    if white > black and (black < 0 or white > full or white - black < full / 4):
        return black, white
    return None if (0, full) == FULL_RANGE[kind] else (0, full)


def effects(decoding: Decoding, surveys: Sequence[Survey]) -> dict[str, object]:
    """Those of the decoding's choices that give these images other pixels than the defaults would."""
    applies = {
        "whole": any(found.size[0] != found.size[1] for found in surveys),
        "background": any(found.hidden for found in surveys),
        "stack": any(found.is_stack for found in surveys),
    } | {kind: any(found.deep == kind for found in surveys) for kind in FULL_RANGE}
    chosen = decoding._asdict().items()
    return {name: value for name, value in chosen if applies[name] and value != Decoding._field_defaults[name]}


def decoding_notes(decoding: Decoding, surveys: Sequence[Survey], names: Sequence[str]) -> list[str]:
    notes = []
    for kind, full_range in FULL_RANGE.items():
        if count := sum(found.deep == kind for found in surveys):
            black, white = getattr(decoding, kind) or full_range
            notes.append(f"In {count:,} images of more than 8 bits, {black:g} is black and {white:g} is white.")
    if count := sum(bool(found.hidden) for found in surveys):
        notes.append(f"In {count:,} images, transparency becomes {decoding.background}.")
    return notes + animation_note([name for name, found in zip(names, surveys, strict=True) if found.is_animation])


def animation_note(names: Sequence[str]) -> list[str]:
    return [f"Only the first frame is used of these animations: {some_of(names)}."] if names else []
