"""The ViT, with DeiT's and ViT-X's parts as switches. Its weights carry timm's names."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bootvit.models.attention import ATTENTIONS, Attention, onto_patches, split_heads
from bootvit.models.base import Network, Output, inputs_of
from bootvit.models.chunks import chunks, joined
from bootvit.models.dropout import drop_path, dropout
from bootvit.models.local_start import start_locally
from bootvit.models.vit_settings import VitSettings


def _linear(settings: VitSettings, inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    if settings.deit_start:
        nn.init.normal_(layer.weight, std=0.02)
    else:
        nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class Mlp(nn.Module):
    def __init__(self, fc1: nn.Linear, fc2: nn.Linear, dropout: float) -> None:
        super().__init__()
        self.fc1, self.fc2, self.dropout = fc1, fc2, dropout

    def forward(self, x: Tensor) -> Tensor:
        return self.fc2(dropout(F.gelu(self.fc1(x)), self.dropout, self.training))


class Block(nn.Module):
    def __init__(self, settings: VitSettings, index: int) -> None:
        super().__init__()
        width, self.dropout = settings.width, settings.dropout
        self.drop_path = settings.drop_path * index / max(1, settings.depth - 1)
        self.norm1 = nn.LayerNorm(width, settings.norm_eps)
        projections = _linear(settings, width, 3 * width), _linear(settings, width, width)
        self.attn = ATTENTIONS[settings.attention](*projections, settings.heads, settings.dropout)
        self.norm2 = nn.LayerNorm(width, settings.norm_eps)
        self.mlp = Mlp(_linear(settings, width, 4 * width), _linear(settings, 4 * width, width), settings.dropout)

    def _dropped(self, branch: Tensor) -> Tensor:
        return drop_path(dropout(branch, self.dropout, self.training), self.drop_path, self.training)

    def forward(self, x: Tensor, queries: int | None = None) -> Tensor:
        x = x[:, :queries] + self._dropped(self.attn(self.norm1(x), queries))
        return x + self._dropped(self.mlp(self.norm2(x)))


class Shortcut(nn.Module):
    """ViT-X's SWConv. The tokens before the patches get zeros."""

    def __init__(self, width: int, side: int) -> None:
        super().__init__()
        self.side, self.norm = side, nn.BatchNorm2d(width)
        self.conv = nn.Conv2d(width, width, 3, padding=1, groups=width)

    def forward(self, x: Tensor) -> Tensor:
        prefix = x.shape[1] - self.side**2
        grid = F.gelu(x[:, prefix:]).unflatten(1, (self.side, self.side)).permute(0, 3, 1, 2)
        return F.pad(self.conv(self.norm(grid)).flatten(2).mT, (0, 0, prefix, 0))


class Vit(Network):
    def __init__(self, settings: VitSettings, image_size: int, classes: int) -> None:
        super().__init__()
        width, self.settings = settings.width, settings
        self.side, self.prefix = image_size // settings.patch, 1 + settings.distilled
        projection = nn.Conv2d(3, width, settings.patch, settings.patch)
        if settings.patch_init == "normal":
            nn.init.normal_(projection.weight)
        self.patch_embed = nn.ModuleDict({"proj": projection})
        self.cls_token = nn.Parameter(0.02 * torch.randn(1, 1, width))
        table = nn.Parameter(0.02 * torch.randn(1, self.side**2 + self.prefix, width))
        self.pos_embed = table if settings.positions else None
        self.blocks = nn.ModuleList(Block(settings, index) for index in range(settings.depth))
        self.norm = nn.LayerNorm(width, settings.norm_eps)
        self.head = _linear(settings, width, classes)
        if settings.distilled:
            self.dist_token = nn.Parameter(0.02 * torch.randn(1, 1, width))
            self.head_dist = _linear(settings, width, classes)
        spans = settings.shortcut and settings.depth // settings.shortcut
        self.shortcuts = nn.ModuleList(Shortcut(width, self.side) for _ in range(spans))
        if settings.local_start:
            start_locally(self, self.side, settings.heads)

    def forward(self, images: Tensor, blocks: bool = False) -> Output:
        x, settings = self.patch_embed["proj"](images).flatten(2).mT, self.settings
        tokens = [self.cls_token, self.dist_token] if settings.distilled else [self.cls_token]
        x = torch.cat([*(token.expand(x.shape[0], -1, -1) for token in tokens), x], 1)
        if self.pos_embed is not None:
            x = x + self.pos_embed
        # A shortcut's BatchNorm must see the whole batch.
        pieces = [x] if settings.shortcut else chunks(x, 4 * x[0].numel())
        read, *grids = map(joined, zip(*(self._encode(piece, blocks) for piece in pieces), strict=True))
        logits = self.head(read[:, 0])
        if not settings.distilled:
            return Output(logits, grids)
        both = torch.stack([logits, self.head_dist(read[:, 1])])
        fused = both.mean(0) if settings.fusion == "logits" else both.log_softmax(-1).logsumexp(0)
        return Output(fused, grids, (both[0], both[1]))

    def _encode(self, x: Tensor, blocks: bool) -> list[Tensor]:
        """What the heads read, then the blocks' grids."""
        settings, grids, entry = self.settings, [], x
        for number, block in enumerate(self.blocks, 1):
            if number == settings.depth and settings.pool == "token" and not blocks:
                x = block(x, self.prefix)  # nothing would read the patches
                break
            x = block(x)
            if settings.shortcut and number % settings.shortcut == 0:
                x = entry = x + self.shortcuts[number // settings.shortcut - 1](entry)
            if blocks:
                grids.append(x[:, self.prefix :].unflatten(1, (self.side, self.side)))
        read = self.norm(x[:, : self.prefix]) if settings.pool == "token" else self.norm(x[:, 1:]).mean(1, True)
        return [read, *grids]

    def attention(self, images: Tensor) -> list[Tensor]:
        if self.settings.attention == "xca":
            return []
        layers = [layer for layer in self.modules() if isinstance(layer, Attention)]
        return [
            onto_patches(layer.weights(*split_heads(layer.qkv(x), layer.num_heads)[:2]), self.prefix)
            for layer, x in zip(layers, inputs_of([*layers], self, images), strict=True)
        ]

    def timm_config(self) -> dict[str, Any] | None:
        settings, clip_eps = self.settings, self.settings.norm_eps == 1e-5
        if settings.attention != "softmax" or settings.shortcut:
            return None
        if settings.distilled and (clip_eps or settings.fusion != "logits" or not settings.positions):
            return None
        arguments: dict[str, Any] = {
            "img_size": self.side * settings.patch,
            "patch_size": settings.patch,
            "embed_dim": settings.width,
            "depth": settings.depth,
            "num_heads": settings.heads,
        }
        arguments |= {} if settings.positions else {"pos_embed": "none"}
        arguments |= {} if settings.pool == "token" else {"global_pool": "avg", "fc_norm": False}
        # A configuration file cannot set LayerNorm's eps, but timm's CLIP variant has 1e-5.
        if clip_eps:
            return {"architecture": "vit_base_patch16_clip_224", "model_args": arguments | {"pre_norm": False}}
        name = "deit_base_distilled_patch16_224" if settings.distilled else "vit_base_patch16_224"
        return {"architecture": name, "model_args": arguments}
