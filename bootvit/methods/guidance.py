"""The feature term between a ViT and a network of another shape, and the keys that name such a guide."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from bootvit.methods.base import MethodSettings
from bootvit.methods.losses import Adaptation, on_smaller_grid

AUTO = "auto"


class GuideSettings(MethodSettings):
    guide: str | None = None
    """A frozen network whose features the ViT copies: a run, an export, `timm/NAME`, or in a study `arm:NAME`. \
`auto` trains a `guide_cnn` first."""
    guide_size: int | None = Field(None, ge=2, le=4096)
    """Side in pixels at which a named guide sees the images; null for its own."""
    guide_width: int = Field(12, ge=1)
    """Channels of the first convolution of the `auto` guide, or of the `cheap` agent."""
    guide_share: float = Field(0.33, gt=0, lt=1)
    """The `auto` guide's share of `train.flops`. Under another budget it trains as long as the ViT."""
    guide_lr: float = Field(1e-2, gt=0)
    """The `auto` guide's peak rate, under Muon."""
    guide_weight_decay: float = Field(0.3, ge=0)
    """The `auto` guide's weight decay."""


def spread_evenly(blocks: int, guide_blocks: int) -> list[int]:
    """The guide's block that each of the ViT's pairs with. The last always pairs with the last."""
    last, gaps = guide_blocks - 1, max(1, blocks - 1)
    return [last - round(from_end * last / gaps) for from_end in reversed(range(blocks))]


class Guidance(nn.Module):
    """A learned linear map for each of the ViT's blocks, onto the channels of the guide's. They serve only training."""

    def __init__(self, widths: Sequence[int], guide_widths: Sequence[int], adaptation: Adaptation) -> None:
        super().__init__()
        self.partners, self.adaptation = spread_evenly(len(widths), len(guide_widths)), adaptation
        self.adapters = nn.ModuleList(
            nn.Linear(width, guide_widths[partner]) for width, partner in zip(widths, self.partners, strict=True)
        )

    def forward(self, blocks: list[Tensor], guide_blocks: list[Tensor]) -> Tensor:
        """Over blocks, the sum of the mean squared difference from the guide's standardised grid."""
        distances = []
        for grid, partner, adapter in zip(blocks, self.partners, self.adapters, strict=True):
            tokens, target = on_smaller_grid(grid, guide_blocks[partner].detach(), self.adaptation)
            distances.append(F.mse_loss(adapter(tokens).float(), F.layer_norm(target.float(), target.shape[-1:])))
        return torch.stack(distances).sum()
