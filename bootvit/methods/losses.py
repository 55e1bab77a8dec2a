"""The terms of the bootstrapping objective."""

import math
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from bootvit.models.base import Output
from bootvit.models.conv import channels_first, channels_last

Adaptation = Literal["sequence", "pool2d"]
Decay = Literal["linear", "cosine", "none"]


def own_losses(output: Output) -> dict[str, Tensor]:
    return {} if output.balance is None else {"balance": output.balance}


def distillation(student: Tensor, teacher: Tensor, temperature: Tensor | float) -> Tensor:
    """T² · KL(teacher ‖ student) of the softened logits. The teacher gets no gradient."""
    log_student, log_teacher = ((z.float() / temperature).log_softmax(-1) for z in (student, teacher.detach()))
    divergence = F.kl_div(log_student, log_teacher, reduction="batchmean", log_target=True)
    return temperature**2 * divergence


def _shorten(grid: Tensor, rows: int, columns: int, adaptation: Adaptation) -> Tensor:
    if grid.shape[1:3] != (rows, columns):
        if adaptation == "sequence":
            grid, rows, columns = grid.flatten(1, 2)[:, None], 1, rows * columns
        # A Mac's GPU pools only by whole factors.
        divides = grid.shape[1] % rows == 0 and grid.shape[2] % columns == 0
        on_host = grid.is_mps and not divides
        pooled = F.adaptive_avg_pool2d(channels_first(grid.cpu() if on_host else grid), (rows, columns))
        grid = channels_last(pooled).to(grid.device)
    return grid.flatten(1, 2)


def on_smaller_grid(first: Tensor, second: Tensor, adaptation: Adaptation) -> tuple[Tensor, Tensor]:
    """Both grids as batch × tokens × channels, the larger one averaged down to the other."""
    rows, columns = min(first.shape[1:3], second.shape[1:3], key=math.prod)
    return _shorten(first, rows, columns, adaptation), _shorten(second, rows, columns, adaptation)


def feature_distance(vit: Tensor, agent: Tensor, adaptation: Adaptation) -> Tensor:
    """Mean squared difference of two standardised grids, on the smaller one. The agent gets no gradient."""
    grids = on_smaller_grid(vit, agent.detach(), adaptation)
    student, teacher = (F.layer_norm(grid.float(), grid.shape[-1:]) for grid in grids)
    return F.mse_loss(student, teacher)


def fade(decay: Decay, progress: Tensor | float) -> Tensor:
    """w(t), the share of β that is left."""
    progress = torch.as_tensor(progress)
    if decay == "linear":
        return 1 - progress
    if decay == "cosine":
        return (1 + torch.cos(math.pi * progress)) / 2
    return torch.ones_like(progress)
