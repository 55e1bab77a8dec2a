"""Bootstrapping with shared weights, stepped by the paper's Algorithm 1."""

from typing import Any, Literal

import torch
from torch import Tensor
from torch.func import functional_call

from bootvit.methods.base import Backward, Losses
from bootvit.methods.joint import Joint, JointSettings
from bootvit.models.agent import Agent
from bootvit.models.base import ClassifierSettings, Output
from bootvit.models.vit import VitSettings


class SharedSettings(JointSettings):
    align: Literal["tensor", "none"] = "tensor"
    """`tensor` is Algorithm 1, tensor by tensor; `none` is the plain mean behind the published figures."""


def align(agent: Tensor, vit: Tensor) -> Tensor:
    """The agent's gradient, less the part of it that opposes the ViT's."""
    # A clamp and not an `if`, which would make the host wait for the device.
    conflict = torch.dot(agent.flatten(), vit.flatten()).clamp(max=0)
    return agent - conflict / vit.square().sum().clamp(min=torch.finfo(vit.dtype).tiny) * vit


class Shared(Joint, name="shared"):
    Settings = SharedSettings
    settings: SharedSettings
    agent: Agent
    shares_weights = True
    _aliases: dict[str, Tensor] | None = None

    @staticmethod
    def objection(settings: Any, model: ClassifierSettings, image_size: int) -> str | None:
        if settings.agent == "cheap":
            return "method.agent is cheap, which has no weights that a ViT could share. Use method.name=joint."
        if isinstance(model, VitSettings):
            return None
        return f"method.name is shared, but {model.name} has no attention and MLP that an agent could use. Use joint."

    def run_agent(self, images: Tensor, blocks: bool) -> Output:
        return functional_call(self.agent, self._aliases or {}, (images, blocks), tie_weights=False)

    def set_gradients(self, backward: Backward) -> Losses:
        # The agent runs on aliases of the shared weights. The two graphs are then disjoint,
        # so one backward pass gives g_V on the weights and g_A on the aliases.
        shared = {name: (self.agent.get_parameter(name), rows) for name, rows in self.agent.shared_weights()}
        aliases = self._aliases = {name: weight.detach().requires_grad_() for name, (weight, _) in shared.items()}
        try:
            losses = backward([*self.parameters(), *aliases.values()])
        finally:
            self._aliases = None
        for name, (weight, rows) in shared.items():
            from_vit, from_agent = weight.grad, aliases[name].grad
            assert from_vit is not None and from_agent is not None
            from_vit, from_agent = from_vit[rows], from_agent[rows]
            from_vit.lerp_(align(from_agent, from_vit) if self.settings.align == "tensor" else from_agent, 0.5)
        return losses
