"""Dropout. On a CPU, PyTorch's own masks cost as much as the matrix products around them."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


def keep_mask(shape: torch.Size, rate: float) -> Tensor:
    """Independent ones and zeros, a random byte each. They follow PyTorch's seed."""
    count, cut = math.prod(shape), int(256 * rate)
    source = np.random.SFC64(int(torch.randint(2**62, ())))
    keep = source.random_raw(-(-count // 8)).view(np.uint8)[:count] >= cut
    # A byte gives the rate to 1/256. A Poisson number of hits at random places adds exactly the rest.
    random, hits = np.random.Generator(source), max(0.0, count * math.log((1 - cut / 256) / (1 - rate)))
    keep[random.integers(count, size=random.poisson(hits))] = False
    return torch.from_numpy(keep.view(np.uint8)).view(shape)


def _masked(x: Tensor, keep: Tensor, scale: float) -> Tensor:
    factor = keep.to(x.dtype)  # mixed types would take a slow path
    return torch.addcmul(x.new_zeros(()), x, factor, value=scale, out=factor)


class _Mask(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, keep: Tensor, scale: float) -> Tensor:
        ctx.save_for_backward(keep)
        ctx.scale = scale
        return _masked(x, keep, scale)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _Mask.apply(gradient, ctx.saved_tensors[0], ctx.scale), None, None


def dropout(x: Tensor, rate: float) -> Tensor:
    return _Mask.apply(x, keep_mask(x.shape, rate), 1 / (1 - rate)) if rate else x


class CpuDropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p) if self.training else input
