"""Bootstrapping from a guide that is trained first and then frozen."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from bootvit.methods.base import Losses, Method
from bootvit.methods.guidance import AUTO, Guidance, GuideSettings
from bootvit.methods.losses import Adaptation, own_losses
from bootvit.methods.terms import Terms, TermSettings
from bootvit.models.base import ClassifierSettings, Network, Output
from bootvit.models.blueprint import Blueprint
from bootvit.models.bridge import GIVEN


class GuidableSettings(GuideSettings, TermSettings):
    decay_by: Literal["epoch", "budget"] = "epoch"
    """Left out, it is `budget`: β falls at each step under `train.steps` or `train.flops`, and at each epoch under \
`train.epochs`. `epoch` takes whole epochs under any budget."""

    def follows_budget(self) -> bool:
        return self.decay_by == "budget" and self.decay != "none" and self.beta > 0


class Guidable(Method):
    """Trains `vit`, whose blocks may copy those of the frozen network that `method.guide` names."""

    guidance: Guidance  # a subclass draws it after its networks, which a seed then starts alike with or without a guide

    @classmethod
    def recipe_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        return {"method.decay_by": "budget"}  # the declared default is what stored runs without the key did

    def __init__(self, settings: Any, blueprint: Blueprint) -> None:
        super().__init__()
        self.settings, self.terms = settings, Terms(settings)
        # The ViT is drawn first, so that one seed starts it alike in every arm.
        self.vit = blueprint.network()
        self.shape = blueprint.shape()
        self.guide = blueprint.guide.call if blueprint.guide else None

    @classmethod
    def reads_guide_logits(cls, settings: Any) -> bool:
        return False

    def calls_guide(self) -> bool:
        return self.guide is not None and (self.terms.uses_features or self.reads_guide_logits(self.settings))

    def adapted_to(self, widths: Sequence[int]) -> Guidance:
        return Guidance([self.shape.width] * self.shape.depth, widths, self.settings.adaptation)

    def run_guide(self, images: Tensor) -> Output:
        assert self.guide is not None
        with torch.no_grad():
            return self.guide(images)

    def guide_term(self, vit: Output, guide: Output, progress: Tensor) -> Tensor:
        return self.terms.features(self.guidance(vit.blocks, guide.blocks), progress)


class GuidedSettings(GuidableSettings):
    guide: str = AUTO
    alpha: float = Field(0.0, ge=0)
    adaptation: Adaptation = "pool2d"


class Guided(Guidable, name="guided"):
    Settings = GuidedSettings

    def __init__(self, settings: GuidedSettings, blueprint: Blueprint) -> None:
        super().__init__(settings, blueprint)
        if blueprint.guide:
            self.guidance = self.adapted_to(blueprint.guide.widths)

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

    def forward(self, batch: tuple[Tensor, Tensor], progress: Tensor) -> Losses:
        images, labels = batch
        terms = self.terms
        vit = self.vit(images, terms.uses_features)
        losses = {"vit_labels": F.cross_entropy(vit.logits, labels)} | own_losses(vit)
        losses["guide_logits"] = losses["guide_features"] = torch.zeros((), device=labels.device)
        if not self.calls_guide():
            return losses
        guide = self.run_guide(images)
        if terms.uses_logits:
            losses["guide_logits"] = terms.taught(vit.logits, guide.logits)
        if terms.uses_features:
            losses["guide_features"] = self.guide_term(vit, guide, progress)
        return losses
