"""Starting weights under which each head reads one neighbouring patch: a stock ViT that begins near a CNN."""

import math
from typing import Any

import torch
from torch import Tensor

NEIGHBOURS = ((0, 1), (1, 0), (0, -1), (-1, 0), (1, 1), (-1, -1), (1, -1), (-1, 1))  # as (row, column)
_SHARPNESS = 2.0  # of the queries and keys that read the code
_OTHER_QUERIES_AND_KEYS, _MLP_OUTPUT = 0.3, 0.5  # shares of their usual start


def frequency_count(width: int, heads: int) -> int:
    """Each takes four channels. The code must fit in a head, and leave half of a token to the image."""
    return min(3, width // heads // 4, width // 8)


def _angles(places: Tensor, frequencies: Tensor) -> Tensor:
    """From (row, column) pairs to the row's angle at each frequency, and then the column's."""
    return (places[..., None] * frequencies).flatten(-2)


def position_code(side: int, frequencies: Tensor) -> Tensor:
    """For each patch, the sines of its angles and then their cosines."""
    angles = _angles(torch.cartesian_prod(torch.arange(side), torch.arange(side)), frequencies)
    return torch.cat([angles.sin(), angles.cos()], 1)


def shift_map(offset: tuple[int, int], frequencies: Tensor) -> Tensor:
    """The rotation that takes a patch's code to that of the patch at this offset."""
    angles = _angles(torch.tensor(offset), frequencies)
    sin, cos = angles.sin().diag(), angles.cos().diag()
    return torch.cat([torch.cat([cos, sin], 1), torch.cat([-sin, cos], 1)])


@torch.no_grad()
def start_locally(vit: Any, side: int, heads: int) -> None:
    """Rewrites a new ViT's weights, which have timm's names. All stay trainable."""
    width = vit.pos_embed.shape[-1]
    frequencies = math.pi * torch.tensor([1 / side, 0.45, 0.8][: frequency_count(width, heads)])
    size = 4 * len(frequencies)

    # The first channels hold the code, and nothing else writes there.
    vit.pos_embed[0, -(side**2) :, :size] = position_code(side, frequencies)
    writers = [vit.patch_embed.proj, *(layer for block in vit.blocks for layer in (block.attn.proj, block.mlp.fc2))]
    for layer in writers:
        layer.weight[:size] = 0
        layer.bias[:size] = 0

    for number, block in enumerate(vit.blocks):
        queries, keys, values = block.attn.qkv.weight.view(3, heads, -1, width)
        values[..., :size] = 0
        block.mlp.fc2.weight *= _MLP_OUTPUT
        for head in range(heads):
            offset = NEIGHBOURS[(number * heads + head) % len(NEIGHBOURS)]
            for weight, code_map in ((queries[head], shift_map(offset, frequencies)), (keys[head], torch.eye(size))):
                weight *= _OTHER_QUERIES_AND_KEYS
                weight[:size] = 0
                weight[:size, :size] = _SHARPNESS * code_map
