"""Bootstrapping from a guide that is trained first and then frozen."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from bootvit.methods.base import Losses, Method, MethodSettings
from bootvit.methods.guidance import AUTO, Guidance, GuideSettings
from bootvit.methods.losses import Adaptation, Decay, distillation, fade, own_losses
from bootvit.models.base import ClassifierSettings, Network, Output
from bootvit.models.blueprint import Blueprint
from bootvit.models.bridge import GIVEN


class TermSettings(MethodSettings):
    alpha: float = Field(1.0, ge=0)
    """α, the weight of distillation between the two networks; 0 turns it off."""
    beta: float = Field(10.0, ge=0)
    """β, the weight of the feature term; 0 turns it off."""
    temperature: float = Field(4.0, gt=0)
    """T, which softens both sets of logits."""
    decay: Decay = "linear"
    """How β falls over the run."""
    adaptation: Adaptation = "sequence"
    """How the larger feature grid is averaged: along its flattened rows, or in two dimensions."""

    def unused(self) -> set[str]:
        keys = set()
        if self.alpha == 0:
            keys |= {"temperature"}
        if self.beta == 0:
            keys |= {"decay", "adaptation"}
        return keys


class GuidableSettings(GuideSettings, TermSettings):
    decay_by: Literal["epoch", "budget"] = "epoch"
    """Left out, it is `budget`: β falls at each step under `train.steps` or `train.flops`, and at each epoch under \
`train.epochs`. `epoch` takes whole epochs under any budget."""

    def follows_budget(self) -> bool:
        return self.decay_by == "budget" and self.decay != "none" and self.beta > 0


class Guidable(Method):
    """Trains `vit`, whose blocks may copy those of the frozen network that `method.guide` names."""

    @classmethod
    def recipe_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        return {"method.decay_by": "budget"}  # the declared default is what stored runs without the key did

    def __init__(self, settings: Any, blueprint: Blueprint) -> None:
        super().__init__()
        self.settings = settings
        # The ViT is drawn first, so that one seed starts it alike in every arm.
        self.vit = blueprint.network()
        self.shape = blueprint.shape()
        self.guide: Callable[[Tensor], Output] | None = None

    def follow(self, guide: Callable[[Tensor], Output], widths: list[int]) -> None:
        """The trainer hands the guide over, with the channels of its blocks. It is neither trained nor saved."""
        self.guide = guide
        self.guidance = self.adapted_to(widths)

    @classmethod
    def reads_guide_logits(cls, settings: Any) -> bool:
        return False

    def calls_guide(self) -> bool:
        return self.guide is not None and (self.settings.beta > 0 or self.reads_guide_logits(self.settings))

    def adapted_to(self, widths: list[int]) -> Guidance:
        return Guidance([self.shape.width] * self.shape.depth, widths, self.settings.adaptation)

    def run_guide(self, images: Tensor) -> Output:
        assert self.guide is not None
        with torch.no_grad():
            return self.guide(images)

    def guide_term(self, vit: Output, guide: Output, progress: float) -> Tensor:
        return self.settings.beta * fade(self.settings.decay, progress) * self.guidance(vit.blocks, guide.blocks)


class GuidedSettings(GuidableSettings):
    guide: str = AUTO
    alpha: float = Field(0.0, ge=0)
    adaptation: Adaptation = "pool2d"


class Guided(Guidable, name="guided"):
    Settings = GuidedSettings

    @classmethod
    def objection(cls, settings: Any, model: ClassifierSettings, image_size: int) -> str | None:
        if model.name == GIVEN or model.shape(image_size):
            return None
        return f"method.name is guided, which guides a ViT's blocks, and {model.name} has none. Use scratch."

    def networks(self) -> dict[str, Network]:
        return {"": self.vit}

    @classmethod
    def reads_guide_logits(cls, settings: Any) -> bool:
        return settings.alpha > 0

    def forward(self, batch: tuple[Tensor, Tensor], progress: float) -> Losses:
        (images, labels), settings = batch, self.settings
        vit = self.vit(images, settings.beta > 0)
        losses = {"vit_labels": F.cross_entropy(vit.logits, labels)} | own_losses(vit)
        losses["guide_logits"] = losses["guide_features"] = torch.zeros((), device=labels.device)
        if not self.calls_guide():
            return losses
        guide = self.run_guide(images)
        if settings.alpha:
            losses["guide_logits"] = settings.alpha * distillation(vit.logits, guide.logits, settings.temperature)
        if settings.beta:
            losses["guide_features"] = self.guide_term(vit, guide, progress)
        return losses
