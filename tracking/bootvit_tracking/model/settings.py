"""The tracker's settings and its ablations."""

from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from bootvit.extend import ModelSettings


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
