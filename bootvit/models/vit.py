"""The ViT. Its weights carry timm's names, so they load into timm unchanged."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bootvit.models.chunks import chunks, joined
from bootvit.models.dropout import dropout
from bootvit.models.settings import VitSettings


class Output(NamedTuple):
    logits: Tensor
    blocks: list[Tensor]  # each block's output on its grid: batch × rows × columns × channels


def linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class Mlp(nn.Module):
    def __init__(self, fc1: nn.Linear, fc2: nn.Linear, dropout: float) -> None:
        super().__init__()
        self.fc1, self.fc2, self.dropout = fc1, fc2, dropout

    def forward(self, x: Tensor) -> Tensor:
        return self.fc2(dropout(F.gelu(self.fc1(x)), self.dropout, self.training))


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.qkv, self.proj = linear(width, 3 * width), linear(width, width)
        self.heads, self.dropout = heads, dropout

    def forward(self, x: Tensor, queries: int | None = None) -> Tensor:
        """The output for the first `queries` tokens."""
        q, k, v = (part.transpose(1, 2) for part in self.qkv(x).unflatten(2, (3, self.heads, -1)).unbind(2))
        q, rate = q[:, :, :queries], self.dropout * self.training
        if rate and x.is_cpu:  # the CPU's fused kernel has no dropout, and its fallback works in fp32
            mixed = dropout((q * q.shape[-1] ** -0.5 @ k.mT).softmax(-1), rate, True) @ v
        else:
            mixed = F.scaled_dot_product_attention(q, k, v, dropout_p=rate)
        return self.proj(mixed.transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self, settings: VitSettings) -> None:
        super().__init__()
        width, self.dropout = settings.width, settings.dropout
        self.norm1 = nn.LayerNorm(width, settings.norm_eps)
        self.attn = Attention(width, settings.heads, settings.dropout)
        self.norm2 = nn.LayerNorm(width, settings.norm_eps)
        self.mlp = Mlp(linear(width, 4 * width), linear(4 * width, width), settings.dropout)

    def forward(self, x: Tensor, queries: int | None = None) -> Tensor:
        x = x[:, :queries] + dropout(self.attn(self.norm1(x), queries), self.dropout, self.training)
        return x + dropout(self.mlp(self.norm2(x)), self.dropout, self.training)


class Vit(nn.Module):
    def __init__(self, settings: VitSettings, image_size: int, classes: int) -> None:
        super().__init__()
        width, self.side = settings.width, image_size // settings.patch
        projection = nn.Conv2d(3, width, settings.patch, settings.patch)
        if settings.patch_init == "normal":
            nn.init.normal_(projection.weight)
        self.patch_embed = nn.ModuleDict({"proj": projection})
        self.cls_token = nn.Parameter(0.02 * torch.randn(1, 1, width))
        self.pos_embed = nn.Parameter(0.02 * torch.randn(1, self.side**2 + 1, width))
        self.blocks = nn.ModuleList(Block(settings) for _ in range(settings.depth))
        self.norm = nn.LayerNorm(width, settings.norm_eps)
        self.head = linear(width, classes)

    def forward(self, images: Tensor, blocks: bool = False) -> Output:
        x = self.patch_embed["proj"](images).flatten(2).mT
        x = torch.cat([self.cls_token.expand(len(x), -1, -1), x], 1) + self.pos_embed
        pieces = [self._encode(piece, blocks) for piece in chunks(x, 4 * x[0].numel())]
        token, *grids = map(joined, zip(*pieces, strict=True))
        return Output(self.head(self.norm(token)), grids)

    def _encode(self, x: Tensor, blocks: bool) -> list[Tensor]:
        grids = []
        for block in self.blocks:
            # Nothing but a feature loss reads the last block's patches.
            x = block(x, 1 if block is self.blocks[-1] and not blocks else None)
            if blocks:
                grids.append(x[:, 1:].unflatten(1, (self.side, self.side)))
        return [x[:, 0], *grids]
