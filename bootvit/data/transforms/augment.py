"""Augmentation of many images at once, on the device that holds them."""

import math
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from bootvit.data.batches import send
from bootvit.data.pixels.decoding import centre_span
from bootvit.data.settings import ImageSettings
from bootvit.data.transforms.erasing import Erasing, draw_noise
from bootvit.data.transforms.operations import warp
from bootvit.data.transforms.policies import Choices, Policy, draw_choices
from bootvit.data.transforms.preprocess import Preprocess

_LOG_ASPECT = math.log(4 / 3)


class Draws(NamedTuple):
    """What chance decided for each place in an epoch. Every worker draws it all, so their number changes nothing."""

    order: np.ndarray  # which of the training images stands there
    shifts: np.ndarray  # count × 2
    flips: np.ndarray
    zooms: np.ndarray  # count × 4, uniform
    boxes: np.ndarray  # count × 6, uniform
    choices: Choices | None
    noise: np.ndarray | None


def _padding(settings: ImageSettings, side: int) -> int:
    return round(settings.crop * settings.centre * side)


def _seen_side(settings: ImageSettings, side: int) -> int:
    span = centre_span(side, settings.centre)
    return span.stop - span.start


def draw_epoch(settings: ImageSettings, side: int, count: int, seed: int, epoch: int) -> Draws:
    random, seen = np.random.default_rng([2, seed, epoch]), _seen_side(settings, side)
    shifts = random.integers(2 * _padding(settings, side) + 1, size=(count, 2))
    flips = random.integers(2 if settings.flip else 1, size=count)
    order = random.permutation(count).repeat(settings.repeats)[:count]
    zooms, boxes = np.hsplit(random.random((count, 10)), [4])
    # Generators of their own, so that turning one of them off leaves the other's draws as they are.
    choices = noise = None
    if settings.policy != "none":
        choices = draw_choices(np.random.default_rng([6, seed, epoch]), count, settings, seen)
    if settings.erase:
        noise = draw_noise(np.random.default_rng([7, seed, epoch]), seen)
    return Draws(order, shifts, flips, zooms, boxes, choices, noise)


def crop_and_flip(images: Tensor, shifts: Tensor, flips: Tensor, padding: int, fill: str = "zeros") -> Tensor:
    """Crops each padded image (count × side × side × 3) at its own (row, column), then mirrors those flagged."""
    count, side = images.shape[:2]
    pixels = torch.arange(side, device=images.device)
    rows = shifts[:, :1] + pixels - padding
    columns = shifts[:, 1:] + torch.where(flips[:, None], side - 1 - pixels, pixels) - padding
    if fill == "mirror":
        rows, columns = ((side - 1 - (side - 1 - at.abs()).abs()).clamp(min=0) for at in (rows, columns))
    else:  # all that lies outside reads one more row or column, of zeros
        images = F.pad(images, (0, 0, 0, 1, 0, 1))
        rows, columns = (torch.where(at < 0, side, at.clamp(max=side)) for at in (rows, columns))
    rows = rows + images.shape[1] * torch.arange(count, device=images.device)[:, None]
    lines = images.flatten(0, 1).index_select(0, rows.flatten()).view(count, side, -1)
    values = (3 * columns[:, :, None] + torch.arange(3, device=images.device)).view(count, 1, -1)
    return lines.gather(2, values.expand(-1, side, -1)).unflatten(2, (side, 3))


def zoom_maps(uniform: np.ndarray, flips: np.ndarray, least: float) -> np.ndarray:
    """A random resized crop: a box of `least` to all of the area, and an aspect of 3/4 to 4/3 that fits."""
    area = least + (1 - least) * uniform[:, 0]
    stretch = np.exp((uniform[:, 1] - 0.5) * np.minimum(_LOG_ASPECT, -np.log(area)))
    extents = np.sqrt(area)[:, None] * np.column_stack([stretch, 1 / stretch])
    maps = np.zeros((len(uniform), 2, 3), np.float32)
    maps[:, 0, 0], maps[:, 1, 1] = np.where(flips, -extents[:, 0], extents[:, 0]), extents[:, 1]
    maps[:, :, 2] = (2 * uniform[:, 2:4] - 1) * (1 - extents)
    return maps


class Augmentation:
    """Holds on the device the draws for some places of an epoch, so that no step has anything to send."""

    def __init__(
        self, settings: ImageSettings, side: int, draws: Draws, blocks: list[np.ndarray], preprocess: Preprocess
    ) -> None:
        """`blocks` are the places that are augmented together, and `side` is that of the stored images."""
        self.settings, self.preprocess, device = settings, preprocess, preprocess.mean.device
        self.padding, self.seen = _padding(settings, side), _seen_side(settings, side)
        places, edges = np.concatenate(blocks), np.cumsum([0, *map(len, blocks)])
        self.edges, flips = edges.tolist(), draws.flips[places] > 0
        self.zooms = self.policy = self.erasing = None
        if settings.zoom < 1:
            self.zooms = send(zoom_maps(draws.zooms[places], flips, settings.zoom), device)
        else:
            self.shifts, self.flips = send(draws.shifts[places], device), send(flips, device)
        if draws.choices is not None:
            choices = Choices(*(values[places] for values in draws.choices))
            self.policy = Policy(settings.policy, choices, self.seen, edges, device)
        if draws.noise is not None:
            self.erasing = Erasing(draws.boxes[places], settings.erase, draws.noise, self.seen, edges, device)

    def apply(self, pixels: Tensor, block: int) -> Tensor:
        """Standardised images, count × 3 × side × side, from the block's stored pixels. They keep their own size."""
        rows, images = slice(self.edges[block], self.edges[block + 1]), self.preprocess.cropped(pixels)
        if self.zooms is not None:
            images = warp(pixels.permute(0, 3, 1, 2), self.zooms[rows], self.seen, "bilinear").permute(0, 2, 3, 1)
        elif self.padding or self.settings.flip:
            images = crop_and_flip(images, self.shifts[rows], self.flips[rows], self.padding, self.settings.padding)
        if self.policy:
            planes = images.permute(0, 3, 1, 2).contiguous()
            self.policy.apply(planes, block)
            images = planes.permute(0, 2, 3, 1)
        images = self.preprocess.standardised(images)
        if self.erasing:
            self.erasing.apply(images.permute(0, 2, 3, 1), block)
        return images
