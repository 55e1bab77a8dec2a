"""Muon (Jordan et al. 2024): momentum, made orthogonal before it is applied.

torch.optim.Muon takes no convolutions, and works in bf16, which most CPUs only emulate.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
_ITERATIONS = 5
_QUINTIC = (3.4445, -4.7750, 2.0315)  # takes singular values to near 1 in those few iterations
_ADAMW_RMS = 0.2  # an update of AdamW's usual size lets the two share a rate


def orthogonalised(matrices: Tensor) -> Tensor:
    """Newton–Schulz iterations on a batch of matrices that are no taller than wide."""
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    x = x.bfloat16() if x.is_cuda else x
    linear, cubic, quintic = _QUINTIC
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x


def _sides(weight: Tensor) -> tuple[int, int]:
    """The shorter and the longer side of a weight as a matrix, with a row for each output."""
    rows, columns = len(weight), weight.numel() // len(weight)
    return min(rows, columns), max(rows, columns)


def update_flops(weights: Iterable[Tensor]) -> int:
    """Of one step's matrix products."""
    return sum(_ITERATIONS * 2 * short**2 * (2 * long + short) for short, long in map(_sides, weights))


class Muon(torch.optim.Optimizer):
    def __init__(self, groups: list[dict[str, Any]], lr: float) -> None:
        super().__init__(groups, {"lr": lr, "weight_decay": 0.0})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            # Matrices of one shape go as one batch.
            by_shape: dict[tuple[int, int], list[Tensor]] = {}
            for weight in group["params"]:
                if weight.grad is not None:
                    by_shape.setdefault(_sides(weight), []).append(weight)
            for (short, long), weights in by_shape.items():
                updates = orthogonalised(torch.stack([self._direction(weight) for weight in weights]))
                for weight, update in zip(weights, updates, strict=True):
                    upright = update if len(weight) == short else update.mT
                    weight.mul_(1 - group["lr"] * group["weight_decay"])
                    weight.add_(upright.reshape(weight.shape), alpha=-group["lr"] * _ADAMW_RMS * long**0.5)

    def _direction(self, weight: Tensor) -> Tensor:
        """Nesterov's momentum, as a matrix that is no taller than wide."""
        state, gradient = self.state[weight], weight.grad
        assert gradient is not None
        if not state:
            state["momentum_buffer"] = torch.zeros_like(weight)
        matrix = gradient.lerp(state["momentum_buffer"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM).flatten(1)
        return matrix if len(matrix) <= matrix.shape[1] else matrix.mT
