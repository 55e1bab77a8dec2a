"""Augmentation of whole batches, on the device that holds them."""

import math
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from bootvit.data.batches import send
from bootvit.data.settings import ImageSettings
from bootvit.data.transforms.policies import apply_policy
from bootvit.data.transforms.preprocess import Preprocess, resized

_LOG_ASPECT = math.log(4 / 3)


class Draws(NamedTuple):
    """What chance decided for each image, so that it is the same on whichever worker the image lands."""

    shifts: np.ndarray  # count × 2
    flips: np.ndarray
    uniform: np.ndarray  # count × 10: four for the zoom, five for erasing, one to seed a policy and the noise

    def take(self, rows: np.ndarray) -> "Draws":
        return Draws(*(values[rows] for values in self))


def crop_and_flip(images: Tensor, shifts: Tensor, flips: Tensor, padding: int, fill: str = "zeros") -> Tensor:
    """Crops each padded image (count × side × side × 3) at its own (row, column), then mirrors those flagged."""
    count, side = images.shape[:2]
    pixels = torch.arange(side, device=images.device)
    if fill == "mirror":
        beyond = torch.arange(-padding, side + padding, device=images.device)
        reflected = (side - 1 - (side - 1 - beyond.abs()).abs()).clamp(min=0)
        padded = images.index_select(1, reflected).index_select(2, reflected)
    else:
        padded = F.pad(images, (0, 0, *[padding] * 4))
    rows = shifts[:, :1] + pixels + torch.arange(count, device=images.device)[:, None] * padded.shape[1]
    columns = shifts[:, 1:] + torch.where(flips[:, None], side - 1 - pixels, pixels)
    sources = rows[:, :, None] * padded.shape[2] + columns[:, None, :]
    return padded.flatten(0, 2).index_select(0, sources.flatten()).view(images.shape)


def zoom_and_flip(images: Tensor, uniform: np.ndarray, flips: np.ndarray, least: float, side: int) -> Tensor:
    """A random resized crop: a box of `least` to all of the area, and an aspect of 3/4 to 4/3 that fits."""
    area = least + (1 - least) * uniform[:, 0]
    stretch = np.exp((uniform[:, 1] - 0.5) * np.minimum(_LOG_ASPECT, -np.log(area)))
    extents = np.sqrt(area)[:, None] * np.column_stack([stretch, 1 / stretch])
    maps = np.zeros((len(images), 2, 3), np.float32)
    maps[:, 0, 0], maps[:, 1, 1] = extents[:, 0] * (1 - 2 * flips), extents[:, 1]
    maps[:, :, 2] = (2 * uniform[:, 2:4] - 1) * (1 - extents)
    grid = F.affine_grid(send(maps, images.device), [len(images), 3, side, side], align_corners=False)
    sampled = F.grid_sample(images.permute(0, 3, 1, 2).float(), grid, padding_mode="border", align_corners=False)
    return sampled.round_().byte().permute(0, 2, 3, 1)


def erase(images: Tensor, uniform: np.ndarray, chance: float) -> None:
    """Fills a box of 2 to 33 % of the area, with an aspect of 0.3 to 3.3, with standard normal noise."""
    side = images.shape[-1]
    for index in np.flatnonzero(uniform[:, 0] < chance):
        _, area, aspect, down, across, seed = uniform[index]
        length, stretch = side * math.sqrt(0.02 + area * (1 / 3 - 0.02)), 0.3 ** (aspect - 0.5)
        height, width = (min(side, max(1, round(extent))) for extent in (length * stretch, length / stretch))
        top, left = int(down * (side - height + 1)), int(across * (side - width + 1))
        noise = np.random.default_rng(int(seed * 2**53)).standard_normal((3, height, width), np.float32)
        images[index, :, top : top + height, left : left + width] = send(noise, images.device)


def padding_of(settings: ImageSettings, side: int) -> int:
    return round(settings.crop * settings.centre * side)


def augmented(pixels: Tensor, draws: Draws, settings: ImageSettings, preprocess: Preprocess) -> Tensor:
    """A network's input, from stored pixels. The work is done at their own size, and resizing comes last."""
    if settings.policy == "none":  # a policy needs the images on the host
        pixels = send(pixels, preprocess.mean.device)
    centre, padding = preprocess.cropped(pixels), padding_of(settings, pixels.shape[1])
    if settings.zoom < 1:
        centre = zoom_and_flip(pixels, draws.uniform[:, :4], draws.flips, settings.zoom, centre.shape[1])
    elif padding or settings.flip:
        shifts, flips = send(draws.shifts, pixels.device), send(draws.flips > 0, pixels.device)
        centre = crop_and_flip(centre, shifts, flips, padding, settings.padding)
    if settings.policy != "none":
        centre = apply_policy(centre, draws.uniform[:, -1], settings)
    images = preprocess.standardised(send(centre, preprocess.mean.device))
    if settings.erase:
        erase(images, draws.uniform[:, 4:], settings.erase)
    return resized(images, preprocess.image_size)
