"""From stored pixels to a network's input."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bootvit.data.images import ImageSet
from bootvit.data.pixels.decoding import centre_span

SAMPLED_PIXELS, LEAST_SAMPLED_IMAGES = 2_000_000, 64


def pixel_statistics(source: ImageSet, positions: np.ndarray) -> tuple[list[float], list[float]]:
    """Each channel's mean and standard deviation, from 0 to 255. A few million pixels fix them well enough."""
    stride = min(len(positions) * source.side**2 // SAMPLED_PIXELS, len(positions) // LEAST_SAMPLED_IMAGES)
    sample = positions[:: max(1, stride)]
    values = source.pixels[sample].reshape(-1, 3)
    counts = np.stack([np.bincount(channel, minlength=256) for channel in values.T])
    mean = counts @ np.arange(256) / len(values)
    variance = (counts * (np.arange(256) - mean[:, None]) ** 2).sum(1) / max(1, len(values) - 1)
    return mean.tolist(), np.sqrt(variance).clip(1).tolist()


def resized(images: Tensor, size: int) -> Tensor:
    if images.shape[-1] == size:
        return images
    return F.interpolate(images, size, mode="bilinear", antialias=images.shape[-1] > size)


class Preprocess(nn.Module):
    """Takes uint8 images, count × side × side × 3."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float], image_size: int, centre: float = 1.0) -> None:
        super().__init__()
        self.image_size, self.centre = image_size, centre
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32))
        self.register_buffer("std", torch.tensor(std, dtype=torch.float32))

    def cropped(self, images: Tensor) -> Tensor:
        span = centre_span(images.shape[1], self.centre)
        return images[:, span, span]

    def standardised(self, images: Tensor) -> Tensor:
        # By whole lines: a CPU is several times slower on three values at a time.
        lines, side = images.flatten(2), images.shape[2]
        standardised = (lines - self.mean.repeat(side)).div_(self.std.repeat(side))
        return standardised.unflatten(2, (side, 3)).permute(0, 3, 1, 2)

    def forward(self, images: Tensor) -> Tensor:
        return resized(self.standardised(self.cropped(images)), self.image_size)
