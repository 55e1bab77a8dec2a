"""The generalised convolution Σ_h Φ_h X W_h + b, on batch × rows × columns × channels."""

import math
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bootvit.models.attention import Attention

PAPER_HEADS = range(5, 10)  # head counts whose window is 3×3


def channels_first(x: Tensor) -> Tensor:
    """A view that convolutions read as channels-last memory, their fastest layout."""
    return x.permute(0, 3, 1, 2)


def channels_last(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1)


def offsets(heads: int) -> list[tuple[int, int]]:
    """The (row, column) that each head reads, relative to the token."""
    reach = math.ceil(math.sqrt(heads))
    if heads in PAPER_HEADS:
        return list(product((-1, 0, 1), (-1, 0, 1)))[:heads]
    window = product(range(-reach, reach + 1), range(-reach, reach + 1))
    return sorted(window, key=lambda offset: math.hypot(*offset))[:heads]


class PrivateConv(nn.Module):
    """The first taps, row by row, of a 3×3 convolution."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.taps = heads if heads in PAPER_HEADS else 9
        bound = (self.taps * width) ** -0.5  # PyTorch's start for a convolution
        self.weight = nn.Parameter(torch.empty(width, self.taps, width).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(width).uniform_(-bound, bound))

    def forward(self, x: Tensor) -> Tensor:
        whole_rows = F.pad(self.weight, (0, 0, 0, -self.taps % 3)) if self.taps % 3 else self.weight
        kernel = channels_first(whole_rows.unflatten(1, (-1, 3)))
        # A kernel of two rows gives one output row too many.
        return channels_last(F.conv2d(channels_first(x), kernel, self.bias, padding=1))[:, : x.shape[1]]


class SharedConv(nn.Module):
    """Attention's value and output projections around a fixed shift of each head's channels."""

    shifts: Tensor

    def __init__(self, attention: Attention) -> None:
        super().__init__()
        self.qkv, self.proj = attention.qkv, attention.proj
        taps = offsets(attention.num_heads)
        self.reach = max(abs(distance) for tap in taps for distance in tap)
        shifts = torch.zeros(len(taps), 1, 2 * self.reach + 1, 2 * self.reach + 1)
        for head, (row, column) in enumerate(taps):
            shifts[head, 0, row + self.reach, column + self.reach] = 1
        # A depth-wise convolution with one-hot kernels shifts every head in one call.
        head_width = self.proj.in_features // len(taps)
        self.register_buffer("shifts", shifts.repeat_interleave(head_width, 0), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        width = x.shape[-1]
        values = channels_first(F.linear(x, self.qkv.weight[2 * width :]))
        return self.proj(channels_last(F.conv2d(values, self.shifts, padding=self.reach, groups=width)))
