"""Deformable attention, and v2's position update from its weights."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from bootvit_tracking.model.parts import bilinear, cell, correlations, zeroed
from bootvit_tracking.model.settings import TrackerSettings


class Attended(NamedTuple):
    content: Tensor
    scores: Tensor  # frames × queries × all samples, before they are divided by `temperature`
    offsets: Tensor  # frames × queries × all samples × 2, as shares of the frame


def shift(scores: Tensor, offsets: Tensor) -> Tensor:
    return (scores.float().softmax(-1)[..., None] * offsets).sum(-2)


class Deformable(nn.Module):
    def __init__(self, settings: TrackerSettings, key_aware: bool = False) -> None:
        super().__init__()
        width, (heads, scales, samples) = settings.width, (settings.heads, settings.scales, settings.samples)
        self.layout, self.temperature = (heads, scales, samples), math.sqrt(width) if key_aware else 1.0
        self.offsets = zeroed(nn.Linear(width, 2 * heads * scales * samples))
        self.weights = None if key_aware else zeroed(nn.Linear(width, heads * scales * samples))
        self.values, self.output = nn.Linear(width, width), zeroed(nn.Linear(width, width))
        angles = 2 * math.pi * torch.arange(heads) / heads
        rays = torch.stack([angles.cos(), angles.sin()], 1)[:, None, None] * torch.arange(1, samples + 1)[:, None] / 2
        self.offsets.bias.data = rays.repeat(1, scales, 1, 1).flatten()

    def forward(self, queries: Tensor, places: Tensor, maps: list[Tensor]) -> Attended:
        """queries: frames × queries × channels. maps: for each scale, frames × channels × rows × columns."""
        (frames, count, width), heads = queries.shape, self.layout[0]
        cells = torch.stack([cell(scale) for scale in maps])[:, None]
        offsets = self.offsets(queries).float().unflatten(2, (*self.layout, 2)) * cells
        targets = (places[:, :, None, None, None] + offsets).unbind(
            3
        )  # by scale: frames × queries × heads × samples × 2
        if self.weights is None:
            # Sampling is linear, so one channel of correlations stands for all the channels of a key.
            pairs = zip(maps, targets, strict=True)
            scores = torch.stack([bilinear(correlations(queries, m), at.flatten(0, 1))[:, 0] for m, at in pairs], 2)
        else:
            scores = self.weights(queries)
        scores = scores.view(frames, count, heads, -1)
        read = []
        for scale, at in zip(maps, targets, strict=True):
            values = self.values(scale.movedim(1, -1)).unflatten(3, (heads, -1)).permute(0, 3, 4, 1, 2)
            read.append(bilinear(values.flatten(0, 1), at.transpose(1, 2).flatten(0, 1)))
        weights = (scores / self.temperature).softmax(-1).transpose(1, 2).flatten(0, 1)[:, None]
        mixed = (torch.cat(read, -1) * weights).sum(-1).view(frames, width, count).mT
        return Attended(self.output(mixed), scores.flatten(2), offsets.flatten(2, 4))
