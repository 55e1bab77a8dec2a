"""Random erasing: a box of 2 to 33 % of the area, with an aspect of 0.3 to 3.3, becomes standard normal noise."""

import numpy as np
import torch
from torch import Tensor

from bootvit.data.batches import send
from bootvit.data.transforms.grouping import UNTOUCHED, Groups


def draw_noise(random: np.random.Generator, side: int) -> np.ndarray:
    """Each image takes a stretch of its own from this, so that no generator need run on the device."""
    return random.standard_normal(3 * side**2 + 2**16, np.float32)


class Erasing:
    def __init__(
        self, uniform: np.ndarray, chance: float, noise: np.ndarray, side: int, edges: np.ndarray, device: torch.device
    ) -> None:
        """`uniform` has six draws for each image."""
        coin, area, aspect, down, across, stretch = uniform.T
        length, ratio = side * np.sqrt(0.02 + area * (1 / 3 - 0.02)), 0.3 ** (aspect - 0.5)
        extents = np.column_stack([length * ratio, length / ratio]).round().clip(1, side)
        corners = np.floor(np.column_stack([down, across]) * (side - extents + 1))
        self.stretches = send(noise, device).unfold(0, 3 * side**2, 1)
        boxes = np.column_stack([corners, corners + extents, stretch * len(self.stretches)]).astype(np.int64)
        self.groups = Groups(np.where(coin < chance, 0, UNTOUCHED), boxes, edges, device)

    def apply(self, images: Tensor, block: int) -> None:
        """Changes standardised images, count × side × side × 3, in place."""
        for _, rows, boxes in self.groups.of(block):
            places = torch.arange(images.shape[1], device=images.device)
            within = (boxes[:, :2, None] <= places) & (places < boxes[:, 2:4, None])
            inside = within[:, 0, :, None] & within[:, 1].repeat_interleave(3, 1)[:, None]
            noise = self.stretches[boxes[:, 4]].view(inside.shape)
            erased = torch.where(inside, noise, images.index_select(0, rows).flatten(2))
            images.index_copy_(0, rows, erased.unflatten(2, (-1, 3)))
