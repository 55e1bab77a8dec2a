"""Textured rectangles that drift over a drifting background, with exact tracks."""

from dataclasses import dataclass

import numpy as np
import torch
from pydantic import Field
from torch.utils.data import Dataset

from bootvit.extend import register
from bootvit_tracking.data.clips import Clip
from bootvit_tracking.data.tapvid import VideoSettings

SIDE = 64  # lengths below are in pixels of a frame of this side, whatever size is rendered
_SPLITS = ("train", "val", "test")


def _blend(places: np.ndarray, knots: int) -> np.ndarray:
    """Bilinear weights of a texture's knots, for places from -1 to 1 across it."""
    return (1 - np.abs((places[..., None] + 1) * (knots - 1) / 2 - np.arange(knots))).clip(0).astype(np.float32)


def draw_clip(random: np.random.Generator, frames: int, size: int, points: int) -> Clip:
    count = random.integers(2, 5)
    # Layer 0 is the background, and later layers lie on top.
    halves = np.vstack([[SIDE / 2 + frames] * 2, random.uniform(6, 14, (count, 2))])
    starts = np.vstack([[SIDE / 2] * 2, random.uniform(12, 52, (count, 2))])
    speeds = np.vstack([random.uniform(-1, 1, 2), random.uniform(-2, 2, (count, 2))])
    times = np.arange(frames)[:, None, None]
    centres = starts + times * speeds

    video, pixels = np.zeros((frames, 3, size, size), np.float32), (np.arange(size) + 0.5) * SIDE / size
    for layer, knots in enumerate([24] + [6] * count):
        across, down = ((pixels - centres[:, layer, axis, None]) / halves[layer, axis] for axis in (0, 1))
        texture = random.random((3, knots, knots), np.float32)
        painted = _blend(down, knots)[:, None] @ texture @ _blend(across, knots)[:, None].mT
        np.copyto(video, painted, where=(np.abs(down) <= 1)[:, None, :, None] & (np.abs(across) <= 1)[:, None, None])

    homes = random.integers(1, count + 1, points) * (np.arange(points) % 2)
    first = random.uniform((starts - halves)[homes].clip(0), (starts + halves)[homes].clip(max=SIDE))

    def on_top(places: np.ndarray, centres: np.ndarray) -> np.ndarray:
        covers = (np.abs(places[..., None, :] - centres[..., None, :, :]) <= halves).all(-1)
        return (covers * np.arange(count + 1)).max(-1)

    owners = on_top(first, starts)
    tracks = first + times * speeds[owners]
    visible = (on_top(tracks, centres) == owners) & ((tracks >= 0) & (tracks <= SIDE)).all(-1)
    stored = (255 * video).round().astype(np.uint8).transpose(0, 2, 3, 1)
    return Clip(torch.from_numpy(stored), torch.from_numpy(tracks / SIDE).float(), torch.from_numpy(visible))


@dataclass
class Sprites(Dataset[Clip]):
    split: str
    count: int
    shape: tuple[int, int, int]  # frames, side and points

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Clip:
        return draw_clip(np.random.default_rng([_SPLITS.index(self.split), index]), *self.shape)

    @property
    def identities(self) -> list[str]:
        return [f"sprites {self.shape} {self.split} {index}" for index in range(self.count)]


class SpriteSettings(VideoSettings):
    clips: int = Field(1000, ge=1, le=10**6)
    """Training clips."""
    held_out: int = Field(100, ge=1, le=10**6)
    """Clips for validation, and as many again for the test."""

    def datasets(self) -> dict[str, Sprites]:
        shape = self.frames, self.image_size, self.points
        return {split: Sprites(split, self.clips if split == "train" else self.held_out, shape) for split in _SPLITS}


register("sprites", SpriteSettings)
