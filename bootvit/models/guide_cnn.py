"""A CNN that costs about as much an image as the small ViT that it guides."""

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from bootvit.models.base import ClassifierSettings, Network, Output
from bootvit.models.conv import channels_last
from bootvit.registry import register

GUIDE_CNN = "guide_cnn"
_WIDTHS = (1, 2, 4, 4, 6)  # of each convolution, in units of the first
_POOLED = (0, 1, 3)  # the convolutions after which the grid is halved
_GRID = 32  # the side at which the first convolution works, or near it
_LEAST_POOLED = 4  # a smaller grid is not halved


class Stage(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, pooled: bool) -> None:
        super().__init__()
        # Wider than the stride, so that no pixel is skipped.
        self.conv = nn.Conv2d(inputs, outputs, stride + 2, stride, padding=1, bias=False)
        self.norm, self.pooled = nn.BatchNorm2d(outputs), pooled

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(self.conv(x))
        # Pooled first, so that the activation has a quarter of the work.
        return F.gelu(F.max_pool2d(x, 2, ceil_mode=True) if self.pooled else x)


class GuideCnn(Network):
    """Five convolutions. Its blocks are the last four."""

    def __init__(self, width: int, image_size: int, classes: int) -> None:
        super().__init__()
        stride = max(1, round(image_size / _GRID))
        side, inputs, stages = image_size // stride, 3, []
        for index, multiple in enumerate(_WIDTHS):
            pooled = index in _POOLED and side > _LEAST_POOLED
            stages.append(Stage(inputs, multiple * width, stride, pooled))
            inputs, stride = multiple * width, 1
            if pooled:
                side = (side + 1) // 2
        self.stages, self.head = nn.ModuleList(stages), nn.Linear(inputs, classes)
        self.block_widths = [multiple * width for multiple in _WIDTHS[1:]]

    def forward(self, images: Tensor, blocks: bool = False) -> Output:
        x, grids = images, []
        for stage in self.stages:
            x = stage(x)
            grids.append(channels_last(x))
        return Output(self.head(x.mean((2, 3))), grids[1:] if blocks else [])


class GuideCnnSettings(ClassifierSettings):
    width: int = Field(12, ge=1)

    @classmethod
    def recipe_defaults(cls) -> dict[str, object]:
        return {"method.name": "scratch", "optim.clip": None}

    def build(self, image_size: int, classes: int) -> Network:
        return GuideCnn(self.width, image_size, classes)


register(GUIDE_CNN, GuideCnnSettings)
