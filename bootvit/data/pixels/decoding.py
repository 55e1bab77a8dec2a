"""From an image file to what a network sees. Training, evaluation and prediction all come through here.

An export holds this file as `preprocess.py`, whose `prepare(path)` gives the exported model's input. So it imports
nothing of bootvit's, and needs only NumPy and Pillow, with pi-heif for HEIC files.
"""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image, ImageChops, ImageOps

with suppress(ImportError):
    from pi_heif import register_heif_opener

    register_heif_opener()

MAX_PIXELS, MAX_STACK_PIXELS, MAX_FRAMES = 120_000_000, 2_000_000_000, 10_000
FULL_RANGE = {"integers": (0, 65535), "floats": (0, 1)}
Image.init()
# Not all that Pillow opens: for some formats it would run another program.
_WANTED = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "JPEG2000", "AVIF", "HEIF", "TGA")
FORMATS = tuple(name for name in _WANTED if name in Image.OPEN)
_CONFIG = Path(__file__).with_name("config.json")  # in an export
_BAND_PIXELS = 2**20  # converted at a time, so that a large image is not copied several times over


class Decoding(NamedTuple):
    """What a run learnt of its images. The defaults are those of runs that were stored without one."""

    whole: bool = False  # or else the centre square
    background: str = "white"  # under transparency
    integers: tuple[float, float] | None = None  # the values of black and white in deep images; None for FULL_RANGE
    floats: tuple[float, float] | None = None
    stack: str = "first"  # what becomes of a TIFF file's frames

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Decoding:
        values: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in stored.items()}
        return cls(**values)


class Unreadable(Exception):
    """Says why, and perhaps what to do."""

    def __init__(self, cause: str, fix: str = "Replace it or remove it") -> None:
        super().__init__(cause, fix)

    def about(self, name: object) -> str:
        return f"{name}: {self.args[0]}. {self.args[1]}."


def open_image(file: IO[bytes]) -> Image.Image:
    """Reads the header alone."""
    too_large = Unreadable(f"it has more than {MAX_PIXELS // 10**6} million pixels")
    try:
        image = Image.open(file, formats=FORMATS)
    except Image.DecompressionBombError:
        raise too_large from None
    except MemoryError:
        raise
    except Exception as error:  # each of Pillow's plugins has its own
        raise Unreadable("it is not an image of a known format") from error
    if image.width * image.height > MAX_PIXELS:
        raise too_large
    return image


def stack_frames(image: Image.Image) -> list[int]:
    """The numbers of a TIFF file's frames. Previews and a pyramid's levels are smaller, and do not count."""
    if image.format != "TIFF" or not getattr(image, "is_animated", False):
        return [0]
    size, numbers = image.size, []
    with suppress(EOFError):
        for number in range(MAX_FRAMES + 1):
            image.seek(number)
            if image.size == size:
                numbers.append(number)
        raise Unreadable(f"it has more than {MAX_FRAMES:,} frames")
    image.seek(0)
    return numbers


def frames(image: Image.Image, stack: str) -> Iterator[Image.Image]:
    """The image at each of the frames that are used."""
    numbers = [0] if stack == "first" else stack_frames(image)
    if len(numbers) > 1 and stack == "refuse":
        raise Unreadable(
            f"it is a stack of {len(numbers)} frames",
            "Save single images, or train with data.stack set to max, mean, channels or first",
        )
    if len(numbers) > 3 and stack == "channels":
        raise Unreadable(f"its {len(numbers)} frames do not fit three channels", "Set data.stack to max or mean")
    if len(numbers) * image.width * image.height > MAX_STACK_PIXELS:
        raise Unreadable(f"its frames have more than {MAX_STACK_PIXELS // 10**9} billion pixels")
    for number in numbers:
        if number:
            image.seek(number)
        yield image


def _raw_mode(tile: Any) -> str:
    return tile.args if isinstance(tile.args, str) else str((tile.args or [""])[0])


def deep_kind(image: Image.Image) -> str | None:
    """Its key in FULL_RANGE, if an image that has yet to be loaded has more than 8 bits a channel."""
    if image.mode == "F":
        return "floats"
    deep_colour = any(re.fullmatch("RGB[AX]?;16[BLN]", _raw_mode(tile)) for tile in getattr(image, "tile", [])[:1])
    return "integers" if image.mode.startswith("I") or deep_colour else None


def _upright(image: Image.Image) -> Image.Image:
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _bands(image: Image.Image) -> Iterator[tuple[slice, Image.Image]]:
    height = max(1, _BAND_PIXELS // image.width)
    for top in range(0, image.height, height):
        yield slice(top, top + height), image.crop((0, top, image.width, min(top + height, image.height)))


def deep_values(image: Image.Image, file: IO[bytes]) -> np.ndarray:
    """A deep image's own values, upright: height × width, with a third axis for colour."""
    if image.mode not in ("RGB", "RGBA"):
        return np.asarray(_upright(image))
    # Of 16-bit colour Pillow keeps the high bytes. Told the opposite byte order, it gives the low ones.
    swapped: Any = open_image(file)
    swapped.seek(image.tell())
    mode = _raw_mode(swapped.tile[0])
    is_big_endian = mode.endswith("B") or (mode.endswith("N") and sys.byteorder == "big")
    mode = mode[:-1] + ("L" if is_big_endian else "B")
    swapped.tile = [t._replace(args=mode if isinstance(t.args, str) else (mode, *t.args[1:])) for t in swapped.tile]
    _upright(swapped)
    values = np.empty((swapped.height, swapped.width, 3), np.uint16)
    for rows, band in _bands(swapped):
        values[rows] = np.asarray(band)[..., :3]
    swapped.im = None
    for rows, band in _bands(_upright(image)):
        values[rows] += np.asarray(band)[..., :3] * np.uint16(256)
    return values


def _eight_bits(values: np.ndarray, black: float, white: float) -> Image.Image:
    levels, height, far = np.empty(values.shape, np.uint8), max(1, _BAND_PIXELS // values.shape[1]), 0
    for top in range(0, len(values), height):
        scaled = (values[top : top + height].astype(np.float32) - black) * np.float32(255 / (white - black))
        if not np.isfinite(scaled).all():
            raise Unreadable("some of its values are not finite")
        far += int(np.count_nonzero((scaled < -255) | (scaled > 2 * 255)))
        levels[top : top + height] = scaled.round().clip(0, 255)
    if far > values.size / 100:  # clipping suits hot pixels, and not an image in other units
        raise Unreadable(f"its values lie far outside {black:g} to {white:g}", "Scale it like the training images")
    return Image.fromarray(levels)


def _opaque(image: Image.Image, background: str) -> Image.Image:
    """convert() would show whatever colour lies under transparency."""
    if not image.has_transparency_data:
        return image if image.mode in ("RGB", "L") else image.convert("RGB")
    result = Image.new("RGB", image.size)
    for rows, band in _bands(image):
        result.paste(
            Image.alpha_composite(Image.new("RGBA", band.size, background), band.convert("RGBA")), (0, rows.start)
        )
    return result


def _frame(image: Image.Image, file: IO[bytes], decoding: Decoding) -> Image.Image:
    kind = deep_kind(image)
    levels = getattr(decoding, kind) if kind else None
    if kind is None or (levels is None and image.mode in ("RGB", "RGBA")):
        return _opaque(_upright(image), decoding.background)
    result = _eight_bits(deep_values(image, file), *(levels or FULL_RANGE[kind]))
    if image.mode == "RGBA":
        result.putalpha(image.getchannel("A"))
    return _opaque(result, decoding.background)


def picture(image: Image.Image, file: IO[bytes], side: int, decoding: Decoding) -> Image.Image:
    """The opened file as one upright, opaque image of 8 bits a channel, from which to make a square of that side."""
    image.draft(None, (2 * side, 2 * side))  # a large JPEG decodes several times faster at a fraction of its size
    each = (_frame(frame, file, decoding) for frame in frames(image, decoding.stack))
    if decoding.stack in ("first", "refuse") or (count := len(stack_frames(image))) == 1:
        return next(each)
    if decoding.stack == "channels":
        channels = [frame.convert("L") for frame in each]
        return Image.merge("RGB", [*channels, Image.new("L", channels[0].size)][:3])
    result = next(each).convert("RGB")
    if decoding.stack == "max":
        for frame in each:
            result = ImageChops.lighter(result, frame.convert("RGB"))
        return result
    total = np.array(result, np.uint32)
    for frame in each:
        total += np.asarray(frame.convert("RGB"))
    total += count // 2
    total //= count
    return Image.fromarray(total.astype(np.uint8))


def square(image: Image.Image, side: int, whole: bool) -> Image.Image:
    """Resizes all of the image, or else its centre square, to the pixel as torchvision and timm do."""
    if whole:
        return image.resize((side, side), Image.Resampling.BILINEAR).convert("RGB")
    spans = []
    for length in image.size:
        scaled = int(side * length / min(image.size))
        start = round((scaled - side) / 2)
        spans.append((start * length / scaled, (start + side) * length / scaled))
    (left, right), (top, bottom) = spans
    return image.resize((side, side), Image.Resampling.BILINEAR, (left, top, right, bottom)).convert("RGB")


def centre_span(side: int, share: float) -> slice:
    """The rows, and the columns, of a stored image that are scored."""
    length = max(1, round(share * side))
    start = round((side - length) / 2)
    return slice(start, start + length)


def prepare(path: str | Path, config: str | Path = _CONFIG) -> np.ndarray:
    """An image file as the exported model's input: float32, 3 × size × size."""
    stored = json.loads(Path(config).read_text("utf-8"))
    model, side = stored["pretrained_cfg"], stored["bootvit"]["stored_side"]
    decoding = Decoding.from_json(stored["bootvit"]["decoding"])
    with Path(path).open("rb") as file:
        pixels = np.asarray(square(picture(open_image(file), file, side, decoding), side, decoding.whole))
    span = centre_span(side, model["crop_pct"])
    standardised = ((pixels[span, span] / 255 - model["mean"]) / model["std"]).astype(np.float32)
    channels = [Image.fromarray(standardised[..., channel]) for channel in range(3)]
    size = model["input_size"][1:]
    return np.stack([np.asarray(channel.resize(size, Image.Resampling.BILINEAR)) for channel in channels])
