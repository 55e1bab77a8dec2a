"""mmLiT's pre-training: a masked auto-encoder around an mLiT."""

from collections.abc import Mapping
from typing import Any, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from bootvit.methods.base import Losses, Method, MethodSettings
from bootvit.models.base import ClassifierSettings, Network
from bootvit.models.blueprint import Blueprint
from bootvit.models.mlit import Block, Mlit, MlitSettings, run_blocks


class MaeSettings(MethodSettings):
    mask: float = Field(0.75, gt=0, lt=1)
    """Share of the patches that is hidden."""
    kept_weight: float = Field(0.1, ge=0)
    """Weight of the error on the patches that were not hidden."""
    decoder_depth: int = Field(4, ge=1)
    """The decoder's blocks."""
    decoder_width: int = Field(108, ge=6, multiple_of=6)
    """The decoder's channels; it has 6 heads and 3 experts."""
    decoder_hidden: int = Field(72, ge=1)
    """Hidden size of the decoder's experts."""
    decoder_positions: Literal["learned", "encoder"] = "learned"
    """A table of the decoder's own, or the encoder's table passed through the projection."""


def reconstruction(predicted: Tensor, patches: Tensor, order: Tensor, kept: int, kept_weight: float) -> Losses:
    """`order` lists each image's patches, the kept ones first."""
    errors = (predicted.float() - patches).square().mean(2).gather(1, order)
    return {"hidden": errors[:, kept:].mean(), "kept": kept_weight * errors[:, :kept].mean()}


class Decoder(nn.Module):
    def __init__(self, settings: MaeSettings, encoder: Mlit) -> None:
        super().__init__()
        width, hidden = settings.decoder_width, settings.decoder_hidden
        own = {"width": width, "heads": 6, "group": 2, "hidden_first": hidden, "hidden_last": hidden, "drop_path": 0}
        self.embed = nn.Linear(encoder.settings.width, width, bias=False)
        self.mask_token = nn.Parameter(0.02 * torch.randn(1, 1, width))
        table = nn.Parameter(0.02 * torch.randn(1, encoder.side**2 + 1, width))
        self.pos_embed = table if settings.decoder_positions == "learned" else None
        layer = encoder.settings.model_copy(update=own)
        self.blocks = nn.ModuleList(Block(layer, 0, 3) for _ in range(settings.decoder_depth))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, encoder.patch_embed.in_features, bias=False)

    def forward(self, encoded: Tensor, places: Tensor, encoder_positions: Tensor) -> tuple[Tensor, Tensor]:
        known = self.embed(encoded).float()
        x = self.mask_token.expand(len(known), encoder_positions.shape[1], -1)
        x = x.scatter(1, places[..., None].expand_as(known), known)
        x = x + (self.embed(encoder_positions) if self.pos_embed is None else self.pos_embed)
        outputs, balance = run_blocks(self.blocks, x)
        return self.head(self.norm(outputs[-1][:, 1:])), balance


class MaskedAutoencoder(Method, name="mae"):
    Settings = MaeSettings

    def __init__(self, settings: MaeSettings, blueprint: Blueprint) -> None:
        super().__init__()
        encoder = blueprint.network()
        assert isinstance(encoder, Mlit)
        self.settings, self.vit, self.decoder = settings, encoder, Decoder(settings, encoder)

    @classmethod
    def recipe_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        return {"model.name": "mlit_s"}

    @classmethod
    def objection(cls, settings: Any, model: ClassifierSettings, image_size: int) -> str | None:
        if not isinstance(model, MlitSettings):
            return f"method.name is mae, whose decoder is mLiT's, but model.name is {model.name}. Use an mlit size."
        if model.patch == image_size:
            return "method.name is mae, but one patch covers the image and none could be hidden. Lower model.patch."
        return None

    def kept(self) -> Network:
        return self.vit

    def networks(self) -> dict[str, Network]:
        return {}

    def forward(self, batch: tuple[Tensor, Tensor], progress: Tensor) -> Losses:
        patches = self.vit.patches(batch[0])
        count = patches.shape[1]
        kept = min(count - 1, max(1, round((1 - self.settings.mask) * count)))
        order = torch.rand(patches.shape[:2], device=patches.device).argsort(1)
        places = nn.functional.pad(order[:, :kept] + 1, (1, 0))  # the class token is always kept
        outputs, balance = run_blocks(self.vit.blocks, self.vit.embed(patches).take_along_dim(places[..., None], 1))
        predicted, more = self.decoder(self.vit.norm(outputs[-1]), places, self.vit.pos_embed)
        return reconstruction(predicted, patches, order, kept, self.settings.kept_weight) | {"balance": balance + more}
