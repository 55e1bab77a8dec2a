"""The optimiser, and its rate as a plain function of the step."""

import math

import torch
from torch import nn

from bootvit.recipe.schema import OptimSettings


def build_optimiser(settings: OptimSettings, module: nn.Module) -> torch.optim.Optimizer:
    if settings.name == "sgd":
        return torch.optim.SGD(module.parameters(), settings.lr, momentum=0.9, weight_decay=settings.weight_decay)
    return torch.optim.AdamW(module.parameters(), settings.lr, weight_decay=settings.weight_decay, fused=True)


def learning_rate(settings: OptimSettings, step: int, steps: int) -> float:
    warmup = int(settings.warmup * steps)
    if step < warmup:
        return settings.lr * (step + 1) / warmup
    return settings.lr * (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2
