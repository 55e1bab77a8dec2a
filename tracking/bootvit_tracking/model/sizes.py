"""The trackers that `model.name` chooses from."""

from typing import Any

from bootvit.extend import register
from bootvit_tracking.model.settings import TrackerSettings
from bootvit_tracking.model.tracker import Tracker


class Taptr(TrackerSettings):
    def build(self) -> Tracker:
        return Tracker(self)

    def start(self, network: Tracker) -> None:
        if self.pretrained and self.backbone == "resnet50":
            network.features.backbone.load_imagenet()  # type: ignore[operator]

    @classmethod
    def recipe_defaults(cls) -> dict[str, Any]:
        """The papers' training, with our choices where they are silent."""
        optim = {"optim.lr": 2e-4, "optim.ema": 0.999, "data.jitter": 0.2}
        data = {"data.image_size": 512, "data.frames": 24, "data.points": 750}
        return optim | data | {"train.batch_size": 32, "train.accumulate": 4, "train.steps": 9000}


class _Tiny(Taptr):
    @classmethod
    def recipe_defaults(cls) -> dict[str, Any]:
        return {"optim.lr": 1e-3, "train.batch_size": 1, "train.steps": 7000, "train.precision": "fp32"}


_V2: dict[str, Any] = {"cost_volume": False, "key_aware": True, "position_update": True}
_TINY: dict[str, Any] = {"backbone": "tiny", "width": 64, "heads": 4, "depth": 3, "encoder_depth": 0, "ffn_width": 128}
# Their clips are one window long, so content that was handed over would be new to them.
register("taptr_tiny", _Tiny, **_TINY, cost_grid=5, handover="never")
register("taptr_v2_tiny", _Tiny, **_TINY, **_V2, cost_grid=5, handover="never")
register("taptr", Taptr)
register("taptr_v2", Taptr, **_V2, depth=5)
