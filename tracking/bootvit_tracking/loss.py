"""TAPTR's objective, on the assembled tracks."""

from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from bootvit.extend import Losses, MethodSettings, OneNetwork
from bootvit_tracking.data.clips import Batch


class LossSettings(MethodSettings):
    visibility_weight: float = Field(1.0, ge=0)
    """Of the cross-entropy, beside an L1 error in input pixels."""
    hidden_points: bool = True
    """Supervise the positions of hidden points too."""
    supervised: Literal["all", "layers", "last"] = "all"
    """Which positions are supervised: `layers` leaves out those after v2's position update."""


def _mean(values: Tensor, counted: Tensor) -> Tensor:
    """Within each clip and then over clips, so that workers may share a batch."""
    return (values.where(counted, 0).sum((1, 2)) / counted.sum((1, 2)).clamp(min=1)).mean()


class TrackingLoss(OneNetwork, name="tracks", task="tracking"):
    Settings = LossSettings

    def forward(self, batch: Batch, progress: Tensor) -> Losses:
        settings, tracks = self.settings, self.network(batch.video, batch.frames, batch.places)
        each = len(tracks.positions) // self.network.settings.depth  # two with v2's position update
        chosen = {"all": tracks.positions, "layers": tracks.positions[each - 1 :: each], "last": tracks.positions[-1:]}
        errors = (chosen[settings.supervised] - batch.tracks).abs().sum(-1).mean(0) * batch.video.shape[-1]
        times = torch.arange(batch.video.shape[1], device=errors.device)
        counted = (times[:, None] >= batch.frames[:, None]) & batch.visible.any(1, keepdim=True)
        # A sigmoid cannot reach a target beyond the frame.
        reachable = ((batch.tracks >= 0) & (batch.tracks <= 1)).all(-1) & (batch.visible | settings.hidden_points)
        surprise = F.binary_cross_entropy_with_logits(tracks.visibility, batch.visible.float(), reduction="none")
        return {
            "position": _mean(errors, counted & reachable),
            "visibility": settings.visibility_weight * _mean(surprise, counted),
        }
