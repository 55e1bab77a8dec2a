"""The agent and the loss for someone else's training loop: `bootvit.Bootstrap`."""

from typing import Any

from pydantic import ValidationError
from torch import Tensor, nn

from bootvit.errors import InputError
from bootvit.methods.joint import BootstrapSettings, bootstrapping_losses
from bootvit.methods.terms import Terms
from bootvit.models.agent import Agent
from bootvit.models.bridge import Timm, shape_of
from bootvit.recipe.keys import explain


class Bootstrap(nn.Module):
    """Holds a timm VisionTransformer, as it is, and a new agent for it. `settings` are the keys of `method`."""

    def __init__(self, vit: Any, **settings: Any) -> None:
        super().__init__()
        try:
            self.settings = BootstrapSettings(**settings)
        except ValidationError as error:
            raise explain(error, "") from None
        if (shape := shape_of(vit)) is None:
            raise InputError(f"An agent is derived from a timm VisionTransformer, and this is a {type(vit).__name__}.")
        self.vit = Timm(vit)
        self.agent = Agent(shape, vit.num_classes, self.settings.agent, self.settings.agent_dropout)
        device = next(vit.parameters()).device
        self.agent.to(device)
        self.terms = Terms(self.settings).to(device)

    def forward(self, images: Tensor, labels: Tensor, progress: Tensor | float = 0.0) -> dict[str, Tensor]:
        """The weighted terms, to be summed. `progress` runs from 0 to 1 over training, and fades the feature term."""
        vit, agent = (network(images, self.terms.uses_features) for network in (self.vit, self.agent))
        return bootstrapping_losses(self.terms, vit, agent, labels, progress)
