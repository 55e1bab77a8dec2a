"""Small pieces that the encoder and the decoder share. Positions are (x, y), from 0 to 1."""

import math
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def bilinear(maps: Tensor, places: Tensor) -> Tensor:
    """maps: count × channels × rows × columns. places: count × a × b × 2. Gives count × channels × a × b."""
    return F.grid_sample(maps.float(), 2 * places - 1, align_corners=False)


def cell(maps: Tensor) -> Tensor:
    """A cell's width and height."""
    return torch.stack([torch.full((), 1 / side, device=maps.device) for side in (maps.shape[-1], maps.shape[-2])])


def correlations(content: Tensor, maps: Tensor) -> Tensor:
    """Each query's dot product with every cell of its frame: (frames · queries) × 1 × rows × columns."""
    return (content @ maps.flatten(2)).view(-1, 1, *maps.shape[2:])


def encoded(places: Tensor, width: int, tau: float) -> Tensor:
    rates = 2 * math.pi / tau ** (4 * torch.arange(width // 4, device=places.device) / width)
    angles = (places[..., None] * rates).flatten(-2)
    return torch.cat([angles.sin(), angles.cos()], -1)


def stepped(places: Tensor, step: Tensor) -> Tensor:
    return (places.logit(1e-4) + step.float()).sigmoid()


def zeroed(layer: nn.Linear) -> nn.Linear:
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def mlp(*widths: int, silent: bool = False) -> nn.Sequential:
    """A silent one starts by giving zeros."""
    *hidden, last = (nn.Linear(*pair) for pair in pairwise(widths))
    return nn.Sequential(*(part for layer in hidden for part in (layer, nn.ReLU())), zeroed(last) if silent else last)


@torch.no_grad()
def passing_mlp(copies: int, width: int, lift: float) -> nn.Sequential:
    """Starts as the scaled sum of its input's `copies` parts, for values above -`lift`."""
    first, last = nn.Linear(copies * width, width), nn.Linear(width, width)
    first.weight.copy_(torch.eye(width).repeat(1, copies) / math.sqrt(copies))
    last.weight.copy_(torch.eye(width))
    first.bias.fill_(lift)
    last.bias.fill_(-lift)
    return nn.Sequential(first, nn.ReLU(), last)


@torch.no_grad()
def route(network: nn.Module, linear_map: Tensor, gain: float) -> None:
    """Makes an MLP's first outputs carry a linear map of its input, through a pair of hidden units each."""
    *hidden, last = (layer for layer in network.children() if isinstance(layer, nn.Linear))
    count, weights = len(linear_map), torch.cat([linear_map, -linear_map])
    for layer in hidden:
        layer.weight[: 2 * count], layer.bias[: 2 * count] = weights, 0
        weights = torch.eye(2 * count, layer.out_features)
    last.weight[:count, : 2 * count] = gain * torch.cat([torch.eye(count), -torch.eye(count)], 1)
