"""Bootstrapping: a ViT copies its agent's block outputs, and the two exchange soft predictions."""

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from bootvit.methods.alone import AgentSettings, agent_defaults, agent_objection
from bootvit.methods.base import Losses, Method
from bootvit.methods.losses import Adaptation, Decay, distillation, fade, feature_distance, own_losses
from bootvit.models.agent import Agent
from bootvit.models.base import Network, Output
from bootvit.models.blueprint import Blueprint


class JointSettings(AgentSettings):
    alpha: float = Field(1.0, ge=0)
    """α, the weight of mutual distillation; 0 turns it off."""
    beta: float = Field(10.0, ge=0)
    """β, the weight of the feature term; 0 turns it off."""
    temperature: float = Field(4.0, gt=0)
    """T, which softens both sets of logits."""
    decay: Decay = "linear"
    """How β falls, epoch by epoch."""
    adaptation: Adaptation = "sequence"
    """How the larger feature grid is averaged: along its flattened rows, or in two dimensions."""


def bootstrapping_losses(
    settings: JointSettings, vit: Output, agent: Output, labels: Tensor, progress: float
) -> Losses:
    losses = {
        "vit_labels": F.cross_entropy(vit.logits, labels),
        "agent_labels": F.cross_entropy(agent.logits, labels),
    }
    losses["mutual"] = losses["features"] = torch.zeros((), device=labels.device)
    if settings.alpha:
        to_vit = distillation(vit.logits, agent.logits, settings.temperature)
        to_agent = distillation(agent.logits, vit.logits, settings.temperature)
        losses["mutual"] = settings.alpha * (to_vit + to_agent)
    if settings.beta:
        pairs = zip(vit.blocks, agent.blocks, strict=True)
        distances = torch.stack([feature_distance(*pair, settings.adaptation) for pair in pairs])
        losses["features"] = settings.beta * fade(settings.decay, progress) * distances.sum()
    return losses | own_losses(vit)


class Joint(Method, name="joint"):
    Settings = JointSettings
    recipe_defaults, objection = staticmethod(agent_defaults), staticmethod(agent_objection)
    shares_weights = False

    def __init__(self, settings: JointSettings, blueprint: Blueprint) -> None:
        super().__init__()
        self.settings = settings
        # The ViT is drawn first, so that one seed starts it alike in every arm.
        self.vit = blueprint.network()
        twin = self.vit if self.shares_weights else None
        self.agent = Agent(
            blueprint.shape(), blueprint.arguments["classes"], settings.agent, settings.agent_dropout, twin
        )

    def networks(self) -> dict[str, Network]:
        return {"": self.vit, "agent_": self.agent}

    def run_agent(self, images: Tensor, blocks: bool) -> Output:
        return self.agent(images, blocks)

    def forward(self, batch: tuple[Tensor, Tensor], progress: float) -> Losses:
        (images, labels), settings = batch, self.settings
        vit, agent = self.vit(images, settings.beta > 0), self.run_agent(images, settings.beta > 0)
        return bootstrapping_losses(settings, vit, agent, labels, progress)
