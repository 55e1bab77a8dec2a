"""Muon (Jordan et al. 2024): momentum, made orthogonal before it is applied.

torch.optim.Muon takes no convolutions, and works in bf16, which most CPUs only emulate.
"""

from collections.abc import Iterable, Sequence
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


def _is_tall(weight: Tensor) -> bool:
    return len(weight) ** 2 > weight.numel()


def update_flops(weights: Iterable[Tensor]) -> int:
    """Of one step's matrix products."""
    return sum(_ITERATIONS * 2 * short**2 * (2 * long + short) for short, long in map(_sides, weights))


class Muon(torch.optim.Optimizer):
    def __init__(self, groups: list[dict[str, Any]], lr: float) -> None:
        super().__init__(groups, {"lr": lr, "weight_decay": 0.0})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            if not (weights := [weight for weight in group["params"] if weight.grad is not None]):
                continue
            # Matrices of one shape go as one batch.
            by_shape: dict[tuple[int, int], list[tuple[Tensor, Tensor]]] = {}
            for weight, direction in zip(weights, self._nesterov(weights), strict=True):
                by_shape.setdefault(_sides(weight), []).append((weight, direction.flatten(1)))
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            for (_, long), pairs in by_shape.items():
                batch = torch.stack([matrix.mT if _is_tall(weight) else matrix for weight, matrix in pairs])
                rate = group["lr"] * (_ADAMW_RMS * long**0.5)
                scaled = orthogonalised(batch).to(batch.dtype) * rate
                stepped = [weight for weight, _ in pairs]
                updates = [
                    (update.mT if _is_tall(weight) else update).reshape(weight.shape)
                    for weight, update in zip(stepped, scaled, strict=True)
                ]
                torch._foreach_sub_(stepped, updates)

    def _nesterov(self, weights: list[Any]) -> Sequence[Tensor]:
        """Updates the momenta, and returns the gradients that look ahead along them."""
        for weight in weights:
            if not self.state[weight]:
                self.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
        gradients = [weight.grad for weight in weights]
        momenta = [self.state[weight]["momentum_buffer"] for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
        return torch._foreach_lerp(gradients, momenta, MOMENTUM)
