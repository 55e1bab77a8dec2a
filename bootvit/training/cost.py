"""A network's size and arithmetic."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from bootvit.errors import InputError
from bootvit.methods import Method
from bootvit.models.conv import SharedConv
from bootvit.schema import Recipe, TrainSettings
from bootvit.tasks import Task


class Costs(NamedTuple):
    image_flops: int  # of a training step
    sizes: dict[str, int]  # parameters and MACs, by their columns' names


_counted: dict[tuple[object, ...], Costs] = {}


def count_parameters(network: nn.Module) -> int:
    """An agent that borrows attention's value rows is not charged for the query and key rows or their bias."""
    unused = [module.qkv for module in network.modules() if isinstance(module, SharedConv)]
    total = sum(weight.numel() for weight in network.parameters())
    return total - sum(2 * qkv.in_features**2 + qkv.out_features for qkv in unused)


def count_flops(module: nn.Module, forward: Callable[[], object]) -> int:
    """Of a forward pass: two for each multiply-accumulate of a matrix product or a convolution."""
    training = module.training
    # Fused attention kernels are invisible to the counter.
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        module.eval()
        forward()
    module.train(training)
    return counter.get_total_flops()


def count_macs(network: nn.Module, example: Tensor | Callable[[], object]) -> int:
    """Multiply-accumulates of a whole forward pass, which papers print as FLOPs.

    `example` is a classifier's images, or a call that runs the network.
    """
    return count_flops(network, example if callable(example) else partial(network, example, True)) // 2


def count_costs(recipe: Recipe, method: Method, task: Task, frozen_flops: int) -> Costs:
    """Counting is slow next to a short run, and a study repeats a few shapes, so each is counted once.

    `frozen_flops` are those of the teacher's and the guide's calls on one example.
    """
    # Of a loss's weight only 0 matters, which skips the term.
    choices = [bool(value) if key in ("alpha", "beta", "temperature") else value for key, value in recipe.method]
    data = task.source.fingerprint, recipe.data.model_copy(update={"fraction": 1.0})
    key = (type(task), type(method), recipe.task, recipe.model, *data, *choices, frozen_flops, repr(method))
    if key not in _counted:
        _counted[key] = _count_pass(method, task, frozen_flops)
    costs = _counted[key]
    return costs._replace(image_flops=2 * costs.image_flops) if recipe.optim.sam else costs


def _count_pass(method: Method, task: Task, frozen_flops: int) -> Costs:
    example, sizes = task.example(), {}
    for prefix, network in (("", method.kept()), ("agent_", method.networks().get("agent_"))):
        if network is not None:
            sizes[f"{prefix}parameters"] = count_parameters(network)
            sizes[f"{prefix}macs"] = count_macs(network, partial(task.apply, network, example))
    forward = count_flops(method, partial(method, example, torch.zeros((), device=task.device)))
    # A backward pass costs twice its forward pass, and a frozen network has none.
    return Costs(3 * forward - 2 * frozen_flops, sizes)


def budget_steps(settings: TrainSettings, steps_per_epoch: int, step_flops: float, spent: float) -> int:
    if settings.flops is None:
        return math.ceil(settings.share * (settings.steps or (settings.epochs or 0) * steps_per_epoch))
    if (steps := math.floor((settings.share * settings.flops - spent) / step_flops)) < 1:
        raise InputError(
            f"train.flops leaves no step: the run has {settings.share * settings.flops:.3g}, a step takes "
            f"{step_flops:.3g} and the runs that it builds on took {spent:.3g}. Raise it, or give them a smaller share."
        )
    return steps
