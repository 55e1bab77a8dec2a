"""The agent: a CNN with the depth and width of a given ViT."""

from collections.abc import Iterator
from typing import Literal

import torch.nn.functional as F
from torch import Tensor, nn

from bootvit.models.base import Network, Output, Shape
from bootvit.models.blocks import Block, Mlp
from bootvit.models.conv import PrivateConv, SharedConv, channels_first, channels_last
from bootvit.models.parameter_groups import ParameterGroups

AgentKind = Literal["res-like", "base"]


def _stem(kind: AgentKind, patch: int, width: int) -> nn.Module:
    """The base stem gives the ViT's grid, the res-like one twice that on each side."""
    if kind == "base":
        return nn.Conv2d(3, width, patch, patch)
    if patch < 16:
        last = nn.Conv2d(32, width, 3, max(1, patch // 2), 1)
        return nn.Sequential(nn.Conv2d(3, 32, 3, 1, 1, bias=False), nn.BatchNorm2d(32), nn.GELU(), last)
    first, last = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.Conv2d(64, width, 3, patch // 8, 1)
    return nn.Sequential(first, nn.BatchNorm2d(64), nn.GELU(), nn.MaxPool2d(3, 2, 1), last)


class AgentBlock(nn.Module):
    def __init__(self, shape: Shape, dropout: float, twin: Block | None) -> None:
        super().__init__()
        width, self.post_norm = shape.width, shape.post_norm
        self.norm1, self.norm2 = nn.BatchNorm2d(width), nn.BatchNorm2d(width)
        if twin is None:
            self.conv: nn.Module = PrivateConv(width, shape.heads)
            self.mlp = Mlp(nn.Linear(width, 4 * width), nn.Linear(4 * width, width), dropout)
        else:
            self.conv = SharedConv(twin.attn)
            self.mlp = Mlp(twin.mlp.fc1, twin.mlp.fc2, dropout)

    def forward(self, x: Tensor) -> Tensor:
        for norm, branch in ((self.norm1, self.conv), (self.norm2, self.mlp)):
            if self.post_norm:
                x = x + channels_last(norm(channels_first(branch(x))))
            else:
                x = x + branch(channels_last(norm(channels_first(x))))
        return x


class Agent(Network):
    """With a `twin`, the blocks use that ViT's weights; stem, norms and head stay private."""

    def __init__(
        self, shape: Shape, classes: int, kind: AgentKind, dropout: float, twin: Network | None = None
    ) -> None:
        super().__init__()
        self.stem = _stem(kind, shape.patch, shape.width)
        twins = [None] * shape.depth if twin is None else [b for b in twin.modules() if isinstance(b, Block)]
        self.blocks = nn.ModuleList(AgentBlock(shape, dropout, block) for block in twins)
        self.pools = [at for at in shape.pools if kind == "res-like" and at < shape.depth - 1]
        self.norm, self.head = nn.BatchNorm2d(shape.width), nn.Linear(shape.width, classes)

    def forward(self, images: Tensor, blocks: bool = False) -> Output:
        x, grids = channels_last(self.stem(images)), []
        for index, block in enumerate(self.blocks):
            x = block(x)
            grids.append(x)
            if index in self.pools:
                x = channels_last(F.avg_pool2d(channels_first(x), 2, ceil_mode=True))
        pooled = channels_last(F.gelu(self.norm(channels_first(x)))).mean((1, 2))
        return Output(self.head(pooled), grids if blocks else [])

    def parameter_groups(self) -> ParameterGroups:
        layers = [list(layer.parameters()) for layer in (self.stem, *self.blocks)]
        return super().parameter_groups()._replace(layers=layers)

    def shared_weights(self) -> Iterator[tuple[str, slice]]:
        """The name of each weight that is the twin's, and the rows of it that the agent uses."""
        values, whole = slice(2 * self.head.in_features, None), slice(None)
        for name, module in self.named_modules():
            if isinstance(module, AgentBlock) and isinstance(module.conv, SharedConv):
                yield f"{name}.conv.qkv.weight", values
                for layer in ("conv.proj", "mlp.fc1", "mlp.fc2"):
                    yield f"{name}.{layer}.weight", whole
                    yield f"{name}.{layer}.bias", whole
