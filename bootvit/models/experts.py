"""mLiT's mixture of SwiGLU experts, which share all but their first weight."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class BatchTotal(nn.Module):
    """Passes on a sum over the batch. Where workers share the batch, the trainer has it add theirs in."""

    over_workers: Callable[[Tensor], Tensor] | None = None

    def forward(self, own: Tensor) -> Tensor:
        # In evaluation, workers may have unequal numbers of batches, and one would wait for ever.
        return self.over_workers(own) if self.over_workers is not None and self.training else own


def gate(clean: Tensor, spread: Tensor, noisy: Tensor, chosen: int) -> tuple[Tensor, Tensor]:
    """Noisy top-k gating of tokens × experts. Returns the weights, and the experts' importance and load."""
    top, places = noisy.topk(chosen + 1)
    picked = torch.zeros_like(noisy, dtype=torch.bool).scatter(1, places[:, :chosen], True)
    weights = torch.zeros_like(noisy).scatter(1, places[:, :chosen], top[:, :chosen].softmax(1))
    threshold = torch.where(picked, top[:, chosen:], top[:, chosen - 1 : chosen])
    return weights, torch.stack([weights.sum(0), torch.special.ndtr((clean - threshold) / spread).sum(0)])


def imbalance(usage: Tensor, power: int) -> Tensor:
    """The coefficients of variation of importance and load."""
    return ((usage.std(1, correction=0) / (usage.mean(1) + 1e-10)) ** power).sum()


class Experts(nn.Module):
    def __init__(self, width: int, hidden: int, experts: int, chosen: int) -> None:
        super().__init__()
        self.experts, self.chosen = experts, chosen
        self.own, self.value = nn.Linear(width, experts * hidden), nn.Linear(width, hidden)
        self.out, self.gate = nn.Linear(hidden, width), nn.Linear(width, 2 * experts)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        tokens = x.flatten(0, 1)
        with torch.autocast("cpu" if x.is_meta else x.device.type, enabled=False):  # meta has no autocast
            clean, spread = self.gate(tokens.float()).chunk(2, 1)
            spread = F.softplus(spread).clamp(min=1e-6)
            noisy = clean + torch.randn_like(clean) * spread if self.training else clean
            weights, usage = gate(clean, spread, noisy, self.chosen)
        # The weights sum to 1, so the shared layers run once a token and nothing is dispatched.
        own = F.silu(self.own(tokens)).unflatten(1, (self.experts, -1))
        mixed = (own * weights[..., None].to(own.dtype)).sum(1)
        return self.out(mixed * self.value(tokens)).view(x.shape), usage
