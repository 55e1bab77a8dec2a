"""The optimisers, and their rate as a plain function of the step."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from bootvit.errors import InputError
from bootvit.methods.base import Method
from bootvit.models.parameter_groups import ParameterGroups
from bootvit.schema import OptimSettings
from bootvit.training.muon import Muon


def _rate_shares(layers: Sequence[Sequence[Tensor]], decay: float) -> dict[Tensor, float]:
    """The last layer's rate is `decay` of the whole, and each one below has that share of the next one's."""
    if not layers and decay < 1:
        raise InputError(
            "optim.layer_decay counts a network's blocks, and this one has none. "
            "Set it to 1, or give a plugin's network `parameter_groups`."
        )
    return {weight: decay ** (len(layers) - index) for index, layer in enumerate(layers) for weight in layer}


def hidden_matrices(settings: OptimSettings, method: Method) -> list[Tensor]:
    """What Muon steps. Inputs, outputs, tables and depth-wise filters do better under AdamW."""
    if settings.name != "muon":
        return []
    offered = method.parameter_groups()
    others = {*offered.ends, *offered.tables}
    matrices = (weight for weight in method.parameters() if weight.ndim >= 2 and min(weight.shape[:2]) > 1)
    return [weight for weight in matrices if weight not in others]


def _rate_on(device: torch.device) -> Tensor:
    """Of the type that the device's fused kernels work with."""
    return torch.zeros((), device=device, dtype=torch.float64 if device.type == "cpu" else torch.float32)


def _groups(settings: OptimSettings, offered: ParameterGroups, weights: Sequence[Tensor]) -> list[dict[str, Any]]:
    """Those weights by their share of the rate and their weight decay."""
    shares, tables = _rate_shares(offered.layers, settings.layer_decay), set(offered.tables)
    members: dict[tuple[float, float], list[Tensor]] = {}
    for weight in weights:
        spared = not settings.decay_all and (weight.ndim < 2 or weight in tables)
        members.setdefault((shares.get(weight, 1.0), 0.0 if spared else settings.weight_decay), []).append(weight)
    return [
        {"params": group, "share": share, "weight_decay": decay, "lr": _rate_on(group[0].device)}
        for (share, decay), group in members.items()
    ]


def _fused_sgd(groups: list[dict[str, Any]], lr: float) -> torch.optim.SGD:
    sgd = torch.optim.SGD(groups, lr, momentum=0.9, fused=True)
    # The kernel starts all momenta at once, and would fail on a weight whose first gradient comes later.
    for group in groups:
        for weight in group["params"]:
            sgd.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
    return sgd


def build_optimisers(settings: OptimSettings, method: Method) -> list[torch.optim.Optimizer]:
    """Each weight belongs to one of them. Their rates are tensors on the device, which `set_rate` fills."""
    offered, matrices = method.parameter_groups(), hidden_matrices(settings, method)
    optimisers: list[torch.optim.Optimizer] = []
    if matrices:
        optimisers.append(Muon(_groups(settings, offered, matrices), settings.lr))
    taken = set(matrices)
    if rest := _groups(settings, offered, [weight for weight in method.parameters() if weight not in taken]):
        # Only the fused kernels read the rate where it lies. The others would fetch it to the host.
        if settings.name == "sgd":
            optimisers.append(_fused_sgd(rest, settings.lr))
        else:
            optimisers.append(torch.optim.AdamW(rest, settings.lr, fused=True))
    return optimisers


def set_rate(optimiser: torch.optim.Optimizer, rate: float) -> None:
    for group in optimiser.param_groups:
        group["lr"].fill_(group["share"] * rate)


def learning_rate(settings: OptimSettings, step: int, steps: int) -> float:
    warmup = int(settings.warmup * steps)
    if step < warmup:
        return settings.lr * (step + 1) / warmup
    if settings.schedule == "linear":
        return settings.lr * (steps - step) / (steps - warmup)
    return settings.lr * (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2


@contextmanager
def uphill(module: nn.Module, radius: float) -> Iterator[None]:
    """SAM's second pass: inside, the weights stand `radius` along their gradient, which is cleared."""
    weights: list[Tensor] = [weight for weight in module.parameters() if weight.grad is not None]
    gradients = [weight.grad for weight in weights if weight.grad is not None]
    state = [*weights, *module.buffers()]  # BatchNorm's statistics are to count the batch once
    with torch.no_grad():
        saved = [tensor.clone() for tensor in state]
        torch._foreach_mul_(gradients, radius / (nn.utils.get_total_norm(gradients) + 1e-12))
        torch._foreach_add_(weights, gradients)
    for weight in weights:
        weight.grad = None
    yield
    with torch.no_grad():
        torch._foreach_copy_(state, saved)
