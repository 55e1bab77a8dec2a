"""Reads a video file's frames, and writes them again with tracks drawn on."""

import colorsys
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image, ImageDraw

from bootvit import InputError

TAIL = 12  # frames


@contextmanager
def _stream(path: Path) -> Iterator[Any]:
    try:
        # A playlist could otherwise make FFmpeg open network addresses.
        with av.open(f"file:{path}", options={"protocol_whitelist": "file"}) as container:
            if not container.streams.video:
                raise InputError(f"{path} holds no video. Name a video file.")
            yield container.streams.video[0]
    except av.FFmpegError as error:
        raise InputError(f"{path} cannot be read as a video: {error.strerror}.") from None


def frames_of(path: Path) -> Iterator[np.ndarray]:
    """RGB frames of one size, upright as a player shows them."""
    with _stream(path) as stream:
        codec = stream.codec_context
        codec.thread_type, size = "AUTO", {"width": codec.width, "height": codec.height}
        for frame in stream.container.decode(stream):
            yield np.ascontiguousarray(np.rot90(frame.to_ndarray(format="rgb24", **size), round(frame.rotation / 90)))


def stated_length(path: Path) -> int:
    """0 where the file does not say."""
    with _stream(path) as stream:
        return stream.frames


def _drawn(picture: Image.Image, tracks: np.ndarray, visible: np.ndarray) -> Image.Image:
    """Up to this frame. A hidden point is a ring with no tail."""
    draw, radius = ImageDraw.Draw(picture), max(3, min(picture.size) / 100)
    for point, (tail, shown) in enumerate(zip(tracks.swapaxes(0, 1), visible, strict=True)):
        colour = tuple(round(255 * part) for part in colorsys.hsv_to_rgb(0.618 * point % 1, 0.9, 1))
        if shown:
            draw.line(tail.ravel().tolist(), colour, max(1, round(radius / 2)))
        fill, outline, thickness = (colour, "white", 1) if shown else (None, colour, 2)
        draw.circle(tail[-1].tolist(), radius, fill, outline, thickness)
    return picture


def write_overlay(path: Path, target: Path, tracks: np.ndarray, visible: np.ndarray) -> None:
    """`tracks` are frames × points × 2, as shares of the frame."""
    with _stream(path) as source:
        rate = Fraction(source.average_rate or 25).limit_denominator(1001)
    with av.open(f"file:{target}", "w", "mp4") as output:
        stream = output.add_stream("h264", rate, {"preset": "veryfast"})
        codec = stream.codec_context
        for number, frame in enumerate(frames_of(path)):
            if not number:  # enlarged if points would hide it, and even, as H.264 needs
                scale = max(1, 384 // min(frame.shape[:2]))
                size = codec.width, codec.height = tuple(2 * round(scale * side / 2) for side in frame.shape[1::-1])
            so_far = tracks[max(0, number + 1 - TAIL) : number + 1] * size
            picture = _drawn(Image.fromarray(frame).resize((size[0], size[1])), so_far, visible[number])
            output.mux(stream.encode(av.VideoFrame.from_image(picture)))
        output.mux(stream.encode())
