"""The ViT, with DeiT's and ViT-X's parts as switches. Its weights carry timm's names."""

from typing import Any, ClassVar, Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from bootvit.models.attention import ATTENTIONS, Attention, AttentionKind, onto_patches, split_heads
from bootvit.models.base import ClassifierSettings, FittedPatch, Network, Output, Shape, inputs_of, tokens_objection
from bootvit.models.blocks import Block, Mlp
from bootvit.models.local_start import frequency_count, start_locally
from bootvit.registry import register

VIT_FAST = "vit_fast"  # the `fast` preset sizes it


class VitSettings(ClassifierSettings):
    depth: int = Field(6, ge=1)
    """Blocks."""
    width: int = Field(288, ge=1)
    """Channels of a token, or of `guide_cnn`'s first convolution."""
    heads: int = Field(9, ge=1)
    """Attention heads."""
    patch: int = Field(FittedPatch(16), ge=1)
    """Side of a patch in pixels. Left out, it is smaller where that would leave under 8 patches a side."""
    dropout: float = Field(0.1, ge=0, lt=1)
    """On attention weights, the MLP's hidden layer and both residual branches; in mLiT, on the experts' output."""
    drop_path: float = Field(0.0, ge=0, lt=1)
    """Stochastic depth of the last block; it rises linearly from 0."""
    patch_init: Literal["default", "normal"] = "default"
    """`normal` starts the patch projection at N(0, 1), as the authors' code does."""
    local_start: bool = False
    """Each head starts out reading one neighbouring patch. Only the starting weights change."""
    attention: AttentionKind = "softmax"
    """`entmax` is 1.5-entmax; `xca` is cross-covariance attention, over channels."""
    shortcut: int = Field(0, ge=0)
    """Blocks that each of ViT-X's depth-wise shortcuts spans; 0 for none."""
    positions: bool = True
    """The learned position table."""
    pool: Literal["token", "mean"] = "token"
    """What the classifier reads: the class token, or the mean over patches."""
    distilled: bool = False
    """DeiT's distillation token and its head."""
    fusion: Literal["logits", "softmax"] = "logits"
    """What is averaged over the two heads: DeiT's code takes the logits, its paper the probabilities."""

    norm_eps: ClassVar[float] = 1e-5
    deit_start: ClassVar[bool] = False  # linear layers start at N(0, 0.02²) and not Xavier-uniform

    def objection(self, image_size: int) -> str | None:
        if self.shortcut and self.depth % self.shortcut:
            return f"model.shortcut is {self.shortcut} and model.depth is {self.depth}. Use a span that divides it."
        if self.distilled and self.pool == "mean":
            return "model.pool is mean, but a distilled model reads its two tokens. Change one of them."
        if self.local_start and (self.attention == "xca" or not self.positions):
            return "model.local_start needs model.positions, and attention over tokens. Set it to false."
        if self.local_start and not frequency_count(self.width, self.heads):
            return "model.local_start needs 4 channels a head and 8 in all. Raise model.width, or set it to false."
        return tokens_objection(self.shape(image_size), image_size)

    def shape(self, image_size: int) -> Shape:
        return Shape(self.depth, self.width, self.heads, self.patch)

    def build(self, image_size: int, classes: int) -> Network:
        return Vit(self, image_size, classes)


def _linear(settings: VitSettings, inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    if settings.deit_start:
        nn.init.normal_(layer.weight, std=0.02)
    else:
        nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def _block(settings: VitSettings, index: int) -> Block:
    width, dropout = settings.width, settings.dropout
    projections = _linear(settings, width, 3 * width), _linear(settings, width, width)
    attention = ATTENTIONS[settings.attention](*projections, settings.heads, dropout)
    mlp = Mlp(_linear(settings, width, 4 * width), _linear(settings, 4 * width, width), dropout)
    drop_path = settings.drop_path * index / max(1, settings.depth - 1)
    return Block(attention, mlp, settings.norm_eps, dropout, drop_path)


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
        self.side = image_size // settings.patch
        self.prefix = 2 if settings.distilled else 1  # tokens before the patches
        projection = nn.Conv2d(3, width, settings.patch, settings.patch)
        if settings.patch_init == "normal":
            nn.init.normal_(projection.weight)
        self.patch_embed = nn.ModuleDict({"proj": projection})
        self.cls_token = nn.Parameter(0.02 * torch.randn(1, 1, width))
        table = nn.Parameter(0.02 * torch.randn(1, self.side**2 + self.prefix, width))
        self.pos_embed = table if settings.positions else None
        self.blocks = nn.ModuleList(_block(settings, index) for index in range(settings.depth))
        self.norm = nn.LayerNorm(width, settings.norm_eps)
        self.head = _linear(settings, width, classes)
        if settings.distilled:
            self.dist_token = nn.Parameter(0.02 * torch.randn(1, 1, width))
            self.head_dist = _linear(settings, width, classes)
        spans = settings.depth // settings.shortcut if settings.shortcut else 0
        self.shortcuts = nn.ModuleList(Shortcut(width, self.side) for _ in range(spans))
        if settings.local_start:
            start_locally(self, self.side, settings.heads)

    def forward(self, images: Tensor, blocks: bool = False) -> Output:
        settings = self.settings
        x = self.patch_embed["proj"](images).flatten(2).mT
        tokens = [self.cls_token, self.dist_token] if settings.distilled else [self.cls_token]
        x = torch.cat([*(token.expand(x.shape[0], -1, -1) for token in tokens), x], 1)
        if self.pos_embed is not None:
            x = x + self.pos_embed
        read, *grids = self.encode(x, blocks)
        logits = self.head(read[:, 0])
        if not settings.distilled:
            return Output(logits, grids)
        both = torch.stack([logits, self.head_dist(read[:, 1])])
        fused = both.mean(0) if settings.fusion == "logits" else both.log_softmax(-1).logsumexp(0)
        return Output(fused, grids, (both[0], both[1]))

    def encode(self, x: Tensor, blocks: bool) -> list[Tensor]:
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
        if settings.pool == "token":
            return [self.norm(x[:, : self.prefix]), *grids]
        return [self.norm(x[:, 1:]).mean(1, keepdim=True), *grids]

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


class _Deep(VitSettings):
    """The paper's ViT-B, whose agent serves the other 12-block sizes too."""

    norm_eps: ClassVar[float] = 1e-6

    def shape(self, image_size: int) -> Shape:
        return super().shape(image_size)._replace(post_norm=True, pools=(2, 8) if self.depth == 12 else (0, 1))


class _Deit(_Deep):
    deit_start: ClassVar[bool] = True


register(VIT_FAST, VitSettings, depth=3, width=48, heads=4, dropout=0.0, pool="mean", local_start=True)
register("vit_xs", VitSettings, depth=4, width=96, heads=3, dropout=0.0)
register("vit_s", VitSettings)
register("vit_b", _Deep, depth=12, width=384, heads=6, dropout=0.0)
for _size, _heads in (("ti", 3), ("s", 6), ("b", 12)):
    _body: dict[str, Any] = {"depth": 12, "width": 64 * _heads, "heads": _heads, "dropout": 0.0}
    register(f"deit_{_size}", _Deit, **_body)
    register(f"deit_{_size}_distilled", _Deit, **_body, distilled=True)
    if _size != "b":
        register(f"vitx_{_size}", _Deit, **_body, attention="xca", shortcut=1)
