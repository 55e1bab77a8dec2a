"""The baselines: each network trained on the labels alone."""

from collections.abc import Mapping
from typing import Any

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from bootvit.methods.base import Losses, Method, MethodSettings
from bootvit.models.agent import Agent, AgentKind
from bootvit.models.settings import VitSettings
from bootvit.models.vit import Vit


class Scratch(Method, name="scratch"):
    def __init__(self, settings: MethodSettings, model: VitSettings, image_size: int, classes: int) -> None:
        super().__init__()
        self.vit = Vit(model, image_size, classes)

    @classmethod
    def recipe_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        return {"optim.clip": 0.1}  # the paper clips a ViT alone, and nothing else

    def networks(self) -> dict[str, nn.Module]:
        return {"": self.vit}

    def forward(self, batch: tuple[Tensor, Tensor], progress: float) -> Losses:
        images, labels = batch
        return {"vit_labels": F.cross_entropy(self.vit(images).logits, labels)}


class AgentSettings(MethodSettings):
    agent: AgentKind = "res-like"
    """`base` has the ViT's patch stem and no pooling."""
    agent_dropout: float = Field(0.1, ge=0, lt=1)
    """On the hidden layer of the agent's MLP. Follows `model.dropout` when that is given."""


def agent_defaults(given: Mapping[str, Any]) -> dict[str, Any]:
    return {"method.agent_dropout": given["model.dropout"]} if "model.dropout" in given else {}


class AgentAlone(Method, name="agent"):
    Settings = AgentSettings
    recipe_defaults = staticmethod(agent_defaults)

    def __init__(self, settings: AgentSettings, model: VitSettings, image_size: int, classes: int) -> None:
        super().__init__()
        self.agent = Agent(model, classes, settings.agent, settings.agent_dropout)

    def networks(self) -> dict[str, nn.Module]:
        return {"": self.agent, "agent_": self.agent}

    def forward(self, batch: tuple[Tensor, Tensor], progress: float) -> Losses:
        images, labels = batch
        return {"agent_labels": F.cross_entropy(self.agent(images).logits, labels)}
