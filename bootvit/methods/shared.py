"""Bootstrapping with shared weights, stepped by the paper's Algorithm 1."""

from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.func import functional_call

from bootvit.methods.joint import Joint, JointSettings
from bootvit.models.agent import Agent
from bootvit.models.base import ClassifierSettings, Output
from bootvit.models.blueprint import Blueprint
from bootvit.models.vit import VitSettings


class SharedSettings(JointSettings):
    align: Literal["tensor", "none"] = "tensor"
    """`tensor` is Algorithm 1, tensor by tensor; `none` is the plain mean behind the published figures."""


def align(agent: Tensor, vit: Tensor) -> Tensor:
    """The agent's gradient, less the part of it that opposes the ViT's. Each row is one weight's gradient."""
    # A clamp and not an `if`, which would make the host wait for the device.
    conflict = (agent * vit).sum(-1, keepdim=True).clamp(max=0)
    return agent - conflict / vit.square().sum(-1, keepdim=True).clamp(min=torch.finfo(vit.dtype).tiny) * vit


class Shared(Joint, name="shared"):
    Settings = SharedSettings
    settings: SharedSettings
    agent: Agent
    shares_weights = True

    def __init__(self, settings: SharedSettings, blueprint: Blueprint) -> None:
        super().__init__(settings, blueprint)
        self.aliases: dict[str, Tensor] = {}
        self._uses: list[tuple[Tensor, Tensor, slice]] = []  # a weight, its alias, and the rows that the agent uses

    @staticmethod
    def objection(settings: Any, model: ClassifierSettings, image_size: int) -> str | None:
        if settings.agent == "cheap":
            return "method.agent is cheap, which has no weights that a ViT could share. Use method.name=joint."
        if isinstance(model, VitSettings):
            return None
        return f"method.name is shared, but {model.name} has no attention and MLP that an agent could use. Use joint."

    def leaves(self) -> list[Tensor]:
        # The agent runs on aliases of the shared weights. The two graphs are then disjoint,
        # so one backward pass gives g_V on the weights and g_A on the aliases.
        shared = [(name, self.agent.get_parameter(name), rows) for name, rows in self.agent.shared_weights()]
        self.aliases = {name: nn.Parameter(weight.detach()) for name, weight, _ in shared}
        self._uses = [(weight, self.aliases[name], rows) for name, weight, rows in shared]
        return [*self.parameters(), *self.aliases.values()]

    def run_agent(self, images: Tensor, blocks: bool) -> Output:
        return functional_call(self.agent, self.aliases, (images, blocks), tie_weights=False)

    def adjust_gradients(self) -> None:
        # Gradients of one shape go as one batch, so the number of kernels does not grow with the depth.
        by_shape: dict[torch.Size, tuple[list[Tensor], list[Tensor]]] = {}
        for weight, alias, rows in self._uses:
            assert weight.grad is not None and alias.grad is not None
            own = weight.grad[rows]
            of_vit, of_agent = by_shape.setdefault(own.shape, ([], []))
            of_vit.append(own)
            of_agent.append(alias.grad[rows])
            alias.grad = None
        for shape, (of_vit, of_agent) in by_shape.items():
            vit, agent = torch.stack(of_vit).flatten(1), torch.stack(of_agent).flatten(1)
            if self.settings.align == "tensor":
                agent = align(agent, vit)
            means = vit.lerp_(agent, 0.5).unflatten(1, shape)
            torch._foreach_copy_(of_vit, means.unbind())
