"""A network's size and arithmetic."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from bootvit.errors import InputError
from bootvit.methods import Method
from bootvit.models.conv import SharedConv
from bootvit.recipe.schema import Recipe, TrainSettings

_counted: dict[tuple[object, ...], int] = {}


def count_parameters(network: nn.Module) -> int:
    """An agent that borrows attention's value rows is not charged for the query and key rows or their bias."""
    unused = [module.qkv for module in network.modules() if isinstance(module, SharedConv)]
    total = sum(weight.numel() for weight in network.parameters())
    return total - sum(2 * qkv.in_features**2 + qkv.out_features for qkv in unused)


def _flops(module: nn.Module, work: Callable[[], Any], *key: object) -> int:
    # Counting is slow next to a short run, and a study repeats a few shapes.
    key += tuple((name, weight.shape) for name, weight in module.named_parameters())
    if key not in _counted:
        training = module.training
        module.eval()
        # Fused attention kernels are invisible to the counter.
        with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            work()
        module.train(training)
        _counted[key] = counter.get_total_flops()
    return _counted[key]


def count_macs(network: nn.Module, example: Tensor) -> int:
    """Multiply-accumulates of one whole forward pass, which papers print as FLOPs."""
    return _flops(network, partial(network, example, blocks=True), example.shape) // 2


def flops_per_image(recipe: Recipe, method: Method, example: tuple[Tensor, Tensor], teacher_macs: int) -> int:
    """Of a training step: two for a multiply-accumulate, and a backward pass at twice its forward pass."""
    structure = [value > 0 if key in ("alpha", "beta", "temperature") else value for key, value in recipe.method]
    forward = _flops(method, partial(method, example, 0.0), example[0].shape, recipe.model, teacher_macs, *structure)
    return (3 * forward - 4 * teacher_macs) * (2 if recipe.optim.sam else 1)


def budget_steps(settings: TrainSettings, steps_per_epoch: int, step_flops: float, spent: float) -> int:
    if settings.flops is None:
        return math.ceil(settings.share * (settings.steps or (settings.epochs or 0) * steps_per_epoch))
    if (steps := math.floor((settings.share * settings.flops - spent) / step_flops)) < 1:
        raise InputError(
            f"train.flops leaves no step: the run has {settings.share * settings.flops:.3g}, a step takes "
            f"{step_flops:.3g} and the runs that it builds on took {spent:.3g}. Raise it, or lower their train.share."
        )
    return steps
