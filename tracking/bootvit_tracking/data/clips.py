"""A clip with its tracks, and its way into a batch. Positions are (x, y), from 0 to 1 between the outer corners."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor


class Clip(NamedTuple):
    video: Tensor  # uint8: frames × rows × columns × 3
    tracks: Tensor  # frames × points × 2
    visible: Tensor  # frames × points


class Batch(NamedTuple):
    video: Tensor  # frames × 3 × side × side, from -1 to 1
    frames: Tensor  # at which each point is asked for,
    places: Tensor  # and where
    tracks: Tensor
    visible: Tensor


def _resized(frames: Tensor, side: int) -> Tensor:
    return frames if frames.shape[2:] == (side, side) else F.interpolate(frames, side, mode="bilinear", antialias=True)


def as_input(video: Tensor, side: int, detail: int | None = None) -> Tensor:
    """With `detail`, a larger video first loses what a frame of that side cannot hold."""
    frames = video.permute(0, 3, 1, 2)
    if detail and detail < side and max(frames.shape[2:]) > detail:
        frames = _resized(frames, detail)
    return _resized(frames, side) / 127.5 - 1


def excerpt(clip: Clip, frames: int, points: int, random: np.random.Generator) -> Clip:
    """That many frames in a row, and that many of the tracks that show in them. Too few are repeated."""
    length = len(clip.video)
    times = (int(random.integers(max(1, length - frames + 1))) + torch.arange(frames)).clamp(max=length - 1)
    visible = clip.visible[times]
    shown = np.flatnonzero(visible.any(0)) if visible.any() else np.arange(visible.shape[1])
    chosen = torch.from_numpy(np.resize(random.permutation(shown), points))
    return Clip(clip.video[times], clip.tracks[times][:, chosen], visible[:, chosen])


def augmented(
    video: Tensor, tracks: Tensor, flip: bool, jitter: float, random: np.random.Generator
) -> tuple[Tensor, Tensor]:
    mirrored = torch.from_numpy(random.random(2) < (0.5 if flip else 0))
    video = video.flip([axis for axis, chosen in zip((3, 2), mirrored, strict=True) if chosen])
    if jitter:
        gain, offset = torch.from_numpy(random.uniform(-jitter, jitter, (2, 3, 1, 1))).float()
        video = (video * (1 + gain) + offset).clamp(-1, 1)
    return video, (1 - tracks).where(mirrored, tracks)
