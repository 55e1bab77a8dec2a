"""The baselines: each network trained on the labels alone."""

from collections.abc import Mapping
from typing import Any

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from bootvit.methods.base import Losses, Method, MethodSettings
from bootvit.methods.losses import own_losses
from bootvit.models.agent import Agent, AgentKind
from bootvit.models.base import ClassifierSettings, Network
from bootvit.models.blueprint import Blueprint
from bootvit.models.bridge import GIVEN


class Scratch(Method, name="scratch"):
    def __init__(self, settings: MethodSettings, blueprint: Blueprint) -> None:
        super().__init__()
        self.vit = blueprint.network()

    @classmethod
    def recipe_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        if given.get("train.preset") == "fast":
            return {}
        return {"optim.clip": 1.0 if given.get("optim.sam") else 0.1}  # the paper clips a ViT alone, and nothing else

    def networks(self) -> dict[str, Network]:
        return {"": self.vit}

    def forward(self, batch: tuple[Tensor, Tensor], progress: Tensor) -> Losses:
        images, labels = batch
        output = self.vit(images)
        return {"vit_labels": F.cross_entropy(output.logits, labels)} | own_losses(output)


class AgentSettings(MethodSettings):
    agent: AgentKind = "res-like"
    """`base` has the ViT's patch stem and no pooling."""
    agent_dropout: float = Field(0.1, ge=0, lt=1)
    """On the hidden layer of the agent's MLP. Follows `model.dropout` when that is given."""


def agent_defaults(given: Mapping[str, Any]) -> dict[str, Any]:
    return {"method.agent_dropout": given["model.dropout"]} if "model.dropout" in given else {}


def agent_objection(settings: MethodSettings, model: ClassifierSettings, image_size: int) -> str | None:
    if model.name == GIVEN or model.shape(image_size):
        return None
    return f"method.name is {settings.name}, but an agent derives from a ViT and {model.name} is none. Use scratch."


class AgentAlone(Method, name="agent"):
    Settings = AgentSettings
    recipe_defaults, objection = staticmethod(agent_defaults), staticmethod(agent_objection)

    def __init__(self, settings: AgentSettings, blueprint: Blueprint) -> None:
        super().__init__()
        self.agent = Agent(blueprint.shape(), blueprint.arguments["classes"], settings.agent, settings.agent_dropout)

    def networks(self) -> dict[str, Network]:
        return {"": self.agent, "agent_": self.agent}

    def forward(self, batch: tuple[Tensor, Tensor], progress: Tensor) -> Losses:
        images, labels = batch
        return {"agent_labels": F.cross_entropy(self.agent(images).logits, labels)}
