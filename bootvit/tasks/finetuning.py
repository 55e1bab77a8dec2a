"""Starts a classifier from a trained one's weights."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from bootvit.errors import InputError
from bootvit.models.base import Network
from bootvit.tasks.pretrained import Pretrained


def resized_positions(table: Tensor, tokens: int) -> Tensor:
    """A position table for that many tokens: the grid is resized bicubically, and the rows before it stay."""
    old, new = math.isqrt(table.shape[1]), math.isqrt(tokens)
    prefix = table.shape[1] - old**2
    grid = F.interpolate(table[:, prefix:].mT.unflatten(2, (old, old)), new, mode="bicubic", align_corners=False)
    # A new distillation token takes the class token's row.
    rows = table[:, :prefix][:, [min(row, prefix - 1) for row in range(tokens - new**2)]]
    return torch.cat([rows, grid.flatten(2).mT], 1)


def _heads(network: Network) -> int:
    return max(getattr(layer, "num_heads", 0) for layer in network.modules())


@torch.no_grad()
def copy_weights(parent: Pretrained, network: Network, classes: list[str]) -> None:
    theirs, ours, head = parent.network.portable_weights(), network.portable_weights(), network.classifier_names()
    optional = (*head, "dist_token")
    if spare := [name for name in theirs if name not in ours and not name.startswith(optional)]:
        raise InputError(f"model.init has {spare[0]}, which this model lacks. Give the model the same name and size.")
    for name, weight in ours.items():
        if (name.startswith(head) and parent.classes != classes) or (name.startswith(optional) and name not in theirs):
            continue
        found = theirs.get(name)
        if found is not None and name == "pos_embed" and found.shape[2] == weight.shape[2]:
            found = found if found.shape == weight.shape else resized_positions(found, weight.shape[1])
        if found is None or found.shape != weight.shape:
            there = "is missing" if found is None else f"has the shape {tuple(found.shape)}"
            raise InputError(
                f"model.init does not fit: its {name} {there}, and this model's has {tuple(weight.shape)}. "
                "Give the model the same name, size and model.patch."
            )
        weight.copy_(found)
    # No weight's shape shows the number of heads.
    if (heads := _heads(parent.network)) != _heads(network):
        raise InputError(f"model.init has {heads} heads, and this model {_heads(network)}. Set model.heads.")
