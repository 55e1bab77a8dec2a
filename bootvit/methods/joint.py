"""Bootstrapping: a ViT copies its agent's block outputs, and the two exchange soft predictions."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from bootvit.methods.alone import AgentSettings, agent_defaults, agent_objection
from bootvit.methods.base import Losses
from bootvit.methods.guided import Guidable, GuidableSettings
from bootvit.methods.losses import feature_distance, own_losses
from bootvit.methods.terms import Terms, TermSettings
from bootvit.models.agent import Agent
from bootvit.models.base import Network, Output
from bootvit.models.blueprint import Blueprint
from bootvit.models.guide_cnn import GuideCnn


class BootstrapSettings(TermSettings, AgentSettings):
    """Of a ViT and its agent, with no guide."""


class JointSettings(GuidableSettings, BootstrapSettings):
    agent: Literal["res-like", "base", "cheap"] = "res-like"  # type: ignore[assignment]
    """`base` has the ViT's patch stem and no pooling. `cheap`, for `joint` only, is a `guide_cnn`."""


def bootstrapping_losses(
    terms: Terms,
    vit: Output,
    agent: Output,
    labels: Tensor,
    progress: Tensor | float,
    distance: Callable[[list[Tensor], list[Tensor]], Tensor] | None = None,
) -> Losses:
    """`distance` compares the blocks of an agent that has not the ViT's shape."""
    losses = {
        "vit_labels": F.cross_entropy(vit.logits, labels),
        "agent_labels": F.cross_entropy(agent.logits, labels),
    }
    losses["mutual"] = losses["features"] = torch.zeros((), device=labels.device)
    if terms.uses_logits:
        losses["mutual"] = terms.mutual(vit.logits, agent.logits)
    if terms.uses_features:
        if distance is None:
            pairs = zip(vit.blocks, agent.blocks, strict=True)
            total = torch.stack([feature_distance(*pair, terms.adaptation) for pair in pairs]).sum()
        else:
            total = distance(vit.blocks, agent.blocks)
        losses["features"] = terms.features(total, progress)
    return losses | own_losses(vit)


class Joint(Guidable, name="joint"):
    Settings = JointSettings
    objection = staticmethod(agent_objection)
    shares_weights = False

    @classmethod
    def recipe_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        return super().recipe_defaults(given) | agent_defaults(given)

    def __init__(self, settings: JointSettings, blueprint: Blueprint) -> None:
        super().__init__(settings, blueprint)
        image_size, classes = blueprint.arguments["image_size"], blueprint.arguments["classes"]
        self.agent: Agent | GuideCnn
        if settings.agent == "cheap":
            self.agent = GuideCnn(settings.guide_width, image_size, classes)
        else:
            twin = self.vit if self.shares_weights else None
            self.agent = Agent(self.shape, classes, settings.agent, settings.agent_dropout, twin)
        self.agent_guidance = self.adapted_to(self.agent.block_widths) if isinstance(self.agent, GuideCnn) else None
        if blueprint.guide:
            self.guidance = self.adapted_to(blueprint.guide.widths)

    def networks(self) -> dict[str, Network]:
        return {"": self.vit, "agent_": self.agent}

    def run_agent(self, images: Tensor, blocks: bool) -> Output:
        return self.agent(images, blocks)

    def forward(self, batch: tuple[Tensor, Tensor], progress: Tensor) -> Losses:
        images, labels = batch
        blocks = self.terms.uses_features
        vit, agent = self.vit(images, blocks), self.run_agent(images, blocks)
        losses = bootstrapping_losses(self.terms, vit, agent, labels, progress, self.agent_guidance)
        if self.calls_guide():
            losses["guide_features"] = self.guide_term(vit, self.run_guide(images), progress)
        return losses
