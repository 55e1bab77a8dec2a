"""α, β and T, and the two terms that they weigh."""

import torch
from pydantic import Field
from torch import Tensor, nn

from bootvit.methods.base import MethodSettings
from bootvit.methods.losses import Adaptation, Decay, distillation, fade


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


class Terms(nn.Module):
    """The numbers are tensors on the device. Compiled code would take Python's for constants, and serve one run."""

    alpha: Tensor
    beta: Tensor
    temperature: Tensor

    def __init__(self, settings: TermSettings) -> None:
        super().__init__()
        for name in ("alpha", "beta", "temperature"):
            self.register_buffer(name, torch.tensor(getattr(settings, name)), persistent=False)
        self.decay, self.adaptation = settings.decay, settings.adaptation
        # A term whose weight is 0 is not computed.
        self.uses_logits, self.uses_features = settings.alpha > 0, settings.beta > 0

    def taught(self, student: Tensor, teacher: Tensor) -> Tensor:
        return self.alpha * distillation(student, teacher, self.temperature)

    def mutual(self, first: Tensor, second: Tensor) -> Tensor:
        both = distillation(first, second, self.temperature) + distillation(second, first, self.temperature)
        return self.alpha * both

    def features(self, distance: Tensor, progress: Tensor | float) -> Tensor:
        return self.beta * fade(self.decay, progress) * distance
