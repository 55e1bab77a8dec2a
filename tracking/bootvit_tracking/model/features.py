"""From frames to feature maps at several scales: the backbone, then the encoder."""

import torch
from torch import Tensor, nn

from bootvit import InputError
from bootvit_tracking.model.deformable import Deformable
from bootvit_tracking.model.parts import cell, encoded, mlp
from bootvit_tracking.model.settings import TrackerSettings

IMAGENET_WEIGHTS = "resnet50.a1_in1k"


class _Tiny(nn.Module):
    channels = (32, 64)

    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            nn.Sequential(nn.Conv2d(before, after, 3, stride, 1), nn.GroupNorm(8, after), nn.ReLU())
            for before, after, stride in ((3, 16, 2), (16, 32, 2), (32, 32, 1), (32, 64, 2))
        )

    def forward(self, frames: Tensor) -> list[Tensor]:
        fine = self.stages[2](self.stages[1](self.stages[0](frames)))
        return [fine, self.stages[3](fine)]


def _resnet(pretrained: bool) -> nn.Module:
    import timm

    return timm.create_model(IMAGENET_WEIGHTS, pretrained=pretrained, features_only=True, out_indices=(2, 3, 4))


class _Resnet(nn.Module):
    channels = (512, 1024, 2048, 2048)
    mean: Tensor
    std: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.body = _resnet(False)
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406])[:, None, None], persistent=False)
        self.register_buffer("std", torch.tensor([0.229, 0.224, 0.225])[:, None, None], persistent=False)

    def load_imagenet(self) -> None:
        try:
            self.body.load_state_dict(_resnet(True).state_dict())
        except Exception as error:  # the Hub's client, timm and safetensors each have their own
            raise InputError(
                f"model.pretrained: timm cannot load {IMAGENET_WEIGHTS} ({type(error).__name__}). "
                "Check the network, or set it to false."
            ) from None

    def forward(self, frames: Tensor) -> list[Tensor]:
        stages = self.body(((frames + 1) / 2 - self.mean) / self.std)
        return [*stages, stages[-1]]  # the projection halves the last one


class _EncoderLayer(nn.Module):
    def __init__(self, settings: TrackerSettings) -> None:
        super().__init__()
        width = settings.width
        self.attention, self.ffn = Deformable(settings), mlp(width, settings.ffn_width, width, silent=True)
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, maps: list[Tensor], places: Tensor, embedding: Tensor) -> list[Tensor]:
        x = torch.cat([scale.flatten(2) for scale in maps], 2).mT
        x = self.norm1(x + self.attention(x + embedding, places, maps).content)
        parts = self.norm2(x + self.ffn(x)).mT.split([scale[0, 0].numel() for scale in maps], 2)
        return [part.reshape(scale.shape) for part, scale in zip(parts, maps, strict=True)]


def _centres(scale: Tensor) -> Tensor:
    rows, columns = (torch.arange(side, device=scale.device) + 0.5 for side in scale.shape[2:])
    return torch.cartesian_prod(rows, columns).flip(1) * cell(scale)


class Features(nn.Module):
    def __init__(self, settings: TrackerSettings) -> None:
        super().__init__()
        self.settings, width = settings, settings.width
        self.backbone = _Resnet() if settings.backbone == "resnet50" else _Tiny()
        self.projections = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(channels, width, *((1, 1, 0) if scale < 3 else (3, 2, 1))), nn.GroupNorm(width // 8, width)
            )
            for scale, channels in enumerate(self.backbone.channels)
        )
        self.layers = nn.ModuleList(_EncoderLayer(settings) for _ in range(settings.encoder_depth))
        self.scale_embed = nn.Parameter(torch.randn(settings.scales, width)) if self.layers else None

    def forward(self, frames: Tensor) -> list[Tensor]:
        """frames: count × 3 × side × side, from -1 to 1."""
        maps = [project(stage) for project, stage in zip(self.projections, self.backbone(frames), strict=True)]
        if self.scale_embed is not None:
            centres = [_centres(scale) for scale in maps]
            places = torch.cat(centres)
            embedding = torch.cat([own.expand(len(at), -1) for own, at in zip(self.scale_embed, centres, strict=True)])
            embedding = embedding + encoded(places, self.settings.width, self.settings.tau)
            for layer in self.layers:
                maps = layer(maps, places[None], embedding)
        return maps
