"""The optimiser, and its rate as a plain function of the step."""

import math
import re
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from bootvit.errors import InputError
from bootvit.methods.base import Losses
from bootvit.recipe.schema import OptimSettings

_TABLES = ("_token", "pos_embed", "temperature")


def _rate_shares(names: list[str], decay: float) -> list[float]:
    """The embeddings lie below the first block. What follows the last, and other networks, keep the whole rate."""
    blocks = [re.match(r"vit\.(?:model\.)?blocks\.(\d+)\.", name) for name in names]
    if not any(blocks) and decay < 1:
        raise InputError("optim.layer_decay counts a ViT's blocks, and this run has none. Set it to 1.")
    depth = max((int(block[1]) + 1 for block in blocks if block), default=0)
    return [
        decay ** (depth - int(block[1]) if block else (depth + 1) * bool(re.match(r"vit\..*(_embed|_token)", name)))
        for name, block in zip(names, blocks, strict=True)
    ]


def build_optimiser(settings: OptimSettings, module: nn.Module) -> torch.optim.Optimizer:
    groups: dict[tuple[float, float], dict[str, Any]] = {}
    weights = dict(module.named_parameters())
    for (name, weight), share in zip(weights.items(), _rate_shares(list(weights), settings.layer_decay), strict=True):
        decay = settings.weight_decay * (settings.decay_all or not (weight.ndim < 2 or name.endswith(_TABLES)))
        groups.setdefault((share, decay), {"params": [], "share": share, "weight_decay": decay})["params"].append(
            weight
        )
    if settings.name == "sgd":
        return torch.optim.SGD(list(groups.values()), settings.lr, momentum=0.9)
    return torch.optim.AdamW(list(groups.values()), settings.lr, fused=True)


def learning_rate(settings: OptimSettings, step: int, steps: int) -> float:
    warmup = int(settings.warmup * steps)
    if step < warmup:
        return settings.lr * (step + 1) / warmup
    return settings.lr * (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2


def sharpness_aware(module: nn.Module, radius: float, set_gradients: Callable[[], Losses]) -> Losses:
    """SAM: leaves the gradient from `radius` uphill, and returns the losses where the weights stand."""
    losses = set_gradients()
    weights = [weight for weight in module.parameters() if weight.grad is not None]
    state = [*weights, *module.buffers()]  # BatchNorm's statistics are to count the batch once
    with torch.no_grad():
        saved, slopes = [tensor.clone() for tensor in state], [w.grad for w in weights if w.grad is not None]
        scale = radius / (nn.utils.get_total_norm(slopes) + 1e-12)
        for weight, slope in zip(weights, slopes, strict=True):
            weight.addcmul_(slope, scale)
            weight.grad = None
    set_gradients()
    with torch.no_grad():
        for tensor, before in zip(state, saved, strict=True):
            tensor.copy_(before)
    return losses
