"""The tracker's settings, its ablations and its sizes."""

from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from bootvit.extend import ModelSettings, register

if TYPE_CHECKING:
    from bootvit_tracking.model.tracker import Tracker


class TrackerSettings(ModelSettings):
    task: ClassVar[str] = "tracking"

    backbone: Literal["resnet50", "tiny"] = "resnet50"
    """Four scales, at strides 8 to 64, or two, at strides 4 and 8."""
    pretrained: bool = True
    """Start ResNet-50 from timm's ImageNet weights."""
    width: int = Field(256, ge=8, multiple_of=8)
    heads: int = Field(8, ge=1)
    depth: int = Field(6, ge=1)
    encoder_depth: int = Field(2, ge=0)
    """Layers of deformable self-attention over each frame."""
    samples: int = Field(4, ge=1)
    """Places that a head reads at each scale."""
    ffn_width: int = Field(1024, ge=1)
    """Hidden size of the feed-forward networks."""
    window: int = Field(8, ge=2, multiple_of=2)
    """Frames decoded together. Windows overlap by half."""
    tau: float = Field(100.0, gt=0)
    """Temperature of the position encoding; 10,000 is the usual one."""
    cost_volume: bool = True
    """v1's correlations around each point."""
    cost_grid: int = Field(7, ge=1)
    """Side of the grid that is read from them."""
    cost_refresh: Literal["window", "layer", "never"] = "window"
    """When they are rebuilt from the queries' content."""
    cross_attention: bool = True
    """Deformable attention into the query's own frame."""
    key_aware: bool = False
    """v2: its weights come from comparing the query with the image."""
    position_update: bool = False
    """v2: its weights also move the point."""
    separate_weights: bool = True
    """v2: an MLP lets position and content use different weights."""
    self_attention: bool = True
    """Among the points of a frame."""
    temporal_attention: bool = True
    """Among the frames of a point."""
    content_update: bool = True
    """The residual update from the query's first content."""
    handover: Literal["rationed", "always", "never"] = "rationed"
    """How often content passes to the next window. Only clips longer than a window teach it to."""

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.width % self.heads:
            raise ValueError(
                f"model.width is {self.width} and model.heads is {self.heads}. Use a multiple of the heads"
            )
        if (self.key_aware or self.position_update) and not self.cross_attention:
            raise ValueError("model.cross_attention is false. Turn off model.key_aware and model.position_update too")
        return self

    @property
    def scales(self) -> int:
        return 4 if self.backbone == "resnet50" else 2

    def build(self) -> "Tracker":
        from bootvit_tracking.model.tracker import Tracker

        return Tracker(self)

    def start(self, network: "Tracker") -> None:
        if self.pretrained and self.backbone == "resnet50":
            network.features.backbone.load_imagenet()  # type: ignore[operator]

    @classmethod
    def recipe_defaults(cls) -> dict[str, Any]:
        """The papers' training, with our choices where they are silent."""
        optim = {"optim.lr": 2e-4, "optim.ema": 0.999, "data.jitter": 0.2}
        data = {"data.image_size": 512, "data.frames": 24, "data.points": 750}
        return optim | data | {"train.batch_size": 32, "train.accumulate": 4, "train.steps": 9000}


class _Tiny(TrackerSettings):
    @classmethod
    def recipe_defaults(cls) -> dict[str, Any]:
        return {"optim.lr": 1e-3, "train.batch_size": 1, "train.steps": 7000, "train.precision": "fp32"}


_V2: dict[str, Any] = {"cost_volume": False, "key_aware": True, "position_update": True}
_TINY: dict[str, Any] = {"backbone": "tiny", "width": 64, "heads": 4, "depth": 3, "encoder_depth": 0, "ffn_width": 128}
# Their clips are one window long, so content that was handed over would be new to them.
register("taptr_tiny", _Tiny, **_TINY, cost_grid=5, handover="never")
register("taptr_v2_tiny", _Tiny, **_TINY, **_V2, cost_grid=5, handover="never")
register("taptr", TrackerSettings)
register("taptr_v2", TrackerSettings, **_V2, depth=5)
