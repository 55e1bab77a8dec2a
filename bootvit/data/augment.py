"""Augmentation and preprocessing of whole batches, on the device that holds them."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn


def crop_and_flip(images: Tensor, shifts: Tensor, flips: Tensor, padding: int) -> Tensor:
    """Crops each zero-padded image (count × side × side × 3) at its own (row, column), then mirrors those flagged."""
    count, side = images.shape[:2]
    padded, pixels = F.pad(images, (0, 0, *[padding] * 4)), torch.arange(side, device=images.device)
    rows = shifts[:, :1] + pixels + torch.arange(count, device=images.device)[:, None] * padded.shape[1]
    columns = shifts[:, 1:] + torch.where(flips[:, None], side - 1 - pixels, pixels)
    sources = rows[:, :, None] * padded.shape[2] + columns[:, None, :]
    return padded.flatten(0, 2).index_select(0, sources.flatten()).view(images.shape)


class Preprocess(nn.Module):
    """Turns stored uint8 images into a network's input, standardised by the training images' own statistics."""

    mean: Tensor
    std: Tensor

    def __init__(self, training_images: np.ndarray, image_size: int) -> None:
        super().__init__()
        self.image_size = image_size
        # A few million pixels fix the statistics well enough.
        sample = training_images[:: max(1, min(training_images.size // 6_000_000, len(training_images) // 64))]
        std, mean = torch.std_mean(torch.tensor(sample).flatten(0, 2).double(), 0)
        self.register_buffer("mean", mean.float())
        self.register_buffer("std", std.float().clamp(min=1))

    def forward(self, images: Tensor) -> Tensor:
        x = ((images - self.mean) / self.std).permute(0, 3, 1, 2)
        if x.shape[-1] == self.image_size:
            return x
        return F.interpolate(x, self.image_size, mode="bilinear", antialias=x.shape[-1] > self.image_size)
