"""mLiT: a light ViT with grouped-query attention and a mixture of experts."""

from typing import Any

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from bootvit.models.attention import DotProductAttention, onto_patches, scores
from bootvit.models.base import ClassifierSettings, FittedPatch, Network, Output, Shape, inputs_of, tokens_objection
from bootvit.models.blocks import drop_path
from bootvit.models.experts import BatchTotal, Experts, imbalance
from bootvit.registry import register


class MlitSettings(ClassifierSettings):
    depth: int = Field(15, ge=1)
    width: int = Field(144, ge=1)
    heads: int = Field(8, ge=1)
    patch: int = Field(FittedPatch(3), ge=1)
    dropout: float = Field(0.1, ge=0, lt=1)
    drop_path: float = Field(0.0, ge=0, lt=1)
    group: int = Field(2, ge=1)
    """Query heads that share their keys and values."""
    hidden_first: int = Field(144, ge=1)
    """An expert's hidden size in the first block; it changes linearly with depth."""
    hidden_last: int = Field(72, ge=1)
    """An expert's hidden size in the last block."""
    chosen: int = Field(2, ge=1, le=2)
    """Experts that serve a token, of the 3, 4 and 5 in each third of the blocks."""
    balance: float = Field(0.005, ge=0)
    """Weight of the importance and load losses: the paper's 0.01 times its β of 0.5."""
    balance_power: int = Field(1, ge=1, le=2)
    """1 for the coefficient of variation; 2 for its square, as Shazeer et al. have it."""

    @classmethod
    def recipe_defaults(cls) -> dict[str, Any]:
        return {"data.image_size": 36}

    def objection(self, image_size: int) -> str | None:
        if self.heads % self.group:
            return f"model.heads is {self.heads} and model.group is {self.group}. Make the heads a multiple of it."
        return tokens_objection(self.shape(image_size), image_size)

    def shape(self, image_size: int) -> Shape:
        return Shape(self.depth, self.width, self.heads, self.patch)

    def build(self, image_size: int, classes: int) -> Network:
        return Mlit(self, image_size, classes)


class GroupedAttention(nn.Module):
    def __init__(self, width: int, heads: int, group: int) -> None:
        super().__init__()
        self.num_heads, self.group = heads, group
        self.qkv, self.proj = nn.Linear(width, width + 2 * width // group), nn.Linear(width, width)
        self.attend = DotProductAttention()

    def project(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        heads = [self.num_heads, *[self.num_heads // self.group] * 2]
        q, k, v = (part.transpose(1, 2) for part in self.qkv(x).unflatten(2, (sum(heads), -1)).split(heads, 2))
        return q, k, v

    def forward(self, x: Tensor) -> Tensor:
        return self.proj(self.attend(*self.project(x)).transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self, settings: MlitSettings, index: int, experts: int) -> None:
        super().__init__()
        width, last, self.settings = settings.width, max(1, settings.depth - 1), settings
        hidden = settings.hidden_last + (settings.hidden_first - settings.hidden_last) * (last - index) // last
        self.drop_path = settings.drop_path * index / last
        self.norm1, self.attn = nn.LayerNorm(width), GroupedAttention(width, settings.heads, settings.group)
        self.norm2, self.experts = nn.LayerNorm(width), Experts(width, hidden, experts, settings.chosen)
        self.dropout, self.total = nn.Dropout(settings.dropout), BatchTotal()

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The tokens, and the block's weighted balance loss."""
        x = x + drop_path(self.attn(self.norm1(x)), self.drop_path, self.training)
        mixed, usage = self.experts(self.norm2(x))
        x = x + drop_path(self.dropout(mixed), self.drop_path, self.training)
        return x, self.settings.balance * imbalance(self.total(usage), self.settings.balance_power)


def run_blocks(blocks: nn.ModuleList, x: Tensor) -> tuple[list[Tensor], Tensor]:
    """Each block's output, and the sum of their balance losses."""
    outputs, losses = [], []
    for block in blocks:
        x, loss = block(x)
        outputs.append(x)
        losses.append(loss)
    return outputs, torch.stack(losses).sum()


class Mlit(Network):
    """The class token comes first and not last, which is the same model."""

    def __init__(self, settings: MlitSettings, image_size: int, classes: int) -> None:
        super().__init__()
        width, self.settings, self.side = settings.width, settings, image_size // settings.patch
        self.patch_embed = nn.Linear(3 * settings.patch**2, width, bias=False)
        self.pos_embed = nn.Parameter(0.02 * torch.randn(1, self.side**2 + 1, width))
        self.blocks = nn.ModuleList(Block(settings, i, 3 + 3 * i // settings.depth) for i in range(settings.depth))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, classes, bias=False)

    def patches(self, images: Tensor) -> Tensor:
        grid = images.permute(0, 2, 3, 1).unflatten(2, (self.side, -1)).unflatten(1, (self.side, -1))
        return grid.transpose(2, 3).flatten(3).flatten(1, 2)

    def embed(self, patches: Tensor) -> Tensor:
        return F.pad(self.patch_embed(patches), (0, 0, 1, 0)) + self.pos_embed

    def forward(self, images: Tensor, blocks: bool = False) -> Output:
        outputs, balance = run_blocks(self.blocks, self.embed(self.patches(images)))
        grids = [x[:, 1:].unflatten(1, (self.side, self.side)) for x in outputs if blocks]
        return Output(self.head(self.norm(outputs[-1][:, 0])), grids, balance=balance)

    def attention(self, images: Tensor) -> list[Tensor]:
        layers, maps = [layer for layer in self.modules() if isinstance(layer, GroupedAttention)], []
        for layer, x in zip(layers, inputs_of([*layers], self, images), strict=True):
            q, k, _ = layer.project(x)
            maps.append(onto_patches(scores(q, k.repeat_interleave(layer.group, 1)).softmax(-1), 1))
        return maps


register("mlit_s", MlitSettings)
register("mlit_xs", MlitSettings, depth=12, width=128, hidden_first=96, hidden_last=32)
register("mlit_xxs", MlitSettings, depth=9, width=108, heads=6, hidden_first=81, hidden_last=27)
