"""The optimisers, and their rate as a plain function of the step."""

import math
import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from bootvit.errors import InputError
from bootvit.methods.base import Losses
from bootvit.models.base import Network
from bootvit.recipe.schema import OptimSettings
from bootvit.training.muon import Muon

_TABLES = ("_token", "pos_embed", "temperature")
_ENDS = ("patch_embed.", "stem.", "adapters.", "head.")  # layers that read pixels or give an output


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


def hidden_matrices(settings: OptimSettings, module: nn.Module) -> list[Tensor]:
    """What Muon steps. Inputs, outputs, tables and depth-wise filters do better under AdamW."""
    if settings.name != "muon":
        return []
    heads = (name for part in module.modules() if isinstance(part, Network) for name in part.classifier_names())
    ends = (*_ENDS, *heads)
    tables = {layer.weight for layer in module.modules() if isinstance(layer, nn.Embedding)}
    return [
        weight
        for name, weight in module.named_parameters()
        if weight.ndim >= 2 and min(weight.shape[:2]) > 1 and weight not in tables
        if not name.endswith(_TABLES) and not any(f".{end}" in f".{name}" for end in ends)
    ]


def _groups(settings: OptimSettings, module: nn.Module, chosen: Callable[[Tensor], bool]) -> list[dict[str, Any]]:
    groups: dict[tuple[float, float], dict[str, Any]] = {}
    weights = dict(module.named_parameters())
    for (name, weight), share in zip(weights.items(), _rate_shares(list(weights), settings.layer_decay), strict=True):
        spared = not settings.decay_all and (weight.ndim < 2 or name.endswith(_TABLES))
        decay = 0.0 if spared else settings.weight_decay
        if chosen(weight):
            group = groups.setdefault((share, decay), {"params": [], "share": share, "weight_decay": decay})
            group["params"].append(weight)
    return list(groups.values())


def build_optimisers(settings: OptimSettings, module: nn.Module) -> list[torch.optim.Optimizer]:
    """Each weight belongs to one of them."""
    matrices = set(hidden_matrices(settings, module))
    optimisers: list[torch.optim.Optimizer] = []
    if matrices:
        optimisers.append(Muon(_groups(settings, module, lambda weight: weight in matrices), settings.lr))
    if rest := _groups(settings, module, lambda weight: weight not in matrices):
        if settings.name == "sgd":
            optimisers.append(torch.optim.SGD(rest, settings.lr, momentum=0.9))
        else:
            optimisers.append(torch.optim.AdamW(rest, settings.lr, fused=True))
    return optimisers


def learning_rate(settings: OptimSettings, step: int, steps: int) -> float:
    warmup = int(settings.warmup * steps)
    if step < warmup:
        return settings.lr * (step + 1) / warmup
    if settings.schedule == "linear":
        return settings.lr * (steps - step) / (steps - warmup)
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
